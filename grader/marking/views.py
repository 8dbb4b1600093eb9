"""Serializes the class, marking groups and mark histories to JSON for the marking page."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from grader.gradebook.model.events import Mark
from grader.gradebook.model.gradebook import GradingTarget
from grader.marking.anonymization import Anonymizer
from grader.marking.gradebook_cache import GradebookCache, GradebookRow, compute_part_version
from grader.marking.groups import (
    MarkingGroup,
    build_check_excerpt,
    is_member_resolved,
    iter_deductions,
    iter_marking_groups,
)
from grader.marking.items import assign_item_ids
from grader.reports.html import render_marker_comment, render_template
from grader.reports.markdown import render_block_markdown, render_inline_markdown


def serialize_class(cache: GradebookCache) -> dict[str, Any]:
    """Return every row with its target states, and the rubric's parts with written parts first."""
    gradebook = cache.gradebook
    return {
        "title": gradebook.rubric.title,
        "total": gradebook.rubric.total,
        "ownRubric": gradebook.rubric_version.is_local,
        "epoch": cache.epoch,
        "since": len(gradebook.events.all_events),
        "students": [
            {
                "key": row_key,
                "id": row.student_or_team.id,
                "name": row.student_or_team.name,
                "team": row.owner.id if row.member else "",
                "parts": {
                    part_id: cache.get_target_state(GradingTarget(*row, part))
                    for part_id, part in cache.part_by_id.items()
                },
            }
            for row_key, row in cache.row_by_key.items()
        ],
        "parts": [
            {
                "id": part.id,
                "version": compute_part_version(part),
                "title": part.title,
                "points": part.points,
                "written": part.is_written,
                "asks": render_inline_markdown(part.asks),
                "model": render_block_markdown(gradebook.batch.model_answers.get(part.id, "")),
                "items": [
                    item.model_dump() | {"html": render_inline_markdown(item.text)}
                    for item in assign_item_ids(part)
                ],
            }
            for part in sorted(gradebook.rubric.parts, key=lambda part: not part.is_written)
        ],
    }


def serialize_mark_history(
    cache: GradebookCache, target: GradingTarget
) -> Iterator[dict[str, Any]]:
    """Yield each mark of `target`, newest first, including the marks that were undone."""
    for mark in reversed(cache.gradebook.marks.get_mark_history(target.key)):
        undo_event = cache.gradebook.marks.undo_by_event_number.get(mark.number)
        yield {
            "record": mark.number,
            "time": f"{cache.store.event_log.get_save_time(mark).replace(' ', 'T')}Z",
            "marker": mark.marker,
            "score": _format_mark_summary(mark),
            "comment": render_marker_comment(mark.comment),
            "undone": undo_event
            and ("came second in a clash" if undo_event.is_conflict else "undone"),
        }


def _format_mark_summary(mark: Mark) -> str:
    if mark.updated_fields == "comment":
        return "" if mark.comment else "no comment"
    if mark.score is None:
        return "no score"
    score_text = f"{mark.score:g} / {mark.max_score:g}"
    item_numbers = ", ".join(str(index + 1) for index in mark.selected_items or ())
    return f"{score_text} (items {item_numbers})" if item_numbers else score_text


def serialize_group_summaries(
    cache: GradebookCache, current_target: GradingTarget, should_anonymize: bool
) -> Iterator[dict[str, Any]]:
    """Yield a summary of each marking group. "own" is true if it contains `current_target`."""
    for group in iter_marking_groups(cache):
        targets = [member.target for member in group.members]
        yield {
            "id": group.id,
            "title": Anonymizer(cache.gradebook, targets[0].owner, should_anonymize).anonymize_html(
                group.title
            ),
            "heading": "Waiting for staff" if group.is_pending else targets[0].part.title,
            "students": len({target.owner for target in targets}),
            "done": all(is_member_resolved(cache, group, member) for member in group.members),
            "own": current_target in targets,
        }


def serialize_group_details(
    cache: GradebookCache, group: MarkingGroup, should_anonymize: bool
) -> dict[str, Any]:
    """Return the title of `group` and, for each owner in it, a code excerpt and the deductions."""
    gradebook, students, title = cache.gradebook, [], str(group.title)
    for owner, member_iterator in groupby(group.members, lambda member: member.target.owner):
        members, result = list(member_iterator), gradebook.get_result(owner)
        anonymizer = Anonymizer(gradebook, owner, should_anonymize)
        check = next(check for check in result.checks() if check.id == members[0].check_ids[0])
        files = (
            {}
            if check.diagnosis
            else cache.store.directory.load_files(
                gradebook.get_attempt_selection(owner).submission_files
            )
        )
        html = render_template(
            "marking/templates/member.html",
            result=result,
            check=check,
            excerpt=build_check_excerpt(check, files),
        )
        answers = [
            {
                "part": member.target.part.id,
                "checks": member.check_ids,
                "deductions": [
                    deduction._asdict() for deduction in iter_deductions(cache, member.target)
                ],
                "stake": member.check_points,
                "earned": member.earned_points,
                "work": gradebook.get_answer_digest(owner, member.target.part),
            }
            for member in members
        ]
        students.append(
            {
                "key": GradebookRow(owner, None).key,
                "html": anonymizer.anonymize_html(html),
                "answers": answers,
            }
        )
        title = anonymizer.anonymize_html(title)
    return {"title": title, "waiting": group.is_pending, "students": students}
