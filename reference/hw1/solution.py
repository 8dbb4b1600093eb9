"""The oracles of Homework 1. This file is also a complete, right submission."""

from typing import Any

import numpy as np

Array = np.ndarray
History = dict[str, Array]

concepts = {
    "spam_filter": "supervised",
    "customer_groups": "unsupervised",
    "rent_forecast": "regression",
    "digit_reading": "classification",
    "wide_has_many_solutions": True,
    "perceptron_is_unique": False,
    "least_squares_is_always_mle": False,
    "determinant_decides_definiteness": False,
    "likelihood_is_distribution": False,
    "pocket_test_error_never_rises": False,
}


def matrix_rank(X: Array) -> int:
    return int(np.linalg.matrix_rank(X))


def null_space(X: Array) -> Array:
    _, _, right_vectors = np.linalg.svd(X)
    return right_vectors[matrix_rank(X) :].T


def all_least_squares(X: Array, y: Array) -> tuple[Array, Array]:
    return np.linalg.pinv(X) @ y, null_space(X)


def is_positive_definite(A: Array) -> bool:
    return bool(np.linalg.eigvalsh(A).min() > 0)


def ridge(X: Array, y: Array, lam: float) -> Array:
    return np.linalg.solve(X.T @ X + lam * np.eye(X.shape[1]), X.T @ y)


def gaussian_nll(theta: Array, X: Array, y: Array, sigma: float) -> float:
    residual = X @ theta - y
    return float(len(y) * np.log(2 * np.pi * sigma**2) / 2 + residual @ residual / (2 * sigma**2))


def laplace_nll(theta: Array, X: Array, y: Array, b: float) -> float:
    return float(len(y) * np.log(2 * b) + np.abs(X @ theta - y).sum() / b)


def least_squares(X: Array, y: Array) -> Array:
    minimiser, *_ = np.linalg.lstsq(X, np.ravel(y))
    return np.asarray(minimiser)


def huber_loss(theta: Array, X: Array, y: Array, mu: float) -> float:
    size = np.abs(X @ np.ravel(theta) - np.ravel(y))
    return float(np.where(size < mu, size**2 / (2 * mu) + mu / 2, size).sum())


def huber_gradient(theta: Array, X: Array, y: Array, mu: float) -> Array:
    slopes: Array = np.clip((X @ np.ravel(theta) - np.ravel(y)) / mu, -1, 1)
    return np.asarray(slopes @ X)


def gradient_checks(
    X: Array, y: Array, theta: Array, mu: float, direction: Array, steps: Array
) -> list[dict[str, Any]]:
    n = len(y)
    unit = direction / np.linalg.norm(direction)
    slope = float(huber_gradient(theta, X, y, mu) @ unit)
    here = huber_loss(theta, X, y, mu)
    table = []
    for t in steps:
        ahead = huber_loss(theta + t * unit, X, y, mu)
        behind = huber_loss(theta - t * unit, X, y, mu)
        central = (ahead - behind) / (2 * t)
        taylor_error = abs(ahead - here - t * slope)
        table.append(
            {
                "mu": mu,
                "step": t,
                "step_over_mu": t / mu,
                "actual_loss_change": ahead - here,
                "linear_prediction": t * slope,
                "taylor_abs_error": taylor_error,
                "taylor_abs_error_over_step": taylor_error / t,
                "directional_finite_difference": central,
                "gradient_dot_direction": slope,
                "finite_difference_abs_error": abs(central - slope),
                "mean_gradient_dot_direction": slope / n,
                "mean_directional_finite_difference": central / n,
                "mean_finite_difference_abs_error": abs(central - slope) / n,
                "sum_to_mean_finite_difference_ratio": (
                    central / (central / n) if abs(central / n) > 1e-12 else None
                ),
                "mean_scaling_abs_error": abs(central - slope / n),
            }
        )
    return table


def gradient_descent(
    X: Array, y: Array, theta0: Array, mu: float, alpha: float, steps: int
) -> tuple[Array, Array, Array]:
    path = [theta0]
    for _ in range(steps):
        path.append(path[-1] - alpha * huber_gradient(path[-1], X, y, mu))
    return path[-1], np.array(path), np.array([huber_loss(point, X, y, mu) for point in path])


def margin(theta_star: Array, X: Array, y: Array) -> float:
    return float(np.min(y * (X @ theta_star)))


def mistake_bound(theta_star: Array, X: Array, y: Array) -> float:
    radius = np.linalg.norm(X, axis=1).max()
    return float((radius * np.linalg.norm(theta_star) / margin(theta_star, X, y)) ** 2)


def perceptron(X: Array, y: Array) -> Array:
    iterates = [np.zeros(X.shape[1])]
    while (missed := (X @ iterates[-1] >= 0) != (y == 1)).any():
        first = missed.argmax()
        iterates.append(iterates[-1] + y[first] * X[first])
    return np.array(iterates)


def cal_feature_cls(
    images: Array, labels: Array, cls_A: int = 1, cls_B: int = 6
) -> tuple[Array, Array]:
    wanted = np.isin(labels, [cls_A, cls_B])
    kept = images[wanted]
    layers = np.stack([kept, np.abs(kept - np.flip(kept, axis=2))], axis=1)
    return layers.mean(axis=(2, 3)), 2 * (labels[wanted] == cls_A) - 1


def add_bias(features: Array) -> Array:
    return np.insert(features, 0, 1.0, axis=1)


def predict(theta: Array, X: Array) -> Array:
    scores: Array = X @ theta
    return np.where(scores < 0, -1, 1)


def cal_error(theta: Array, X: Array, y: Array) -> float:
    return int(np.count_nonzero(predict(theta, X) != y)) / len(y)


def perceptron_step(theta: Array, x: Array, y: int) -> Array:
    return np.asarray(theta + y * x)


def update_pocket(
    theta: Array, current_error: float, pocket: Array, pocket_error: float
) -> tuple[Array, float]:
    if current_error < pocket_error:
        return theta.copy(), current_error
    return pocket.copy(), pocket_error


def train_pocket(X: Array, y: Array, max_updates: int, seed: int) -> History:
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
    keys = ["update", "chosen_index", "current_weights", "pocket_weights"]
    keys += ["current_train_error", "pocket_train_error"]
    return dict(zip(keys, map(np.array, zip(*rows, strict=True)), strict=True))


def evaluate_test_history(history: History, X_test: Array, y_test: Array) -> History:
    def curve(weights: Array) -> Array:
        return np.array([cal_error(theta, X_test, y_test) for theta in weights])

    return {
        "current_test_error": curve(history["current_weights"]),
        "pocket_test_error": curve(history["pocket_weights"]),
    }


def audit_training_history(history: History, X: Array, y: Array) -> None:
    # A running minimum cannot rise, so this one comparison tests both guarantees.
    best_so_far = np.minimum.accumulate(history["current_train_error"])
    if np.abs(history["pocket_train_error"] - best_so_far).max() > 1e-12:
        raise AssertionError("the pocket's error is not the lowest training error so far")
