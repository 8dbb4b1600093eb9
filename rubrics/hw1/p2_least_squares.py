"""Problem 2: least squares without full column rank."""

import numpy as np

from grader.author import Inputs, Rng, check, quarters

from .public_rules import (
    check_null_space_basis,
    check_particular_solution,
    check_solution_directions,
    check_solution_family,
)
from .samples import Array, draw_matrix_of_rank

# Each size is (row count, column count, rank).
_SMALL_MATRIX_SIZES = [(1, 2, 1), (2, 2, 1), (2, 3, 1), (2, 3, 2), (3, 5, 2), (4, 3, 2), (4, 6, 3)]
_GENERAL_MATRIX_SIZES = [
    (2, 2, 2),
    (3, 2, 1),
    (4, 2, 2),
    (5, 5, 3),
    (4, 9, 1),
    (8, 5, 3),
    (6, 10, 4),
    (7, 7, 5),
]


@check("matrix_rank")
def rank_small(rng: Rng) -> Inputs:
    """The rank of small matrices"""
    return [(draw_matrix_of_rank(rng, *size),) for size in _SMALL_MATRIX_SIZES]


@check("matrix_rank")
def rank_any_shape(rng: Rng) -> Inputs:
    """The rank of wide, tall and rank-deficient matrices"""
    return [(draw_matrix_of_rank(rng, *size),) for size in _GENERAL_MATRIX_SIZES]


@check("null_space", check_null_space_basis)
def null_space_small(rng: Rng) -> Inputs:
    """A basis of the null space of small matrices"""
    return [(draw_matrix_of_rank(rng, *size),) for size in _SMALL_MATRIX_SIZES]


@check("null_space", check_null_space_basis)
def null_space_any_shape(rng: Rng) -> Inputs:
    """A basis of the null space at any shape and rank, with no columns at full column rank"""
    return [(draw_matrix_of_rank(rng, *size),) for size in _GENERAL_MATRIX_SIZES]


# A combined check for custom rubrics. The bundled rubric uses the next two checks instead.
@check("all_least_squares", check_solution_family)
def solution_family(rng: Rng) -> Inputs:
    r"""$\theta_0 + Nb$ is every minimiser when $n < d$"""
    for n, d in (1, 2), (2, 3), (2, 5), (5, 9):
        yield draw_matrix_of_rank(rng, n, d, n), quarters(rng, n)


@check("all_least_squares", check_particular_solution)
def family_point(rng: Rng) -> Inputs:
    r"""$\theta_0$ is a minimiser when $n < d$"""
    return solution_family.inputs(rng)


@check("all_least_squares", check_solution_directions)
def family_directions(rng: Rng) -> Inputs:
    """$N$ leads from there to every other minimiser"""
    return solution_family.inputs(rng)


def _draw_symmetric_matrix(rng: Rng, d: int, negative_count: int) -> Array:
    """Return a symmetric `d`×`d` matrix with `negative_count` negative eigenvalues, none near 0."""
    while True:
        factor = rng.integers(-2, 3, (d, d))
        A = (factor * np.r_[-np.ones(negative_count), np.ones(d - negative_count)]) @ factor.T
        if np.abs(np.linalg.eigvalsh(A)).min() > 0.2:
            return np.asarray(A)


@check("is_positive_definite")
def definite_or_not(rng: Rng) -> Inputs:
    """Tells positive definite matrices from indefinite and negative ones"""
    yield (np.diag([-1.0, -1.0]),)
    yield (np.array([[1.0, 2.0], [2.0, 1.0]]),)
    for d, negative_count in (1, 0), (1, 1), (2, 0), (2, 1), (3, 0), (3, 2), (4, 0), (4, 1), (4, 4):
        yield (_draw_symmetric_matrix(rng, d, negative_count),)


@check("is_positive_definite")
def definite_at_the_edge(rng: Rng) -> Inputs:
    """A zero eigenvalue is not positive, and a small one is"""
    yield (np.diag([1.0, 0.0]),)
    for d in 2, 3, 5:
        for min_eigenvalue in 0, 1 / 64:
            yield (np.diag(rng.permutation(np.r_[np.abs(quarters(rng, d - 1)), min_eigenvalue])),)


@check("ridge")
def ridge_tall(rng: Rng) -> Inputs:
    """The ridge minimiser when $X$ has full column rank"""
    yield np.array([[1.0]]), np.array([2.0]), 1.0
    for n, d, lam in (2, 2, 0.5), (3, 2, 3.0), (12, 5, 0.25):
        yield draw_matrix_of_rank(rng, n, d, d), quarters(rng, n), lam


@check("ridge")
def ridge_rank_deficient(rng: Rng) -> Inputs:
    """The ridge minimiser when $n < d$, and when columns repeat"""
    for n, d, lam in (1, 2, 2.0), (2, 4, 0.5), (5, 12, 0.125):
        yield quarters(rng, n, d), quarters(rng, n), lam
    yield np.tile(quarters(rng, 6, 2), 2), quarters(rng, 6), 1.5
