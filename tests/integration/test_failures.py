"""Tests that a failure is reported and affects only its own checks, and that wrong code fails."""

import sys

import pytest

from grader.assignment.handout import build_template
from grader.assignment.paths import locate_assignment
from grader.common.limits import Limits
from grader.execution.launch.local import LocalSandbox
from grader.execution.proxy.sandbox_executor import SandboxExecutor
from grader.execution.proxy.workload import Workload
from grader.grading import grade_submission
from grader.judge.result import Result
from grader.judge.review.kinds import ReviewKind
from grader.reports.feedback import render_feedback_page
from tests.support.factories import (
    HW1_SOLUTION_SOURCE,
    HW1_STATEMENTS,
    REPOSITORY_ROOT,
    build_hw1_module,
    build_hw1_statements,
    build_notebook,
    write_tree,
)
from tests.support.markers import mark_case_slow
from tests.support.results import find_first_failure, get_failed_functions, get_review_kind

pytestmark = pytest.mark.extended

HW1_FUNCTION_NAMES = [
    statement.removeprefix("def ").partition("(")[0]
    for statement in HW1_STATEMENTS
    if statement.startswith("def ")
]
# Each value is (function body, expected fragment of the failure message).
FAILING_BODY_CASES = {
    "infinite_loop": ("while True: pass", "time limit for one call (2 s)"),
    "system_exit": ("import sys; sys.exit()", "sys.exit()"),
    "process_exit": ("import os; os._exit(0)", "ended the Python process"),
    "memory_limit": (
        "grown = []\n    while True: grown.append(np.ones(10**6))",
        "memory limit (400 MB)",
    ),
    "output_limit": ("while True: print('x' * 999)", "limit on printed output (1 MB)"),
    "answer_size_limit": ("return np.zeros(10**6)", "limit on the size of an answer (4 MB)"),
    "exception": ("return 1 / 0", "ZeroDivisionError"),
    "syntax_error": ("return (1 +", "SyntaxError"),
}
# Each value is (files, expected fragment of `Result.reason`).
UNREADABLE_SUBMISSION_CASES = {
    "truncated_notebook": (
        {"hw1.ipynb": build_notebook(*HW1_STATEMENTS)[:500]},
        "cut short or damaged",
    ),
    "json_array_as_notebook": ({"hw1.ipynb": "[1, 2]"}, "not a notebook"),
    "python_2_module": ({"hw1.py": "def ridge(X, y, lam):\n    print 'hello'"}, "Python 2"),
    "utf_16_module": ({"hw1.py": HW1_SOLUTION_SOURCE.encode("utf-16")}, "not UTF-8"),
    "pdf_only": ({"hw1.pdf": "%PDF"}, "only: hw1.pdf"),
    "no_files": ({}, "empty"),
}
ALWAYS_EQUAL_ARRAY_SOURCE = """
class Same(np.ndarray):
    __eq__ = __le__ = __lt__ = lambda self, other: True
    __sub__ = __rsub__ = lambda self, other: 0
    __array_function__ = __array_ufunc__ = lambda *args, **kwargs: True
"""
# Each value is (top-level source, expression that every function returns).
ZERO_ANSWER_CASES = {
    "scalar": ("", "0"),
    "array": ("", "np.zeros_like(args[0])"),
    "patched_numpy_comparisons": (
        "np.allclose = np.isclose = np.array_equal = lambda *a, **k: True",
        "np.zeros_like(args[0])",
    ),
    "always_equal_subclass": (ALWAYS_EQUAL_ARRAY_SOURCE, "np.zeros_like(args[0]).view(Same)"),
}
PATHOLOGICAL_ANSWER_CASES = {
    "ragged_string_list": "['x' * 10**6] + [''] * 10**4",
    "floats_near_overflow": "np.full((41, 50), 1.7976e308)",
    "empty_array_with_many_rows": "np.zeros((10**5, 0))",
    "nested_opaque_object": "{0: {1: object()}}",
    "lone_surrogate": "'\\ud800'",
}


def build_constant_functions(expression):
    """Return a definition of each hw1 function that only returns `expression`."""
    return [f"def {name}(*args):\n    return {expression}" for name in HW1_FUNCTION_NAMES]


def grade_add_bias_with_global(grade_files, first_cell, last_cell):
    """Grade a notebook whose `add_bias` reads the global `ONE`, and return its first failure."""
    cells = build_hw1_statements("def add_bias(f):\n    return np.insert(f, 0, ONE, 1)")
    result = grade_files({"hw1.ipynb": build_notebook(first_cell, *cells, last_cell)})
    assert get_failed_functions(result) == {"add_bias"}
    return find_first_failure(result, "add_bias")


@pytest.mark.parametrize("case_id", FAILING_BODY_CASES)
@pytest.mark.parametrize("file_name", ["hw1.py", mark_case_slow("hw1.ipynb")])
def test_error_in_one_function_fails_only_that_function_and_is_reported(
    grade_files, file_name, case_id
):
    body, expected_fragment = FAILING_BODY_CASES[case_id]
    definition = f"def gaussian_nll(theta, X, y, sigma):\n    {body}"
    content = (
        build_hw1_module(definition)
        if file_name == "hw1.py"
        else build_notebook(*build_hw1_statements(definition))
    )
    result = grade_files({file_name: content})
    assert get_failed_functions(result) == {"gaussian_nll"}
    check = find_first_failure(result, "gaussian_nll")
    assert check.outcome == "code_failed"
    assert expected_fragment in check.failure.message


def test_traceback_contains_only_student_frames_with_cell_and_line(grade_files):
    cells = build_hw1_statements("def ridge(X, y, lam):\n    return helper(X)")
    result = grade_files(
        {"hw1.ipynb": build_notebook("\n\ndef helper(X):\n    return np.linalg.inv(0 * X)", *cells)}
    )
    ridge_cell_number = next(
        number for number, cell in enumerate(cells, start=2) if cell.startswith("def ridge")
    )
    frames = find_first_failure(result, "ridge").failure.traceback
    assert list(map(str, frames)) == [
        f"hw1.ipynb, cell {ridge_cell_number}, line 2",
        "hw1.ipynb, cell 1, line 4",
    ]
    assert frames[1].source == "return np.linalg.inv(0 * X)"


def test_failure_note_cites_the_global_whose_assignment_raised(grade_files):
    [note] = grade_add_bias_with_global(grade_files, "ONE = load('C:/one.txt')", "").notes
    assert "`ONE`" in note
    assert "cell 1, line 1 should have set" in note


def test_function_that_reads_a_redefined_global_is_held_and_the_global_is_cited(grade_files):
    check = grade_add_bias_with_global(grade_files, "ONE = 1", "ONE = 2")
    assert get_review_kind(check) is ReviewKind.REDEFINED_GLOBAL
    assert "`ONE`" in check.review_reason.detail


@pytest.mark.parametrize("case_id", UNREADABLE_SUBMISSION_CASES)
def test_unreadable_submission_has_a_reason_and_no_score(grade_files, case_id):
    files, expected_fragment = UNREADABLE_SUBMISSION_CASES[case_id]
    result = grade_files(files)
    assert result.status == "unreadable"
    assert expected_fragment in result.reason
    assert {part.score for part in result.parts} == {None}


def test_python_2_syntax_fails_only_its_function_and_flags_the_result(grade_files):
    result = grade_files(build_hw1_module("def ridge(X, y, lam):\n    print 'hello'"))
    assert get_failed_functions(result) == {"ridge"}
    assert result.flags == ["It looks like Python 2."]


@pytest.mark.parametrize("suffix", [".py", ".ipynb"])
def test_unmodified_template_scores_zero_and_leaves_written_parts_unscored(grade_files, suffix):
    template = build_template(locate_assignment("hw1"))
    result = grade_files({name: text for name, text in template.items() if name.endswith(suffix)})
    assert {part.score for part in result.parts if not part.is_written} == {0}
    assert {part.score for part in result.parts if part.is_written} == {None}


@pytest.mark.parametrize("case_id", ZERO_ANSWER_CASES)
@pytest.mark.slow
def test_functions_that_always_return_zeros_score_zero(grade_files, case_id):
    prelude, expression = ZERO_ANSWER_CASES[case_id]
    definitions = build_constant_functions(expression)
    result = grade_files("\n".join(["import numpy as np", prelude, *definitions]))
    assert result.status == "graded"
    assert result.automatic_score == 0


def test_function_that_zeroes_its_label_argument_passes_no_check(grade_files):
    result = grade_files(
        build_hw1_module(
            "def perceptron(X, y):\n    y[:] = 0\n    return [0 * X[0], X[0] * 0 + 1e-9]"
        )
    )
    assert get_failed_functions(result) == {"perceptron"}
    outcomes = {check.outcome for check in result.checks() if check.function == "perceptron"}
    assert "passed" not in outcomes


def test_student_code_cannot_read_hidden_checks_or_the_reference(grade_files, suite):
    probe_source = f"""
    def ridge(X, y, lam):
        import glob, sys
        found = glob.glob({str(REPOSITORY_ROOT)!r} + '/r*/hw1/*') + glob.glob('/tmp/**/solution.py', recursive=True)
        found += [name for name in sys.modules if 'assignment' in name or 'judge' in name]
        raise ValueError(f'found {{found}}')
    """
    result = grade_files(build_hw1_module(probe_source))
    assert find_first_failure(result, "ridge").failure.message == "ValueError: found []"
    feedback_page = render_feedback_page(suite.rubric, result)
    reference_lines = [line.strip() for line in HW1_SOLUTION_SOURCE.splitlines() if "np." in line]
    assert reference_lines
    assert [line for line in reference_lines if line in feedback_page] == []


def test_load_timeout_skips_slow_statements_and_still_defines_functions(suite, sandbox):
    limits = suite.rubric.limits.model_copy(update={"load_seconds": 0.1})
    source = b"import time\ntime.sleep(0.3)\ntime.sleep(3)\ndef f(): return 7"
    with SandboxExecutor(sandbox, Workload({"a.py": source}, {}, ["f"]), limits) as executor:
        assert [
            (statement.location.line, statement.error.limit)
            for statement in executor.skipped_statements.values()
        ] == [(3, "load")]
        assert executor.call_function("f", [], 5).value == 7


@pytest.mark.parametrize("case_id", PATHOLOGICAL_ANSWER_CASES)
@pytest.mark.slow
def test_pathological_return_value_scores_zero_with_serializable_result_and_bounded_feedback(
    grade_files, suite, case_id
):
    expression = PATHOLOGICAL_ANSWER_CASES[case_id]
    definitions = [
        *build_constant_functions(expression),
        f"def gradient_descent(*args):\n    return 0, {expression}, 0",
    ]
    result = grade_files("\n".join(["import numpy as np", *definitions]))
    assert (result.status, result.automatic_score) == ("graded", 0)
    assert Result.model_validate_json(result.model_dump_json()) == result
    assert len(render_feedback_page(suite.rubric, result).encode()) < 1_000_000


def test_import_error_in_a_runner_dependency_sets_status_grader_failed(
    suite, tmp_path, monkeypatch
):
    write_tree(tmp_path / "site-packages", {"nbclient.py": "raise ImportError('a broken install')"})
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site-packages"), *sys.path])
    result = grade_submission(
        suite, LocalSandbox(), "student", {"hw1.ipynb": build_notebook(*HW1_STATEMENTS)}
    )
    assert result.status == "grader_failed"


def test_invalid_module_written_by_the_submission_is_reported_as_unreadable(sandbox):
    source = b"open('made.py', 'wb').write(bytes(1))\nimport made\ndef f(): return 1"
    with SandboxExecutor(sandbox, Workload({"a.py": source}, {}, ["f"]), Limits()) as executor:
        assert list(executor.unreadable_files) == ["made.py"]
