import numpy as np

answers = {"convex": False, "kind": "regression"}


def gradient(theta, X, y):
    return X.T @ (X @ theta - y)


def descend(theta, X, y, rate):
    return theta - rate * gradient(theta, X, y)


def solve(A, b):
    return np.linalg.pinv(A) @ b


def pick(scores):
    return int(scores.argmin())


def validate(p):
    if abs(p.sum() - 1) > 1e-9:
        raise AssertionError
