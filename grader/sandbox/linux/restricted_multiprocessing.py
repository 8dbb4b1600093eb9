"""Makes `multiprocessing` work without /dev/shm and signals, which the `restricted` backend denies.

Both replacements require forked workers, which `runner/process_pools.py` ensures.
"""

import _multiprocessing
import contextlib
import ctypes
import mmap
import multiprocessing.heap
import multiprocessing.popen_fork
import multiprocessing.synchronize
import os
import threading
import weakref
from types import SimpleNamespace
from typing import Any

from grader.sandbox.linux.syscalls import LIBC

_SEMAPHORE_TYPE: Any = _multiprocessing.SemLock


def use_anonymous_shared_memory() -> None:
    """Make `multiprocessing` allocate locks and shared values outside the host's /dev/shm."""
    # Only the reference in `synchronize` is replaced, because loky reopens its semaphores by name.
    replacement = SimpleNamespace(SemLock=_create_semaphore)
    vars(multiprocessing.synchronize)["_multiprocessing"] = replacement
    arena_class: Any = multiprocessing.heap.Arena
    arena_class._dir_candidates = []


def install_pipe_termination() -> None:
    """Make `Process.terminate` use a pipe, for a runner that may not signal its children."""
    vars(multiprocessing.popen_fork)["Popen"] = _PipeTerminatedPopen


class _SharedMemorySemaphore(_SEMAPHORE_TYPE):  # type: ignore[misc]
    """A SemLock with an instance dict, so that it can keep a reference to its memory mapping."""


def _create_semaphore(kind: int, value: int, max_value: int, name: str, unlink: bool) -> Any:
    """Return a SemLock in anonymous shared memory. `name` and `unlink` are ignored."""
    memory = mmap.mmap(-1, mmap.PAGESIZE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    is_shared_between_processes = 1
    LIBC.sem_init(ctypes.c_void_p(address), is_shared_between_processes, value)
    semaphore = _SharedMemorySemaphore._rebuild(address, kind, max_value, None)
    semaphore.memory = memory
    return semaphore


class _PipeTerminatedPopen(multiprocessing.popen_fork.Popen):
    """A Popen whose worker exits when it reads a signal number from a pipe."""

    def _launch(self, process_obj: Any) -> None:
        read_descriptor, self._exit_pipe = os.pipe()
        original_bootstrap = process_obj._bootstrap

        def bootstrap_with_listener(**kwargs: Any) -> Any:
            threading.Thread(
                target=_wait_for_exit_request, args=(read_descriptor,), daemon=True
            ).start()
            return original_bootstrap(**kwargs)

        process_obj._bootstrap = bootstrap_with_listener
        weakref.finalize(self, os.close, self._exit_pipe)
        try:
            super()._launch(process_obj)  # type: ignore[misc]
        finally:
            del process_obj._bootstrap
            os.close(read_descriptor)

    def _send_signal(self, signal_number: int) -> None:
        with contextlib.suppress(BrokenPipeError):  # The worker has already exited.
            os.write(self._exit_pipe, bytes([signal_number]))


def _wait_for_exit_request(read_descriptor: int) -> None:
    [signal_number] = os.read(read_descriptor, 1)
    os._exit(128 + signal_number)
