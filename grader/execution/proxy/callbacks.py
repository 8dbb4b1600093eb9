"""Handles a runner's calls to the callbacks that a script passed to student code.

Callbacks run in the judge, so that their code and closures stay secret. But student code chooses
their arguments, and could request a billion iterations. So a student's calls run in a fork of the
judge that has its own resource limits, and that is discarded with its state when the script ends.
"""

import builtins
import contextlib
import os
import signal
import sys
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import IO

import numpy as np

from grader.execution.frames import read_frame, write_frame
from grader.execution.interpreter import snapshot_value
from grader.execution.protocol import CallbackRequest, CallbackResponse, encode_message
from grader.execution.script import ExecutionResult, Script
from grader.values.serialization import decode, encode
from grader.values.type_handler import MalformedValueError

_MAX_LOGGED_BYTES = 200_000
_MAX_LOGGED_CALL_COUNT = 200


class CallbackTimeoutError(Exception):
    """The callbacks of a script exceeded the script's timeout."""


class CallbackHandler:
    """Runs the callbacks of one script in this process, and logs the first calls."""

    def __init__(self, script: Script) -> None:
        self._callables = script.callables
        self._remaining_log_bytes = _MAX_LOGGED_BYTES
        self.call_log: list[tuple[CallbackRequest, CallbackResponse]] = []
        self.invoked_callback_ids: set[int] = set()

    def handle_request(self, request: CallbackRequest) -> CallbackResponse:
        """Run the callback that `request` names. Raise MalformedValueError if its id is unknown."""
        if request.callback_id not in self._callables:
            raise MalformedValueError(f"the script has no callback with id {request.callback_id}")
        self.invoked_callback_ids.add(request.callback_id)
        response = self._run_callback(request)
        self._remaining_log_bytes -= len(request.arguments) + len(response.value)
        if self._remaining_log_bytes >= 0 and len(self.call_log) < _MAX_LOGGED_CALL_COUNT:
            self.call_log.append((request, response))
        return response

    def attach_call_log(self, execution: ExecutionResult) -> ExecutionResult:
        """Return a copy of `execution` with the call log and the ids of the invoked callbacks."""
        return replace(
            execution,
            callback_log=self.call_log,
            invoked_callback_ids=frozenset(self.invoked_callback_ids),
        )

    def _run_callback(self, request: CallbackRequest) -> CallbackResponse:
        try:
            args, keywords = decode(request.arguments)
            arguments = [*args, *keywords.values()]
            snapshots = list(map(snapshot_value, arguments))
            with np.errstate(all="ignore"):
                value = encode(self._callables[request.callback_id](*args, **keywords))
            mutated_by_index = {
                index: argument
                for index, argument in enumerate(arguments)
                if snapshots[index] != snapshot_value(argument)
            }
            return CallbackResponse(value, encode(mutated_by_index) if mutated_by_index else b"")
        except Exception as error:
            class_names = (
                cls.__name__ for cls in type(error).__mro__ if not issubclass(cls, UnicodeError)
            )
            return CallbackResponse(
                exception_type=next(name for name in class_names if hasattr(builtins, name))
            )


class ForkedCallbackHandler(CallbackHandler):
    """Runs callbacks in a forked worker that has CPU time and memory limits.

    Only Linux can both fork safely and limit memory. Elsewhere, callbacks run in this process.
    """

    def __init__(self, script: Script, timeout: float, max_memory_bytes: int) -> None:
        super().__init__(script)
        self._timeout, self._max_memory_bytes = timeout, max_memory_bytes
        self._pipes: tuple[IO[bytes], IO[bytes]] | None = None
        self._exit_stack = contextlib.ExitStack()
        self._startup_duration = 0.0

    def close(self) -> None:
        self._exit_stack.close()

    def pop_startup_duration(self) -> float:
        """Return the duration of the first callback, including the fork, and reset it to zero."""
        duration, self._startup_duration = self._startup_duration, 0.0
        return duration

    def _run_callback(self, request: CallbackRequest) -> CallbackResponse:
        if sys.platform != "linux":
            return super()._run_callback(request)
        is_first_call, start_time = self._pipes is None, time.monotonic()
        request_stream, response_stream = self._pipes = (
            self._pipes or self._exit_stack.enter_context(self._fork_worker())
        )
        try:
            write_frame(request_stream, encode_message(request))
            return CallbackResponse(**decode(read_frame(response_stream)))
        except (EOFError, OSError):
            raise CallbackTimeoutError from None
        finally:
            if is_first_call:
                self._startup_duration = time.monotonic() - start_time

    @contextlib.contextmanager
    def _fork_worker(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Fork a worker, yield its request and response streams, and kill it on exit."""
        (worker_read_fd, request_fd), (response_fd, worker_write_fd) = os.pipe(), os.pipe()
        with warnings.catch_warnings(action="ignore"):  # `fork` warns about the watchdog threads.
            pid = os.fork()
        if pid == 0:
            try:
                # Close inherited descriptors, or the runner's pipes would outlive the judge.
                low_fd, high_fd = sorted([worker_read_fd, worker_write_fd])
                for start, end in (3, low_fd), (low_fd + 1, high_fd), (high_fd + 1, 1 << 16):
                    os.closerange(start, end)
                self._serve_requests(
                    os.fdopen(worker_read_fd, "rb"), os.fdopen(worker_write_fd, "wb")
                )
            finally:
                os._exit(0)
        os.close(worker_read_fd)
        os.close(worker_write_fd)
        try:
            with (
                contextlib.suppress(BrokenPipeError),
                open(request_fd, "wb") as request_stream,
                open(response_fd, "rb") as response_stream,
            ):
                yield request_stream, response_stream
        finally:
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)

    def _serve_requests(self, request_stream: IO[bytes], response_stream: IO[bytes]) -> None:
        import resource

        with open("/proc/self/statm") as statm:
            max_bytes = (
                int(statm.read().split()[0]) * resource.getpagesize() + self._max_memory_bytes
            )
        with contextlib.suppress(ValueError):  # A lower hard limit is already set.
            resource.setrlimit(resource.RLIMIT_AS, (max_bytes, max_bytes))
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, self._timeout)
        while True:
            request = CallbackRequest(**decode(read_frame(request_stream)))
            write_frame(response_stream, encode_message(super()._run_callback(request)))
