import numpy as np

answers = {"convex": True, "kind": "regression"}


def gradient(theta, X, y):
    return 2 * X.T @ (X @ theta - y)


def descend(theta, X, y, rate):
    return theta - rate * gradient(theta, X, y)


def solve(A, b):
    return list(np.linalg.lstsq(A, b)[0])


def pick(scores):
    return np.int32(scores.argmax())


def validate(p):
    if abs(p.sum() - 1) > 1e-9:
        raise ValueError
