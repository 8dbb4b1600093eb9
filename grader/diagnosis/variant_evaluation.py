"""Runs one function's cases on variants of the student's code, within a cost budget.

Cost is computed from executed lines, calls and data sizes, never from elapsed time, so the repair
search gives the same result on every machine. The runner's timeout is only a fallback for code that
sleeps or spends its time in C extensions.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from grader.assignment.checks import Check
from grader.execution.protocol import ExecutionError, RunVariantsRequest, VariantResponse
from grader.execution.script import ExecutionResult, Script
from grader.judge.case_runner import CaseResult, run_case
from grader.judge.case_suite import CaseSuite
from grader.judge.cases import Case
from grader.judge.result import Outcome
from grader.values.conversion import extract_arrays

SourceByKey = dict[str, str]  # replacement source, keyed by `DefinitionSource.key`
_MAX_LINE_COUNT = 500_000


@dataclass(frozen=True)
class RepairCase:
    check: Check
    case: Case
    # The reference implementations that replaced the student's failed helpers during grading.
    reference_helpers: Mapping[str, Any] = field(compare=False)

    @functools.cached_property
    def element_count(self) -> int:
        """Return 1 plus the count of numbers in the inputs and the expected value."""
        return (
            1
            + self.case.input_size
            + sum(array.size for array in extract_arrays(self.case.expectation.value))
        )


@dataclass(frozen=True)
class VariantRun:
    """The result and cost of running one variant on one case."""

    case_result: CaseResult
    response: VariantResponse
    cost: float

    @property
    def has_passed(self) -> bool:
        return self.case_result.outcome is Outcome.PASSED

    @property
    def has_exceeded_line_limit(self) -> bool:
        return bool(
            self.case_result.execution.error and self.case_result.execution.error.limit == "work"
        )


class VariantRunner(Protocol):
    """Executes variants: a student's `SandboxExecutor`, or the audit's runner of reference code."""

    def run_variants(
        self, script: Script, request: RunVariantsRequest
    ) -> list[tuple[ExecutionResult, VariantResponse]]: ...


class VariantEvaluator:
    """Runs and judges variants, and subtracts the cost of each run from `budget`."""

    def __init__(self, suite: CaseSuite, runner: VariantRunner, budget: float) -> None:
        self.suite, self._runner = suite, runner
        self.budget, self._remaining_timeout = budget, suite.rubric.limits.call_seconds
        self.is_usable = True
        # The maximum observed ratio of executed lines to the squared case size.
        self._line_count_coefficient = 0.0

    def update_line_count_coefficient(self, repair_case: RepairCase, run: VariantRun) -> None:
        self._line_count_coefficient = max(
            self._line_count_coefficient, run.response.line_count / repair_case.element_count**2
        )

    def consume_budget(self, line_count: int, call_count: int) -> None:
        self.budget -= _compute_execution_cost(line_count, call_count)

    def compute_line_limit(self, repair_case: RepairCase, limit_factor: float = 1) -> int:
        """Return the maximum number of lines that a variant may execute on `repair_case`.

        The estimate is quadratic in `repair_case.element_count`, calibrated on the student's code,
        multiplied by `limit_factor` and capped at `_MAX_LINE_COUNT`.
        """
        estimate = (
            200
            + 10 * repair_case.element_count
            + 3 * self._line_count_coefficient * repair_case.element_count**2
        )
        return int(min(limit_factor * estimate, _MAX_LINE_COUNT))

    def evaluate_variants(
        self,
        repair_case: RepairCase,
        variants: Sequence[SourceByKey],
        line_limit: int,
        is_traced: bool = False,
    ) -> list[VariantRun]:
        """Run and judge each of `variants` on `repair_case`, and return the runs in order.

        The result is shorter than `variants` if the budget or the timeout is exhausted.
        """
        variant_results = self._execute_variants(
            repair_case, repair_case.case.script, variants, line_limit, is_traced
        )
        runs = []
        for sources, (execution, response) in zip(variants, variant_results, strict=False):

            def execute_script(script: Script, sources: SourceByKey = sources) -> ExecutionResult:
                results = self._execute_variants(repair_case, script, [sources], line_limit, False)
                return (
                    results[0][0]
                    if results
                    else ExecutionResult(error=ExecutionError(limit="call"))
                )

            try:
                case_result = run_case(
                    self.suite, repair_case.check, repair_case.case, execute_script, execution
                )
            except Exception:  # A rule need not handle every value that a variant can return.
                case_result = CaseResult(
                    repair_case.check, repair_case.case, execution, Outcome.GRADER_FAILED
                )
            runs.append(
                VariantRun(
                    case_result,
                    response,
                    _compute_variant_cost(sources, repair_case, execution, response),
                )
            )
        return runs

    def _execute_variants(
        self,
        repair_case: RepairCase,
        script: Script,
        variants: Sequence[SourceByKey],
        line_limit: int,
        is_traced: bool,
    ) -> list[tuple[ExecutionResult, VariantResponse]]:
        """Execute `script` on each of `variants`, and update the budget and remaining timeout."""
        if self.budget <= 0 or not variants:
            return []
        script = (
            script.replace_helpers(repair_case.reference_helpers)
            if repair_case.reference_helpers
            else script
        )
        request = RunVariantsRequest(
            script.encoded_bytes, list(variants), line_limit, self._remaining_timeout, is_traced
        )
        results = self._runner.run_variants(script, request)
        for sources, (execution, response) in zip(variants, results, strict=False):
            self._remaining_timeout -= abs(response.response.duration)
            self.budget -= _compute_variant_cost(sources, repair_case, execution, response)
        if len(results) < len(variants) or not self._remaining_timeout > 0:
            self.budget, self.is_usable = 0, False
        return results


def _compute_execution_cost(line_count: int, call_count: int) -> float:
    return abs(line_count) / 250 + abs(call_count) / 300


def _compute_variant_cost(
    sources: SourceByKey,
    repair_case: RepairCase,
    execution: ExecutionResult,
    response: VariantResponse,
) -> float:
    """Return the cost of one run, where 1 is the cost to send, run and judge a trivial function."""
    compilation_cost = sum(map(len, sources.values())) / 500
    execution_cost = _compute_execution_cost(response.line_count, response.call_count)
    return (
        1
        + compilation_cost
        + execution_cost
        + repair_case.element_count / 400
        + execution.byte_count / 20_000
    )
