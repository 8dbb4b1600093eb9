"""Defines the WorkerPool interface, and LocalPool, which grades in processes on this machine."""

import itertools
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from typing import Protocol

from grader.batch.worker import GradingTask, GradingWorker
from grader.common.errors import UserError
from grader.judge.result import Result

_MAX_THREAD_POLL_COUNT = 10

_worker: GradingWorker  # assigned only in worker processes


class PoolError(UserError):
    """The pool cannot run any more tasks. The results that it has already returned are valid."""


class WorkerPool(Protocol):
    sandbox_name: str

    def grade_tasks(self, tasks: Iterator[GradingTask]) -> Iterator[Result]:
        """Yield each task's result, in any order. `tasks` is consumed lazily to save memory."""

    def close(self) -> None: ...


class LocalPool:
    """A WorkerPool that grades in child processes, or in this process if one is sufficient."""

    def __init__(self, worker: GradingWorker, max_process_count: int) -> None:
        self._local_worker, self._max_process_count = worker, max_process_count
        self.sandbox_name = worker.sandbox.name

    def grade_tasks(self, tasks: Iterator[GradingTask]) -> Iterator[Result]:
        first_tasks = list(itertools.islice(tasks, self._max_process_count))
        tasks = itertools.chain(first_tasks, tasks)
        if len(first_tasks) > 1:
            yield from self._grade_tasks_in_subprocesses(tasks, len(first_tasks))
        yield from map(self._local_worker.grade_task, tasks)

    def _grade_tasks_in_subprocesses(
        self, tasks: Iterator[GradingTask], process_count: int
    ) -> Iterator[Result]:
        """Yield the results of `tasks`, graded in `process_count` child processes.

        If a child is killed, grade the submitted tasks in this process and return. The caller must
        then grade the remainder of `tasks`.
        """
        self._local_worker.sandbox.release_idle_resources()
        context = multiprocessing.get_context("fork" if _is_fork_safe() else "spawn")
        executor = ProcessPoolExecutor(
            process_count, context, _initialize_worker_process, (self._local_worker,)
        )
        running: dict[Future[Result], GradingTask] = {}
        task = None
        try:
            while True:
                while len(running) < 2 * process_count and (task := next(tasks, None)):
                    running[executor.submit(_grade_task, task)], task = task, None
                if not running:
                    return
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    yield future.result()
                    del running[future]
        except BrokenProcessPool:
            yield from map(self._local_worker.grade_task, filter(None, [*running.values(), task]))

    def close(self) -> None:
        for child in multiprocessing.active_children():
            child.kill()  # The child's sandboxes exit when their pipes close.
        self._local_worker.close()


def _is_fork_safe() -> bool:
    """Return whether this process runs on Linux and has only one thread.

    A forked worker starts immediately, with the cases generated and the sandbox initialized. But it
    would inherit the locks of any other thread, such as one started by an assignment's library.
    """
    if sys.platform != "linux":
        return False
    for _ in range(_MAX_THREAD_POLL_COUNT):
        if len(os.listdir("/proc/self/task")) == 1:
            return True
        time.sleep(0.01)  # A joined thread remains listed in /proc briefly.
    return False


def _initialize_worker_process(worker: GradingWorker) -> None:
    global _worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent process handles Ctrl-C.
    threading.Thread(target=_monitor_parent_process, daemon=True).start()
    _worker = worker


def _monitor_parent_process() -> None:
    """Wait until the parent process exits, and then terminate this process."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _grade_task(task: GradingTask) -> Result:
    return _worker.grade_task(task)
