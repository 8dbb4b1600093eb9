"""Converts outcomes into scores. Rescoring after a change of points runs no student code."""

from collections.abc import Mapping

from grader.assignment.charts import Chart
from grader.assignment.rubric import CheckEntry, Rubric
from grader.judge.result import (
    CheckResult,
    GradingStatus,
    Outcome,
    PartResult,
    Result,
    sum_passed_points,
)


def score_submission(
    rubric: Rubric,
    student_id: str,
    result_by_check_id: Mapping[str, CheckResult],
    charts_by_part_id: Mapping[str, list[Chart]],
) -> Result:
    result = Result(
        student=student_id,
        status=GradingStatus.GRADED,
        parts=score_parts(rubric, result_by_check_id, charts_by_part_id),
    )
    if any(check.outcome is Outcome.GRADER_FAILED for check in result.checks()):
        result.status = GradingStatus.GRADER_FAILED
        result.reason = "The grader failed on some checks. Those parts wait for staff."
    return result


def score_parts(
    rubric: Rubric,
    result_by_check_id: Mapping[str, CheckResult],
    charts_by_part_id: Mapping[str, list[Chart]],
) -> list[PartResult]:
    """Score each part of `rubric`. A part with no checks, or an undecided one, scores None."""
    parts = []
    for part in rubric.parts:
        checks = [
            _apply_rubric_entry(entry, result_by_check_id.get(entry.id)) for entry in part.checks
        ]
        is_decided = bool(checks) and all(check.outcome.is_decided for check in checks)
        parts.append(
            PartResult(
                id=part.id,
                title=part.title,
                score=sum_passed_points(checks) if is_decided else None,
                max_score=part.points,
                is_written=part.is_written,
                checks=checks,
                charts=charts_by_part_id.get(part.id, []),
            )
        )
    return parts


def _apply_rubric_entry(entry: CheckEntry, result: CheckResult | None) -> CheckResult:
    return (result or CheckResult(id=entry.id)).model_copy(
        update={"points": entry.points, "public": entry.public}
    )
