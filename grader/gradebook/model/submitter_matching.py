"""Matches each attempt to students, by an `OwnerOverride` or else by its submitter id and name."""

from collections.abc import Sequence
from dataclasses import dataclass

from grader.gradebook.model.events import Attempt, EventHistory, OwnerOverride
from grader.gradebook.model.name_matching import (
    NameIndex,
    are_names_compatible,
    is_concatenated_name,
    is_same_name,
)
from grader.gradebook.model.students import Student, StudentRegistry
from grader.gradebook.sheets.ids import CANVAS_ID_SEPARATOR
from grader.gradebook.sheets.table import normalize_name

# In these layouts the submitter id is either a student id or a team name.
_LAYOUTS_WITHOUT_NAMES = ("plain", "blackboard")
_UNKNOWN_ID_MESSAGE = "This id is not on the roster."
_UNKNOWN_NAME_MESSAGE = "No student on the roster, or more than one, has this name."
_UNKNOWN_TEAM_MESSAGE = (
    "This looks like a team's work, and its members are not known. Give the batch a sheet with a "
    "Group column as --groups, or if it is no team's, put `group_work = false` in policy.toml."
)


@dataclass(frozen=True)
class SubmitterMatch:
    students: Sequence[Student] = ()  # empty for an excluded or unmatched attempt
    is_override: bool = False
    is_team_attempt: bool = False  # submitted for a whole team, not for one member
    unmatched_reason: str = ""


class SubmitterMatcher:
    """Computes `match_by_attempt`, the `SubmitterMatch` of each attempt that is not withdrawn."""

    def __init__(self, events: EventHistory, registry: StudentRegistry) -> None:
        self._student_registry = registry
        attempts = events.list_attempts()
        attempt_by_number = {attempt.number: attempt for attempt in events.list_events(Attempt)}
        self._override_by_submitter_key = {
            attempt_by_number[number].submitter_key: override
            for override in events.list_events(OwnerOverride)
            for number in override.attempts
        }
        self._student_by_brightspace_id = self._match_brightspace_names(attempts)
        # Moodle's blind marking gives all submitters one name, which must not be read as a team's.
        moodle_submitters = {
            (attempt.submitter_id, attempt.name)
            for attempt in attempts
            if attempt.layout == "moodle"
        }
        is_blind = len(moodle_submitters) > 1 and len({name for _, name in moodle_submitters}) == 1
        self._anonymous_name = next(iter(moodle_submitters))[1] if is_blind else None
        self._first_batch_by_submission: dict[tuple[str, str], int] = {}
        self.match_by_attempt = {
            attempt.number: self._match_attempt(attempt) for attempt in attempts
        }

    def _match_brightspace_names(self, attempts: Sequence[Attempt]) -> dict[str, Student]:
        """Map the Brightspace ids in `attempts` to students by name, keeping one-to-one matches."""
        name_by_id = {
            attempt.submitter_id: attempt.name
            for attempt in attempts
            if attempt.layout == "d2l"
            and attempt.submitter_key not in self._override_by_submitter_key
        }
        name_index = NameIndex(
            (student.name, student.ids, student)
            for student in (self._student_registry.students if name_by_id else ())
        )
        ids_by_student: dict[Student | None, list[str]] = {}
        for submitter_id, name in name_by_id.items():
            ids_by_student.setdefault(name_index.find_by_name(name), []).append(submitter_id)
        return {
            ids[0]: student for student, ids in ids_by_student.items() if student and len(ids) == 1
        }

    def _match_attempt(self, attempt: Attempt) -> SubmitterMatch:
        registry, submitter_id, name = self._student_registry, attempt.submitter_id, attempt.name
        if override := self._override_by_submitter_key.get(attempt.submitter_key):
            if override.review_reason:
                return SubmitterMatch(unmatched_reason=override.review_reason)
            students = [
                registry.get_or_create_student(id, override.number) for id in override.students
            ]
            return SubmitterMatch(students, is_override=True, is_team_attempt=len(students) > 1)
        batch = self._first_batch_by_submission.setdefault(
            (submitter_id, attempt.content_digest), attempt.batch
        )
        layout = attempt.layout
        if layout == "canvas" and len(ids := submitter_id.split(CANVAS_ID_SEPARATOR)) > 1:
            listed_ids = [
                id
                for id in ids
                if (candidate := registry.find_student(id, batch, layout))
                and candidate.roster_entries
            ]
            if len(listed_ids) != 1:
                return SubmitterMatch(
                    unmatched_reason=f"The Canvas id in its file name can be {' or '.join(ids)}."
                )
            [submitter_id] = listed_ids
        is_matched_by_name = layout == "d2l"  # No sheet contains Brightspace's submitter ids.
        student = (
            self._student_by_brightspace_id.get(submitter_id)
            if is_matched_by_name
            else registry.find_student(submitter_id, batch, layout)
        )
        team = self._find_team(attempt, student)
        if team and student and student not in team:
            if self._has_identity_conflict(attempt, student, team, batch):
                return SubmitterMatch(
                    unmatched_reason=f"Its name matches both the student {student.latest_id} "
                    f"and the team {team[0].group}."
                )
        elif student and layout in _LAYOUTS_WITHOUT_NAMES:
            team = None
        if team:
            return SubmitterMatch(team, is_team_attempt=True)
        if student is None and registry.has_roster:
            return SubmitterMatch(
                unmatched_reason=(
                    _UNKNOWN_NAME_MESSAGE if is_matched_by_name else _UNKNOWN_ID_MESSAGE
                )
            )
        student = student or registry.get_or_create_student(submitter_id, batch)
        may_be_team = (
            registry.is_group_work and layout in ("moodle", "canvas") and student.roster_entries
        )
        # A Canvas id is reliable, but Canvas concatenates the words of the name. A Moodle id may
        # equal another student's id by coincidence.
        is_name_match = is_concatenated_name if layout == "canvas" else are_names_compatible
        if may_be_team and name != self._anonymous_name and not is_name_match(name, student.name):
            # A Canvas team upload has one member's id. A Moodle team id may match any student.
            if layout == "canvas" and student.group:
                return self._match_team_at_batch(student, batch, is_team_attempt=True)
            mismatch = f"Its id is that of {student.latest_id}, whose name is {student.name}."
            return SubmitterMatch(
                is_team_attempt=True, unmatched_reason=f"{mismatch} {_UNKNOWN_TEAM_MESSAGE}"
            )
        student.id = student.id or ("" if is_matched_by_name else submitter_id)
        student.name = student.name or name
        return self._match_team_at_batch(student, batch, is_team_attempt=False)

    def _has_identity_conflict(
        self, attempt: Attempt, student: Student, team: list[Student], batch: int
    ) -> bool:
        """Return whether `attempt` matches `team` and `student`, a non-member, equally well."""
        if attempt.layout == "canvas":
            # The submitter id is the uploader's, who may have left the team since the upload.
            return set(team).isdisjoint(
                self._student_registry.list_teammates_at_event(student, batch)
            )
        return attempt.layout in _LAYOUTS_WITHOUT_NAMES or is_same_name(attempt.name, student.name)

    def _find_team(self, attempt: Attempt, student: Student | None) -> list[Student] | None:
        """Return the team that `attempt` names. An LMS's numeric id is never a team name."""
        registry = self._student_registry
        if attempt.layout in _LAYOUTS_WITHOUT_NAMES:
            return registry.find_group_by_name(attempt.submitter_id)
        if attempt.layout != "canvas":
            return registry.find_group_by_name(attempt.name)
        # Canvas removes punctuation, so 1-11 and 11-1 are both 111. Prefer the uploader's group.
        key = normalize_name(attempt.name)
        if not key:
            return None
        if student and normalize_name(student.group) == key:
            return registry.members_by_group.get(student.group)
        keys = {key, key.removeprefix("group"), key.removeprefix("team")} - {""}
        return registry.find_unique_group(lambda group: normalize_name(group) in keys)

    def _match_team_at_batch(
        self, student: Student, batch: int, is_team_attempt: bool
    ) -> SubmitterMatch:
        """Match an attempt by `student`, who may have left the team that they had in `batch`.

        If `student` is a former member, the team keeps the attempt. If `student` has changed group
        without any teammate, the attempt is unmatched.
        """
        teammates = self._student_registry.list_teammates_at_event(student, batch)
        if teammates and self._student_registry.is_former_member(student):
            return SubmitterMatch(
                self._student_registry.find_majority_group(teammates) or teammates,
                is_team_attempt=True,
            )
        if teammates and not (
            student.group and any(teammate.group == student.group for teammate in teammates)
        ):
            return SubmitterMatch(
                unmatched_reason=f"{student.latest_id} handed this in for "
                f"{student.get_group_at_event(batch)}, and is now in {student.group or 'no group'}."
            )
        return SubmitterMatch([student], is_team_attempt=is_team_attempt)
