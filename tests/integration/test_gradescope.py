"""Tests the results.json that the entry point of the Gradescope zip writes, without a container."""

import json
import re
import zipfile
from unittest import mock

import pytest

from grader.common.errors import UserError
from grader.gradescope import __main__
from tests.support.factories import CORRECT_MSE_SOURCE, SUMMED_MSE_SOURCE, write_tree
from tests.support.processes import require_prerequisite, run_grader_in_process

pytestmark = pytest.mark.extended

# Only the input of the hidden check is large enough to reach the import of the missing package.
HIDDEN_CHECK_HELD_SOURCE = CORRECT_MSE_SOURCE.replace(
    "    return", "    if len(X) >= 50:\n        import only_mine\n    return"
)


@pytest.fixture
def autograder_directory(starter_assignment, tmp_path):
    archive_path, directory = tmp_path / "autograder.zip", tmp_path / "autograder"
    run_grader_in_process(
        "release", "--assignment", starter_assignment, "--gradescope", "--out", archive_path
    )
    with zipfile.ZipFile(archive_path) as archive:
        archive.extractall(directory / "source")
    (directory / "results").mkdir()
    return directory


@pytest.fixture
def run_autograder(autograder_directory, monkeypatch):
    """Return a function that runs the zip's entry point on `files`, and parses results.json."""
    monkeypatch.setattr(__main__, "_AUTOGRADER_DIRECTORY", autograder_directory)

    def submit_files(files):
        write_tree(autograder_directory / "submission", files)
        try:
            __main__.main("rubrics/small/rubric.toml")
        except UserError as error:
            require_prerequisite("No sandbox holds" not in str(error), "the restricted back end")
            raise
        return json.loads((autograder_directory / "results/results.json").read_text())

    return submit_files


def assert_has_no_score(report):
    """Assert that `report` has no score at any level, and starts with a visible NOT GRADED test."""
    assert not [
        entry for entry in (report, *report["tests"]) if {"score", "max_score"} & entry.keys()
    ]
    assert all(test["status"] in ("passed", "failed") for test in report["tests"])
    assert report["output"].startswith("NOT GRADED")
    assert report["tests"][0]["name"].startswith("NOT GRADED")
    assert report["tests"][0]["visibility"] == "visible"


@pytest.mark.parametrize(
    ("source", "expected_scores"),
    [
        pytest.param(CORRECT_MSE_SOURCE, [2, 4], id="correct"),
        pytest.param(SUMMED_MSE_SOURCE, [0, 0], id="incorrect"),
    ],
)
def test_report_has_scores_when_every_check_is_decided(run_autograder, source, expected_scores):
    report = run_autograder({"hw.py": source})
    assert report["score"] == sum(expected_scores)
    assert [test["score"] for test in report["tests"]] == expected_scores
    assert "NOT GRADED" not in json.dumps(report)


def test_report_omits_all_scores_when_one_check_is_held(run_autograder):
    report = run_autograder({"hw.py": HIDDEN_CHECK_HELD_SOURCE})
    assert_has_no_score(report)
    _, passed_test, held_test = report["tests"]
    assert passed_test["status"] == "passed"
    assert held_test["name"].startswith("HELD")
    assert held_test["visibility"] == "after_published"
    assert "only_mine" in held_test["output"]
    assert "A hidden check waits" in report["output"]
    assert report["extra_data"]["held"] == ["error_large"]


def test_visible_output_includes_the_review_reason_of_a_public_check(run_autograder):
    report = run_autograder({"hw.py": HIDDEN_CHECK_HELD_SOURCE.replace(">= 50", ">= 0")})
    assert "only_mine" in report["output"]


@pytest.mark.parametrize("function_name", ["open", "__import__"])
def test_visible_output_excludes_the_exception_message_of_a_hidden_check(
    run_autograder, function_name
):
    failing_call = f"{function_name}(f'size_{{X.size}}')"
    source = HIDDEN_CHECK_HELD_SOURCE.replace("import only_mine", failing_call)
    report = run_autograder({"hw.py": source})
    visible_tests = [test for test in report["tests"] if test["visibility"] == "visible"]
    assert "size_400" in report["tests"][-1]["output"]
    assert "size_400" not in json.dumps([report["output"], visible_tests])


@pytest.mark.parametrize(
    ("files", "expected_status"),
    [
        pytest.param({"a.pdf": ""}, "unreadable", id="PDF only"),
        pytest.param({"a.zip": b"PK\x03\x04 truncated"}, "refused", id="truncated zip"),
    ],
)
def test_report_has_no_score_for_an_unreadable_submission(run_autograder, files, expected_status):
    report = run_autograder(files)
    assert_has_no_score(report)
    assert report["extra_data"]["status"] == expected_status


def test_report_has_no_score_after_an_internal_error(run_autograder):
    with mock.patch("grader.grading.SandboxExecutor", side_effect=OSError):
        report = run_autograder({"hw.py": CORRECT_MSE_SOURCE})
    assert_has_no_score(report)
    assert report["extra_data"]["status"] == "grader_failed"


def test_fallback_report_in_the_run_autograder_script_has_no_score(autograder_directory):
    # The script is parsed instead of executed, because it changes the modes of system directories.
    script = (autograder_directory / "source/run_autograder").read_text()
    report = json.loads(re.search(r"results\.json <<'END'\n(.*?)\nEND\n", script, re.S)[1])
    assert_has_no_score(report)
    assert report["extra_data"]["status"] == "grader_failed"
