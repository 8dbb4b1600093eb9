"""The oracles of the SVM assignment. This file is also a complete, right submission."""

import numpy as np

Array = np.ndarray


def quadratic_features(X: Array) -> Array:
    return np.hstack([X, X**2])


def polynomial_features(X: Array, c: float) -> Array:
    extended = np.column_stack([X, np.full(len(X), np.sqrt(c))])
    return np.array([np.outer(x, x).ravel() for x in extended])


def linear_kernel(X: Array, Z: Array) -> Array:
    return np.asarray(X @ Z.T)


def polynomial_kernel(X: Array, Z: Array, c: float, degree: int) -> Array:
    return np.asarray((linear_kernel(X, Z) + c) ** degree)


def rbf_kernel(X: Array, Z: Array, gamma: float) -> Array:
    distances: Array = ((X[:, None] - Z) ** 2).sum(axis=2)
    return np.asarray(np.exp(-gamma * distances))


def equality_qp(Q: Array, q: Array, A: Array, b: Array) -> tuple[Array, Array]:
    system = np.block([[Q, A.T], [A, np.zeros((len(b), len(b)))]])
    both = np.linalg.solve(system, np.concatenate([-q, b]))
    return both[: len(q)], both[len(q) :]


def inequality_qp(Q: Array, q: Array, a: Array, b: float) -> tuple[Array, float]:
    free, pull = np.linalg.solve(Q, -q), np.linalg.solve(Q, a)
    multiplier = max(float((a @ free - b) / (a @ pull)), 0)
    return free - multiplier * pull, multiplier


def check_kkt(
    Q: Array, q: Array, A: Array, b: Array, G: Array, h: Array, x: Array, nu: Array, lam: Array
) -> dict[str, bool]:
    def vanishes(residual: Array) -> bool:
        return bool(np.abs(residual).max() <= 1e-6)

    excess = G @ x - h
    return {
        "stationarity": vanishes(Q @ x + q + A.T @ nu + G.T @ lam),
        "primal_feasibility": vanishes(A @ x - b) and vanishes(np.maximum(excess, 0)),
        "dual_feasibility": vanishes(np.minimum(lam, 0)),
        "complementary_slackness": vanishes(lam * excess),
    }


def dual_objective(lam: Array, X: Array, y: Array) -> float:
    w = X.T @ (lam * y)
    return float(lam.sum() - w @ w / 2)


def solve_dual(K: Array, y: Array) -> Array:
    # A multiplier for each pair of opposite samples meets the equality constraint by itself.
    own = np.eye(len(y))
    pairs = np.array([plus + minus for plus in own[y == 1] for minus in own[y == -1]])
    return maximise_over_cone(K, y, pairs)


def maximise_over_cone(K: Array, y: Array, rays: Array) -> Array:
    """The dual's maximiser among non-negative sums of the rays, exactly.

    This is a least-distance problem, which reduces to non-negative least squares.
    """
    from scipy.optimize import nnls

    values, vectors = np.linalg.eigh(K)
    features = vectors * np.sqrt(np.clip(values, 0, None))
    gains = rays.sum(axis=1)
    system = np.column_stack([(rays * y) @ features, gains]).T
    weights: Array = nnls(system, np.eye(len(system))[-1])[0]
    return np.asarray(weights @ rays / (1 - weights @ gains))


def primal_from_dual(lam: Array, X: Array, y: Array) -> tuple[Array, float, Array]:
    w = X.T @ (lam * y)
    support = np.flatnonzero(lam > 1e-6)
    return w, float((y - X @ w)[support].mean()), support


def duality_gap(lam: Array, w: Array, X: Array, y: Array) -> float:
    return float(w @ w / 2 - dual_objective(lam, X, y))


def kernel_predict(lam: Array, b: float, X: Array, y: Array, X_new: Array, gamma: float) -> Array:
    scores: Array = rbf_kernel(X_new, X, gamma) @ (lam * y) + b
    return np.where(scores < 0, -1, 1)
