"""The interface that every sandbox back end implements."""

import contextlib
import json
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import IO, Self

from grader.common.limits import BYTES_PER_MB, Limits


class SandboxUnavailableError(Exception):
    """The sandbox back end cannot run on this machine."""


@dataclass(frozen=True)
class ExitStatus:
    """How a runner terminated, as observed by a process that student code cannot control."""

    limit: str | None = None
    exit_code: int | None = None  # Negative if a signal terminated the runner.
    error: str = ""  # An error message from the back end itself.

    @classmethod
    def from_report(cls, report: bytes) -> Self:
        """Parse the process monitor's JSON line in `report`. Without one, `report` is an error."""
        text = report.decode(errors="replace").strip()
        for line in text.splitlines():
            with contextlib.suppress(ValueError, TypeError):
                return cls(**json.loads(line))
        return cls(error=text[-500:])


class RunnerProcess(ABC):
    """A runner process that has been started, and its two streams."""

    request_stream: IO[bytes]
    response_stream: IO[bytes]

    @abstractmethod
    def kill_process(self) -> None:
        """Kill the runner, which unblocks reads and writes. Another thread may call this method."""

    @abstractmethod
    def _wait_for_exit(self) -> ExitStatus: ...

    def close(self) -> ExitStatus:
        """Terminate the runner, wait until its resources are released, and return its status."""
        exit_status = self._wait_for_exit()
        for stream in (self.request_stream, self.response_stream):
            with contextlib.suppress(OSError, ValueError):
                stream.close()
        return exit_status


class Sandbox(ABC):
    name: str

    @abstractmethod
    def launch_runner(
        self, limits: Limits, file_bytes: int, libraries: Collection[str]
    ) -> RunnerProcess:
        """Start a runner under `limits`, with `file_bytes` of extra disk space for its input files.

        The back end may preload `libraries` to reduce the startup time.
        """

    def preload_libraries(self, libraries: Collection[str]) -> None:  # noqa: B027
        """Start importing `libraries` in the background, for use by future runners."""

    def release_idle_resources(self) -> None:  # noqa: B027
        """Stop idle runners and containers, so that each fork of this process can start its own."""

    def close(self) -> None:
        self.release_idle_resources()


def compute_quotas(limits: Limits, file_bytes: int) -> dict[str, int]:
    """Return the `limits` that the process monitor enforces, with sizes in bytes."""
    return {
        "memory": limits.memory_mb * BYTES_PER_MB,
        "processes": limits.processes,
        "scratch": limits.scratch_mb * BYTES_PER_MB + file_bytes,
    }
