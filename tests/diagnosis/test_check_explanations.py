"""Tests the hints, stub detection and failure signatures that diagnosis adds to a result."""

import pytest

from grader.diagnosis.check_explanations import explain_review_reason
from grader.judge.result import ReviewReason
from grader.judge.review.kinds import ReviewKind
from tests.support.factories import MEAN_GRADIENT_SOURCE
from tests.support.in_process_judging import explain_hw1_source, get_hw1_suite

HINT_FRAGMENT_BY_EXPRESSION = {
    "3 * theta": "exactly 3 times",
    "theta / len(X)": "exactly 1/n",
    "-theta": "opposite sign",
    "theta + 0.5": "exactly 1/2 above",
    "np.append(theta, 1)": "one entry too long",
    "theta * np.nan": "NaN",
    "None": "returns `None`",
}


def explain_ridge_returning(expression):
    """Return the first failed result of a `ridge` that returns `expression` of the correct `theta`."""
    source = f"""
    correct_ridge = ridge
    def ridge(X, y, lam):
        theta = correct_ridge(X, y, lam)
        return {expression}
    """
    return explain_hw1_source(source, "ridge")[0]


def test_known_mistake_is_identified_with_its_hint():
    hint = explain_hw1_source(MEAN_GRADIENT_SOURCE, "huber_gradient")[0].hint
    [mistake] = [m for m in get_hw1_suite().assignment.mistakes if m.id == hint.mistake_id]
    assert (mistake.function, mistake.hint) == ("huber_gradient", hint.text)


def test_known_mistake_is_not_identified_if_only_some_cases_match():
    source = MEAN_GRADIENT_SOURCE + " + (len(y) > 3)"
    results = explain_hw1_source(source, "huber_gradient")
    assert results
    assert not any(result.hint and result.hint.mistake_id for result in results)


@pytest.mark.parametrize("expression", HINT_FRAGMENT_BY_EXPRESSION)
def test_unlisted_mistake_gets_a_hint_for_its_numeric_pattern(expression):
    hint = explain_ridge_returning(expression).hint
    assert hint.mistake_id is None
    assert HINT_FRAGMENT_BY_EXPRESSION[expression] in hint.text


@pytest.mark.parametrize(
    ("expression", "is_stub"),
    [("np.zeros(X.shape[1])", True), ("y", True), ("None", True), ("theta ** 2", False)],
)
def test_function_that_returns_a_constant_or_its_input_is_classified_as_a_stub(expression, is_stub):
    assert explain_ridge_returning(expression).is_stub == is_stub


def test_failure_signature_depends_on_the_outputs_and_not_on_the_source():
    first, equivalent, different = (
        explain_ridge_returning(expression).signature
        for expression in ("theta ** 2", "theta * theta", "theta ** 3")
    )
    assert first == equivalent != different


def test_failure_has_the_inputs_and_both_values():
    failure = explain_ridge_returning("theta ** 2").failure
    assert list(failure.inputs) == ["X", "y", "lam"]
    assert "" != failure.actual != failure.expected != ""


def test_held_result_loses_its_hint_and_expected_value():
    result = explain_ridge_returning("-theta")
    result.review_reason = ReviewReason.from_kind(ReviewKind.REPLACED_ANSWER)
    explain_review_reason(result)
    assert (result.hint, result.failure.expected, result.failure.inputs) == (None, "", {})
    assert result.review_reason.description in result.failure.message
