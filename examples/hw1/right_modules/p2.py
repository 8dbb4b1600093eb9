"""A made-up submission."""

import numpy as np


def matrix_rank(X):
    return int(np.linalg.matrix_rank(X))


def null_space(X):
    _, _, right_vectors = np.linalg.svd(X)
    return right_vectors[matrix_rank(X):].T


def all_least_squares(X, y):
    return (np.linalg.pinv(X) @ y, null_space(X))


def is_positive_definite(A):
    return bool(np.linalg.eigvalsh(A).min() > 0)


def ridge(X, y, lam):
    return np.linalg.solve(X.T @ X + lam * np.eye(X.shape[1]), X.T @ y)
