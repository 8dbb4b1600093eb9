"""Groups failed checks by function, because one fault usually causes several failures."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from grader.common.sources import SourceLocation
from grader.judge.result import CheckResult, FailureDetails, FaultDiagnosis, Hint, Result


@dataclass(frozen=True)
class FailureGroup:
    """The failed checks of one function. The first check provides the group's explanation."""

    function: str
    checks: list[CheckResult]

    @property
    def points(self) -> float:
        return sum(check.points for check in self.checks)

    @property
    def hint(self) -> Hint | None:
        return self.checks[0].hint

    @property
    def failure(self) -> FailureDetails:
        return self.checks[0].failure or FailureDetails(message="")

    @property
    def notes(self) -> list[str]:
        return self.checks[0].notes

    @property
    def fault_location(self) -> SourceLocation | None:
        return self.checks[0].fault_location

    @property
    def diagnosis(self) -> FaultDiagnosis | None:
        return self.checks[0].diagnosis

    @property
    def distinct_checks(self) -> list[CheckResult]:
        """Return the checks, deduplicating those that failed without inputs by their message."""
        check_by_key: dict[str, CheckResult] = {}
        for check in self.checks:
            failure = check.failure or self.failure
            check_by_key.setdefault(check.id if failure.inputs else failure.message, check)
        return list(check_by_key.values())

    @property
    def has_load_error(self) -> bool:
        """Return whether the function's definition has a syntax error or raised an exception."""
        return self.checks[0].location is None and bool(self.failure.traceback)

    @property
    def is_unimplemented(self) -> bool:
        failures = (check.failure or self.failure for check in self.checks)
        is_blank = not any(failure.inputs or failure.actual for failure in failures)
        return self.checks[0].is_stub and is_blank and not self.has_load_error


def group_failures(checks: Iterable[CheckResult]) -> list[FailureGroup]:
    failures_by_function: dict[str, list[CheckResult]] = {}
    for check in checks:
        if check.outcome.is_failure:
            failures_by_function.setdefault(check.function, []).append(check)
    return [FailureGroup(function, failures) for function, failures in failures_by_function.items()]


def prioritize_failures(
    result: Result, compute_deduction: Callable[[FailureGroup], float] | None = None
) -> list[FailureGroup]:
    """Return the failure groups of `result` in the order in which a student should fix them.

    Load errors come first, then helpers, then other implemented functions, then unimplemented ones.
    Ties are ordered by decreasing `compute_deduction`, which defaults to the group's points.
    """
    helper_names = {
        name
        for check in result.checks()
        for name in (*check.failed_callees, *check.replaced_helpers)
    }
    return sorted(
        group_failures(result.checks()),
        key=lambda group: (
            not group.has_load_error,
            group.function not in helper_names,
            bool(group.checks[0].failed_callees),
            group.is_unimplemented,
            -(compute_deduction(group) if compute_deduction else group.points),
        ),
    )
