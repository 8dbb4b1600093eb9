"""Staff commands that resolve blocking issues by appending events. Later events take precedence."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from grader.common.errors import UserError
from grader.gradebook.model.events import (
    Attempt,
    AttemptOverride,
    BatchWithdrawal,
    OwnerOverride,
    PartMove,
    TeamDeparture,
)
from grader.gradebook.model.gradebook import Gradebook
from grader.gradebook.model.owners import SubmissionOwner
from grader.gradebook.model.students import Student
from grader.gradebook.sheets.ids import normalize_id
from grader.gradebook.storage.results_directory import read_rubric_version
from grader.gradebook.store import ResultsStore


def resolve_owner(gradebook: Gradebook, name: str) -> SubmissionOwner:
    """Return the owner that `name` denotes. Raise UserError if there are none or several."""
    if owner_match := gradebook.owner_resolver.find_owner(name):
        return owner_match[0]
    raise _create_unknown_owner_error(name)


def _create_unknown_owner_error(name: str) -> UserError:
    return UserError(
        f"No student or team, or more than one, has the id {name!r}. See `grader attempts RESULTS`."
    )


def assign_submission(
    store: ResultsStore, submitter_id: str, students: Sequence[str], attempt_number: int | None
) -> str:
    """Assign the attempts of `submitter_id` to `students`, and return a confirmation message.

    If `students` is empty, exclude the attempts, or remove a team member from their team.
    `attempt_number` restricts the change to one attempt.
    """
    with store.lock_gradebook() as gradebook:
        owner, member = gradebook.owner_resolver.find_owner(submitter_id) or (None, None)
        if owner and owner.is_team and member and not students and attempt_number is None:
            return _remove_team_member(store, owner, member)
        attempts = _find_attempts_to_assign(
            gradebook, submitter_id, attempt_number, is_exclusion=not students
        )
        student_ids = list(
            dict.fromkeys(id for name in students for id in _resolve_student_ids(gradebook, name))
        )
        store.event_log.append_events(
            OwnerOverride(
                submitter_id=submitter_id,
                attempts=[attempt.number for attempt in attempts],
                students=student_ids,
            )
        )
    description = ", ".join(f"attempt {attempt.number}" for attempt in attempts) or "its marks"
    if not student_ids:
        return (
            f"Set aside {submitter_id} ({description}). Nothing was deleted: `grader assign` can "
            "bring it back."
        )
    return (
        f"{submitter_id} ({description}) now belongs to {', '.join(student_ids)}, and its marks "
        "follow."
    )


def _remove_team_member(store: ResultsStore, team: SubmissionOwner, member: Student) -> str:
    """Remove `member` from `team`, and exclude their attempts that duplicate a teammate's."""
    member_attempts = [attempt for attempt in team.attempts if attempt.submitter_id in member.ids]
    teammate_digests = {
        attempt.content_digest for attempt in team.attempts if attempt not in member_attempts
    }
    duplicate_numbers = [
        attempt.number for attempt in member_attempts if attempt.content_digest in teammate_digests
    ]
    store.event_log.append_events(
        TeamDeparture(student=member.latest_id),
        OwnerOverride(submitter_id=member.latest_id, attempts=duplicate_numbers, students=[]),
    )
    return (
        f"{member.id} has left {team.id}, which keeps its work. To undo that, assign the work to "
        "all its members."
    )


def _find_attempts_to_assign(
    gradebook: Gradebook, submitter_id: str, attempt_number: int | None, is_exclusion: bool
) -> list[Attempt]:
    """Return the attempts of `submitter_id` to reassign, including previously excluded ones."""
    resolver, normalized_id = gradebook.owner_resolver, normalize_id(submitter_id)
    excluded_attempts = [
        attempt
        for attempt in resolver.excluded_attempts
        if normalized_id in (normalize_id(attempt.submitter_id), normalize_id(attempt.name))
    ]
    owner, _ = resolver.find_owner(submitter_id) or (None, None)
    if not owner and not excluded_attempts:
        if submitter_id in gradebook.marks.unmatched_count_by_student or (
            resolver.is_submitter_excluded(submitter_id)
        ):
            return []  # `submitter_id` has marks but no attempts.
        raise _create_unknown_owner_error(submitter_id)
    owner_attempts = owner.attempts if owner else []
    if attempt_number is not None:
        if attempts := [
            attempt
            for attempt in (*owner_attempts, *excluded_attempts)
            if attempt.number == attempt_number
        ]:
            return attempts
        raise UserError(
            f"{submitter_id} has no attempt {attempt_number}. "
            f"See `grader attempts RESULTS {shlex.quote(submitter_id)}`."
        )
    if is_exclusion and owner and owner.id == submitter_id:
        return owner_attempts
    attempts = (
        [
            attempt
            for attempt in owner_attempts
            if normalize_id(attempt.submitter_id) == normalized_id
        ]
        or excluded_attempts
        or owner_attempts
    )
    if not attempts and not is_exclusion:
        raise UserError(
            f"{submitter_id} has no work to give. Name the work first, and then the student."
        )
    # Unmatched files with the same name in different downloads may belong to different students,
    # so each must be assigned separately.
    return (
        [attempt for attempt in attempts if attempt.submitter_key == attempts[-1].submitter_key]
        if owner and owner.unmatched_reason
        else attempts
    )


def _resolve_student_ids(gradebook: Gradebook, name: str) -> list[str]:
    """Return the ids of the student or team `name`. Without a roster, `name` may be a new id."""
    owner, student = gradebook.owner_resolver.find_owner(name) or (None, None)
    if owner and not owner.unmatched_reason:
        return [student.latest_id] if student else [member.latest_id for member in owner.members]
    if gradebook.owner_resolver.student_registry.has_roster:
        if members := gradebook.owner_resolver.student_registry.find_group_by_name(name):
            return [member.latest_id for member in members]
        raise UserError(
            f"No student on the roster, or more than one, has the id {name!r}. If they are new to "
            "the class, give `grader batch` a newer --roster."
        )
    return [name]


def override_graded_attempts(
    store: ResultsStore, name: str, attempt_numbers: Sequence[int] | None
) -> None:
    """Select `attempt_numbers` for the owner `name`. None restores selection by the policy."""
    with store.lock_gradebook() as gradebook:
        owner = resolve_owner(gradebook, name)
        valid_numbers = [
            revision.attempt.number for revision in gradebook.get_attempt_selection(owner).revisions
        ]
        if invalid_numbers := set(attempt_numbers or ()) - set(valid_numbers):
            choices = ", ".join(map(str, valid_numbers)) or "none"
            raise UserError(
                f"{owner.id} has no attempt {invalid_numbers.pop()}. Theirs are: {choices}"
            )
        store.event_log.append_events(
            AttemptOverride(
                owner=owner.members[0].latest_id,
                candidate_attempts=[attempt.number for attempt in owner.attempts],
                attempts=None if attempt_numbers is None else list(attempt_numbers),
            )
        )


def withdraw_batch(store: ResultsStore, download: Path) -> str:
    """Withdraw the last batch that imported an attempt from `download`, and return a message."""
    with store.event_log.lock:
        attempts = store.event_log.read_events().list_attempts()
        batches = [
            attempt.batch for attempt in attempts if attempt.download == str(download.resolve())
        ]
        if not batches:
            choices = ", ".join(sorted({attempt.download for attempt in attempts} - {""})) or "none"
            raise UserError(f"Nothing here came from {download}. The downloads are: {choices}")
        store.event_log.append_events(BatchWithdrawal(batch=batches[-1]))
    return f"Withdrew the last batch of {download}: its attempts, and any sheet that came with it."


def move_part_marks(store: ResultsStore, old_id: str, new_id: str | None) -> str:
    """Transfer the marks of the part `old_id` to `new_id`, and return a confirmation message.

    `new_id=None` discards the marks. Equal ids declare that the changed items were only reworded.
    """
    with store.lock_gradebook() as gradebook:
        part_ids = [part.id for part in gradebook.rubric.parts]
        if new_id is not None and new_id not in part_ids:
            raise UserError(f"The rubric has no part {new_id!r}. It has: {', '.join(part_ids)}")
        if old_id != new_id and old_id in part_ids:
            raise UserError(f"The rubric still has {old_id}. Rename or remove it there first.")
        if (
            old_id != new_id
            and old_id not in gradebook.marks.orphaned_count_by_part
            and old_id not in gradebook.marks.discarded_part_ids
        ):
            choices = ", ".join(gradebook.marks.orphaned_count_by_part) or "none"
            raise UserError(
                f"No marks wait under {old_id!r}. The parts that have such marks are: {choices}"
            )
        if old_id == new_id and not gradebook.marks.can_accept_rewording(old_id):
            raise UserError(
                f"No mark in {old_id} waits for a rewording that can be paired with its items. "
                "Review any marks that wait with `grader mark RESULTS`."
            )
        store.event_log.append_events(PartMove(old_part_id=old_id, new_part_id=new_id))
    if new_id is None:
        return (
            f"The marks for {old_id} no longer count. They are kept, and `grader move` can still "
            "move them."
        )
    if old_id == new_id:
        return f"The ticks in {old_id} follow its reworded items."
    return f"The marks for {old_id} now count for {new_id}."


def set_local_rubric(store: ResultsStore, should_revert: bool) -> str:
    """Activate a copy of the rubric in the results directory, and return a confirmation message.

    Staff can then edit the rubric without changing an installed file. If `should_revert`,
    reactivate the assignment's rubric instead.
    """
    local_file = store.directory.rubric_file
    with store.lock_gradebook() as gradebook:
        assignment_file = gradebook.batch.rubric_file
        if should_revert:
            store.record_rubric_version(read_rubric_version(assignment_file))
            return f"The rubric is {assignment_file} again, and {local_file} no longer counts."
        store.save_local_rubric(gradebook.rubric_version.rubric, store.read_rubric_text(gradebook))
    return (
        f"Edit {local_file}, then run `grader report RESULTS`. It now counts in place of the "
        "assignment's."
    )
