"""Known mistakes in Problem 3."""

from typing import Any

import numpy as np

from grader.author import mistake

from . import solution
from .solution import Array


@mistake("gaussian_nll")
def gaussian_constant_dropped(theta: Array, X: Array, y: Array, sigma: float) -> Any:
    r"""You left out the density's normalising constant. It does not move the minimiser, but it is
    part of the likelihood, once for each sample."""
    return np.sum((X @ theta - y) ** 2) / (2 * sigma**2)


@mistake("gaussian_nll")
def sigma_as_variance(theta: Array, X: Array, y: Array, sigma: float) -> Any:
    r"""You use $\sigma$ as the variance. It is the standard deviation."""
    return solution.gaussian_nll(theta, X, y, sigma**0.5)


@mistake("laplace_nll")
def laplace_constant_dropped(theta: Array, X: Array, y: Array, b: float) -> Any:
    """You left out the density's normalising constant. It enters once for each sample."""
    return np.abs(X @ theta - y).sum() / b


@mistake("laplace_nll")
def laplace_constant_once(theta: Array, X: Array, y: Array, b: float) -> Any:
    """Your normalising constant appears once. The likelihood is a product of $n$ densities, and
    each brings its own."""
    return np.log(2 * b) + np.abs(X @ theta - y).sum() / b


@mistake("least_squares")
def elementwise_inverse(X: Array, y: Array) -> Any:
    """On an array, `** -1` and `1 /` invert each entry, not the matrix. Solve the linear system."""
    return (1 / (X.T @ X)) @ X.T @ np.ravel(y)


def _compute_residuals(theta: Array, X: Array, y: Array) -> Array:
    return np.asarray(X @ np.ravel(theta) - np.ravel(y))


@mistake("huber_loss")
def missing_half_mu(theta: Array, X: Array, y: Array, mu: float) -> Any:
    r"""Your inner branch lacks its constant, so your $h$ jumps at $|z| = \mu$. Here $h(0) = \mu/2$."""
    size = np.abs(_compute_residuals(theta, X, y))
    return np.where(size < mu, size**2 / (2 * mu), size).sum()


@mistake("huber_loss")
def textbook_huber_loss(theta: Array, X: Array, y: Array, mu: float) -> Any:
    r"""This is the textbook Huber loss, with outer slope $\mu$. The handout's is scaled and shifted
    so that it equals $|z|$ outside."""
    return mu * (solution.huber_loss(theta, X, y, mu) - len(y) * mu / 2)


@mistake("huber_loss")
def mean_loss(theta: Array, X: Array, y: Array, mu: float) -> Any:
    """Your loss is exactly $1/n$ of the right one: the loss here is a sum, not a mean."""
    return solution.huber_loss(theta, X, y, mu) / len(y)


@mistake("huber_loss")
def branch_without_abs(theta: Array, X: Array, y: Array, mu: float) -> Any:
    r"""Large negative residuals fall into your quadratic branch. The branch depends on the size of
    the residual, not on its signed value."""
    z = _compute_residuals(theta, X, y)
    return np.where(z < mu, z**2 / (2 * mu) + mu / 2, z).sum()


@mistake("huber_gradient")
def mean_gradient(theta: Array, X: Array, y: Array, mu: float) -> Any:
    """Your gradient is exactly $1/n$ of the right one: the loss here is a sum, not a mean."""
    return solution.huber_gradient(theta, X, y, mu) / len(y)


@mistake("huber_gradient")
def sign_only(theta: Array, X: Array, y: Array, mu: float) -> Any:
    r"""This is the gradient of the absolute loss. For $|z| < \mu$, $h$ is a parabola, and its slope
    passes smoothly from $-1$ to $1$."""
    return np.transpose(X) @ np.sign(_compute_residuals(theta, X, y))


@mistake("huber_gradient")
def textbook_huber_gradient(theta: Array, X: Array, y: Array, mu: float) -> Any:
    r"""Your gradient is $\mu$ times the right one, as for the textbook Huber loss. The handout's
    $h$ has slope $\pm 1$ outside."""
    return mu * solution.huber_gradient(theta, X, y, mu)


@mistake("huber_gradient")
def residual_reversed(theta: Array, X: Array, y: Array, mu: float) -> Any:
    r"""Your gradient points the opposite way. If you write the residual as $y - X\theta$, the chain
    rule brings a minus sign."""
    return -solution.huber_gradient(theta, X, y, mu)


@mistake("huber_gradient")
def boundary_in_no_branch(theta: Array, X: Array, y: Array, mu: float) -> Any:
    r"""A residual of exactly $\pm\mu$ falls in none of your branches, and so adds nothing."""
    z = _compute_residuals(theta, X, y)
    return np.transpose(X) @ ((np.abs(z) < mu) * z / mu + (np.abs(z) > mu) * np.sign(z))


@mistake("huber_gradient")
def one_column_for_all(theta: Array, X: Array, y: Array, mu: float) -> Any:
    """Every entry of your gradient uses the first column of $X$. Each weight has a column of its
    own."""
    return np.full(len(theta), solution.huber_gradient(theta, X, y, mu)[0])


@mistake("gradient_checks")
def forward_difference(
    X: Array, y: Array, theta: Array, mu: float, direction: Array, steps: Array
) -> Any:
    """Your finite difference looks only forwards, and its error shrinks like $t$. The central one
    looks both ways, and its error shrinks like $t^2$."""
    table = solution.gradient_checks(X, y, theta, mu, direction, steps)
    return [
        _set_difference_columns(row, row["actual_loss_change"] / row["step"], len(y))
        for row in table
    ]


@mistake("gradient_checks")
def central_not_halved(
    X: Array, y: Array, theta: Array, mu: float, direction: Array, steps: Array
) -> Any:
    r"""Your finite difference is twice the right one. How far apart are $\theta + tv$ and
    $\theta - tv$?"""
    table = solution.gradient_checks(X, y, theta, mu, direction, steps)
    return [
        _set_difference_columns(row, 2 * row["directional_finite_difference"], len(y))
        for row in table
    ]


@mistake("gradient_checks")
def direction_not_normalised(
    X: Array, y: Array, theta: Array, mu: float, direction: Array, steps: Array
) -> Any:
    """You move along `direction` as it is given. It must first be scaled to length one."""
    length = np.linalg.norm(direction)
    table = solution.gradient_checks(X, y, theta, mu, direction, steps * length)
    for row, t in zip(table, steps, strict=True):
        slope = row["gradient_dot_direction"] * length
        row |= {"step": t, "step_over_mu": t / mu, "gradient_dot_direction": slope}
        row |= {"mean_gradient_dot_direction": slope / len(y)}
        row |= {"taylor_abs_error_over_step": row["taylor_abs_error"] / t}
        _set_difference_columns(row, row["directional_finite_difference"] * length, len(y))
    return table


def _set_difference_columns(row: dict[str, Any], difference: float, n: int) -> dict[str, Any]:
    """Recompute the finite-difference columns of `row` in place from `difference`. Return `row`."""
    slope = row["gradient_dot_direction"]
    row["directional_finite_difference"] = difference
    row["finite_difference_abs_error"] = abs(difference - slope)
    row["mean_directional_finite_difference"] = difference / n
    row["mean_finite_difference_abs_error"] = abs(difference - slope) / n
    row["sum_to_mean_finite_difference_ratio"] = n if abs(difference / n) > 1e-12 else None
    row["mean_scaling_abs_error"] = abs(difference - slope / n)
    return row


@mistake("gradient_descent")
def one_step_too_few(X: Array, y: Array, theta0: Array, mu: float, alpha: float, steps: int) -> Any:
    """You make one update too few. The start is not an update, so the histories have one more row
    than there are steps."""
    return solution.gradient_descent(X, y, theta0, mu, alpha, steps - 1)


@mistake("gradient_descent")
def start_not_recorded(
    X: Array, y: Array, theta0: Array, mu: float, alpha: float, steps: int
) -> Any:
    r"""Your updates are right, but the histories lack their first row, which is for $\theta_0$."""
    theta, path, losses = solution.gradient_descent(X, y, theta0, mu, alpha, steps)
    return theta, list(path[1:]), losses[1:]


@mistake("gradient_descent")
def history_aliased(X: Array, y: Array, theta0: Array, mu: float, alpha: float, steps: int) -> Any:
    r"""Every row of your history is the final $\theta$. The list holds one array many times, and
    an in-place update rewrites them all."""
    theta, path, losses = solution.gradient_descent(X, y, theta0, mu, alpha, steps)
    return theta, [theta] * len(path), losses


@mistake("gradient_descent")
def ascent(X: Array, y: Array, theta0: Array, mu: float, alpha: float, steps: int) -> Any:
    """You step along the gradient, which is the direction in which the loss grows fastest."""
    return solution.gradient_descent(X, y, theta0, mu, -alpha, steps)


@mistake("gradient_descent")
def step_divided_by_n(
    X: Array, y: Array, theta0: Array, mu: float, alpha: float, steps: int
) -> Any:
    r"""Your steps are $1/n$ of the right size. $\alpha$ multiplies the gradient of the summed loss."""
    return solution.gradient_descent(X, y, theta0, mu, alpha / len(y), steps)
