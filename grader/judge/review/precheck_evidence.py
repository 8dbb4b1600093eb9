"""Holds a check that passed in the student's precheck, but raises under other package versions.

This rule needs no list of the changes between versions, so it covers the changes that the tables in
`environment_errors.py` omit.
"""

from collections.abc import Iterable, Sequence

from grader.assignment.model import get_top_level_name
from grader.execution.protocol import ExecutionError
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.runner.versions import find_differing_versions, format_versions
from grader.judge.case_runner import select_failures
from grader.judge.result import Outcome, ReviewReason
from grader.judge.review.kinds import ReviewKind
from grader.judge.verdicts import CheckVerdict
from grader.submissions.precheck_record import PrecheckRecord


def find_precheck_regressions(
    records: Sequence[PrecheckRecord], executor: SandboxExecutor, verdicts: Iterable[CheckVerdict]
) -> dict[str, ReviewReason]:
    """Return a review reason for each check id that may have failed because of a version.

    A hidden check has no outcome in `records`. It is held if a held public check tests the same
    function, or raises the same exception on the same line.
    """
    raising_checks = [
        (verdict.check, exceptions)
        for verdict in verdicts
        if (verdict.outcome.is_failure or verdict.review_reason)
        and (exceptions := _list_exceptions(verdict, executor))
    ]
    reason_by_check_id = {}
    for record in records:
        differing_packages = find_differing_versions(executor.versions, record.versions)
        regressions = [
            (check, exceptions)
            for check, exceptions in raising_checks
            if differing_packages and record.outcomes.get(check.id) == Outcome.PASSED
        ]
        regressed_functions = {check.function for check, _ in regressions}
        exception_keys = {
            _get_exception_key(error) for _, exceptions in regressions for error in exceptions
        }
        reason = ReviewReason.from_kind(
            ReviewKind.PASSED_IN_PRECHECK,
            f"It raises an exception on {format_versions(executor.versions, differing_packages)}.",
            versions=format_versions(record.versions, differing_packages),
        )
        for check, exceptions in raising_checks:
            is_related = check.function in regressed_functions or any(
                _get_exception_key(error) in exception_keys for error in exceptions
            )
            if is_related and record.outcomes.get(check.id, Outcome.PASSED) == Outcome.PASSED:
                reason_by_check_id[check.id] = reason
    return reason_by_check_id


def _list_exceptions(verdict: CheckVerdict, executor: SandboxExecutor) -> list[ExecutionError]:
    """Return the exceptions of the skipped statements that assign the answer of `verdict`.

    The exceptions of the failed cases are included only if every failed case raised one.
    """
    statements = executor.get_skipped_assignments(get_top_level_name(verdict.check.function))
    exceptions = [statement.error for statement in statements if statement.error.is_exception]
    case_errors = [failure.execution.error for failure in select_failures(verdict.case_results)]
    if all(error and error.is_exception for error in case_errors):
        exceptions += filter(None, case_errors)
    return exceptions


def _get_exception_key(error: ExecutionError) -> tuple[str, ...]:
    return error.exception_type, *map(str, error.frames[-1:])
