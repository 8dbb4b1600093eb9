"""Groups students into submission owners. Each owner's submission is graded and marked once."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from grader.gradebook.model.events import Attempt, EventHistory, Mark, OwnerOverride
from grader.gradebook.model.students import Student, StudentRegistry
from grader.gradebook.model.submitter_matching import SubmitterMatcher
from grader.gradebook.sheets.ids import IdIndex
from grader.reports.plain import escape_control_characters


@dataclass(eq=False)
class SubmissionOwner:
    """A student, a team, or a placeholder for the submitter of unmatched attempts."""

    id: str
    members: list[Student]
    attempts: list[Attempt] = field(default_factory=list)
    is_team: bool = False
    unmatched_reason: str = ""  # set only for a placeholder: why no student matches

    @property
    def name(self) -> str:
        if self.is_team:
            return ", ".join(member.name or member.id for member in self.members)
        return self.members[0].name

    @property
    def team_members(self) -> list[Student]:
        """Return the members who can have a score override, which is [] for an individual."""
        return self.members if self.is_team else []


# The result of a lookup by name. The student is None if the name denotes a whole team.
OwnerMatch = tuple[SubmissionOwner, Student | None]


class OwnerResolver:
    """Builds the submission owners from the events, and looks them up by name or by attempt."""

    def __init__(self, events: EventHistory, is_group_work: bool) -> None:
        self.student_registry = registry = StudentRegistry(events, is_group_work)
        self.attempt_by_number = {
            attempt.number: attempt for attempt in events.list_events(Attempt)
        }
        self._match_by_attempt = SubmitterMatcher(events, registry).match_by_attempt
        self._override_by_submitter_id = {
            override.submitter_id: override for override in events.list_events(OwnerOverride)
        }
        self.excluded_attempts = [
            self.attempt_by_number[number]
            for number, match in self._match_by_attempt.items()
            if match.is_override and not match.students
        ]
        self._reserved_ids: set[str] = set()
        self._owner_by_student: dict[Student, SubmissionOwner] = {}
        self._owner_by_attempt: dict[int, SubmissionOwner] = {}
        marked_students = {
            registry.find_student(mark.student, mark.number)
            for mark in events.list_events(Mark)
            if mark.attempt is None and not self.is_submitter_excluded(mark.student)
        }
        self._create_owners(marked_students)
        self._assign_attempts()
        self.owners = sorted(
            {*self._owner_by_student.values(), *self._owner_by_attempt.values()},
            key=lambda owner: owner.id,
        )
        self._owner_by_submitter_key = {
            self.attempt_by_number[number].submitter_key: owner
            for number, owner in self._owner_by_attempt.items()
        }
        self._id_index = IdIndex(self._iter_index_entries())

    def find_owner(self, name: str) -> OwnerMatch | None:
        """Look up `name`, which is a student id, a team name or a submitter id typed by staff."""
        if owner_match := self._id_index.find_by_id(name):
            return owner_match
        override = self._override_by_submitter_id.get(name)
        if override and override.students:
            return self.find_owner_at_event(override.students[0], override.number)
        return None

    def find_owner_at_event(self, name: str, event_number: int) -> OwnerMatch | None:
        """Look up `name` as it was used in the event `event_number`."""
        student = self.student_registry.find_student(name, event_number)
        if student and student in self._owner_by_student:
            return self._owner_by_student[student], student
        return self._id_index.find_by_id(name)

    def find_attempt_owner(self, attempt_number: int) -> SubmissionOwner | None:
        """Return the owner of an attempt. A withdrawn one has an owner only if it is reimported."""
        if attempt_number in self._match_by_attempt:
            return self._owner_by_attempt.get(attempt_number)
        return self._owner_by_submitter_key.get(
            self.attempt_by_number[attempt_number].submitter_key
        )

    def find_similar_teams(self, owner: SubmissionOwner) -> list[str]:
        """Return the names of other groups with attempts that may be a typo of `owner`'s group."""
        return [
            name
            for group in sorted({member.group for member in owner.members})
            for name in self.student_registry.find_similar_groups(group)
            if any(
                (other_owner := self._owner_by_student.get(student))
                and other_owner is not owner
                and other_owner.attempts
                for student in self.student_registry.members_by_group[name]
            )
        ]

    def is_submitter_excluded(self, submitter_id: str) -> bool:
        """Return whether the latest override for `submitter_id` assigns it to no student."""
        return (
            submitter_id in self._override_by_submitter_id
            and not self._override_by_submitter_id[submitter_id].students
        )

    def is_team_attempt(self, attempt: Attempt) -> bool:
        return self._match_by_attempt[attempt.number].is_team_attempt

    def _reserve_unique_id(self, *names: str) -> str:
        """Reserve and return the first unused of `names`, or else `names[0]` with a number added.

        Control characters are escaped.
        """
        names = tuple(map(escape_control_characters, names))
        candidates = (*names, *(f"{names[0]} ({n})" for n in range(2, 100)))
        unique_id = next(name for name in candidates if name not in self._reserved_ids)
        self._reserved_ids.add(unique_id)
        return unique_id

    def _iter_teams(self) -> Iterator[Sequence[Student]]:
        """Yield candidate teams by precedence: overrides, sheet groups, shared Canvas uploads."""
        yield from (
            match.students
            for match in reversed(self._match_by_attempt.values())
            if match.is_override and match.is_team_attempt
        )
        yield from self.student_registry.members_by_group.values()
        students_by_upload: dict[tuple[int, str], list[Student]] = {}
        for number, match in self._match_by_attempt.items():
            attempt = self.attempt_by_number[number]
            if attempt.upload and self.student_registry.is_group_work:
                students_by_upload.setdefault((attempt.upload, attempt.content_digest), []).extend(
                    match.students
                )
        yield from (team for team in reversed(students_by_upload.values()) if len(set(team)) > 1)

    def _create_owners(self, marked_students: set[Student | None]) -> None:
        """Create an owner for each team with an attempt, then for each remaining student.

        A student gets an owner if they are enrolled, have an attempt or are in `marked_students`.
        The members of a team without attempts become individuals with missing submissions.
        """
        registry, submitters = self.student_registry, set[Student]()
        for match in self._match_by_attempt.values():
            submitters.update(
                [student for student in match.students if not registry.is_former_member(student)]
                or match.students
            )
        for student in sorted(
            registry.students, key=lambda student: (not student.id, not student.is_enrolled)
        ):
            student.id = self._reserve_unique_id(*filter(None, [student.id, *student.ids]))
        for team in self._iter_teams():
            members = [
                student
                for student in dict.fromkeys(team)
                if student not in self._owner_by_student and not registry.is_former_member(student)
            ]
            if submitters.intersection(members):
                owner = SubmissionOwner(
                    self._reserve_unique_id(_build_team_name(members)), members, is_team=True
                )
                self._owner_by_student |= dict.fromkeys(members, owner)
        for student in registry.students:
            if student.is_enrolled or student in submitters or student in marked_students:
                self._owner_by_student.setdefault(student, SubmissionOwner(student.id, [student]))

    def _assign_attempts(self) -> None:
        """Add each attempt to its owner, creating a placeholder for each unmatched submitter."""
        placeholders: dict[tuple[str, str], SubmissionOwner] = {}
        for number, match in self._match_by_attempt.items():
            attempt = self.attempt_by_number[number]
            key = attempt.submitter_id, attempt.name
            if match.unmatched_reason and key not in placeholders:
                id = self._reserve_unique_id(
                    attempt.name if match.is_team_attempt else attempt.submitter_id
                )
                placeholders[key] = SubmissionOwner(
                    id, [Student([id], attempt.name, id)], unmatched_reason=match.unmatched_reason
                )
            if match.unmatched_reason or match.students:
                student = min(
                    match.students, key=self.student_registry.is_former_member, default=None
                )
                owner = self._owner_by_student[student] if student else placeholders[key]
                owner.attempts.append(attempt)
                self._owner_by_attempt[number] = owner

    def _iter_index_entries(self) -> Iterable[tuple[list[str], OwnerMatch]]:
        """Yield the lookup names of each team and each student, with the match that they denote."""
        student_ids = {id for owner in self.owners for member in owner.members for id in member.ids}
        for owner in self.owners:
            submitter_ids = [
                attempt.submitter_id
                for attempt in owner.attempts
                if attempt.submitter_id not in student_ids
            ]
            if owner.is_team:
                groups = {member.group for member in owner.members} - student_ids - {""}
                yield [owner.id, *groups, *submitter_ids], (owner, None)
            for member in owner.members:
                yield (
                    [member.id, *member.ids, *([] if owner.is_team else submitter_ids)],
                    (owner, member),
                )


def _build_team_name(members: Sequence[Student]) -> str:
    """Return the name of the group that all `members` share, or else their ids joined by "+"."""
    groups = {member.group for member in members}
    name = groups.pop() if len(groups) == 1 else ""
    if name.isdecimal():
        return f"Group {name}"
    return name or "+".join(sorted(member.id for member in members))
