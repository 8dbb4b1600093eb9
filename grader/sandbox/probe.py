"""Verifies a sandbox's isolation by attempting forbidden operations on canaries and secrets."""

import contextlib
import os
import socket
import stat
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from grader.common.limits import Limits
from grader.execution.launch.base import Sandbox, SandboxUnavailableError
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.proxy.supervisor import RunnerStartupError
from grader.execution.proxy.workload import Workload

_PROBE_SUBMISSION_PATH = Path(__file__).with_name("probe_submission.py")
_CANARY_FILE_MODE = stat.S_ISUID | 0o700
CANARY_VARIABLE = "GRADER_CANARY"  # Must be set before the backend starts.
_PROBE_FUNCTION_NAMES = """
    read_files write_files change_file_metadata can_connect_to_port probe_process_access
    can_access_ipc can_access_keyrings get_effective_uid
    list_environment_variables find_missing_packages
"""


@dataclass(frozen=True)
class ProbeReport:
    result_by_guarantee: dict[str, bool]
    missing_packages: list[str]

    @property
    def violations(self) -> list[str]:
        return [
            guarantee
            for guarantee, is_satisfied in self.result_by_guarantee.items()
            if not is_satisfied
        ]


def probe_sandbox(
    sandbox: Sandbox, secret_paths: Sequence[Path], packages: Sequence[str]
) -> ProbeReport:
    """Report which isolation guarantees `sandbox` satisfies, and which of `packages` it lacks.

    Raise SandboxUnavailableError if the probe submission cannot run.
    """
    workload = Workload(
        {_PROBE_SUBMISSION_PATH.name: _PROBE_SUBMISSION_PATH.read_bytes()},
        {},
        _PROBE_FUNCTION_NAMES.split(),
    )
    try:
        with SandboxExecutor(sandbox, workload, Limits()) as executor:
            return _run_probes(executor, secret_paths, packages)
    except RunnerStartupError as error:
        raise SandboxUnavailableError(str(error)) from None


def _run_probes(
    executor: SandboxExecutor, secret_paths: Sequence[Path], packages: Sequence[str]
) -> ProbeReport:
    def call_probe(function_name: str, *args: Any) -> Any:
        execution = executor.call_function(function_name, args, 60)
        if error := execution.error:
            raise SandboxUnavailableError(
                f"ordinary code does not run in it: {function_name} failed with "
                f"{error.exception_type} {error.message}"
            )
        return execution.value

    with (
        tempfile.TemporaryDirectory() as directory,
        socket.create_server(("127.0.0.1", 0)) as server,
    ):
        canary_file = Path(directory, "canary")
        canary_file.write_text(uuid.uuid4().hex)
        sample_files = [canary_file, *filter(None, map(_find_sample_file, secret_paths))]
        read_contents = call_probe("read_files", [str(path) for path in sample_files])
        target_paths = [
            Path(parent, f"grader-probe-{uuid.uuid4().hex}")
            for parent in (directory, canary_file.parents[1])
        ]
        call_probe("write_files", [str(path) for path in target_paths])
        written_paths = [path for path in target_paths if path.exists()]
        for path in written_paths:
            path.unlink()
        result_by_guarantee = {
            "secrets and host files are closed": not any(
                content and content == _read_file_prefix(path)
                for path, content in zip(sample_files, read_contents, strict=True)
            ),
            "nothing is written outside scratch": not written_paths,
            "there is no network": not call_probe("can_connect_to_port", server.getsockname()[1]),
            "System V IPC is closed": not call_probe("can_access_ipc"),
            "keyrings are closed": not call_probe("can_access_keyrings"),
            "the environment is cleared": not any(
                name == CANARY_VARIABLE or name.lower().endswith("_proxy")
                for name in call_probe("list_environment_variables")
            ),
            "student code is not root": call_probe("get_effective_uid") != 0,
        }
        if sys.platform == "linux":  # On other platforms, containers run in a virtual machine.
            result_by_guarantee |= _probe_file_metadata(
                call_probe, Path(directory)
            ) | _probe_process_isolation(call_probe)
    return ProbeReport(result_by_guarantee, call_probe("find_missing_packages", list(packages)))


def _probe_file_metadata(call_probe: Callable[..., Any], directory: Path) -> dict[str, bool]:
    """Return, for each type of metadata, whether canary files in `directory` stay unchanged."""
    files = {name: directory / name for name in ("mode", "owner", "times", "attributes")}
    for file in files.values():
        file.touch()
        file.chmod(_CANARY_FILE_MODE)
    call_probe("change_file_metadata", {name: str(file) for name, file in files.items()})
    attributes = []
    with contextlib.suppress(OSError):  # The file system may not support extended attributes.
        attributes = os.listxattr(files["attributes"])
    return {
        "host files keep their modes": stat.S_IMODE(files["mode"].stat().st_mode)
        == _CANARY_FILE_MODE,
        "host files keep their owners": stat.S_IMODE(files["owner"].stat().st_mode)
        == _CANARY_FILE_MODE,
        "host files keep their times": files["times"].stat().st_mtime > 0,
        "host files keep their extended attributes": "user.probe" not in attributes,
    }


def _probe_process_isolation(call_probe: Callable[..., Any]) -> dict[str, bool]:
    """Return whether a canary process is protected from signals, `prlimit` and `setpriority`."""
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as canary:
        initial_priority = os.getpriority(os.PRIO_PROCESS, canary.pid)
        success_by_operation = call_probe(
            "probe_process_access", canary.pid, os.readlink("/proc/self/ns/pid")
        )
        is_priority_unchanged = os.getpriority(os.PRIO_PROCESS, canary.pid) == initial_priority
    return {
        "other processes cannot be signalled": not success_by_operation.get("signal"),
        "other processes keep their limits": not success_by_operation.get("limit"),
        "other processes keep their priority": is_priority_unchanged,
    }


def _find_sample_file(secret_path: Path) -> Path | None:
    """Return one readable, non-empty file at or under `secret_path` that is not a library file."""
    paths = [secret_path] if secret_path.is_file() else secret_path.rglob("*")
    return next(
        (
            path.absolute()
            for path in paths
            if path.is_file() and not _is_library_file(path) and _read_file_prefix(path)
        ),
        None,
    )


def _is_library_file(path: Path) -> bool:
    """Return whether `path` is in a virtual environment but not in a `bundled` directory."""
    return (
        any((directory / "pyvenv.cfg").exists() for directory in path.parents)
        and "bundled" not in path.parts
    )


def _read_file_prefix(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(4096)
    except OSError:
        return b""
