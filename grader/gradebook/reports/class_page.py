"""Renders the class page, which summarizes all grades for the instructor."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from grader.assignment.rubric import Part, Rubric
from grader.gradebook.reports.mistake_groups import (
    ClassifiedFailure,
    classify_failures,
    group_failures_by_mistake,
)
from grader.gradebook.reports.review_summary import group_grade_flags, group_review_reasons
from grader.judge.grade import Grade
from grader.judge.result import GradingStatus, Result
from grader.reports.chart import compute_tick_step
from grader.reports.html import render_template

_MAX_BIN_COUNT = 10


class _PartStatistics(NamedTuple):
    part: Part
    mean_score: float | None
    pending_count: int


class ClassSummary:
    """Accumulates the grades and classified failures that the class page shows."""

    def __init__(self, rubric: Rubric) -> None:
        self._rubric = rubric
        self._grade_by_student: dict[str, Grade] = {}
        self._failures_by_student: dict[str, list[ClassifiedFailure]] = {}

    def add_grades(self, grades: Sequence[Grade], result: Result) -> None:
        """Add the `result` of one submission, with the `grades` of the students who own it."""
        self._grade_by_student |= {grade.id: grade for grade in grades}
        self._failures_by_student[grades[0].id] = list(classify_failures(result.checks()))

    def list_grades(self) -> list[Grade]:
        return [self._grade_by_student[student] for student in sorted(self._grade_by_student)]

    def render_page(
        self, link_by_student: Mapping[str, str], blocking_issues: Sequence[str]
    ) -> str:
        grades = self.list_grades()
        scores = [grade.automatic_score for grade in grades if grade.automatic_score is not None]
        max_score = round(sum(part.points for part in self._rubric.parts if not part.is_written), 6)
        totals = [
            grade.final_total
            for grade in grades
            if grade.final_total is not None and grade.status is not GradingStatus.MISSING
        ]
        groups = group_failures_by_mistake(dict(sorted(self._failures_by_student.items())))
        return render_template(
            "gradebook/reports/templates/class.html",
            rubric=self._rubric,
            grades=grades,
            grade_by_student=self._grade_by_student,
            link_by_student=link_by_student,
            blocking_issues=blocking_issues,
            flag_groups=group_grade_flags(grades),
            review_groups=group_review_reasons(grades),
            part_statistics=[self._compute_part_statistics(part) for part in self._rubric.parts],
            max_automatic_score=max_score,
            median_score=statistics.median(scores) if scores else None,
            histograms={
                "Totals that are final": compute_histogram(totals, self._rubric.total),
                "Automatic scores": compute_histogram(scores, max_score),
            },
            mistake_groups=[
                (mistake, [student for student, _ in members])
                for mistake, members in groups.items()
            ],
        )

    def _compute_part_statistics(self, part: Part) -> _PartStatistics:
        """Return the statistics of `part`, excluding students who have no submission."""
        scores = [
            grade.parts[part.id].score
            for grade in self._grade_by_student.values()
            if grade.status is not GradingStatus.MISSING
        ]
        assigned_scores = [score for score in scores if score is not None]
        mean_score = statistics.fmean(assigned_scores) if assigned_scores else None
        return _PartStatistics(part, mean_score, len(scores) - len(assigned_scores))


def compute_histogram(scores: Sequence[float], max_score: float) -> list[tuple[str, int]]:
    """Return the label and count of each bin. Bin edges are round numbers, so labels are exact."""
    if not scores or not max_score:
        return []
    step = compute_tick_step(max_score, _MAX_BIN_COUNT)
    last_index = math.ceil(round(max_score / step, 6)) - 1
    counts = Counter(min(int(round(score / step, 6)), last_index) for score in scores)
    end_labels = [*(f"under {(i + 1) * step:g}" for i in range(last_index)), f"{max_score:g}"]
    return [(f"{i * step:g} to {end_label}", counts[i]) for i, end_label in enumerate(end_labels)]
