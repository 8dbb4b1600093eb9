"""Interrupts student code when its timeout expires.

CPU time and sleep time count toward the timeout. Time during which the machine was suspended, or
the process was waiting for a CPU, does not.
"""

import contextlib
import math
import signal
import sys
import time
from collections.abc import Iterator
from types import FrameType

_TICK_INTERVAL_SECONDS = 0.1
_MAX_TICK_SECONDS = 0.25  # A longer interval between ticks indicates a suspended process.


class LimitExceededError(BaseException):
    """Raised when student code exceeds the limit named in the message.

    It derives from BaseException, so that `except Exception` in student code does not catch it.
    """


class TimeoutTimer:
    """A SIGALRM timer that raises LimitExceededError. On Windows, only the judge enforces time."""

    def __init__(self) -> None:
        self.elapsed_seconds = 0.0  # The total over all timed code.
        self._deadline, self._limit_name = math.inf, ""
        self.exceeded_limit = ""  # The name of the limit, if exceeded since the last `set_timeout`.
        self._sleep_cutoff_time = math.inf
        self._last_sample = _sample_time_usage()

    def set_timeout(self, timeout: float, limit_name: str) -> None:
        """Restart the timer, to raise LimitExceededError(`limit_name`) after `timeout` seconds."""
        self.cancel_timeout()
        self._last_sample, self._deadline, self._limit_name = (
            _sample_time_usage(),
            self.elapsed_seconds + timeout,
            limit_name,
        )
        self.exceeded_limit = ""
        if sys.platform != "win32":
            signal.signal(signal.SIGALRM, self._handle_tick)
            signal.setitimer(
                signal.ITIMER_REAL, min(timeout, _TICK_INTERVAL_SECONDS), _TICK_INTERVAL_SECONDS
            )

    def cancel_timeout(self) -> None:
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_REAL, 0)
        if self._deadline < math.inf:
            self._deadline = math.inf
            self._update_elapsed_time()

    @contextlib.contextmanager
    def exclude_judge_wait_time(self) -> Iterator[None]:
        """Count at most _MAX_TICK_SECONDS of sleep in a block that waits for the judge.

        The judge may be suspended while this process is not.
        """
        self._sleep_cutoff_time = time.monotonic() + _MAX_TICK_SECONDS
        try:
            yield
        finally:
            self._sleep_cutoff_time = math.inf

    def _handle_tick(self, _: int, frame: FrameType | None) -> None:
        self._update_elapsed_time()
        if self.elapsed_seconds >= self._deadline:
            self.cancel_timeout()
            self.exceeded_limit = self._limit_name
            raise LimitExceededError(self._limit_name)

    def _update_elapsed_time(self) -> None:
        (previous_time, previous_cpu_time, previous_switch_count), self._last_sample = (
            self._last_sample,
            _sample_time_usage(),
        )
        now, cpu_time, switch_count = self._last_sample
        has_slept = switch_count != previous_switch_count and now < self._sleep_cutoff_time
        max_sleep_seconds = _MAX_TICK_SECONDS if has_slept else 0
        self.elapsed_seconds += min(
            now - previous_time, max(cpu_time - previous_cpu_time, max_sleep_seconds)
        )


def _sample_time_usage() -> tuple[float, float, int]:
    """Return the monotonic time, the process's CPU time and its voluntary context switch count."""
    if sys.platform == "win32":
        return time.monotonic(), time.monotonic(), 0
    import resource

    usage = resource.getrusage(resource.RUSAGE_SELF)
    return time.monotonic(), usage.ru_utime + usage.ru_stime, usage.ru_nvcsw
