"""Implements `grader batch`: records new attempts, then grades the submissions that need it."""

import contextlib
import itertools
import os
import shutil
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from grader.assignment.data import load_data, require_data_directory
from grader.assignment.loading import load_assignment, translate_assignment_errors
from grader.assignment.paths import AssignmentPaths, locate_assignment
from grader.authoring.validation import validate_assignment
from grader.batch.fingerprints import compute_environment_digest, compute_sources_digest
from grader.batch.identity import locate_recorded_assignment, require_same_assignment
from grader.batch.intake.attempt_import import detect_renames, filter_new_attempts, store_attempts
from grader.batch.intake.download import BulkDownload, open_download
from grader.batch.pool import LocalPool, PoolError, WorkerPool
from grader.batch.regrading import merge_results, needs_grading
from grader.batch.secret_paths import list_secret_paths
from grader.batch.worker import GradingTask, GradingWorker, WorkerConfig
from grader.common.atomic_write import write_file_atomically
from grader.common.errors import UserError
from grader.common.formatting import format_count
from grader.common.sources import is_notebook
from grader.execution.launch.environment import PythonEnvironment
from grader.gradebook.model.events import Attempt, BatchEvent, RubricVersion
from grader.gradebook.model.gradebook import Gradebook
from grader.gradebook.model.owners import OwnerResolver, SubmissionOwner
from grader.gradebook.reports.writer import ReportWriter
from grader.gradebook.sheets.ids import IdIndex
from grader.gradebook.sheets.roster import Roster
from grader.gradebook.storage.results_directory import ResultsDirectory
from grader.gradebook.store import ResultsStore
from grader.judge.case_suite import CaseSuite
from grader.judge.result import GradingStatus, Result
from grader.reports.html import preload_templates


@dataclass(frozen=True)
class BatchSettings:
    submissions_path: Path | None
    assignment: str | None
    output_directory: Path
    data_directory: Path | None = None
    roster_file: Path | None = None
    groups_file: Path | None = None
    encoding: str | None = None
    worker_count: int = 1
    seed: int | None = None
    sandbox_name: str = "auto"
    layout: str = "auto"
    scheduler_address: str | None = None
    python_executable: str | None = None
    replace_assignment: bool = False


@dataclass
class BatchSummary:
    report_writer: ReportWriter
    layout: str = "plain"
    graded_count: int = 0
    sandbox_name: str = ""
    # The owners whose graded attempt comes from an earlier download and is not in the current one.
    retained_owner_ids: list[str] = field(default_factory=list)


def run_batch(
    settings: BatchSettings,
    on_notice: Callable[[str], None] = print,
    on_progress: Callable[[int, int], None] = lambda *_: None,
) -> BatchSummary:
    """Import the download, grade the submissions and write the reports.

    `on_progress` receives the number of completed owners and the total number of owners.
    """
    directory, download_path = (
        ResultsDirectory(settings.output_directory),
        settings.submissions_path,
    )
    original_paths = _locate_assignment(settings, directory, on_notice)
    if download_path and not download_path.exists():
        raise UserError(f"{download_path} does not exist.")
    if download_path and directory.is_managed_path(download_path):
        raise UserError(
            f"{download_path}: the grader writes where the submissions are. Choose another --out."
        )
    directory.initialize_directory()
    with directory.acquire_batch_lock():
        store = ResultsStore(settings.output_directory, on_notice, original_paths.rubric_file)
        paths, suite, batch, rubric_version = _prepare_batch(settings, store, original_paths)
        layout, attempts = _record_batch(settings, store, batch, rubric_version)
        store.result_table.synchronize_files()  # marks.sqlite may not have existed until now.
        summary = BatchSummary(ReportWriter(directory, gradebook := store.load_gradebook()), layout)
        primary_attempts = [
            (owner, gradebook.get_attempt_selection(owner).submission_files.primary_attempt)
            for owner in gradebook.owners
        ]
        downloaded_digests = {attempt.digest for attempt in attempts}
        summary.retained_owner_ids = [
            owner.id
            for owner, attempt in primary_attempts
            if attempts and attempt and attempt.digest not in downloaded_digests
        ]
        _grade_submissions(settings, paths, suite, store, summary, on_progress)
    return summary


def _locate_assignment(
    settings: BatchSettings, directory: ResultsDirectory, on_notice: Callable[[str], None]
) -> AssignmentPaths:
    """Locate `settings.assignment`, or the last batch's assignment if none is given."""
    if settings.submissions_path and settings.assignment:
        return locate_assignment(settings.assignment)
    if not directory.is_results_directory():
        raise UserError("The first batch needs the submissions, and --assignment.")
    events = ResultsStore(settings.output_directory, on_notice).event_log.read_events()
    if settings.assignment:
        return locate_assignment(settings.assignment)
    return locate_recorded_assignment(events, directory)


def _prepare_batch(
    settings: BatchSettings, store: ResultsStore, original_paths: AssignmentPaths
) -> tuple[AssignmentPaths, CaseSuite, BatchEvent, RubricVersion]:
    """Load the assignment, and return its paths, its suite and the two events to record.

    If the results directory has a local rubric, the returned paths refer to that rubric.
    """
    events = store.event_log.read_events()
    last_batch = events.find_last_event(BatchEvent)
    if not settings.replace_assignment:
        require_same_assignment(events, original_paths)
    paths = original_paths
    if (last_version := events.find_last_event(RubricVersion)) and last_version.is_local:
        paths = replace(original_paths, rubric_file=store.directory.rubric_file)
        if not paths.rubric_file.exists():
            write_file_atomically(paths.rubric_file, last_version.text.encode())
        store.emit_notice(f"The rubric is {paths.rubric_file}, in place of the assignment's.")
    assignment = load_assignment(paths)
    data_directory = (
        settings.data_directory.resolve()
        if settings.data_directory
        else (last_batch.data_directory if last_batch else None)
    )
    require_data_directory(assignment.rubric.data, data_directory)
    with translate_assignment_errors(paths):
        data = load_data(assignment.rubric.data, data_directory, assignment.generate_data)
    suite = CaseSuite(assignment, data, store.directory.resolve_seed(settings.seed))
    python_path = last_batch.python_path if last_batch else None
    if executable := settings.python_executable:
        python_path = (
            None
            if executable == "own"
            else Path(os.path.abspath(shutil.which(executable) or executable))
        )
    environment = PythonEnvironment.from_path(python_path)
    if python_path:
        store.emit_notice(f"Students' code runs on {python_path}. To go back, pass `--python own`.")
    batch = BatchEvent(
        python_path=python_path,
        environment_digest=compute_environment_digest(environment, suite),
        assignment=original_paths.name,
        rubric_file=original_paths.rubric_file,
        model_answers=paths.read_model_answers(),
        data_directory=data_directory,
        sources_digest=compute_sources_digest(suite, original_paths),
    )
    return paths, suite, batch, store.load_current_rubric(original_paths.rubric_file)


def _record_batch(
    settings: BatchSettings, store: ResultsStore, batch: BatchEvent, rubric_version: RubricVersion
) -> tuple[str, list[Attempt]]:
    """Record `batch` with its sheets and attempts. Return the download's layout and all attempts.

    All input is read before the first event is appended, so invalid input records nothing.
    """
    policy, event_log = store.load_policy(), store.event_log
    sheet = store.read_sheet(settings.roster_file, "roster", settings.encoding)
    download, attempts = BulkDownload("plain", [], []), []
    if path := settings.submissions_path:
        roster_ids = [id for entry in sheet[0].entries for id in entry.ids] if sheet else []
        with open_download(
            path, rubric_version.rubric.files, settings.layout, store.directory.path, roster_ids
        ) as download:
            attempts = store_attempts(download.attempts, str(path.resolve()), store.directory)
    if sheet and sheet[0].moodle_columns and (names := {attempt.name for attempt in attempts}):
        sheet = store.read_sheet(settings.roster_file, "roster", settings.encoding, names)
    groups_sheet = (
        store.read_sheet(settings.groups_file, "groups", settings.encoding)
        if settings.groups_file
        else None
    )
    if groups_sheet:
        _validate_groups(groups_sheet[0], sheet[0] if sheet else None)
    batch.skipped_files = download.skipped_files
    with event_log.lock:
        store.record_rubric_version(rubric_version)
        events = event_log.read_events()
        new_attempts = filter_new_attempts(attempts, events.list_attempts())
        if new_attempts or not batch.has_same_fields(events.find_last_event(BatchEvent)):
            for attempt in new_attempts:
                attempt.batch = len(events.all_events) + 1
            event_log.append_events(batch, *new_attempts)
        for roster, roster_event in filter(None, [sheet, groups_sheet]):
            roster_event.batch = batch.number
            store.record_sheet(roster, roster_event)
        if new_attempts:
            resolver = OwnerResolver(event_log.read_events(), policy.group_work)
            overrides = list(detect_renames(resolver, attempts, new_attempts))
            event_log.append_events(*overrides)
            for override in (override for override in overrides if not override.review_reason):
                store.emit_notice(
                    f"{override.submitter_id} was renamed to {override.students[0]}. "
                    "Its marks follow."
                )
    return download.layout, attempts


def _validate_groups(groups: Roster, roster: Roster | None) -> None:
    """Raise UserError if `groups` has no group column, or a group is only partly in `roster`.

    A group with no member in `roster` is accepted, because it belongs to another course section.
    """
    if groups.entries[0].group is None:
        raise UserError(f"{groups.sheet.path}: it needs a column named Group or Team.")
    index = IdIndex((entry.ids, entry) for entry in (roster.entries if roster else ()))
    enrolled_flags = [any(map(index.find_by_id, entry.ids)) for entry in groups.entries]
    enrolled_groups = {entry.group for entry in itertools.compress(groups.entries, enrolled_flags)}
    for entry, row, is_enrolled in zip(groups.entries, groups.rows, enrolled_flags, strict=True):
        if entry.group and entry.group in enrolled_groups and not is_enrolled:
            raise groups.sheet.create_row_error(row, f"{entry.ids[0]} is not on the roster")


def _grade_submissions(
    settings: BatchSettings,
    paths: AssignmentPaths,
    suite: CaseSuite,
    store: ResultsStore,
    summary: BatchSummary,
    on_progress: Callable[[int, int], None],
) -> None:
    """Grade each submission that needs grading, write all reports and update `summary`."""
    writer, gradebook = summary.report_writer, summary.report_writer.gradebook
    # Owners with identical files share one task.
    pending_owners_by_digest: dict[str, list[SubmissionOwner]] = {}
    digest_by_owner_id: dict[str, str] = {}
    completed_owners: set[SubmissionOwner] = set()

    def report_result(owner: SubmissionOwner, result: Result) -> None:
        writer.write_owner_reports(owner, result)
        completed_owners.add(owner)
        on_progress(len(completed_owners), len(gradebook.owners))

    def generate_tasks() -> Iterator[GradingTask]:
        """Yield a task for each distinct submission to grade, and report the up-to-date results."""
        for owner in gradebook.owners:
            files = gradebook.get_attempt_selection(owner).submission_files
            result = gradebook.get_result(owner)
            if files.digest in pending_owners_by_digest:
                pending_owners_by_digest[files.digest].append(owner)
            elif needs_grading(gradebook, owner, result):
                pending_owners_by_digest[files.digest] = [owner]
                digest_by_owner_id[owner.id] = files.digest
                yield GradingTask(owner.id, store.directory.load_files(files))
            else:
                report_result(owner, result)

    def save_result(result: Result) -> None:
        summary.graded_count += 1
        result.digest = digest_by_owner_id.pop(result.student)
        result.environment = gradebook.batch.environment_digest
        for check in result.checks():
            has_run = check.outcome.is_decided or check.review_reason
            is_final = has_run or result.status is GradingStatus.UNREADABLE
            check.fingerprint = gradebook.fingerprint_by_check_id[check.id] if is_final else ""
        result = merge_results(gradebook, store.directory.load_result(result.digest), result)
        store.result_table.save_result(result)
        for owner in pending_owners_by_digest.pop(result.digest):
            report_result(owner, gradebook.rescore_result(owner, result))

    on_progress(0, len(gradebook.owners))
    tasks = generate_tasks()
    if first_task := next(tasks, None):  # A batch without tasks starts no sandbox.
        with contextlib.closing(
            _open_pool(settings, paths, suite, store.directory, gradebook, first_task)
        ) as pool:
            summary.sandbox_name = pool.sandbox_name
            try:
                for result in pool.grade_tasks(itertools.chain([first_task], tasks)):
                    save_result(result)
            except PoolError as error:
                # The gradebook must show the saved results, and the others as not graded.
                for owner in gradebook.owners:
                    if owner not in completed_owners:
                        writer.write_owner_reports(owner, gradebook.get_result(owner))
                writer.write_class_reports()
                raise UserError(
                    f"{error}\nThis batch saved {format_count(summary.graded_count, 'result')}. "
                    "To grade the rest, repeat the command, or run `grader batch --out RESULTS` "
                    "on this machine."
                ) from None
    writer.write_class_reports()


def _open_pool(
    settings: BatchSettings,
    paths: AssignmentPaths,
    suite: CaseSuite,
    directory: ResultsDirectory,
    gradebook: Gradebook,
    first_task: GradingTask,
) -> WorkerPool:
    """Validate the assignment, and return a local or cluster pool as `settings` specifies."""
    assert suite.seed is not None
    secret_paths = list_secret_paths(gradebook, directory, paths)
    if settings.seed is not None:
        secret_paths.append(Path(f"/proc/{os.getpid()}/cmdline"))
    config = WorkerConfig(
        paths,
        suite.data,
        suite.seed,
        settings.sandbox_name,
        secret_paths,
        gradebook.batch.python_path,
        directory.path / "errors.log",
    )
    if gradebook.batch.python_path and any(
        is_notebook(file)
        for attempt in gradebook.owner_resolver.attempt_by_number.values()
        for file in attempt.files
    ):
        PythonEnvironment.from_path(gradebook.batch.python_path).require_packages(
            ["ipykernel", "nbclient"]
        )
    with translate_assignment_errors(paths):
        suite.generate_all_cases()
    # Validation and sandbox startup run concurrently, since both mostly wait for other processes.
    with ThreadPoolExecutor(1) as thread_pool:
        validation = thread_pool.submit(validate_assignment, suite, paths)
        if settings.scheduler_address:
            from grader.batch.cluster import ClusterPool

            pool: WorkerPool = ClusterPool(config, settings.scheduler_address)
        else:
            worker = GradingWorker(config, suite)
            worker.preload_libraries(first_task)
            pool = LocalPool(worker, settings.worker_count)
        preload_templates()
        if error := validation.exception():
            pool.close()
            raise error
    return pool
