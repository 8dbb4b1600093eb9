"""Rules of the public checks. Students' kits include this file, so it must contain no solutions."""

from typing import Any

import numpy as np

from grader.author import Trial, Wrong, as_array, as_fields, as_items

BOOLEAN_BY_TEXT = {"true": True, "t": True, "yes": True, "false": False, "f": False, "no": False}
OPTIONS_BY_QUESTION: dict[str, tuple[Any, Any]] = {
    "spam_filter": ("supervised", "unsupervised"),
    "customer_groups": ("supervised", "unsupervised"),
    "rent_forecast": ("regression", "classification"),
    "digit_reading": ("regression", "classification"),
    "wide_has_many_solutions": (True, False),
    "perceptron_is_unique": (True, False),
    "least_squares_is_always_mle": (True, False),
    "determinant_decides_definiteness": (True, False),
    "likelihood_is_distribution": (True, False),
    "pocket_test_error_never_rises": (True, False),
}
HISTORY_KEYS = [
    "update",
    "chosen_index",
    "current_weights",
    "pocket_weights",
    "current_train_error",
    "pocket_train_error",
]


def read_selected_option(answers: Any, key: str) -> Any:
    """Return the normalized `answers[key]`. Raise Wrong if the value is not a valid option."""
    [answer] = as_fields(answers, [key], "`concepts`")
    if isinstance(answer, str):
        answer = BOOLEAN_BY_TEXT.get(answer.strip().lower(), answer.strip().lower())
    if not isinstance(answer, str | int | float) or answer not in OPTIONS_BY_QUESTION[key]:
        first, second = OPTIONS_BY_QUESTION[key]
        raise Wrong(f"`concepts[{key!r}]` should be {first!r} or {second!r}.")
    return answer


def check_all_questions_answered(trial: Trial) -> None:
    for key in OPTIONS_BY_QUESTION:
        read_selected_option(trial.answer, key)


def check_null_space_basis(trial: Trial) -> None:
    _check_basis(trial.answer, trial.args[0], trial.expected, "the basis")


def check_particular_solution(trial: Trial) -> None:
    X, y = trial.args
    theta0 = as_array(as_items(trial.answer, 2)[0], (X.shape[1],), "theta0")
    trial.expect(X @ theta0, y, "`X @ theta0`")


def check_solution_directions(trial: Trial) -> None:
    _check_basis(as_items(trial.answer, 2)[1], trial.args[0], trial.expected[1], "N")


def check_solution_family(trial: Trial) -> None:
    check_particular_solution(trial)
    check_solution_directions(trial)


def _check_basis(value: Any, X: np.ndarray, expected_basis: np.ndarray, label: str) -> None:
    basis = as_array(value, expected_basis.shape, label, expected_basis)
    if basis.size == 0:
        return
    column_scales = np.abs(basis).max(axis=0)
    if (
        not column_scales.all()
        or np.linalg.matrix_rank(basis / column_scales, 1e-8) < basis.shape[1]
    ):
        raise Wrong(f"The columns of {label} are not independent.")
    is_outside_null_space = np.abs(X @ (basis / column_scales)).max(axis=0) > 1e-5 * np.abs(X).max()
    if is_outside_null_space.any():
        raise Wrong(
            f"Column {is_outside_null_space.argmax()} of {label} is not in the null space: "
            "X does not map it to zero."
        )


def check_difference_rows(trial: Trial) -> None:
    X, y, theta, mu, direction, steps = trial.args
    slope = trial.oracle.huber_gradient(theta, X, y, mu) @ direction / np.hypot(*direction)
    rows = [{"mu": mu, "step": t, "gradient_dot_direction": slope} for t in steps]
    trial.expect(trial.answer, rows)
    for row in trial.answer:
        as_fields(row, list(trial.expected[0]), "a row")


def read_descent(trial: Trial) -> tuple[np.ndarray, np.ndarray]:
    """Return the iterates and losses, after validating their shapes and first and last iterates."""
    _, _, theta0, _, _, steps = trial.args
    theta, iterates, losses = as_items(trial.answer, 3)
    iterates = as_array(iterates, (steps + 1, len(theta0)), "`theta_history`")
    losses = as_array(losses, (steps + 1,), "`loss_history`")
    trial.expect(iterates[0], theta0, "the first row of `theta_history`")
    trial.expect(theta, iterates[-1], "`theta`, which is the last row of `theta_history`,")
    return iterates, losses


def check_first_descent_step(trial: Trial) -> None:
    X, y, theta0, mu, alpha, _ = trial.args
    iterates, _ = read_descent(trial)
    gradient = trial.oracle.huber_gradient(theta0, X, y, mu)
    trial.expect(iterates[1] - iterates[0], -alpha * gradient, "the first step")


def read_iterates(trial: Trial) -> np.ndarray:
    iterates = as_array(trial.answer, (None, trial.args[0].shape[1]), "the array of iterates")
    if len(iterates) == 0 or iterates[0].any():
        raise Wrong("The first iterate should be the zero vector.")
    return iterates


def check_perceptron_endpoints(trial: Trial) -> None:
    X, y = trial.args
    last_iterate = read_iterates(trial)[-1]
    if not last_iterate.any() or (np.sign(X @ last_iterate) == -y).any():
        raise Wrong("The last iterate still gets a sample wrong.")


def _check_feature_column(trial: Trial, column: int, label: str) -> None:
    expected = trial.expected[0]
    features = as_array(as_items(trial.answer, 2)[0], expected.shape, "the features")
    trial.expect(features[:, column], expected[:, column], label)


def check_intensity(trial: Trial) -> None:
    _check_feature_column(trial, 0, "the first feature")


def check_asymmetry(trial: Trial) -> None:
    _check_feature_column(trial, 1, "the second feature")


def check_labels(trial: Trial) -> None:
    trial.expect(as_items(trial.answer, 2)[1], trial.expected[1], "the labels")


def check_labels_of_ones_and_sixes(trial: Trial) -> None:
    """Check that the labels equal those of the student's function called with the digits 1 and 6.

    The reference labels are not compared, so that a labeling bug is not penalized twice.
    """
    labels = as_array(as_items(trial.answer, 2)[1], trial.expected[1].shape, "the labels")
    if labels.min() == labels.max():
        raise Wrong("Both digits get the same label.")
    trial.expect(labels, as_items(trial.call(*trial.args, 1, 6), 2)[1], "the labels")


def check_result_is_new_array(trial: Trial) -> None:
    trial.expect(trial.answer, trial.expected)
    if "theta" in trial.changed:
        raise Wrong("The value is right, but the call changed `theta`.")
    if "theta" in trial.shared:
        raise Wrong("The value is right, but it shares memory with `theta`.")


def read_history(trial: Trial) -> dict[str, np.ndarray]:
    """Return the student's history as arrays. Raise Wrong unless it has the handout's format."""
    X, _, max_updates, _ = trial.args
    fields = dict(zip(HISTORY_KEYS, as_fields(trial.answer, HISTORY_KEYS), strict=True))
    row_count = len(as_array(fields["update"], (None,), "'update'"))
    # The limit is loose, so that too many updates fail only `check_update_count`.
    if not 1 <= row_count <= max_updates * len(X) + 2:
        raise Wrong(f"There are {row_count} rows, for the start and at most {max_updates} updates.")
    history = {
        key: as_array(
            value, (row_count, X.shape[1]) if "weights" in key else (row_count,), repr(key)
        )
        for key, value in fields.items()
    }
    trial.expect(history["update"], np.arange(row_count), "'update'")
    trial.expect(history["chosen_index"][0], -1, "the first 'chosen_index'")
    if not np.isin(history["chosen_index"][1:], np.arange(len(X))).all():
        raise Wrong("After the start, each 'chosen_index' should be the number of a row of X.")
    if history["current_weights"][0].any() or history["pocket_weights"][0].any():
        raise Wrong("In the first row, the current and the pocket weights should both be zero.")
    if max(row_count, max_updates) > 1 and not history["current_weights"].any():
        raise Wrong("The weights never leave zero, although zero gets some samples wrong.")
    return history


def check_update_count(trial: Trial) -> None:
    update_count, max_updates = len(read_history(trial)["update"]) - 1, trial.args[2]
    if update_count > max_updates:
        raise Wrong(f"It makes {update_count} updates, and may make only {max_updates}.")
    if update_count < max_updates:
        raise Wrong(
            f"It stops after {update_count} of {max_updates} updates, "
            "though no line separates these data."
        )


def check_final_test_error(trial: Trial) -> None:
    history, X, y = trial.args
    keys = ["current_test_error", "pocket_test_error"]
    curves = [
        as_array(curve, history["update"].shape, repr(key))
        for key, curve in zip(keys, as_fields(trial.answer, keys), strict=True)
    ]
    final_error = trial.oracle.cal_error(history["pocket_weights"][-1], X, y)
    trial.expect(curves[1][-1], final_error, "the last 'pocket_test_error'")


def check_history_validation(trial: Trial) -> None:
    try:
        # Reading `trial.expected` re-raises any exception that the oracle raised.
        trial.expected  # noqa: B018
    except AssertionError:
        if not trial.raised:
            raise Wrong("This history breaks a guarantee, but the audit raised nothing.") from None
    else:
        if trial.raised:
            raise Wrong("This history is right, but the audit raised an exception.")


def check_flat_array(trial: Trial) -> None:
    trial.expect(trial.answer, trial.expected)
    if np.ndim(trial.answer) != 1:
        shape = np.shape(trial.expected)
        raise Wrong(
            f"The values are right, but the supplied code needs them flat, of shape {shape}."
        )


def check_regression_tables(trial: Trial) -> None:
    tables = "huber_branches.csv", "gradient_verification.csv", "regression_history.csv"
    other_files = "theta_ls.npy", "theta_huber.npy", "summary.json"
    trial.expect_files(*(f"outputs/{name}" for name in (*tables, *other_files)))


def check_estimation_error_plot(trial: Trial) -> None:
    figure = trial.figure("outputs/regression_error.png")
    errors = trial.right_file("outputs/regression_history.csv")["estimation_error"]
    figure.expect_curve(errors, "the estimation error after each update")
    baseline_error = trial.right_file("outputs/summary.json")["baseline"]["least_squares_error"]
    figure.expect_curve(baseline_error, "the estimation error of least squares")


def check_pocket_tables(trial: Trial) -> None:
    trial.expect_files("outputs/toy_trace.csv", "outputs/trajectory.csv", "outputs/summary.json")


def check_pocket_plots(trial: Trial) -> None:
    trajectory = trial.right_file("outputs/trajectory.csv")
    for model in "current", "pocket":
        for split in "train", "test":
            label = f"the {split} error of the {model} weights"
            trial.figure("outputs/error_curves.png").expect_curve(
                trajectory[f"{model}_{split}_error"], label
            )
        weights = [trajectory[f"{model}_w{j}"][-1] for j in range(3)]
        label = f"the boundary of the last {model} weights"
        trial.figure("outputs/decision_boundaries.png").expect_boundary(weights, label)
