"""Right, with SciPy's general solver at its default settings."""

from itertools import combinations

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist


def quadratic_features(X):
    return [[a, b, a * a, b * b] for a, b in X]


def polynomial_features(X, c):
    mixed = [2**0.5 * X[:, i] * X[:, j] for i, j in combinations(range(X.shape[1]), 2)]
    return np.column_stack([np.full(len(X), c), (2 * c) ** 0.5 * X, X * X, *mixed])


def linear_kernel(X, Z):
    return np.inner(X, Z)


def polynomial_kernel(X, Z, c, degree):
    return np.power(c + np.inner(X, Z), degree)


def rbf_kernel(X, Z, gamma):
    return np.exp(-gamma * cdist(X, Z, "sqeuclidean"))


def slsqp(Q, q, constraint, **options):
    return minimize(
        lambda x: x @ Q @ x / 2 + q @ x, 0 * q, method="SLSQP", constraints=constraint, **options
    ).x


def equality_qp(Q, q, A, b):
    x = slsqp(Q, q, {"type": "eq", "fun": lambda x: A @ x - b})
    return x, np.linalg.lstsq(A.T, -(Q @ x + q))[0]


def inequality_qp(Q, q, a, b):
    x = slsqp(Q, q, {"type": "ineq", "fun": lambda x: b - a @ x})
    return x, -(Q @ x + q) @ a / (a @ a)


def check_kkt(Q, q, A, b, G, h, x, nu, lam):
    return {
        "stationarity": np.linalg.norm(x @ Q + q + nu @ A + lam @ G) < 1e-6,
        "primal_feasibility": np.allclose(A @ x, b, 0, 1e-6) & np.all(G @ x < h + 1e-6),
        "dual_feasibility": np.all(lam > -1e-6),
        "complementary_slackness": np.allclose(lam * (h - G @ x), 0, 0, 1e-6),
    }


def dual_objective(lam, X, y):
    return np.sum(lam) - 0.5 * lam @ (np.outer(y, y) * linear_kernel(X, X)) @ lam


def solve_dual(K, y):
    balance = {"type": "eq", "fun": lambda lam: lam @ y}
    return slsqp(np.outer(y, y) * K, -np.ones(len(y)), balance, bounds=[(0, None)] * len(y))


def primal_from_dual(lam, X, y):
    w = (lam * y) @ X
    return w, -((X @ w)[y > 0].min() + (X @ w)[y < 0].max()) / 2, lam > 1e-6


def duality_gap(lam, w, X, y):
    return np.linalg.norm(w) ** 2 / 2 - dual_objective(lam, X, y)


def kernel_predict(lam, b, X, y, X_new, gamma):
    return np.sign(b + (lam * y) @ rbf_kernel(X, X_new, gamma))
