"""Defines GradingWorker, which grades submissions sequentially in a local or remote process."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from grader.assignment.data import Data
from grader.assignment.loading import load_assignment, translate_assignment_errors
from grader.assignment.paths import AssignmentPaths
from grader.execution.launch.environment import PythonEnvironment
from grader.grading import grade_submission
from grader.judge.case_suite import CaseSuite
from grader.judge.result import Result
from grader.sandbox.backends import open_sandbox


@dataclass(frozen=True)
class WorkerConfig:
    """The picklable settings from which any process can create a GradingWorker."""

    paths: AssignmentPaths
    data: Data
    seed: int
    sandbox_name: str
    secret_paths: list[Path]
    python_executable: Path | None = None
    log_file: Path | None = None


@dataclass(frozen=True)
class GradingTask:
    student: str
    files: Mapping[str, bytes]


class GradingWorker:
    def __init__(self, config: WorkerConfig, suite: CaseSuite | None = None) -> None:
        """Open a sandbox and generate all cases. Raise UserError if either step fails."""
        if config.log_file:
            logging.basicConfig(
                handlers=[logging.FileHandler(config.log_file, encoding="utf-8", delay=True)]
            )
        self._suite = suite or CaseSuite(load_assignment(config.paths), config.data, config.seed)
        environment = PythonEnvironment.from_path(config.python_executable)
        self.sandbox = open_sandbox(
            config.sandbox_name, config.secret_paths, self._suite.rubric.packages, environment
        )
        self._config = replace(config, sandbox_name=self.sandbox.name)
        try:
            with translate_assignment_errors(config.paths):
                self._suite.generate_all_cases()
        except BaseException:
            self.close()
            raise

    def __reduce__(self) -> tuple[type[GradingWorker], tuple[WorkerConfig]]:
        """Pickle only the configuration, so that a spawned process creates a new worker."""
        return GradingWorker, (self._config,)

    def preload_libraries(self, task: GradingTask) -> None:
        """Make the sandbox start importing the slow libraries that the files of `task` use."""
        self.sandbox.preload_libraries(self._suite.build_workload(task.files).find_slow_libraries())

    def grade_task(self, task: GradingTask) -> Result:
        return grade_submission(self._suite, self.sandbox, task.student, task.files)

    def close(self) -> None:
        self.sandbox.close()
