"""Starts a runner as an unconfined child process, on any OS. Use it only for one's own code."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Collection

from grader.common.limits import Limits
from grader.execution.launch import startup
from grader.execution.launch.base import ExitStatus, RunnerProcess, Sandbox
from grader.execution.launch.environment import PythonEnvironment
from grader.execution.runner.access_filter import ALLOWED_MODULES_VARIABLE


class LocalSandbox(Sandbox):
    """The back end without confinement.

    If `allowed_modules` is given, the runner installs an AccessFilter that permits those modules.
    """

    name = "none"

    def __init__(self, allowed_modules: Collection[str] | None = None) -> None:
        self._access_filter_variables = (
            {} if allowed_modules is None else {ALLOWED_MODULES_VARIABLE: " ".join(allowed_modules)}
        )

    def launch_runner(
        self, limits: Limits, file_bytes: int, libraries: Collection[str]
    ) -> RunnerProcess:
        return _LocalRunnerProcess(self._access_filter_variables)


class _LocalRunnerProcess(RunnerProcess):
    def __init__(self, extra_variables: dict[str, str]) -> None:
        self._scratch_directory = tempfile.TemporaryDirectory(
            prefix="grader-", ignore_cleanup_errors=True
        )
        path_variables = dict.fromkeys(
            ("HOME", "USERPROFILE", "TMPDIR", "TEMP"), self._scratch_directory.name
        )
        environment = PythonEnvironment.from_current_process()
        self._process = subprocess.Popen(
            startup.build_command("grader.execution.runner", environment),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=self._scratch_directory.name,
            env=startup.build_environment_variables(environment) | path_variables | extra_variables,
            start_new_session=True,
        )
        assert self._process.stdin and self._process.stdout
        self.request_stream, self.response_stream = self._process.stdin, self._process.stdout

    def kill_process(self) -> None:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                command = ["taskkill", "/F", "/T", "/PID", str(self._process.pid)]
                subprocess.run(command, capture_output=True, check=False)
            else:
                os.killpg(self._process.pid, signal.SIGKILL)

    def _wait_for_exit(self) -> ExitStatus:
        self.kill_process()
        assert self._process.stderr
        with self._process.stderr:
            error = self._process.stderr.read().decode(errors="replace")[-500:]
        exit_code = self._process.wait()
        self._scratch_directory.cleanup()
        return ExitStatus(exit_code=exit_code, error=error)
