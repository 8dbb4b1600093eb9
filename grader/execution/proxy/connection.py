"""Exchanges messages with one runner, and kills the runner if it exceeds a timeout."""

import contextlib
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field, TypeAdapter, ValidationError

from grader.execution.frames import read_frame, write_frame
from grader.execution.launch.base import ExitStatus, RunnerProcess
from grader.execution.protocol import ExecutionError, JudgeMessage, RunnerMessage, encode_message
from grader.values.serialization import decode
from grader.values.type_handler import MalformedValueError, ValueTooLargeError

_MESSAGE_ADAPTER: TypeAdapter[RunnerMessage] = TypeAdapter(
    Annotated[RunnerMessage, Field(discriminator="event")]
)
_TICK_SECONDS = 0.1
_MAX_TICK_SECONDS = 0.5  # A longer tick means a suspension, such as Ctrl-Z or system sleep.
_MIN_CPU_SHARE = 0.05
_SIGNAL_NAME_BY_NUMBER = {
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    11: "SIGSEGV",
    15: "SIGTERM",
}
PROTOCOL_ERROR = ExecutionError(message="It sent the grader something that is not an answer.")


class RunnerTerminatedError(Exception):
    """The runner has terminated. The `error` attribute describes the cause."""

    def __init__(self, error: ExecutionError, exit_status: ExitStatus) -> None:
        super().__init__(
            exit_status.error or error.message or f"it went over its {error.limit} limit"
        )
        self.error = error


@dataclass
class _TimeoutScope:
    start_time: float
    timeout: float
    limit_name: str


class RunnerConnection:
    def __init__(self, process: RunnerProcess, max_bytes: int) -> None:
        self._process = process
        self._max_bytes = max_bytes
        self._timeout_scope: _TimeoutScope | None = None
        self._last_tick = time.monotonic(), 0.0  # The tick's time, and `elapsed_seconds` then.
        self._exceeded_limit: str | None = None
        self._closed_event = threading.Event()
        # Pipes have no timeouts on Windows, so a watchdog thread kills the process instead.
        threading.Thread(target=self._run_watchdog, daemon=True).start()

    @property
    def elapsed_seconds(self) -> float:
        """Return the seconds since the connection opened, excluding suspensions of the judge."""
        tick_time, elapsed_at_tick = self._last_tick
        return elapsed_at_tick + min(time.monotonic() - tick_time, _MAX_TICK_SECONDS)

    @contextlib.contextmanager
    def enforce_timeout(self, timeout: float, limit_name: str) -> Iterator[None]:
        """Apply one `timeout`, reported as `limit_name`, to all messages within the block.

        Raise RunnerTerminatedError if the runner times out, exits or sends an invalid message.
        """
        self._timeout_scope = _TimeoutScope(self.elapsed_seconds, timeout, limit_name)
        try:
            yield
        except ValueTooLargeError:
            raise self.terminate_runner(ExecutionError(limit="answer")) from None
        except (MalformedValueError, ValidationError):
            raise self.terminate_runner(PROTOCOL_ERROR) from None
        except (EOFError, OSError):
            raise self.terminate_runner(None) from None
        finally:
            self._timeout_scope = None

    def send_message(self, message: JudgeMessage) -> None:
        write_frame(self._process.request_stream, encode_message(message))

    def receive_message(self) -> RunnerMessage:
        if self._exceeded_limit:  # Discard messages that the runner sent before it was killed.
            raise EOFError
        return _MESSAGE_ADAPTER.validate_python(
            decode(read_frame(self._process.response_stream, self._max_bytes))
        )

    def terminate_runner(self, error: ExecutionError | None) -> RunnerTerminatedError:
        """Close the connection, and return the exception for the caller to raise.

        The reported cause is an exceeded limit, or else `error`, or else the exit code.
        """
        exit_status = self.close()
        if limit_name := self._exceeded_limit or exit_status.limit:
            error = ExecutionError(limit=limit_name)
        return RunnerTerminatedError(
            error or ExecutionError(message=_describe_exit_code(exit_status.exit_code)), exit_status
        )

    def close(self) -> ExitStatus:
        if self._closed_event.is_set():
            return ExitStatus()
        self._closed_event.set()
        return self._process.close()

    def _run_watchdog(self) -> None:
        while not self._closed_event.wait(_TICK_SECONDS):
            self._last_tick = time.monotonic(), self.elapsed_seconds
            scope = self._timeout_scope
            if (
                scope is None
                or (duration := self.elapsed_seconds - scope.start_time) < scope.timeout
            ):
                continue
            if duration * _measure_cpu_share() >= scope.timeout and scope is self._timeout_scope:
                self._exceeded_limit = scope.limit_name
                self._process.kill_process()
                return


def _measure_cpu_share() -> float:
    """Return the fraction of one CPU that a busy loop currently gets.

    On an overloaded machine the runner gets no larger a share, so its timeout is extended.
    """
    start_time, start_cpu_time = time.monotonic(), time.thread_time()
    while (duration := time.monotonic() - start_time) < _TICK_SECONDS:
        pass
    return max((time.thread_time() - start_cpu_time) / duration, _MIN_CPU_SHARE)


def _describe_exit_code(exit_code: int | None) -> str:
    if exit_code is None or exit_code >= 0:
        return "It ended the Python process (`os._exit` does that) without answering."
    return (
        "The Python process was ended by "
        f"{_SIGNAL_NAME_BY_NUMBER.get(-exit_code, f'signal {-exit_code}')}."
    )
