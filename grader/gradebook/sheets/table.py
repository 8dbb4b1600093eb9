"""Reads CSV files and workbooks, detecting their format and header row, and writes CSV files."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from grader.common.errors import UserError
from grader.common.text_files import read_bytes
from grader.reports.plain import escape_control_characters

_MAX_SHEET_BYTES = 50_000_000
_MAX_TITLE_ROW_COUNT = 30
# Matches a blank row, a Markdown code fence or a horizontal rule.
_SEPARATOR_ROW_PATTERN = re.compile(r"|`{3,}|[-=\s]{3,}")
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def normalize_name(text: str) -> str:
    """Return `text` case-folded and without accents, whitespace or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKD", text.casefold()))


@dataclass(eq=False)
class SheetRow:
    line_number: int
    cells: list[str]

    def __getitem__(self, column: int | None) -> str:
        """Return the stripped cell at `column`, or "" if `column` is None or out of range."""
        return self.cells[column].strip() if column is not None and column < len(self.cells) else ""


@dataclass(frozen=True)
class CsvFormat:
    """The encoding and dialect of a CSV file, used to write a derived file in the same format."""

    encoding: str = "utf-8-sig"
    delimiter: str = ","
    line_terminator: str = "\r\n"
    should_quote_all: bool = False

    def encode_rows(self, rows: Iterable[Sequence[str]]) -> bytes:
        buffer = io.StringIO()
        csv.writer(
            buffer,
            delimiter=self.delimiter,
            lineterminator=self.line_terminator,
            quoting=csv.QUOTE_ALL if self.should_quote_all else csv.QUOTE_MINIMAL,
        ).writerows(
            [escape_control_characters(cell, allowed_characters="\t\r\n") for cell in row]
            for row in rows
        )
        return buffer.getvalue().encode(self.encoding)


@dataclass
class Spreadsheet:
    path: Path
    content: bytes
    csv_format: CsvFormat
    header: SheetRow
    rows: list[SheetRow]  # the non-blank rows after the header

    @cached_property
    def normalized_headings(self) -> list[str]:
        return [normalize_name(cell) for cell in self.header.cells]

    def find_column_index(self, *names: str) -> int | None:
        """Return the column index of the first of `names` that is a heading, or None.

        Raise UserError if two columns have that heading.
        """
        for name in map(normalize_name, names):
            if self.normalized_headings.count(name) > 1:
                heading = self.header[self.normalized_headings.index(name)]
                raise self.create_row_error(self.header, f"two columns are named {heading!r}")
            if name in self.normalized_headings:
                return self.normalized_headings.index(name)
        return None

    def create_row_error(self, row: SheetRow, message: str) -> UserError:
        return UserError(f"{self.path}, line {row.line_number}: {message}")


# Takes a row and the rows after it, and returns whether the row can be the header.
HeaderPredicate = Callable[[SheetRow, Sequence[SheetRow]], bool]


def is_workbook(content: bytes) -> bool:
    """Return whether `content` has a workbook's file signature.

    The file extension is unreliable, because Blackboard's .xls files are text.
    """
    return content.startswith(_WORKBOOK_SIGNATURES)


def read_sheet(
    path: Path, is_header: HeaderPredicate, header_description: str, encoding: str | None = None
) -> Spreadsheet:
    """Read the CSV file or workbook at `path`, detecting its delimiter and header row.

    Of the first rows that `is_header` accepts under any delimiter, the one with the most non-empty
    cells is the header. `header_description` describes the required columns in error messages.
    """
    if path.is_file() and path.stat().st_size > _MAX_SHEET_BYTES:
        raise UserError(f"{path}: a sheet may be at most {_MAX_SHEET_BYTES // 10**6} MB.")
    content = read_bytes(path)
    tables = (
        _iter_worksheets(path, content)
        if is_workbook(content)
        else _iter_csv_candidates(path, content, encoding)
    )
    candidates = []
    for csv_format, all_rows in tables:
        rows = [
            row
            for row in all_rows
            if not _SEPARATOR_ROW_PATTERN.fullmatch("".join(row.cells).strip())
        ]
        if sheets := [
            Spreadsheet(
                path,
                content,
                csv_format,
                header,
                [row for row in rows[i + 1 :] if row.cells != header.cells],
            )
            for i, header in enumerate(rows[:_MAX_TITLE_ROW_COUNT])
            if is_header(header, rows[i + 1 :])
        ]:
            candidates.append(max(sheets, key=_count_header_cells))
    if not candidates:
        raise UserError(f"{path}: found no header row. It needs {header_description}.")
    if is_workbook(content) and len(candidates) > 1:
        raise UserError(
            f"{path}: several of its worksheets have {header_description}. Keep only one."
        )
    sheet = max(candidates, key=_count_header_cells)
    for row in sheet.rows:
        if any(map(str.strip, row.cells[len(sheet.header.cells) :])):
            hint = f"Is a {sheet.csv_format.delimiter!r} not in quotes?"
            raise sheet.create_row_error(row, f"it has more cells than the header. {hint}")
        if isinstance(row, _UnclosedQuoteRow):
            raise sheet.create_row_error(row, "a quotation mark opens here and is never closed")
    return sheet


class _UnclosedQuoteRow(SheetRow):
    """A row with an unclosed quotation mark, whose last cell includes the following lines."""


def _count_header_cells(sheet: Spreadsheet) -> int:
    return sum(map(bool, sheet.header.cells))


def _iter_csv_candidates(
    path: Path, content: bytes, requested_encoding: str | None
) -> Iterator[tuple[CsvFormat, list[SheetRow]]]:
    """Decode `content`, and yield its format and rows for each delimiter that parses it."""
    # Legacy encodings are never guessed, because a few names are too small a sample.
    # --encoding applies to all of a command's sheets, so a byte-order mark takes precedence.
    detected_encoding = json.detect_encoding(content)
    encoding = (
        requested_encoding
        if requested_encoding and detected_encoding == "utf-8"
        else detected_encoding
    )
    try:
        lines = list(io.StringIO(content.decode(encoding), newline=""))
    except LookupError:
        raise UserError(f"--encoding: there is none named {encoding!r}.") from None
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise UserError(
            f"{path}, line {line_number}: this is not {encoding.upper()} text, and a guess at its "
            'encoding could garble names. Save the sheet as "CSV UTF-8" or .xlsx, or name the '
            "encoding, such as --encoding cp1252 (Western Windows) or --encoding gbk (Chinese)."
        ) from None
    line_terminator = "\r\n" if lines and lines[0].endswith("\r\n") else "\n"
    for delimiter in ",;\t|":
        should_quote_all = bool(lines) and lines[0].startswith('"') and f'"{delimiter}"' in lines[0]
        try:
            yield (
                CsvFormat(encoding, delimiter, line_terminator, should_quote_all),
                list(_parse_csv_rows(lines, delimiter)),
            )
        except csv.Error:
            continue


def _parse_csv_rows(lines: list[str], delimiter: str) -> Iterator[SheetRow]:
    reader, start = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    for cells in reader:
        row_lines = lines[start : reader.line_num]
        is_unclosed = len(row_lines) > 1 and "".join(row_lines).count('"') % 2 == 1
        yield _UnclosedQuoteRow(start + 1, cells) if is_unclosed else SheetRow(start + 1, cells)
        start = reader.line_num


def _iter_worksheets(path: Path, content: bytes) -> Iterator[tuple[CsvFormat, list[SheetRow]]]:
    """Yield the default format and the rows of each worksheet, without leading empty columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        for name in workbook.sheet_names:
            worksheet = workbook.get_sheet_by_name(name, load_merged_cells=False)
            rows = worksheet.to_python(skip_empty_area=False)
            first_column = min(
                (i for row in rows for i, cell in enumerate(row) if cell != ""), default=0
            )
            yield (
                CsvFormat(),
                [
                    SheetRow(line_number, [*map(_format_workbook_cell, row[first_column:])])
                    for line_number, row in enumerate(rows, 1)
                ],
            )
    except CalamineError as error:
        raise UserError(
            f"{path}: this workbook cannot be read ({error}). Save it as CSV."
        ) from None


def _format_workbook_cell(cell: object) -> str:
    return f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def parse_number(cell: str) -> float | None:
    """Parse `cell` as a number with a decimal point or comma. Return None if it is not a number."""
    cell = unicodedata.normalize("NFKC", cell)  # Chinese input methods type full-width characters.
    is_number = re.fullmatch(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d\d?)?", cell)
    return float(cell.replace(",", ".")) if is_number else None


def parse_lms_number(cell: str) -> float | None:
    """Parse `cell` as a number that may have thousands separators, such as 1,000 or 1.000,00.

    An LMS writes at most two decimal zeros, so 1.000 is parsed as one thousand.
    """
    cell = re.sub(r"[\s']", "", cell)
    match = re.fullmatch(r"[1-9]\d{0,2}([.,])(?:\d{3}\1)*\d{3}((?!\1)[.,]\d+)?", cell)
    if match and (match[1] == "," or match[2] or cell.endswith("0")):
        cell = cell.replace(match[1], "")
    return parse_number(cell)


def escape_formula(value: str) -> str:
    """Prefix `value` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    is_formula = value.lstrip().startswith(("=", "+", "-", "@")) or value[:1] in ("\t", "\r")
    return "'" + value if is_formula else value


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and escape_formula(cell[1:]) == cell else cell


def _format_csv_cell(value: str | float | None) -> str:
    if value is None:
        return ""
    return escape_formula(value) if isinstance(value, str) else f"{value:g}"


def encode_csv(rows: Iterable[Sequence[str | float | None]]) -> bytes:
    content = CsvFormat("utf-8").encode_rows(
        [_format_csv_cell(value) for value in row] for row in rows
    )
    # Excel needs a byte-order mark to decode non-ASCII text, but many programs mishandle the mark.
    return content if content.isascii() else b"\xef\xbb\xbf" + content
