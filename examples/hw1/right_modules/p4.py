"""A made-up submission."""

import numpy as np


def margin(theta_star, X, y):
    return float(np.min(y * (X @ theta_star)))


def mistake_bound(theta_star, X, y):
    radius = np.linalg.norm(X, axis=1).max()
    return float((radius * np.linalg.norm(theta_star) / margin(theta_star, X, y)) ** 2)


def perceptron(X, y):
    iterates = [np.zeros(X.shape[1])]
    while (missed := ((X @ iterates[-1] >= 0) != (y == 1))).any():
        first = missed.argmax()
        iterates.append(iterates[-1] + y[first] * X[first])
    return np.array(iterates)
