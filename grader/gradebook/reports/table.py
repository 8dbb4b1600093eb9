"""Builds the rows of gradebook.csv."""

from collections.abc import Iterator, Sequence

from grader.assignment.rubric import Rubric
from grader.judge.grade import Grade
from grader.reports.plain import escape_control_characters, format_single_line

PENDING_CELL_TEXT = "waiting"


def iter_gradebook_rows(
    rubric: Rubric, grades: Sequence[Grade]
) -> Iterator[list[str | float | None]]:
    """Yield the header row, and then one row for each of `grades`."""
    part_ids = [part.id for part in rubric.parts]
    has_teams = any(grade.team for grade in grades)
    yield [
        "student",
        "name",
        *(["group"] if has_teams else []),
        "status",
        *part_ids,
        "automatic",
        "days_late",
        "penalty",
        "so_far",
        "total",
        "notes",
    ]
    for grade in grades:
        scores = [grade.parts[part_id].score for part_id in part_ids]
        yield [
            grade.id,
            escape_control_characters(grade.name),
            *([grade.team] if has_teams else []),
            grade.status.value,
            *(PENDING_CELL_TEXT if score is None else score for score in scores),
            grade.automatic_score,
            grade.late_day_count,
            grade.penalty_points,
            None if all(score is None for score in scores) else grade.provisional_total,
            PENDING_CELL_TEXT if grade.final_total is None else grade.final_total,
            format_single_line(" ".join(grade.staff_messages))[:1000],
        ]
