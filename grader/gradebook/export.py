"""Implements `grader export`, which writes the final grades and feedback for upload to an LMS."""

import io
import math
import shlex
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import xlsxwriter

from grader.common.atomic_write import write_file_atomically
from grader.common.errors import UserError
from grader.common.formatting import format_name_list
from grader.gradebook.model.events import ExportEvent
from grader.gradebook.model.gradebook import Gradebook
from grader.gradebook.reports.table import iter_gradebook_rows
from grader.gradebook.reports.writer import (
    ReportWriter,
    acquire_write_lock,
    write_reports_under_lock,
)
from grader.gradebook.sheets.table import SheetRow, parse_lms_number
from grader.gradebook.sheets.upload import GradeColumn, select_grade_column
from grader.gradebook.store import ResultsStore
from grader.judge.grade import Grade
from grader.judge.result import GradingStatus
from grader.judge.rounding import convert_to_fraction
from grader.reports.feedback import render_feedback_page
from grader.reports.plain import format_single_line

_MAX_LISTED_PART_COUNT = 5
_UPLOAD_FILE_NAMES = ("upload.csv", "upload.xls")


@dataclass(frozen=True)
class ExportSettings:
    sheet_path: Path | None = None
    column_name: str | None = None
    should_skip_incomplete: bool = False
    should_scale: bool = False
    conflict_resolution: Literal["keep", "replace"] | None = None
    encoding: str | None = None


@dataclass
class _ExportPlan:
    """A partition of the students into final, incomplete and skipped, with the scores to upload."""

    final_grades: list[Grade] = field(default_factory=list)
    incomplete_reason_by_id: dict[str, str] = field(default_factory=dict)
    skip_reason_by_id: dict[str, str] = field(default_factory=dict)
    score_by_row: dict[SheetRow, float] = field(default_factory=dict)
    # A description of each different grade in the sheet that no earlier export wrote.
    conflict_by_id: dict[str, str] = field(default_factory=dict)


def export_grades(store: ResultsStore, settings: ExportSettings) -> Iterator[str]:
    """Write the files in export/, and yield status messages for the instructor."""
    # The lock is taken before the sheet is read, because a running batch may record a newer one.
    with acquire_write_lock(store):
        yield from _write_exports(store, settings)


def _write_exports(store: ResultsStore, settings: ExportSettings) -> Iterator[str]:
    column = _load_grade_column(store, settings)
    report_writer = write_reports_under_lock(store)
    gradebook, export_directory = report_writer.gradebook, store.directory.path / "export"
    plan = _build_export_plan(gradebook, report_writer.grades, column, settings)
    if errors := _list_export_errors(gradebook, plan, settings):
        message = "Nothing was exported, because " + "\nAlso, ".join(errors)
        if any(store.directory.path.glob("export/*")):
            message += "\nThe files in export/ are from an earlier export."
        raise UserError(message)
    files = {
        "feedback.zip": _build_feedback_zip(report_writer, plan.final_grades),
        "gradebook.xlsx": _build_workbook(report_writer),
    }
    if column:
        name, content = column.build_upload_file(plan.score_by_row)
        files[name] = content
        entry_by_row = column.roster.entry_by_row
        event = ExportEvent(
            column=column.id,
            grades={entry_by_row[row].ids[0]: score for row, score in plan.score_by_row.items()},
        )
        if not event.has_same_fields(gradebook.events.find_last_event(ExportEvent)):
            store.event_log.append_events(event)
    for name in _UPLOAD_FILE_NAMES:
        (export_directory / name).unlink(missing_ok=True)
    for name, content in files.items():
        write_file_atomically(export_directory / name, content)
        yield f"Wrote {export_directory / name}"
    yield f"Exported {len(plan.final_grades)} of {len(report_writer.grades)} students."
    yield from _format_student_reasons(plan.incomplete_reason_by_id, prefix="Left blank: ")
    yield from _format_student_reasons(plan.skip_reason_by_id, prefix="Left alone: ")
    yield from _format_student_reasons(plan.conflict_by_id, prefix="Replaced: ")
    yield from (
        f"Exported, but look again: {grade.id}: {grade.flag_messages[0]}"
        for grade in plan.final_grades
        if grade.flag_messages
    )
    if missing_ids := [
        grade.id
        for grade in plan.final_grades
        if grade.status is GradingStatus.MISSING and not grade.earned_points
    ]:
        yield f"Handed in nothing, so exported as 0: {', '.join(missing_ids)}"
    if column is None:
        yield "There is no sheet to upload, as none has been given. To get one, pass --sheet."
    elif not settings.sheet_path and column.roster.system != "plain":
        yield (
            "This used the sheet that you gave earlier. If anyone has entered grades in the LMS "
            "since, download it again and pass it as --sheet, so that they are not replaced."
        )


def _load_grade_column(store: ResultsStore, settings: ExportSettings) -> GradeColumn | None:
    """Validate and record the export's sheet, and return its grade column, or None if no sheet.

    The sheet is recorded because it may list new extensions, teams or submissions.
    """
    with store.lock_gradebook() as gradebook:
        loaded_sheet = store.read_sheet(settings.sheet_path, "sheet", settings.encoding)
        if loaded_sheet is None:
            return None
        roster, event = loaded_sheet
        last_export = gradebook.events.find_last_event(ExportEvent)
        column = select_grade_column(
            roster, settings.column_name, last_export.column if last_export else None
        )
        has_known_student = any(
            gradebook.owner_resolver.find_owner(id) for entry in roster.entries for id in entry.ids
        )
        if gradebook.owner_resolver.student_registry.has_roster and not has_known_student:
            raise UserError(f"{roster.sheet.path}: none of its students is in these results.")
        if column.max_score not in (None, 0, gradebook.rubric.total) and not settings.should_scale:
            raise UserError(
                f"{roster.sheet.path}: {column.header!r} is out of {column.max_score:g}, but the "
                f"rubric is out of {gradebook.rubric.total:g}. Change it in the LMS, or pass "
                "--scale."
            )
        if settings.should_scale and not column.max_score:
            raise UserError(
                f"{roster.sheet.path}: it states no maximum for {column.header!r}, so --scale has "
                "nothing to scale to. Give the LMS's own sheet as --sheet, or leave out --scale."
            )
        store.record_sheet(roster, event)
        return column


def _build_export_plan(
    gradebook: Gradebook, grades: list[Grade], column: GradeColumn | None, settings: ExportSettings
) -> _ExportPlan:
    plan = _ExportPlan()
    row_by_student = _map_students_to_rows(gradebook, column) if column else {}
    entry_by_row = column.roster.entry_by_row if column else {}
    earlier_exports = [
        event
        for event in gradebook.events.list_events(ExportEvent)
        if column and event.column == column.id
    ]
    for grade in grades:
        row = row_by_student.get(grade.id)
        has_marks = any(part.is_marked for part in grade.parts.values())
        is_blank = grade.status is GradingStatus.MISSING and not has_marks
        if column and row and entry_by_row[row].is_test_student:
            plan.skip_reason_by_id[grade.id] = "Canvas's test student"
        elif column and row and (skip_reason := column.get_skip_reason(row)):
            plan.skip_reason_by_id[grade.id] = f"{skip_reason} ({row[column.column_index]})"
        elif column and row is None and is_blank:
            plan.skip_reason_by_id[grade.id] = "handed in nothing, and is not in the sheet"
        elif grade.final_total is None:
            plan.incomplete_reason_by_id[grade.id] = _describe_incomplete_grade(grade)
        elif column is None:
            plan.final_grades.append(grade)
        elif row is None:
            plan.incomplete_reason_by_id[grade.id] = (
                "has no row of their own in the sheet. If they have left the class, run "
                f"`grader assign RESULTS {shlex.quote(grade.id)} --nobody`."
            )
        elif is_blank and column.has_ungraded_submission(row):
            plan.incomplete_reason_by_id[grade.id] = (
                "the LMS has work of theirs that no download holds"
            )
        else:
            score = grade.final_total
            if column.max_score and gradebook.rubric.total:
                scale = convert_to_fraction(column.max_score) / convert_to_fraction(
                    round(gradebook.rubric.total, 6)
                )
                score = grade.compute_score(scale)
            known_scores = [
                score,
                *(export.grades.get(entry_by_row[row].ids[0]) for export in earlier_exports),
            ]
            if (existing_grade := column.get_existing_grade(row)) and not _matches_any_score(
                parse_lms_number(existing_grade), known_scores
            ):
                if settings.conflict_resolution == "keep":
                    plan.skip_reason_by_id[grade.id] = (
                        f"the sheet already has {existing_grade}; ours is {score:g}"
                    )
                    continue
                plan.conflict_by_id[grade.id] = f"the sheet has {existing_grade}; ours is {score:g}"
            plan.final_grades.append(grade)
            plan.score_by_row[row] = score
    unmatched_rows = entry_by_row.keys() - row_by_student.values()
    plan.skip_reason_by_id |= {
        entry.ids[0]: "not in these results"
        for row, entry in entry_by_row.items()
        if row in unmatched_rows
    }
    # The upload file keeps the row order of the sheet.
    plan.score_by_row = {
        row: plan.score_by_row[row] for row in entry_by_row if row in plan.score_by_row
    }
    return plan


def _map_students_to_rows(gradebook: Gradebook, column: GradeColumn) -> dict[str, SheetRow]:
    """Map student ids to rows of the sheet of `column`, which must be the last recorded sheet."""
    last_sheet = gradebook.events.find_last_sheet()
    assert last_sheet
    row_by_primary_id = {
        entry.ids[0]: row for entry, row in zip(last_sheet.entries, column.roster.rows, strict=True)
    }
    return {
        member.id: row_by_primary_id[entry.ids[0]]
        for owner in gradebook.owners
        for member in owner.members
        for sheet, entry in member.roster_entries
        if sheet is last_sheet
    }


def _matches_any_score(score: float | None, candidates: Iterable[float | None]) -> bool:
    """Return whether `score` is within 0.005 of one of `candidates`."""
    return score is not None and any(
        candidate is not None and math.isclose(score, candidate, abs_tol=0.005)
        for candidate in candidates
    )


def _describe_incomplete_grade(grade: Grade) -> str:
    if grade.status is GradingStatus.NOT_GRADED:
        return " ".join(grade.flag_messages)
    status_prefix = ""
    if grade.status not in (GradingStatus.GRADED, GradingStatus.MISSING):
        status_prefix = f"{grade.status.replace('_', ' ')}; "
    reasons = [flag.text for flag in grade.blocking_issues]
    if grade.status is not GradingStatus.MISSING and grade.automatic_score is None:
        reasons += [flag.text for flag in grade.notes[:1]]
    if grade.unmarked_part_ids:
        reasons.append(
            f"unmarked: {format_name_list(grade.unmarked_part_ids, _MAX_LISTED_PART_COUNT)}"
        )
    return status_prefix + " ".join(filter(None, reasons))


def _list_export_errors(
    gradebook: Gradebook, plan: _ExportPlan, settings: ExportSettings
) -> list[str]:
    """Return the reasons why `plan` cannot be exported, each as a clause to follow "because"."""
    if gradebook.blocking_issues:
        return [f"some marks are not placed:{_format_bullet_list(gradebook.blocking_issues)}"]
    errors = []
    if plan.incomplete_reason_by_id and not settings.should_skip_incomplete:
        errors.append(
            "these are not final:"
            f"{_format_bullet_list(_format_student_reasons(plan.incomplete_reason_by_id))}\n"
            "Mark the unmarked parts with `grader mark RESULTS`, and run any command that a line "
            "names. Or pass --leave-blank, to export only the others."
        )
    if plan.conflict_by_id and settings.conflict_resolution is None:
        errors.append(
            "these already have a grade that is not from here:"
            f"{_format_bullet_list(_format_student_reasons(plan.conflict_by_id))}\n"
            "Pass --existing keep to leave those as they are, or --existing replace."
        )
    return errors


def _format_student_reasons(reason_by_id: Mapping[str, str], prefix: str = "") -> list[str]:
    return [f"{prefix}{id}: {reason}" for id, reason in reason_by_id.items()]


def _format_bullet_list(lines: Iterable[str]) -> str:
    return "".join(f"\n  - {format_single_line(line)}" for line in lines)


def _build_feedback_zip(report_writer: ReportWriter, final_grades: list[Grade]) -> bytes:
    """Return a zip of the feedback pages for `final_grades`, at the paths that the LMS expects."""
    gradebook, buffer = report_writer.gradebook, io.BytesIO()
    exported_ids = {grade.id for grade in final_grades if grade.status is not GradingStatus.MISSING}
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for owner in gradebook.owners:
            revisions = gradebook.get_attempt_selection(owner).revisions
            attempts = [
                attempt
                for attempt in reversed(
                    [*owner.attempts, *(revision.attempt for revision in revisions)]
                )
                if attempt.feedback_path
            ]
            team_attempts = [
                attempt
                for attempt in attempts
                if owner.is_team and gradebook.owner_resolver.is_team_attempt(attempt)
            ]
            members = [member for member in owner.members if member.id in exported_ids]
            if team_attempts and members:  # The LMS shows one page to the whole team.
                result = gradebook.get_result(owner)
                page = render_feedback_page(
                    gradebook.rubric, result, gradebook.compute_grade(owner, None, result)
                )
                archive.writestr(team_attempts[0].feedback_path, page)
                continue
            for member in members:
                feedback_paths = (
                    attempt.feedback_path
                    for attempt in attempts
                    if not owner.is_team or attempt.submitter_id in member.ids
                )
                name = next(feedback_paths, f"{report_writer.directory_by_student[member.id]}.html")
                archive.write(report_writer.get_feedback_path(member.id), name)
    return buffer.getvalue()


def _build_workbook(report_writer: ReportWriter) -> bytes:
    """Return the gradebook as an .xlsx file, which unlike CSV can type an id like 00123 as text."""
    buffer = io.BytesIO()
    options = {"in_memory": True, "strings_to_formulas": False, "strings_to_urls": False}
    with xlsxwriter.Workbook(buffer, options) as workbook:
        worksheet = workbook.add_worksheet("Grades")
        worksheet.freeze_panes(1, 2)
        for row_index, row in enumerate(
            iter_gradebook_rows(report_writer.gradebook.rubric, report_writer.grades)
        ):
            for column_index, cell in enumerate(row):
                write_cell = worksheet.write_string if isinstance(cell, str) else worksheet.write
                write_cell(row_index, column_index, cell)
    return buffer.getvalue()
