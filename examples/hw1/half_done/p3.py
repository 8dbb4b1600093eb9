"""A made-up submission."""

import numpy as np


def gaussian_nll(theta, X, y, sigma):
    residual = X @ theta - y
    return float(len(y) * np.log(2 * np.pi * sigma ** 2) / 2 + residual @ residual / (2 * sigma ** 2))


def laplace_nll(theta, X, y, b):
    return float(len(y) * np.log(2 * b) + np.abs(X @ theta - y).sum() / b)


def least_squares(X, y):
    minimiser, *_ = np.linalg.lstsq(X, y)
    return np.asarray(minimiser)


def huber_loss(theta, X, y, mu):
    size = np.abs(X @ theta - y)
    return float(np.where(size < mu, size ** 2 / (2 * mu) + mu / 2, size).sum())


def huber_gradient(theta, X, y, mu):
    slopes = np.clip((X @ theta - y) / mu, -1, 1)
    return np.asarray(X.T @ slopes)


def gradient_checks(X, y, theta, mu, direction, steps):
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
        table.append({'mu': mu, 'step': t, 'step_over_mu': t / mu, 'actual_loss_change': ahead - here, 'linear_prediction': t * slope, 'taylor_abs_error': taylor_error, 'taylor_abs_error_over_step': taylor_error / t, 'directional_finite_difference': central, 'gradient_dot_direction': slope, 'finite_difference_abs_error': abs(central - slope), 'mean_gradient_dot_direction': slope / n, 'mean_directional_finite_difference': central / n, 'mean_finite_difference_abs_error': abs(central - slope) / n, 'sum_to_mean_finite_difference_ratio': central / (central / n) if abs(central / n) > 1e-12 else None, 'mean_scaling_abs_error': abs(central - slope / n)})
    return table


def gradient_descent(X, y, theta0, mu, alpha, steps):
    path = [theta0]
    for _ in range(steps):
        path.append(path[-1] - alpha * huber_gradient(path[-1], X, y, mu))
    return (path[-1], np.array(path), np.array([huber_loss(point, X, y, mu) for point in path]))
