"""Right, in plain loops and lists: elimination for the null space, `random` for the picks."""

import math
import random

import numpy

concepts = {
    "spam_filter": "Supervised",
    "customer_groups": " unsupervised ",
    "rent_forecast": "REGRESSION",
    "digit_reading": "Classification",
    "wide_has_many_solutions": "true",
    "perceptron_is_unique": "False",
    "least_squares_is_always_mle": "F",
    "determinant_decides_definiteness": "no",
    "likelihood_is_distribution": False,
    "pocket_test_error_never_rises": False,
}


def dot(a, b):
    return sum(float(p) * float(q) for p, q in zip(a, b, strict=True))


def eliminate(matrix, columns):
    rows, pivots = [[float(v) for v in row] for row in matrix], []
    for column in range(columns):
        top = len(pivots)
        best = max(range(top, len(rows)), key=lambda r: abs(rows[r][column]), default=None)
        if best is None or abs(rows[best][column]) < 1e-9:
            continue
        rows[top], rows[best] = rows[best], rows[top]
        rows[top] = [v / rows[top][column] for v in rows[top]]
        for r, row in enumerate(rows):
            if r != top:
                rows[r] = [v - row[column] * w for v, w in zip(row, rows[top], strict=True)]
        pivots.append(column)
    return rows, pivots


def solve(matrix, target):
    d = len(matrix[0])
    rows, pivots = eliminate([[*row, t] for row, t in zip(matrix, target, strict=True)], d)
    return [rows[pivots.index(j)][d] if j in pivots else 0.0 for j in range(d)]


def matrix_rank(X):
    return len(eliminate(X, len(X[0]))[1])


def null_space(X):
    d = len(X[0])
    rows, pivots = eliminate(X, d)
    free = [j for j in range(d) if j not in pivots]
    return [
        [-rows[pivots.index(i)][j] if i in pivots else float(i == j) for j in free]
        for i in range(d)
    ]


def all_least_squares(X, y):
    return [solve(X, y), null_space(X)]


def is_positive_definite(A):
    return all(numpy.linalg.det(A[:k, :k]) > 1e-12 for k in range(1, len(A) + 1))


def ridge(X, y, lam):
    columns = list(zip(*X.tolist(), strict=True))
    gram = [[dot(a, b) + lam * (a is b) for b in columns] for a in columns]
    return solve(gram, [dot(column, y) for column in columns])


def residuals(theta, X, y):
    return [dot(row, theta) - target for row, target in zip(X.tolist(), y, strict=True)]


def gaussian_nll(theta, X, y, sigma):
    scale = math.log(sigma * math.sqrt(math.tau))
    return sum(scale + (z / sigma) ** 2 / 2 for z in residuals(theta, X, y))


def laplace_nll(theta, X, y, b):
    return sum(math.log(2 * b) + abs(z) / b for z in residuals(theta, X, y))


def least_squares(X, y):
    return ridge(X, y, 0)


def huber_loss(theta, X, y, mu):
    return sum(abs(z) if abs(z) > mu else (z * z / mu + mu) / 2 for z in residuals(theta, X, y))


def huber_gradient(theta, X, y, mu):
    slopes = [z / max(abs(z), mu) for z in residuals(theta, X, y)]
    return [dot(column, slopes) for column in X.T.tolist()]


def gradient_checks(X, y, theta, mu, direction, steps):
    direction /= math.hypot(*direction)
    n, s = len(X), dot(huber_gradient(theta, X, y, mu), direction)

    def row(t):
        back, here, on = (huber_loss(theta + k * t * direction, X, y, mu) for k in (-1, 0, 1))
        D, mean_D = (on - back) / t / 2, (on / n - back / n) / t / 2
        return {
            "mean_scaling_abs_error": abs(D - s / n),
            "sum_to_mean_finite_difference_ratio": None if abs(mean_D) <= 1e-12 else D / mean_D,
            "mean_finite_difference_abs_error": abs(mean_D - s / n),
            "mean_directional_finite_difference": mean_D,
            "mean_gradient_dot_direction": s / n,
            "finite_difference_abs_error": abs(s - D),
            "gradient_dot_direction": s,
            "directional_finite_difference": D,
            "taylor_abs_error_over_step": abs((on - here) / t - s),
            "taylor_abs_error": abs(on - here - s * t),
            "linear_prediction": s * t,
            "actual_loss_change": on - here,
            "step_over_mu": t / mu,
            "step": t,
            "mu": mu,
            "my_own_note": "an extra key",
        }

    return [row(t) for t in steps]


def gradient_descent(X, y, theta0, mu=1e-5, alpha=0.001, steps=1000):
    thetas, losses = [list(theta0)], [huber_loss(theta0, X, y, mu)]
    while len(thetas) <= steps:
        theta0 -= alpha * numpy.array(huber_gradient(theta0, X, y, mu))
        thetas.append(list(theta0))
        losses.append(huber_loss(theta0, X, y, mu))
    return [theta0, thetas, losses]


def margin(theta_star, X, y):
    return min(abs(dot(theta_star, x)) for x in X)


def mistake_bound(theta_star, X, y):
    return max(dot(x, x) for x in X) * dot(theta_star, theta_star) / margin(theta_star, X, y) ** 2


def perceptron(X, y):
    iterates, is_clean = [[0] * len(X[0])], False
    while not is_clean:
        is_clean = True
        for x, label in reversed(list(zip(X, y, strict=True))):
            if (dot(iterates[-1], x) >= 0) != (label > 0):
                iterates.append([w + label * v for w, v in zip(iterates[-1], x, strict=True)])
                is_clean = False
    return iterates


def cal_feature_cls(images, labels, cls_A=1, cls_B=6):
    features, y = [], []
    for image, label in zip(images, labels, strict=True):
        if label in (cls_A, cls_B):
            features.append((image.sum() / 256, abs(image - numpy.fliplr(image)).sum() / 256))
            y.append(1.0 if label == cls_A else -1.0)
    return features, y


def add_bias(features):
    return [[1, *row] for row in features]


def predict(theta, X):
    return [1 if dot(theta, x) >= 0 else -1 for x in X.tolist()]


def cal_error(theta, X, y):
    return 1 - sum(p == t for p, t in zip(predict(theta, X), y, strict=True)) / len(y)


def perceptron_step(theta, x, y):
    return [w + y * v for w, v in zip(theta, x, strict=True)]


def update_pocket(theta, current_error, pocket, pocket_error):
    return (pocket, pocket_error) if pocket_error <= current_error else (list(theta), current_error)


def train_pocket(X, y, max_updates=2000, seed=0):
    random.seed(seed)
    weights, picks = [[0.0] * len(X[0])], [-1]
    for _ in range(max_updates):
        wrong = [i for i, label in enumerate(predict(weights[-1], X)) if label != y[i]]
        if wrong:
            picks.append(random.choice(wrong))
            weights.append(perceptron_step(weights[-1], X[picks[-1]], y[picks[-1]]))
    errors = [cal_error(w, X, y) for w in weights]
    best = [errors.index(min(errors[: k + 1])) for k in range(len(errors))]
    return {
        "update": range(len(picks)),
        "chosen_index": picks,
        "current_weights": weights,
        "current_train_error": errors,
        "pocket_weights": [weights[k] for k in best],
        "pocket_train_error": [errors[k] for k in best],
    }


def evaluate_test_history(history, X_test, y_test):
    curves = {"current_test_error": [], "pocket_test_error": []}
    for k in history["update"]:
        for key, curve in curves.items():
            curve.append(
                cal_error(history[key.replace("test_error", "weights")][k], X_test, y_test)
            )
    return curves


def audit_training_history(history, X, y):
    lowest = math.inf
    for k in history["update"]:
        lowest = min(lowest, history["current_train_error"][k])
        if not math.isclose(history["pocket_train_error"][k], lowest, abs_tol=1e-12):
            raise ValueError(f"update {k}")
    return False
