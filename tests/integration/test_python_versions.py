"""Tests that correct code passes on each supported Python, or is held if it needs another one."""

import contextlib
import textwrap

import pytest

from grader.grading import grade_submission
from grader.judge.review.kinds import ReviewKind
from tests.support.case_suites import load_case_suite
from tests.support.factories import (
    CORRECT_MSE_SOURCE,
    MEAN_GRADIENT_SOURCE,
    build_hw1_module,
    build_notebook,
)
from tests.support.processes import open_backend
from tests.support.results import get_failed_functions, get_review_kind
from tests.support.starter_paths import RUBRIC_PATH

pytestmark = pytest.mark.extended

# Each value is (minimum Python release, source that defines a `get_scale` which returns 1).
LANGUAGE_FEATURE_CASES = {
    "dataclass_field_type": (
        (3, 12),
        """
        import dataclasses
        @dataclasses.dataclass
        class Options:
            scale: float = 1.0
        def get_scale():
            return dataclasses.fields(Options)[0].type("1")
        """,
    ),
    "annotation_from_class_or_function_scope": (
        (3, 12),
        """
        import dataclasses
        def get_scale():
            Number = int
            @dataclasses.dataclass
            class Options:
                Real = float
                first: Real
                second: Number
            first, second = dataclasses.fields(Options)
            return first.type("1") * second.type("1")
        """,
    ),
    "future_annotations_import": (
        (3, 12),
        """
        from __future__ import annotations
        def helper(value: float): pass
        def get_scale():
            return helper.__annotations__["value"] == "float"
        """,
    ),
    "unresolvable_annotations": (
        (3, 12),
        """
        import dataclasses
        limit: absent.Number = 1
        @dataclasses.dataclass
        class Node:
            parent: Node | None = None
        def get_scale(*values: absent.Tensor) -> absent.Number:
            def inner(value: absent.Tensor): return limit
            return inner(Node())
        """,
    ),
    "type_parameters": (
        (3, 12),
        """
        class Box[T]:
            def get[U: int](self, value: U) -> T | U: return value
        def get_scale(): return Box().get(1)
        """,
    ),
    "multiprocessing_pool": (
        (3, 12),
        """
        import multiprocessing
        def negate(value): return -value
        def get_scale():
            with multiprocessing.Pool() as pool:
                return pool.map(negate, [-1, 0])[0]
        """,
    ),
    "process_pool_executor_with_spawn": (
        (3, 12),
        """
        import concurrent.futures, multiprocessing
        multiprocessing.set_start_method("spawn")
        def negate(value): return -value
        def get_scale():
            with concurrent.futures.ProcessPoolExecutor(2) as pool:
                return pool.submit(negate, -1).result()
        """,
    ),
    "joblib": (
        (3, 12),
        """
        from joblib import Parallel, delayed
        def negate(value): return -value
        def get_scale():
            return Parallel(2)(delayed(negate)(value) for value in [-1, 0])[0]
        """,
    ),
    "type_parameter_default": ((3, 13), "def get_scale[T = int](): return 1"),
    "path_copy": (
        (3, 14),
        """
        from pathlib import Path
        def get_scale():
            Path("first").write_text("1")
            return int(Path("first").copy("second").read_text())
        """,
    ),
    "template_string": ((3, 14), "def get_scale(): return t'{1}'.values[0]"),
    "except_without_parentheses": (
        (3, 14),
        """
        def get_scale():
            try: return 1
            except ValueError, TypeError: return 0
        """,
    ),
    "strict_map": ((3, 14), "def get_scale(): return next(map(abs, [1], strict=True))"),
    "frozendict": ((3, 15), "def get_scale(): return frozendict(scale=1)['scale']"),
    "top_level_frozendict": (
        (3, 15),
        "OPTIONS = frozendict(scale=1)\ndef get_scale(): return OPTIONS['scale']",
    ),
    "unpacking_in_comprehension": ((3, 15), "def get_scale(): return [*v for v in [[1]]][0]"),
    "lazy_import": (
        (3, 15),
        """
        import sys
        lazy import colorsys, absent_package
        lazy from numpy import ones, sum
        was_lazy = "colorsys" not in sys.modules
        def get_scale():
            return was_lazy * sum(ones((1, 1)), axis=0)[0]
        """,
    ),
}
# Each value is (expression that equals 1 on NumPy 2.4, function that the review reason cites).
NUMPY_CHANGE_CASES = {
    "min_of_eigenvalues": ("min(np.linalg.eigvals(np.eye(2)).tolist())", "`eigvals`"),
    "round_of_eigenvalue": ("round(np.linalg.eig(np.eye(2))[0][0], 3)", "`eig`"),
    "floor_of_eigenvalues": ("np.floor(np.linalg.eigvals(np.eye(2)))[0]", "`eigvals`"),
    "in_place_addition_of_eigenvalues": (
        "np.zeros(2).__iadd__(np.linalg.eigvals(np.eye(2)))[0]",
        "`eigvals`",
    ),
    "cross_product_of_2_vectors": ("np.cross([1, 0], [0, 1])", "`cross`"),
    "sum_of_generator": ("np.sum(value for value in [1])", "`sum`"),
}


def build_scaled_source(scale_source):
    """Return `scale_source`, followed by a correct answer that is multiplied by `get_scale()`."""
    answer_source = CORRECT_MSE_SOURCE.replace("return", "return get_scale() *")
    return f"{textwrap.dedent(scale_source)}\n{answer_source}"


def grade_source(assignment_directory, sandbox, source, file_name="a.py"):
    """Grade `source` as a module or a one-cell notebook, according to `file_name`."""
    content = build_notebook(source) if file_name.endswith(".ipynb") else source.encode()
    suite = load_case_suite(assignment_directory, seed=1)
    return grade_submission(suite, sandbox, "ann", {file_name: content})


def list_outcomes(result):
    return [check.outcome for check in result.checks()]


def assert_both_checks_held(result, expected_kind, expected_fragment=""):
    """Assert that both checks have `expected_kind`, with `expected_fragment` in the requirement."""
    assert list_outcomes(result) == ["undecided"] * 2
    for check in result.checks():
        assert get_review_kind(check) is expected_kind
        assert expected_fragment in check.review_reason.requirement


@pytest.mark.parametrize("file_name", ["a.py", "a.ipynb"])
@pytest.mark.parametrize("case_id", LANGUAGE_FEATURE_CASES)
def test_language_feature_passes_from_its_minimum_python_and_is_held_on_older_ones(
    starter_assignment, versioned_runner, case_id, file_name
):
    minimum_release, scale_source = LANGUAGE_FEATURE_CASES[case_id]
    source = build_scaled_source(scale_source)
    result = grade_source(starter_assignment, versioned_runner.sandbox, source, file_name)
    if versioned_runner.release >= minimum_release:
        assert [(check.outcome, check.failure) for check in result.checks()] == [
            ("passed", None)
        ] * 2
    else:
        major, minor = minimum_release
        assert_both_checks_held(result, ReviewKind.NEWER_PYTHON, f"Python {major}.{minor}")


@pytest.mark.parametrize("case_id", NUMPY_CHANGE_CASES)
def test_code_that_requires_an_older_numpy_is_held(starter_assignment, versioned_runner, case_id):
    expression, expected_function = NUMPY_CHANGE_CASES[case_id]
    source = build_scaled_source(f"def get_scale(): return {expression}")
    result = grade_source(starter_assignment, versioned_runner.sandbox, source)
    assert_both_checks_held(result, ReviewKind.CHANGED_BEHAVIOR, expected_function)


@pytest.mark.parametrize(
    "expression",
    ["min([1j, 1])", "np.cross([1, 0, 0, 0], [0, 1, 0, 0])", "frozendikt()"],
    ids=["complex_comparison", "cross_product_of_4_vectors", "misspelled_builtin"],
)
def test_version_independent_exception_fails_without_review(
    starter_assignment, versioned_runner, expression
):
    source = build_scaled_source(f"def get_scale(): return {expression}")
    result = grade_source(starter_assignment, versioned_runner.sandbox, source)
    assert list_outcomes(result) == ["code_failed"] * 2


def test_multiprocessing_manager_is_held_as_unsupported(starter_assignment, versioned_runner):
    source = build_scaled_source(
        "def get_scale():\n    __import__('multiprocessing').Manager()\n    return 1"
    )
    result = grade_source(starter_assignment, versioned_runner.sandbox, source)
    assert_both_checks_held(result, ReviewKind.UNSUPPORTED_MODULE, "`multiprocessing.")


def test_restricted_sandbox_runs_scikit_learn_and_holds_a_denied_file_read(starter_assignment):
    scikit_learn_source = """
    from sklearn.cluster import KMeans
    from sklearn.model_selection import cross_val_score
    def get_scale():
        return len(cross_val_score(KMeans(1, n_init=1), np.eye(4), cv=2, n_jobs=-1)) / 2
    """
    rubric_path = str(starter_assignment / RUBRIC_PATH)
    file_read_source = f"def get_scale(): return len(open({rubric_path!r}).read())"
    with contextlib.closing(open_backend("restricted", [starter_assignment])) as sandbox:
        scikit_learn_result, file_read_result = [
            grade_source(starter_assignment, sandbox, build_scaled_source(scale_source))
            for scale_source in (scikit_learn_source, file_read_source)
        ]
    assert list_outcomes(scikit_learn_result) == ["passed"] * 2
    assert_both_checks_held(file_read_result, ReviewKind.DENIED_BY_SANDBOX)


def test_redefinition_with_newer_syntax_passes_or_is_held_instead_of_being_ignored(
    starter_assignment, versioned_runner
):
    redefinition = CORRECT_MSE_SOURCE.replace("return", "return [*v for v in [[1]]][0] *")
    source = f"def mean_squared_error(theta, X, y): return 0\n{redefinition}"
    result = grade_source(starter_assignment, versioned_runner.sandbox, source)
    if versioned_runner.release >= (3, 15):
        assert list_outcomes(result) == ["passed"] * 2
    else:
        assert_both_checks_held(result, ReviewKind.NEWER_PYTHON, "Python 3.15")


def test_lazily_imported_answer_is_not_scored(starter_assignment, versioned_runner):
    source = "lazy from sklearn.metrics import mean_squared_error"
    result = grade_source(starter_assignment, versioned_runner.sandbox, source)
    assert result.parts[0].score is None
    assert result.status == "unreadable"


def test_wrong_helper_with_an_undefined_annotation_does_not_fail_its_callers(
    suite, versioned_runner
):
    helper_source = MEAN_GRADIENT_SOURCE.replace("(theta,", "(theta: absent.Tensor,")
    files = {"a.py": build_hw1_module(helper_source)}
    result = grade_submission(suite, versioned_runner.sandbox, "ann", files)
    assert get_failed_functions(result) == {"huber_gradient"}
