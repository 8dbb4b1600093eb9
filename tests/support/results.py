"""Reads results directories, and queries results."""

import csv
import re
import string
import zipfile

from grader.judge.result import Result
from grader.judge.review.kinds import ReviewKind

# The automatic score of each student in examples/hw1.
EXAMPLE_SCORES = {
    "right_notebook": "66",
    "right_modules": "66",
    "right_with_loops": "66",
    "right_with_columns": "66",
    "messy_colab": "66",
    "algebra_slips": "57",
    "exits_and_hangs": "63",
    "half_done": "26",
    "mean_not_sum": "61",
    "pocket_slips": "62.5",
    "unlisted_slips": "60",
    "broken_json": "",
    "only_a_pdf": "",
}


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_gradebook(output_directory):
    return {row["student"]: row for row in read_csv(output_directory / "gradebook.csv")}


def read_result(output_directory, student):
    return Result.model_validate_json(
        (output_directory / "students" / student / "result.json").read_bytes()
    )


def read_automatic_scores(output_directory):
    return {student: row["automatic"] for student, row in read_gradebook(output_directory).items()}


def read_feedback_page(output_directory, student):
    return (output_directory / "students" / student / "feedback.html").read_text(encoding="utf-8")


def list_feedback_files(output_directory):
    with zipfile.ZipFile(output_directory / "export/feedback.zip") as feedback:
        return feedback.namelist()


def get_failed_functions(result):
    """Return the names of the functions in `result` that have a check which did not pass."""
    assert result.status == "graded", result.reason
    return {check.function for check in result.checks() if check.outcome != "passed"}


def find_first_failure(result, function):
    return next(
        check
        for check in result.checks()
        if check.function == function and check.outcome != "passed"
    )


def get_review_kind(check):
    """Return the ReviewKind for which `check` is held, or None.

    result.json does not store the kind. For a stored result, it is the kind whose remedy is equal
    and whose requirement template matches with the most literal text.
    """
    reason = check.review_reason
    if reason is None or reason.kind:
        return reason and reason.kind
    literal_length_by_kind = {}
    for kind in ReviewKind:
        parts = list(string.Formatter().parse(kind.requirement_template))
        pattern = "".join(re.escape(text) + ".+" * bool(field) for text, field, _, _ in parts)
        if kind.remedy == reason.remedy and re.fullmatch(pattern, reason.requirement):
            literal_length_by_kind[kind] = sum(len(part[0]) for part in parts)
    return max(literal_length_by_kind, key=literal_length_by_kind.get)


def get_review_kinds(result):
    """Return the ReviewKind of every held check in `result`, as a set."""
    return set(map(get_review_kind, result.checks())) - {None}
