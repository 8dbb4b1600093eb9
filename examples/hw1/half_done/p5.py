"""A made-up submission."""

import numpy as np


def cal_feature_cls(images, labels, cls_A=1, cls_B=6):
    wanted = np.isin(labels, [cls_A, cls_B])
    kept = images[wanted]
    layers = np.stack([kept, np.abs(kept - np.flip(kept, axis=2))], axis=1)
    return (layers.mean(axis=(2, 3)), 2 * (labels[wanted] == cls_A) - 1)


def add_bias(features):
    return np.insert(features, 0, 1.0, axis=1)


def predict(theta, X):
    return np.where(X @ theta < 0, -1, 1)


def cal_error(theta, X, y):
    return int(np.count_nonzero(predict(theta, X) != y)) / len(y)


def perceptron_step(theta, x, y):
    return np.asarray(theta + y * x)


def update_pocket(theta, current_error, pocket, pocket_error):
    if current_error < pocket_error:
        return (theta.copy(), current_error)
    return (pocket.copy(), pocket_error)
