"""Parts 2 and 3: Lagrange multipliers and the KKT conditions."""

import numpy as np

from grader.author import Inputs, Rng, check, quarters

from .public_rules import (
    check_complementary_slackness,
    check_dual_feasibility,
    check_minimizer,
    check_multipliers,
    check_primal_feasibility,
    check_stationarity,
)

Array = np.ndarray


def _draw_positive_definite_matrix(rng: Rng, d: int) -> Array:
    factor = quarters(rng, d, d) / 2
    return np.asarray(factor @ factor.T + np.eye(d))


def _draw_equality_problem(rng: Rng, d: int, m: int) -> tuple[Array, Array, Array, Array]:
    """Return `(Q, q, A, b)`, derived from a random solution so that no multiplier is near zero."""
    while np.linalg.svd(A := quarters(rng, m, d))[1].min() < 1:
        pass
    Q, x, nu = _draw_positive_definite_matrix(rng, d), quarters(rng, d), quarters(rng, m)
    return Q, -Q @ x - A.T @ nu, A, A @ x


@check("equality_qp")
def one_equality(rng: Rng) -> Inputs:
    """The point and its multiplier under one equality"""
    return [_draw_equality_problem(rng, d, 1) for d in (2, 3, 4)]


@check("equality_qp")
def several_equalities(rng: Rng) -> Inputs:
    """The point and its multipliers under several equalities"""
    return [_draw_equality_problem(rng, d, m) for d, m in ((3, 2), (4, 2), (6, 3))]


def _generate_equality_inputs(rng: Rng) -> Inputs:
    return [*one_equality.inputs(rng), *several_equalities.inputs(rng)]


@check("equality_qp", check_minimizer)
def equality_point(rng: Rng) -> Inputs:
    """The minimiser under one equality or several"""
    return _generate_equality_inputs(rng)


@check("equality_qp", check_multipliers)
def equality_multipliers(rng: Rng) -> Inputs:
    """Its multipliers"""
    return _generate_equality_inputs(rng)


@check("inequality_qp")
def one_inequality(rng: Rng) -> Inputs:
    """One inequality, both inactive and active"""
    for d in 1, 2, 4:
        for multiplier, slack in (0.0, 1.5), (0.75, 0.0), (2.5, 0.0):
            Q, x, a = _draw_positive_definite_matrix(rng, d), quarters(rng, d), quarters(rng, d)
            a[0] += np.sign(a[0])
            yield Q, -Q @ x - multiplier * a, a, float(a @ x + slack)


@check("inequality_qp", check_minimizer)
def inequality_point(rng: Rng) -> Inputs:
    """The minimiser under an inequality, both inactive and active"""
    return one_inequality.inputs(rng)


@check("inequality_qp", check_multipliers)
def inequality_multiplier(rng: Rng) -> Inputs:
    """Its multiplier"""
    return one_inequality.inputs(rng)


def _draw_kkt_input(
    rng: Rng,
    lam: tuple[float, ...] = (2, 0),
    slack: tuple[float, ...] = (0, 1),
    equality_error: float = 0,
    stationarity_error: float = 0,
) -> tuple[Array, ...]:
    """Return arguments for `check_kkt`, with noise on the scale of rounding error.

    The default parameters satisfy all KKT conditions. Other values introduce violations.
    """
    Q, A, G, x = (
        _draw_positive_definite_matrix(rng, 3),
        quarters(rng, 2, 3),
        quarters(rng, 2, 3),
        quarters(rng, 3),
    )
    nu = np.abs(quarters(rng, 2)) * [1, -1]
    q = -Q @ x - A.T @ nu - G.T @ lam + [0, stationarity_error, 0]
    noise = 2.0**-34
    return (
        Q,
        q,
        A,
        A @ x + [0, equality_error],
        G,
        G @ x + slack - noise,
        x,
        nu,
        np.array(lam) - noise,
    )


def _generate_basic_kkt_inputs(rng: Rng) -> Inputs:
    yield _draw_kkt_input(rng)
    yield _draw_kkt_input(rng, stationarity_error=0.5)
    yield _draw_kkt_input(rng, equality_error=-0.5)
    yield _draw_kkt_input(rng, slack=(0, -0.5))
    yield _draw_kkt_input(rng, lam=(-0.5, 0))
    yield _draw_kkt_input(rng, slack=(0.25, 1))
    yield _draw_kkt_input(rng, lam=(1, 1), slack=(0.5, -0.5))


@check("check_kkt")
def kkt_basic(rng: Rng) -> Inputs:
    """The four conditions, at a solution and at points that break them"""
    return _generate_basic_kkt_inputs(rng)


@check("check_kkt")
def kkt_subtle(rng: Rng) -> Inputs:
    """Small faults of either sign, several at once, and a multiplier and slack both zero"""
    yield _draw_kkt_input(rng, lam=(0, 0), slack=(0, 2))
    for perturbation in 2.0**-10, -(2.0**-10):
        yield _draw_kkt_input(rng, stationarity_error=perturbation, slack=(perturbation, 1))
        yield _draw_kkt_input(rng, equality_error=perturbation, lam=(perturbation, 0))
        yield _draw_kkt_input(rng, lam=(1, perturbation), slack=(0, perturbation * 256))


def _generate_kkt_inputs_in_both_orders(rng: Rng) -> Inputs:
    """Yield each KKT case and its reversal, so violations occur in both first and last entries."""
    for case in [*kkt_basic.inputs(rng), *kkt_subtle.inputs(rng)]:
        yield case
        yield tuple(np.flip(array) for array in case)


@check("check_kkt", check_stationarity)
def kkt_stationarity(rng: Rng) -> Inputs:
    """Stationarity"""
    return _generate_kkt_inputs_in_both_orders(rng)


@check("check_kkt", check_primal_feasibility)
def kkt_primal(rng: Rng) -> Inputs:
    """Primal feasibility"""
    return _generate_kkt_inputs_in_both_orders(rng)


@check("check_kkt", check_dual_feasibility)
def kkt_dual(rng: Rng) -> Inputs:
    """Dual feasibility"""
    return _generate_kkt_inputs_in_both_orders(rng)


@check("check_kkt", check_complementary_slackness)
def kkt_slackness(rng: Rng) -> Inputs:
    """Complementary slackness"""
    return _generate_kkt_inputs_in_both_orders(rng)
