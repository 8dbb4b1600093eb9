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


def train_pocket(X, y, max_updates, seed):
    generator = np.random.default_rng(seed)
    theta = pocket = np.zeros(X.shape[1])
    error = best = cal_error(theta, X, y)
    rows = [(0, -1, theta, pocket, error, best)]
    while len(rows) <= max_updates and (wrong := np.flatnonzero(predict(theta, X) != y)).size:
        pick = int(generator.choice(wrong))
        theta = perceptron_step(theta, X[pick], y[pick])
        error = cal_error(theta, X, y)
        pocket, best = update_pocket(theta, error, pocket, best)
        rows.append((len(rows), pick, theta, pocket, error, best))
    keys = ['update', 'chosen_index', 'current_weights', 'pocket_weights']
    keys += ['current_train_error', 'pocket_train_error']
    return dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True))


def evaluate_test_history(history, X_test, y_test):

    def curve(weights):
        return np.array([cal_error(theta, X_test, y_test) for theta in weights])
    return {'current_test_error': curve(history['current_weights']), 'pocket_test_error': curve(history['pocket_weights'])}


def audit_training_history(history, X, y):
    best_so_far = np.minimum.accumulate(history['current_train_error'])
    if np.abs(history['pocket_train_error'] - best_so_far).max() > 1e-12:
        raise AssertionError("the pocket's error is not the lowest training error so far")
