"""Reports the files that the current thread opens, using an audit hook."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

_listeners: list[tuple[int, Callable[[str], None]]] = []


@contextlib.contextmanager
def audit_opened_files(listener: Callable[[str], None]) -> Iterator[None]:
    """Call `listener` with the base name of each file that this thread opens within the block."""
    _install_audit_hook()
    _listeners.append(entry := (threading.get_ident(), listener))
    try:
        yield
    finally:
        _listeners.remove(entry)


@functools.cache  # An audit hook cannot be removed, and each one slows every audited operation.
def _install_audit_hook() -> None:
    sys.addaudithook(_handle_audit_event)


def _handle_audit_event(event: str, args: tuple[Any, ...]) -> None:
    if event == "open" and _listeners and not isinstance(args[0], int):
        for thread_id, listener in list(_listeners):
            if thread_id == threading.get_ident():
                listener(os.path.basename(os.fsdecode(args[0])))
