"""The `restricted` backend, for a host that does not allow namespaces.

Landlock and a seccomp filter deny access to host files. Isolation from host processes depends on
the user that runs the grader:

- Under root, the runner gets an unused uid. The process monitor remains root, so it can kill all
  processes of that uid.
- Under an unprivileged user, the runner has that user's uid. An additional seccomp filter denies
  access to the user's other processes, and keeps the runner's processes in one process group, by
  which the monitor finds and kills them.
"""

import contextlib
import os
import signal
import stat
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from grader.sandbox.linux import identity, landlock, process_monitor, seccomp, usage
from grader.sandbox.linux.allowed_paths import PathAllowList
from grader.sandbox.linux.restricted_multiprocessing import (
    install_pipe_termination,
    use_anonymous_shared_memory,
)
from grader.sandbox.linux.syscalls import (
    PR_SET_CHILD_SUBREAPER,
    PR_SET_DUMPABLE,
    PR_SET_KEEPCAPS,
    invoke_syscall,
)

_CAP_DAC_READ_SEARCH = 2
_MIN_LANDLOCK_ABI_VERSION = 3  # Earlier versions cannot prevent truncation of the user's files.
_TASK_LIMIT_MARGIN = 1024


def hide_kernel_files() -> None:
    """Make `os.path.exists` false in /proc and /sys, which Landlock leaves visible but unreadable.

    Libraries such as threadpoolctl, which scikit-learn uses, read those files if they exist. Some
    do so at import time, so the fork server calls this function before it preloads any library.
    """
    original_exists = os.path.exists

    def exists_outside_kernel(path: Any) -> bool:
        return not str(path).startswith(("/proc/", "/sys/")) and original_exists(path)

    os.path.exists = exists_outside_kernel


def run_sandbox(quotas: dict[str, int], allow_list: PathAllowList) -> None:
    """Run one runner under `quotas`, then kill its processes and delete its scratch directory."""
    invoke_syscall("prctl", PR_SET_CHILD_SUBREAPER, 1)
    use_anonymous_shared_memory()
    with _create_scratch_directory() as scratch_directory:
        (_run_as_dedicated_user if os.geteuid() == 0 else _run_as_current_user)(
            quotas, allow_list, scratch_directory
        )


def _run_as_dedicated_user(
    quotas: dict[str, int], allow_list: PathAllowList, scratch_directory: str
) -> None:
    uid, lock_socket = identity.reserve_uid()
    os.chown(scratch_directory, uid, uid)

    def confine_process() -> None:
        lock_socket.close()
        process_monitor.limit_processes(quotas["processes"])
        # Another user needs CAP_DAC_READ_SEARCH to access an interpreter under /root. Granting it
        # is safe only because Landlock still restricts which files can be opened.
        if has_landlock := bool(landlock.get_abi_version()):
            landlock.restrict_file_access(allow_list, scratch_directory)
        needs_search_capability = has_landlock and any(
            map(_denies_search_to_others, allow_list.traversed_directories)
        )
        invoke_syscall("prctl", PR_SET_KEEPCAPS, 1)
        identity.switch_user(uid)
        identity.restrict_capabilities(*[_CAP_DAC_READ_SEARCH] if needs_search_capability else [])
        seccomp.install_filter(seccomp.build_host_files_filter())

    try:
        runner_pid = process_monitor.start_runner(quotas, scratch_directory, confine_process)
        process_monitor.monitor_runner_and_report(
            runner_pid,
            lambda: _find_exceeded_limit(usage.list_user_processes(uid), quotas, scratch_directory),
        )
    finally:
        _kill_user_processes(uid)
        process_monitor.wait_for_children()


def _run_as_current_user(
    quotas: dict[str, int], allow_list: PathAllowList, scratch_directory: str
) -> None:
    if landlock.get_abi_version() < _MIN_LANDLOCK_ABI_VERSION:
        raise OSError(
            "without root it needs Landlock of Linux 6.2 or newer, "
            "or your files would be open to students"
        )

    def confine_process() -> None:
        # RLIMIT_NPROC counts all of the user's processes, so here it only bounds a fork bomb.
        process_monitor.limit_processes(
            usage.count_host_tasks() + quotas["processes"] + _TASK_LIMIT_MARGIN
        )
        # Running an execute-only file makes a process non-dumpable, so it could not be measured.
        landlock.restrict_file_access(allow_list, scratch_directory, allow_scratch_execution=False)
        identity.restrict_capabilities()
        invoke_syscall("prctl", PR_SET_DUMPABLE, 1)  # The shared-user filter makes this a no-op.
        seccomp.install_filter(seccomp.build_host_files_filter())
        seccomp.install_filter(seccomp.build_shared_user_filter(os.getpid()))
        install_pipe_termination()

    runner_pid = process_monitor.start_runner(quotas, scratch_directory, confine_process)
    try:
        process_monitor.monitor_runner_and_report(
            runner_pid,
            lambda: _find_exceeded_limit(
                usage.list_group_processes(runner_pid), quotas, scratch_directory
            ),
        )
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(runner_pid, signal.SIGKILL)  # One signal to the group cannot race with forks.
        process_monitor.wait_for_children()


def _find_exceeded_limit(
    process_paths: list[str], quotas: dict[str, int], scratch_directory: str
) -> str | None:
    """Return the key of the first of `quotas` that the processes at `process_paths` exceed."""
    if usage.exceeds_memory_limit(process_paths, quotas["memory"]):
        return "memory"
    if usage.count_tasks(process_paths) > quotas["processes"]:
        return "processes"
    return (
        "scratch"
        if usage.measure_disk_usage(process_paths, scratch_directory) > quotas["scratch"]
        else None
    )


@contextlib.contextmanager
def _create_scratch_directory() -> Iterator[str]:
    directory = tempfile.mkdtemp(prefix="grader-")
    try:
        yield directory
    finally:
        # `rm` and `chmod` handle directory trees of any depth, and do not follow symlinks in them.
        removal_script = 'rm -rf "$0" || { chmod -R u+rwx "$0"; rm -rf "$0"; }'
        subprocess.call(["sh", "-c", removal_script, directory], stderr=subprocess.DEVNULL)


def _denies_search_to_others(directory: Path) -> bool:
    return not directory.stat().st_mode & stat.S_IXOTH


def _kill_user_processes(uid: int) -> None:
    """Kill every process of `uid` with `kill(-1)` as that user, which cannot race with forks."""
    while True:
        if (child_pid := os.fork()) == 0:
            try:
                identity.switch_user(uid)
                os.kill(-1, signal.SIGKILL)
            finally:
                os._exit(0)
        # Student code has the same uid and may stop or kill the child first. If so, retry.
        if os.waitpid(child_pid, os.WUNTRACED)[1] == 0:
            break
