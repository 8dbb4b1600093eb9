"""Parses a roster: a sheet exported by an LMS, or any sheet that has a column of student ids."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import Field

from grader.common.stored_model import StoredModel
from grader.gradebook.sheets import moodle
from grader.gradebook.sheets.table import SheetRow, Spreadsheet, normalize_name, read_sheet
from grader.gradebook.timestamps import Timestamp, parse_localized_timestamp, parse_timestamp

LmsName = Literal["plain", "blackboard", "canvas", "moodle", "d2l"]

# Id headings in order of preference. The LMSs identify uploads by the first four.
_ID_COLUMNS = (
    *("Identifier", "Username", "ID", "canvas_user_id", "Student ID", "OrgDefinedId"),
    *("SIS User ID", "SIS Login ID", "ID number", "Student number", "SID", "User ID", "Login"),
    *("login_id", "学号", "用户名", "Email address", "Email"),
)
_NAME_COLUMNS = ("Full name", "Name", "Student name", "Student", "姓名")
_TIME_COLUMNS = ("Last modified (submission)", "Submitted", "Submitted at", "Submission time")
_GROUP_COLUMNS = ("Group", "Group name", "Team", "Team name", "小组")
_PLACEHOLDER_PATTERN = re.compile(r"[-–—_.?/\s]*|\(?(none|#?n[/.]?a\.?)\)?", re.I)
_KNOWN_HEADINGS = {normalize_name(name) for name in (*_ID_COLUMNS, "Student")}
_CANVAS_METADATA_PATTERN = re.compile(r"points possible|muted|manual posting", re.I)
_BLACKBOARD_COLUMN_PATTERN = re.compile(r".*\| ?\d+")


class RosterEntry(StoredModel):
    """The parsed values of one student's row in a sheet."""

    ids: list[str]  # the primary id comes first
    name: str = ""
    group: str | None = None  # None if the sheet has no group column
    has_uploaded: bool = False
    time: Timestamp | None = None  # the time of the student's latest submission
    unparsed_time: str = ""  # the cell's text, if `time` could not be parsed
    extension: Timestamp | None = None
    # The text of the extension date, if it could not be parsed.
    unparsed_extension: str = Field(default="", alias="unread_extension")
    # Moodle's localized text for a state other than "submitted".
    draft_status: str = Field(default="", alias="draft")
    is_test_student: bool = False


@dataclass(frozen=True)
class Roster:
    sheet: Spreadsheet
    system: LmsName
    entries: list[RosterEntry]
    rows: list[SheetRow]  # the row of each element of `entries`
    identity_columns: list[int]  # the indexes of the id and name columns
    moodle_columns: moodle.MoodleWorksheetColumns | None

    @property
    def entry_by_row(self) -> dict[SheetRow, RosterEntry]:
        return dict(zip(self.rows, self.entries, strict=True))


@dataclass(frozen=True)
class _RosterColumns:
    id_columns: list[int]
    name_columns: list[int]  # the cells are joined by spaces to form the name
    group_column: int | None


def read_roster(
    path: Path, encoding: str | None = None, team_names: Collection[str] = ()
) -> Roster:
    """Parse the sheet at `path`. `team_names` identify a localized Moodle sheet's group column."""
    sheet = read_sheet(
        path, _is_roster_header, "a column such as ID, Username or Identifier", encoding
    )
    system = _detect_lms(sheet)
    moodle_columns = moodle.detect_columns(sheet, team_names) if system == "moodle" else None
    columns = _detect_roster_columns(sheet, system, moodle_columns)
    entries: list[RosterEntry] = []
    row_by_id: dict[str, SheetRow] = {}
    for row in sheet.rows:
        ids = [_parse_id_cell(row[column], system) for column in columns.id_columns]
        ids[0] = moodle.parse_participant_id(ids[0]) if moodle_columns else ids[0]
        if not any(ids) and (
            system == "canvas" or any(map(_CANVAS_METADATA_PATTERN.search, row.cells))
        ):
            continue
        if not any(ids):
            raise sheet.create_row_error(row, "this row has no id")
        ids = list(filter(None, ids))
        if (first_row := row_by_id.setdefault(ids[0], row)) is not row:
            raise sheet.create_row_error(
                row, f"the id {ids[0]} is on line {first_row.line_number} too"
            )
        group = unicodedata.normalize("NFC", " ".join(row[columns.group_column].split()))
        group = "" if is_placeholder(group) else group
        entry = RosterEntry(
            ids=ids,
            name=" ".join(row[column] for column in columns.name_columns).strip(),
            group=None if columns.group_column is None else group,
            is_test_student=system == "canvas" and _is_test_student(sheet, row),
        )
        try:
            _add_timestamps(entry, sheet, row, moodle_columns)
        except ValueError as error:
            raise sheet.create_row_error(row, str(error)) from None
        entries.append(entry)
    if not entries:
        raise sheet.create_row_error(sheet.header, "there are no students below this header")
    rows = list(row_by_id.values())
    if moodle_columns:
        _add_drafts_and_overrides(entries, rows, moodle_columns)
    identity_columns = sorted({*columns.id_columns, *columns.name_columns})
    return Roster(sheet, system, entries, rows, identity_columns, moodle_columns)


def is_placeholder(cell: str) -> bool:
    """Return whether `cell` denotes a missing value, as "-" and "N/A" do."""
    return _PLACEHOLDER_PATTERN.fullmatch(cell) is not None


def _is_roster_header(row: SheetRow, following_rows: Sequence[SheetRow]) -> bool:
    return (
        not _KNOWN_HEADINGS.isdisjoint(map(normalize_name, row.cells))
        or _is_blackboard_header(row)
        or moodle.is_worksheet(row, following_rows)
    )


def _is_blackboard_header(header: SheetRow) -> bool:
    """Return whether a heading in `header` ends in "|ID", as Blackboard's do in every language."""
    return any(_BLACKBOARD_COLUMN_PATTERN.fullmatch(cell.strip()) for cell in header.cells[3:])


def _detect_lms(sheet: Spreadsheet) -> LmsName:
    headings = set(sheet.normalized_headings)
    if moodle.is_worksheet(sheet.header, sheet.rows):
        return "moodle"
    if "endoflineindicator" in headings:
        return "d2l"
    if {"id", "section"} <= headings and (
        headings & {"sisloginid", "sisuserid"}
        or any(_CANVAS_METADATA_PATTERN.search(row[0]) for row in sheet.rows)
    ):
        return "canvas"
    if _is_blackboard_header(sheet.header) or {"username", "lastname"} <= headings:
        return "blackboard"
    return "plain"


def _detect_roster_columns(
    sheet: Spreadsheet, system: LmsName, moodle_columns: moodle.MoodleWorksheetColumns | None
) -> _RosterColumns:
    def filter_columns(*columns: int | None) -> list[int]:
        """Return `columns` without None and without duplicates."""
        return list(dict.fromkeys(column for column in columns if column is not None))

    id_columns = filter_columns(*map(sheet.find_column_index, _ID_COLUMNS))
    group_column = sheet.find_column_index(*_GROUP_COLUMNS)
    if moodle_columns:
        identifier_column = sheet.find_column_index("Identifier") or 0
        return _RosterColumns(
            filter_columns(identifier_column, *id_columns, moodle_columns.email_column),
            filter_columns(moodle_columns.name_column),
            moodle_columns.group_column,
        )
    if system == "blackboard" and sheet.find_column_index("Username") is None:
        # Localized columns keep this order: last name, first name, username, student id.
        id_columns = [2] if _BLACKBOARD_COLUMN_PATTERN.fullmatch(sheet.header[3]) else [2, 3]
        return _RosterColumns(id_columns, [1, 0], group_column)
    split_name_columns = filter_columns(
        sheet.find_column_index("First name", "Given name"),
        sheet.find_column_index("Last name", "Surname"),
    )
    name_columns = filter_columns(sheet.find_column_index(*_NAME_COLUMNS)) or split_name_columns
    return _RosterColumns(
        id_columns or [sheet.find_column_index("Student") or 0], name_columns, group_column
    )


def _parse_id_cell(cell: str, system: LmsName) -> str:
    return unicodedata.normalize("NFC", cell.removeprefix("#" if system == "d2l" else "'"))


def _is_test_student(sheet: Spreadsheet, row: SheetRow) -> bool:
    """Return whether `row` is Canvas's test student.

    The test student's name is localized, but its login is always a digest and it has no SIS id.
    """
    login = row[sheet.find_column_index("SIS Login ID")]
    has_test_name = normalize_name(row[0]) in ("studenttest", "teststudent")
    has_digest = re.fullmatch("[0-9a-f]{40}", login) is not None
    return not row[sheet.find_column_index("SIS User ID")] and (has_test_name or has_digest)


def _add_timestamps(
    entry: RosterEntry,
    sheet: Spreadsheet,
    row: SheetRow,
    moodle_columns: moodle.MoodleWorksheetColumns | None,
) -> None:
    """Set the submission time and the extension of `entry` from `row`."""
    time_text = row[
        moodle_columns.submission_time_column
        if moodle_columns
        else sheet.find_column_index(*_TIME_COLUMNS)
    ].strip("-")
    entry.has_uploaded = bool(time_text)
    if time_text:
        entry.time = (
            parse_localized_timestamp(time_text) if moodle_columns else parse_timestamp(time_text)
        )
        entry.unparsed_time = "" if entry.time else time_text
    if moodle_columns and (
        extension_text := moodle.extract_extension_date(row[moodle_columns.status_column])
    ):
        entry.extension = parse_localized_timestamp(extension_text)
        entry.unparsed_extension = "" if entry.extension else extension_text


def _add_drafts_and_overrides(
    entries: Sequence[RosterEntry], rows: Sequence[SheetRow], columns: moodle.MoodleWorksheetColumns
) -> None:
    """Set the draft status of `entries`, and their extensions from Moodle's due date overrides.

    A draft or an override can be detected only by comparing a row with the other `rows`.
    """
    draft_states = moodle.find_unsubmitted_states(
        [
            row[columns.status_column]
            for entry, row in zip(entries, rows, strict=True)
            if entry.has_uploaded
        ]
    )
    due_dates = [parse_localized_timestamp(row[columns.due_date_column]) for row in rows]
    time_counts = Counter(due_date.time for due_date in due_dates if due_date)
    default_due_time = min(time_counts, key=lambda time: (-time_counts[time], time), default=None)
    cell_counts = Counter(row[columns.due_date_column] for row in rows)
    for entry, row, due_date in zip(entries, rows, due_dates, strict=True):
        if (
            entry.has_uploaded
            and (state := moodle.extract_submission_state(row[columns.status_column]))
            in draft_states
        ):
            entry.draft_status = state
        if due_date and default_due_time and due_date.time > default_due_time:
            entry.extension = entry.extension or due_date
        cell = row[columns.due_date_column]
        if not due_date and not is_placeholder(cell) and 2 * cell_counts[cell] <= len(rows):
            entry.unparsed_extension = entry.unparsed_extension or cell
