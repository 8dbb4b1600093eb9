"""Groups the answers that share a mistake or a reason to be pending, for marking in bulk."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from grader.common.sources import SourceLocation, is_notebook, normalize_file_extensions
from grader.gradebook.model.gradebook import GradingTarget
from grader.gradebook.model.owners import SubmissionOwner
from grader.gradebook.reports.mistake_groups import group_failures_by_mistake
from grader.judge.result import CheckResult, CodeExcerpt, GradingStatus, PartResult
from grader.marking.answers import replace_surrogates
from grader.marking.gradebook_cache import GradebookCache, compute_short_digest
from grader.reports.html import render_code_spans
from grader.submissions.written import parse_readable_cells

_PENDING_REASON_BY_STATUS = {
    GradingStatus.UNREADABLE: "None of the code could be run",
    GradingStatus.REFUSED: "The hand-in could not be opened",
    GradingStatus.GRADER_FAILED: "The grader failed",
}
_LEADING_CONTEXT_LINE_COUNT, _TRAILING_CONTEXT_LINE_COUNT = 4, 12  # Extent of a code excerpt.


class MarkingGroupMember(NamedTuple):
    target: GradingTarget
    check_ids: list[str]  # The checks to which the group's mistake or pending reason applies.
    check_points: float  # Total points of `check_ids`.
    earned_points: float  # Points earned by the part's other checks.


class PointDeduction(NamedTuple):
    checks: list[str]
    points: float
    is_undecided: bool


class MarkingGroup(NamedTuple):
    id: str
    title: Markup
    is_pending: bool  # True if the members' checks are undecided, False if they failed.
    members: list[MarkingGroupMember]


def iter_marking_groups(cache: GradebookCache) -> Iterator[MarkingGroup]:
    """Yield one group per pending reason, then one group per mistake in each part.

    A member remains in its group after it is marked, so that staff can review the decision.
    """
    members_by_reason: dict[str, list[MarkingGroupMember]] = {}
    held_members = []
    for owner, summary in cache.summary_by_owner.items():
        for member, part_result in _iter_pending_parts(cache, owner):
            checks = part_result.checks
            if all(check.review_reason for check in checks):
                requirements = {
                    check.review_reason.requirement for check in checks if check.review_reason
                }
                reason = f"Held for {' and '.join(sorted(requirements))}"
                held_members.append(member)
            else:
                reason = _PENDING_REASON_BY_STATUS.get(
                    summary.result.status, "It has not been graded with today's checks"
                )
            members_by_reason.setdefault(reason, []).append(member)
    if sum(reason.startswith("Held") for reason in members_by_reason) > 1:
        members_by_reason["Held for any cause"] = held_members
    for reason, members in members_by_reason.items():
        yield MarkingGroup(compute_short_digest(reason), render_code_spans(reason), True, members)
    for part in cache.part_by_id.values():
        failures_by_owner = {
            owner: summary.failures_by_part[part.id]
            for owner, summary in cache.summary_by_owner.items()
        }
        for mistake, owner_failures in group_failures_by_mistake(failures_by_owner).items():
            yield MarkingGroup(
                id=compute_short_digest(
                    repr([part.id, mistake.function, mistake.kind, mistake.key])
                ),
                title=render_code_spans(f"`{mistake.function}`: ") + mistake.html,
                is_pending=False,
                members=[
                    _build_group_member(
                        cache, GradingTarget(owner, None, part), failure.check_ids, failure.points
                    )
                    for owner, failure in owner_failures
                ],
            )


def build_owner_group(cache: GradebookCache, owner: SubmissionOwner) -> MarkingGroup:
    """Return a group that contains every pending part of `owner`."""
    members = [member for member, _ in _iter_pending_parts(cache, owner)]
    return MarkingGroup("own", Markup("All of this student's parts that wait"), True, members)


def is_member_resolved(
    cache: GradebookCache, group: MarkingGroup, member: MarkingGroupMember
) -> bool:
    """Return whether staff's current score or comment addresses the checks of `member`."""
    grade, marks = cache.get_part_grade(member.target), cache.gradebook.marks
    if grade.review_reason or group.is_pending:
        return grade.is_marked and not grade.review_reason
    answer_digest = cache.gradebook.get_answer_digest(member.target.owner, member.target.part)
    return set(member.check_ids) <= marks.get_credits(grade).keys() or any(
        mark.number == grade.score_revision or (mark.updated_fields == "comment" and grade.comment)
        for mark in marks.get_mark_history(member.target.key)
        if set(member.check_ids) <= set(mark.checks)
        and mark.answer_digest == answer_digest
        and mark.number not in marks.undo_by_event_number
    )


def iter_deductions(cache: GradebookCache, target: GradingTarget) -> Iterator[PointDeduction]:
    """Yield every set of checks whose points `target` has not earned."""
    summary = cache.summary_by_owner[target.owner]
    for failure in summary.failures_by_part[target.part.id]:
        yield PointDeduction(failure.check_ids, failure.points, is_undecided=False)
    for check in summary.part_result_by_id[target.part.id].checks:
        yield PointDeduction([check.id], check.points, is_undecided=True)


def _iter_pending_parts(
    cache: GradebookCache, owner: SubmissionOwner
) -> Iterator[tuple[MarkingGroupMember, PartResult]]:
    """Yield a group member and the result for each part of `owner` that has undecided checks."""
    result = cache.summary_by_owner[owner].result
    if result.status is GradingStatus.MISSING:
        return
    for part in result.parts:
        if part.checks:  # A ResultSummary contains only the undecided checks.
            target = GradingTarget(owner, None, cache.part_by_id[part.id])
            check_ids = [check.id for check in part.checks]
            yield _build_group_member(cache, target, check_ids, _sum_points(part.checks)), part


def _build_group_member(
    cache: GradebookCache, target: GradingTarget, check_ids: list[str], check_points: float
) -> MarkingGroupMember:
    summary, part = cache.summary_by_owner[target.owner], target.part
    failed_points = sum(failure.points for failure in summary.failures_by_part[part.id])
    undecided_points = _sum_points(summary.part_result_by_id[part.id].checks)
    return MarkingGroupMember(
        target, check_ids, check_points, round(part.points - failed_points - undecided_points, 6)
    )


def _sum_points(checks: Sequence[CheckResult]) -> float:
    return sum(check.points for check in checks)


def build_check_excerpt(check: CheckResult, files: Mapping[str, bytes]) -> CodeExcerpt | None:
    """Return the code at the last traceback frame of `check`, or else at the checked definition.

    The excerpt is displayed when `check` has no diagnosis. Return None if `files` lacks the source.
    """
    frames = check.failure.traceback if check.failure else []
    location = frames[-1] if frames else check.location
    content = normalize_file_extensions(files).get(location.file) if location else None
    if location is None or content is None:
        return None
    if is_notebook(location.file):
        cells = parse_readable_cells(content)[0][(location.cell or 1) - 1 : location.cell]
        source = replace_surrogates("".join(cell["source"] for cell in cells))
    else:
        source = content.decode("utf-8-sig", errors="replace")
    line_number = location.line or 1
    start_number = max(line_number - _LEADING_CONTEXT_LINE_COUNT if frames else line_number, 1)
    lines = source.splitlines()[start_number - 1 : start_number + _TRAILING_CONTEXT_LINE_COUNT]
    return CodeExcerpt(
        start=SourceLocation(location.file, location.cell, start_number),
        lines=[line[:300] for line in lines],
        highlighted_line_numbers=[line_number] if frames else [],
    )
