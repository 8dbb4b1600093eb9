"""Computes a CheckVerdict for each check of a submission's functions."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from grader.assignment.checks import Check, as_handed_in
from grader.assignment.model import get_top_level_name
from grader.assignment.oracle import ReferenceSolution
from grader.execution.script import ScriptExecutor, is_program
from grader.judge.case_runner import (
    CaseResult,
    find_smallest_failure,
    run_isolated_check,
    select_failures,
)
from grader.judge.case_suite import CaseSuite
from grader.judge.cases import Case
from grader.judge.dependencies import DependencyGraph, build_reference_stubs
from grader.judge.result import Outcome, ReviewReason
from grader.judge.review.kinds import ReviewKind
from grader.values.type_handler import matches_expected

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class CheckVerdict:
    check: Check
    outcome: Outcome
    case_results: Sequence[CaseResult] = ()
    # The incorrect helpers that were replaced or, in a kit, that leave the check undecided.
    failed_helpers: Sequence[str] = ()
    grader_error: Exception | None = None
    review_reason: ReviewReason | None = None
    reference_stubs: Mapping[str, Any] = field(default_factory=dict)  # for `failed_helpers`


def judge_functions(
    suite: CaseSuite,
    executor: ScriptExecutor,
    functions: Collection[str],
    missing_functions: Collection[str] = (),
) -> Iterator[list[CheckVerdict]]:
    """Yield the verdicts of each of `functions`, with helpers before their callers.

    Yielding per function lets the caller keep only one function's case results in memory.
    """
    judge = _FunctionJudge(suite, executor, missing_functions)
    for function in judge.dependency_graph.sort_functions(functions):
        checks = suite.assignment.checks_by_function[function]
        try:
            verdicts = [judge.judge_check(check) for check in checks]
        except Exception as error:
            # The traceback may quote the reference, so it is logged and never shown in feedback.
            log.exception("The grader failed while judging %s", function)
            verdicts = [
                CheckVerdict(check, Outcome.GRADER_FAILED, grader_error=error) for check in checks
            ]
        judge.record_verdicts(function, verdicts)
        yield verdicts


class _FunctionJudge:
    def __init__(
        self, suite: CaseSuite, executor: ScriptExecutor, missing_functions: Collection[str]
    ) -> None:
        self._suite, self._executor = suite, executor
        self.dependency_graph = DependencyGraph(suite, executor)
        self._incorrect_functions = set(missing_functions)
        self._aborted_functions: set[str] = set()
        self._credited_functions: set[str] = set()  # functions that have earned points
        self._failed_functions: set[str] = set()  # functions with a failed case in any run

    def record_verdicts(self, function: str, verdicts: Sequence[CheckVerdict]) -> None:
        if any(verdict.outcome.is_failure for verdict in verdicts):
            self._incorrect_functions.add(function)
        if any(result.is_aborted for verdict in verdicts for result in verdict.case_results):
            self._aborted_functions.add(function)
        if any(
            verdict.outcome is Outcome.PASSED
            and self._suite.entry_by_check_id[verdict.check.id].points
            for verdict in verdicts
        ):
            self._credited_functions.add(function)

    def judge_check(self, check: Check) -> CheckVerdict:
        incorrect_helpers = [
            name
            for name in self.dependency_graph.list_helpers(check.function)
            if name in self._incorrect_functions
        ]
        solution = self._suite.assignment.reference
        if not isinstance(solution, ReferenceSolution):
            return self._judge_public_check(check)
        if not incorrect_helpers or self._needs_submitted_helpers(check):
            return self._judge_with_submitted_helpers(check)
        # A pass in either run counts. A helper that was aborted may time out again, so in that
        # case the run with the reference's helpers comes first.
        runs = [
            partial(self._judge_with_submitted_helpers, check),
            partial(self._judge_with_reference_helpers, check, solution, incorrect_helpers),
        ]
        verdicts = []
        for run in runs[::-1] if self._aborted_functions.intersection(incorrect_helpers) else runs:
            if (verdict := run()).outcome is Outcome.PASSED:
                return verdict
            verdicts.append(verdict)
        original, patched = sorted(verdicts, key=lambda verdict: bool(verdict.failed_helpers))
        if not patched.failed_helpers:
            return original
        if _has_incompatible_helpers(original, patched):
            reason = ReviewReason.from_kind(
                ReviewKind.INCOMPATIBLE_HELPER,
                helpers=" and ".join(f"`{name}`" for name in patched.failed_helpers),
            )
            return CheckVerdict(check, Outcome.UNDECIDED, review_reason=reason)
        return patched  # A failure with the reference's helpers is a bug in `check.function`.

    def _needs_submitted_helpers(self, check: Check) -> bool:
        """Return whether `check` tests a program that must not run with the reference's helpers.

        A program is often supplied complete, so it could earn points although no helper has earned
        any. The rule `as_handed_in` compares submitted files with the submitted code's output.
        """
        has_credited_helper = not self._credited_functions.isdisjoint(
            self.dependency_graph.list_helpers(check.function)
        )
        return is_program(check.function) and (
            check.rule is as_handed_in or not has_credited_helper
        )

    def _judge_with_submitted_helpers(self, check: Check) -> CheckVerdict:
        return _create_verdict(check, self._run_check(check))

    def _run_check(self, check: Check, stubs: Mapping[str, Any] | None = None) -> list[CaseResult]:
        """Run `check` with `stubs`, in a shared process unless its function has already failed.

        Such a function is likely to fail again, and a failure in a shared process needs a rerun.
        """
        may_share = check.function not in self._failed_functions
        case_results = run_isolated_check(self._suite, self._executor, check, stubs, may_share)
        if select_failures(case_results):
            self._failed_functions.add(check.function)
        return case_results

    def _judge_with_reference_helpers(
        self, check: Check, solution: ReferenceSolution, incorrect_helpers: Sequence[str]
    ) -> CheckVerdict:
        """Judge `check` with `incorrect_helpers` replaced by stubs from `solution`.

        After a failure, retry with stubs that return column vectors, and return the better verdict.
        """
        verdicts = []
        for returns_columns in False, True:
            stubs = build_reference_stubs(self._suite, solution, incorrect_helpers, returns_columns)
            case_results = self._run_check(check, stubs)
            used_names = {name for name, stub in stubs.items() if not callable(stub)}
            for case_result in case_results:
                callback_by_id = case_result.case.script.replace_helpers(stubs).callables
                invoked_callbacks = [
                    callback_by_id.get(callback_id)
                    for callback_id in case_result.execution.invoked_callback_ids
                ]
                used_names |= {
                    name
                    for name, stub in stubs.items()
                    if any(stub is callback for callback in invoked_callbacks)
                }
            used_helpers = [
                name
                for name in incorrect_helpers
                if name in used_names or name in map(get_top_level_name, used_names)
            ]
            verdicts.append(
                replace(
                    _create_verdict(check, case_results, used_helpers),
                    reference_stubs=stubs if used_helpers else {},
                )
            )
            if (
                verdicts[-1].outcome is Outcome.PASSED
                or not used_helpers
                or any(case_result.is_aborted for case_result in case_results)
            ):
                break
        return min(
            verdicts,
            key=lambda verdict: (
                verdict.outcome is not Outcome.PASSED,
                verdict.outcome is not Outcome.WRONG,
            ),
        )

    def _judge_public_check(self, check: Check) -> CheckVerdict:
        """Judge `check` in a kit, which has no reference to replace incorrect helpers with.

        The outcome is UNDECIDED if an incorrect helper may have caused the failure.
        """
        called_helpers = self.dependency_graph.list_called_helpers(check.function)
        if aborted_helpers := [name for name in called_helpers if name in self._aborted_functions]:
            return CheckVerdict(check, Outcome.UNDECIDED, failed_helpers=aborted_helpers)
        verdict = self._judge_with_submitted_helpers(check)
        if verdict.outcome is Outcome.PASSED or self._needs_submitted_helpers(check):
            return verdict
        failed_helpers = [name for name in called_helpers if name in self._incorrect_functions]
        # A helper may pass all of its public checks, and still fail on the inputs of `check`.
        if not failed_helpers:
            callees = self._executor.list_dependencies(get_top_level_name(check.function))
            failed_callees = (
                probe.script.steps[0].name
                for case in self._suite.get_cases(check)
                for probe in case.helper_probes
                if probe.script.steps[0].name in callees and self._fails_probe(check, probe)
            )
            failed_helpers = [name] if (name := next(failed_callees, None)) else []
        return (
            CheckVerdict(check, Outcome.UNDECIDED, failed_helpers=failed_helpers)
            if failed_helpers
            else verdict
        )

    def _fails_probe(self, check: Check, probe: Case) -> bool:
        execution = self._executor.execute_script(probe.script, self._suite.get_call_timeout(check))
        return bool(execution.error) or not matches_expected(
            execution.value, probe.expected, self._suite.get_tolerance(check)
        )


def _has_incompatible_helpers(original: CheckVerdict, patched: CheckVerdict) -> bool:
    """Return whether every failed case of `patched` raised, and no case of `original` had an error.

    The student's and the reference's helpers then represent state or results differently, so the
    exceptions are no evidence of a bug in the caller.
    """
    return all(
        failure.execution.error and failure.execution.error.is_exception
        for failure in select_failures(patched.case_results)
    ) and not any(case_result.execution.error for case_result in original.case_results)


def _create_verdict(
    check: Check, case_results: Sequence[CaseResult], failed_helpers: Sequence[str] = ()
) -> CheckVerdict:
    failure = find_smallest_failure(case_results)
    return CheckVerdict(
        check, failure.outcome if failure else Outcome.PASSED, case_results, failed_helpers
    )
