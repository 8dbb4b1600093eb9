"""Tests which failed checks are held for manual review, and which get a final score."""

import pytest

from grader.assignment.handout import build_template
from grader.assignment.paths import locate_assignment
from grader.grading import grade_submission
from grader.judge.review.kinds import ReviewKind
from grader.reports.feedback import render_feedback_page
from tests.support.case_suites import override_limits
from tests.support.factories import (
    HW1_STATEMENTS,
    build_hw1_module,
    build_markdown_cell,
    build_notebook,
)
from tests.support.results import (
    find_first_failure,
    get_failed_functions,
    get_review_kind,
    get_review_kinds,
)

RIDGE_SOURCE = next(statement for statement in HW1_STATEMENTS if statement.startswith("def ridge"))
OTHER_STATEMENTS = [statement for statement in HW1_STATEMENTS if statement != RIDGE_SOURCE]
RIDGE_STUB = "def ridge(X, y, lam):\n    raise NotImplementedError"
RIDGE_EXPRESSION = "np.linalg.solve(X.T @ X + lam * np.eye(X.shape[1]), X.T @ y)"


def build_modified_module(first_statement, prelude=""):
    """Return the hw1 solution after `prelude`, with `first_statement` inserted into `ridge`."""
    return build_hw1_module(
        f"def ridge(X, y, lam):\n    {first_statement}\n    return {RIDGE_EXPRESSION}",
        before=prelude,
    )


def build_module_without_ridge(*extra_statements):
    return "\n\n".join([*OTHER_STATEMENTS, *extra_statements])


# Each value is (submission, ReviewKind of `ridge`, the name or location that the message cites).
HELD_CASES = {
    "missing_package_imported_in_function": (
        build_modified_module("import absent_solver"),
        ReviewKind.MISSING_PACKAGE,
        "`absent_solver`",
    ),
    "name_imported_from_missing_package": (
        build_modified_module("qp()", "from absent_solver import qp"),
        ReviewKind.MISSING_PACKAGE,
        "`absent_solver`",
    ),
    "star_import_from_missing_package": (
        build_modified_module("qp()", "from absent_solver import *"),
        ReviewKind.MISSING_PACKAGE,
        "`absent_solver`",
    ),
    "global_derived_from_missing_package": (
        build_modified_module("print(B)", "import absent_solver as s\nA = s.x\nB = A"),
        ReviewKind.MISSING_PACKAGE,
        "`absent_solver`",
    ),
    "removed_numpy_function": (
        build_modified_module("np.mat(X)"),
        ReviewKind.CHANGED_API,
        "`numpy.mat`",
    ),
    "removed_numpy_function_from_star_import": (
        build_modified_module("mat(X)", "from numpy import *"),
        ReviewKind.CHANGED_API,
        "`numpy.mat`",
    ),
    "removed_numpy_type_alias": (
        build_modified_module("np.float(lam)"),
        ReviewKind.CHANGED_API,
        "`numpy.float`",
    ),
    "global_from_removed_numpy_constant": (
        build_modified_module("print(BIG)", "import numpy as np\nBIG = np.Inf"),
        ReviewKind.CHANGED_API,
        "`numpy.Inf`",
    ),
    "removed_ndarray_method": (build_modified_module("y.ptp()"), ReviewKind.CHANGED_API, "ptp"),
    "removed_scipy_attribute": (
        build_modified_module("import scipy; scipy.mean(y)"),
        ReviewKind.CHANGED_API,
        "`scipy.mean`",
    ),
    "caught_import_error": (
        build_modified_module(
            "s.qp()", "try: import absent_solver as s\nexcept ImportError: s = None"
        ),
        ReviewKind.MISSING_PACKAGE,
        "`absent_solver`",
    ),
    "caught_error_of_removed_function": (
        build_modified_module("try: np.mat(X)\n    except: return y"),
        ReviewKind.CHANGED_API,
        "`numpy.mat`",
    ),
    "run_magic_with_missing_file": (
        {
            "a.ipynb": build_notebook(
                "%run lost.ipynb", *OTHER_STATEMENTS, "def ridge(X, y, lam): return solved(X)"
            )
        },
        ReviewKind.MISSING_RUN_FILE,
        "`%run`",
    ),
    "answer_with_unrelated_name": (
        build_module_without_ridge(RIDGE_STUB, RIDGE_SOURCE.replace("ridge", "penalised_fit")),
        ReviewKind.MISNAMED_ANSWER,
        "`penalised_fit`, at hw1.py",
    ),
    "numpy_1_copy_semantics": (
        build_modified_module("np.array([1.0], copy=False)"),
        ReviewKind.CHANGED_BEHAVIOR,
        "numpy 1",
    ),
    "import_of_removed_scipy_function": (
        build_modified_module("from scipy.integrate import simps"),
        ReviewKind.CHANGED_API,
        "`scipy.integrate.simps`",
    ),
    "removed_keyword_parameter": (
        build_modified_module("import scipy.linalg as s; s.solve(X, y, sym_pos=True)"),
        ReviewKind.CHANGED_API,
        "sym_pos",
    ),
    "removed_numpy_in1d": (
        build_modified_module("np.in1d(y, y)"),
        ReviewKind.CHANGED_API,
        "`numpy.in1d`",
    ),
    "size_one_array_converted_to_float": (
        build_modified_module("float(y[None] @ y[:, None])"),
        ReviewKind.CHANGED_BEHAVIOR,
        "numpy before 2.4",
    ),
    "size_one_array_assigned_to_element": (
        build_modified_module("y.copy()[0] = y[:1]"),
        ReviewKind.CHANGED_BEHAVIOR,
        "numpy before 2.4",
    ),
    "answer_with_capitalized_name": (
        build_module_without_ridge(RIDGE_SOURCE.replace("ridge", "Ridge")),
        ReviewKind.MISNAMED_ANSWER,
        "`Ridge`, at hw1.py",
    ),
    "answer_with_suffixed_name": (
        build_module_without_ridge(RIDGE_STUB, RIDGE_SOURCE.replace("ridge", "ridge_regression")),
        ReviewKind.MISNAMED_ANSWER,
        "`ridge_regression`, at hw1.py",
    ),
    "reordered_parameters": (
        build_module_without_ridge(f"def ridge(y, X, lam):\n    return {RIDGE_EXPRESSION}"),
        ReviewKind.REORDERED_PARAMETERS,
        "(y, X, lam)",
    ),
    "answer_nested_in_function": (
        build_module_without_ridge(
            f"def main():\n    def ridge(X, y, lam):\n        return {RIDGE_EXPRESSION}"
        ),
        ReviewKind.MISPLACED_ANSWER,
        "hw1.py, line",
    ),
    "answer_in_markdown_cell": (
        {
            "a.ipynb": build_notebook(
                *OTHER_STATEMENTS,
                RIDGE_STUB,
                build_markdown_cell(f"Mine:\n```python\n{RIDGE_SOURCE}\n```\nDone."),
            )
        },
        ReviewKind.MISPLACED_ANSWER,
        "a.ipynb, cell",
    ),
    "answer_in_raw_cell": (
        {
            "a.ipynb": build_notebook(
                *OTHER_STATEMENTS, build_markdown_cell(RIDGE_SOURCE) | {"cell_type": "raw"}
            )
        },
        ReviewKind.MISPLACED_ANSWER,
        "a.ipynb, cell",
    ),
    "answer_in_unreachable_branch": (
        build_module_without_ridge("if False:\n    def ridge(X, y, lam): return y"),
        ReviewKind.MISPLACED_ANSWER,
        "hw1.py, line",
    ),
    "answer_in_text_file": (
        {"a.py": build_module_without_ridge(), "ridge.txt": RIDGE_SOURCE},
        ReviewKind.MISPLACED_ANSWER,
        "ridge.txt",
    ),
    "stub_with_rar_archive": (
        {"a.py": build_module_without_ridge(RIDGE_STUB), "rest.rar": b"Rar!\x1a\x07\x00"},
        ReviewKind.UNREADABLE_FILE,
        "rest.rar",
    ),
    "missing_answer_with_corrupt_7z_archive": (
        {"a.py": build_module_without_ridge(), "rest.7z": b"7z\xbc\xaf\x27\x1c damaged"},
        ReviewKind.UNREADABLE_FILE,
        "rest.7z",
    ),
    "missing_answer_with_truncated_notebook": (
        {"a.py": build_module_without_ridge(), "rest.ipynb": '{"cells": [{"cell_type'},
        ReviewKind.UNREADABLE_FILE,
        "rest.ipynb",
    ),
}
# Submissions whose `ridge` fails without manual review.
FINAL_FAILURE_CASES = {
    "missing_answer": build_module_without_ridge(),
    "stub": build_module_without_ridge(RIDGE_STUB),
    "stub_with_star_import": build_module_without_ridge(RIDGE_STUB, "from pylab import *"),
    "stub_with_unrelated_function": build_module_without_ridge(
        RIDGE_STUB, "def plot_ridge(path):\n    print(path)"
    ),
    "stub_with_unrelated_function_of_same_signature": build_module_without_ridge(
        RIDGE_STUB, "def plot_ridge(X, y, lam):\n    print(lam)"
    ),
    "stub_that_shadows_import": build_module_without_ridge(
        "from numpy import dot as ridge", RIDGE_STUB
    ),
    "invalid_numpy_keyword": build_modified_module("np.sum(y, dim=0)"),
    "wrong_value_with_unrelated_caught_import_error": build_modified_module(
        "lam = 2 * lam", "try: import numpy as np, absent_plots\nexcept ImportError: pass"
    ),
    "missing_parameter": build_module_without_ridge("def ridge(X, lam):\n    return X"),
    "misspelled_linalg_function": build_modified_module("np.linalg.slove(X, y)"),
    "misspelled_numpy_function": build_modified_module("np.tranpose(X)"),
    "list_method_on_ndarray": build_modified_module("y.append(1)"),
    "vector_converted_to_float": build_modified_module("float(np.r_[y, y])"),
    "vector_assigned_to_element": build_modified_module("y.copy()[0] = np.r_[y, y]"),
    "name_error_with_unrelated_missing_package": build_modified_module(
        "print(undefined)", "import absent_plots"
    ),
    "invalid_keyword_of_submitted_function": build_modified_module("matrix_rank(X, tol=1)"),
    "syntax_error": build_modified_module("print(f'{lam}'))"),
    "wrong_value_with_unrelated_missing_package": build_modified_module(
        "lam = 2 * lam", "import absent_plots"
    ),
    "wrong_value_on_cases_that_avoid_removed_constant": build_modified_module(
        "lam = np.Inf if len(y) > 4 else 2 * lam"
    ),
    "stub_with_signature_in_markdown_cell": {
        "a.ipynb": build_notebook(
            *OTHER_STATEMENTS,
            RIDGE_STUB,
            build_markdown_cell("Write this:\n\n    def ridge(X, y, lam):\n\nin a cell."),
        )
    },
    "missing_answer_with_pdf": {"a.py": build_module_without_ridge(), "answers.pdf": b"%PDF\0"},
}
# Submissions in which a library defines a required name.
LIBRARY_NAME_CASES = {
    "star_imports": "from scipy.linalg import *\nfrom numpy.linalg import *",
    "star_import_after_stub": "def matrix_rank(X):\n    raise NotImplementedError\nfrom pylab import *",
    "star_import_before_stub": "from pylab import *\ndef matrix_rank(X):\n    raise NotImplementedError",
    "import_in_try_block": "try:\n    from scipy.linalg import null_space\nexcept ImportError:\n    pass",
    "pylab_magic": {"a.ipynb": build_notebook("def matrix_rank(X):\n    pass", "%pylab inline")},
}


def grade_ridge_part(suite, sandbox, submission):
    """Return the result of the part `ridge`. `submission` is a module or a dict of files."""
    files = submission if isinstance(submission, dict) else {"hw1.py": submission}
    encoded_files = {
        name: content.encode() if isinstance(content, str) else content
        for name, content in files.items()
    }
    functions = ["ridge", "is_positive_definite"]
    result = grade_submission(suite, sandbox, "ann", encoded_files, functions)
    return next(part for part in result.parts if part.id == "ridge")


@pytest.mark.parametrize("case_id", HELD_CASES)
def test_inconclusive_failure_is_held_with_review_kind_and_remedy(suite, sandbox, case_id):
    submission, expected_kind, expected_fragment = HELD_CASES[case_id]
    part = grade_ridge_part(suite, sandbox, submission)
    assert part.score is None
    assert [check.outcome for check in part.checks] == ["passed"] * 2 + ["undecided"] * 2
    held_check = part.checks[-1]
    assert get_review_kind(held_check) is expected_kind
    assert expected_fragment in held_check.failure.message
    assert "grader" in held_check.review_reason.remedy
    if expected_kind is ReviewKind.MISNAMED_ANSWER:
        assert "`ridge`" in held_check.failure.message


@pytest.mark.parametrize("case_id", FINAL_FAILURE_CASES)
def test_failure_caused_by_student_code_gets_a_final_score(suite, sandbox, case_id):
    assert grade_ridge_part(suite, sandbox, FINAL_FAILURE_CASES[case_id]).score == 2


def test_caller_of_a_held_helper_passes_its_checks(grade_files):
    result = grade_files(
        build_hw1_module("def huber_gradient(theta, X, y, mu):\n    return np.mat(X).T")
    )
    assert get_failed_functions(result) == {"huber_gradient"}
    assert get_review_kind(find_first_failure(result, "huber_gradient")) is ReviewKind.CHANGED_API
    held_part_ids = [part.id for part in result.parts if part.score is None and not part.is_written]
    assert held_part_ids == ["huber_gradient"]


def test_function_renamed_with_its_call_sites_is_held_as_misnamed(grade_files):
    result = grade_files(build_hw1_module().replace(b"margin(", b"rho("))
    assert get_failed_functions(result) == {"margin"}
    check = find_first_failure(result, "margin")
    assert get_review_kind(check) is ReviewKind.MISNAMED_ANSWER
    assert "`rho`, at hw1.py" in check.review_reason.detail


def test_renamed_answer_dict_is_held_as_misnamed(grade_files):
    result = grade_files(build_hw1_module().replace(b"concepts =", b"answers ="))
    check = find_first_failure(result, "concepts")
    assert get_review_kind(check) is ReviewKind.MISNAMED_ANSWER
    assert "`answers`, at hw1.py" in check.review_reason.detail


def test_unmodified_template_gets_a_final_score_of_zero(grade_files):
    assert grade_files(build_template(locate_assignment("hw1"))).final_automatic_score == 0


@pytest.mark.parametrize(
    ("extra_source", "expected_status"),
    [
        ("", "unreadable"),
        ("def gradient_descent(A, b, rate):\n    return rate * A.T @ b", "graded"),
    ],
    ids=["no_required_name", "one_required_name"],
)
def test_submission_with_few_required_names_is_unscored_and_feedback_lists_the_names(
    grade_files, suite, extra_source, expected_status
):
    result = grade_files(
        f"import numpy as np\ndef fit(A, b):\n    return np.linalg.pinv(A) @ b\n{extra_source}"
    )
    assert {part.score for part in result.parts} == {None}
    assert result.status == expected_status
    if expected_status == "graded":
        assert ReviewKind.FEW_REQUIRED_NAMES in get_review_kinds(result)
    assert "<code>audit_training_history</code>" in render_feedback_page(suite.rubric, result)


def test_submission_with_only_one_correct_answer_gets_a_final_score(grade_files):
    assert grade_files(f"import numpy as np\nArray = 0\n{RIDGE_SOURCE}").final_automatic_score == 3


@pytest.mark.parametrize("case_id", LIBRARY_NAME_CASES)
def test_required_name_defined_only_by_a_library_scores_zero(grade_files, case_id):
    assert grade_files(LIBRARY_NAME_CASES[case_id]).automatic_score == 0


def test_explicitly_imported_answer_is_held(grade_files):
    other_statements = [
        statement for statement in HW1_STATEMENTS if not statement.startswith("def null_space")
    ]
    result = grade_files("\n".join(["from scipy.linalg import null_space", *other_statements]))
    assert get_failed_functions(result) == {"null_space"}
    assert get_review_kind(find_first_failure(result, "null_space")) is ReviewKind.IMPORTED_ANSWER


def test_function_is_held_when_another_function_exhausts_the_submission_timeout(suite, sandbox):
    limited_suite = override_limits(suite, submission_seconds=1, call_seconds=0.6)
    files = {"a.py": build_hw1_module("def matrix_rank(X):\n    while True: pass")}
    result = grade_submission(limited_suite, sandbox, "ann", files, ["matrix_rank", "ridge"])
    assert find_first_failure(result, "matrix_rank").outcome == "code_failed"
    assert get_review_kind(find_first_failure(result, "ridge")) is ReviewKind.LIMIT_IN_OTHER_CODE
