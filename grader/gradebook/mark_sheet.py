"""Exports marks to a CSV file and imports them from a sheet, with one row per grading target."""

import functools
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from grader.common.atomic_write import write_file_atomically
from grader.common.errors import UserError
from grader.gradebook.model.events import Mark
from grader.gradebook.model.gradebook import Gradebook, GradingTarget
from grader.gradebook.model.marks import merge_comments
from grader.gradebook.reports.writer import write_reports
from grader.gradebook.sheets.table import (
    SheetRow,
    Spreadsheet,
    encode_csv,
    normalize_name,
    parse_number,
    read_sheet,
    unescape_formula,
)
from grader.gradebook.store import ResultsStore
from grader.judge.grade import PartGrade
from grader.judge.result import GradingStatus
from grader.reports.plain import escape_control_characters

_HEADER_ROW = ["student", "name", "part", "score", "out_of", "comment", "version", "note"]
_REQUIRED_COLUMNS = {"student", "part", "score"}


@dataclass(frozen=True)
class _RowVersion:
    """The `version` cell: the state from which a row was exported, used to detect stale rows."""

    revision: int
    answer_digest: str
    rubric_version: int | None = None
    cells_digest: str = ""  # a digest of the score and comment, to detect an unmodified row
    # If False, the row applies to the whole owner, even if its student has since joined a team.
    is_member_override: bool = False

    def __str__(self) -> str:
        suffix = "-m" if self.is_member_override else ""
        return (
            f"v{self.revision}-{self.answer_digest}-{self.rubric_version}-"
            f"{self.cells_digest}{suffix}"
        )

    @classmethod
    def parse_cell(cls, cell: str) -> _RowVersion:
        fields = cell.lower().removeprefix("v").split("-")
        revision, answer_digest, rubric_version, cells_digest = [*fields, "", "", ""][:4]
        if not revision.isdecimal() or not (rubric_version or "0").isdecimal():
            raise ValueError(f"the version {cell!r} has been changed")
        return cls(
            int(revision),
            answer_digest,
            int(rubric_version) if rubric_version else None,
            cells_digest,
            is_member_override=cell.lower().endswith("-m"),
        )


def _compute_cells_digest(score: float | None, comment: str) -> str:
    text = f"{'' if score is None else format(score, 'g')} {' '.join(comment.split())}"
    return f"{zlib.crc32(text.encode()):x}"


def write_marks(store: ResultsStore, path: Path) -> None:
    """Write the mark sheet to a new CSV file at `path`."""
    if path.exists():
        raise UserError(f"{path} exists, and may hold marks. Choose another name.")
    if path.suffix.lower() == ".xlsx":
        raise UserError(f"{path}: this writes a CSV. You can save it as .xlsx afterwards.")
    write_file_atomically(
        path, encode_csv([_HEADER_ROW, *_iter_mark_rows(write_reports(store).gradebook)])
    )


def _iter_mark_rows(gradebook: Gradebook) -> Iterator[list[str | float | None]]:
    """Yield a row for each target that has a comment, has a mark or needs a mark."""
    for owner in gradebook.owners:
        result = gradebook.get_result(owner)
        for member in [None, *owner.team_members]:
            for part in gradebook.rubric.parts:
                target = GradingTarget(owner, member, part)
                grade = gradebook.compute_part_grade(target, result)
                has_written_answer = part.is_written and result.status is not GradingStatus.MISSING
                is_manually_scored = grade.is_marked or grade.score is None or has_written_answer
                if grade.comment or (is_manually_scored and not member):
                    yield _build_mark_row(gradebook, target, grade)


def _build_mark_row(
    gradebook: Gradebook, target: GradingTarget, grade: PartGrade
) -> list[str | float | None]:
    assignee, part = target.member or target.owner, target.part
    # Omit an automatic or inherited score from a row with a comment, so that importing the row
    # does not turn that score into a mark.
    should_show_score = target.has_direct_mark(grade) or not (target.member or grade.comment)
    score = grade.score if should_show_score and not grade.review_reason else None
    version = _RowVersion(
        revision=grade.revision,
        answer_digest=gradebook.get_answer_digest(target.owner, part),
        rubric_version=gradebook.rubric_version.number,
        cells_digest=_compute_cells_digest(
            score, escape_control_characters(grade.comment, allowed_characters="\t\r\n")
        ),
        is_member_override=bool(target.member),
    )
    return [
        assignee.id,
        assignee.name,
        part.id,
        score,
        part.points,
        grade.comment,
        str(version),
        f"Was {grade.score:g}, but {grade.review_reason}" if grade.review_reason else "",
    ]


def read_marks(store: ResultsStore, path: Path, encoding: str | None = None) -> int:
    """Import the marks in the sheet `path` atomically, and return how many were new or changed."""
    sheet = read_sheet(
        path,
        lambda row, _: set(map(normalize_name, row.cells)) >= _REQUIRED_COLUMNS,
        "the columns student, part and score",
        encoding,
    )
    with store.lock_gradebook() as gradebook:
        parser, marks = _MarkRowParser(gradebook, sheet), []
        for row in sheet.rows:
            try:
                if mark := parser.parse_mark(row):
                    marks.append(mark)
            except ValueError as error:
                raise sheet.create_row_error(row, f"{error}. Nothing was saved.") from None
        store.event_log.append_events(*marks)
    if parser.unconfirmed_row_count:
        store.emit_notice(
            f"{parser.unconfirmed_row_count} of its rows only repeat a mark that is back for "
            "review. To confirm those, use `grader mark RESULTS`, or a new sheet from --to-csv."
        )
    write_reports(store)
    return len(marks)


class _MarkRowParser:
    """Converts the rows of one mark sheet to marks, rejecting duplicate and conflicting rows."""

    def __init__(self, gradebook: Gradebook, sheet: Spreadsheet) -> None:
        self._gradebook, self._marker = gradebook, sheet.path.name
        self._column_index_by_name = {name: sheet.find_column_index(name) for name in _HEADER_ROW}
        self._column_index_by_name["comment"] = sheet.find_column_index(
            "comment", "comments", "feedback", "reason"
        )
        self._get_result = functools.lru_cache(1)(gradebook.get_result)
        self.unconfirmed_row_count = 0
        self._line_number_by_target: dict[tuple[object, ...], int] = {}

    def parse_mark(self, row: SheetRow) -> Mark | None:
        """Return the mark in `row`, or None if `row` changes nothing.

        Raise ValueError if `row` is invalid or conflicts with a newer mark.
        """
        cells = {
            name: unescape_formula(row[column])
            for name, column in self._column_index_by_name.items()
        }
        score, comment = parse_number(cells["score"]), cells["comment"].replace("\r\n", "\n")
        if cells["score"] and score is None:
            raise ValueError(f"the score {cells['score']!r} is not a number")
        version = _RowVersion.parse_cell(cells["version"]) if cells["version"] else None
        if version and self._is_row_unmodified(version, score, comment):
            return None
        rubric_version = (
            version and version.rubric_version
        ) or self._gradebook.rubric_version.number
        target, row_target = self._resolve_targets(cells["student"], cells["part"], rubric_version)
        if version and not version.is_member_override:
            target, row_target = replace(target, member=None), replace(row_target, member=None)
        if (
            first_line := self._line_number_by_target.setdefault(target.key, row.line_number)
        ) != row.line_number:
            raise ValueError(
                f"{cells['student']} and {target.part.id} are on line {first_line} too"
            )
        grade = self._gradebook.compute_part_grade(target, self._get_result(target.owner))
        max_score = parse_number(cells["out_of"]) or (row_target.part.points if version else None)
        if score is None and not comment:
            return None
        is_only_comment_newer = (
            version and grade.score_revision <= version.revision < grade.revision
        )
        if is_only_comment_newer or not (version or comment):
            # The row's author has not seen the stored comment, so the row must not erase it.
            comment = merge_comments(comment, "", grade.comment) if comment else grade.comment
        if not self._confirms_mark(target, grade, version) and self._duplicates_last_mark(
            target, grade, score, max_score, comment
        ):
            self.unconfirmed_row_count += bool(grade.review_reason)
            return None
        if max_score not in (None, row_target.part.points):
            raise ValueError(
                f"{target.part.id} is out of {target.part.points:g}, not {max_score:g}"
            )
        if score is None and target.has_direct_mark(grade):
            raise ValueError(
                f"the score is blank, but {cells['student']} has a mark for {target.part.id}"
            )
        if version and version.revision != grade.revision and not is_only_comment_newer:
            raise ValueError(
                "someone has marked this since the sheet was written. Empty its "
                "score and comment to keep theirs, or its version to replace it"
            )
        answer_digest = (
            version.answer_digest
            if version and (version.answer_digest or version.rubric_version)
            else None
        )
        # If the score is unchanged, update only the comment, to keep selected items and credits.
        is_same_score = score == grade.score and row_target.part.points == target.part.points
        is_itemized = grade.selected_items or self._gradebook.marks.get_credits(grade)
        should_keep_score = (
            is_itemized and is_same_score and not grade.review_reason and not target.member
        )
        return self._gradebook.create_mark(
            row_target,
            score,
            comment,
            self._marker,
            answer_digest=answer_digest,
            rubric_version=rubric_version,
            updated_fields="comment" if should_keep_score else "both",
        )

    def _is_row_unmodified(self, version: _RowVersion, score: float | None, comment: str) -> bool:
        """Return whether `score` and `comment` equal the values exported with `version`."""
        if version.cells_digest:
            return version.cells_digest == _compute_cells_digest(score, comment)
        mark = self._gradebook.marks.mark_by_number.get(version.revision)
        return mark is not None and (mark.score, mark.comment) == (score, comment)

    def _resolve_targets(
        self, owner_id: str, part_name: str, rubric_version: int
    ) -> tuple[GradingTarget, GradingTarget]:
        """Return the target of a row in the current rubric, and its target in `rubric_version`."""
        owner, student = self._gradebook.owner_resolver.find_owner(owner_id) or (None, None)
        if owner is None:
            raise ValueError(f"no student, or more than one, has the id {owner_id!r}")
        history = self._gradebook.rubric_history
        if rubric_version not in history.version_by_number:
            raise ValueError(
                f"its version is not from these results: rubric version {rubric_version} is unknown"
            )
        parts = history.version_by_number[rubric_version].rubric.parts
        part_by_name = {normalize_name(part.title): part for part in parts}
        part_by_name |= {normalize_name(part.id): part for part in parts}
        part = next(
            (candidate for candidate in parts if candidate.id == part_name),
            part_by_name.get(normalize_name(part_name)),
        )
        if (
            part is None
            or not (mapping := history.get_part_mapping(rubric_version, part.id)).is_present
        ):
            raise ValueError(f"there is no part {part_name!r}")
        target = GradingTarget(owner, student if owner.is_team else None, mapping.part)
        return target, replace(target, part=part)

    def _confirms_mark(
        self, target: GradingTarget, grade: PartGrade, version: _RowVersion | None
    ) -> bool:
        """Return whether `grade` needs review and `version` is the current state of `target`.

        Only such a row can confirm a mark by repeating its score. Otherwise importing an old sheet
        again would confirm a mark for an answer that no marker has seen.
        """
        if not grade.review_reason or version is None:
            return False
        answer_digest = self._gradebook.get_answer_digest(target.owner, target.part)
        current_state = grade.revision, answer_digest, self._gradebook.rubric_version.number
        return (version.revision, version.answer_digest, version.rubric_version) == current_state

    def _duplicates_last_mark(
        self,
        target: GradingTarget,
        grade: PartGrade,
        score: float | None,
        max_score: float | None,
        comment: str,
    ) -> bool:
        """Return whether the row's values equal `grade`, or its last mark before rescaling.

        Raise ValueError if the part's points have changed and only `max_score`, which is None,
        could decide the comparison.
        """
        last_mark = self._gradebook.marks.mark_by_number.get(grade.score_revision or grade.revision)
        points = target.part.points
        if last_mark is None:
            return False
        if (score, max_score or points, comment) == (grade.score, points, grade.comment):
            return True
        has_original_values = last_mark.selected_items is None and (
            (score, comment) == (last_mark.score, grade.comment)
        )
        if has_original_values and max_score is None and last_mark.max_score != points:
            raise ValueError(
                f"this score was given out of {last_mark.max_score:g}, and the part is now out of "
                f"{points:g}. Add a column out_of to say which you mean"
            )
        return has_original_values and (max_score or points) == last_mark.max_score
