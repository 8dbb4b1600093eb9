"""Runs grading tasks on a Dask cluster. Workers are trusted: they get the oracles and the seed."""

import asyncio
import contextlib
import logging
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from grader import __version__
from grader.assignment.paths import locate_assignment
from grader.batch.pool import PoolError
from grader.batch.worker import GradingTask, GradingWorker, WorkerConfig
from grader.common.atomic_write import write_tree
from grader.common.errors import UserError
from grader.common.formatting import format_internal_error
from grader.common.paths import BUNDLED_SECRET_PATHS
from grader.judge.result import GradingStatus, Result

try:
    import distributed
    from distributed.comm.core import CommClosedError
except ImportError:
    raise UserError(
        '--cluster needs Dask. In the grader\'s directory, run: pip install ".[cluster]"'
    ) from None

_WORKER_WAIT_TIMEOUT = 600  # seconds; a job scheduler may be slow to start the first worker
_POLL_INTERVAL_SECONDS = 2
# This is populated only in Dask worker processes.
_worker_state_by_pool_id: dict[str, tuple[GradingWorker, tempfile.TemporaryDirectory[str]]] = {}


class ClusterPool:
    """A WorkerPool that submits tasks to a Dask scheduler."""

    def __init__(self, config: WorkerConfig, address: str) -> None:
        _redirect_client_log(config.log_file)
        try:
            self._client: Any = distributed.Client(address, timeout=20)
        except (OSError, ValueError) as error:
            raise UserError(f"There is no Dask scheduler at {address}: {error}") from None
        self._config, self._pool_id, self._scheduler_address = config, uuid.uuid4().hex, address
        # Each value is (sandbox name, "") after a successful setup, or else ("", error message).
        self._setup_result_by_address: dict[str, tuple[str, str]] = {}
        try:
            with self._detect_disconnection():
                self._verify_workers()
        except BaseException:
            self.close()
            raise
        self.sandbox_name = " and ".join(
            sorted({name for name, _ in self._setup_result_by_address.values() if name})
        )

    def grade_tasks(self, tasks: Iterator[GradingTask]) -> Iterator[Result]:
        with self._detect_disconnection():
            yield from self._run_tasks(tasks)

    def _run_tasks(self, tasks: Iterator[GradingTask]) -> Iterator[Result]:
        # Each future maps to its task and the addresses of the workers that may run the task.
        running: dict[Any, tuple[GradingTask, set[str]]] = {}
        while True:
            thread_counts = self._verify_workers()
            # A task must be resubmitted if all of its allowed workers have left the cluster.
            orphaned_futures = [
                future
                for future, (_, allowed_addresses) in running.items()
                if not allowed_addresses & thread_counts.keys()
            ]
            retry_tasks = [running.pop(future)[0] for future in orphaned_futures]
            self._client.cancel(orphaned_futures)
            while retry_tasks or len(running) < 3 * sum(thread_counts.values()):
                if (task := retry_tasks.pop() if retry_tasks else next(tasks, None)) is None:
                    break
                future = self._client.submit(
                    _grade_task, self._pool_id, task, pure=False, workers=list(thread_counts)
                )
                running[future] = task, set(thread_counts)
            if not running:
                return
            # A cancelled future raises in the loop below, after the completed results are yielded.
            with contextlib.suppress(TimeoutError, CancelledError):
                distributed.wait(list(running), _POLL_INTERVAL_SECONDS, "FIRST_COMPLETED")
            for future in sorted(
                (future for future in running if future.done()),
                key=lambda future: future.cancelled(),
            ):
                # If the worker that stores a result exits, Dask runs the task again.
                with contextlib.suppress(TimeoutError):
                    yield _get_task_result(future, running[future][0])
                    del running[future]

    def close(self) -> None:
        with contextlib.suppress(PoolError), self._detect_disconnection():
            if self._client.status == "running":
                self._client.run(_tear_down_worker, self._pool_id, on_error="ignore")
        self._client.close()

    @contextlib.contextmanager
    def _detect_disconnection(self) -> Iterator[None]:
        """Convert an exception that a lost scheduler connection caused into PoolError."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:
            # The type of the exception depends on which call was in progress.
            if not isinstance(error, CancelledError | CommClosedError) and self._is_connected():
                raise
            raise PoolError(
                f"The connection to the Dask scheduler at {self._scheduler_address} was lost."
            ) from None

    def _is_connected(self) -> bool:
        try:
            return self._client.status == "running" and self._client.nthreads() is not None
        except OSError:
            return False

    def _verify_workers(self) -> dict[str, int]:
        """Set up new workers, and return the thread count of each usable worker by address.

        A worker is usable if its sandbox passed the isolation probe. Raise PoolError if none is.
        """
        try:
            self._client.wait_for_workers(1, _WORKER_WAIT_TIMEOUT)
        except TimeoutError:
            raise PoolError(f"The cluster at {self._scheduler_address} has no workers.") from None
        thread_counts, setup_results = self._client.nthreads(), self._setup_result_by_address
        if new_addresses := [address for address in thread_counts if address not in setup_results]:
            responses = self._client.run(
                _set_up_worker,
                self._pool_id,
                self._config,
                self._config.paths.read_portable_files(),
                self._config.paths.portable_rubric_path,
                __version__,
                workers=new_addresses,
                on_error="return",
            )
            for address, response in responses.items():
                setup_results[address] = (
                    (response, "") if isinstance(response, str) else ("", str(response))
                )
        usable_thread_counts = {
            address: count for address, count in thread_counts.items() if setup_results[address][0]
        }
        if not usable_thread_counts:
            errors = "\n".join(
                f"{address}: {setup_results[address][1]}" for address in thread_counts
            )
            raise PoolError(f"No worker can grade safely.\n{errors}")
        return usable_thread_counts


def _redirect_client_log(log_file: Path | None) -> None:
    """Send Dask's log, which has a traceback for each failed connection, to `log_file`."""
    if log_file:
        handler = logging.FileHandler(log_file, encoding="utf-8", delay=True)
        handler.setLevel(logging.WARNING)
        for name in "distributed", "distributed.client", "tornado", "asyncio":
            logger = logging.getLogger(name)
            logger.handlers, logger.propagate = [handler], False


def _get_task_result(future: Any, task: GradingTask) -> Result:
    """Return the result of `future`, or a `grader_failed` result if `task` itself failed.

    Any other exception, such as a connection error, propagates.
    """
    try:
        return Result.model_validate_json(future.result(_POLL_INTERVAL_SECONDS))
    except Exception as error:
        if future.status != "error" and not isinstance(error, ValidationError):
            raise
        reason = format_internal_error(error)
        return Result(student=task.student, status=GradingStatus.GRADER_FAILED, reason=reason)


async def _set_up_worker(
    pool_id: str,
    config: WorkerConfig,
    assignment_files: Mapping[str, bytes],
    rubric_path: str,
    client_version: str,
) -> str:
    """Create the GradingWorker of `pool_id` on a Dask worker, and return its sandbox's name."""
    if client_version != __version__:
        raise UserError(f"the worker has grader {__version__}, but the client has {client_version}")
    directory = tempfile.TemporaryDirectory(prefix="grader-")
    write_tree(Path(directory.name), assignment_files)
    config = replace(
        config,
        paths=locate_assignment(f"{directory.name}/{rubric_path}"),
        secret_paths=[Path(directory.name), *BUNDLED_SECRET_PATHS, *config.secret_paths],
        log_file=None,
    )
    # Use a thread, because building an image can take longer than Dask's heartbeat timeout.
    _worker_state_by_pool_id[pool_id] = await asyncio.to_thread(GradingWorker, config), directory
    return _worker_state_by_pool_id[pool_id][0].sandbox.name


def _grade_task(pool_id: str, task: GradingTask) -> str:
    return _worker_state_by_pool_id[pool_id][0].grade_task(task).model_dump_json()


def _tear_down_worker(pool_id: str) -> None:
    if worker_state := _worker_state_by_pool_id.pop(pool_id, None):
        worker_state[0].close()
        worker_state[1].cleanup()
