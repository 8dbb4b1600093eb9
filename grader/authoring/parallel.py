"""Runs the audit's tasks on all CPU cores."""

import multiprocessing
import os
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

# Forked workers inherit these globals, whose values cannot be pickled.
_tasks: Sequence[Callable[[], Any]] = ()
_context_factory: Callable[[], AbstractContextManager[Any]]


def run_tasks_in_parallel[T](
    tasks: Sequence[Callable[[], T]], context_factory: Callable[[], AbstractContextManager[Any]]
) -> list[T]:
    """Run each of `tasks` inside a new `context_factory()`, and return the results in order.

    The tasks refer to an author's loaded code, which only a forked process can inherit. Forking is
    safe only on Linux, so other systems use one core. The workers never run students' code.
    """
    global _tasks, _context_factory
    _tasks, _context_factory = tasks, context_factory
    if sys.platform != "linux" or (core_count := len(os.sched_getaffinity(0))) == 1:
        return list(map(_run_task, range(len(tasks))))
    with ProcessPoolExecutor(core_count, multiprocessing.get_context("fork")) as pool:
        return list(pool.map(_run_task, range(len(tasks))))


def _run_task(task_index: int) -> Any:
    with _context_factory():
        return _tasks[task_index]()
