"""Builds the file to upload to an LMS: the identity columns and one grade column.

An LMS imports every cell of the file, including blank cells. The file therefore omits all other
columns, and all rows that get no grade.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from grader.common.errors import UserError
from grader.gradebook.sheets.roster import Roster
from grader.gradebook.sheets.table import SheetRow, normalize_name, parse_lms_number
from grader.reports.plain import escape_control_characters

# The heading format of the columns for which each LMS accepts grades.
_GRADE_COLUMN_PATTERN_BY_LMS = {
    "canvas": r"(?P<title>.*?) *\((?P<id>\d+)\)",
    "blackboard": r"(?P<title>.*?)(?: *\[(?P<metadata>[^\[]*)\])? *\| ?(?P<id>\d+)",
    "d2l": r"(?P<id>(?P<title>.*) Points Grade)(?: *<(?P<metadata>.*)>)?",
    "plain": r"(?P<id>(?P<title>grade|score))",
}
# Text before the number, as in "Total Pts: up to 55", identifies a calculated Blackboard column.
_CALCULATED_COLUMN_PATTERN = re.compile(r"[^:：]*[:：]\s*[^\d\s]")
_TOTAL_COLUMN_NAMES = ("total", "weightedtotal", "overallgrade")
_SKIP_REASON_BY_CELL = {"ex": "excused", "exempt": "excused", "na": "not assigned this work"}
# Matches several words or at least four CJK characters, but not a letter grade or "Pass".
_STATUS_PHRASE_PATTERN = re.compile(r"\D+ \D+|[\u3040-\u9fff]{4,}")


@dataclass(frozen=True)
class GradeColumn:
    """The column of `roster` that receives the exported grades."""

    roster: Roster
    column_index: int  # one past the last column, if the export adds this column to a plain sheet
    header: str
    id: str  # stable when the column is renamed or moved, if the LMS has column ids
    max_score_text: str

    @property
    def max_score(self) -> float | None:
        return parse_lms_number(self.max_score_text)

    def get_skip_reason(self, row: SheetRow) -> str:
        return _SKIP_REASON_BY_CELL.get(normalize_name(row[self.column_index]), "")

    def has_ungraded_submission(self, row: SheetRow) -> bool:
        return normalize_name(row[self.column_index].partition("(")[0]) in self._ungraded_statuses

    def get_existing_grade(self, row: SheetRow) -> str:
        """Return the grade that `row` already has in this column, or ""."""
        cell = row[self.column_index].strip("-")
        # After a second attempt, Blackboard writes "Needs Grading(8.00)".
        status, _, previous_grade = cell.partition("(")
        is_status = normalize_name(status) in {*self._ungraded_statuses, "inprogress"}
        return previous_grade.removesuffix(")") if is_status else cell

    @cached_property
    def _ungraded_statuses(self) -> set[str]:
        """Return the normalized forms of Blackboard's "Needs Grading" status.

        The localized form is assumed to be the most frequent phrase in the column.
        """
        if self.roster.system != "blackboard":
            return set()
        cells = (row[self.column_index].partition("(")[0].strip() for row in self.roster.rows)
        phrases = Counter(
            normalize_name(cell) for cell in cells if _STATUS_PHRASE_PATTERN.fullmatch(cell)
        )
        return {"needsgrading", "needsmarking", *(phrase for phrase, _ in phrases.most_common(1))}

    def format_grade(self, score: float) -> str:
        """Format `score` with at most two decimals and the decimal separator of the sheet."""
        text = f"{score:.2f}".rstrip("0").rstrip(".")
        return text.replace(".", ",") if re.search(r",\d\d?$", self.max_score_text) else text

    def build_upload_file(self, score_by_row: Mapping[SheetRow, float]) -> tuple[str, bytes]:
        """Return the name and content of the upload file for `score_by_row`."""
        roster, sheet = self.roster, self.roster.sheet
        columns = sorted({*_list_required_columns(roster), self.column_index})
        cell_by_row = {row: self.format_grade(score) for row, score in score_by_row.items()}
        header = self.id if roster.system == "d2l" else self.header
        rows = [
            [
                cell if column == self.column_index else escape_control_characters(row[column])
                for column in columns
            ]
            for row, cell in [(sheet.header, header), *cell_by_row.items()]
        ]
        is_tsv = roster.system == "blackboard" and sheet.csv_format.delimiter == "\t"
        return "upload.xls" if is_tsv else "upload.csv", sheet.csv_format.encode_rows(rows)


def _list_required_columns(roster: Roster) -> list[int]:
    """Return the indexes of the columns of `roster` that an upload needs besides the grades."""
    sheet = roster.sheet
    if roster.system == "canvas":  # Canvas requires every column up to and including Section.
        return list(range((sheet.find_column_index("Section") or 0) + 1))
    if roster.system == "d2l":  # Brightspace would import a name column as a grade item.
        headings = ("OrgDefinedId", "Username", "End-of-Line Indicator")
        return [column for column in map(sheet.find_column_index, headings) if column is not None]
    if roster.moodle_columns and roster.moodle_columns.grading_time_column is not None:
        # Moodle uses the grading time to avoid overwriting newer grades.
        return [*roster.identity_columns, roster.moodle_columns.grading_time_column]
    return roster.identity_columns


def select_grade_column(
    roster: Roster, requested_name: str | None, last_column_id: str | None
) -> GradeColumn:
    """Return the column `requested_name`, or else `last_column_id`, or else the only grade column.

    A plain sheet gets a new column if none matches. Raise UserError if an LMS sheet has no match,
    or if several columns match.
    """
    sheet = roster.sheet
    if moodle_columns := roster.moodle_columns:
        if sheet.find_column_index("Scale") is not None:
            raise UserError(
                f"{sheet.path}: it is graded on a scale. Change it to points in Moodle."
            )
        index = moodle_columns.grade_column
        return GradeColumn(
            roster, index, sheet.header[index], "", roster.rows[0][moodle_columns.max_grade_column]
        )
    matches = {
        index: match
        for index, cell in enumerate(sheet.header.cells)
        if (match := re.fullmatch(_GRADE_COLUMN_PATTERN_BY_LMS[roster.system], cell.strip(), re.I))
    }
    calculated_columns = {
        i for i in matches if roster.system == "blackboard" and _is_calculated_column(matches[i])
    }
    writable_titles = {i: matches[i]["title"] for i in matches if i not in calculated_columns}
    candidates = [i for i in writable_titles if matches[i]["id"] == last_column_id] or list(
        writable_titles
    )
    if requested_name:
        titles = writable_titles
        if roster.system == "plain":
            titles = {
                i: re.sub(r" *[(\[|].*", "", sheet.header[i])
                for i in range(len(sheet.header.cells))
                if i not in roster.identity_columns
            }
        candidates = [
            i for i, title in titles.items() if title.casefold() == requested_name.casefold()
        ]
        candidates = candidates or [
            i for i in writable_titles if requested_name.casefold() in sheet.header[i].casefold()
        ]
    if roster.system == "plain" and len(candidates) < 2:
        name = sheet.header[candidates[0]] if candidates else requested_name or "Grade"
        index = candidates[0] if candidates else len(sheet.header.cells)
        return GradeColumn(roster, index, name, normalize_name(name), "")
    if len(candidates) == 1:
        [index] = candidates
        max_score_text = _find_max_score_text(
            roster, index, matches[index].groupdict().get("metadata")
        )
        return GradeColumn(roster, index, sheet.header[index], matches[index]["id"], max_score_text)
    if not writable_titles:
        explanation = "".join(
            f" {matches[i]['title']!r} is calculated from others." for i in calculated_columns
        )
        raise UserError(
            f"{sheet.path}: it has no column that takes grades.{explanation} Make the assignment "
            "in the LMS, download the sheet again, and pass it as --sheet."
        )
    choices = "; ".join(sheet.header[index] for index in writable_titles)
    raise UserError(f"{sheet.path}: say which column to fill, with --column. It has: {choices}")


def _is_calculated_column(heading_match: re.Match[str]) -> bool:
    return normalize_name(heading_match["title"]) in _TOTAL_COLUMN_NAMES or bool(
        _CALCULATED_COLUMN_PATTERN.match(heading_match["metadata"] or "")
    )


def _find_max_score_text(roster: Roster, column_index: int, metadata: str | None) -> str:
    """Return the maximum score in Canvas's "Points Possible" row or in `metadata`, or ""."""
    if roster.system == "canvas":
        rows = (row for row in roster.sheet.rows if "points possible" in row[0].lower())
        return next((row[column_index] for row in rows), "")
    match = re.search(r"[:：]\s*(\d+(?:[.,\s]\d+)*)", metadata or "")
    return match[1] if match else ""
