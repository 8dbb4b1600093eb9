import numpy as np


def ridge(X, y):
    return np.linalg.solve(X.T @ X + np.eye(X.shape[1]), X.T @ y)


def least_squares(X, y):
    return np.linalg.lstsq(X, y, rcond=None)[0]


def correlations(X, y):
    return X.T @ y / len(y)


def centred(X, y):
    return X - X.mean(axis=0)
