"""Problem 3: robust regression."""

import numpy as np

from grader.author import Data, Inputs, Rng, Rule, Trial, check, quarters

from .public_rules import check_difference_rows, check_first_descent_step, read_descent
from .samples import Array, draw_matrix_of_rank, load_regression_data


def _generate_likelihood_inputs(rng: Rng) -> Inputs:
    for n, d, scale in (1, 1, 2.0), (2, 1, 0.25), (3, 2, 1.5), (20, 4, 3.0):
        yield quarters(rng, d), quarters(rng, n, d), quarters(rng, n), scale
    yield np.zeros(2), quarters(rng, 4, 2), quarters(rng, 4), 0.5


@check("gaussian_nll")
def gaussian_likelihood(rng: Rng) -> Inputs:
    """The Gaussian negative log-likelihood, constants included"""
    return _generate_likelihood_inputs(rng)


@check("laplace_nll")
def laplace_likelihood(rng: Rng) -> Inputs:
    """The Laplace negative log-likelihood, constants included"""
    return _generate_likelihood_inputs(rng)


@check("least_squares")
def least_squares_small(rng: Rng) -> Inputs:
    """The least-squares minimiser on small problems"""
    for n, d in (2, 1), (3, 2), (3, 3), (9, 4):
        yield draw_matrix_of_rank(rng, n, d, d), quarters(rng, n)


@check("least_squares")
def least_squares_on_data(rng: Rng, data: Data) -> Inputs:
    """The least-squares minimiser on samples of the regression data"""
    for n, d in (8, 2), (200, 50):
        yield _draw_regression_subset(rng, data, n, d)


def _draw_regression_subset(rng: Rng, data: Data, n: int, d: int) -> tuple[Array, Array]:
    X, y, _ = load_regression_data(data)
    row_indices = rng.permutation(len(y))[:n]
    return X[row_indices, :d], y[row_indices]


def _draw_huber_problem(
    rng: Rng, d: int, mu: float, residuals_over_mu: list[float]
) -> tuple[Array, Array, Array, float]:
    """Return `(theta, X, y, mu)` such that `X @ theta - y` is `mu` times `residuals_over_mu`."""
    theta, X = quarters(rng, d), quarters(rng, len(residuals_over_mu), d)
    return theta, X, X @ theta - mu * np.array(residuals_over_mu), mu


def _generate_branch_inputs(rng: Rng) -> Inputs:
    yield _draw_huber_problem(rng, 1, 2.0, [0.5])
    yield _draw_huber_problem(rng, 1, 0.5, [-3])
    yield _draw_huber_problem(rng, 2, 4.0, [2, -0.25])
    yield _draw_huber_problem(rng, 2, 0.25, [-2, -0.5, 0, 0.75, 3])
    yield _draw_huber_problem(rng, 4, 1.5, list(quarters(rng, 15) + 0.125))


def _generate_branch_boundary_inputs(rng: Rng) -> Inputs:
    yield _draw_huber_problem(rng, 1, 0.5, [1])
    yield _draw_huber_problem(rng, 2, 2.0, [-1])
    yield _draw_huber_problem(rng, 3, 2.0**-17, [1, -1, 0, 0.5, -0.75, 4, -1.25])
    yield np.zeros(2), quarters(rng, 4, 2), 1e-5 * np.array([1, -1, 0.5, -2]), 1e-5


@check("huber_loss")
def loss_branches(rng: Rng) -> Inputs:
    """The loss in the inner branch and both outer ones"""
    return _generate_branch_inputs(rng)


@check("huber_loss")
def loss_joins(rng: Rng) -> Inputs:
    r"""The loss at $z = \pm\mu$ exactly, and for a tiny $\mu$"""
    return _generate_branch_boundary_inputs(rng)


@check("huber_gradient")
def gradient_branches(rng: Rng) -> Inputs:
    """The gradient in the inner branch and both outer ones"""
    return _generate_branch_inputs(rng)


@check("huber_gradient")
def gradient_joins(rng: Rng) -> Inputs:
    r"""The gradient at $z = \pm\mu$ exactly, and for a tiny $\mu$"""
    return _generate_branch_boundary_inputs(rng)


def _generate_difference_inputs(rng: Rng) -> Inputs:
    """Yield inputs for `gradient_checks`, with steps large enough to ignore rounding error."""
    for mu, residuals, steps in (
        (2.0, [0.5, -3], [0.5]),
        (0.5, [-2, -0.5, 0.25, 0.75, 3], [1.0, 0.125, 0.01]),
        (1 / 64, [-1.5, 0.5, 0, 4], [0.02, 0.001]),
    ):
        theta, X, y, _ = _draw_huber_problem(rng, 2, mu, residuals)
        # With only multiples of 1/4 in `direction`, the slope could be zero up to rounding error.
        direction = quarters(rng, 2) + np.array([0.0137, 0])
        yield X, y, theta, mu, direction, np.array(steps)
    # The step overshoots the minimum, so the linear model predicts a negative loss. The two
    # directions give both signs to the slope and to the error of the central difference.
    theta, X, y, mu = _draw_huber_problem(rng, 2, 0.5, [3])
    for sign in 1, -1:
        yield np.r_[X, X], np.r_[y, y], theta, mu, sign * X[0], np.array([16.0])


def _build_column_rule(*keys: str) -> Rule:
    """Return a rule that compares only the columns named by `keys`."""

    def check_columns(trial: Trial) -> None:
        trial.expect(trial.answer, [{key: row[key] for key in keys} for row in trial.expected])

    return check_columns


_TAYLOR_COLUMNS_RULE = _build_column_rule(
    "step_over_mu",
    "actual_loss_change",
    "linear_prediction",
    "taylor_abs_error",
    "taylor_abs_error_over_step",
)
_CENTRAL_COLUMNS_RULE = _build_column_rule(
    "directional_finite_difference", "finite_difference_abs_error"
)
_MEAN_COLUMNS_RULE = _build_column_rule(
    "mean_gradient_dot_direction",
    "mean_directional_finite_difference",
    "mean_finite_difference_abs_error",
    "sum_to_mean_finite_difference_ratio",
    "mean_scaling_abs_error",
)


@check("gradient_checks", check_difference_rows)
def difference_rows(rng: Rng) -> Inputs:
    """A row with all fifteen keys for each step, and the slope along the unit direction"""
    return _generate_difference_inputs(rng)


@check("gradient_checks", _TAYLOR_COLUMNS_RULE)
def taylor_columns(rng: Rng) -> Inputs:
    """The change in the loss against its linear prediction"""
    return _generate_difference_inputs(rng)


@check("gradient_checks", _CENTRAL_COLUMNS_RULE)
def central_columns(rng: Rng) -> Inputs:
    """The central difference and its error"""
    return _generate_difference_inputs(rng)


@check("gradient_checks", _MEAN_COLUMNS_RULE)
def mean_columns(rng: Rng) -> Inputs:
    """The columns for the mean loss, with `None` for the ratio where the loss is flat"""
    yield from _generate_difference_inputs(rng)
    theta, X, y, mu = _draw_huber_problem(rng, 2, 1.0, [0.5, 2])
    yield X * [1, 0], y, theta, mu, np.array([0.0, 2.0]), np.array([0.5])
    # The central difference D exceeds 1e-12 in both cases. D/n is just below 1e-12 in the first
    # case and just above 1e-12 in the second.
    for mean_slope in 2.0**-41, 2.0**-39:
        X, y = np.full((4, 2), [0, mean_slope]), np.full(4, -(2.0**-30))
        yield X, y, np.zeros(2), 2.0**-35, np.array([0.0, 1.0]), np.array([1.0])


def _check_descent_steps(trial: Trial) -> None:
    """Check each step from the student's previous iterate, so rounding errors do not accumulate."""
    X, y, theta0, mu, alpha, _ = trial.args
    iterates, losses = read_descent(trial)
    expected_iterates = [
        theta - alpha * trial.oracle.huber_gradient(theta, X, y, mu) for theta in iterates[:-1]
    ]
    trial.expect_trace(
        (
            "each iterate is the one before, less α times its gradient",
            iterates,
            [theta0, *expected_iterates],
        ),
        (
            "each entry of `loss_history` is the loss of that iterate",
            losses,
            [trial.oracle.huber_loss(theta, X, y, mu) for theta in iterates],
        ),
    )


def _generate_descent_inputs(rng: Rng) -> Inputs:
    for mu, residuals, alpha, steps in (
        (2.0, [3.0], 0.125, 1),
        (4.0, [0.5, -2, 0.25], 0.0625, 3),
        (1.0, [-2, -0.5, 0.25, 0.75, 3, 5], 0.01, 12),
    ):
        theta, X, y, _ = _draw_huber_problem(rng, 2, mu, residuals)
        yield X, y, theta, mu, alpha, steps


@check("gradient_descent", check_first_descent_step)
def descent_start(rng: Rng) -> Inputs:
    """Histories with `steps + 1` rows, and a right first step"""
    return _generate_descent_inputs(rng)


@check("gradient_descent", _check_descent_steps)
def descent_steps(rng: Rng) -> Inputs:
    """Every step and every loss, with no early stop"""
    yield from _generate_descent_inputs(rng)
    theta, X, y, mu = _draw_huber_problem(rng, 2, 1.0, [0, 0, 0])
    yield X, y, theta, mu, 0.01, 4
    yield quarters(rng, 4, 2), quarters(rng, 4), np.zeros(2), 0.5, 0.0625, 3


@check("gradient_descent", _check_descent_steps)
def descent_on_data(rng: Rng, data: Data) -> Inputs:
    r"""Every step on samples of the regression data, with $\mu = 10^{-5}$"""
    for n, d, steps in (5, 2, 2), (100, 20, 25):
        yield *_draw_regression_subset(rng, data, n, d), quarters(rng, d), 1e-5, 0.01, steps
