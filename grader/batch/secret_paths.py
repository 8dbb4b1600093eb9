"""Lists the paths that a sandbox must hide from students' code."""

from pathlib import Path

from grader.assignment.paths import AssignmentPaths
from grader.common.paths import BUNDLED_SECRET_PATHS
from grader.gradebook.model.gradebook import Gradebook
from grader.gradebook.storage.results_directory import ResultsDirectory


def list_secret_paths(
    gradebook: Gradebook, directory: ResultsDirectory, paths: AssignmentPaths
) -> list[Path]:
    """Return the paths of the solutions, checks, results, downloads and held-out data."""
    downloads = {
        Path(attempt.download)
        for attempt in gradebook.owner_resolver.attempt_by_number.values()
        if attempt.download
    }
    secret_paths = [
        *paths.secret_paths,
        *BUNDLED_SECRET_PATHS,
        directory.path,
        *sorted(download for download in downloads if download.exists()),
    ]
    if gradebook.batch.data_directory and gradebook.rubric.data.held_out:
        secret_paths.append(gradebook.batch.data_directory)
    return secret_paths
