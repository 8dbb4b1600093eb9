"""The process monitor: the runner's parent, which enforces its quotas and reports its exit status.

The judge stops a runner by closing standard input or shutting down the report socket. Both also
happen if the judge exits. Student code cannot signal the monitor, which is PID 1, runs as another
user, or is protected by a seccomp filter.
"""

import contextlib
import json
import os
import resource
import select
import signal
import tempfile
from collections.abc import Callable
from typing import NoReturn

import grader.execution.runner.serve
from grader.sandbox.linux import seccomp, usage
from grader.sandbox.linux.syscalls import PR_SET_DUMPABLE, invoke_syscall

_POLL_INTERVAL_MILLISECONDS = 50
ExitReport = dict[str, str | int | None]  # The judge parses this into an ExitStatus.


def start_runner(
    quotas: dict[str, int], scratch_directory: str, confine_process: Callable[[], None]
) -> int:
    """Fork a runner that calls `confine_process` and then serves requests. Return its PID."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # PID 1 receives only signals that it handles.
    invoke_syscall("prctl", PR_SET_DUMPABLE, 0)  # Denies the runner this process's /proc entries.
    if (runner_pid := os.fork()) == 0:
        _confine_and_serve_requests(quotas, scratch_directory, confine_process)
    return runner_pid


def _confine_and_serve_requests(
    quotas: dict[str, int], scratch_directory: str, confine_process: Callable[[], None]
) -> NoReturn:
    try:
        os.setsid()
        _lower_resource_limit(
            resource.RLIMIT_AS, usage.get_address_space_size() + 2 * quotas["memory"]
        )
        _lower_resource_limit(resource.RLIMIT_FSIZE, quotas["scratch"])
        _lower_resource_limit(resource.RLIMIT_NOFILE, 256)
        _lower_resource_limit(resource.RLIMIT_CORE, 0)
        confine_process()
        invoke_syscall("prctl", PR_SET_DUMPABLE, 1)  # Lets the monitor read usage from /proc.
        os.chdir(scratch_directory)
        os.environ.update(HOME=scratch_directory, TMPDIR=scratch_directory)
        tempfile.tempdir = None  # A parent process may have cached the host's temporary directory.
        seccomp.install_filter(seccomp.build_base_filter())
        grader.execution.runner.serve.serve_requests()
    except BaseException as error:
        os.write(2, f"{error}\n".encode())
    os._exit(1)


def limit_processes(max_process_count: int) -> None:
    _lower_resource_limit(resource.RLIMIT_NPROC, max_process_count)


def _lower_resource_limit(resource_id: int, value: int) -> None:
    """Set the soft and hard limits of `resource_id` to `value`, capped at the old hard limit."""
    hard_limit = resource.getrlimit(resource_id)[1]
    value = value if hard_limit == resource.RLIM_INFINITY else min(value, hard_limit)
    resource.setrlimit(resource_id, (value, value))


def monitor_runner_and_report(
    runner_pid: int, find_exceeded_limit: Callable[[], str | None]
) -> None:
    """Monitor `runner_pid`, then write its exit report to the judge's report socket.

    Descriptors 0 and 1 must be the runner's streams, and descriptor 2 must be the report socket.
    """
    os.close(1)
    write_exit_report(monitor_runner(runner_pid, find_exceeded_limit, 2))


def monitor_runner(
    runner_pid: int, find_exceeded_limit: Callable[[], str | None], stop_descriptor: int
) -> ExitReport:
    """Wait until `runner_pid` exits, `find_exceeded_limit` names a limit, or the judge stops it.

    The judge stops the runner by closing standard input or by making `stop_descriptor` readable.
    """
    poller = select.poll()
    poller.register(0, select.POLLRDHUP)
    poller.register(stop_descriptor, select.POLLIN | select.POLLRDHUP)
    exceeded_limit = wait_status = None
    while exceeded_limit is None and wait_status is None:
        if poller.poll(_POLL_INTERVAL_MILLISECONDS):
            os.kill(runner_pid, signal.SIGKILL)
            wait_status = os.waitpid(runner_pid, 0)[1]
        elif (wait_status := _reap_children(runner_pid)) is None:
            exceeded_limit = find_exceeded_limit()
    exit_code = None if wait_status is None else os.waitstatus_to_exitcode(wait_status)
    return {"limit": exceeded_limit, "exit_code": exit_code}


def write_exit_report(exit_report: ExitReport) -> None:
    with contextlib.suppress(OSError):
        os.write(2, json.dumps(exit_report).encode() + b"\n")


def check_memory_limit(quotas: dict[str, int]) -> str | None:
    """Return "memory" if this user's other processes exceed the memory quota, otherwise None.

    The caller must be PID 1 of a namespace in which all other processes belong to the runner.
    """
    return (
        "memory"
        if usage.exceeds_memory_limit(usage.list_user_processes(os.getuid()), quotas["memory"])
        else None
    )


def wait_for_children() -> None:
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()


def _reap_children(runner_pid: int) -> int | None:
    """Reap exited children and orphans, and return the wait status of `runner_pid` if it exited."""
    while (pid_and_status := os.waitpid(-1, os.WNOHANG))[0]:
        if pid_and_status[0] == runner_pid:
            return pid_and_status[1]
    return None
