"""Grades one submission inside Gradescope's container: `python -m grader.gradescope RUBRIC`."""

import sys
from dataclasses import replace
from pathlib import Path

from grader.assignment.data import load_data
from grader.assignment.loading import load_assignment
from grader.assignment.model import Assignment
from grader.assignment.paths import locate_assignment
from grader.gradescope.results import format_gradescope_results
from grader.grading import create_ungraded_result, grade_submission
from grader.judge.case_suite import CaseSuite
from grader.judge.result import GradingStatus, Result
from grader.sandbox.backends import open_sandbox
from grader.submissions.deliverables import find_missing_deliverables
from grader.submissions.entries import SubmissionRejectedError, iter_path_entries
from grader.submissions.files import compute_files_digest, read_files

_AUTOGRADER_DIRECTORY = Path("/autograder")
# These limits fit Gradescope's default 768 MB and ten minutes, with the judge and the fork server.
_MAX_VALUE_BY_LIMIT = {"memory_mb": 384, "load_seconds": 30, "submission_seconds": 200}


def main(rubric_path: str) -> None:
    temporary_file = _AUTOGRADER_DIRECTORY / "results" / "draft.json"
    temporary_file.write_text(format_gradescope_results(_grade_uploaded_submission(rubric_path)))
    temporary_file.replace(temporary_file.with_name("results.json"))


def _grade_uploaded_submission(rubric_path: str) -> Result:
    source_directory = _AUTOGRADER_DIRECTORY / "source"
    assignment = _clamp_limits(
        load_assignment(locate_assignment(str(source_directory / "assignment" / rubric_path)))
    )
    data_files = assignment.rubric.data
    data_directory = source_directory / "data" if data_files.files or data_files.held_out else None
    data = load_data(data_files, data_directory, None)
    try:
        files = read_files(iter_path_entries(_AUTOGRADER_DIRECTORY / "submission"))
    except SubmissionRejectedError as error:
        return create_ungraded_result(
            CaseSuite(assignment, data, None),
            "",
            GradingStatus.REFUSED,
            f"It was not opened: {error}.",
        )
    # Students see the failing inputs and may resubmit, so the seed depends on the submitted files.
    seed = int((source_directory / "seed.txt").read_text()) ^ int(compute_files_digest(files), 16)
    sandbox = open_sandbox(
        "restricted",
        [source_directory, _AUTOGRADER_DIRECTORY / "results"],
        assignment.rubric.packages,
    )
    try:
        result = grade_submission(CaseSuite(assignment, data, seed), sandbox, "", files)
        result.missing_deliverables = find_missing_deliverables(
            files, assignment.rubric.deliverables
        )
        return result
    finally:
        sandbox.close()


def _clamp_limits(assignment: Assignment) -> Assignment:
    limits = assignment.rubric.limits
    limits = limits.model_copy(
        update={
            name: min(getattr(limits, name), max_value)
            for name, max_value in _MAX_VALUE_BY_LIMIT.items()
        }
    )
    return replace(assignment, rubric=assignment.rubric.model_copy(update={"limits": limits}))


if __name__ == "__main__":
    main(sys.argv[1])
