"""Known mistakes in Problem 4."""

from collections.abc import Callable
from typing import Any

import numpy as np

from grader.author import mistake

from . import solution
from .solution import Array


@mistake("margin")
def normalised_margin(theta_star: Array, X: Array, y: Array) -> Any:
    r"""You divide by $\|\theta^*\|$, which gives the geometric margin. This $\rho$ is not
    normalised; the norm appears in the bound instead."""
    return solution.margin(theta_star, X, y) / np.linalg.norm(theta_star)


@mistake("margin")
def margin_without_labels(theta_star: Array, X: Array, y: Array) -> Any:
    """You take the lowest score. A negative score is good for a negative sample, so the labels must
    come in."""
    return np.min(X @ theta_star)


@mistake("mistake_bound")
def bound_rounded(theta_star: Array, X: Array, y: Array) -> Any:
    """You round the bound down. That is still a bound, but the real number is asked for."""
    return np.floor(solution.mistake_bound(theta_star, X, y) + 1e-9)


@mistake("mistake_bound")
def bound_not_squared(theta_star: Array, X: Array, y: Array) -> Any:
    r"""Yours is the square root of the bound. Cauchy–Schwarz limits $\sqrt{k}$, and $k$ is asked for."""
    return solution.mistake_bound(theta_star, X, y) ** 0.5


@mistake("mistake_bound")
def bound_without_norm(theta_star: Array, X: Array, y: Array) -> Any:
    r"""Your bound holds only for $\|\theta^*\| = 1$. Scaling $\theta^*$ scales $\rho$, but cannot
    change what the perceptron does."""
    return solution.mistake_bound(theta_star, X, y) / (theta_star @ theta_star)


@mistake("mistake_bound")
def radius_over_columns(theta_star: Array, X: Array, y: Array) -> Any:
    """Your $R$ is the longest column of $X$. Samples are rows."""
    radius = np.linalg.norm(X, axis=0).max()
    return (radius * np.linalg.norm(theta_star) / solution.margin(theta_star, X, y)) ** 2


@mistake("perceptron")
def zero_score_always_wrong(X: Array, y: Array, theirs: Any = None) -> Any:
    """You count every zero score as a mistake. Here a zero score predicts $+1$, so it is right for
    a positive sample."""
    return _run_perceptron(X, y, theirs, lambda scores: y * scores <= 0)


@mistake("perceptron")
def zero_score_predicts_negative(X: Array, y: Array, theirs: Any = None) -> Any:
    """In your loop a zero score predicts $-1$. Here it predicts $+1$."""
    return _run_perceptron(X, y, theirs, lambda scores: np.where(scores > 0, 1, -1) != y)


@mistake("perceptron")
def zero_score_never_wrong(X: Array, y: Array) -> Any:
    r"""You never leave $\theta = 0$. There every score is zero, which predicts $+1$, so the negative
    samples are mistakes."""
    return np.zeros((1, X.shape[1]))


@mistake("perceptron")
def zero_start_left_out(X: Array, y: Array, theirs: Any = None) -> Any:
    r"""Your updates are right, but the first row should be the start, $\theta_0 = 0$."""
    whole = None if theirs is None else [np.zeros(X.shape[1]), *theirs]
    return _run_perceptron(X, y, whole, lambda scores: np.where(scores < 0, -1, 1) != y)[1:]


def _run_perceptron(
    X: Array, y: Array, student_iterates: Any, is_misclassified: Callable[[Array], Array]
) -> Array:
    """Return the perceptron iterates, using `is_misclassified` to select samples by score.

    Each update is the candidate nearest to the corresponding entry of `student_iterates`, or the
    first candidate if `student_iterates` is None.
    """
    iterates = [np.zeros(X.shape[1])]
    while len(candidates := iterates[-1] + (y[:, None] * X)[is_misclassified(X @ iterates[-1])]):
        target = (
            np.ravel(student_iterates[len(iterates)])
            if student_iterates is not None
            else candidates[0]
        )
        iterates.append(candidates[np.abs(candidates - target).sum(axis=1).argmin()])
    return np.array(iterates)
