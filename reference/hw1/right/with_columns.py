"""Right, with SciPy, `np.matrix` and column vectors, and NumPy's legacy generator."""

import numpy as np
import scipy.linalg
import scipy.special

concepts = dict.fromkeys(
    [
        "perceptron_is_unique",
        "least_squares_is_always_mle",
        "determinant_decides_definiteness",
        "likelihood_is_distribution",
        "pocket_test_error_never_rises",
    ],
    np.False_,
) | {
    "wide_has_many_solutions": np.True_,
    "digit_reading": "classification",
    "rent_forecast": "regression",
    "customer_groups": "unsupervised",
    "spam_filter": "supervised",
}


def column(vector):
    return np.array(vector, dtype=float).reshape(-1, 1)


def matrix_rank(X):
    return np.sum(np.linalg.eigvalsh(X @ X.T) > 1e-8)


def null_space(X):
    basis = scipy.linalg.null_space(X)
    return np.matrix(100 * basis.cumsum(axis=1))


def all_least_squares(X, y):
    basis = scipy.linalg.null_space(X)
    shortest = X.T @ np.linalg.inv(X @ X.T) @ column(y)
    return shortest + 3 * basis[:, :1], -basis


def is_positive_definite(A):
    try:
        return np.isfinite(np.linalg.cholesky(A)).all()
    except np.linalg.LinAlgError:
        return np.False_


def ridge(X, y, lam):
    X = np.matrix(X)
    return X.T * (X * X.T + lam * np.identity(len(X))).I * column(y)


def gaussian_nll(theta, X, y, sigma):
    z = (column(y) - X @ column(theta)) / sigma
    return z.T @ z / 2 + len(z) * np.log(np.sqrt(2 * np.pi) * sigma)


def laplace_nll(theta, X, y, b):
    return np.linalg.norm(y - X @ theta, 1) / b - X.shape[0] * np.log(0.5 / b)


def least_squares(X, y):
    return (np.linalg.inv(X.T @ X) @ X.T @ column(y)).astype(np.float32)


def huber_loss(theta, X, y, mu):
    return np.sum(scipy.special.huber(mu, X @ column(theta) - column(y)) / mu + mu / 2)


def huber_gradient(theta, X, y, mu):
    z = X @ column(theta) - column(y)
    return X.T @ np.select([z <= -mu, z >= mu], [-1, 1], z / mu)


def gradient_checks(X, y, theta, mu, direction, steps):
    v = direction / np.sqrt(direction @ direction)
    t, n = np.asarray(steps), X.shape[0]
    s = np.full(len(t), (v @ huber_gradient(theta, X, y, mu)).item())
    up, down = (np.array([huber_loss(theta + h * v, X, y, mu) for h in way]) for way in (t, -t))
    change, D = up - huber_loss(theta, X, y, mu), 0.5 * (up - down) / t
    table = {"mu": np.full(len(t), mu), "step": t, "step_over_mu": t / mu}
    table |= {"actual_loss_change": change, "linear_prediction": t * s}
    table |= {"taylor_abs_error": abs(change - t * s)}
    table |= {"taylor_abs_error_over_step": abs(change / t - s)}
    table |= {"directional_finite_difference": D, "gradient_dot_direction": s}
    table |= {"finite_difference_abs_error": abs(D - s)}
    for key in list(table)[-3:]:
        table["mean_" + key] = table[key] / n
    table["sum_to_mean_finite_difference_ratio"] = [n if abs(d) > n * 1e-12 else None for d in D]
    table["mean_scaling_abs_error"] = abs(D - s / n)
    return tuple({key: values[i] for key, values in table.items()} for i in range(len(t)))


def gradient_descent(X, y, theta0, mu, alpha, steps):
    thetas = [column(theta0)]
    for k in range(steps):
        thetas += [thetas[k] - alpha * huber_gradient(thetas[k], X, y, mu)]
    return thetas[steps], thetas, column([huber_loss(w, X, y, mu) for w in thetas])


def margin(theta_star, X, y):
    return (np.matrix(column(y) * X) * column(theta_star)).min(axis=0)


def mistake_bound(theta_star, X, y):
    return np.diag(X @ X.T).max() * np.sum(theta_star**2) / margin(theta_star, X, y).item() ** 2


def perceptron(X, y):
    iterates = [column(np.zeros(X.shape[1]))]
    while cal_error(iterates[-1], X, y):
        i = np.random.choice(np.where(predict(iterates[-1], X) != column(y))[0])
        iterates.append(perceptron_step(iterates[-1], X[i], y[i]))
    return iterates


def cal_feature_cls(images, labels, cls_A=1, cls_B=6):
    y = (labels == cls_A) * 1.0 - (labels == cls_B)
    flat = images[y != 0].reshape(-1, 256)
    mirrored = flat[:, np.arange(256) ^ 15]
    return np.c_[flat.mean(1), abs(flat - mirrored).mean(1)], column(y[y != 0])


def add_bias(features):
    return np.matrix(np.pad(features, [(0, 0), (1, 0)], constant_values=1))


def predict(theta, X):
    return 2.0 * (X @ column(theta) >= 0) - 1


def cal_error(theta, X, y):
    return np.abs(predict(theta, X) - column(y)).mean() / 2


def perceptron_step(theta, x, y):
    return column(theta) + column(x) * y


def update_pocket(theta, current_error, pocket, pocket_error):
    errors = np.array([pocket_error, current_error])
    return [column([pocket, theta][errors.argmin()]), errors.min()]


def train_pocket(X, y, max_updates, seed):
    state = np.random.RandomState(seed)
    w, i, pocket, best = column(np.zeros(X.shape[1])), -1, None, np.inf
    history = {}
    for k in range(max_updates + 1):
        error = cal_error(w, X, y)
        pocket, best = update_pocket(w, error, pocket, best)
        row = {"update": k, "chosen_index": i, "current_weights": w, "pocket_weights": pocket}
        for key, value in (
            row | {"current_train_error": error, "pocket_train_error": best}
        ).items():
            history.setdefault(key, []).append(value)
        if error == 0:
            break
        wrong = predict(w, X).ravel() != y
        i = next(j for j in state.permutation(len(y)) if wrong[j])
        w = perceptron_step(w, X[i], y[i])
    return history


def evaluate_test_history(history, X_test, y_test):
    return {
        f"{which}_test_error": column(
            np.mean((history[f"{which}_weights"] @ X_test.T >= 0) != (y_test == 1), axis=1)
        )
        for which in ("pocket", "current")
    }


def audit_training_history(history, X, y):
    # Also tests all that the course's own file does, so bad histories must be otherwise sound.
    assert not np.shares_memory(history["current_weights"], history["pocket_weights"])
    assert list(history["update"]) == list(range(len(history["chosen_index"])))
    measured = evaluate_test_history(history, X, y)
    now, kept = history["current_train_error"], history["pocket_train_error"]
    assert np.allclose(measured["current_test_error"].ravel(), now, rtol=0, atol=1e-12)
    assert np.allclose(measured["pocket_test_error"].ravel(), kept, rtol=0, atol=1e-12)
    np.testing.assert_allclose(kept, [now[: k + 1].min() for k in history["update"]], atol=1e-12)
    return {"audited": True}
