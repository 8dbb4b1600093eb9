"""Indexes marks by their current owner and part, and rescores them with the current rubric."""

import math
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from grader.assignment.rubric import Part
from grader.gradebook.model.events import EventHistory, Mark, UndoEvent
from grader.gradebook.model.owners import OwnerResolver, SubmissionOwner
from grader.gradebook.model.rubric_history import PartMapping, RubricHistory
from grader.gradebook.model.rubric_matching import pair_reworded_items
from grader.gradebook.model.students import Student
from grader.judge.grade import PartGrade

# (owner, member, part id). A key with a member holds that member's override of the team's score.
GradingTargetKey = tuple[SubmissionOwner, Student | None, str]


class MarkIndex:
    """All marks and their undo state, indexed by event number and by grading target."""

    def __init__(
        self, events: EventHistory, resolver: OwnerResolver, rubric_history: RubricHistory
    ) -> None:
        self._owner_resolver, self._rubric_history = resolver, rubric_history
        self.mark_by_number: dict[int, Mark] = {}
        # Keyed by the event number of the undone mark or bookmark.
        self.undo_by_event_number: dict[int, UndoEvent] = {}
        self._marks_by_target: dict[GradingTargetKey, list[Mark]] = {}
        for event in events.all_events:
            if type(event) is Mark or type(event) is UndoEvent:
                self.apply_event(event)
        self.discarded_part_ids: set[str] = set()
        orphaned_marks: dict[GradingTargetKey, Mark] = {}
        unmatched_marks: dict[tuple[str, str], Mark] = {}
        for mark in self._filter_active_marks(self.mark_by_number.values()):
            if mark.updated_fields == "comment":
                continue
            mapping, key = self._get_part_mapping(mark), self.resolve_target_key(mark)
            if (
                not key
                and mark.attempt is None
                and not resolver.is_submitter_excluded(mark.student)
            ):
                unmatched_marks[mark.student, mapping.part.id] = mark
            if mapping.is_discarded:
                self.discarded_part_ids.add(mapping.part.id)
            elif key and not mapping.is_present:
                orphaned_marks[key] = mark
        self.orphaned_count_by_part = Counter(
            key[2] for key, mark in orphaned_marks.items() if mark.score is not None
        )
        self.unmatched_count_by_student = Counter(
            key[0] for key, mark in unmatched_marks.items() if mark.score is not None
        )

    def apply_event(self, event: Mark | UndoEvent) -> list[GradingTargetKey]:
        """Add `event` to the index and return the keys of the targets that it affects."""
        if isinstance(event, UndoEvent):
            for number in event.event_numbers:
                self.undo_by_event_number.pop(number, None)
            if not event.is_redo:
                self.undo_by_event_number |= dict.fromkeys(event.event_numbers, event)
            marks = [
                self.mark_by_number[number]
                for number in event.event_numbers
                if number in self.mark_by_number
            ]
            return list(filter(None, map(self.resolve_target_key, marks)))
        self.mark_by_number[event.number] = event
        key = self.resolve_target_key(event)
        if not key or not self._get_part_mapping(event).is_present:
            return []
        self._marks_by_target.setdefault(key, []).append(event)
        return [key]

    def resolve_target_key(self, mark: Mark) -> GradingTargetKey | None:
        """Return the key of the current target of `mark`, or None if `mark` has no owner."""
        resolver, part_id = self._owner_resolver, self._get_part_mapping(mark).part.id
        if mark.attempt is not None:
            owner = resolver.find_attempt_owner(mark.attempt)
            return (owner, None, part_id) if owner else None
        owner, student = (
            resolver.find_owner_at_event(mark.student, mark.number)
            or resolver.find_owner(mark.student)
            or (None, None)
        )
        return (owner, student if owner.is_team else None, part_id) if owner else None

    def get_mark_history(self, target_key: GradingTargetKey) -> Sequence[Mark]:
        """Return the marks of `target_key`, oldest first, including undone marks."""
        return self._marks_by_target.get(target_key, ())

    def can_accept_rewording(self, part_id: str) -> bool:
        """Return whether `grader move --reworded` would transfer any mark of the part `part_id`."""
        return any(
            mapping.is_ambiguous
            or pair_reworded_items(mapping.items, mapping.part.items, mapping.item_index_map)
            for mapping in map(self._get_part_mapping, self.mark_by_number.values())
            if mapping.is_present and mapping.part.id == part_id
        )

    def get_credits(self, grade: PartGrade) -> dict[str, float]:
        """Return the per-check credits in the score of `grade`, or {} if its mark needs review."""
        mark = self.mark_by_number.get(grade.score_revision)
        return mark.credits if mark and grade.is_marked and not grade.review_reason else {}

    def list_reason_lines(self, target_key: GradingTargetKey) -> set[str]:
        """Return the comment lines that the marker of the current score saved with that score."""
        lines: set[str] = set()
        previous_lines: set[str] = set()
        marker = None
        for mark in self._filter_active_marks(self.get_mark_history(target_key)):
            if mark.updated_fields != "comment" and (mark.score is None or mark.marker != marker):
                lines, marker = set(), mark.marker
            if mark.updated_fields != "score":
                current_lines = {line.strip() for line in mark.comment.splitlines()}
                lines &= current_lines
                if mark.updated_fields == "both" and mark.score is not None:
                    lines |= current_lines - previous_lines
                previous_lines = current_lines
        return lines - {""}

    def _filter_active_marks(self, marks: Iterable[Mark]) -> list[Mark]:
        """Return the `marks` that have not been undone."""
        return [mark for mark in marks if mark.number not in self.undo_by_event_number]

    def _get_part_mapping(self, mark: Mark) -> PartMapping:
        return self._rubric_history.get_part_mapping(mark.rubric, mark.part)

    def list_blocking_issues(self) -> list[str]:
        """Return a message for each removed part and each unknown student that has marks."""
        return [
            f"The rubric no longer has the part {part_id}, which has {_format_mark_count(count)}. "
            f"To keep them, run `grader move RESULTS {part_id} NEW_PART`. "
            f"To let them go, `grader move RESULTS {part_id} --drop`."
            for part_id, count in self.orphaned_count_by_part.items()
        ] + [
            f"{name} has {_format_mark_count(count)}, but is not in the class. Say whose they are "
            f"with `grader assign RESULTS {shlex.quote(name)} STUDENT`, or set them aside with "
            "--nobody."
            for name, count in self.unmatched_count_by_student.items()
        ]

    def apply_marks(
        self,
        target_key: GradingTargetKey,
        part: Part,
        grade: PartGrade,
        is_for_current_answer: Callable[[Mark], bool],
    ) -> PartGrade:
        """Return `grade` updated with the score and comment of the active marks of `target_key`.

        The last marks that satisfy `is_for_current_answer` take precedence, so selecting an earlier
        attempt restores its marks. A score for a different answer gets a review reason.
        """
        marks = self._filter_active_marks(self.get_mark_history(target_key))
        if not marks:
            return grade
        score_marks = [mark for mark in marks if mark.updated_fields != "comment"]
        current_mark = next(filter(is_for_current_answer, reversed(score_marks)), None)
        score_mark = current_mark or next(reversed(score_marks), None)
        if score_mark and score_mark.score is not None:
            grade = _rescore_mark(
                score_mark,
                self._rubric_history.get_original_part(score_mark.rubric, score_mark.part),
                self._get_part_mapping(score_mark),
            )
            review_reason = (
                grade.review_reason if current_mark else "the work has changed since it was marked."
            )
            grade = replace(
                grade,
                review_reason=review_reason,
                is_member_override=target_key[1] is not None,
                marker=score_mark.marker,
            )
        comment_marks = [mark for mark in marks if mark.updated_fields != "score"]
        comment_mark = next(filter(is_for_current_answer, reversed(comment_marks)), None)
        if not comment_mark and (part.is_written or grade.is_marked):
            # Keep a comment on an earlier answer: a marker sees it when marking the current one.
            earlier_marks = [
                mark
                for mark in comment_marks
                if not current_mark or mark.number < current_mark.number
            ]
            comment_mark = earlier_marks[-1] if earlier_marks else None
        elif not comment_mark and comment_marks and comment_marks[-1].comment:
            grade = replace(grade, note="a comment on their earlier work is no longer sent.")
        return replace(
            grade,
            comment=comment_mark.comment if comment_mark else "",
            revision=marks[-1].number,
            score_revision=score_marks[-1].number if score_marks else 0,
        )


def _rescore_mark(mark: Mark, original_part: Part, mapping: PartMapping) -> PartGrade:
    """Convert `mark`, which was given for `original_part`, to a grade for `mapping.part`."""
    assert mark.score is not None
    part, index_map = mapping.part, mapping.item_index_map
    is_new = [j not in index_map.values() for j in range(len(part.items))]
    removed_indexes = [i for i in range(len(original_part.items)) if i not in index_map]
    review_reason = note = ""
    if mapping.is_ambiguous:
        review_reason = (
            f'it was given for "{original_part.title}" ({original_part.id}), which may be another '
            f"question. If it is the same one, run `grader move RESULTS {part.id} --reworded`."
        )
    elif any(is_new) and removed_indexes:
        review_reason = _describe_replacement(mark, mapping)
    elif any(is_new):
        review_reason = "an item has been added since it was marked."
    elif removed_indexes and (
        mark.selected_items is None or set(removed_indexes) & set(mark.selected_items)
    ):
        review_reason = "an item that it may have earned has been removed since it was marked."
    elif {check.id for check in part.checks} != {check.id for check in original_part.checks}:
        review_reason = "the part has other checks than when it was marked."
    if mark.selected_items is not None:
        selected_indexes = {index_map[i] for i in mark.selected_items if i in index_map}
        item_states = [None if is_new[j] else j in selected_indexes for j in range(len(part.items))]
        score = sum(part.items[j].points for j in selected_indexes)
        return PartGrade(
            round(score, 6), is_marked=True, selected_items=item_states, review_reason=review_reason
        )
    score = mark.score
    # Like an itemized score, a typed score earns no points for an item that was added later.
    judged_points = part.points - sum(item.points for j, item in enumerate(part.items) if is_new[j])
    if any(is_new) and removed_indexes:
        score = min(score, part.points)
    elif not math.isclose(mark.max_score, judged_points):
        score = score * judged_points / mark.max_score if mark.max_score else 0
        note = f"it was marked out of {mark.max_score:g}, and has been scaled to {judged_points:g}."
    return PartGrade(round(score, 6), is_marked=True, review_reason=review_reason, note=note)


def _describe_replacement(mark: Mark, mapping: PartMapping) -> str:
    """Return the review reason for replaced items, with the pairs that --reworded would accept."""
    part = mapping.part
    reason = f"an item has been replaced since it was marked {mark.score:g} / {mark.max_score:g}."
    pairs = pair_reworded_items(mapping.items, part.items, mapping.item_index_map)
    if not pairs:
        return reason
    rewordings = " and ".join(
        f'"{part.items[j].text}" only rewords "{mapping.items[i].text}"' for i, j in pairs.items()
    )
    return f"{reason} If {rewordings}, run `grader move RESULTS {part.id} --reworded`."


def _format_mark_count(count: int) -> str:
    return "1 mark" if count == 1 else f"{count} marks"


def merge_comments(edited_comment: str, base_comment: str, stored_comment: str) -> str:
    """Return the line-based three-way merge of two concurrent edits of `base_comment`.

    Lines that `edited_comment` deletes are removed from `stored_comment`, and lines that it adds
    are appended.
    """
    if stored_comment == base_comment:
        return edited_comment.strip()
    base_lines, edited_lines, stored_lines = (
        comment.strip().splitlines() for comment in (base_comment, edited_comment, stored_comment)
    )
    return "\n".join(
        [line for line in stored_lines if line in edited_lines or line not in base_lines]
        + [line for line in edited_lines if line not in (*base_lines, *stored_lines)]
    ).strip()
