"""Charts for the feedback page, computed by calling the student's functions."""

import functools
from collections.abc import Iterator

import numpy as np

from grader.author import Chart, Data, Oracle, Rng, as_array, as_fields, as_items, picture, series

from .samples import Array, draw_separable_data, load_digit_features, load_regression_data


@picture("huber_gradient")
def huber_curve(student: Oracle, oracle: Oracle) -> Iterator[Chart]:
    z = np.linspace(-4, 4, 25)

    def compute_losses(implementation: Oracle) -> list[Array]:
        # With a single sample, an incorrect mean loss would equal the summed loss.
        two_samples = np.ones((2, 1)), np.zeros(2), 2.0
        return [
            as_array(implementation.huber_loss(np.array([residual]), *two_samples), ()) / 2
            for residual in z
        ]

    yield Chart(
        title="Your loss for each sample, at μ = 2",
        x_label="residual z",
        y_label="h(z)",
        series=[
            series("yours", z, compute_losses(student)),
            series("right", z, compute_losses(oracle), "dashed"),
        ],
        caption="A parabola with h(0) = μ/2, which joins |z| smoothly at ±μ.",
    )


@picture("gradient_checks")
def difference_error(student: Oracle, oracle: Oracle) -> Iterator[Chart]:
    X = np.array([[1.0, 0], [0, 1], [1, 1], [1, -1], [1, 2]])
    steps = np.logspace(-12, 0.5, 26)
    args = X, np.array([2, 0.5, 0, -0.5, -2]), np.zeros(2), 1.0, np.array([3.0, 4]), steps

    def compute_errors(implementation: Oracle) -> Array:
        rows = as_items(implementation.gradient_checks(*args), len(steps))
        errors = [as_fields(row, ["finite_difference_abs_error"])[0] for row in rows]
        return np.asarray(np.maximum(as_array(errors, steps.shape), 1e-17))

    yield Chart(
        title="Finite-difference error against the step",
        x_label="step t",
        y_label="|D − s|",
        series=[
            series("yours", steps, compute_errors(student)),
            series("right", steps, compute_errors(oracle), "dashed"),
        ],
        caption="Large steps cross a join of h; small ones magnify rounding. If the gradient does "
        "not belong to the loss, the error stays large at every step.",
        log_x=True,
        log_y=True,
    )


@picture("huber_descent")
def descent_error(student: Oracle, oracle: Oracle, data: Data) -> Iterator[Chart]:
    X, y, theta_star = load_regression_data(data)
    theta0, step_count = np.zeros(X.shape[1]), 40
    iterates = as_items(student.gradient_descent(X, y, theta0, 1e-5, 0.001, step_count), 3)[1]
    errors = np.linalg.norm(as_array(iterates, (None, len(theta0))) - theta_star, axis=1)
    baseline = np.linalg.norm(_compute_least_squares(data, oracle) - theta_star)
    yield Chart(
        title="Distance from the true weights",
        x_label="update",
        y_label="‖θ − θ*‖",
        series=[
            series("your descent", np.arange(len(errors)), errors),
            series("least squares", [0, step_count], [baseline, baseline], "dashed"),
        ],
        caption="Outliers drag least squares far away. The Huber loss caps the pull of each sample.",
        log_y=True,
    )


@functools.cache
def _compute_least_squares(data: Data, oracle: Oracle) -> Array:
    return np.asarray(oracle.least_squares(*load_regression_data(data)[:2]))


@picture("perceptron_bound")
def perceptron_progress(student: Oracle, oracle: Oracle, rng: Rng) -> Iterator[Chart]:
    theta_star, X, y = draw_separable_data(rng, 60, 5)
    iterates = as_array(student.perceptron(X, y), (None, 5))
    k, theta_star_norm = np.arange(len(iterates)), np.linalg.norm(theta_star)
    yield Chart(
        title="Your perceptron between its two bounds",
        x_label="update k",
        y_label="length",
        series=[
            series("‖θₖ‖", k, np.linalg.norm(iterates, axis=1)),
            series("θₖᵀθ*/‖θ*‖", k, iterates @ theta_star / theta_star_norm),
            series("R√k", k, np.linalg.norm(X, axis=1).max() * np.sqrt(k), "dashed"),
            series("kρ/‖θ*‖", k, k * oracle.margin(theta_star, X, y) / theta_star_norm, "dashed"),
        ],
        caption="The floor grows like k and the ceiling like √k, so the updates end before they cross.",
    )


@picture("pocket_monotonicity")
def pocket_run(student: Oracle, oracle: Oracle, data: Data) -> Iterator[Chart]:
    X, y = (array[:300] for array in load_digit_features(data, "train", oracle))
    X_test, y_test = (array[:300] for array in load_digit_features(data, "test", oracle))
    history = student.train_pocket(X, y, 80, 0)
    yield _build_error_chart("train", history, "The pocket's training error can only fall.")
    keys = ["current_weights", "pocket_weights"]
    weights = {
        key: as_array(rows, (None, 3))
        for key, rows in zip(keys, as_fields(history, keys), strict=True)
    }
    x_limits = np.array([X[:, 1].min(), X[:, 1].max()])
    yield Chart(
        title="Your final boundaries",
        x_label="intensity",
        y_label="asymmetry",
        series=[
            series("digit 1", X[y == 1][:80, 1], X[y == 1][:80, 2], "dots"),
            series("digit 6", X[y == -1][:80, 1], X[y == -1][:80, 2], "dots"),
            *(
                series(
                    key.removesuffix("_weights"), x_limits, -(bias + x_weight * x_limits) / y_weight
                )
                for key, rows in weights.items()
                for bias, x_weight, y_weight in rows[-1:]
            ),
        ],
        frame_on_dots=True,
    )
    curves = student.evaluate_test_history(history, X_test, y_test)
    yield _build_error_chart(
        "test", curves, "The pocket is chosen on training data, so this one may rise."
    )


def _build_error_chart(split: str, curves: object, caption: str) -> Chart:
    names = ["current", "pocket"]
    fields = as_fields(curves, [f"{name}_{split}_error" for name in names])
    errors = [as_array(field, (None,)) for field in fields]
    return Chart(
        title=f"Your {split} error",
        x_label="update",
        y_label="fraction wrong",
        series=[
            series(name, np.arange(len(curve)), curve)
            for name, curve in zip(names, errors, strict=True)
        ],
        caption=caption,
    )
