"""Groups the grades that need manual review by cause, so that each cause is reported once."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from grader.judge.grade import NOT_GRADED_CATEGORY, Grade


@dataclass(frozen=True)
class ReviewReasonGroup:
    requirement: str
    remedy: str
    student_ids: list[str]

    @property
    def summary_text(self) -> str:
        count = len(self.student_ids)
        return f"{'1 student needs' if count == 1 else f'{count} students need'} {self.requirement}"


@dataclass(frozen=True)
class GradeFlagGroup:
    category: str
    is_blocking: bool
    student_ids_by_message: dict[str, list[str]] = field(default_factory=dict)

    @property
    def student_count(self) -> int:
        return len({id for ids in self.student_ids_by_message.values() for id in ids})


def group_review_reasons(grades: Iterable[Grade]) -> list[ReviewReasonGroup]:
    """Group the review reasons of `grades` by requirement, largest group first."""
    groups: dict[str, ReviewReasonGroup] = {}
    for grade in grades:
        for requirement, remedy in {
            reason.requirement: reason.remedy for reason in grade.review_reasons
        }.items():
            group = groups.setdefault(requirement, ReviewReasonGroup(requirement, remedy, []))
            group.student_ids.append(grade.id)
    return sorted(groups.values(), key=lambda group: (-len(group.student_ids), group.requirement))


def group_grade_flags(grades: Iterable[Grade]) -> list[GradeFlagGroup]:
    """Group the flags of `grades` by category, blocking groups first, then largest first."""
    groups: dict[str, GradeFlagGroup] = {}
    for grade in grades:
        for flag in *grade.blocking_issues, *grade.notes:
            is_blocking = flag in grade.blocking_issues or flag.category == NOT_GRADED_CATEGORY
            group = groups.setdefault(flag.category, GradeFlagGroup(flag.category, is_blocking))
            group.student_ids_by_message.setdefault(flag.text, []).append(grade.id)
    return sorted(
        groups.values(),
        key=lambda group: (not group.is_blocking, -group.student_count, group.category),
    )
