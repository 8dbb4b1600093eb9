"""Known mistakes in Problem 2."""

from typing import Any

import numpy as np

from grader.author import mistake

from . import solution
from .solution import Array


@mistake("matrix_rank")
def rank_assumed_full(X: Array) -> Any:
    r"""You return $\min(n, d)$, which is only the largest rank possible. When rows or columns
    depend on each other, some singular values vanish and the rank is lower."""
    return min(X.shape)


@mistake("matrix_rank")
def rank_without_tolerance(X: Array) -> Any:
    """You count every singular value above zero. In floating point, one that should be zero comes
    out near $10^{-16}$, so small ones must count as zero."""
    return np.sum(np.linalg.svd(X, compute_uv=False) > 0)


@mistake("matrix_rank")
def nullity_for_rank(X: Array) -> Any:
    """You return the dimension of the null space. The rank is what that leaves of $d$."""
    return X.shape[1] - solution.matrix_rank(X)


@mistake("null_space")
def basis_in_rows(X: Array) -> Any:
    r"""Your basis vectors are right, but they are rows. They should be columns, so that $XN = 0$.
    NumPy's SVD returns $V^\top$, not $V$."""
    return solution.null_space(X).T


@mistake("null_space")
def row_space_for_null_space(X: Array) -> Any:
    """These singular vectors span the row space. The null space belongs to the others: those whose
    singular value is zero or missing."""
    return np.linalg.svd(X)[2][: solution.matrix_rank(X)].T


@mistake("null_space")
def thin_svd(X: Array) -> Any:
    r"""A thin SVD has only $\min(n, d)$ right singular vectors. For a wide matrix, the ones that it
    drops are in the null space."""
    return np.linalg.svd(X, full_matrices=False)[2][solution.matrix_rank(X) :].T


@mistake("null_space")
def null_space_assumes_full_rank(X: Array) -> Any:
    """You take the rank to be the number of rows. When rows depend on each other, the null space
    is larger than that."""
    return np.linalg.svd(X)[2][len(X) :].T


@mistake("all_least_squares")
def singular_values_not_inverted(X: Array, y: Array) -> Any:
    r"""Your $\theta_0$ multiplies by the singular values. To solve $X\theta = y$ you must undo what
    $X$ does along each singular direction."""
    left, values, right = np.linalg.svd(X, full_matrices=False)
    return right.T @ (values * (left.T @ y)), solution.null_space(X)


@mistake("is_positive_definite", public=False)  # The hint answers a concept question.
def determinant_for_definiteness(A: Array) -> Any:
    r"""You test the determinant, which is the product of the eigenvalues. Two negative ones also
    give a positive product: try $\mathrm{diag}(-1, -1)$."""
    return np.linalg.det(A) > 0


@mistake("is_positive_definite")
def semidefinite_accepted(A: Array) -> Any:
    r"""You accept a zero eigenvalue, which is positive *semi*definite. Definite means that
    $v^\top A v$ is strictly positive for every $v \ne 0$."""
    return np.linalg.eigvalsh(A).min() >= 0


@mistake("is_positive_definite")
def diagonal_for_definiteness(A: Array) -> Any:
    r"""A positive diagonal is necessary but not enough: it tests $v^\top A v$ only along the axes."""
    return (np.diag(A) > 0).all()


@mistake("ridge")
def lambda_without_identity(X: Array, y: Array, lam: float) -> Any:
    r"""You add $\lambda$ to every entry of $X^\top X$: NumPy broadcasts a number over a matrix.
    Differentiate the penalty to see which entries it belongs on."""
    return np.linalg.solve(X.T @ X + lam, X.T @ y)


@mistake("ridge")
def lambda_squared(X: Array, y: Array, lam: float) -> Any:
    r"""Your penalty is $\lambda^2\|\theta\|^2$. In this objective $\lambda$ is not squared."""
    return solution.ridge(X, y, lam**2)


@mistake("ridge")
def lambda_times_n(X: Array, y: Array, lam: float) -> Any:
    """Your penalty is $n$ times too strong, as it would be for a mean squared error. Here the
    squared errors are summed."""
    return solution.ridge(X, y, lam * len(y))


@mistake("ridge")
def lambda_doubled(X: Array, y: Array, lam: float) -> Any:
    """Your penalty is twice too strong. Differentiating brings a 2 out of both terms of the
    objective, not just one."""
    return solution.ridge(X, y, 2 * lam)
