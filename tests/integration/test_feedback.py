"""Tests hints, failure messages and charts, and that a wrong helper does not fail its callers."""

import numpy as np
import pytest

from grader.reports.feedback import render_feedback_page
from grader.reports.terminal import format_text_report
from tests.support.factories import HW1_SOLUTION_SOURCE, build_hw1_module
from tests.support.markers import mark_case_slow, mark_other_cases_slow
from tests.support.results import find_first_failure, get_failed_functions

pytestmark = pytest.mark.extended

# Format strings whose field is the return expression. `g` and `L` are the correct values.
GRADIENT_FORMAT = (
    "def huber_gradient(theta, X, y, mu):\n"
    "    g = X.T @ np.clip((X @ theta - y) / mu, -1, 1)\n    return {}"
)
LOSS_FORMAT = (
    "def huber_loss(theta, X, y, mu):\n    z = abs(X @ theta - y)\n"
    "    L = np.where(z < mu, z * z / mu / 2 + mu / 2, z).sum()\n    return {}"
)
MEAN_GRADIENT_SOURCE = GRADIENT_FORMAT.format("g / len(X)")


def get_functions_with_replaced_helpers(result):
    return {check.function for check in result.checks() if check.replaced_helpers}


def test_known_mistake_in_a_helper_is_identified_and_fails_only_the_helper(grade_files):
    result = grade_files(build_hw1_module(MEAN_GRADIENT_SOURCE))
    assert get_failed_functions(result) == {"huber_gradient"}
    assert find_first_failure(result, "huber_gradient").hint.mistake_id == "mean_gradient"
    assert get_functions_with_replaced_helpers(result) == {"gradient_checks", "gradient_descent"}


@pytest.mark.slow
def test_known_mistake_that_matches_only_some_cases_produces_no_hint(grade_files):
    source = GRADIENT_FORMAT.format("g / len(X) if len(X) < 10 else g + 1")
    assert find_first_failure(grade_files(build_hw1_module(source)), "huber_gradient").hint is None


@pytest.mark.parametrize(
    "return_expression",
    [
        "0 * g",
        mark_case_slow("theta"),
        mark_case_slow("1 / 0"),
        mark_case_slow("g[:, None] * g"),
        mark_case_slow("[0 for _ in iter(int, 1)]"),
    ],
    ids=["zero vector", "aliased argument", "exception", "wrong shape", "infinite loop"],
)
def test_correct_caller_passes_for_any_failure_of_its_helper(grade_files, return_expression):
    result = grade_files(build_hw1_module(GRADIENT_FORMAT.format(return_expression)))
    assert get_failed_functions(result) == {"huber_gradient"}
    assert get_functions_with_replaced_helpers(result) == {"gradient_checks", "gradient_descent"}


HELPER_CALL_BY_STYLE = {
    "keyword arguments": "path.append(path[-1] - alpha * huber_gradient(X=X, y=y, theta=path[-1], mu=mu))",
    "default parameter": "path.append(path[-1] - alpha * step(path[-1], X, y, mu))",
    "column vectors": "path.append(path[-1] - alpha * huber_gradient(np.c_[path[-1]], X, np.c_[y], mu)[:, 0])",
}


@pytest.mark.parametrize(
    "call_style", mark_other_cases_slow(HELPER_CALL_BY_STYLE, "keyword arguments")
)
def test_caller_of_a_wrong_helper_passes_with_any_call_style(grade_files, call_style):
    descent_source = f"""
    def gradient_descent(X, y, theta0, mu, alpha, steps, step=huber_gradient):
        path = [theta0]
        for _ in range(steps):
            {HELPER_CALL_BY_STYLE[call_style]}
        return path[-1], path, [huber_loss(t, X, y, mu) for t in path]
    """
    result = grade_files(build_hw1_module(MEAN_GRADIENT_SOURCE, descent_source))
    assert get_failed_functions(result) == {"huber_gradient"}


@pytest.mark.slow
def test_helper_that_delegates_to_its_caller_fails(grade_files):
    source = """
    def huber_gradient(theta, X, y, mu):
        return theta - gradient_descent(X, y, theta, mu, 1.0, 1)[0]
    """
    assert get_failed_functions(grade_files(build_hw1_module(source))) == {"huber_gradient"}


def test_caller_and_helper_with_independent_faults_both_fail(grade_files):
    descent_source = """
    def gradient_descent(X, y, theta0, mu, alpha, steps):
        path = [theta0]
        for _ in range(steps):
            path.append(path[-1] - 2 * alpha * huber_gradient(path[-1], X, y, mu))
        return path[-1], path, [huber_loss(t, X, y, mu) for t in path]
    """
    result = grade_files(build_hw1_module(MEAN_GRADIENT_SOURCE, descent_source))
    assert get_failed_functions(result) == {"huber_gradient", "gradient_descent"}
    assert find_first_failure(result, "gradient_descent").failed_callees == ["huber_gradient"]


@pytest.mark.parametrize(
    ("helper_source", "expected_failures"),
    [
        mark_case_slow(
            "def perceptron_step(theta, x, y):\n    theta += y * x\n    return theta",
            {"perceptron_step"},
        ),
        ("def perceptron_step(theta, x, y):\n    return theta + 0.5 * y * x", {"perceptron_step"}),
        mark_case_slow("def predict(theta, X):\n    return np.sign(X @ theta)", {"predict"}),
    ],
    ids=["in-place update", "wrong step size", "wrong prediction at zero"],
)
def test_training_function_passes_when_only_its_helper_is_wrong(
    grade_files, helper_source, expected_failures
):
    result = grade_files(build_hw1_module(helper_source))
    assert get_failed_functions(result) == expected_failures
    assert "train_pocket" in get_functions_with_replaced_helpers(result)


@pytest.mark.parametrize(
    ("source", "expected_fragment"),
    [
        (GRADIENT_FORMAT.format("2 * g"), "exactly 2 times"),
        mark_case_slow(
            GRADIENT_FORMAT.format("g * len(y)"), "exactly n (n is the number of rows of `X`) times"
        ),
        mark_case_slow(GRADIENT_FORMAT.format("g / mu"), "exactly 1/`mu` times"),
        mark_case_slow(GRADIENT_FORMAT.format("g * np.nan"), "NaN"),
        mark_case_slow(GRADIENT_FORMAT.format("None"), "`return` missing"),
        mark_case_slow(GRADIENT_FORMAT.format("np.r_[g, 0]"), "one entry too long"),
        mark_case_slow(LOSS_FORMAT.format("-L"), "opposite sign"),
        (LOSS_FORMAT.format("L + 3"), "exactly 3 above"),
        mark_case_slow(LOSS_FORMAT.format("np.r_[z, z]"), "an array where one number is wanted"),
        ("def add_bias(f):\n    return np.insert(f, 0, 1, 1).T", "transpose"),
        mark_case_slow(
            "def ridge(X, y, lam):\n    X += lam\n    return X[0]", "changes its argument `X`"
        ),
    ],
    ids=[
        "constant factor",
        "row count factor",
        "parameter factor",
        "NaN",
        "None",
        "extra element",
        "opposite sign",
        "constant offset",
        "array instead of scalar",
        "transposed result",
        "mutated argument",
    ],
)
def test_generic_hint_describes_a_fault_that_is_not_a_known_mistake(
    grade_files, source, expected_fragment
):
    function = source.removeprefix("def ").partition("(")[0]
    hint = find_first_failure(grade_files(build_hw1_module(source)), function).hint
    assert hint.mistake_id is None
    assert expected_fragment in hint.text


def test_failure_message_reports_the_first_wrong_iteration(grade_files):
    descent_source = """
    def gradient_descent(X, y, theta0, mu, alpha, steps):
        path = [theta0]
        for k in range(1, steps + 1):
            path.append(path[-1] - alpha * huber_gradient(path[-1], X, y, mu) + (k >= 3))
        return path[-1], path, [huber_loss(t, X, y, mu) for t in path]
    """
    result = grade_files(build_hw1_module(descent_source))
    message = find_first_failure(result, "gradient_descent").failure.message
    assert message.startswith("Step 3 is the first to break a rule: each iterate")


@pytest.mark.slow
def test_wrong_shape_alone_produces_no_broadcasting_hint(grade_files):
    result = grade_files(build_hw1_module(GRADIENT_FORMAT.format("np.r_[g, g, g]")))
    check = find_first_failure(result, "huber_gradient")
    assert "column" not in (check.hint.text if check.hint else "") + check.diagnosis.text


def test_failure_message_formats_booleans_as_true_and_false(grade_files):
    result = grade_files(
        build_hw1_module("def is_positive_definite(A):\n    return np.linalg.det(A) > 0")
    )
    message = find_first_failure(result, "is_positive_definite").failure.message
    assert message == "The answer is True, but should be False."


def test_reports_include_both_an_unanswered_and_a_wrong_concept_question(suite, grade_files):
    source = HW1_SOLUTION_SOURCE.replace('"spam_filter": "supervised"', '"spam_filter": None')
    source = source.replace('"perceptron_is_unique": False', '"perceptron_is_unique": True')
    result = grade_files(source)
    for report in (
        render_feedback_page(suite.rubric, result),
        format_text_report(suite.rubric, result),
    ):
        assert "Run it again with the samples in another order." in report
        assert "spam_filter" in report


def test_charts_plot_the_values_that_the_submission_returns(grade_files):
    result = grade_files(build_hw1_module(LOSS_FORMAT.format("L + 2")))
    charts = [chart for part in result.parts for chart in part.charts]
    student_series, reference_series = charts[0].series
    assert len(charts) == 7
    assert np.subtract(student_series.y, reference_series.y) == pytest.approx(1, abs=1e-2)


def test_charts_do_not_see_globals_modified_by_the_search_for_a_misnamed_answer(grade_files):
    source = build_hw1_module(
        LOSS_FORMAT.format("L + OFFSET"),
        "def ridge(X, y, lam):\n    raise NotImplementedError",
        before="OFFSET = 0",
        after="def run_experiment(X, y, lam):\n    global OFFSET\n    OFFSET = 2",
    )
    result = grade_files(source)
    assert get_failed_functions(result) == {"ridge"}
    student_series, reference_series = (
        next(part for part in result.parts if part.charts).charts[0].series
    )
    assert student_series.y == pytest.approx(reference_series.y, abs=1e-2)
