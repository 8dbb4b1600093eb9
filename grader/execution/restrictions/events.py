"""Shares one `sys.monitoring` tool id among all listeners in this process."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, Protocol

_TOOL_ID = 3  # Python reserves 0, 1, 2 and 5 for debuggers, coverage, profilers and optimisers.
_EVENTS = sys.monitoring.events
_ENTRY_EVENTS = _EVENTS.PY_START | _EVENTS.PY_RESUME


class MonitoringListener(Protocol):
    def handle_frame_entry(self, frame: FrameType) -> None:
        """Handle the start or resumption of any Python frame, in any thread."""

    def handle_call(self, frame: FrameType, offset: int, callee: Any, first_argument: Any) -> None:
        """Handle a call at `offset` in code that was passed to `enable_call_events`."""


_lock = threading.Lock()
_listeners: list[MonitoringListener] = []
_instrumented_code: list[CodeType] = []


@contextlib.contextmanager
def subscribe_listener(listener: MonitoringListener) -> Iterator[None]:
    """Send events to `listener` within the block. Monitoring stops when no listener remains."""
    with _lock:
        if not _listeners:
            _start_monitoring()
        _listeners.append(listener)
    try:
        yield
    finally:
        with _lock:
            _listeners.remove(listener)
            if not _listeners:
                _stop_monitoring()


def enable_call_events(code: CodeType) -> None:
    """Enable CALL events for `code`, including for a frame of `code` that is starting now."""
    _instrumented_code.append(code)
    sys.monitoring.set_local_events(_TOOL_ID, code, _EVENTS.CALL)


def is_monitoring_active() -> bool:
    return sys.monitoring.get_events(_TOOL_ID) == _ENTRY_EVENTS


def _start_monitoring() -> None:
    _reserve_tool_id()
    sys.monitoring.register_callback(_TOOL_ID, _EVENTS.PY_START, _dispatch_frame_entry)
    sys.monitoring.register_callback(_TOOL_ID, _EVENTS.PY_RESUME, _dispatch_frame_entry)
    sys.monitoring.register_callback(_TOOL_ID, _EVENTS.CALL, _dispatch_call)
    sys.monitoring.set_events(_TOOL_ID, _ENTRY_EVENTS)


def _stop_monitoring() -> None:
    _reserve_tool_id()  # Student code may have freed the tool id.
    sys.monitoring.set_events(_TOOL_ID, _EVENTS.NO_EVENTS)
    while _instrumented_code:
        sys.monitoring.set_local_events(_TOOL_ID, _instrumented_code.pop(), _EVENTS.NO_EVENTS)


def _reserve_tool_id() -> None:
    if sys.monitoring.get_tool(_TOOL_ID) is None:
        sys.monitoring.use_tool_id(_TOOL_ID, "grader")


def _dispatch_frame_entry(code: CodeType, offset: int) -> None:
    for listener in tuple(_listeners):
        listener.handle_frame_entry(sys._getframe(1))


def _dispatch_call(code: CodeType, offset: int, callee: Any, first_argument: Any) -> None:
    for listener in tuple(_listeners):
        listener.handle_call(sys._getframe(1), offset, callee, first_argument)
