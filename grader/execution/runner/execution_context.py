"""Runs student code under time and output limits, and converts failures to ExecutionError.

These limits are advisory: they stop the code at a line that feedback can cite. The judge and the
sandbox enforce separate limits, which student code cannot catch or disable.
"""

import contextlib
import errno
import io
import linecache
import os
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from grader.common.sources import CodeCell
from grader.execution.line_limit import LineLimitExceededError
from grader.execution.protocol import ExecutionError
from grader.execution.runner.caught_exceptions import CaughtExceptionRecorder
from grader.execution.runner.conversions import SCALAR_CONVERSION_MESSAGES, find_failed_array_shape
from grader.execution.runner.timeout_timer import LimitExceededError, TimeoutTimer
from grader.values.type_handler import ValueTooLargeError

_OUTPUT_TAIL_BYTES = 1500
_STDIN_NEWLINE_COUNT = 50


class _OutputTailBuffer(io.RawIOBase):
    """A stream that stores only its last bytes, and raises LimitExceededError after `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.byte_count = 0
        self.tail_bytes = b""

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return 1

    def close(self) -> None:
        """Do nothing, so that finalizing a wrapper made by student code leaves this stream open."""

    def write(self, data: Any) -> int:
        self.byte_count += len(data)
        self.tail_bytes = (self.tail_bytes + bytes(data[-_OUTPUT_TAIL_BYTES:]))[
            -_OUTPUT_TAIL_BYTES:
        ]
        if self.byte_count > self.max_bytes:
            raise LimitExceededError("output")
        return len(data)


class ExecutionContext:
    """Runs blocks of student code with a timeout, output capture and exception capture."""

    def __init__(self, max_output_bytes: int) -> None:
        self.timer, self.exception_recorder = TimeoutTimer(), CaughtExceptionRecorder()
        self._output_buffer = _OutputTailBuffer(max_output_bytes)
        self.cell_by_filename: dict[str, CodeCell] = {}  # Keyed by `co_filename`.

    def register_cell(self, cell: CodeCell, filename: str) -> None:
        """Register `cell` as the student source of code compiled as `filename`, for tracebacks."""
        self.cell_by_filename[filename] = cell
        linecache.cache[filename] = (len(cell.text), None, cell.text.splitlines(True), filename)

    def get_output(self) -> str:
        """Return the tail of the output that the latest `capture_errors` block printed."""
        return self._output_buffer.tail_bytes.decode(errors="replace")

    @contextlib.contextmanager
    def capture_errors(self, timeout: float, limit_name: str) -> Iterator[list[ExecutionError]]:
        """Run the block for at most `timeout` seconds, and append any error to the yielded list.

        A timeout is reported as exceeding the limit `limit_name`.
        """
        errors: list[ExecutionError] = []
        pid = os.getpid()
        self._output_buffer.byte_count, self._output_buffer.tail_bytes = 0, b""
        sys.stdout = sys.stderr = io.TextIOWrapper(
            self._output_buffer, "utf-8", errors="replace", write_through=True
        )
        sys.stdin = io.StringIO("\n" * _STDIN_NEWLINE_COUNT)  # Input for "press Enter" prompts.
        try:
            try:
                self.timer.set_timeout(timeout, limit_name)
                yield errors
            finally:
                self.timer.cancel_timeout()
        except BaseException as exception:
            errors.append(self.describe_exception(exception))
        else:  # A bare `except` in the block may have caught LimitExceededError.
            exceeds_output_limit = self._output_buffer.byte_count > self._output_buffer.max_bytes
            if exceeded_limit := "output" if exceeds_output_limit else self.timer.exceeded_limit:
                errors.append(ExecutionError(limit=exceeded_limit))
        finally:
            # An enclosing block, such as an import statement, has a separate output limit.
            self._output_buffer.byte_count = 0
            if os.getpid() != pid:  # A child of `os.fork()` must not send a duplicate response.
                os._exit(0)

    def describe_exception(self, exception: BaseException) -> ExecutionError:
        """Convert `exception` to an ExecutionError that lists only the frames of student code."""
        locations = [
            cell.get_location(line, frame.f_code.co_name)
            for frame, line in traceback.walk_tb(exception.__traceback__)
            if (cell := self.cell_by_filename.get(frame.f_code.co_filename))
        ]
        try:
            message = str(exception)[:1000]
        except BaseException:
            message = ""
        shape, last_entry = None, exception.__traceback__
        while last_entry and last_entry.tb_next:
            last_entry = last_entry.tb_next
        cell = (
            self.cell_by_filename.get(last_entry.tb_frame.f_code.co_filename)
            if last_entry
            else None
        )
        if last_entry and cell and message.startswith(SCALAR_CONVERSION_MESSAGES):
            shape = find_failed_array_shape(last_entry, cell)
        if shape:
            message += f" (the array has the shape {shape})"
        module_name = str(last_entry.tb_frame.f_globals.get("__name__")) if last_entry else ""
        traceback.clear_frames(exception.__traceback__)  # Frees locals, which may be very large.
        class_names = [cls.__name__ for cls in type(exception).__mro__]
        return ExecutionError(
            class_names[0],
            message,
            _get_exceeded_limit(exception, message),
            locations,
            class_names,
            module=module_name,
        )


def _get_exceeded_limit(exception: BaseException, message: str) -> str | None:
    """Return the name of the resource limit that caused `exception`, or None if none did."""
    if isinstance(exception, LimitExceededError):
        return message
    if isinstance(exception, LineLimitExceededError):
        return "work"
    if isinstance(exception, ValueTooLargeError):
        return "answer"
    if isinstance(exception, MemoryError):
        return "memory"
    if isinstance(exception, RuntimeError) and "can't start new thread" in message:
        return "processes"
    if isinstance(exception, OSError):
        return {
            errno.ENOMEM: "memory",
            errno.EAGAIN: "processes",
            errno.ENOSPC: "scratch",
            errno.EFBIG: "scratch",
        }.get(exception.errno or 0)
    return None
