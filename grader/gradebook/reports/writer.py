"""Writes gradebook.csv and the HTML pages from stored results, without running students' code."""

import contextlib
import hashlib
from pathlib import Path

from filelock import Timeout

from grader.common.atomic_write import write_file_atomically
from grader.gradebook.model.gradebook import Gradebook
from grader.gradebook.model.owners import SubmissionOwner
from grader.gradebook.reports.class_page import ClassSummary
from grader.gradebook.reports.table import iter_gradebook_rows
from grader.gradebook.sheets.table import encode_csv
from grader.gradebook.storage.results_directory import (
    ResultsDirectory,
    build_directory_names,
    read_result,
)
from grader.gradebook.store import ResultsStore
from grader.judge.grade import Grade
from grader.judge.result import Result
from grader.reports.feedback import render_feedback_page
from grader.reports.html import compute_templates_digest

_FEEDBACK_FILE_NAME, _RESULT_FILE_NAME = "feedback.html", "result.json"


class ReportWriter:
    """Writes the reports for one result at a time, and retains only a summary to save memory."""

    def __init__(self, directory: ResultsDirectory, gradebook: Gradebook) -> None:
        self.gradebook, self._directory = gradebook, directory
        self.directory_by_student = build_directory_names(
            [member.id for owner in gradebook.owners for member in owner.members]
        )
        # Each value is the old and the new automatic score.
        self.score_change_by_student: dict[str, tuple[float | None, float | None]] = {}
        self._summary = ClassSummary(gradebook.rubric)
        self._page_inputs = compute_templates_digest() + gradebook.rubric.model_dump_json()
        self._remove_stale_reports()

    @property
    def grades(self) -> list[Grade]:
        return self._summary.list_grades()

    def get_feedback_path(self, student: str) -> Path:
        return (
            self._directory.path
            / "students"
            / self.directory_by_student[student]
            / _FEEDBACK_FILE_NAME
        )

    def write_owner_reports(self, owner: SubmissionOwner, result: Result) -> None:
        """Write result.json and the feedback page for each member of `owner`."""
        grades = [self.gradebook.compute_grade(owner, member, result) for member in owner.members]
        self._summary.add_grades(grades, result)
        for grade in grades:
            self._write_student_report(grade, result.model_copy(update={"student": grade.id}))

    def write_class_reports(self) -> None:
        """Write gradebook.csv and index.html for the results passed to `write_owner_reports`."""
        rows = iter_gradebook_rows(self.gradebook.rubric, self.grades)
        write_file_atomically(self._directory.path / "gradebook.csv", encode_csv(rows))
        link_by_student = {
            student: f"students/{directory_name}/{_FEEDBACK_FILE_NAME}"
            for student, directory_name in self.directory_by_student.items()
        }
        page = self._summary.render_page(link_by_student, self.gradebook.blocking_issues)
        write_file_atomically(self._directory.path / "index.html", page.encode())

    def _write_student_report(self, grade: Grade, result: Result) -> None:
        page_file, result_json = self.get_feedback_path(grade.id), result.model_dump_json().encode()
        result_file = page_file.with_name(_RESULT_FILE_NAME)
        if not result_file.exists() or result_file.read_bytes() != result_json:
            previous = read_result(result_file)
            if previous and previous.final_automatic_score != grade.automatic_score:
                self.score_change_by_student[grade.id] = (
                    previous.final_automatic_score,
                    grade.automatic_score,
                )
            write_file_atomically(result_file, result_json)
        # A page ends with a digest of its inputs, so an up-to-date page is not rendered again.
        digest = hashlib.sha256(result_json + f"{self._page_inputs}{grade!r}".encode()).hexdigest()
        trailer = f"<!-- {digest} -->\n".encode()
        if not (page_file.exists() and page_file.read_bytes().endswith(trailer)):
            write_file_atomically(
                page_file,
                render_feedback_page(self.gradebook.rubric, result, grade).encode() + trailer,
            )

    def _remove_stale_reports(self) -> None:
        """Delete the reports of students no longer in the class, so that none is sent in error."""
        current_names = set(self.directory_by_student.values())
        for directory in self._directory.path.glob("students/*/"):
            if directory.name not in current_names and (directory / _RESULT_FILE_NAME).exists():
                (directory / _FEEDBACK_FILE_NAME).unlink(missing_ok=True)
                (directory / _RESULT_FILE_NAME).unlink()
                with contextlib.suppress(OSError):  # Staff may have added other files.
                    directory.rmdir()


def acquire_write_lock(store: ResultsStore) -> contextlib.AbstractContextManager[object]:
    """Acquire the results directory's write lock, emitting a notice if the call will block."""
    lock = store.directory.create_write_lock()
    try:
        return lock.acquire(blocking=False)
    except Timeout:
        store.emit_notice(
            f"Waiting for another command, such as a batch, to finish writing to "
            f"{store.directory.path}. Press Ctrl+C to cancel."
        )
        return lock.acquire()


def write_reports_under_lock(store: ResultsStore) -> ReportWriter:
    """Write the gradebook and every page. The caller must hold the write lock."""
    writer = ReportWriter(store.directory, store.load_gradebook())
    for owner in writer.gradebook.owners:
        writer.write_owner_reports(owner, writer.gradebook.get_result(owner))
    writer.write_class_reports()
    return writer


def write_reports(store: ResultsStore) -> ReportWriter:
    with acquire_write_lock(store):
        return write_reports_under_lock(store)
