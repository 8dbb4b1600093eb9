"""The oracles of the recipes. This file is also a complete, right submission."""

from collections import Counter, namedtuple

import numpy as np

Words = namedtuple("Words", "distinct counts initials")
learning_rate = 0.25


def distances(A, B):
    gaps = A[:, None].astype(float) - B
    return np.sqrt((gaps**2).sum(axis=2))


class KNN:
    def __init__(self, k):
        self.k = k

    def fit(self, X, y):
        self.X, self.y = X, y
        return self

    def predict(self, X):
        nearest = distances(X, self.X).argsort(axis=1)[:, : self.k]
        return np.sign(self.y[nearest].sum(axis=1))


def standardise(X, *, centre=True, scale=True):
    spread = X.std(axis=0) if scale else 1
    return (X - X.mean(axis=0) if centre else X) / spread


def central_difference(f, x, h):
    return np.array([f(x + step) - f(x - step) for step in h * np.eye(len(x))]) / (2 * h)


def running_means(stream, count):
    total = 0
    for seen in range(1, count + 1):
        total = total + next(stream)
        yield total / seen


def affine_forward(X, W):
    return X @ W, (X, W)


def affine_backward(upstream, cache):
    X, W = cache
    return upstream @ W.T, X.T @ upstream


def sgd_step(parameters, gradients, rate):
    for name, gradient in gradients.items():
        parameters[name] -= rate * gradient


def one_hot(labels, classes):
    if labels.min() < 0 or labels.max() >= classes:
        raise ValueError("a label is out of range")
    return np.eye(classes)[labels]


def classify(X, y, X_new):
    return KNN(5).fit(X, y).predict(X_new)


def class_means(table):
    return table.groupby("label").mean()


def normalise_rows(counts):
    return counts.multiply(1 / counts.sum(axis=1)[:, None])


def describe_words(words):
    return Words(set(words), Counter(words), np.array([word[0] for word in words]))


def log_shares(values, levels):
    with np.errstate(divide="ignore"):
        return {level: np.log(np.mean(values > level)) for level in levels}


def mean_squared_loss(w, X, y):
    return ((X @ w - y) ** 2).mean()
