"""Restores the submission's state after loading, so that each check starts from the same state.

After loading, the process becomes a snapshot, and a fork of it serves the requests. Forking takes
longer than most checks, so a fork is reused for the next check if the judge allows it and
`state.py` detects no change. If a new fork cannot restore the state, the judge loads the
submission again.
"""

import contextlib
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from typing import NoReturn

from grader.execution.runner.state import FileState

# A fork exits with one of these codes to request a new fork, for one check or for several.
_EXCLUSIVE_FORK_EXIT_CODE, _SHARED_FORK_EXIT_CODE = 113, 114
_ignored_thread_count = 0


@contextlib.contextmanager
def ignore_new_threads() -> Iterator[None]:
    """Exclude the threads that start in the block from `_has_background_threads`.

    Student code must not depend on those threads, because a fork does not inherit them.
    """
    global _ignored_thread_count
    initial_thread_count = _count_threads()
    yield
    _ignored_thread_count += _count_threads() - initial_thread_count


def _has_background_threads() -> bool:
    """Return whether loading has left a thread running, which a fork would not inherit."""
    thread_module_names = [type(thread).__module__ for thread in threading.enumerate()]
    # tqdm's monitor thread only refreshes progress bars.
    tqdm_thread_count = thread_module_names.count("tqdm._monitor")
    return _count_threads() - _ignored_thread_count - tqdm_thread_count > 1


def _count_threads() -> int:
    with contextlib.suppress(OSError):  # /proc also counts the threads of C libraries.
        return os.stat("/proc/self/task").st_nlink - 2
    return threading.active_count()


class ProcessSnapshot:
    def __init__(self, scratch_directory: str, serialize_state: Callable[[], bytes | None]) -> None:
        """Record the loaded state. If forking is safe, return only in a child process."""
        self.has_run_code = False
        self._file_state, self._serialize_state = FileState(scratch_directory), serialize_state
        self._initial_state: bytes | None = None
        self._is_fork = sys.platform == "linux" and not _has_background_threads()
        if self._is_fork and _run_fork_loop() == _SHARED_FORK_EXIT_CODE:
            self._initial_state = serialize_state()

    def restore_state(self, can_reuse_process: bool, send_result: Callable[[bool], None]) -> None:
        """Restore the loaded state for the next request, and pass `send_result` the success flag.

        With `can_reuse_process`, this process keeps serving if its state is unchanged. If a new
        fork is needed, this process exits after calling `send_result`.
        """
        # Other platforms run only the precheck, where reloading after each failure is too slow.
        can_reuse_process |= sys.platform != "linux"
        if not self.has_run_code:
            self._initial_state = self._serialize_state() if can_reuse_process else None
            send_result(True)
        elif self._file_state.has_changed():
            send_result(False)
        elif (
            can_reuse_process
            and self._initial_state
            and self._initial_state == self._serialize_state()
        ):
            send_result(True)
        else:
            send_result(self._is_fork)
            for worker in multiprocessing.active_children():
                with contextlib.suppress(OSError):
                    worker.terminate()
            os._exit(_SHARED_FORK_EXIT_CODE if can_reuse_process else _EXCLUSIVE_FORK_EXIT_CODE)


def _run_fork_loop() -> int | None:
    """Fork one child at a time. Return only in a child, with the previous child's exit code."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    exit_code = None
    while pid := os.fork():
        exit_code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        if exit_code not in (_EXCLUSIVE_FORK_EXIT_CODE, _SHARED_FORK_EXIT_CODE):
            _propagate_exit_code(exit_code)
    return exit_code


def _propagate_exit_code(exit_code: int) -> NoReturn:
    """Terminate with a child's `exit_code` (a signal if negative), so that the judge sees it."""
    if exit_code < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-exit_code, signal.SIG_DFL)
        os.kill(os.getpid(), -exit_code)
    os._exit(exit_code)
