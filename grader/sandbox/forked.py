"""The judge's client for the `namespace` and `restricted` backends.

Both fork their runners from a fork server: a new interpreter that has imported the libraries and
has never had an oracle, a seed or a submission in memory. Forks of the judge share one fork server,
so the libraries are imported once for any number of jobs.
"""

import contextlib
import json
import math
import os
import select
import socket
import subprocess
import sys
import threading
from collections.abc import Collection, Sequence
from pathlib import Path

from grader.common.limits import BYTES_PER_MB, Limits
from grader.execution.launch import startup
from grader.execution.launch.base import (
    ExitStatus,
    RunnerProcess,
    Sandbox,
    SandboxUnavailableError,
    compute_quotas,
)
from grader.execution.launch.environment import PythonEnvironment


class ForkedSandbox(Sandbox):
    def __init__(
        self, name: str, secret_paths: Sequence[Path], environment: PythonEnvironment
    ) -> None:
        if sys.platform != "linux":
            raise SandboxUnavailableError("it needs Linux")
        self.name, self._python_environment = name, environment
        self._secret_paths = [str(path.resolve()) for path in secret_paths]
        self._lock, self._last_launch_request = threading.RLock(), b""
        self._preforked_runner: RunnerProcess | None = None  # Sandboxed, with no submission yet.
        self._start_fork_server()

    def _start_fork_server(self) -> None:
        self._preloaded_libraries: set[str] = set()  # Libraries requested from this fork server.
        self._control_socket, server_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with server_socket:
            self._fork_server = subprocess.Popen(
                startup.build_command("grader.sandbox.linux.fork_server", self._python_environment),
                stdin=server_socket.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env=startup.build_environment_variables(self._python_environment),
                start_new_session=True,
            )
        self._control_socket.send(self.name.encode())

    def launch_runner(
        self, limits: Limits, file_bytes: int, libraries: Collection[str]
    ) -> RunnerProcess:
        with self._lock:
            self.preload_libraries(libraries)
            launch_request = {
                "quotas": compute_quotas(
                    limits, math.ceil(file_bytes / BYTES_PER_MB) * BYTES_PER_MB
                ),
                "secrets": self._secret_paths,
            }
            return self._acquire_runner(json.dumps(launch_request).encode())

    def preload_libraries(self, libraries: Collection[str]) -> None:
        with self._lock:
            self._ensure_fork_server()
            if new_libraries := set(libraries) - self._preloaded_libraries:
                self._preloaded_libraries |= new_libraries
                self._control_socket.send(json.dumps({"libraries": sorted(new_libraries)}).encode())
                self.release_idle_resources()  # The preforked runner lacks the new libraries.

    def release_idle_resources(self) -> None:
        if self._preforked_runner:
            self._preforked_runner.close()
        self._preforked_runner = None

    def close(self) -> None:
        self.release_idle_resources()
        self._stop_fork_server()

    def _stop_fork_server(self) -> None:
        self._control_socket.close()
        self._fork_server.kill()
        self._fork_server.wait()

    def _ensure_fork_server(self) -> None:
        """Restart the fork server if it has exited.

        The server never writes to the control socket, so a readable socket means end of file.
        """
        poller = select.poll()
        poller.register(self._control_socket, select.POLLIN)
        if poller.poll(0):
            self.release_idle_resources()
            self._stop_fork_server()
            self._start_fork_server()

    def _acquire_runner(self, launch_request: bytes) -> RunnerProcess:
        """Return a runner for `launch_request`, and prefork another if the request is a repeat.

        A batch repeats one request, so the next runner can start while this runner is in use.
        """
        is_repeated = launch_request == self._last_launch_request
        self._last_launch_request = launch_request
        if not is_repeated:
            self.release_idle_resources()
        runner = self._preforked_runner or _ForkedRunnerProcess(
            self._control_socket, launch_request
        )
        self._preforked_runner = (
            _ForkedRunnerProcess(self._control_socket, launch_request) if is_repeated else None
        )
        return runner


class _ForkedRunnerProcess(RunnerProcess):
    def __init__(self, control_socket: socket.socket, launch_request: bytes) -> None:
        runner_stdin, request_descriptor = os.pipe()
        response_descriptor, runner_stdout = os.pipe()
        self.request_stream, self.response_stream = (
            os.fdopen(request_descriptor, "wb"),
            os.fdopen(response_descriptor, "rb"),
        )
        self._monitor_socket, peer_socket = socket.socketpair()
        with peer_socket:
            socket.send_fds(
                control_socket,
                [launch_request],
                [runner_stdin, runner_stdout, peer_socket.fileno()],
            )
        os.close(runner_stdin)
        os.close(runner_stdout)

    def kill_process(self) -> None:
        with contextlib.suppress(OSError):
            self._monitor_socket.shutdown(socket.SHUT_WR)

    def _wait_for_exit(self) -> ExitStatus:
        self.kill_process()
        with self._monitor_socket, self._monitor_socket.makefile("rb") as report_stream:
            return ExitStatus.from_report(report_stream.read())
