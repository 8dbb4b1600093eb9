"""Selects which of an owner's attempts are graded, and computes their lateness."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from grader.common.errors import UserError
from grader.common.sources import is_source_file
from grader.gradebook.model.events import AttemptOverride
from grader.gradebook.model.owners import OwnerResolver, SubmissionOwner
from grader.gradebook.model.policy import Policy
from grader.gradebook.model.revisions import (
    RevisionHistory,
    SubmissionRevision,
    build_revision_history,
)
from grader.gradebook.model.submission_files import (
    SubmissionFiles,
    has_code,
    merge_revision_files,
    select_latest_files,
)
from grader.gradebook.timestamps import Timestamp


@dataclass
class AttemptSelection:
    """One owner's revisions, the subset that is graded, and the lateness of that subset."""

    revisions: list[SubmissionRevision]
    selected_revisions: list[SubmissionRevision]
    submission_files: SubmissionFiles
    is_overridden: bool  # an AttemptOverride determined the selection
    submission_time: Timestamp | None = None
    late_day_count: int = 0
    blocking_issues: list[str] = field(default_factory=list)
    # The source files that only earlier, unselected attempts contain.
    omitted_code_files: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _LateDayRange:
    """The lower and upper bounds on the number of days that a revision is late."""

    min_day_count: int
    max_day_count: int


_UNBOUNDED_DAY_COUNT = 10**6


def format_attempts_hint(owner: SubmissionOwner) -> str:
    return f"To say what counts, see `grader attempts RESULTS {shlex.quote(owner.id)}`."


def _find_unparsed_extension(owner: SubmissionOwner) -> str:
    """Return the text of an extension date of `owner` that could not be parsed, or ""."""
    entries = (entry for member in owner.members for _, entry in reversed(member.roster_entries))
    return next(filter(None, (entry.unparsed_extension for entry in entries)), "")


def _find_changed_unparsed_time(owner: SubmissionOwner) -> str:
    """Return an unparsed submission time that changed after the last batch of `owner`, or ""."""
    last_batch = max((attempt.batch for attempt in owner.attempts), default=0)
    for member in owner.members:
        rows = [(sheet, entry) for sheet, entry in member.roster_entries if entry.has_uploaded]
        earlier_times = [
            entry.unparsed_time for sheet, entry in rows if sheet.start_event_number <= last_batch
        ]
        if earlier_times and (time := rows[-1][1].unparsed_time) and time not in earlier_times:
            return time
    return ""


class AttemptSelector:
    """Builds each owner's `AttemptSelection` from the policy and the overrides made by staff."""

    def __init__(
        self, resolver: OwnerResolver, policy: Policy, overrides: Sequence[AttemptOverride]
    ) -> None:
        self._owner_resolver, self._policy = resolver, policy
        self._extension_by_owner = self._map_times_to_owners("extensions", policy.extensions)
        self._submission_time_by_owner = self._map_times_to_owners("submitted", policy.submitted)
        self._override_by_owner: dict[SubmissionOwner | None, AttemptOverride] = {}
        for override in overrides:
            owner_match = resolver.find_owner_at_event(override.owner, override.number)
            owner = (
                resolver.find_attempt_owner(override.candidate_attempts[-1])
                if override.candidate_attempts
                else owner_match and owner_match[0]
            )
            self._override_by_owner[owner] = override

    def select_attempts(self, owner: SubmissionOwner) -> AttemptSelection:
        history = build_revision_history(owner, self._policy.timezone)
        revisions, override = history.revisions, self._get_override_revisions(owner, history)
        if (policy_time := self._submission_time_by_owner.get(owner)) and revisions:
            undated_revisions = [
                revision
                for revision in override or ()
                if not revision.time and revision.is_marked_late is not False
            ]
            (undated_revisions or revisions)[-1].time = policy_time
        candidates = revisions
        if not self._policy.accept_late:
            candidates = [
                revision
                for revision in revisions
                if not self._compute_late_day_range(owner, revision).min_day_count
            ] or revisions
        submission = (
            select_latest_files(candidates) if override is None else merge_revision_files(override)
        )
        used_numbers = {
            attempt.number
            for attempt in (submission.primary_attempt, *submission.attempt_by_file.values())
            if attempt
        }
        selected_revisions = (
            [revision for revision in candidates if revision.attempt.number in used_numbers]
            if override is None
            else override
        )
        selection = AttemptSelection(
            revisions, selected_revisions, submission, is_overridden=override is not None
        )
        if selected_revisions:
            self._apply_lateness(owner, selection)
        if override is None:
            selection.blocking_issues += [
                f"{issue} {format_attempts_hint(owner)}"
                for issue in self._iter_selection_issues(owner, history, candidates)
            ]
            source_files = {
                name
                for revision in candidates
                for name in revision.attempt.files
                if is_source_file(name)
            }
            selection.omitted_code_files = sorted(source_files - submission.attempt_by_file.keys())
        return selection

    def _map_times_to_owners(
        self, table_name: str, time_by_id: dict[str, Timestamp]
    ) -> dict[SubmissionOwner, Timestamp]:
        """Return `time_by_id` keyed by owner. A team gets the latest time of its members.

        Raise UserError for an unknown id, so that a typo cannot silently drop an extension.
        """
        time_by_owner: dict[SubmissionOwner, Timestamp] = {}
        for id, time in time_by_id.items():
            if owner_match := self._owner_resolver.find_owner(id):
                time_by_owner[owner_match[0]] = self._policy.select_latest_timestamp(
                    [time, time_by_owner.get(owner_match[0], time)]
                )
            elif not (
                self._owner_resolver.is_submitter_excluded(id)
                or self._owner_resolver.student_registry.find_group_by_name(id)
            ):
                raise UserError(
                    f"policy.toml: {table_name}: no student, or more than one, has the id {id!r}"
                )
        return time_by_owner

    def _get_override_revisions(
        self, owner: SubmissionOwner, history: RevisionHistory
    ) -> list[SubmissionRevision] | None:
        """Return the revisions that staff selected for `owner`, or None if no override applies.

        An override expires when new code arrives, or when a later sheet or download indicates
        another submission. A later revision without code, such as a PDF, is added to the selection.
        """
        override = self._override_by_owner.get(owner)
        if override is None or override.attempts is None:
            return None
        attempt_by_number = self._owner_resolver.attempt_by_number
        known_digests = {
            attempt_by_number[number].content_digest for number in override.candidate_attempts
        }
        new_revisions = [
            revision
            for revision in history.revisions
            if revision.first_attempt.content_digest not in known_digests
            or revision.first_attempt.number > override.number
        ]
        sheet = history.missing_upload[0] if history.missing_upload else None
        if any(
            event.number > override.number for event in (history.reverted_attempt, sheet) if event
        ) or any(has_code(revision.attempt) for revision in new_revisions):
            return None
        revision_by_digest = {
            revision.attempt.content_digest: revision for revision in history.revisions
        }
        revision_by_number = {
            attempt.number: revision
            for revision in history.revisions
            for attempt in (revision.first_attempt, revision.attempt)
        }
        selected_revisions = [
            revision_by_number.get(number)
            or revision_by_digest.get(attempt_by_number[number].content_digest)
            for number in override.attempts
        ]
        return (
            None
            if None in selected_revisions
            else [
                revision
                for revision in history.revisions
                if revision in selected_revisions or revision in new_revisions
            ]
        )

    def _compute_deadline(self, owner: SubmissionOwner) -> Timestamp | None:
        """Return the deadline of `owner`. An extension in the policy overrides one from the LMS."""
        if policy_extension := self._extension_by_owner.get(owner):
            return policy_extension
        lms_extensions = [
            entry.extension for member in owner.members for _, entry in member.roster_entries
        ]
        deadlines = [time for time in (self._policy.deadline, *lms_extensions) if time]
        return self._policy.select_latest_timestamp(deadlines) if self._policy.deadline else None

    def _compute_late_day_range(
        self, owner: SubmissionOwner, revision: SubmissionRevision
    ) -> _LateDayRange:
        deadline, time = self._compute_deadline(owner), revision.time
        if deadline is None or (time is None and revision.is_marked_late is False):
            return _LateDayRange(0, 0)
        is_extended = owner in self._extension_by_owner
        if time is None:
            return _LateDayRange(
                int(bool(revision.is_marked_late) and not is_extended), _UNBOUNDED_DAY_COUNT
            )
        min_day_count, max_day_count = self._policy.count_late_days(deadline, time)
        is_deadline_unknown = not is_extended and _find_unparsed_extension(owner)
        return _LateDayRange(0 if is_deadline_unknown else min_day_count, max_day_count)

    def _apply_lateness(self, owner: SubmissionOwner, selection: AttemptSelection) -> None:
        """Set the lateness of `selection` to the maximum over its selected revisions.

        Add a blocking issue if the lower and upper bounds on lateness give different penalties.
        """
        late_ranges = [
            (self._compute_late_day_range(owner, revision), revision)
            for revision in selection.selected_revisions
        ]
        selection.late_day_count = max(late_range.min_day_count for late_range, _ in late_ranges)
        max_range, revision = max(reversed(late_ranges), key=lambda pair: pair[0].max_day_count)
        selection.submission_time = selection.selected_revisions[-1].time
        if self._policy.compute_penalty_fraction(
            selection.late_day_count
        ) == self._policy.compute_penalty_fraction(max_range.max_day_count):
            return
        if owner not in self._extension_by_owner and (extension := _find_unparsed_extension(owner)):
            issue = (
                f"The sheet has an extension until {extension!r}: give that date under "
                "[extensions] in policy.toml."
            )
        elif revision is not selection.selected_revisions[-1]:
            issue = (
                f"It is not known when attempt {revision.attempt.number} came in. "
                f"{format_attempts_hint(owner)}"
            )
        elif revision.time and not revision.time.is_date_only:
            issue = (
                f"The submission time {revision.time} is ambiguous because of a daylight saving "
                "transition: give it with its UTC offset under [submitted] in policy.toml."
            )
        elif revision.time:
            issue = (
                f"It came in on {revision.time}, and the hour matters: give it under [submitted] "
                "in policy.toml."
            )
        else:
            issue = "It is not known when this came in: say so under [submitted] in policy.toml."
            entries = [entry for member in owner.members for _, entry in member.roster_entries[-1:]]
            if unparsed_times := [entry.unparsed_time for entry in entries if entry.unparsed_time]:
                issue += f" The sheet's time {unparsed_times[0]!r} cannot be read."
            elif revision.attempt.layout == "d2l":
                directory_name = revision.attempt.feedback_path.rpartition("/")[0]
                issue += f" The time in {directory_name!r} cannot be read."
        selection.blocking_issues.append(issue)

    def _iter_selection_issues(
        self,
        owner: SubmissionOwner,
        history: RevisionHistory,
        candidates: Sequence[SubmissionRevision],
    ) -> Iterator[str]:
        """Yield each reason why the automatic selection from `candidates` needs confirmation."""
        if history.missing_upload:
            time_clause = f" on {time}" if (time := history.missing_upload[1]) else ""
            yield (
                f"The sheet says that they handed in{time_clause}, but no download holds that "
                "work. Batch a newer one."
            )
        if unparsed_time := _find_changed_unparsed_time(owner):
            yield (
                f"The sheet's time has changed to {unparsed_time!r}, which cannot be read. If that "
                "is newer work, batch a newer download."
            )
        if history.reverted_attempt:
            yield "A later download holds work of theirs that an earlier one had replaced."
        draft_status = next(filter(None, (member.draft_status for member in owner.members)), None)
        if draft_status and candidates and not self._policy.accept_drafts:
            yield (
                f'Moodle has this as "{draft_status}". To grade all such work, put '
                "`accept_drafts = true` in policy.toml."
            )
        possibly_late_batches = {
            revision.first_attempt.batch
            for revision in history.revisions
            if revision.is_marked_late is not False
        }
        if owner in self._submission_time_by_owner and len(possibly_late_batches) > 1:
            yield "They have several attempts, so check that the time in policy.toml is the last one's."
        if not self._policy.can_compare_timestamps(
            [revision.time for revision in history.revisions if revision.time]
        ):
            yield (
                "Only some of their attempts' times have a UTC offset. To order them, set "
                "`timezone` in policy.toml."
            )
        for name in self._owner_resolver.find_similar_teams(owner):
            yield (
                f"Their group's name resembles {name!r}, which has other work. If that is the same "
                "team, give a sheet that spells it one way."
            )
        yield from self._iter_revision_conflicts(
            owner, [revision for revision in candidates if has_code(revision.attempt)]
        )

    def _iter_revision_conflicts(
        self, owner: SubmissionOwner, code_revisions: Sequence[SubmissionRevision]
    ) -> Iterator[str]:
        """Yield an issue if the last of `code_revisions` may not supersede one that differs."""
        if not code_revisions:
            return
        latest, is_team_attempt = code_revisions[-1], self._owner_resolver.is_team_attempt
        differing_revisions = [
            revision
            for revision in code_revisions
            if revision.attempt.content_digest != latest.attempt.content_digest
        ]
        revision_by_submitter_id = {
            revision.attempt.submitter_id: revision
            for revision in code_revisions
            if not is_team_attempt(revision.attempt)
        }
        if owner.is_team and not is_team_attempt(latest.attempt):
            for submitter_id, revision in revision_by_submitter_id.items():
                if revision in differing_revisions:
                    yield (
                        f"There is different work under {submitter_id} and "
                        f"{latest.attempt.submitter_id}. If the roster's groups are not teams, "
                        "put `group_work = false` in policy.toml."
                    )
                    return
        for revision in differing_revisions:
            if revision.is_simultaneous_with(latest):
                submitter_ids = " and ".join(
                    dict.fromkeys([revision.attempt.submitter_id, latest.attempt.submitter_id])
                )
                yield f"One download holds two different attempts, under {submitter_ids}."
                return
