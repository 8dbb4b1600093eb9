"""Prints the progress, summaries and attempt lists of the staff commands."""

import contextlib
import shlex
import statistics
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from grader.batch.run import BatchSummary
from grader.common.formatting import format_count, format_name_list
from grader.gradebook.model.events import Attempt
from grader.gradebook.model.gradebook import Gradebook
from grader.gradebook.model.owners import SubmissionOwner
from grader.gradebook.reports.review_summary import group_review_reasons
from grader.gradebook.reports.writer import ReportWriter
from grader.judge.result import GradingStatus
from grader.judge.review.kinds import DEFAULT_REMEDY
from grader.reports.plain import format_points
from grader.staff_cli.results_path import create_notice_printer

_MAX_LIST_ITEM_COUNT = 25
_MAX_LINE_LENGTH = 500


@contextlib.contextmanager
def show_progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Yield a progress callback, which draws a bar on a terminal and otherwise logs to stderr."""
    if not sys.stderr.isatty():
        yield _log_progress
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    console = Console(stderr=True)
    # `auto_refresh` would start a thread, which would prevent LocalPool from forking its workers.
    with Progress(*columns, console=console, transient=True, auto_refresh=False) as progress:
        task_id = progress.add_task("Grading", total=None)
        yield lambda completed_count, total_count: progress.update(
            task_id, completed=completed_count, total=total_count, refresh=True
        )


def _log_progress(completed_count: int, total_count: int) -> None:
    """Print a line each time that `completed_count` reaches another quarter of `total_count`."""
    if completed_count and (
        4 * completed_count // total_count > 4 * (completed_count - 1) // total_count
    ):
        print(f"Grading: {completed_count}/{total_count}", file=sys.stderr)


def print_batch_summary(summary: BatchSummary, results_path: Path) -> None:
    gradebook, grades = summary.report_writer.gradebook, summary.report_writer.grades
    status_counts = Counter(grade.status.replace("_", " ") for grade in grades)
    source_text = {"plain": "", "d2l": " from Brightspace"}.get(
        summary.layout, f" from {summary.layout.title()}"
    )
    team_count = sum(owner.is_team for owner in gradebook.owners)
    team_text = f", with {format_count(team_count, 'team')}" if team_count else ""
    status_text = ", ".join(f"{count} {status}" for status, count in status_counts.most_common())
    print(f"{len(grades)} students{source_text}{team_text}: {status_text}.")
    print(
        f"Ran {summary.graded_count} in the {summary.sandbox_name} sandbox."
        if summary.graded_count
        else "Nothing had to run."
    )
    if scores := [grade.automatic_score for grade in grades if grade.automatic_score is not None]:
        max_score = sum(part.points for part in gradebook.rubric.parts if not part.is_written)
        lowest, median, highest = map(
            format_points, (min(scores), statistics.median(scores), max(scores))
        )
        print(
            f"Automatic scores, out of {format_points(max_score)}: "
            f"lowest {lowest}, median {median}, highest {highest}."
        )
    _print_list(
        "Passed over, as they look like staff's files", gradebook.batch.skipped_files, results_path
    )
    _print_list(
        "The work that counts was kept from earlier", summary.retained_owner_ids, results_path
    )
    if "grader failed" in status_counts:
        print(f"The grader's own errors are in {results_path / 'errors.log'}")
    print_grading_status(summary.report_writer, results_path)


def print_grading_status(writer: ReportWriter, results_path: Path) -> None:
    """Print the score changes that `writer` detected, and the issues that staff must resolve."""
    grades = writer.grades
    change_lines = [
        f"{id}: {_format_score(old_score)} -> {_format_score(new_score)}"
        for id, (old_score, new_score) in sorted(writer.score_change_by_student.items())
    ]
    _print_list("Gained or lost marks", change_lines, results_path, len(change_lines))
    flagged_grades = sorted(
        (grade for grade in grades if grade.flag_messages),
        key=lambda grade: not grade.blocking_issues,
    )
    issue_lines = [
        *writer.gradebook.blocking_issues,
        *(f"{grade.id}: {grade.flag_messages[0]}" for grade in flagged_grades),
    ]
    _print_list("Need a person", issue_lines, results_path)
    if any(
        grade.status in (GradingStatus.UNREADABLE, GradingStatus.REFUSED)
        and grade.unmarked_part_ids
        for grade in grades
    ):
        create_notice_printer(results_path)(f"For work that could not be graded: {DEFAULT_REMEDY}")
    review_lines = [
        f"{group.summary_text} ({format_name_list(group.student_ids, 5)}). {group.remedy}"
        for group in group_review_reasons(grades)
    ]
    _print_list("Held, because the grader cannot tell", review_lines, results_path)
    if any(grade.unmarked_part_ids for grade in grades):
        print(f"\nSome parts are waiting for staff: grader mark {shlex.quote(str(results_path))}")
    final_count = sum(grade.final_total is not None for grade in grades)
    print(f"{final_count} of {len(grades)} totals are final. Open {results_path / 'index.html'}")


def print_attempts(
    gradebook: Gradebook, selected_owner: SubmissionOwner | None, results_path: Path
) -> None:
    """Print the attempts of `selected_owner`. If it is None, print all, including excluded ones."""
    for owner in [selected_owner] if selected_owner else gradebook.owners:
        selection = gradebook.get_attempt_selection(owner)
        label = f"{owner.id} {owner.name}".strip()
        create_notice_printer(results_path)(
            label if selection.revisions else f"{label}: nothing handed in"
        )
        selected_suffix = " (counts, as staff chose)" if selection.is_overridden else " (counts)"
        for revision in selection.revisions:
            lateness = {True: "late", False: "in time", None: "time unknown"}[
                revision.is_marked_late
            ]
            suffix = selected_suffix if revision in selection.selected_revisions else ""
            create_notice_printer(results_path, "  ")(
                f"{_format_attempt(revision.attempt)}; {revision.time or lateness}{suffix}"
            )
        for issue in selection.blocking_issues:
            create_notice_printer(results_path, "  ")(issue)
    excluded_lines = [
        f"{attempt.submitter_id}, {_format_attempt(attempt)}"
        for attempt in gradebook.owner_resolver.excluded_attempts
    ]
    _print_list(
        "Set aside", [] if selected_owner else excluded_lines, results_path, len(excluded_lines)
    )


def _format_attempt(attempt: Attempt) -> str:
    files = format_name_list(sorted(attempt.files), 4)
    download = f" from {Path(attempt.download).name}" if attempt.download else ""
    return f"attempt {attempt.number}{download}: {files or attempt.rejection_reason or 'no files'}"


def _format_score(score: float | None) -> str:
    return "waiting" if score is None else format_points(score)


def _print_list(
    title: str, lines: Sequence[str], results_path: Path, max_count: int = _MAX_LIST_ITEM_COUNT
) -> None:
    """Print `title` and the first `max_count` of `lines`, or nothing if `lines` is empty."""
    if lines:
        print(f"\n{title} ({len(lines)}):")
        for line in lines[:max_count]:
            create_notice_printer(results_path, "  - ")(line[:_MAX_LINE_LENGTH])
        if len(lines) > max_count:
            print(f"  and {len(lines) - max_count} more")
