"""Tests that the bundled assignments detect subtle faults and deduct the expected points."""

import pytest

from grader.execution.proxy.in_process_executor import InProcessExecutor
from grader.grading import grade_submission
from grader.judge.case_runner import find_smallest_failure, run_check
from grader.judge.case_suite import CaseSuite
from tests.support.case_suites import load_case_suite
from tests.support.factories import (
    HW1_SOLUTION_SOURCE,
    REPOSITORY_ROOT,
    override_definitions,
    write_tree,
)
from tests.support.processes import run_batch
from tests.support.results import read_result

pytestmark = pytest.mark.extended

SVM_SOLUTION_SOURCE = (REPOSITORY_ROOT / "reference/svm/solution.py").read_text()
# The field is the sign of an inequality constraint that replaces the equality constraint.
INEQUALITY_DUAL_FORMAT = """
def solve_dual(K, y):
    from scipy.optimize import minimize
    Q, side = np.outer(y, y) * K, {"type": "ineq", "fun": lambda lam: %d * lam @ y}
    return minimize(lambda lam: lam @ Q @ lam / 2 - lam.sum(), np.zeros(len(y)), method="SLSQP",
                    bounds=[(0, None)] * len(y), constraints=side, tol=1e-12).x
"""


def build_wrapper_source(function, return_expression, arguments="args"):
    """Return source that redefines `function` as a wrapper of its correct implementation.

    The wrapper calls that with `arguments`, binds the result to `got` and returns
    `return_expression`.
    """
    return (
        f"\nright = {function}\ndef {function}(*args):\n"
        f"    got = right(*{arguments})\n    return {return_expression}"
    )


def compute_deduction(suite, sandbox, function, source):
    """Grade `function` in `source`, and return the total points of the failed checks."""
    result = grade_submission(suite, sandbox, "ann", {"a.py": source.encode()}, [function])
    assert all(check.outcome.is_decided for check in result.checks() if check.function == function)
    return sum(check.points for check in result.checks() if check.outcome.is_failure)


# Each value is (function, faulty source, expected deduction).
SVM_FAULTS = {
    "dual feasibility always true": (
        "check_kkt",
        build_wrapper_source("check_kkt", "got | {'dual_feasibility': True}"),
        1.5,
    ),
    "returned bias never positive": (
        "primal_from_dual",
        build_wrapper_source("primal_from_dual", "got[0], -abs(got[1]), got[2]"),
        1.5,
    ),
    "negated multipliers": (
        "equality_qp",
        build_wrapper_source("equality_qp", "got[0], -got[1]"),
        2,
    ),
    "bias forced negative": (
        "kernel_predict",
        build_wrapper_source("kernel_predict", "got", "(args[0], -abs(args[1]), *args[2:])"),
        4,
    ),
    "bias forced positive": (
        "kernel_predict",
        build_wrapper_source("kernel_predict", "got", "(args[0], abs(args[1]), *args[2:])"),
        4,
    ),
    "equality relaxed to non-negative": ("solve_dual", INEQUALITY_DUAL_FORMAT % 1, 6),
    "equality relaxed to non-positive": ("solve_dual", INEQUALITY_DUAL_FORMAT % -1, 6),
}


@pytest.mark.slow
@pytest.mark.parametrize("case_name", SVM_FAULTS)
def test_svm_fault_deducts_the_expected_points(sandbox, case_name):
    function, faulty_source, expected_deduction = SVM_FAULTS[case_name]
    svm_suite = load_case_suite("svm", seed=5)
    source = override_definitions(SVM_SOLUTION_SOURCE, faulty_source)
    assert compute_deduction(svm_suite, sandbox, function, source) == expected_deduction


@pytest.mark.parametrize(
    ("function", "return_expression", "arguments", "expected_deduction"),
    [
        ("perceptron_step", "got if args[0].any() else args[0].copy()", "args", 1),
        ("train_pocket", "got", "(*args[:2], args[2] + 1, args[3])", 0.5),
        ("train_pocket", "got", "(*args[:2], args[2] - 1, args[3])", 0.5),
        ("train_pocket", "got", "(*args[:2], args[2] // 2, args[3])", 3),
        ("all_least_squares", "got[0], got[1][:, 1:]", "args", 1),
        ("cal_feature_cls", "got[0] * [1, 2], got[1]", "args", 0.5),
        ("cal_feature_cls", "got[0], -got[1]", "args", 0.5),
        ("update_pocket", "got if args[2].any() else (args[0].copy(), args[1])", "args", 1),
    ],
    ids=[
        "no update of zero weights",
        "one extra iteration",
        "one missing iteration",
        "half of the iterations",
        "missing basis column",
        "scaled feature",
        "negated labels",
        "zero pocket weights always replaced",
    ],
)
def test_hw1_fault_deducts_the_expected_points(
    suite, sandbox, function, return_expression, arguments, expected_deduction
):
    wrapper_source = build_wrapper_source(function, return_expression, arguments)
    source = override_definitions(HW1_SOLUTION_SOURCE, wrapper_source)
    assert compute_deduction(suite, sandbox, function, source) == expected_deduction


BOUNDED_DUAL_SOURCE = """
def solve_dual(K, y):
    from scipy.optimize import minimize
    Q, balance = np.outer(y, y) * K, {"type": "eq", "fun": lambda lam: lam @ y}
    return minimize(lambda lam: lam @ Q @ lam / 2 - lam.sum(), np.zeros(len(y)), method="SLSQP",
                    bounds=[(0, len(y))] * len(y), constraints=balance).x
"""
RUNNING_MAXIMUM_SOURCE = build_wrapper_source(
    "evaluate_test_history",
    "got | {'pocket_test_error': np.maximum.accumulate(got['current_test_error'])}",
)
# Maps a mistake id to (assignment name, source with that mistake, id of the check that must fail).
SUBTLE_MISTAKES = {
    "multipliers_bounded_by_n": (
        "svm",
        override_definitions(SVM_SOLUTION_SOURCE, BOUNDED_DUAL_SOURCE),
        "dual_linear",
    ),
    "pocket_curve_is_running_maximum": (
        "hw1",
        override_definitions(HW1_SOLUTION_SOURCE, RUNNING_MAXIMUM_SOURCE),
        "test_curves",
    ),
}


@pytest.mark.parametrize("mistake_id", SUBTLE_MISTAKES)
def test_subtle_mistake_fails_its_check_for_every_seed(mistake_id):
    assignment_name, source, check_id = SUBTLE_MISTAKES[mistake_id]
    base_suite, namespace = load_case_suite(assignment_name, seed=0), {}
    exec(source, namespace)
    check = base_suite.assignment.checks[check_id]
    for seed in range(20):
        seeded_suite = CaseSuite(base_suite.assignment, base_suite.data, seed)
        case_results = run_check(seeded_suite, InProcessExecutor(namespace), check)
        assert find_smallest_failure(case_results).outcome == "wrong", f"{seed=}"


@pytest.mark.slow
@pytest.mark.parametrize("mistake_id", SUBTLE_MISTAKES)
def test_batch_fails_a_subtle_mistake_and_reports_its_id(tmp_path, sandbox, mistake_id):
    assignment_name, source, check_id = SUBTLE_MISTAKES[mistake_id]
    submissions_directory = write_tree(tmp_path / "class", {"ann.py": source})
    run_batch(submissions_directory, assignment_name, tmp_path / "out", "--seed=0")
    check_by_id = {check.id: check for check in read_result(tmp_path / "out", "ann").checks()}
    check = check_by_id[check_id]
    assert (check.outcome, check.hint.mistake_id) == ("wrong", mistake_id)
