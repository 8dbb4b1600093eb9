"""Known mistakes in the SVM assignment."""

from typing import Any

import numpy as np

from grader.author import mistake

from . import solution
from .solution import Array


@mistake("quadratic_features")
def squares_interleaved(X: Array) -> Any:
    """Your columns are right, but in another order. Both squares come last."""
    return solution.quadratic_features(X)[:, [0, 2, 1, 3]]


@mistake("polynomial_features")
def constant_not_rooted(X: Array, c: float, theirs: Any = None) -> Any:
    r"""Your map gives $(x^\top z + c^2)^2$. An inner product multiplies two copies of each feature,
    so each should carry a square root of its coefficient."""
    return _select_equivalent_features(solution.polynomial_features(X, c**2), theirs)


@mistake("polynomial_features")
def cross_terms_unweighted(X: Array, c: float, theirs: Any = None) -> Any:
    """Expanding the square gives each mixed term twice. Your map counts it once."""
    rows, columns = np.triu_indices(X.shape[1] + 1)
    features = solution.polynomial_features(X, c)[:, rows * (X.shape[1] + 1) + columns]
    return _select_equivalent_features(features, theirs)


def _select_equivalent_features(features: Array, student_answer: Any) -> Any:
    """Return `student_answer` if it has the Gram matrix of `features`, otherwise `features`."""
    candidate = (
        np.asarray(student_answer) if np.shape(student_answer)[:1] == (len(features),) else features
    )
    return candidate if np.allclose(candidate @ candidate.T, features @ features.T) else features


@mistake("polynomial_kernel")
def constant_outside_power(X: Array, Z: Array, c: float, degree: int) -> Any:
    """You add $c$ after taking the power. Inside, it is what brings in the lower-order terms."""
    return (X @ Z.T) ** degree + c


@mistake("rbf_kernel")
def distance_not_squared(X: Array, Z: Array, gamma: float) -> Any:
    """Your exponent has the distance, which gives the Laplacian kernel. RBF has its square."""
    return np.exp(-gamma * np.linalg.norm(X[:, None] - Z, axis=2))


@mistake("rbf_kernel")
def gamma_as_width(X: Array, Z: Array, gamma: float) -> Any:
    r"""You use $\gamma$ as the width $\sigma$. Here it multiplies the squared distance."""
    return solution.rbf_kernel(X, Z, 1 / (2 * gamma**2))


@mistake("equality_qp")
def multiplier_sign(Q: Array, q: Array, A: Array, b: Array) -> Any:
    r"""Your point is right, but your multipliers are negated. The handout's Lagrangian *adds*
    $\nu^\top(Ax - b)$."""
    x, nu = solution.equality_qp(Q, q, A, b)
    return x, -nu


@mistake("equality_qp")
def half_forgotten(Q: Array, q: Array, A: Array, b: Array) -> Any:
    """You take the gradient of the quadratic term to be $2Qx$. The objective has a half in it."""
    return solution.equality_qp(2 * Q, q, A, b)


@mistake("inequality_qp")
def always_active(Q: Array, q: Array, a: Array, b: float) -> Any:
    """You always put the point on the boundary, even where that takes a negative multiplier. What
    if the free minimiser already meets the constraint?"""
    x, nu = solution.equality_qp(Q, q, a[None], np.array([b]))
    return x, nu[0]


@mistake("check_kkt")
def equality_multipliers_signed(
    Q: Array, q: Array, A: Array, b: Array, G: Array, h: Array, x: Array, nu: Array, lam: Array
) -> Any:
    r"""You require $\nu \ge 0$, as some course notes do. An equality can push either way: only the
    multipliers of inequalities have a sign."""
    report = solution.check_kkt(Q, q, A, b, G, h, x, nu, lam)
    return report | {"dual_feasibility": report["dual_feasibility"] and nu.min() >= -1e-6}


@mistake("check_kkt")
def slackness_summed(
    Q: Array, q: Array, A: Array, b: Array, G: Array, h: Array, x: Array, nu: Array, lam: Array
) -> Any:
    """You test the sum of the products, in which terms can cancel. Each must vanish by itself."""
    report = solution.check_kkt(Q, q, A, b, G, h, x, nu, lam)
    return report | {"complementary_slackness": abs(lam @ (G @ x - h)) <= 1e-6}


@mistake("check_kkt")
def equalities_unchecked(
    Q: Array, q: Array, A: Array, b: Array, G: Array, h: Array, x: Array, nu: Array, lam: Array
) -> Any:
    """Your primal feasibility looks only at the inequalities. The equalities must hold too."""
    return solution.check_kkt(Q, q, A, A @ x, G, h, x, nu, lam)


@mistake("dual_objective")
def objective_negated(lam: Array, X: Array, y: Array) -> Any:
    """This is the negative, which one hands to a minimiser. The objective itself is asked for."""
    return -solution.dual_objective(lam, X, y)


@mistake("dual_objective")
def objective_without_labels(lam: Array, X: Array, y: Array) -> Any:
    """Your quadratic term leaves out the labels."""
    return solution.dual_objective(lam, X, np.ones(len(y)))


@mistake("solve_dual")
def equality_constraint_missing(K: Array, y: Array, theirs: Any = None) -> Any:
    r"""You maximise without $\sum_i \lambda_i y_i = 0$. That is the dual of an SVM with no bias:
    the constraint comes from differentiating the Lagrangian in $b$."""
    return _maximize_dual(K, y, np.eye(len(y)), theirs)


@mistake("solve_dual")
def sum_at_least_zero(K: Array, y: Array, theirs: Any = None) -> Any:
    r"""You let $\sum_i \lambda_i y_i$ be above zero. Give it to the solver as an equality."""
    return _maximize_dual(K, y, _build_cone_rays(y, 1), theirs)


@mistake("solve_dual")
def sum_at_most_zero(K: Array, y: Array, theirs: Any = None) -> Any:
    r"""You let $\sum_i \lambda_i y_i$ be below zero. Give it to the solver as an equality."""
    return _maximize_dual(K, y, _build_cone_rays(y, -1), theirs)


@mistake("solve_dual")
def multipliers_bounded_by_n(K: Array, y: Array, theirs: Any = None) -> Any:
    """You bound each multiplier by the number of samples. An upper bound belongs to the soft-margin
    dual. With a hard margin, the multipliers grow without limit as the margin narrows."""
    return _select_equivalent(K, y, _solve_with_upper_bound(K, y, len(y)), theirs)


def _solve_with_upper_bound(K: Array, y: Array, upper_bound: float) -> Array:
    from scipy.optimize import minimize

    if (unbounded := solution.solve_dual(K, y)).max() <= upper_bound:
        return unbounded
    Q = np.outer(y, y) * K
    result = minimize(
        lambda lam: (lam @ Q @ lam / 2 - lam.sum(), Q @ lam - 1),
        np.zeros(len(y)),
        jac=True,
        method="SLSQP",
        bounds=[(0, upper_bound)] * len(y),
        constraints={"type": "eq", "fun": lambda lam: lam @ y},
        tol=1e-10,
    )
    return np.asarray(result.x)


def _build_cone_rays(y: Array, label: int) -> Array:
    """Return rays that generate the cone of `lam >= 0` with `label * (lam @ y) >= 0`."""
    unit_vectors = np.eye(len(y))
    return np.array(
        [
            *(
                positive + negative
                for positive in unit_vectors[y == 1]
                for negative in unit_vectors[y == -1]
            ),
            *unit_vectors[y == label],
        ]
    )


def _maximize_dual(K: Array, y: Array, rays: Array, student_answer: Any) -> Any:
    """Return a maximizer of the dual over the cone of `rays`, preferring `student_answer`."""
    return _select_equivalent(K, y, solution.maximise_over_cone(K, y, rays), student_answer)


def _select_equivalent(K: Array, y: Array, optimum: Array, student_answer: Any) -> Any:
    """Return `student_answer` if it is equivalent to `optimum`, otherwise `optimum`.

    An equivalent answer is non-negative and has the same dual objective value.
    """
    candidate = optimum if student_answer is None else np.ravel(student_answer)
    objectives = [lam.sum() - (lam * y) @ K @ (lam * y) / 2 for lam in (candidate, optimum)]
    return (
        candidate
        if np.isclose(objectives[0], objectives[1], 1e-3) and candidate.min() > -1e-6
        else optimum
    )


@mistake("primal_from_dual")
def bias_from_first_sample(lam: Array, X: Array, y: Array) -> Any:
    """You take $b$ from the first sample. Only support vectors lie on the margin."""
    w, _, support = solution.primal_from_dual(lam, X, y)
    return w, y[0] - X[0] @ w, support


@mistake("primal_from_dual")
def bias_from_all_samples(lam: Array, X: Array, y: Array) -> Any:
    """You average $b$ over all samples. Only support vectors lie on the margin."""
    w, _, support = solution.primal_from_dual(lam, X, y)
    return w, np.mean(y - X @ w), support


@mistake("primal_from_dual")
def support_without_threshold(lam: Array, X: Array, y: Array) -> Any:
    """You count every positive multiplier. Solvers leave tiny ones where zero is meant, which is
    why the handout gives a threshold."""
    w, support = X.T @ (lam * y), np.flatnonzero(lam > 0)
    return w, np.mean((y - X @ w)[support]), support


@mistake("duality_gap")
def primal_not_halved(lam: Array, w: Array, X: Array, y: Array) -> Any:
    r"""Your primal objective is $\|w\|^2$. The dual belongs to half of that."""
    return w @ w - solution.dual_objective(lam, X, y)


@mistake("kernel_predict")
def linear_after_kernel_training(
    lam: Array, b: float, X: Array, y: Array, X_new: Array, gamma: float
) -> Any:
    """You predict with plain inner products. These multipliers belong to the kernel's feature
    space, which you can reach only through the kernel."""
    return np.where(X_new @ X.T @ (lam * y) + b < 0, -1, 1)


@mistake("kernel_predict")
def bias_left_out(lam: Array, b: float, X: Array, y: Array, X_new: Array, gamma: float) -> Any:
    """Your score leaves out $b$."""
    return solution.kernel_predict(lam, 0, X, y, X_new, gamma)
