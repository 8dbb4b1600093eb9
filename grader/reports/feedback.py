"""Renders a student's feedback page."""

from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup

from grader.assignment.rubric import Rubric
from grader.judge.grade import Grade, PartGrade
from grader.judge.result import Outcome, PartResult, Result
from grader.reports.failure_groups import FailureGroup, group_failures, prioritize_failures
from grader.reports.html import (
    render_code_spans,
    render_markdown,
    render_marker_comment,
    render_template,
)

_SYNTAX_ERROR_NAMES = ("SyntaxError", "IndentationError", "TabError")


class _FixSuggestion(NamedTuple):
    """An entry in the page's "What to fix first" list."""

    anchor: str
    title: Markup
    deducted_points: float
    location: str
    text: Markup


def render_feedback_page(rubric: Rubric, result: Result, grade: Grade | None = None) -> str:
    """Return the page for `result`. Without `grade`, it is a precheck page of the checks run."""
    part_grades = grade.parts if grade else {}
    parts = [
        (rubric_part, part)
        for rubric_part, part in zip(rubric.parts, result.parts, strict=True)
        if _has_feedback(part, part_grades.get(part.id))
    ]
    collapsed_part_ids = [
        part.id for _, part in parts if _should_collapse_part(part, part_grades.get(part.id))
    ]
    return render_template(
        "feedback.html",
        rubric=rubric,
        result=result,
        grade=grade,
        parts=sorted(parts, key=lambda pair: pair[1].id in collapsed_part_ids),
        collapsed_part_ids=collapsed_part_ids,
        group_failures=group_failures,
        suggestions=[
            *_iter_code_suggestions(result, grade),
            *_list_staff_suggestions(rubric, result, grade),
        ],
    )


def _has_feedback(part: PartResult, grade: PartGrade | None) -> bool:
    has_run = any(check.outcome is not Outcome.NOT_RUN for check in part.checks)
    return has_run or bool(grade and (grade.is_marked or grade.comment))


def _should_collapse_part(part: PartResult, grade: PartGrade | None) -> bool:
    """Return whether `part` has full marks and no comment or note."""
    if grade and (grade.comment or (grade.score or 0) < part.max_score - 1e-6):
        return False
    return all(
        check.outcome in (Outcome.PASSED, Outcome.NOT_RUN) and not check.notes
        for check in part.checks
    )


def _iter_code_suggestions(result: Result, grade: Grade | None) -> Iterator[_FixSuggestion]:
    """Yield a suggestion for each failing function, unless staff restored all its points."""

    def compute_part_deduction(part: PartResult, group: FailureGroup) -> float:
        """Return the points of `group` in `part`, capped at the deduction in staff's mark."""
        points = sum(check.points for check in group.checks if check in part.checks)
        mark = grade.parts[part.id] if grade else None
        return (
            min(points, part.max_score - (mark.score or 0)) if mark and mark.is_marked else points
        )

    def compute_deduction(group: FailureGroup) -> float:
        return sum(compute_part_deduction(part, group) for part in result.parts)

    groups = [
        group
        for group in prioritize_failures(result, compute_deduction)
        if compute_deduction(group) > 1e-9 or not group.points
    ]
    # A syntax error in an ungraded helper causes a NameError in the functions that call the helper.
    if any(group.failure.message.startswith("NameError") for group in groups):
        frames = [frame for group in groups for frame in group.failure.traceback]
        for problem in result.load_problems:
            if problem.message.startswith(_SYNTAX_ERROR_NAMES) and problem.location not in frames:
                title, text = Markup("A syntax error"), render_code_spans(problem.message)
                yield _FixSuggestion("skipped", title, 0, str(problem.location), text)
    for group in groups:
        location = (
            group.failure.traceback[-1]
            if group.has_load_error
            else group.diagnosis and group.fault_location
        )
        yield _FixSuggestion(
            anchor=f"fix-{group.function}",
            title=render_code_spans(f"`{group.function}`"),
            deducted_points=compute_deduction(group),
            location=str(location or ""),
            text=_render_failure_summary(group),
        )


def _render_failure_summary(group: FailureGroup) -> Markup:
    """Render the most specific of `group`'s known-mistake hint, diagnosis, hint and message."""
    hint, diagnosis = group.hint, group.diagnosis
    if (
        group.fault_location
        and diagnosis
        and diagnosis.basis != "traceback"
        and not (hint and hint.mistake_id)
    ):
        return render_code_spans(diagnosis.text)
    return render_markdown(hint.text) if hint else render_code_spans(group.failure.message)


def _list_staff_suggestions(
    rubric: Rubric, result: Result, grade: Grade | None
) -> list[_FixSuggestion]:
    """Return a suggestion for each part where staff deducted more than the failed checks did."""
    if grade is None:
        return []
    suggestions = []
    for rubric_part, part in zip(rubric.parts, result.parts, strict=True):
        part_grade = grade.parts[part.id]
        failed_points = sum(check.points for check in part.checks if check.outcome.is_failure)
        deduction = part.max_score - failed_points - (part_grade.score or 0)
        if part_grade.is_marked and deduction > 1e-6:
            unearned_items = [
                item
                for item, is_selected in zip(
                    rubric_part.items, part_grade.selected_items or (), strict=False
                )
                if not is_selected
            ]
            text = render_marker_comment(part_grade.comment.partition("\n")[0])
            if unearned_items and not text:
                text = "Not earned: " + render_markdown(unearned_items[0].text)
            suggestions.append(
                _FixSuggestion(part.id, render_code_spans(part.title), deduction, "", text)
            )
    return sorted(suggestions, key=lambda suggestion: -suggestion.deducted_points)
