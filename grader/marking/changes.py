"""Converts a marker's edits to Mark events, merging them with other markers' concurrent edits."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from pydantic import ConfigDict, Field

from grader.common.errors import UserError
from grader.common.stored_model import StoredModel
from grader.gradebook.model.events import Mark, UndoEvent
from grader.gradebook.model.marks import merge_comments
from grader.marking.gradebook_cache import GradebookCache, compute_part_version


class ScoreEdit(StoredModel):
    model_config = ConfigDict(allow_inf_nan=False)

    value: float | None  # None clears the score.
    selected_items: list[int] | None = Field(default=None, alias="ticks")
    credits: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}  # See `Mark.credits`.
    revision: int  # The score revision that was displayed to the marker.
    version: str  # The part version that was displayed to the marker.


class CommentEdit(StoredModel):
    text: str = Field(max_length=20_000)
    original_text: str = Field(alias="was")  # The comment before the edit; the base of the merge.


class MarkChange(StoredModel):
    """An edit of the score, the comment or both, for one answer."""

    student: str
    part: str
    # The digest of the answer that was displayed to the marker, or None if none was displayed.
    answer_digest: str | None = Field(default=None, alias="work")
    checks: list[str] = []  # The group's check ids, if a group is being marked.
    score: ScoreEdit | None = None
    comment: CommentEdit | None = None


class SaveResult(NamedTuple):
    event_numbers: list[int]
    has_conflict: bool


def save_mark_changes(
    cache: GradebookCache, changes: Sequence[MarkChange], marker: str
) -> SaveResult:
    """Save `changes` atomically.

    A score that conflicts with another marker's is recorded as undone, so it appears only in the
    history. If there are several `changes`, a conflict raises UserError and nothing is saved.
    """
    try:
        mark_pairs = [_build_marks(cache, change, marker) for change in changes]
    except ValueError as error:
        raise UserError(str(error)) from None
    marks = [
        mark.model_copy(update={"checks": change.checks})
        for change, (mark, _) in zip(changes, mark_pairs, strict=True)
        if mark
    ]
    conflicts = [conflict for _, conflict in mark_pairs if conflict]
    if conflicts and len(changes) > 1:
        raise UserError(f"another marker has just scored {len(conflicts)} of these, so look again")
    if conflicts:
        # The conflicting mark is undone in the same write, using its predicted event number.
        undo_event = UndoEvent(
            event_numbers=[len(cache.gradebook.events.all_events) + 1],
            is_conflict=True,
            marker=marker,
        )
        cache.add_events(conflicts[0], undo_event, *marks)
    else:
        cache.add_events(*marks)
    return SaveResult([mark.number for mark in marks], bool(conflicts))


def _build_marks(
    cache: GradebookCache, change: MarkChange, marker: str
) -> tuple[Mark | None, Mark | None]:
    """Return the effective mark for `change` and the mark that conflicts. Either may be None."""
    target, score_edit = cache.get_target(change.student, change.part), change.score
    state = cache.get_target_state(target)
    comment = (
        merge_comments(change.comment.text, change.comment.original_text, state["comment"])
        if change.comment
        else state["comment"]
    )
    current_score = state["score"] if state["marked"] else None
    current_items = (
        None
        if state["ticks"] is None
        else [index for index, is_selected in enumerate(state["ticks"]) if is_selected]
    )
    conflict = None
    if score_edit and score_edit.version != compute_part_version(target.part):
        raise UserError("this part of the rubric has just changed, so look at it and mark again")
    if score_edit and (
        state["doubt"]
        or change.checks
        or (score_edit.value, score_edit.selected_items) != (current_score, current_items)
    ):
        mark = cache.gradebook.create_mark(
            target,
            score_edit.value,
            comment,
            marker,
            score_edit.selected_items,
            change.answer_digest,
        )
        mark.credits = score_edit.credits
        # An override and its reason are stored in one event, so that an undo reverts both.
        requires_reason = target.member or not target.part.is_written
        if requires_reason and score_edit.value is None:
            reason_lines = cache.gradebook.marks.list_reason_lines(target.key)
            mark.comment = "\n".join(
                line for line in comment.splitlines() if line.strip() not in reason_lines
            ).strip()
        score_only_mark = mark.model_copy(update={"updated_fields": "score", "comment": ""})
        if score_edit.revision == state["revision"]:
            return mark if requires_reason or comment != state["comment"] else score_only_mark, None
        conflict = score_only_mark
    if comment == state["comment"] and (conflict or not change.checks):
        return None, conflict
    return cache.gradebook.create_mark(
        target,
        current_score,
        comment,
        marker,
        answer_digest=change.answer_digest,
        updated_fields="comment",
    ), conflict
