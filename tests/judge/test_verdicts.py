"""Tests the verdict of each check, and the substitution of the reference's helpers."""

from dataclasses import replace

import pytest

from grader.judge.case_suite import CaseSuite
from grader.judge.result import Outcome
from tests.support.factories import MEAN_GRADIENT_SOURCE
from tests.support.in_process_judging import get_hw1_suite, judge_hw1_source

OUTCOME_BY_BODY = {
    "return np.linalg.inv(X.T @ X + lam * np.eye(X.shape[1])) @ X.T @ y": Outcome.PASSED,
    "return np.zeros(X.shape[1])": Outcome.WRONG,
    "return None": Outcome.WRONG,
    "raise ValueError": Outcome.CODE_FAILED,
    "while True: pass": Outcome.CODE_FAILED,
}


def get_outcomes(verdicts):
    return {verdict.outcome for verdict in verdicts}


def build_suite_with_ridge_rule(rule):
    suite = get_hw1_suite()
    checks = {
        check.id: replace(check, rule=rule) if check.function == "ridge" else check
        for check in suite.assignment.checks.values()
    }
    return CaseSuite(replace(suite.assignment, checks=checks), suite.data, suite.seed)


@pytest.mark.parametrize("body", OUTCOME_BY_BODY)
def test_outcome_distinguishes_wrong_answers_from_errors(body):
    verdicts = judge_hw1_source(f"def ridge(X, y, lam):\n    {body}", "ridge")["ridge"]
    assert verdicts[0].outcome is OUTCOME_BY_BODY[body]


@pytest.mark.parametrize(
    "helper",
    [
        MEAN_GRADIENT_SOURCE,
        "def huber_gradient(theta, X, y, mu): raise ValueError",
        "def huber_gradient(theta, X, y, mu):\n    while True: pass",
    ],
    ids=["wrong value", "exception", "infinite loop"],
)
def test_caller_of_a_failed_helper_passes_with_the_reference_helper(helper):
    verdicts = judge_hw1_source(helper, "gradient_descent", "huber_gradient")
    assert list(verdicts) == ["huber_gradient", "gradient_descent"]
    assert any(outcome.is_failure for outcome in get_outcomes(verdicts["huber_gradient"]))
    assert get_outcomes(verdicts["gradient_descent"]) == {Outcome.PASSED}
    assert any(
        "huber_gradient" in verdict.failed_helpers for verdict in verdicts["gradient_descent"]
    )


def test_incorrect_caller_still_fails_with_the_reference_helper():
    caller = """
correct_descent = gradient_descent
def gradient_descent(*args, **keywords):
    return correct_descent(*args, **keywords)[:-1]
"""
    verdicts = judge_hw1_source(MEAN_GRADIENT_SOURCE + caller, "huber_gradient", "gradient_descent")
    assert Outcome.WRONG in get_outcomes(verdicts["gradient_descent"])


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (lambda trial: None, Outcome.PASSED),
        (lambda trial: trial.answer == trial.answer, Outcome.PASSED),
        (lambda trial: False, Outcome.WRONG),
        (lambda trial: 1, Outcome.GRADER_FAILED),
        (lambda trial: trial.answer[:0] > 0, Outcome.GRADER_FAILED),
        (lambda trial: 1 / 0, Outcome.GRADER_FAILED),
    ],
    ids=["None", "Boolean array", "False", "integer", "empty array", "exception"],
)
def test_rule_passes_a_case_only_with_none_or_a_true_boolean(rule, expected):
    verdicts = judge_hw1_source("", "ridge", suite=build_suite_with_ridge_rule(rule))
    assert get_outcomes(verdicts["ridge"]) == {expected}
