"""Migrates a results directory from format version 1 to version 2.

Version 1 stored one attempt per student in work/ID.zip, its result in students/ID/, the class in
class.json, and only marks in marks.sqlite. Any of these may be missing, because the version 1
manual recommended backing up only the marks. The migration writes the new files first and then
replaces the database atomically, so an interrupted migration restarts from the beginning.
"""

import contextlib
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError

from grader.assignment.rubric import Part, Rubric
from grader.common.errors import UserError
from grader.common.stored_model import StoredModel
from grader.common.text_files import read_toml
from grader.gradebook.model.events import (
    Attempt,
    BatchEvent,
    Event,
    Mark,
    OwnerOverride,
    RosterEvent,
    RubricVersion,
)
from grader.gradebook.model.rubric_matching import match_items
from grader.gradebook.sheets.roster import RosterEntry, read_roster
from grader.gradebook.storage.event_log import (
    CorruptDatabaseError,
    EventLog,
    create_database,
    open_database,
    serialize_event,
)
from grader.gradebook.storage.results_directory import (
    ResultsDirectory,
    read_result,
    read_rubric_version,
    read_zip,
    sanitize_path_component,
)
from grader.gradebook.timestamps import Timestamp
from grader.judge.result import GradingStatus
from grader.submissions.files import compute_file_hashes

_ATTEMPT_NOT_STORED_REASON = (
    "an earlier release did not keep this attempt, so batch its download again"
)
_CANDIDATE_ENCODINGS = ("utf-8", "cp1252", "gb18030")  # the roster encodings of version 1


class _LegacyStudent(StoredModel):
    id: str
    name: str = ""
    time: datetime | None = None
    attempts: list[datetime] = []
    marked_late: bool | None = None
    lms_directory: str = Field(default="", alias="lms_folder")
    aliases: list[str] = []


class _LegacyClassFile(StoredModel):
    format: Literal[1]
    assignment: str
    rubric_file: Path
    rubric: Rubric
    model_answers: dict[str, str] = {}
    data_directory: Path | None = Field(default=None, alias="data")
    layout: str = "plain"
    students: list[_LegacyStudent] = []
    skipped_files: list[str] = Field(default=[], alias="strays")


class _LegacyMark(StoredModel):
    student: str
    part: str
    score: float | None
    max_score: float = Field(alias="out_of")
    selected_items: list[str] | None = Field(default=None, alias="ticks")
    comment: str = ""
    marker: str = ""
    answer_digest: str = Field(default="", alias="work")
    saved_at: str = ""


def migrate_results_directory(
    directory: ResultsDirectory, event_log: EventLog, rubric_file: Path | None
) -> None:
    """Migrate `directory` to version 2, backing up its database and class.json in spare/version-1/.

    A batch passes `rubric_file`, which supplies the rubric if class.json is missing or invalid.
    """
    with event_log.translate_corruption_errors():
        marks = _read_legacy_marks(event_log)
    try:
        legacy_class = _LegacyClassFile.model_validate(directory.read_class_file())
    except ValidationError:
        if not marks and not any(directory.path.glob("students/*/result.json")):
            event_log.path.unlink(missing_ok=True)
            return
        if rubric_file is None:
            raise UserError(
                f"{directory.class_file} is missing or damaged. Repeat your `grader batch` "
                "command, which makes it again. The marks and the stored work are kept."
            ) from None
        legacy_class = _LegacyClassFile(
            format=1, assignment="", rubric_file=rubric_file, rubric=read_toml(rubric_file, Rubric)
        )
    converter = _LegacyResultsConverter(directory, legacy_class, marks)
    rows = [serialize_event(event, saved_at) for event, saved_at in converter.generate_events()]
    for file in (event_log.path, directory.class_file):
        if file.exists():
            (directory.path / "spare" / "version-1").mkdir(parents=True, exist_ok=True)
            file.copy_into(directory.path / "spare" / "version-1")
    create_database(event_log.path, rows)
    for file in converter.obsolete_files:
        file.unlink()


def _read_legacy_marks(event_log: EventLog) -> list[_LegacyMark]:
    if not event_log.path.exists():
        return []
    with open_database(event_log.path) as database:
        rows = database.execute("SELECT mark, saved_at FROM marks ORDER BY revision").fetchall()
    try:
        return [
            _LegacyMark.model_validate_json(text).model_copy(update={"saved_at": saved_at})
            for text, saved_at in rows
        ]
    except ValidationError:
        raise CorruptDatabaseError from None


class _LegacyResultsConverter:
    """Converts version 1 data to events, and copies its files to their version 2 locations."""

    def __init__(
        self, directory: ResultsDirectory, legacy_class: _LegacyClassFile, marks: list[_LegacyMark]
    ) -> None:
        self._directory, self._legacy_class, self._legacy_marks = directory, legacy_class, marks
        self._events: list[Event] = []
        # Each student's graded attempt, and the answer digests that a mark on it can have.
        self._graded_attempt_by_student: dict[str, tuple[Attempt, set[str]]] = {}
        self.obsolete_files: list[Path] = []

    def generate_events(self) -> Iterator[tuple[Event, str]]:
        """Yield each converted event with its save time, which is "" except for marks.

        Marks come first and keep their numbers, because exported mark sheets refer to the numbers.
        """
        legacy_class = self._legacy_class
        versions = [RubricVersion(rubric=legacy_class.rubric)]
        if legacy_class.rubric_file.is_file():
            # Version 1 read the rubric file on every command, so its edits were already applied.
            file_version = read_rubric_version(legacy_class.rubric_file).model_copy(
                update={"is_legacy": True}
            )
            if file_version.rubric.edition == legacy_class.rubric.edition:
                versions = (
                    [file_version]
                    if file_version.rubric == legacy_class.rubric
                    else [*versions, file_version]
                )
        known_ids = {part.id for version in versions for part in version.rubric.parts}
        if removed_parts := [
            part for part in self._infer_parts_from_marks() if part.id not in known_ids
        ]:
            versions.insert(0, RubricVersion(rubric=_build_placeholder_rubric(removed_parts)))
        self._append_events(*versions)
        fields = legacy_class.model_dump(
            include={"assignment", "rubric_file", "model_answers", "data_directory"}
        )
        self._append_events(batch := BatchEvent(**fields, skipped_files=legacy_class.skipped_files))
        self._add_roster(batch)
        for student in legacy_class.students:
            self._add_attempts(student, batch, legacy_class.layout)
        self._add_unlisted_attempts(batch)
        for number, mark in enumerate(self._legacy_marks, 1):
            yield (
                self._convert_mark(mark, versions).model_copy(update={"number": number}),
                mark.saved_at,
            )
        yield from ((event, "") for event in self._events)

    def _append_events(self, *events: Event) -> None:
        for event in events:
            self._events.append(event)
            event.number = len(self._legacy_marks) + len(self._events)

    def _infer_parts_from_marks(self) -> list[Part]:
        """Return a placeholder part for each marked part id, for parts renamed after marking."""
        points_by_id = {mark.part: mark.max_score for mark in self._legacy_marks}
        return [
            Part.model_validate(
                {
                    "id": id,
                    "title": "",
                    "points": points,
                    "items": [{"text": "Marked with an earlier release", "points": points}],
                }
            )
            for id, points in points_by_id.items()
        ]

    def _add_roster(self, batch: BatchEvent) -> None:
        """Append a `RosterEvent` built from class.json and roster.csv, if either lists students."""
        entries = [
            RosterEntry(
                ids=student.aliases,
                name=student.name,
                has_uploaded=bool(student.time and not student.attempts),
                time=Timestamp(time=student.time)
                if student.time and not student.attempts
                else None,
            )
            for student in self._legacy_class.students
            if student.aliases
        ]
        file, roster = self._directory.path / "roster.csv", None
        event = RosterEvent(role="roster", batch=batch.number, entries=entries)
        stored_names = {"", *(entry.name for entry in entries)}
        for encoding in _CANDIDATE_ENCODINGS if file.exists() else ():
            with contextlib.suppress(UserError):
                candidate = read_roster(file, encoding)
                has_stored_names = {entry.name for entry in candidate.entries} <= stored_names
                if roster is None or (has_stored_names and event.encoding != "utf-8"):
                    roster, event.system, event.encoding = candidate, candidate.system, encoding
        if roster:
            event.entries = entries or roster.entries
            event.file = self._directory.save_sheet(file.name, roster.sheet.content)
            self.obsolete_files.append(file)
        if event.entries:
            self._append_events(event)

    def _add_attempts(self, student: _LegacyStudent, batch: BatchEvent, layout: str) -> None:
        """Append the attempts of `student`, and copy the files and result of the graded attempt."""
        name = sanitize_path_component(student.id)
        result_file = self._directory.path / "students" / name / "result.json"
        zip_file = self._directory.path / "work" / f"{name}.zip"
        result, files = read_result(result_file), read_zip(zip_file)
        if (result.status is GradingStatus.MISSING) if result else files is None:
            return
        base_attempt = Attempt(
            batch=batch.number,
            download="",
            layout=layout,
            submitter_id=student.id,
            # Version 1 stored the download's submitter name only within Moodle's directory name.
            name=student.lms_directory.partition("_")[0]
            or ("" if student.aliases else student.name),
            marked_late=student.marked_late,
            feedback_path=student.lms_directory and f"{student.lms_directory}/feedback.html",
        )
        for time in sorted(set(student.attempts) - {student.time}):
            self._append_events(
                base_attempt.model_copy(
                    update={
                        "time": Timestamp(time=time),
                        "rejection_reason": _ATTEMPT_NOT_STORED_REASON,
                    }
                )
            )
        attempt = base_attempt.model_copy()
        attempt.time = Timestamp(time=student.time) if student.time and student.attempts else None
        answer_digests = {""}
        if result and result.status is GradingStatus.REFUSED:
            attempt.rejection_reason = result.reason.removeprefix(
                "It was not opened: "
            ).removesuffix(".")
        elif files is None:
            attempt.rejection_reason = _ATTEMPT_NOT_STORED_REASON
        else:
            attempt.files = compute_file_hashes(files)
            self._directory.save_files(attempt.digest, files)
            self.obsolete_files.append(zip_file)
            if result and result.digest == attempt.digest:
                self._directory.save_result(result)
                stored_digests = json.loads(result_file.read_bytes()).get("answer_digests", {})
                answer_digests = {result.digest, *stored_digests.values()}
        self._append_events(attempt)
        self._graded_attempt_by_student[student.id] = attempt, answer_digests

    def _add_unlisted_attempts(self, batch: BatchEvent) -> None:
        """Append the attempts that have a result in students/ but no entry in class.json.

        Version 1 removed unmatched submissions from class.json but did not delete their files.
        """
        listed_ids = {student.id for student in self._legacy_class.students}
        id_by_digest = {
            attempt.content_digest: id
            for id, (attempt, _) in self._graded_attempt_by_student.items()
            if attempt.files
        }
        results = map(read_result, sorted(self._directory.path.glob("students/*/result.json")))
        for id in [
            result.student for result in results if result and result.student not in listed_ids
        ]:
            self._add_attempts(_LegacyStudent(id=id), batch, "plain")
            listed_ids.add(id)
            if id in self._graded_attempt_by_student and (
                new_id := id_by_digest.get(self._graded_attempt_by_student[id][0].content_digest)
            ):
                self._events.pop()
                self._graded_attempt_by_student[id] = (
                    self._graded_attempt_by_student[new_id][0],
                    self._graded_attempt_by_student[id][1],
                )
        # In version 1, staff removed a student by deleting the student's directory.
        if self._legacy_class.students:
            removed_ids = {mark.student for mark in self._legacy_marks} - listed_ids
            self._append_events(
                *(
                    OwnerOverride(submitter_id=id, attempts=[], students=[])
                    for id in sorted(removed_ids)
                )
            )

    def _convert_mark(self, mark: _LegacyMark, versions: list[RubricVersion]) -> Mark:
        """Convert `mark`, attributing it to the one of `versions` that fits its items and points.

        A tie selects the newest version, or the oldest if `mark` predates the rubric file's mtime.
        """
        file = self._legacy_class.rubric_file
        modified_at = datetime.fromtimestamp(file.stat().st_mtime, UTC) if file.is_file() else None
        is_older = modified_at is not None and mark.saved_at < f"{modified_at:%Y-%m-%d %H:%M:%S}"
        candidates = [
            (version, part)
            for version in versions
            for part in version.rubric.parts
            if part.id == mark.part
        ]
        version, part = max(
            candidates if is_older else candidates[::-1],
            key=lambda pair: (
                set(mark.selected_items or ()) <= {item.text for item in pair[1].items},
                mark.max_score == pair[1].points,
            ),
        )
        selected_indexes = None
        if mark.selected_items is not None and part.title:
            # Version 1 stored the text of each selected item, so items are matched by text only.
            items = [item.model_copy(update={"id": None}) for item in part.items]
            index_map = {}
            if items:
                selected_items = [
                    items[0].model_copy(update={"text": text}) for text in mark.selected_items
                ]
                index_map = match_items(selected_items, items)
            selected_indexes = (
                sorted(index_map.values()) if len(index_map) == len(mark.selected_items) else None
            )
        attempt, answer_digests = self._graded_attempt_by_student.get(mark.student, (None, set()))
        return Mark(
            **mark.model_dump(exclude={"selected_items", "saved_at"}),
            attempt=attempt.number if attempt else None,
            rubric=version.number,
            selected_items=selected_indexes,
            content_digest=(
                attempt.content_digest if attempt and mark.answer_digest in answer_digests else ""
            ),
        )


def _build_placeholder_rubric(parts: list[Part]) -> Rubric:
    total = sum(part.points for part in parts)
    return Rubric.model_validate({"format": 1, "title": "", "total": total, "parts": parts})
