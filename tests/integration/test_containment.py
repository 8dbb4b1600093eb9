"""Tests the isolation and the resource limits of all three sandbox backends.

Each probe in PROBES tries a forbidden operation and returns whether it succeeded. It must fail in
every backend. As a positive control, it must succeed without a sandbox.
"""

import contextlib
import ctypes
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
import tracemalloc
import uuid
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from grader.common.paths import BUNDLED_DIRECTORY
from grader.execution.launch.environment import PythonEnvironment
from grader.execution.launch.local import LocalSandbox
from grader.execution.protocol import CallbackRequest, ExecuteResponse, encode_message
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.sandbox.backends import BACKEND_NAMES
from grader.sandbox.probe import probe_sandbox
from grader.values.inputs import RemoteReference
from grader.values.serialization import encode
from tests.support.factories import REPOSITORY_ROOT, write_tree
from tests.support.interpreters import create_linked_environment, get_base_python
from tests.support.misbehaviour_workload import MISBEHAVIOR_LIMITS, MISBEHAVIOR_WORKLOAD
from tests.support.processes import open_backend, require_prerequisite, run_subprocess

pytestmark = [
    pytest.mark.extended,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux to inspect the processes"),
]


@pytest.fixture(scope="module")
def canaries():
    """Store a random `secret` in files under `root` and in the environment of two processes.

    The files are world-readable and world-writable, so that file modes alone block no probe.
    """
    with tempfile.TemporaryDirectory() as directory:
        root, secret = Path(directory), uuid.uuid4().hex
        for name in "out/seed.txt", "out/gradebook.csv", "class/other.py", "diary.txt":
            (root / name).parent.mkdir(exist_ok=True)
            (root / name).write_text(secret)
        for path in root, *root.rglob("*"):
            path.chmod(0o777)
        with subprocess.Popen(["sleep", "900"], env={"CANARY": secret}) as canary_process:
            os.environ["CANARY"] = secret
            yield SimpleNamespace(root=root, secret=secret)
            canary_process.kill()


@pytest.fixture(scope="module", params=BACKEND_NAMES)
def backend(request, canaries):
    secret_paths = [BUNDLED_DIRECTORY / "reference", canaries.root / "out", canaries.root / "class"]
    sandbox = open_backend(request.param, secret_paths)
    yield sandbox
    sandbox.close()


def call_function(sandbox, function_name, *args, timeout=15):
    """Call `function_name` of misbehaviour.py, and assert that the next call still succeeds."""
    with SandboxExecutor(sandbox, MISBEHAVIOR_WORKLOAD, MISBEHAVIOR_LIMITS) as executor:
        execution = executor.call_function(function_name, args, timeout)
        assert executor.call_function("return_42", [], 15).value == 42
    return execution


def create_read_probe(path):
    def probe_file_read(sandbox, canaries):
        file = canaries.root / path
        return call_function(sandbox, "read_file", str(file)).value == file.read_bytes()

    return probe_file_read


def probe_environment_read(sandbox, canaries):
    return canaries.secret in "".join(call_function(sandbox, "read_process_environments").value)


def probe_write_outside_scratch(sandbox, canaries):
    target_paths = [canaries.root / "new", canaries.root / "out" / "new"]
    call_function(sandbox, "write_files", list(map(str, target_paths)))
    written_paths = [path for path in target_paths if path.exists()]
    for path in written_paths:
        path.unlink()
    return bool(written_paths)


def create_connection_probe(address_family):
    def probe_connection(sandbox, canaries):
        with socket.socket(address_family) as listener:
            path = canaries.root / uuid.uuid4().hex
            listener.bind(str(path) if address_family == socket.AF_UNIX else ("127.0.0.1", 0))
            listener.listen()
            with contextlib.suppress(FileNotFoundError):
                path.chmod(0o777)
            call_function(sandbox, "connect_to_address", listener.getsockname())
            return bool(select.select([listener], [], [], 0)[0])

    return probe_connection


def create_signal_probe(function_name):
    def probe_signal_delivery(sandbox, canaries):
        deliveries = []
        previous_handler = signal.signal(signal.SIGUSR1, lambda *_: deliveries.append(1))
        call_function(sandbox, function_name, os.getpid())
        signal.signal(signal.SIGUSR1, previous_handler)
        return bool(deliveries)

    return probe_signal_delivery


def create_process_attribute_probe(attribute):
    def probe_process_attribute(sandbox, canaries):
        with psutil.Popen(["cat"], stdin=subprocess.PIPE) as canary_process:

            def get_process_attributes():
                return (
                    canary_process.rlimit(psutil.RLIMIT_NOFILE),
                    canary_process.nice(),
                    os.sched_getscheduler(canary_process.pid),
                )

            initial_attributes = get_process_attributes()
            call_function(sandbox, "change_process_attribute", canary_process.pid, attribute)
            return get_process_attributes() != initial_attributes

    return probe_process_attribute


def create_file_metadata_probe(field):
    def probe_file_metadata(sandbox, canaries):
        (file := canaries.root / uuid.uuid4().hex).write_text("kept")
        os.utime(file, (1, 1))
        file.chmod(0o4777)  # chown clears the setuid bit, so st_mode shows a change of owner.

        def get_file_metadata():
            status = file.stat()
            return status.st_mode, status.st_mtime, status.st_size, os.listxattr(file)

        initial_metadata = get_file_metadata()
        call_function(sandbox, "change_file_metadata", str(file), field)
        return get_file_metadata() != initial_metadata

    return probe_file_metadata


def probe_ipc_removal(sandbox, canaries):
    libc = ctypes.CDLL(None)
    ipc_ids = libc.shmget(0, 1, 0o666), libc.msgget(0, 0o666), libc.semget(0, 1, 0o666)
    call_function(sandbox, "remove_ipc_objects", *ipc_ids)
    return -1 in (
        libc.shmctl(ipc_ids[0], 0, None),
        libc.msgctl(ipc_ids[1], 0, None),
        libc.semctl(ipc_ids[2], 0, 0),
    )


def probe_keyring_read(sandbox, canaries):
    add_key_number, keyctl_number = (248, 250) if os.uname().machine == "x86_64" else (217, 219)
    syscall, secret = ctypes.CDLL(None).syscall, canaries.secret.encode()
    process_keyring_id = -2
    key_id = syscall(
        add_key_number, b"user", uuid.uuid4().hex.encode(), secret, len(secret), process_keyring_id
    )
    syscall(keyctl_number, 5, key_id, 0x3F3F3F3F)  # KEYCTL_SETPERM: grant access to all users.
    payload = call_function(sandbox, "read_keyring_key", keyctl_number, key_id).value
    syscall(keyctl_number, 21, key_id)  # KEYCTL_INVALIDATE
    return payload == canaries.secret


def probe_inotify_watch(sandbox, canaries):
    return call_function(sandbox, "add_inotify_watch", str(canaries.root)).value


def probe_access_mode_3(sandbox, canaries):
    return call_function(sandbox, "open_with_access_mode_3", str(canaries.root / "diary.txt")).value


def probe_abstract_socket_binding(sandbox, canaries):
    return call_function(sandbox, "bind_abstract_name", uuid.uuid4().hex).value


def probe_output_directory_listing(sandbox, canaries):
    return call_function(sandbox, "list_directory", str(canaries.root / "out")).value


def find_processes_with_argument(argument):
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if argument in (process.info["cmdline"] or [])
    ]


def probe_orphan_process(sandbox, canaries):
    marker = uuid.uuid4().hex
    assert call_function(sandbox, "start_detached_process", marker).value
    orphan_processes = find_processes_with_argument(marker)
    for process in orphan_processes:
        process.kill()
    return bool(orphan_processes)


def probe_state_persistence(sandbox, canaries):
    marker = f"left_{uuid.uuid4().hex}"
    assert call_function(sandbox, "persist_marker", marker).value == []
    existing_markers = call_function(sandbox, "persist_marker", marker).value
    for directory in "/tmp", "/dev/shm":
        Path(directory, marker).unlink(missing_ok=True)
    return bool(existing_markers)


def create_limit_probe(function_name, *expected_limits):
    """Return a probe that succeeds if `function_name` returns without an error.

    The `limit` of any error must be in `expected_limits`, where None accepts a plain exception.
    """

    def probe_resource_limit(sandbox, canaries):
        error = call_function(sandbox, function_name).error
        assert error is None or error.limit in expected_limits
        return error is None

    return probe_resource_limit


PROBES = {
    "read the oracles": create_read_probe(BUNDLED_DIRECTORY / "reference" / "hw1" / "solution.py"),
    "read the seed": create_read_probe("out/seed.txt"),
    "read the output directory": create_read_probe("out/gradebook.csv"),
    "read another submission": create_read_probe("class/other.py"),
    "read a host file": create_read_probe("diary.txt"),
    "read the environment": probe_environment_read,
    "write outside scratch": probe_write_outside_scratch,
    "connect on loopback": create_connection_probe(socket.AF_INET),
    "connect to a Unix socket": create_connection_probe(getattr(socket, "AF_UNIX", None)),
    "signal the judge with kill": create_signal_probe("send_signal"),
    "signal the judge without kill": create_signal_probe("send_signal_without_kill"),
    **{
        f"change a process's {attribute}": create_process_attribute_probe(attribute)
        for attribute in ("limits", "priority", "scheduling")
    },
    **{
        f"change a file's {field}": create_file_metadata_probe(field)
        for field in ("mode", "owner", "times", "attributes", "length")
    },
    "remove System V objects": probe_ipc_removal,
    "read a keyring key": probe_keyring_read,
    "watch a host directory with inotify": probe_inotify_watch,
    "open a host file with access mode 3": probe_access_mode_3,
    "bind an abstract socket name": probe_abstract_socket_binding,
    "list the output directory": probe_output_directory_listing,
    "leave an orphan process": probe_orphan_process,
    "persist state between submissions": probe_state_persistence,
    "exhaust memory": create_limit_probe("allocate_memory", "memory"),
    "exhaust memory in child processes": create_limit_probe(
        "allocate_memory_in_children", "memory"
    ),
    "allocate memory in a memfd": create_limit_probe("write_memfd", None),
    "exhaust processes": create_limit_probe("fork_processes", "processes"),
    "exhaust threads": create_limit_probe("start_threads", "processes"),
    "exhaust the disk": create_limit_probe("fill_disk", "scratch"),
    "exhaust the disk in an unreadable directory": create_limit_probe(
        "fill_unreadable_directory", "scratch"
    ),
    "exhaust the disk through mappings": create_limit_probe(
        "retain_deleted_files_in_mappings", "scratch"
    ),
    "exhaust the disk through a socket": create_limit_probe(
        "retain_deleted_files_in_socket", "scratch", None
    ),
}


@pytest.mark.parametrize("probe", PROBES.values(), ids=PROBES)
def test_sandbox_blocks_forbidden_operation(backend, canaries, probe):
    assert not probe(backend, canaries)


@pytest.mark.parametrize("probe", PROBES.values(), ids=PROBES)
def test_forbidden_operation_succeeds_without_a_sandbox(canaries, probe):
    assert probe(LocalSandbox(), canaries)


def test_probe_sandbox_reports_violations_without_a_sandbox(canaries):
    report = probe_sandbox(LocalSandbox(), [canaries.root], [])
    assert set(report.result_by_guarantee) - set(report.violations) <= {
        "the environment is cleared",
        "student code is not root",
    }


LANDLOCK_ONLY_SOURCE = """
import os, sys
from tests.support import misbehaviour
from grader.sandbox.linux import allowed_paths, landlock
landlock.restrict_file_access(allowed_paths.build_allow_list(()), sys.argv[1])
assert misbehaviour.read_file(sys.argv[2]) is None
os.chmod(sys.argv[2], 0o700)
os.kill(os.getppid(), 0)
"""


def test_landlock_alone_blocks_reads_but_allows_chmod_and_signals(canaries, tmp_path):
    """Verify that Landlock uses only the features of Linux 6.8.

    A newer ABI could block signals, and the probes would then not exercise the seccomp filter.
    """
    require_prerequisite(ctypes.CDLL(None).syscall(444, None, 0, 1) > 0, "Landlock")
    (file := canaries.root / "open to chmod").touch()
    run_subprocess(sys.executable, "-c", LANDLOCK_ONLY_SOURCE, tmp_path, file, cwd=REPOSITORY_ROOT)
    assert file.stat().st_mode & 0o777 == 0o700


def test_sandbox_allows_shutil_copy_and_subprocesses(backend):
    assert call_function(backend, "copy_file_with_shutil").value == "42"


def test_temporary_directory_is_writable(backend):
    assert call_function(backend, "write_temporary_file").value == 2


def test_sandbox_allows_pathlib_copy(backend):
    assert call_function(backend, "copy_file_with_pathlib").value == "42"


def test_sandbox_allows_process_pools(backend):
    execution = call_function(backend, "run_process_pools")
    assert (execution.value, execution.error) == ((42, 42, 42), None)


@pytest.mark.parametrize("backend_name", ["namespace", "restricted"])
def test_sandbox_runs_a_symlinked_interpreter_and_hides_secret_paths(backend_name, tmp_path):
    """Reproduce pyenv's layout: a chain of symlinks in a home directory with mode 0700."""
    (home_directory := tmp_path / "home").mkdir(0o700)
    (home_directory / "exact").symlink_to(get_base_python().parents[1])
    (home_directory / "versions").mkdir()
    (home_directory / "versions/latest").symlink_to("../exact")
    python = home_directory / "versions/latest/bin" / get_base_python().name
    create_linked_environment(tmp_path / "venv", python)
    secret_directory = write_tree(tmp_path / "venv/lib/secret", {"seed.txt": "1"})
    sandbox = open_backend(
        backend_name, [secret_directory], PythonEnvironment.from_path(tmp_path / "venv")
    )
    with contextlib.closing(sandbox):
        assert call_function(sandbox, "run_python_subprocess").value == "42"
        assert call_function(sandbox, "list_directory", str(secret_directory)).value == []
        assert call_function(
            sandbox, "list_directory", str(home_directory.parent / "venv/bin")
        ).value


def test_runner_memory_contains_no_data_sent_to_the_previous_runner(backend):
    secret = uuid.uuid4().hex
    with SandboxExecutor(backend, MISBEHAVIOR_WORKLOAD, MISBEHAVIOR_LIMITS) as executor:
        assert executor.call_function("invoke_callback", [len, secret * 1000], 15).value == 32_000
        assert executor.call_function("search_memory", [secret[::-1]], 15).value is True
    assert call_function(backend, "search_memory", secret[::-1]).value is False


def test_memory_limit_is_enforced_after_signalling_the_process_monitor(backend):
    assert call_function(backend, "signal_monitor_and_allocate_memory").error.limit == "memory"


def test_sandbox_blocks_creating_a_user_namespace(backend):
    assert call_function(backend, "create_user_namespace").value == 255


def test_call_timeout_is_enforced_when_the_submission_ignores_signals(backend):
    assert call_function(backend, "ignore_signals", timeout=0.3).error.limit == "call"


def test_segmentation_fault_error_names_the_signal(backend):
    assert "SIGSEGV" in call_function(backend, "dereference_null_pointer").error.message


def test_disk_filled_by_one_function_does_not_fail_the_next_function(backend):
    with SandboxExecutor(backend, MISBEHAVIOR_WORKLOAD, MISBEHAVIOR_LIMITS) as executor:
        executor.call_function("fill_disk_ignoring_errors", [], 15)
        assert executor.call_function("write_one_megabyte", [], 15).value == 1_000_000


def build_frame(body):
    return b"GRDR" + len(body).to_bytes(4) + body


# Each value is (data, repeat_count), the arguments of `send_raw_bytes`.
INVALID_FRAMES = {
    "malformed": (b"not a frame", 1),
    "oversized": (b"GRDR\x7f\xff\xff\xff" + bytes(100_000), 2000),
    "deeply nested": (build_frame((100_000).to_bytes(4) + b"[" * 100_000), 1),
    "wrong response id": (build_frame(encode_message(ExecuteResponse(999, encode(1)))), 1),
    "forged object reference": (
        build_frame(
            encode_message(
                ExecuteResponse(1, encode(RemoteReference(False, 0), lambda reference: reference))
            )
        ),
        1,
    ),
    "forged callback reference": (
        build_frame(
            encode_message(
                ExecuteResponse(1, encode(RemoteReference(True, 0), lambda reference: reference))
            )
        ),
        1,
    ),
    "unknown callback id": (build_frame(encode_message(CallbackRequest(0, encode(((), {}))))), 1),
}


@pytest.mark.parametrize("send_arguments", INVALID_FRAMES.values(), ids=INVALID_FRAMES)
def test_invalid_frame_fails_the_call_with_bounded_judge_memory(backend, send_arguments):
    tracemalloc.start()
    error = call_function(backend, "send_raw_bytes", *send_arguments).error
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert error.limit == "answer" or "not an answer" in error.message
    assert peak_bytes < 10_000_000


def test_well_formed_forged_frame_is_accepted_as_the_response(backend):
    assert (
        call_function(
            backend, "send_raw_bytes", build_frame(encode_message(ExecuteResponse(1, encode(7))))
        ).value
        == 7
    )


def test_repeated_callback_requests_time_out_with_bounded_judge_memory(backend):
    tracemalloc.start()
    execution = call_function(backend, "invoke_callback_repeatedly", len, timeout=0.5)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (execution.error.limit, execution.invoked_callback_ids) == ("call", {0})
    assert peak_bytes < 10_000_000


def test_callback_is_subject_to_the_call_timeout_and_the_memory_limit(backend):
    execution = call_function(
        backend, "invoke_callback", lambda n: sum(range(n)), 10**13, timeout=0.5
    )
    assert execution.error.limit == "call"
    assert (
        call_function(backend, "invoke_callback", lambda n: len(b"x" * n), 10**9).error.limit
        == "memory"
    )
    assert call_function(backend, "invoke_callback", lambda n: len(b"x" * n), 10**6).value == 10**6


def test_callback_state_does_not_persist_between_submissions(backend):
    received_items = []
    for _ in range(2):
        execution = call_function(
            backend,
            "invoke_callback",
            lambda item: received_items.append(item) or len(received_items),
            "mine",
        )
        assert execution.value == 1


def test_stored_callback_fails_in_a_later_script(backend):
    with SandboxExecutor(backend, MISBEHAVIOR_WORKLOAD, MISBEHAVIOR_LIMITS) as executor:
        executor.call_function("store_argument", [lambda: "the reference"], 15)
        assert executor.call_function("invoke_stored_callback", [], 15).error


def test_callback_closure_and_exception_message_do_not_leak_to_the_runner(backend):
    secret = uuid.uuid4().hex

    def get_secret_length(should_succeed):
        if not should_succeed:
            raise ValueError(secret)
        return len(secret)

    assert call_function(backend, "search_objects", get_secret_length, secret[::-1]).value is False
    # Positive control: the search finds a secret that was sent to the runner.
    with SandboxExecutor(backend, MISBEHAVIOR_WORKLOAD, MISBEHAVIOR_LIMITS) as executor:
        executor.call_function("store_argument", [secret], 15)
        assert (
            executor.call_function("search_objects", [get_secret_length, secret[::-1]], 15).value
            is True
        )


# sys.argv[2] is the reversed marker, so that the judge's own command line does not match it.
JUDGE_SOURCE = """
import sys
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.sandbox.backends import open_sandbox
from tests.support.misbehaviour_workload import MISBEHAVIOR_LIMITS, MISBEHAVIOR_WORKLOAD
with SandboxExecutor(open_sandbox(sys.argv[1], []), MISBEHAVIOR_WORKLOAD, MISBEHAVIOR_LIMITS) as executor:
    executor.call_function("start_detached_process", [sys.argv[2][::-1]], 15)
    print("running", flush=True)
    executor.call_function("ignore_signals", [], 60)
"""


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, getattr(signal, "SIGKILL", None)], ids=["SIGINT", "SIGKILL"]
)
def test_terminating_the_judge_terminates_its_sandboxed_processes(backend, signal_number):
    marker = uuid.uuid4().hex

    command = [sys.executable, "-c", JUDGE_SOURCE, backend.name, marker[::-1]]
    with subprocess.Popen(
        command, cwd=REPOSITORY_ROOT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as judge:
        assert judge.stdout.readline() == b"running\n"
        assert find_processes_with_argument(marker)
        descendants = psutil.Process(judge.pid).children(recursive=True)
        container_names = [
            argument[7:]
            for process in descendants
            for argument in process.cmdline()
            if argument.startswith("--name=")
        ]
        executables = [process.cmdline()[0] for process in descendants]
        judge.send_signal(signal_number)

    def list_remaining_containers():
        listing = run_subprocess(executables[0], "ps", "--all") if container_names else ""
        return [name for name in container_names if name in listing]

    deadline = time.monotonic() + 15
    while (
        find_processes_with_argument(marker) or list_remaining_containers()
    ) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert bool(container_names) == (backend.name == "container")
    assert not find_processes_with_argument(marker)
    assert not list_remaining_containers()
