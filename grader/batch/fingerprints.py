"""Computes digests of the inputs that can change a check's outcome.

Whole files are hashed, so editing a comment also causes regrading. Regrading takes minutes, whereas
an undetected change would leave wrong scores. The rubric is excluded, because
`Gradebook.fingerprint_by_check_id` adds the rubric settings that affect each check.
"""

import os
from pathlib import Path

from grader.assignment.paths import RUBRIC_FILE_NAME, AssignmentPaths
from grader.common.paths import PACKAGE_DIRECTORY
from grader.execution.launch.environment import PythonEnvironment
from grader.judge.case_suite import CaseSuite
from grader.submissions.entries import is_ignored_path
from grader.submissions.files import compute_files_digest

_GRADING_PACKAGES = (
    "assignment",
    "common",
    "diagnosis",
    "execution",
    "judge",
    "sandbox",
    "submissions",
    "values",
)
_EXCLUDED_FILE_NAMES = (RUBRIC_FILE_NAME, "answers.md")


def compute_sources_digest(suite: CaseSuite, paths: AssignmentPaths) -> str:
    """Return a digest of the assignment's code, the grading code, the data and the seed."""
    directory_by_prefix = {
        "checks": paths.checks_directory,
        "reference": paths.reference_directory,
        **{name: PACKAGE_DIRECTORY / name for name in _GRADING_PACKAGES},
    }
    files = {
        f"{prefix}/{name}": file.read_bytes()
        for prefix, directory in directory_by_prefix.items()
        for name, file in _find_source_files(directory).items()
        if name not in _EXCLUDED_FILE_NAMES and file != paths.rubric_file
    }
    assignment = suite.assignment
    files |= {
        "handout": repr([sorted(assignment.supplied_names), assignment.signatures]).encode(),
        "grading.py": (PACKAGE_DIRECTORY / "grading.py").read_bytes(),
        **{f"data/{name}": content for name, content in suite.data.files.items()},
        "seed": str(suite.seed).encode(),
    }
    return compute_files_digest(files)


def compute_environment_digest(environment: PythonEnvironment, suite: CaseSuite) -> str:
    """Return a digest of the Python version, the packages and the container's base image."""
    base_image = os.environ.get("GRADER_BASE_IMAGE")
    # The name of each .dist-info directory includes the package's version.
    entry_names = sorted(
        {name for directory in environment.library_directories for name in os.listdir(directory)}
        - {"__pycache__"}
    )
    digest_inputs = [environment.version_info, entry_names, suite.rubric.packages, base_image]
    return compute_files_digest({"": repr(digest_inputs).encode()})


def _find_source_files(directory: Path) -> dict[str, Path]:
    """Return the files under `directory` that are not ignored, by relative path."""
    path_by_name = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*")}
    return {
        name: path
        for name, path in path_by_name.items()
        if path.is_file() and not is_ignored_path(name)
    }
