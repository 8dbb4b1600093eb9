"""Tests that the reproducer of a failed case demonstrates the fault when it is run."""

import html
import re
from pathlib import PurePosixPath

import pytest

from grader.common.limits import Limits
from grader.common.sources import is_notebook, parse_code_cells
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.proxy.workload import Workload
from grader.submissions.entries import iter_path_entries
from grader.submissions.files import read_files
from tests.support.factories import (
    EXAMPLES_DIRECTORY,
    REPOSITORY_ROOT,
    build_hw1_module,
    build_notebook,
)
from tests.support.markers import mark_case_slow
from tests.support.processes import run_batch, run_reproducer
from tests.support.results import find_first_failure, read_feedback_page, read_result

pytestmark = pytest.mark.extended

CELL_EXECUTOR_SOURCE = """
def execute_cell(code):
    import contextlib, io, signal, traceback
    signal.signal(signal.SIGINT, signal.default_int_handler)  # as Jupyter does for a cell
    with contextlib.redirect_stdout(output := io.StringIO()):
        try:
            exec(code, dict(globals()))
        except BaseException:
            output.write(traceback.format_exc())
    return output.getvalue()
"""


def run_reproducer_in_notebook(sandbox, cells, reproducer):
    """Run `reproducer` as a new cell after `cells`, and return its output or error message."""
    files = {"work.ipynb": build_notebook(*cells, CELL_EXECUTOR_SOURCE)}
    workload = Workload(files, {}, ["execute_cell"])
    with SandboxExecutor(sandbox, workload, Limits(statement_seconds=2)) as executor:
        execution = executor.call_function("execute_cell", [reproducer], 20)
    return execution.value or execution.error.message


def extract_numbers(text):
    return [float(literal) for literal in re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", text)]


def assert_output_shows_failure(output, check):
    """Assert that `output`, from the reproducer of `check`, is consistent with `check.failure`."""
    failure = check.failure
    if "time limit" in failure.message:
        assert "KeyboardInterrupt" in output
    elif "Python process" in failure.message or "sys.exit" in failure.message:
        assert "this call ends Python" in failure.reproducer
    elif check.outcome == "code_failed":
        assert failure.message.partition(":")[0] in output
    elif failure.actual and not (
        failure.label or check.failed_callees or "Error" in failure.actual
    ):
        printed_numbers = extract_numbers(output)
        for reported_number in extract_numbers(failure.actual.partition("#")[0]):
            expected_number = pytest.approx(reported_number, rel=1e-4, abs=1e-5)
            assert expected_number in printed_numbers, failure.reproducer


@pytest.mark.slow
@pytest.mark.parametrize("assignment_name", ["hw1", "svm"])
def test_every_reproducer_of_the_example_submissions_reproduces_its_failure(
    assignment_name, sandbox, tmp_path
):
    submissions_directory, output_directory = EXAMPLES_DIRECTORY / assignment_name, tmp_path / "out"
    run_batch(submissions_directory, assignment_name, output_directory, "--jobs=2")
    reference_source = (REPOSITORY_ROOT / "reference" / assignment_name / "solution.py").read_text()
    reproducer_count = 0
    for submission_path in submissions_directory.iterdir():
        page = read_feedback_page(output_directory, submission_path.stem)
        escaped_reproducers = re.findall(r"repeat this case</summary><pre>(.*?)</pre>", page, re.S)
        check_by_reproducer = {
            check.failure.reproducer: check
            for check in read_result(output_directory, submission_path.stem).checks()
            if check.failure
        }
        for reproducer in map(html.unescape, escaped_reproducers):
            check = check_by_reproducer[reproducer]
            file_name = check.location.file
            content = read_files(iter_path_entries(submission_path))[file_name]
            if is_notebook(file_name):
                student_cells = [cell.text for cell in parse_code_cells(file_name, content)]
                student_output, reference_output = (
                    run_reproducer_in_notebook(sandbox, cells, reproducer)
                    for cells in (student_cells, [reference_source])
                )
            else:
                base_name = PurePosixPath(file_name).name
                student_output, reference_output = (
                    run_reproducer(reproducer, {base_name: source}, tmp_path / "work")
                    for source in (content, reference_source)
                )
            assert student_output != reference_output, reproducer
            assert "Traceback" not in reference_output or "audit" in check.function, (
                reference_output
            )
            assert_output_shows_failure(student_output, check)
            reproducer_count += 1
    assert reproducer_count > 5


@pytest.mark.parametrize(
    ("function", "source", "expected_fragments"),
    [
        (
            "perceptron_step",
            "def perceptron_step(theta, x, y):\n    theta += y * x\n    return theta.copy()",
            ["theta before the call:", "theta after the call:"],
        ),
        (
            "update_pocket",
            "def update_pocket(w, e, best, low):\n    return (w, e) if e < low else (best, low)",
            ["The answer shares memory with theta: True"],
        ),
        mark_case_slow(
            "margin",
            "def margin(theta_star, X, y):\n    while len(X): pass",
            ["KeyboardInterrupt", "while len(X): pass"],
        ),
    ],
    ids=["mutated argument", "aliased result", "infinite loop"],
)
def test_reproducer_reports_faults_that_the_return_value_does_not_show(
    grade_files, tmp_path, function, source, expected_fragments
):
    files = {"my work (1).py": build_hw1_module(source)}
    reproducer = find_first_failure(grade_files(files), function).failure.reproducer
    output = run_reproducer(reproducer, files, tmp_path)
    for fragment in expected_fragments:
        assert fragment in output


def test_reproducer_imports_the_module_and_comments_out_a_multiline_error_message(
    grade_files, tmp_path
):
    source = (
        "def margin(theta_star, X, y):\n    raise ValueError('a\\nprint(6 * 7)\\rprint(6 * 7)')"
    )
    files = {"p4.py": build_hw1_module(source)}
    reproducer = find_first_failure(grade_files(files), "margin").failure.reproducer
    assert "\nfrom p4 import margin\n" in reproducer
    output = run_reproducer(reproducer, files, tmp_path)
    assert "ValueError: a" in output
    assert "42" not in output.split()
