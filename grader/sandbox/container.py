"""The `container` backend, in which each Docker or Podman container runs one runner at a time.

This module runs in the judge. `linux/container_init.py` is its counterpart in the container.
"""

import contextlib
import io
import json
import math
import os
import subprocess
import threading
import uuid
from collections.abc import Callable, Collection, Sequence
from typing import Any

from grader.common.limits import BYTES_PER_MB, Limits
from grader.execution.launch.base import ExitStatus, RunnerProcess, Sandbox, compute_quotas
from grader.execution.launch.environment import PythonEnvironment
from grader.execution.launch.startup import RUNNER_ENVIRONMENT_VARIABLES
from grader.sandbox import chunks
from grader.sandbox.image import ULIMIT_OPTIONS, ensure_runner_image, find_engine

# This margin lets the process monitor, which reports the exceeded limit, act before the OOM killer.
_MEMORY_OVERHEAD_BYTES = 384 * BYTES_PER_MB
# A submission's size is rounded up to a multiple of this, so that most can reuse one container.
_FILE_QUOTA_GRANULARITY_BYTES = 16 * BYTES_PER_MB
_SHUTDOWN_TIMEOUT = 10
# Unless they are overridden, both engines forward these variables, which may contain passwords.
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "ftp_proxy", "no_proxy", "all_proxy")


class ContainerSandbox(Sandbox):
    name = "container"

    def __init__(
        self, packages: Sequence[str], environment: PythonEnvironment, may_build: bool = True
    ) -> None:
        """Find or build the image. Raise ImageNotBuiltError if `may_build` prevents a build."""
        self._engine = find_engine()
        self._image_tag = ensure_runner_image(
            self._engine, packages, environment, lambda _: may_build
        )
        self._idle_container: _Container | None = None
        self._lock = threading.Lock()

    def launch_runner(
        self, limits: Limits, file_bytes: int, libraries: Collection[str]
    ) -> RunnerProcess:
        quotas = compute_quotas(
            limits,
            math.ceil(file_bytes / _FILE_QUOTA_GRANULARITY_BYTES) * _FILE_QUOTA_GRANULARITY_BYTES,
        )
        container = self._swap_idle_container(None)
        if container and (container.quotas != quotas or not container.is_running):
            container.close()
            container = None
        container = container or _Container(self._engine, self._build_run_arguments(quotas), quotas)
        return _ContainerRunnerProcess(container, sorted(libraries), self._set_idle_container)

    def release_idle_resources(self) -> None:
        self._set_idle_container(None)

    def _swap_idle_container(self, container: "_Container | None") -> "_Container | None":
        with self._lock:
            previous_container, self._idle_container = self._idle_container, container
        return previous_container

    def _set_idle_container(self, container: "_Container | None") -> None:
        """Store `container` for reuse, and close the previous idle container."""
        if previous_container := self._swap_idle_container(container):
            previous_container.close()

    def _build_run_arguments(self, quotas: dict[str, int]) -> list[str]:
        memory_bytes = quotas["memory"] + quotas["scratch"] + _MEMORY_OVERHEAD_BYTES
        options = [
            "--network=none",
            "--read-only",
            "--cap-drop=ALL",
            "--security-opt=no-new-privileges",
            "--log-driver=none",
            f"--memory={memory_bytes}",
            f"--memory-swap={memory_bytes}",
            f"--pids-limit={quotas['processes'] + 3}",
            "--cpus=1",
            f"--tmpfs=/tmp:rw,nosuid,nodev,mode=1777,size={quotas['scratch']}",
            "--shm-size=1m",
            *ULIMIT_OPTIONS,
            *(f"--env={name}=" for proxy in _PROXY_VARIABLES for name in (proxy, proxy.upper())),
            *(f"--env={name}={value}" for name, value in RUNNER_ENVIRONMENT_VARIABLES.items()),
        ]
        if self._engine == "podman":
            # By default, Podman adds tmpfs mounts with no size limit and forwards proxy variables.
            options += ["--read-only-tmpfs=false", "--http-proxy=false"]
        return [*options, self._image_tag]


class _Container:
    def __init__(self, engine: str, run_arguments: list[str], quotas: dict[str, int]) -> None:
        self._engine, self.quotas = engine, quotas
        self._name = f"grader-{uuid.uuid4().hex}"
        # If the judge exits, standard input closes, init exits, and `--rm` removes the container.
        self._client_process = subprocess.Popen(
            [engine, "run", "--rm", "--interactive", f"--name={self._name}", *run_arguments],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        assert self._client_process.stdin and self._client_process.stdout
        self.stdin_descriptor, self.stdout_descriptor = (
            self._client_process.stdin.fileno(),
            self._client_process.stdout.fileno(),
        )

    @property
    def is_running(self) -> bool:
        return self._client_process.poll() is None

    def kill_container(self) -> None:
        self._run_engine_command("kill")
        self._client_process.kill()

    def close(self) -> ExitStatus:
        """Stop the container, by force if necessary, and parse its standard error as a status."""
        assert (
            self._client_process.stdin
            and self._client_process.stdout
            and self._client_process.stderr
        )
        for stream in (self._client_process.stdin, self._client_process.stdout):
            with contextlib.suppress(OSError):
                stream.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._client_process.wait(_SHUTDOWN_TIMEOUT)
        if self._client_process.returncode != 0:
            self.kill_container()
            self._run_engine_command("rm", "--force")
            self._client_process.wait()
        with self._client_process.stderr:
            return ExitStatus.from_report(self._client_process.stderr.read())

    def _run_engine_command(self, *arguments: str) -> None:
        subprocess.run([self._engine, *arguments, self._name], capture_output=True, check=False)


class _ChunkedStream(io.RawIOBase):
    """One runner's input and output, sent as chunks over the container's standard streams."""

    def __init__(self, container: _Container) -> None:
        self._container = container
        # The unread size of the current chunk, or None after the terminating empty chunk.
        self._remaining_chunk_bytes: int | None = 0

    def readable(self) -> bool:
        return True

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        chunks.write_all_bytes(
            self._container.stdin_descriptor, memoryview(chunks.encode_header(len(data)) + data)
        )
        return len(data)

    def readinto(self, buffer: Any) -> int:
        if self._remaining_chunk_bytes == 0:
            self._remaining_chunk_bytes = (
                chunks.read_chunk_size(self._container.stdout_descriptor) or None
            )
        if self._remaining_chunk_bytes is None:
            return 0
        if not (
            data := os.read(
                self._container.stdout_descriptor, min(self._remaining_chunk_bytes, len(buffer))
            )
        ):
            raise EOFError
        buffer[: len(data)] = data
        self._remaining_chunk_bytes -= len(data)
        return len(data)

    def stop_runner(self) -> ExitStatus:
        """Terminate the runner, discard its unread output, and return its exit status."""
        self.write(b"")
        while self.read(1 << 16):
            pass
        descriptor = self._container.stdout_descriptor
        return ExitStatus.from_report(
            chunks.read_exact_bytes(descriptor, chunks.read_chunk_size(descriptor))
        )


class _ContainerRunnerProcess(RunnerProcess):
    def __init__(
        self,
        container: _Container,
        libraries: list[str],
        release_container: Callable[[_Container], None],
    ) -> None:
        self._container, self._release_container = container, release_container
        self._stream, self._is_killed = _ChunkedStream(container), False
        self.request_stream, self.response_stream = (
            io.BufferedWriter(self._stream),
            io.BufferedReader(self._stream),
        )
        with contextlib.suppress(OSError):  # The first read reports the failure.
            self._stream.write(
                json.dumps({"quotas": container.quotas, "libraries": libraries}).encode()
            )

    def kill_process(self) -> None:
        self._is_killed = True
        self._container.kill_container()

    def _wait_for_exit(self) -> ExitStatus:
        """Stop the runner, release its container for reuse, and return its exit status.

        A container that was killed, or that exceeds _SHUTDOWN_TIMEOUT, is closed instead.
        """
        timer = threading.Timer(_SHUTDOWN_TIMEOUT, self.kill_process)
        timer.daemon = True
        timer.start()
        try:
            exit_status = self._stream.stop_runner()
        except (EOFError, OSError):
            self._is_killed = True
        finally:
            timer.cancel()
            self._stream.close()  # Buffered data must not be flushed into the next runner's input.
        if self._is_killed:
            return self._container.close()
        self._release_container(self._container)
        return exit_status
