"""Implements `grader release --gradescope`. Unlike a kit, its zip file contains the solutions."""

import secrets
import zipfile
from pathlib import Path

from grader.assignment.paths import AssignmentPaths
from grader.authoring.release.requirements import build_requirements
from grader.authoring.release.vendoring import (
    GRADESCOPE_SOURCE_PATTERNS,
    build_vendored_package,
    render_release_file,
)
from grader.authoring.validation import load_validated_suite
from grader.common.errors import UserError
from grader.common.paths import BUNDLED_DIRECTORY
from grader.execution.launch.environment import PythonEnvironment
from grader.execution.runner.versions import format_release
from grader.gradescope.results import format_gradescope_results
from grader.judge.result import GradingStatus, Result

_EXECUTABLE_FILE_ATTRIBUTES = 0o100755 << 16
_MAX_PY7ZR_PYTHON_VERSION = (3, 14)  # py7zr's dependency pybcj has no wheel for later versions.


def write_autograder(
    paths: AssignmentPaths,
    data_directory: Path | None,
    output_path: Path,
    environment: PythonEnvironment,
) -> str:
    """Write the zip file to `output_path`, a .zip file or a directory, and return a summary."""
    suite = load_validated_suite(paths, data_directory)
    packages = suite.rubric.packages
    fallback_result = Result(
        student="", status=GradingStatus.GRADER_FAILED, reason="The grader did not finish."
    )
    context = {
        "fallback_results": format_gradescope_results(fallback_result),
        "rubric": paths.portable_rubric_path,
        "python": environment.python_version,
        "seven_zip_python": format_release(
            min(environment.version_info[:2], _MAX_PY7ZR_PYTHON_VERSION)
        ),
    }
    files = {name: render_release_file(name, **context) for name in ("setup.sh", "run_autograder")}
    files |= {
        "constraints.txt": environment.build_constraints(
            (BUNDLED_DIRECTORY / "constraints.txt").read_text(), packages
        ),
        "seed.txt": b"%d\n" % secrets.randbits(128),
    }
    vendored_package = build_vendored_package(
        GRADESCOPE_SOURCE_PATTERNS, packages, build_requirements(environment, packages)
    )
    for directory, directory_files in (
        ("engine", vendored_package.files),
        ("assignment", paths.read_portable_files()),
        ("data", suite.data.files),
    ):
        files |= {f"{directory}/{name}": content for name, content in directory_files.items()}
    zip_path = output_path if output_path.suffix == ".zip" else output_path / "autograder.zip"
    try:
        zip_path.parent.mkdir(parents=True, exist_ok=True)
        with zipfile.ZipFile(zip_path, "w") as archive:
            for name, content in files.items():
                member = zipfile.ZipInfo(name)
                member.external_attr = _EXECUTABLE_FILE_ATTRIBUTES
                archive.writestr(member, content, zipfile.ZIP_DEFLATED)
    except OSError as error:
        raise UserError(f"Cannot write {zip_path}: {error.strerror}") from None
    points = sum(entry.points for entry in suite.entry_by_check_id.values())
    return (
        f"Wrote {zip_path}. It holds the solutions: upload it to Gradescope only, "
        f"with {points:g} autograder points."
    )
