"""Computes the expected outputs of the reference's programs.

The programs run in a separate process, because they modify their working directory.
"""

from collections.abc import Callable, Iterable
from functools import cached_property

from grader.assignment.data import Data
from grader.assignment.model import Assignment
from grader.assignment.oracle import ExpectedResult
from grader.execution.launch.local import LocalSandbox
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.proxy.workload import Workload
from grader.execution.script import Script


class ProgramReference:
    """The ReferenceProvider for checks of programs.

    `get_scripts` must return every script that will be requested, because all run in one process.
    """

    def __init__(
        self, assignment: Assignment, data: Data, get_scripts: Callable[[], Iterable[Script]]
    ) -> None:
        self._assignment, self._data, self._get_scripts = assignment, data, get_scripts
        self.oracle = assignment.reference.oracle
        self.run_mistake = assignment.reference.run_mistake
        self.list_dependencies = assignment.reference.list_dependencies

    def compute_expected_result(self, script: Script) -> ExpectedResult:
        return self._expectation_by_script.get(script.encoded_bytes) or ExpectedResult(
            None, None, None, {}
        )

    @cached_property
    def _expectation_by_script(self) -> dict[bytes, ExpectedResult]:
        scripts, limits = list(self._get_scripts()), self._assignment.rubric.limits
        program_names = list({script.steps[0].name for script in scripts})
        workload = Workload(self._assignment.reference_files, self._data.files, program_names)
        expectations = {}
        with SandboxExecutor(LocalSandbox(), workload, limits) as executor:
            for script in scripts:
                execution = executor.execute_script(script, limits.submission_seconds)
                exception = None
                if error := execution.error:
                    location = error.frames[-1] if error.frames else script.steps[0].name
                    exception = RuntimeError(
                        f"{location}: {error.exception_type or error.limit} {error.message}"
                    )
                expectations[script.encoded_bytes] = ExpectedResult(
                    execution.value, exception, 0, {}
                )
        return expectations
