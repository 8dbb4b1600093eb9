"""Tests the precheck record that `grader pack` writes, which can hold a check but not pass it."""

import json
import platform
import zipfile

import pytest

from grader.judge.review.kinds import ReviewKind
from grader.submissions.precheck_record import PRECHECK_RECORD_FILE_NAME
from tests.support.cli_driver import build_correct_source
from tests.support.factories import (
    CORRECT_MSE_SOURCE,
    HW1_SOLUTION_SOURCE,
    SUMMED_MSE_SOURCE,
    build_zip_archive,
    write_tree,
)
from tests.support.interpreters import find_python
from tests.support.processes import create_venv, run_batch, run_grader, run_subprocess
from tests.support.results import (
    get_failed_functions,
    get_review_kinds,
    read_automatic_scores,
    read_gradebook,
    read_result,
)

pytestmark = pytest.mark.extended

RAISING_MSE_SOURCE = CORRECT_MSE_SOURCE.replace("    return", "    divmod(1, 0)\n    return")


def build_record(python_version="3.9.1", outcome="passed"):
    """Return a precheck record as JSON, with `outcome` for the public check."""
    return json.dumps(
        {"versions": {"python": python_version}, "outcomes": {"error_small": outcome}}
    )


# Maps a student to (source, precheck record, expected outcome of both checks).
RECORD_CASES = {
    "raises": (RAISING_MSE_SOURCE, build_record(), "undecided"),
    "does_not_load": (
        CORRECT_MSE_SOURCE.replace("def", "@divmod(1, 0)\ndef") + "def helper(): pass",
        build_record(),
        "not_run",
    ),
    "needs_a_failed_global": (
        "ONE = divmod(1, 0)\n" + CORRECT_MSE_SOURCE.replace("return", "return ONE *"),
        build_record(),
        "undecided",
    ),
    "right": (CORRECT_MSE_SOURCE, build_record(outcome="wrong"), "passed"),
    "wrong": (SUMMED_MSE_SOURCE, build_record(), "wrong"),
    "same_versions": (
        RAISING_MSE_SOURCE,
        build_record(platform.python_version()[:4] + ".99"),
        "code_failed",
    ),
    "failed_there_too": (RAISING_MSE_SOURCE, build_record(outcome="code_failed"), "code_failed"),
    "damaged_record": (RAISING_MSE_SOURCE, build_record()[:-5], "code_failed"),
    "record_of_a_list": (RAISING_MSE_SOURCE, "[[" * 10_000, "code_failed"),
    "markup_in_version": (RAISING_MSE_SOURCE, build_record("3.9<script>"), "undecided"),
}


def test_record_holds_a_raising_check_only_if_it_passed_on_another_version(
    starter_assignment, tmp_path
):
    archives = {
        f"{student}.zip": build_zip_archive({"a.py": source, PRECHECK_RECORD_FILE_NAME: record})
        for student, (source, record, _) in RECORD_CASES.items()
    }
    output_directory = tmp_path / "results"
    batch_output = run_batch(
        write_tree(tmp_path / "class", archives), starter_assignment, output_directory
    )
    for student, (_, _, expected_outcome) in RECORD_CASES.items():
        result = read_result(output_directory, student)
        assert {check.outcome for check in result.checks()} == {expected_outcome}, student
        if expected_outcome == "undecided":
            assert get_review_kinds(result) == {ReviewKind.PASSED_IN_PRECHECK}, student
    requirement = ReviewKind.PASSED_IN_PRECHECK.requirement_template.format(versions="python 3.9")
    assert f"3 students need {requirement}" in batch_output


def test_definition_that_raises_during_loading_is_held_if_its_precheck_passed(grade_files, suite):
    public_check_ids = [
        check.id
        for check in suite.assignment.checks_by_function["ridge"]
        if suite.entry_by_check_id[check.id].public
    ]
    record = {
        "versions": {"numpy": "1.26.4"},
        "outcomes": dict.fromkeys(public_check_ids, "passed"),
    }
    source = HW1_SOLUTION_SOURCE.replace("def ridge(", "@divmod(1, 0)\ndef ridge(")
    result = grade_files({"hw1.py": source, PRECHECK_RECORD_FILE_NAME: json.dumps(record)})
    outcomes = {check.outcome for check in result.checks() if check.function == "ridge"}
    assert (get_failed_functions(result), outcomes) == ({"ridge"}, {"undecided"})
    assert get_review_kinds(result) == {ReviewKind.PASSED_IN_PRECHECK}


def test_pack_records_the_outcomes_and_replaces_an_earlier_record(starter_assignment, tmp_path):
    kit_directory = tmp_path / "kit"
    run_grader("release", "--assignment", starter_assignment, "--out", kit_directory)
    write_tree(
        kit_directory, {"small.py": SUMMED_MSE_SOURCE, PRECHECK_RECORD_FILE_NAME: build_record()}
    )
    assert PRECHECK_RECORD_FILE_NAME not in run_grader("pack", cwd=kit_directory, status=1)
    with zipfile.ZipFile(kit_directory / "small.zip") as archive:
        assert archive.namelist() == ["small.py", PRECHECK_RECORD_FILE_NAME]
        record = json.loads(archive.read(PRECHECK_RECORD_FILE_NAME))
    assert record["outcomes"] == {"error_small": "wrong"}
    assert record["versions"]["python"] == platform.python_version()


def test_resubmission_that_changes_only_the_precheck_record_keeps_its_marks(driver):
    def build_download(python_version):
        files = {
            "a.py": build_correct_source("a"),
            PRECHECK_RECORD_FILE_NAME: build_record(python_version),
        }
        return {"ann.zip": build_zip_archive(files)}

    driver.run_batch(build_download("3.12.1"))
    driver.import_marks({"ann": 5}, part="error", reason="Seen.")
    driver.run_batch(build_download("3.13.1"))
    assert read_gradebook(driver.output_directory)["ann"]["error"] == "5"
    assert "back for review" not in driver.run_command("report")


@pytest.mark.slow
def test_unlisted_version_incompatibility_is_held_and_passes_on_the_recorded_python(
    starter_assignment, tmp_path
):
    """Pack on Python 3.12, because `bool(NotImplemented)` raises TypeError from 3.14."""
    kit_directory, output_directory = tmp_path / "kit", tmp_path / "results"
    run_grader("release", "--assignment", starter_assignment, "--out", kit_directory)
    bin_directory = create_venv(
        tmp_path / "venv", "-r", "requirements.txt", python=find_python("3.12"), cwd=kit_directory
    )
    source = CORRECT_MSE_SOURCE.replace("return", "return bool(NotImplemented) *")
    write_tree(kit_directory, {"small.py": source})
    pack_output = run_subprocess(bin_directory / "grader", "pack", cwd=kit_directory, status=1)
    assert "1 of 1 public" in pack_output
    files = {"packed.zip": (kit_directory / "small.zip").read_bytes(), "bare.py": source}
    run_batch(write_tree(tmp_path / "class", files), starter_assignment, output_directory)
    assert read_automatic_scores(output_directory) == {"bare": "0", "packed": ""}
    held_result = read_result(output_directory, "packed")
    assert get_review_kinds(held_result) == {ReviewKind.PASSED_IN_PRECHECK}
    run_grader("batch", "--out", output_directory, "--python", bin_directory / "python")
    assert read_automatic_scores(output_directory)["packed"] == "6"
