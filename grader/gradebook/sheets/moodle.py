"""Parses Moodle's grading worksheet by its structure, because all of its text is localized.

The columns are in this order, with the optional ones in brackets: identifier, [name, identity
fields], status, [three dates, if any student has an override], [group], [marker], grade,
maximum grade, others, [submission time, [online text]], grading time, [feedback].
"""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from grader.gradebook.sheets.table import SheetRow, Spreadsheet, normalize_name, parse_lms_number

_IDENTIFIER_PATTERN = re.compile(r"(\D+?)\s*(\d+)")
_STATUS_SEPARATOR_PATTERN = re.compile(r" -(?= |$)")


@dataclass(frozen=True)
class MoodleWorksheetColumns:
    grade_column: int
    max_grade_column: int | None
    name_column: int | None
    email_column: int | None
    status_column: int | None
    due_date_column: int | None
    group_column: int | None
    submission_time_column: int | None
    grading_time_column: int | None


def parse_participant_id(cell: str) -> str:
    """Return the number in `cell`, such as "123" for "Participant 123" or "Teilnehmer/in123"."""
    return re.sub(r"^\D+", "", cell)


def is_worksheet(header: SheetRow, rows: Sequence[SheetRow]) -> bool:
    """Return whether `header` and `rows` form a Moodle grading worksheet, in any language."""
    if {"identifier", "grade"} <= set(map(normalize_name, header.cells)):
        return True
    if (
        not rows
        or _IDENTIFIER_PATTERN.fullmatch(header[0])
        or not _IDENTIFIER_PATTERN.fullmatch(rows[0][0])
    ):
        return False
    rows = [row for row in rows if row.cells != header.cells]
    prefixes = {
        match and match[1] for row in rows for match in [_IDENTIFIER_PATTERN.fullmatch(row[0])]
    }
    max_grade_column = _find_max_grade_column(rows)
    return (
        len(prefixes) == 1
        and max_grade_column is not None
        and len(_find_timestamp_columns(rows, max_grade_column)) == 2
    )


def detect_columns(sheet: Spreadsheet, team_names: Collection[str]) -> MoodleWorksheetColumns:
    """Return the column indexes of `sheet`, from English headings or else from the cell values.

    `team_names` are the submitter names in the downloads. They identify the group column.
    """
    rows = sheet.rows
    if (
        sheet.find_column_index("Identifier") is not None
        and (grade_column := sheet.find_column_index("Grade")) is not None
    ):
        headings = (
            *("Maximum Grade", "Full name", "Email address", "Status", "Due date", "Group"),
            *("Last modified (submission)", "Last modified (grade)"),
        )
        return MoodleWorksheetColumns(grade_column, *map(sheet.find_column_index, headings))
    max_grade_column = _find_max_grade_column(rows)
    assert max_grade_column is not None
    leading_columns = range(1, max_grade_column - 1)
    email_column = next(
        (column for column in leading_columns if any("@" in row[column] for row in rows)), None
    )
    text_columns = [
        column
        for column in leading_columns
        if column > (email_column or 0) and all(_is_text_cell(row[column]) for row in rows)
    ]
    # Older Moodle versions name a submission's directory "GROUP-MEMBER".
    team_keys = {
        normalize_name(variant)
        for name in team_names
        for variant in (name, name.rpartition("-")[0])
    }
    group_column = next(
        (
            column
            for column in text_columns[1:]
            if any(normalize_name(row[column]) in team_keys for row in rows)
        ),
        None,
    )
    text_columns = [
        column for column in text_columns if group_column is None or column < group_column
    ]
    status_candidates = [
        column
        for column in text_columns
        if any(_STATUS_SEPARATOR_PATTERN.search(row[column]) for row in rows)
    ]
    status_column = (status_candidates or text_columns or [1])[-1]
    date_columns = {
        column
        for column in leading_columns
        if column > status_column and all(_is_timestamp_cell(row[column] or "-") for row in rows)
    }
    has_override_dates = {status_column + 1, status_column + 2, status_column + 3} <= date_columns
    name_column = 1 if status_column > 1 else None  # Blind marking omits the names.
    return MoodleWorksheetColumns(
        max_grade_column - 1,
        max_grade_column,
        name_column,
        email_column,
        status_column,
        status_column + 2 if has_override_dates else None,
        group_column,
        *_find_timestamp_columns(rows, max_grade_column),
    )


def extract_extension_date(status: str) -> str:
    """Return DATE from a `status` like "Submitted - Extension granted until: DATE", or "".

    The extension date is the only date that a status can contain.
    """
    dated_fields = [
        field for field in _STATUS_SEPARATOR_PATTERN.split(status) if _contains_timestamp(field)
    ]
    return re.sub(r"^[^\d:：]*[:：]", "", dated_fields[-1]).strip() if dated_fields else ""


def extract_submission_state(status: str) -> str:
    return _STATUS_SEPARATOR_PATTERN.split(status)[0].strip()


def find_unsubmitted_states(statuses: Sequence[str]) -> set[str]:
    """Return the states that may not mean "submitted" in `statuses`, those of all uploaders.

    Only localized text identifies a draft, and it has parentheses: "Draft (not submitted)".
    Of the states without parentheses, only the single most frequent one counts as "submitted".
    """
    counts = Counter(map(extract_submission_state, statuses))
    candidates = {state: count for state, count in counts.items() if not re.search("[(（]", state)}
    modal_states = [
        state for state, count in candidates.items() if count == max(candidates.values())
    ]
    return set(counts) - set(modal_states if len(modal_states) == 1 else ())


def _find_max_grade_column(rows: Sequence[SheetRow]) -> int | None:
    """Return the last column before the timestamps that has one nonzero number in all `rows`."""
    max_grade_column = None
    for column in range(3, len(rows[0].cells)):
        if parse_lms_number(rows[0][column]) and all(
            row[column] == rows[0][column] for row in rows
        ):
            max_grade_column = column
        elif max_grade_column and _is_text_cell(rows[0][column]):
            break
    return max_grade_column


def _find_timestamp_columns(rows: Sequence[SheetRow], max_grade_column: int) -> list[int]:
    """Return the first two columns after `max_grade_column` that have only timestamps or "-"."""
    return [
        column
        for column in range(max_grade_column + 1, len(rows[0].cells))
        if all(_is_timestamp_cell(row[column]) for row in rows)
    ][:2]


def _contains_timestamp(text: str) -> bool:
    return bool(re.search(r"\d{4}", text) and re.search(r"\d[:.h]\d\d", text))


def _is_timestamp_cell(cell: str) -> bool:
    return cell == "-" or _contains_timestamp(cell)


def _is_text_cell(cell: str) -> bool:
    return any(map(str.isalpha, cell)) and not _contains_timestamp(extract_submission_state(cell))
