"""Tests the hw1-course assignment: grading, the kit, and the Blackboard download and upload."""

import re
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import expect

from grader.gradebook.model.events import RubricVersion
from grader.gradebook.store import ResultsStore
from grader.grading import grade_submission
from grader.judge.review.kinds import ReviewKind
from grader.reports.feedback import render_feedback_page
from tests.support.case_suites import load_case_suite
from tests.support.course_submissions import (
    REPORT_PAGES,
    build_pdf,
    build_program_files,
    collect_program_outputs,
)
from tests.support.factories import (
    COURSE_DATA_DIRECTORY,
    REPOSITORY_ROOT,
    build_hw1_module,
    build_zip_archive,
    write_tree,
)
from tests.support.lms_sheets import build_blackboard_attempt
from tests.support.markers import mark_case_slow
from tests.support.marking_page import ESCAPE_KEY, MarkingPageDriver, run_marking_server
from tests.support.processes import run_batch, run_grader, run_grader_in_process
from tests.support.results import get_failed_functions, get_review_kinds, read_csv, read_gradebook

pytestmark = pytest.mark.extended

REAL_DATA_DIRECTORY = COURSE_DATA_DIRECTORY if COURSE_DATA_DIRECTORY.exists() else None
MATRIX_INVERSE_SOURCE = """
    from numpy.linalg import inv as flip
    def gram_inverse(X):
        return flip(X.T @ X)
    def least_squares(X, y):
        return gram_inverse(X) @ X.T @ np.ravel(y)
"""
MEAN_GRADIENT_REPLACEMENT = ("np.asarray(slopes @ X)", "np.asarray(slopes @ X) / len(X)")
GRADIENT_ASCENT_REPLACEMENT = ("path[-1] - alpha *", "path[-1] + alpha *")


@pytest.fixture(scope="module")
def course_suite():
    return load_case_suite("hw1-course", seed=2, data_directory=REAL_DATA_DIRECTORY)


@pytest.fixture
def data_directory(course_suite, tmp_path):
    """Return the directory of the course's data, or of generated data if that is unavailable."""
    return REAL_DATA_DIRECTORY or write_tree(tmp_path / "data", course_suite.data.files)


def get_scores_below_maximum(result):
    """Return the score of each automatic part without full points, keyed by part id."""
    assert result.status == "graded"
    automatic_parts = (part for part in result.parts if not part.is_written)
    return {part.id: part.score for part in automatic_parts if part.score != part.max_score}


def test_correct_submission_gets_the_maximum_automatic_score(course_suite, sandbox):
    result = grade_submission(course_suite, sandbox, "ann", build_program_files())
    assert result.final_automatic_score == 15


# Each value is (a replacement, the scores below the maximum, a fragment of the feedback page).
# The score of a part with a held check is None.
FAULT_CASES = {
    "forbidden call through an alias": (
        MATRIX_INVERSE_SOURCE,
        {"least_squares": 1},
        "It calls <code>numpy.linalg.inv</code>",
    ),
    "required call missing": (
        ("np.linalg.lstsq(X, np.ravel(y))", "[np.linalg.solve(X.T @ X, X.T @ np.ravel(y))]"),
        {"least_squares": 1},
        "It never calls <code>numpy.linalg.lstsq</code>",
    ),
    "unflattened least-squares solution": (
        ("np.linalg.lstsq(X, np.ravel(y))", "np.linalg.lstsq(X, y)"),
        {"least_squares": 1.25},
        "the supplied code needs them flat",
    ),
    "column vectors not flattened in the residual": (
        ("X @ np.ravel(theta) - np.ravel(y)", "X @ theta - y"),
        {"huber_gradient": 2.5},
        "column",
    ),
    "mean instead of sum": (
        MEAN_GRADIENT_REPLACEMENT,
        {"huber_gradient": 1.25},
        "a sum, not a mean",
    ),
    "audit tolerance too large": (
        ("> 1e-12:\n        raise", "> 0.01:\n        raise"),
        {"pocket_audit": 2.5},
        "0.01",
    ),
    "no perceptron update at zero margin": (
        ("theta + y * x)", "theta + y * x * (y * (theta @ x) < 0))"),
        {"pocket_update": 3},
        "zero weights never move",
    ),
    "gradient ascent in supplied code": (
        GRADIENT_ASCENT_REPLACEMENT,
        {"p3_program": None},
        "supplied code that no longer works",
    ),
    "wrong argument in supplied code": (
        ("perceptron_step(theta, X[pick]", "perceptron_step(pocket, X[pick]"),
        {"p5_program": None},
        "See <code>train_pocket</code>",
    ),
    "supplied function returns None": (
        "def train_pocket(X, y, max_updates=2000, seed=0):\n    return None",
        {"p5_program": None},
        "supplied code that no longer works",
    ),
    "wrong series plotted": (
        ("plt.semilogy(gaps", "plt.semilogy(losses"),
        {"p3_program": None},
        "No line in <code>outputs/regression_error.png</code> shows the estimation error",
    ),
    "initial weights read from theta_star.npy": (
        ("standard_normal(X.shape[1])", "normal() * 0 + np.load('data/theta_star.npy').ravel()"),
        {"p3_program": 0},
        "outputs/regression_history.csv",
    ),
}
REVIEW_KIND_BY_FAULT_CASE = {
    "gradient ascent in supplied code": ReviewKind.REQUESTED_BY_RUBRIC,
    "wrong argument in supplied code": ReviewKind.REQUESTED_BY_RUBRIC,
    "supplied function returns None": ReviewKind.REQUESTED_BY_RUBRIC,
    "wrong series plotted": ReviewKind.INCONCLUSIVE_ANSWER,
}


@pytest.mark.slow
@pytest.mark.parametrize("case_name", FAULT_CASES)
def test_fault_reduces_or_holds_only_the_score_of_its_part(course_suite, sandbox, case_name):
    replacement, expected_scores, expected_feedback = FAULT_CASES[case_name]
    result = grade_submission(course_suite, sandbox, "ann", build_program_files(replacement))
    assert get_scores_below_maximum(result) == expected_scores
    if None in expected_scores.values():
        assert get_review_kinds(result) == {REVIEW_KIND_BY_FAULT_CASE[case_name]}
    assert expected_feedback in render_feedback_page(course_suite.rubric, result)


@pytest.mark.slow
def test_unimplemented_stubs_get_a_final_score_of_zero(course_suite, sandbox):
    function_names = [
        "least_squares",
        "huber_loss",
        "huber_gradient",
        "gradient_checks",
        "perceptron_step",
        "update_pocket",
        "audit_training_history",
    ]
    stub_template = "def {0}(*args):\n    raise NotImplementedError\ndef unused_{1}("
    replacements = [
        (f"def {name}(", stub_template.format(name, index))
        for index, name in enumerate(function_names)
    ]
    files = {
        file_name: re.sub(rb"(?ms)^def unused_.*?\n\n", b"", content)
        for file_name, content in build_program_files(*replacements).items()
    }
    assert grade_submission(course_suite, sandbox, "ann", files).final_automatic_score == 0


def test_hw1_accepts_the_matrix_inverse_that_hw1_course_forbids(grade_files):
    source = "def least_squares(X, y):\n    return np.linalg.inv(X.T @ X) @ X.T @ y"
    assert get_failed_functions(grade_files(build_hw1_module(source))) == set()


@pytest.mark.slow
def test_precheck_reports_missing_deliverables_forbidden_calls_and_stale_outputs(
    data_directory, tmp_path
):
    course_kit = tmp_path / "code_source"
    run_grader("release", "--assignment=hw1-course", "--data", data_directory, "--out", course_kit)
    assert not list(course_kit.glob("*.ipynb"))

    write_tree(course_kit, build_program_files())
    output = run_grader("check", cwd=course_kit)
    assert "Still to hand in: *.pdf, p3/outputs/gradient_verification.csv" in output
    junit_suites = ElementTree.parse(course_kit / "grader-report/junit.xml").getroot()
    assert {"p3_program", "p5_program"} <= {element.get("name") for element in junit_suites}

    stale_output = {"p5/outputs/summary.json": '{"n_train": 3}'}
    write_tree(course_kit, build_program_files(MATRIX_INVERSE_SOURCE) | stale_output)
    output = run_grader("check", cwd=course_kit, status=1)
    assert "return flip(X.T @ X)" in output
    assert "What was handed in is not what the program writes now" in output


@pytest.mark.parametrize(
    "command", [["batch", "in"], ["release"], ["release", "--gradescope"]], ids=" ".join
)
def test_batch_and_release_fail_without_the_data_option(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_tree(tmp_path / "in/ann", build_program_files())
    output = run_grader_in_process(*command, "--assignment=hw1-course", "--out=out", status=2)
    assert "Pass --data DIR, a directory with X.npy" in output
    assert not [*tmp_path.glob("out/**/result.json"), *tmp_path.glob("out/**/*.py")]
    assert not list(tmp_path.glob("out/*.zip"))


@pytest.mark.parametrize(
    "is_toml_stored",
    [True, mark_case_slow(False)],
    ids=["rubric TOML stored", "rubric TOML not stored"],
)
def test_stored_results_keep_their_rubric_when_an_upgrade_replaces_the_file(
    tmp_path, is_toml_stored
):
    rubric_path = write_tree(tmp_path / "hw1-course", {}) / "rubric.toml"
    shutil.copy(REPOSITORY_ROOT / "tests/stored/1/hw1-course.toml", rubric_path)
    submissions_directory, output_directory = tmp_path / "in", tmp_path / "out"
    write_tree(submissions_directory / "ann", build_program_files(MATRIX_INVERSE_SOURCE))
    batch_options = "--out", output_directory, "--jobs=1"
    run_grader_in_process(
        "batch", submissions_directory, "--assignment", rubric_path, *batch_options
    )
    if not is_toml_stored:  # as in a results directory of schema version 1
        event_log = ResultsStore(output_directory).event_log
        stored_rubric = event_log.read_events().find_last_event(RubricVersion).rubric
        event_log.append_events(RubricVersion(rubric=stored_rubric))

    shutil.copy(REPOSITORY_ROOT / "rubrics/hw1-course/rubric.toml", rubric_path)
    assert "keeps its rubric of 20 points" in run_grader_in_process("report", output_directory)
    run_grader_in_process("batch", *batch_options, "--seed=9")
    assert read_gradebook(output_directory)["ann"]["total"] == "20"


def get_top_page_number(page):
    """Return the number of the PDF page at the top of the answer pane, as a string."""
    return page.evaluate(
        """() => {
        const top = document.getElementById("answer").getBoundingClientRect().top + 60;
        const pdfPages = [...document.querySelectorAll(".sheet")];
        return pdfPages.find((pdfPage) => pdfPage.getBoundingClientRect().bottom > top).dataset.page;
    }"""
    )


def build_blackboard_download(files_by_student):
    """Return the zip archive that Blackboard exports when each student uploads one hw1.zip."""
    download_files = {}
    for student_id, files in files_by_student.items():
        archive = build_zip_archive(
            {f"{student_id}_hw1/{name}": content for name, content in files.items()}
        )
        download_files |= build_blackboard_attempt(
            f"Made Up{student_id}", student_id, "2026-10-01-10-00-00", {"hw1.zip": archive}
        )
    return build_zip_archive(download_files)


@pytest.mark.slow
def test_blackboard_download_is_graded_marked_in_the_browser_and_exported(
    course_suite, data_directory, browser, tmp_path
):
    correct_programs = build_program_files()
    mean_gradient_programs = build_program_files(MEAN_GRADIENT_REPLACEMENT)
    data_files = course_suite.data.files
    correct_outputs = collect_program_outputs(correct_programs, data_files, tmp_path / "run")
    mean_gradient_outputs = correct_outputs | collect_program_outputs(
        mean_gradient_programs, data_files, tmp_path / "stale"
    )
    correct_files = correct_programs | correct_outputs
    report = {"report.pdf": build_pdf(REPORT_PAGES)}
    split_report = {"a.pdf": build_pdf(REPORT_PAGES[:3]), "b.pdf": build_pdf(REPORT_PAGES[3:])}
    word_report = {"answers.docx": build_zip_archive({"word/document.xml": "<w/>"})}
    photos = {
        f"IMG_{number}.png": correct_outputs["p5/outputs/error_curves.png"] + bytes([number])
        for number in (9, 10)
    }
    files_by_student = {
        "s1": correct_files | report,
        "s2": build_program_files(MATRIX_INVERSE_SOURCE) | correct_outputs | report,
        "s3": mean_gradient_programs | mean_gradient_outputs | report,
        "s4": build_program_files(GRADIENT_ASCENT_REPLACEMENT) | report,
        "s5": correct_programs | mean_gradient_outputs | report,
        "s6": correct_files | {"scan.pdf": build_pdf(REPORT_PAGES, is_scan=True)},
        "s7": correct_files | split_report,
        "s8": correct_files | photos | word_report,
    }
    grade_column = "HW_1 [Total Pts: 100 Score] |123"
    roster_rows = "".join(f"Up{student_id},Made,{student_id},\n" for student_id in files_by_student)
    roster = f"Last Name,First Name,Username,{grade_column}\n{roster_rows}"
    write_tree(
        tmp_path, {"download.zip": build_blackboard_download(files_by_student), "sheet.csv": roster}
    )
    output_directory = tmp_path / "out"
    batch_options = ["--roster", tmp_path / "sheet.csv", "--jobs=2", "--data", data_directory]
    output = run_batch(tmp_path / "download.zip", "hw1-course", output_directory, *batch_options)
    assert "outputs that the code does not produce (s5)" in output
    assert "supplied code that no longer works as it should (s4)" in output
    assert "s4: Not handed in: p3/outputs/gradient_verification.csv" in output

    with run_marking_server(output_directory) as (url, _):
        page_driver = MarkingPageDriver(browser, url)
        page = page_driver.page
        page_driver.select_answer("p4_proof", 0)
        assert get_top_page_number(page) == "4"
        page_driver.select_answer("p5_record", 0)
        assert get_top_page_number(page) == "6"
        page_driver.select_answer("p5_curves", 0)
        expect(page.locator("#figures img")).to_have_count(1)
        assert page.locator("#figures img").evaluate("image => image.naturalWidth") > 400

        page.keyboard.type("/cauchy")
        expect(page.locator("#found")).to_have_text("1 of 1")
        expect(page.locator(".hit")).to_be_in_viewport()

        initial_width = page.locator(".sheet").first.bounding_box()["width"]
        page.keyboard.press("Escape")
        page.keyboard.type("+")
        expect(page.locator("#answer")).to_have_css("--zoom", "1.25")
        assert page.locator(".sheet").first.bounding_box()["width"] > 1.2 * initial_width
        page.keyboard.type("-")

        page_driver.select_answer("p4_proof", 6)
        expect(page.locator(".file:has(+ .sheet[data-top])")).to_contain_text("/b.pdf")

        page_driver.select_answer("p4_proof", 7)
        displayed_file_names = page.locator(".sheet").evaluate_all(
            "pages => pages.map((page) => page.previousElementSibling.textContent.split(/[ /]/).at(-2))"
        )
        assert displayed_file_names == [*photos]
        expect(page.locator("#answer")).to_contain_text("answers.docx Download")

        page_driver.select_answer("p4_proof", 5)
        expect(page.locator("#where")).to_contain_text("not found in the text")
        page.locator(".sheet").nth(3).evaluate("pdfPage => pdfPage.scrollIntoView()")
        page.keyboard.type("p")
        expect(page.locator("#where")).to_have_text("It will open at page 4.")

    # The bookmark persists across a server restart.
    written_parts = [part for part in course_suite.rubric.parts if part.is_written]
    with run_marking_server(output_directory) as (url, _):
        page.goto(url)
        page_driver.wait_until_idle().select_answer("p4_proof", 5)
        assert get_top_page_number(page) == "4"
        for part in written_parts:
            page_driver.select_answer(part.id, 0)
            page_driver.type_keys("1\n" + "f\n" * 7)
            expect(page.locator("#count")).to_have_text("8 of 8 done")
        for student_index in 3, 4:
            page_driver.select_answer("p3_program", student_index)
            assert page_driver.type_keys("cLooked at it", ESCAPE_KEY, "s0\n").status_text == "Saved"
        page.keyboard.type("]")
        expect(page.locator("#part")).to_have_value("pocket_update")

    run_grader("export", output_directory)
    upload_rows = read_csv(output_directory / "export/upload.csv")
    grade_by_student = {row["Username"]: float(row[grade_column]) for row in upload_rows}
    first_item_points = sum(part.items[0].points for part in written_parts)
    assert grade_by_student == dict.fromkeys(files_by_student, 100) | {
        "s1": 15 + first_item_points,
        "s2": 99.5,
        "s3": 98.25,
        "s4": 99.5,
        "s5": 99.5,
    }
