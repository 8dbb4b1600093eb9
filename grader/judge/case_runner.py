"""Runs one check's cases on a submission, and applies the check's rule to the results."""

import inspect
import reprlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from grader.assignment.checks import Check, Trial
from grader.assignment.program_outputs import compare_output_files
from grader.common.limits import BYTES_PER_MB
from grader.execution.restrictions.rules import POSSIBLE_VIOLATION
from grader.execution.script import ExecutionResult, Script, ScriptExecutor, is_program
from grader.judge.case_suite import CaseSuite
from grader.judge.cases import Case
from grader.judge.result import Outcome
from grader.values.containers import reject_unexpected_keys
from grader.values.type_handler import (
    DEFAULT_LABEL,
    MISSING,
    InconclusiveError,
    Wrong,
    compare_values,
)

# With a single rerun, code that fails nondeterministically would often pass.
_MAX_REPRODUCTION_COUNT = 10


@dataclass(frozen=True)
class CaseResult:
    check: Check
    case: Case
    execution: ExecutionResult
    outcome: Outcome
    mismatch: Wrong | None = None

    @property
    def is_violation_only(self) -> bool:
        """Return whether the case failed only because it violated a code restriction."""
        return bool(
            self.execution.violation
            and self.mismatch
            and str(self.mismatch) == self.execution.violation.message
        )

    @property
    def is_aborted(self) -> bool:
        """Return whether a resource limit or a crash ended the execution."""
        return self.execution.error is not None and not self.execution.error.is_exception


def select_failures(case_results: Sequence[CaseResult]) -> list[CaseResult]:
    return [case_result for case_result in case_results if case_result.outcome.is_failure]


def find_smallest_failure(case_results: Sequence[CaseResult]) -> CaseResult | None:
    return min(
        select_failures(case_results), key=lambda failure: failure.case.input_size, default=None
    )


def run_isolated_check(
    suite: CaseSuite,
    executor: ScriptExecutor,
    check: Check,
    reference_stubs: Mapping[str, Any] | None,
    may_share_process: bool,
) -> list[CaseResult]:
    """Run `check` from the state that the submission had directly after loading.

    If `may_share_process` is true, `check` may run in an earlier check's process. A pass in that
    process counts, but a failure counts only if it is reproduced in a new process.
    """
    is_shared = executor.begin_check(may_share_process)
    case_results = run_check(suite, executor, check, reference_stubs)
    if is_shared and select_failures(case_results):
        for _ in range(_MAX_REPRODUCTION_COUNT):
            executor.begin_check()
            if select_failures(case_results := run_check(suite, executor, check, reference_stubs)):
                break
    return case_results


def run_check(
    suite: CaseSuite,
    executor: ScriptExecutor,
    check: Check,
    reference_stubs: Mapping[str, Any] | None = None,
) -> list[CaseResult]:
    """Run the cases of `check`, with `reference_stubs` replacing the helpers of the same names.

    The run continues after a wrong answer, because matching a known mistake uses every result.
    """

    def apply_stubs(script: Script) -> Script:
        return script.replace_helpers(reference_stubs) if reference_stubs else script

    def execute_script(script: Script) -> ExecutionResult:
        return executor.execute_script(apply_stubs(script), timeout)

    cases, timeout = suite.get_cases(check), suite.get_call_timeout(check)
    executions = executor.execute_scripts([apply_stubs(case.script) for case in cases], timeout)
    case_results: list[CaseResult] = []
    # This budget bounds the memory of the retained results, whatever the submission returns.
    remaining_bytes = suite.rubric.limits.answer_mb * BYTES_PER_MB // 4
    for case, execution in zip(cases, executions, strict=True):
        case_result = run_case(suite, check, case, execute_script, execution)
        remaining_bytes -= case_result.execution.byte_count
        if remaining_bytes >= 0 or case_result.outcome.is_failure:
            case_results.append(case_result)
        if case_result.outcome.is_failure and (remaining_bytes < 0 or case_result.is_aborted):
            break
    return case_results


class _CallFailedError(Exception):
    """A call to student code failed inside a rule. `args[0]` is the call's ExecutionResult."""


def run_case(
    suite: CaseSuite,
    check: Check,
    case: Case,
    execute_script: Callable[[Script], ExecutionResult],
    execution: ExecutionResult | None = None,
) -> CaseResult:
    """Apply the rule of `check` to `execution`, the result of running `case`.

    `execute_script` runs `case` if `execution` is None, and any further call that the rule makes.
    """

    def call_again(*args: Any, **keywords: Any) -> Any:
        rerun = execute_script(case.script.replace_last_arguments(args, keywords))
        if rerun.error:
            raise _CallFailedError(rerun)
        return rerun.value

    def select_argument_names(indices: Sequence[int]) -> list[str]:
        return (
            [name for i, name in enumerate(case.last_argument_names) if i in indices]
            if indices
            else []
        )

    execution = execution or execute_script(case.script)
    error = execution.error
    if error and not (
        check.may_raise and error.is_exception and error.exception_type != "NotImplementedError"
    ):
        return CaseResult(check, case, execution, Outcome.CODE_FAILED)
    trial = Trial(
        *case.last_call_inputs,
        answer=execution.value,
        raised=error is not None,
        exception=[error.exception_type, *error.base_class_names[1:]] if error else [],
        changed=select_argument_names(execution.mutated_argument_indices),
        shared=select_argument_names(execution.aliased_argument_indices),
        oracle=case.reference.oracle,
        tolerance=suite.get_tolerance(check),
        call=call_again,
        _get_expected_value=lambda: case.expected,
        _compare_with_oracle=lambda: _compare_with_oracle(suite, check, case, execution),
    )
    try:
        with np.errstate(all="ignore"):
            _validate_rule_result(check, check.rule(trial))
    except _CallFailedError as call_error:
        return CaseResult(check, case, call_error.args[0], Outcome.CODE_FAILED)
    except Wrong as mismatch:
        return CaseResult(check, case, execution, Outcome.WRONG, mismatch.with_traceback(None))
    if violation := execution.violation:
        violation_error = (
            InconclusiveError(violation.message, "a look at a rule of method")
            if violation.exception_type == POSSIBLE_VIOLATION
            else Wrong(violation.message)
        )
        return CaseResult(check, case, execution, Outcome.WRONG, violation_error)
    return CaseResult(check, case, execution, Outcome.PASSED)


def _validate_rule_result(check: Check, rule_result: object) -> None:
    """Raise Wrong if `rule_result`, which `check.rule` returned, is False or contains False.

    A rule may end in `return np.allclose(...)`. A value that is neither None nor Boolean raises
    TypeError, because its truth value is ambiguous: `0` may be an error count or a failure.
    """
    if rule_result is None:
        return
    if inspect.isgenerator(rule_result):
        raise TypeError("a rule must not `yield`: it raises Wrong, or returns False")
    is_boolean = isinstance(rule_result, bool) or "bool" in str(getattr(rule_result, "dtype", ""))
    entries = np.asarray(rule_result if is_boolean else [])
    if entries.dtype != bool or not entries.size:
        rule_name = getattr(check.rule, "__name__", type(check.rule).__name__)
        raise TypeError(
            f"the rule {rule_name} of the check {check.id} returned {reprlib.repr(rule_result)}, "
            f"of type {type(rule_result).__name__}. A rule must return None, a Python or NumPy "
            "Boolean, or a non-empty Boolean array"
        )
    if not entries.all():
        raise Wrong("The answer does not meet this check.")


def _compare_with_oracle(
    suite: CaseSuite, check: Check, case: Case, execution: ExecutionResult
) -> None:
    """Raise Wrong unless `execution` has the value or the exception that `case` expects."""
    expectation, error = case.expectation, execution.error
    if check.may_raise and expectation.error and case.explicit_expected is MISSING:
        type_name = type(expectation.error).__name__
        if error is None:
            raise Wrong(f"It should raise {type_name} here, but it raises nothing.")
        if type_name not in (error.exception_type, *error.base_class_names):
            raise Wrong(f"It should raise {type_name} here, but it raises {error.exception_type}.")
        if error.step_number != expectation.last_step_index:
            raise Wrong(f"It raises {type_name}, but at another step than it should.")
    elif error:
        raise _CallFailedError(execution)
    elif is_program(check.function):
        compare_output_files(execution.value, case.expected, (), suite.get_tolerance(check))
    else:
        compare_values(execution.value, case.expected, DEFAULT_LABEL, suite.get_tolerance(check))
        if isinstance(case.expected, Mapping | tuple | list):
            reference_values = [sibling.expectation.value for sibling in suite.get_cases(check)]
            reject_unexpected_keys(execution.value, case.expected, reference_values, DEFAULT_LABEL)
