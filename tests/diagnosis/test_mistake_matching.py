"""Tests the matching of case results against an assignment's known mistakes."""

import numpy as np

from grader.diagnosis.mistake_matching import find_known_mistake
from grader.execution.proxy.in_process_executor import InProcessExecutor
from grader.execution.script import Script
from grader.judge.case_runner import run_case, run_check
from grader.judge.cases import Case


def test_known_mistake_matches_when_its_result_contains_nan(suite):
    [check, _] = suite.assignment.checks_by_function["least_squares"]
    inputs = [(np.eye(2), np.array([1.0, -1])), (np.array([[1.0, 2], [3, 1]]), np.ones(2))]
    executor = InProcessExecutor({"least_squares": lambda X, y: (X.T @ X) ** -1 @ (X.T @ y)})
    cases = [
        Case(Script.from_call("least_squares", arguments), suite.assignment.reference)
        for arguments in inputs
    ]
    case_results = [run_case(suite, check, case, executor.execute_script) for case in cases]
    assert find_known_mistake(suite, "least_squares", case_results).id == "elementwise_inverse"


def test_constant_return_value_matches_no_known_mistake(suite):
    executor = InProcessExecutor({"perceptron": lambda X, y: np.zeros((1, X.shape[1]))})
    case_results = [
        case_result
        for check in suite.assignment.checks_by_function["perceptron"]
        for case_result in run_check(suite, executor, check)
    ]
    assert find_known_mistake(suite, "perceptron", case_results) is None
