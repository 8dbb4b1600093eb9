"""Problem 5: the training loop, its test curves, and the student's `audit_training_history`."""

import numpy as np

from grader.author import Data, Inputs, Oracle, Rng, Trial, Wrong, check, quarters, signs

from .public_rules import (
    check_final_test_error,
    check_history_validation,
    check_update_count,
    read_history,
)
from .samples import Array, draw_inseparable_data, draw_separable_data, load_digit_features

History = dict[str, Array]
TraceRules = list[tuple[str, object, object]]


def _build_update_rules(trial: Trial, history: History) -> TraceRules:
    """Return trace rules that replay the updates with the sample indices in `history`.

    The student may use any random number generator, so the indices cannot be predicted.
    """
    X, y, max_updates, _ = trial.args
    weights, chosen_indices = history["current_weights"], history["chosen_index"][1:].astype(int)
    is_misclassified = np.array([trial.oracle.predict(theta, X) != y for theta in weights])
    step_indices = np.arange(len(chosen_indices))
    expected_weights = [
        trial.oracle.perceptron_step(weights[k], X[i], y[i]) for k, i in enumerate(chosen_indices)
    ]
    # Reject always choosing the first misclassified sample if its probability is below exp(-30).
    if (chosen_indices == is_misclassified[step_indices].argmax(axis=1)).all() and np.log(
        is_misclassified[step_indices].sum(axis=1)
    ).sum() > 30:
        raise Wrong("Every update takes the first wrong sample. It should be picked at random.")
    all_true = np.ones(len(weights), bool)
    # Tolerate an update count that is off by one, which already fails `history_form`.
    reached_limit = abs(len(chosen_indices) - max_updates) <= 1
    may_stop = reached_limit or (
        len(chosen_indices) < max_updates and not is_misclassified[-1].any()
    )
    return [
        (
            "the chosen sample is one that is wrong at that moment",
            np.r_[True, is_misclassified[step_indices, chosen_indices]],
            all_true,
        ),
        (
            "the new weights are the current ones plus `y[i] * X[i]`",
            weights,
            [weights[0], *expected_weights],
        ),
        (
            "training stops after `max_updates`, and earlier only when no mistake is left",
            np.r_[all_true[1:], may_stop],
            all_true,
        ),
    ]


def _build_pocket_rules(trial: Trial, history: History) -> TraceRules:
    X, y, _, _ = trial.args
    weights = history["current_weights"]
    errors = [trial.oracle.cal_error(theta, X, y) for theta in weights]
    pocket_states = [(weights[0], errors[0])]
    for theta, error in zip(weights[1:], errors[1:], strict=True):
        pocket_states.append(trial.oracle.update_pocket(theta, error, *pocket_states[-1]))
    pocket_weights, pocket_errors = zip(*pocket_states, strict=True)
    return [
        (
            "'current_train_error' is the error of the current weights",
            history["current_train_error"],
            errors,
        ),
        (
            "the pocket holds the first best weights so far",
            history["pocket_weights"],
            pocket_weights,
        ),
        (
            "'pocket_train_error' is the error of the pocket",
            history["pocket_train_error"],
            pocket_errors,
        ),
    ]


def _check_updates(trial: Trial) -> None:
    trial.expect_trace(*_build_update_rules(trial, read_history(trial)))


def _check_pocket(trial: Trial) -> None:
    trial.expect_trace(*_build_pocket_rules(trial, read_history(trial)))


def _check_updates_and_pocket(trial: Trial) -> None:
    history = read_history(trial)
    trial.expect_trace(*_build_update_rules(trial, history), *_build_pocket_rules(trial, history))


def _draw_seed(rng: Rng) -> int:
    return int(rng.integers(1000))


def _generate_inseparable_inputs(rng: Rng) -> Inputs:
    yield np.array([[1.0, 0, 0], [1, 0, 0], [1, 0, 0], [1, 1, 0]]), np.array([1, -1, 1, -1]), 6, 0
    for n, max_updates in (3, 2), (6, 10), (9, 30):
        yield *draw_inseparable_data(rng, n), max_updates, _draw_seed(rng)


@check("train_pocket", check_update_count)
def history_form(rng: Rng) -> Inputs:
    """Six keys, with a row for the zero start and for each update"""
    return _generate_inseparable_inputs(rng)


@check("train_pocket", _check_updates)
def training_path(rng: Rng) -> Inputs:
    """Each update uses a wrong sample and goes on from the current weights, until none is left"""
    yield from _generate_inseparable_inputs(rng)
    for n in 2, 5:
        yield *draw_separable_data(rng, n, 3)[1:], 40, _draw_seed(rng)
    # With zero weights, every score is zero, but only the last sample is misclassified.
    for _ in range(4):
        yield quarters(rng, 20, 3), np.r_[np.ones(19, int), -1], 1, _draw_seed(rng)


@check("train_pocket", _check_pocket)
def training_pocket(rng: Rng) -> Inputs:
    """The pocket is the first best so far, and the errors are those of the weights"""
    yield from _generate_inseparable_inputs(rng)
    yield *draw_inseparable_data(rng, 5), 30, _draw_seed(rng)
    # Only one sample is initially misclassified, so the last update is the best for any generator.
    x = quarters(rng, 3)
    yield np.array([x, -x]), np.array([1, -1]), 1, _draw_seed(rng)


@check("train_pocket", _check_updates_and_pocket)
def training_on_digits(rng: Rng, oracle: Oracle, data: Data) -> Inputs:
    """All of that on samples of the digits"""
    X, y = load_digit_features(data, "train", oracle)
    row_indices = np.r_[np.argmin(y), rng.permutation(len(y))[:150]]
    yield X[row_indices], y[row_indices], 50, _draw_seed(rng)


def _draw_non_monotonic_history(
    rng: Rng, oracle: Oracle, n: int, max_updates: int
) -> tuple[History, Array, Array]:
    """Return `(history, X, y)` from a reference training run on `n` inseparable samples.

    Draw up to 200 runs to find one in which, before the last update, the pocket error decreases
    and the current error exceeds the pocket error.
    """
    for _ in range(200):
        X, y = draw_inseparable_data(rng, n)
        history = oracle.train_pocket(X, y, max_updates, _draw_seed(rng))
        errors = np.mean((history["current_weights"] @ X.T < 0) != (y < 0), axis=1)
        min_errors = np.minimum.accumulate(errors)
        if min_errors[-2] < min_errors[0] and (errors[:-1] > min_errors[:-1]).any():
            break
    return history, X, y


def _generate_test_set_inputs(rng: Rng, oracle: Oracle) -> Inputs:
    for n, max_updates in (4, 3), (7, 6), (9, 10):
        history, X, y = _draw_non_monotonic_history(rng, oracle, n, max_updates)
        # With the labels negated, a lower training error gives a higher test error.
        yield history, np.r_[X, quarters(rng, 1, 3)], np.r_[-y, 1]
    yield _draw_non_monotonic_test_set(rng, oracle)


def _draw_non_monotonic_test_set(rng: Rng, oracle: Oracle) -> tuple[History, Array, Array]:
    """Return `(history, X, y)` for which both test error curves increase and decrease.

    No running minimum or maximum then equals either curve. The last pocket error is below the
    largest current error, because `check_final_test_error` compares only the last pocket error.
    """
    while True:
        history, _, _ = _draw_non_monotonic_history(rng, oracle, 12, 10)
        if len(np.unique(history["pocket_train_error"])) < 3:
            continue
        for _ in range(10):
            X, y = quarters(rng, 7, 3), signs(rng, 7)
            curves = np.array([*oracle.evaluate_test_history(history, X, y).values()])
            changes = np.diff(curves)
            is_non_monotonic = (changes > 0).any(axis=1) & (changes < 0).any(axis=1)
            current, pocket = curves
            if is_non_monotonic.all() and (current != pocket).any() and pocket[-1] < current.max():
                return history, X, y


@check("evaluate_test_history", check_final_test_error)
def test_curves_form(rng: Rng, oracle: Oracle) -> Inputs:
    """Two curves with a point for each row, ending at the final pocket's test error"""
    return _generate_test_set_inputs(rng, oracle)


@check("evaluate_test_history")
def test_curves(rng: Rng, oracle: Oracle) -> Inputs:
    """Each point is the test error of that row's weights, even where it rises"""
    return _generate_test_set_inputs(rng, oracle)


def _replace_pocket_rows(history: History, row_indices: Array) -> History:
    """Return `history` with the current weights and errors at `row_indices` as its pocket."""
    return history | {
        "pocket_weights": history["current_weights"][row_indices],
        "pocket_train_error": history["current_train_error"][row_indices],
    }


def _compute_running_argmin(history: History) -> Array:
    """Return, for each row of `history`, the index of the first minimum training error so far."""
    errors = history["current_train_error"]
    return np.array([errors[: k + 1].argmin() for k in range(len(errors))])


@check("audit_training_history", check_history_validation, may_raise=True)
def audit_sees_a_rise(rng: Rng, oracle: Oracle) -> Inputs:
    """The audit accepts right histories, and raises where the pocket's error rises"""
    for n, max_updates in (4, 3), (6, 5), (7, 8):
        history, X, y = _draw_non_monotonic_history(rng, oracle, n, max_updates)
        yield history, X, y
        row_indices = _compute_running_argmin(history)
        worse_index = np.argmax(history["current_train_error"] > history["pocket_train_error"])
        row_indices[worse_index] = worse_index
        yield _replace_pocket_rows(history, row_indices), X, y


@check("audit_training_history", check_history_validation, may_raise=True)
def audit_sees_a_wrong_best(rng: Rng, oracle: Oracle) -> Inputs:
    """The audit raises where the pocket's error never rises, yet is not the lowest so far"""
    for n, max_updates in (4, 3), (60, 8):
        history, X, y = _draw_non_monotonic_history(rng, oracle, n, max_updates)
        yield history, X, y
        best_indices = _compute_running_argmin(history)
        never_updated, updated_late, updated_early = (
            0 * best_indices,
            np.r_[0, best_indices[:-1]],
            np.r_[best_indices[1:], best_indices[-1]],
        )
        for row_indices in never_updated, updated_late, updated_early:
            yield _replace_pocket_rows(history, row_indices), X, y


@check("audit_training_history", check_history_validation, may_raise=True)
def audit_tolerance(rng: Rng, oracle: Oracle) -> Inputs:
    """The audit allows a difference of $10^{-12}$, and no more"""
    # Only errors of zero are shifted, so the default relative tolerance of `isclose` has no effect.
    # Each shifted error stays within 1e-12 of the true error of its weights, so only the pocket
    # invariant can be violated.
    is_zero = np.zeros(1, bool)
    while is_zero[0] or not is_zero[-1]:
        _, X, y = draw_separable_data(rng, 5, 3)
        history = oracle.train_pocket(X, y, 8, _draw_seed(rng))
        is_zero = history["current_train_error"] == 0
    for shift in 0.2e-12, 0.9e-12, -0.9e-12:
        shifted = {
            "current_train_error": history["current_train_error"] - shift * is_zero,
            "pocket_train_error": history["pocket_train_error"] + shift * is_zero,
        }
        yield history | shifted, X, y
