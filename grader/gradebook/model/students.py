"""Merges the recorded sheets into one set of students.

One student may be on several sheets under different ids. One id may also denote different students:
number 2 on a roster need not be Moodle's participant 2. An id is therefore always resolved as of
the event that contains it.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from grader.gradebook.model.events import EventHistory, OwnerOverride, RosterEvent, TeamDeparture
from grader.gradebook.model.name_matching import are_names_compatible, normalize_team_name
from grader.gradebook.sheets.ids import IdIndex, normalize_id
from grader.gradebook.sheets.roster import RosterEntry, is_placeholder


@dataclass(eq=False)
class Student:
    ids: list[str]  # the primary id comes first
    name: str = ""
    id: str = ""  # the gradebook id: the submitter id of the first attempt, or the primary id
    is_enrolled: bool = False  # listed on the latest roster
    # The student's row on each sheet, oldest first.
    roster_entries: list[tuple[RosterEvent, RosterEntry]] = field(default_factory=list)

    @property
    def latest_id(self) -> str:
        """Return the id to store in a new event: the primary id on the student's latest sheet."""
        return self.roster_entries[-1][1].ids[0] if self.roster_entries else self.ids[0]

    @property
    def group(self) -> str:
        return next(
            (entry.group for _, entry in reversed(self.roster_entries) if entry.group is not None),
            "",
        )

    def get_group_at_event(self, event_number: int) -> str:
        entries = (
            entry
            for sheet, entry in reversed(self.roster_entries)
            if sheet.start_event_number <= event_number
        )
        return next((entry.group for entry in entries if entry.group is not None), "")

    @property
    def draft_status(self) -> str:
        """Return the draft status from the sheet that has the student's latest submission time.

        That sheet need not be the last one imported.
        """
        newest_entry = max(
            (entry for _, entry in reversed(self.roster_entries) if entry.has_uploaded),
            key=lambda entry: entry.time.compute_epoch_seconds(None) if entry.time else 0,
            default=None,
        )
        return newest_entry.draft_status if newest_entry else ""


class StudentRegistry:
    """The students and groups of all recorded sheets, with lookup by id and by group name."""

    def __init__(self, events: EventHistory, is_group_work: bool) -> None:
        self._roster_events = events.list_roster_events()
        self.has_roster = any(sheet.role == "roster" for sheet in self._roster_events)
        self.is_group_work = is_group_work
        self.students: list[Student] = []
        self._students_by_sheet = {
            sheet.number: self._merge_sheet(sheet) for sheet in self._roster_events
        }
        self._id_index_by_sheet: dict[int, IdIndex[Student]] = {}
        # Keyed by (LMS name, normalized id).
        self._students_by_normalized_id: dict[tuple[str, str], set[Student]] = {}
        for student in self.students:
            for sheet, entry in student.roster_entries:
                for id in entry.ids:
                    self._students_by_normalized_id.setdefault(
                        (sheet.system, normalize_id(id)), set()
                    ).add(student)
        self._unlisted_student_by_id: dict[str, Student] = {}
        self._departed_students: set[Student] = set()
        for event in events.all_events:
            if isinstance(event, TeamDeparture):
                self._departed_students.add(self.get_or_create_student(event.student, event.number))
            elif isinstance(event, OwnerOverride) and self._departed_students:
                self._departed_students -= {
                    self.find_student(id, event.number) for id in event.students
                }
        self.members_by_group: dict[str, list[Student]] = {}
        self._historical_members_by_group: dict[str, list[Student]] = {}
        for student in self.students if is_group_work else ():
            for group in {entry.group for _, entry in student.roster_entries if entry.group}:
                self._historical_members_by_group.setdefault(group, []).append(student)
            if student.group and not self.is_former_member(student):
                self.members_by_group.setdefault(student.group, []).append(student)
        self._groups_by_similarity_key: dict[str, list[str]] = {}
        for name in self.members_by_group:
            self._groups_by_similarity_key.setdefault(_compute_similarity_key(name), []).append(
                name
            )

    def find_student(self, id: str, event_number: int, system: str = "plain") -> Student | None:
        """Return the student that `id` denotes in the event `event_number`, or None.

        The sheets of the LMS `system` are searched first, then the sheet that was current at
        `event_number`, then the remaining sheets.
        """

        def rank_sheet(sheet: RosterEvent) -> tuple[bool, bool, int]:
            is_other_system = system == "plain" or sheet.system != system
            is_later = sheet.start_event_number > event_number
            return (
                is_other_system,
                is_later,
                abs(sheet.number - event_number) if is_later else -sheet.number,
            )

        for sheet in sorted(self._roster_events, key=rank_sheet):
            if sheet.number not in self._id_index_by_sheet:
                rows = zip(sheet.entries, self._students_by_sheet[sheet.number], strict=True)
                self._id_index_by_sheet[sheet.number] = IdIndex(
                    (entry.ids, student) for entry, student in rows
                )
            student = self._id_index_by_sheet[sheet.number].find_by_id(id)
            # An id that matches only after normalization must be unique on all sheets of the LMS.
            if student and (
                id in student.ids
                or len(self._students_by_normalized_id[sheet.system, normalize_id(id)]) == 1
            ):
                return student
        return self._unlisted_student_by_id.get(id)

    def get_or_create_student(self, id: str, event_number: int) -> Student:
        """Return the student that `id` denotes, creating one if no sheet lists `id`.

        Without a roster, the students are created from the submitter ids in this way.
        """
        if (student := self.find_student(id, event_number)) is None:
            student = self._unlisted_student_by_id[id] = Student([id])
            self.students.append(student)
        return student

    def is_former_member(self, student: Student) -> bool:
        """Return whether `student` has left their team or has been removed from the roster."""
        was_enrolled = any(sheet.role == "roster" for sheet, _ in student.roster_entries)
        return student in self._departed_students or (was_enrolled and not student.is_enrolled)

    def find_group_by_name(self, name: str) -> list[Student] | None:
        """Return the members of the group `name`, or else of the only group that `name` can denote.

        A file for the group "3" may be named group3 or team_3.
        """
        if name in self._historical_members_by_group:
            return self._resolve_renamed_group(name)
        key = normalize_team_name(name)
        keys = {key, key.removeprefix("group"), key.removeprefix("team")}
        return self.find_unique_group(lambda group: normalize_team_name(group) in keys)

    def find_unique_group(self, is_match: Callable[[str], bool]) -> list[Student] | None:
        """Return the members of the only group whose current or former name passes `is_match`."""
        groups = [
            self._resolve_renamed_group(name)
            for name in self._historical_members_by_group
            if is_match(name)
        ]
        return groups[0] if groups and all(group is groups[0] for group in groups) else None

    def find_similar_groups(self, name: str) -> list[str]:
        """Return the groups that differ from `name` only in case, separators or leading zeros."""
        similar_names = self._groups_by_similarity_key.get(_compute_similarity_key(name), [])
        return [other for other in similar_names if other != name]

    def _resolve_renamed_group(self, name: str) -> list[Student] | None:
        """Return the current members of the group that has or had `name`, or None.

        A former group matches a current group if each contains a majority of the other's members.
        """
        if name in self.members_by_group:
            return self.members_by_group[name]
        former_members = self._historical_members_by_group[name]
        members = self.find_majority_group(former_members) or []
        return members if 2 * len(set(members) & set(former_members)) > len(members) else None

    def find_majority_group(self, students: Sequence[Student]) -> list[Student] | None:
        """Return the members of the current group that has a majority of `students`, or None."""
        groups = [student.group for student in students if not self.is_former_member(student)]
        for group, count in Counter(groups).most_common(1):
            if 2 * count > len(groups):
                return self.members_by_group.get(group)
        return None

    def list_teammates_at_event(self, student: Student, event_number: int) -> list[Student]:
        """Return the teammates of `student` at `event_number`, except those who have since left."""
        group = student.get_group_at_event(event_number)
        return [
            member
            for member in self._historical_members_by_group.get(group, [])
            if member is not student
            and member.get_group_at_event(event_number) == group
            and not self.is_former_member(member)
        ]

    def _merge_sheet(self, sheet: RosterEvent) -> list[Student]:
        """Update or create a student for each entry of `sheet`, and return them in entry order."""
        student_by_index = self._match_known_students(sheet)
        is_roster = sheet.role == "roster"
        if is_roster:
            for student in self.students:
                student.is_enrolled = False
        for index, entry in enumerate(sheet.entries):
            if index not in student_by_index:
                student_by_index[index] = Student([])
                self.students.append(student_by_index[index])
            student = student_by_index[index]
            all_ids = [*entry.ids, *student.ids] if is_roster else [*student.ids, *entry.ids]
            student.ids = list(dict.fromkeys(all_ids))
            student.is_enrolled |= is_roster
            if is_roster or not student.name:
                student.name = entry.name or student.name
            student.roster_entries.append((sheet, entry))
        return [student_by_index[index] for index in range(len(sheet.entries))]

    def _match_known_students(self, sheet: RosterEvent) -> dict[int, Student]:
        """Return the existing student that each entry of `sheet` denotes, keyed by entry index.

        The criteria, in order, are an equal primary id on a sheet of the same type, an equal
        non-numeric id such as an email address, and an equal numeric id. A short number, or a
        username in a different letter case, matches only if the names are compatible.
        """
        student_by_primary_id = {
            entry.ids[0]: student
            for student in self.students
            for other, entry in student.roster_entries
            if (other.system, other.role == "groups") == (sheet.system, sheet.role == "groups")
        }
        student_by_index: dict[int, Student] = {}
        matched_students: set[Student] = set()

        def record_match(index: int, student: Student | None) -> None:
            if student and index not in student_by_index and student not in matched_students:
                student_by_index[index] = student
                matched_students.add(student)

        for index, entry in enumerate(sheet.entries):
            record_match(index, student_by_primary_id.get(entry.ids[0]))
        unmatched_entries = [
            (index, entry)
            for index, entry in enumerate(sheet.entries)
            if index not in student_by_index
        ]
        students_by_id: dict[str, list[Student]] = {}
        for student in self.students if unmatched_entries else ():
            for id in set(map(normalize_id, student.ids)):
                if not is_placeholder(id):
                    students_by_id.setdefault(id, []).append(student)
        for is_numeric_pass in False, True:
            for index, entry in unmatched_entries:
                # An LMS's internal id is first in `entry.ids`, and is the least reliable match.
                for id in reversed(entry.ids):
                    key = normalize_id(id)
                    candidates = (
                        students_by_id.get(key, []) if key.isdecimal() == is_numeric_pass else []
                    )
                    is_short_number = is_numeric_pass and len(key) < 6
                    is_distinctive = "@" in key or (is_numeric_pass and not is_short_number)
                    candidates = [
                        student
                        for student in candidates
                        if is_distinctive
                        or (id in student.ids and not is_short_number)
                        or are_names_compatible(entry.name, student.name)
                    ]
                    record_match(index, candidates[0] if len(candidates) == 1 else None)
        return student_by_index


def _compute_similarity_key(name: str) -> str:
    return re.sub(r"(?<!\d)0+(?=\d)", "", normalize_team_name(name).rstrip("!?"))
