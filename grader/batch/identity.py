"""Identifies the assignment that a results directory was graded with."""

from grader.assignment.data import load_data
from grader.assignment.loading import load_assignment, translate_assignment_errors
from grader.assignment.paths import (
    RUBRIC_FILE_NAME,
    AssignmentPaths,
    list_bundled_rubrics,
    locate_assignment,
)
from grader.assignment.rubric import Rubric
from grader.batch.fingerprints import compute_sources_digest
from grader.common.errors import UserError
from grader.gradebook.model.events import BatchEvent, EventHistory, RubricVersion
from grader.gradebook.storage.results_directory import ResultsDirectory
from grader.judge.case_suite import CaseSuite


def locate_recorded_assignment(
    events: EventHistory, directory: ResultsDirectory
) -> AssignmentPaths:
    """Locate the assignment of the last batch, or raise UserError if its rubric file is missing.

    The path of a bundled assignment changes with the installation. A bundled assignment replaces a
    missing path only if `events` show that the class was graded with it; an equal name is not
    sufficient.
    """
    batch = events.find_last_event(BatchEvent)
    assert batch
    if batch.rubric_file.is_file():
        return locate_assignment(str(batch.rubric_file))
    if bundled_rubric := list_bundled_rubrics().get(batch.assignment):
        paths = locate_assignment(str(bundled_rubric))
        if _is_installed_path(batch) or _has_recorded_content(paths, batch, events, directory):
            return paths
    raise UserError(
        f"This class was graded with {batch.rubric_file}, which no longer exists. Restore that "
        "file, or give its new location: `grader batch --out RESULTS --assignment PATH`."
    )


def require_same_assignment(events: EventHistory, paths: AssignmentPaths) -> None:
    """Raise UserError unless `paths` has the last batch's name or a recorded rubric's check ids."""
    batch = events.find_last_event(BatchEvent)
    if batch is None or batch.assignment in ("", paths.name):
        return
    recorded_ids = [
        _get_rubric_ids(version.rubric) for version in events.list_events(RubricVersion)
    ]
    if _get_rubric_ids(paths.read_rubric()) not in recorded_ids:
        raise UserError(
            f"This class was graded with {batch.assignment}, and {paths.name} has other checks. "
            f"Choose another --out. If {paths.name} is an edited copy that should replace "
            f"{batch.assignment} for this class, add --replace-assignment."
        )


def _get_rubric_ids(rubric: Rubric) -> set[str]:
    """Return the check ids of `rubric`, or its part ids if it has only written parts."""
    return set(rubric.entry_by_check_id) or {part.id for part in rubric.parts}


def _is_installed_path(batch: BatchEvent) -> bool:
    """Return whether the rubric file of `batch` was inside an installed `grader` package."""
    suffix = "grader", "bundled", "rubrics", batch.assignment, RUBRIC_FILE_NAME
    return batch.rubric_file.parts[-len(suffix) :] == suffix


def _has_recorded_content(
    paths: AssignmentPaths, batch: BatchEvent, events: EventHistory, directory: ResultsDirectory
) -> bool:
    """Return whether `paths` contains exactly the rubric, checks and reference of `batch`.

    This detects a moved Git clone, whose paths have the same form as a user's assignment's.
    """
    rubrics = [
        version.rubric for version in events.list_events(RubricVersion) if not version.is_local
    ]
    if rubrics[-1:] != [paths.read_rubric()]:
        return False
    assignment = load_assignment(paths)
    with translate_assignment_errors(paths):
        data = load_data(assignment.rubric.data, batch.data_directory, assignment.generate_data)
    return (
        compute_sources_digest(CaseSuite(assignment, data, directory.resolve_seed(None)), paths)
        == batch.sources_digest
    )
