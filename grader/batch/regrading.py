"""Decides which submissions a batch runs, and merges each new result with the stored one.

A decided outcome, passed or failed, remains valid while its check's fingerprint is unchanged.
A different environment can therefore change only undecided outcomes, and repeating a batch cannot
change the score of nondeterministic code.
"""

from grader.gradebook.model.gradebook import Gradebook
from grader.gradebook.model.owners import SubmissionOwner
from grader.judge.result import CheckResult, GradingStatus, Result
from grader.judge.scoring import score_parts


def needs_grading(gradebook: Gradebook, owner: SubmissionOwner, result: Result) -> bool:
    """Return whether running `owner`'s submission could add an outcome to `result`."""
    if not gradebook.get_attempt_selection(owner).submission_files.digest:
        return False
    if result.status not in (GradingStatus.GRADED, GradingStatus.UNREADABLE):
        return True
    if any(
        check.fingerprint != gradebook.fingerprint_by_check_id[check.id]
        for check in result.checks()
    ):
        return True
    return (
        result.final_automatic_score is None
        and result.environment != gradebook.batch.environment_digest
    )


def merge_results(gradebook: Gradebook, stored: Result | None, new: Result) -> Result:
    """Return `new`, with its check results replaced by those of `stored` that are still valid."""
    if stored is None:
        return new
    is_unreadable = new.status is GradingStatus.UNREADABLE
    valid_checks = {
        check.id: check
        for check in stored.checks()
        if check.fingerprint == gradebook.fingerprint_by_check_id.get(check.id)
        # A stored review reason is more informative than a new run in which no code loaded.
        and (check.outcome.is_decided or (check.review_reason and is_unreadable))
    }
    if not valid_checks:
        return new
    if (
        valid_checks.keys() == gradebook.fingerprint_by_check_id.keys()
        and stored.status is GradingStatus.GRADED
    ):
        return stored.model_copy(update={"student": new.student, "environment": new.environment})
    checks = {check.id: check for check in new.checks()}
    for check_id, check in valid_checks.items():
        checks[check_id] = _record_versions(check, stored.versions, new.versions)
    charts = {part.id: part.charts for part in (*stored.parts, *new.parts) if part.charts}
    merged = new.model_copy(update={"parts": score_parts(gradebook.rubric, checks, charts)})
    if any(check.outcome.is_failure for check in valid_checks.values()):
        merged.flags = list(dict.fromkeys([*stored.flags, *new.flags]))
    has_all_outcomes = all(
        check.outcome.is_decided or check.review_reason for check in merged.checks()
    )
    if has_all_outcomes and merged.status is not GradingStatus.GRADED:
        merged.status, merged.reason = GradingStatus.GRADED, ""
    return merged


def _record_versions(
    check: CheckResult, stored_versions: dict[str, str], new_versions: dict[str, str]
) -> CheckResult:
    """Return a copy of `check` with the versions that it ran on, if they are not `new_versions`."""
    versions = check.versions or stored_versions
    return check.model_copy(update={"versions": {} if versions == new_versions else versions})
