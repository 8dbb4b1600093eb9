"""Limits the number of lines that code executes. Unlike a timeout, the limit is deterministic."""

import sys
from collections.abc import Container
from types import FrameType
from typing import Any, Self

_MAX_LOCALS_BYTES = 16 * 1024 * 1024
# An array that doubles on every line cannot exhaust memory between two checks.
_LINES_PER_MEMORY_CHECK = 8


class LineLimitExceededError(BaseException):
    """Raised by LineCountLimiter. It is a BaseException, so `except Exception` cannot catch it."""


class LineCountLimiter:
    """Stops code in `filenames` after `max_line_count` lines, or when its locals are too large.

    Calls within libraries are counted in `call_count` but never interrupted, since an interruption
    could leave a module partially imported.
    """

    def __init__(self, filenames: Container[str], max_line_count: int) -> None:
        self.line_count = self.call_count = 0
        self._filenames, self._max_line_count = filenames, max_line_count

    def __enter__(self) -> Self:
        self._previous_trace_function = sys.gettrace()
        sys.settrace(self._trace_call)
        return self

    def __exit__(self, *_: object) -> None:
        sys.settrace(self._previous_trace_function)

    def _trace_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        self.call_count += 1
        return self._trace_line if frame.f_code.co_filename in self._filenames else None

    def _trace_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        self.line_count += 1
        if self.line_count > self._max_line_count or (
            self.line_count % _LINES_PER_MEMORY_CHECK == 0
            and sum(map(sys.getsizeof, frame.f_locals.values())) > _MAX_LOCALS_BYTES
        ):
            raise LineLimitExceededError
        return self._trace_line
