"""Tests the hw1 and svm oracles against known values, SciPy and scikit-learn."""

import numpy as np
import pytest
import scipy.io
import scipy.optimize
import scipy.stats
from sklearn.metrics import pairwise
from sklearn.svm import SVC

from grader.assignment.loading import load_assignment
from grader.assignment.paths import locate_assignment
from tests.support.factories import COURSE_DATA_DIRECTORY
from tests.support.processes import needs_course_data

HW1_ORACLE = load_assignment(locate_assignment("hw1")).oracle
SVM_ORACLE = load_assignment(locate_assignment("svm")).oracle
DESIGN_MATRIX = np.array([[1.0, 0], [0, 1], [1, 1], [1, -1], [1, 2]])
RESIDUALS = np.array([-2, -0.5, 0, 0.5, 2])


@pytest.mark.parametrize("mu", [1, 1e-5])
def test_huber_loss_and_gradient_equal_known_values(mu):
    theta, y = np.zeros(2), -mu * RESIDUALS
    assert HW1_ORACLE.huber_loss(theta, DESIGN_MATRIX, y, mu) == pytest.approx(5.75 * mu)
    assert HW1_ORACLE.huber_gradient(theta, DESIGN_MATRIX, y, mu) == pytest.approx([0.5, 1])
    [row] = HW1_ORACLE.gradient_checks(DESIGN_MATRIX, y, theta, mu, np.array([3, 4]), [mu / 100])
    assert row["gradient_dot_direction"] == pytest.approx(1.1)
    assert row["sum_to_mean_finite_difference_ratio"] == pytest.approx(5)


def test_finite_difference_error_has_the_magnitude_of_rounding_error():
    rows = HW1_ORACLE.gradient_checks(
        DESIGN_MATRIX, -1e-5 * RESIDUALS, np.zeros(2), 1e-5, np.array([3, 4]), [1e-7, 1e-9]
    )
    for row, expected_error in zip(rows, [4.0e-14, 2.4e-12], strict=True):
        assert expected_error / 10 < row["finite_difference_abs_error"] < expected_error * 10


def test_ridge_solution_for_one_sample_equals_the_closed_form():
    assert HW1_ORACLE.ridge(np.array([[1.0]]), np.array([2.0]), 1) == pytest.approx([1])


def test_negative_definite_and_singular_matrices_are_not_positive_definite():
    assert not HW1_ORACLE.is_positive_definite(np.diag([-1, -1]))
    assert not HW1_ORACLE.is_positive_definite(np.diag([1, 0]))


def test_negative_log_likelihoods_match_scipy():
    theta = np.array([0.3, -1])
    noise = RESIDUALS - DESIGN_MATRIX @ theta
    expected_gaussian_nll = -scipy.stats.norm(0, 1.7).logpdf(noise).sum()
    expected_laplace_nll = -scipy.stats.laplace(0, 1.7).logpdf(noise).sum()
    arguments = theta, DESIGN_MATRIX, RESIDUALS, 1.7
    assert HW1_ORACLE.gaussian_nll(*arguments) == pytest.approx(expected_gaussian_nll)
    assert HW1_ORACLE.laplace_nll(*arguments) == pytest.approx(expected_laplace_nll)


def test_perceptron_margin_and_mistake_bound_equal_known_values():
    X, y, theta_star = np.array([[1.0, 1], [1, -1]]), np.array([1, -1]), np.array([0, 1])
    assert HW1_ORACLE.margin(theta_star, X, y) == 1
    assert HW1_ORACLE.mistake_bound(theta_star, X, y) == pytest.approx(2)
    assert len(HW1_ORACLE.perceptron(X, y)) == 2


def test_pocket_training_error_on_inseparable_points_equals_known_values():
    X = np.array([[1.0, 0, 0], [1, 0, 0], [1, 0, 0], [1, 1, 0]])
    history = HW1_ORACLE.train_pocket(X, np.array([1, -1, 1, -1]), 6, 0)
    assert history["pocket_train_error"].tolist() == [0.5, 0.5, 0.25, 0.25, 0.25, 0.25, 0.25]


@needs_course_data
def test_regression_errors_on_course_data_equal_known_values():
    X, y, theta_star = (
        np.load(COURSE_DATA_DIRECTORY / f"{name}.npy").squeeze()
        for name in ("X", "y", "theta_star")
    )
    _, iterates, _ = HW1_ORACLE.gradient_descent(
        X, y, np.random.default_rng(0).standard_normal(50), 1e-5, 0.001, 1000
    )
    estimates = [HW1_ORACLE.least_squares(X, y), iterates[0], iterates[-1]]
    distances = np.linalg.norm(estimates - theta_star, axis=1)
    assert distances == pytest.approx([59.513636, 8.989940, 5.618720], abs=1e-6)


def load_digit_features(split):
    """Return the design matrix and labels of the course's "train" or "test" `split`."""
    table = scipy.io.loadmat(COURSE_DATA_DIRECTORY / f"{split}_data.mat")["zip"]
    features, y = HW1_ORACLE.cal_feature_cls(table[:, 1:].reshape(-1, 16, 16), table[:, 0])
    return HW1_ORACLE.add_bias(features), y


@needs_course_data
def test_pocket_errors_on_course_digits_equal_known_values():
    X_train, y_train = load_digit_features("train")
    X_test, y_test = load_digit_features("test")
    history = HW1_ORACLE.train_pocket(X_train, y_train, 2000, 0)
    test_errors = HW1_ORACLE.evaluate_test_history(history, X_test, y_test)["pocket_test_error"]
    assert (len(y_train), len(y_test)) == (1669, 434)
    assert history["current_train_error"][[0, -1]] == pytest.approx([0.397843, 0.040144], abs=1e-6)
    assert history["pocket_train_error"][-1] == pytest.approx(0.032355, abs=1e-6)
    assert (np.flatnonzero(np.diff(test_errors) > 0) + 1).tolist() == [54, 453]
    assert test_errors[[53, 54, 452, 453]] == pytest.approx(
        [0.066820, 0.069124, 0.059908, 0.064516], abs=1e-6
    )


@pytest.mark.parametrize("seed", range(10))
def test_linear_svm_solution_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    y = np.resize([1, -1], 30)
    X = rng.uniform(-1, 1, (30, 3)) + np.outer(y, [1.3, 0.4, 0]) + 2
    multipliers = SVM_ORACLE.solve_dual(SVM_ORACLE.linear_kernel(X, X), y)
    weights, bias, support_indices = SVM_ORACLE.primal_from_dual(multipliers, X, y)
    sklearn_model = SVC(kernel="linear", C=1e8, tol=1e-8).fit(X, y)
    assert weights == pytest.approx(sklearn_model.coef_[0], abs=1e-3)
    assert bias == pytest.approx(sklearn_model.intercept_[0], abs=1e-3)
    assert support_indices.tolist() == sorted(sklearn_model.support_)
    assert SVM_ORACLE.duality_gap(multipliers, weights, X, y) == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize("seed", range(10))
def test_kernel_matrices_and_predictions_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    X, X_test = rng.uniform(-2, 2, (30, 2)), rng.uniform(-2, 2, (50, 2))
    y = np.where(np.linalg.norm(X, axis=1) < 1.4, 1, -1)
    assert SVM_ORACLE.rbf_kernel(X, X_test, 0.7) == pytest.approx(
        pairwise.rbf_kernel(X, X_test, 0.7)
    )
    assert SVM_ORACLE.polynomial_kernel(X, X_test, 2, 3) == pytest.approx(
        pairwise.polynomial_kernel(X, X_test, 3, 1, 2)
    )
    features = SVM_ORACLE.polynomial_features(X, 2)
    assert features @ features.T == pytest.approx(pairwise.polynomial_kernel(X, X, 2, 1, 2))
    sklearn_model = SVC(gamma=1, C=1e8, tol=1e-8).fit(X, y)
    multipliers = SVM_ORACLE.solve_dual(SVM_ORACLE.rbf_kernel(X, X, 1), y)
    assert (multipliers * y)[sklearn_model.support_] == pytest.approx(
        sklearn_model.dual_coef_[0], rel=1e-2, abs=1e-3
    )
    bias = sklearn_model.intercept_[0]
    predictions = SVM_ORACLE.kernel_predict(multipliers, bias, X, y, X_test, 1)
    assert predictions.tolist() == sklearn_model.predict(X_test).tolist()


@pytest.mark.parametrize("seed", range(10))
def test_quadratic_program_solutions_and_multipliers_match_scipy(seed):
    rng = np.random.default_rng(seed)
    factor, q, A, b = (rng.normal(size=shape) for shape in ((4, 4), 4, (2, 4), 2))
    Q = factor @ factor.T + np.eye(4)

    def solve_with_scipy(constraint_type, constraint):
        solution = scipy.optimize.minimize(
            lambda x: x @ Q @ x / 2 + q @ x,
            0 * q,
            method="SLSQP",
            constraints={"type": constraint_type, "fun": constraint},
            tol=1e-12,
        )
        return pytest.approx(np.r_[solution.x, solution.multipliers], abs=1e-4)

    assert np.r_[SVM_ORACLE.equality_qp(Q, q, A, b)] == solve_with_scipy("eq", lambda x: b - A @ x)
    minimizer, multiplier = SVM_ORACLE.inequality_qp(Q, q, A[0], b[0])
    assert np.r_[minimizer, multiplier] == solve_with_scipy("ineq", lambda x: b[0] - A[0] @ x)
    kkt_conditions = SVM_ORACLE.check_kkt(
        Q, q, 0 * A, 0 * b, A[:1], b[:1], minimizer, -np.ones(2), np.array([multiplier])
    )
    assert all(kkt_conditions.values())
