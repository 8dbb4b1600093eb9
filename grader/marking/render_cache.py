"""Caches rendered PDFs and figures in the results directory's cache/, which is safe to delete."""

import contextlib
import hashlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from grader.common.atomic_write import write_file_atomically
from grader.common.errors import UserError
from grader.values.serialization import decode, encode
from grader.values.type_handler import MalformedValueError


class RenderCache:
    """A disk cache. It creates one value at a time, so concurrent requests never duplicate work."""

    def __init__(self, results_directory: Path) -> None:
        self._directory, self._creation_lock = results_directory / "cache", threading.Lock()

    def get_or_create_value(self, key: bytes, create_value: Callable[[], Any]) -> Any:
        """Return the cached value of `key`. On a miss, call `create_value` and cache the result."""
        cache_file = self._directory / hashlib.sha256(key).hexdigest()
        with contextlib.suppress(FileNotFoundError, MalformedValueError):
            return decode(cache_file.read_bytes())
        with self._creation_lock:
            # Another thread may have cached the value while this thread waited for the lock.
            with contextlib.suppress(FileNotFoundError, MalformedValueError):
                return decode(cache_file.read_bytes())
            value = create_value()
            with contextlib.suppress(UserError):  # A full disk must not prevent marking.
                write_file_atomically(cache_file, encode(value))
            return value
