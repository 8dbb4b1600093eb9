"""Deduplicates one owner's attempts into revisions, orders them and assigns submission times.

Downloads overlap and may be imported in any order. Some contain no submission times. For those, a
sheet supplies one time per student, which applies to the newest revision as of the sheet's import.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo

from grader.gradebook.model.events import Attempt, RosterEvent
from grader.gradebook.model.owners import SubmissionOwner
from grader.gradebook.timestamps import Timestamp


@dataclass(eq=False)
class SubmissionRevision:
    """One version of an owner's files, which may occur as an attempt in several downloads."""

    attempt: Attempt  # the latest occurrence, which has the latest file names
    first_attempt: Attempt  # the first occurrence of the same files
    time: Timestamp | None
    is_marked_late: bool | None

    def is_simultaneous_with(self, other: SubmissionRevision) -> bool:
        """Return whether `other` has the same submission time and the same first batch."""
        return (self.first_attempt.batch, self.time) == (other.first_attempt.batch, other.time)


@dataclass
class RevisionHistory:
    revisions: list[SubmissionRevision] = field(default_factory=list)  # oldest first
    # An attempt in a later download that repeats files that had been superseded.
    reverted_attempt: Attempt | None = None
    # A sheet that reports a submission newer than every revision, and the reported time.
    missing_upload: tuple[RosterEvent, Timestamp | None] | None = None


def build_revision_history(owner: SubmissionOwner, zone: tzinfo | None) -> RevisionHistory:
    history = RevisionHistory()
    latest_attempt_by_submitter: dict[str, Attempt] = {}
    dated_revisions: dict[tuple[str, Timestamp], SubmissionRevision] = {}
    for index, attempt in enumerate(owner.attempts):
        earlier_attempts = [
            other for other in owner.attempts[:index] if other.submitter_id == attempt.submitter_id
        ]
        previous = latest_attempt_by_submitter.get(attempt.submitter_id)
        if attempt.time and (revision := dated_revisions.get((attempt.submitter_id, attempt.time))):
            revision.attempt = attempt
        elif (
            previous
            and not attempt.time
            and (previous.digest, previous.upload) == (attempt.digest, attempt.upload)
        ):
            revision = next(other for other in history.revisions if other.attempt is previous)
            # Granting an extension in the LMS clears the late flag in later downloads.
            revision.attempt, revision.is_marked_late = attempt, attempt.marked_late
        elif _is_reverted_attempt(attempt, earlier_attempts) and all(
            other.download != attempt.download for other in earlier_attempts
        ):
            history.reverted_attempt = attempt
            continue
        else:
            history.revisions.append(
                SubmissionRevision(attempt, attempt, attempt.time, attempt.marked_late)
            )
            history.reverted_attempt = (
                attempt if _is_reverted_attempt(attempt, earlier_attempts) else None
            )
            if attempt.time:
                dated_revisions[attempt.submitter_id, attempt.time] = history.revisions[-1]
        latest_attempt_by_submitter[attempt.submitter_id] = attempt
    _sort_ranked_revisions(history.revisions, lambda revision: revision.attempt.upload)
    history.revisions = list(_deduplicate_revisions(history.revisions, is_sorted_by_time=False))
    _apply_sheet_timestamps(history, owner, zone)
    _sort_ranked_revisions(
        history.revisions,
        lambda revision: revision.time.compute_epoch_seconds(zone) if revision.time else 0,
    )
    history.revisions = list(_deduplicate_revisions(history.revisions, is_sorted_by_time=True))
    return history


def _is_reverted_attempt(attempt: Attempt, earlier_attempts: Sequence[Attempt]) -> bool:
    """Return whether `attempt` repeats one of `earlier_attempts` without a time or upload number.

    Either the student resubmitted old files, or an old download was imported again.
    """
    is_ordered = attempt.time or attempt.upload
    return not is_ordered and any(other.digest == attempt.digest for other in earlier_attempts)


def _sort_ranked_revisions(
    revisions: list[SubmissionRevision], get_rank: Callable[[SubmissionRevision], float]
) -> None:
    """Sort `revisions` in place by `get_rank`. A revision of rank 0 keeps its index."""
    indexes = [index for index, revision in enumerate(revisions) if get_rank(revision)]
    for index, revision in zip(
        indexes, sorted(filter(get_rank, revisions), key=get_rank), strict=True
    ):
        revisions[index] = revision


def _deduplicate_revisions(
    revisions: Sequence[SubmissionRevision], is_sorted_by_time: bool
) -> Iterator[SubmissionRevision]:
    """Yield `revisions`, merging each run with equal file contents into its first revision.

    Resubmitting or renaming the same files therefore does not change their submission time.
    """
    previous: SubmissionRevision | None = None
    for revision in revisions:
        if (
            previous
            and (is_sorted_by_time or revision.time is None)
            and previous.attempt.content_digest == revision.attempt.content_digest
        ):
            previous.attempt = max(
                previous.attempt, revision.attempt, key=lambda attempt: attempt.number
            )
            previous.time = previous.time or revision.time
        else:
            previous = revision
            yield revision


def _apply_sheet_timestamps(
    history: RevisionHistory, owner: SubmissionOwner, zone: tzinfo | None
) -> None:
    """Assign the sheets' times to the undated revisions of `history`, and set `missing_upload`.

    A sheet that repeats an earlier time is stale, so that time is not assigned to a new revision.
    """
    undated_revisions = [revision for revision in history.revisions if revision.time is None]
    change_by_batch = dict(_iter_timestamp_changes(owner, zone))
    newest: SubmissionRevision | None = None
    for batch in sorted(
        {*change_by_batch, *(revision.first_attempt.batch for revision in undated_revisions)}
    ):
        new_revisions = [
            revision for revision in undated_revisions if revision.first_attempt.batch == batch
        ]
        change = change_by_batch.get(batch)
        if history.missing_upload and history.missing_upload[0].system == "plain" and newest:
            newest.time = history.missing_upload[1] if change or not new_revisions else newest.time
            history.missing_upload = None
        change = change or history.missing_upload
        for revision in new_revisions:
            revision.time, newest = change[1] if change else None, revision
        history.missing_upload = None if new_revisions else change
        if (
            change
            and not new_revisions
            and newest
            and (newest.time is None or _has_previous_draft(owner, change[0]))
        ):
            newest.time, history.missing_upload = change[1], None
    if history.missing_upload and history.revisions:
        sheet, time = history.missing_upload
        known_times = [
            revision.time.compute_epoch_seconds(zone)
            for revision in history.revisions
            if revision.time
        ]
        # A new time is a correction in a staff-maintained sheet, and a new upload in an LMS sheet.
        if sheet.system == "plain" and newest:
            newest.time = time
        if (
            sheet.system == "plain"
            or not time
            or time.compute_epoch_seconds(zone) <= max(known_times, default=0)
        ):
            history.missing_upload = None


def _iter_timestamp_changes(
    owner: SubmissionOwner, zone: tzinfo | None
) -> Iterator[tuple[int, tuple[RosterEvent, Timestamp | None]]]:
    """Yield (start event number, (sheet, time)) for each sheet that changes the time of `owner`."""
    times_by_sheet: dict[int, tuple[RosterEvent, list[Timestamp]]] = {}
    for sheet, entry in (row for member in owner.members for row in member.roster_entries):
        if entry.has_uploaded:
            times_by_sheet.setdefault(sheet.number, (sheet, []))[1].extend(
                filter(None, [entry.time])
            )
    seen_instants: list[tuple[float, bool] | None] = []
    for sheet, timestamps in (times_by_sheet[number] for number in sorted(times_by_sheet)):
        time = max(
            timestamps, key=lambda timestamp: timestamp.compute_epoch_seconds(zone), default=None
        )
        instant = (time.compute_epoch_seconds(zone), time.is_date_only) if time else None
        if instant not in (seen_instants[-1:] if sheet.system == "plain" else seen_instants):
            seen_instants.append(instant)
            yield sheet.start_event_number, (sheet, time)


def _has_previous_draft(owner: SubmissionOwner, sheet: RosterEvent) -> bool:
    """Return whether the last sheet before `sheet` lists the submission of `owner` as a draft.

    Submitting a draft changes its time but not its files.
    """
    earlier_entries = [
        entry
        for other_sheet, entry in owner.members[0].roster_entries
        if other_sheet.number < sheet.number
    ]
    return bool(earlier_entries and earlier_entries[-1].draft_status)
