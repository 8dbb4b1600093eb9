"""Known mistakes in `train_pocket`. Where possible, each reuses the student's sample indices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from grader.author import mistake

from . import solution
from .solution import Array, History


@mistake("train_pocket")
def restarts_from_pocket(
    X: Array, y: Array, max_updates: int, seed: int, theirs: Any = None
) -> Any:
    """After a step that does not improve, you go on from the pocket. The perceptron must go on from
    its current weights, even bad ones; the pocket only watches."""
    return _run_pocket_training(X, y, max_updates, seed, theirs, restart=True)


@mistake("train_pocket")
def zero_score_picked_as_wrong(
    X: Array, y: Array, max_updates: int, seed: int, theirs: Any = None
) -> Any:
    """You update on positive samples whose score is zero. A zero score predicts $+1$, so those are
    not mistakes."""
    return _run_pocket_training(
        X, y, max_updates, seed, theirs, eligible=lambda theta: y * (X @ theta) <= 0
    )


@mistake("train_pocket")
def picks_any_sample(X: Array, y: Array, max_updates: int, seed: int, theirs: Any = None) -> Any:
    """You update on samples that are already right. Pick among those that are wrong now."""
    return _run_pocket_training(X, y, max_updates, seed, theirs, eligible=lambda theta: y == y)


@mistake("train_pocket")
def always_first_wrong_sample(X: Array, y: Array, max_updates: int, seed: int) -> Any:
    """You always take the first wrong sample, which can cycle among a few for ever. Pick at random."""
    return _run_pocket_training(X, y, max_updates, seed, None, at_random=False)


@mistake("train_pocket")
def one_update_too_few(X: Array, y: Array, max_updates: int, seed: int, theirs: Any = None) -> Any:
    """You stop one update early. The row for the start is not an update."""
    return _run_pocket_training(X, y, max_updates - 1, seed, theirs)


@mistake("train_pocket")
def one_update_too_many(X: Array, y: Array, max_updates: int, seed: int, theirs: Any = None) -> Any:
    """You make one update more than `max_updates`. Check the bounds of your loop."""
    return _run_pocket_training(X, y, max_updates + 1, seed, theirs)


@mistake("train_pocket")
def epochs_for_updates(X: Array, y: Array, max_updates: int, seed: int, theirs: Any = None) -> Any:
    """Your updates are right, but there are too many. `max_updates` counts single updates, not
    passes over the data."""
    made = max_updates * len(y) if theirs is None else len(theirs["update"]) - 1
    is_plausible = max_updates + 1 < made <= max_updates * len(y)
    return _run_pocket_training(X, y, made if is_plausible else max_updates, seed, theirs)


@mistake("train_pocket")
def pocket_lags(X: Array, y: Array, max_updates: int, seed: int, theirs: Any = None) -> Any:
    """Your pocket is one update behind. Offer it the new weights before you record the row."""
    history = _run_pocket_training(X, y, max_updates, seed, theirs)
    for key in ("pocket_weights", "pocket_train_error"):
        history[key] = np.concatenate([history[key][:1], history[key][:-1]])
    return history


@mistake("train_pocket")
def judged_by_stale_error(
    X: Array, y: Array, max_updates: int, seed: int, theirs: Any = None
) -> Any:
    """You judge the new weights by the error from before the update, so the pocket keeps the
    weights that *follow* the best ones. Measure the error after the step."""
    history = _run_pocket_training(X, y, max_updates, seed, theirs)
    errors = history["current_train_error"]
    return _recompute_pocket(history, np.concatenate([errors[:1], errors[:-1]]), np.less)


@mistake("train_pocket")
def loop_replaces_on_ties(
    X: Array, y: Array, max_updates: int, seed: int, theirs: Any = None
) -> Any:
    """Your loop replaces the pocket when the errors are equal. It should keep the *first* best
    weights."""
    history = _run_pocket_training(X, y, max_updates, seed, theirs)
    return _recompute_pocket(history, history["current_train_error"], np.less_equal)


@mistake("train_pocket")
def pocket_follows_current(
    X: Array, y: Array, max_updates: int, seed: int, theirs: Any = None
) -> Any:
    """Your pocket weights always equal the current ones, though their errors differ. The two names
    share one array, which you update in place."""
    history = _run_pocket_training(X, y, max_updates, seed, theirs)
    return history | {"pocket_weights": history["current_weights"].copy()}


def _run_pocket_training(
    X: Array,
    y: Array,
    max_updates: int,
    seed: int,
    student_history: Any,
    eligible: Callable[[Array], Array] | None = None,
    restart: bool = False,
    at_random: bool = True,
) -> History:
    """Run the pocket algorithm, reusing each index in `student_history` that is a candidate.

    `eligible` maps the weights to a mask of candidate samples (default: the misclassified ones).
    If `restart` is true, each update starts from the pocket weights. If `at_random` is false, the
    first candidate is chosen.
    """
    generator = np.random.default_rng(seed)
    student_indices = (
        [] if student_history is None else [int(index) for index in student_history["chosen_index"]]
    )
    history = {key: list(rows) for key, rows in solution.train_pocket(X, y, 0, seed).items()}
    for update in range(1, max_updates + 1):
        theta = history["pocket_weights" if restart else "current_weights"][-1]
        is_misclassified = solution.predict(theta, X) != y
        candidates = np.flatnonzero(eligible(theta) if eligible else is_misclassified)
        if not is_misclassified.any():
            break
        index = int(generator.choice(candidates) if at_random else candidates[0])
        if update < len(student_indices) and student_indices[update] in candidates:
            index = student_indices[update]
        theta = theta + y[index] * X[index]
        error = solution.cal_error(theta, X, y)
        previous_pocket = history["pocket_weights"][-1], history["pocket_train_error"][-1]
        pocket, pocket_error = solution.update_pocket(theta, error, *previous_pocket)
        row = update, index, theta, pocket, error, pocket_error
        for rows, value in zip(history.values(), row, strict=True):
            rows.append(value)
    return {key: np.array(rows) for key, rows in history.items()}


def _recompute_pocket(history: History, errors: Array, is_better: np.ufunc) -> History:
    """Return `history` with its pocket recomputed by comparing `errors` with `is_better`."""
    pocket_indices = [0]
    for update in range(1, len(errors)):
        pocket_indices.append(
            update if is_better(errors[update], errors[pocket_indices[-1]]) else pocket_indices[-1]
        )
    return history | {
        "pocket_weights": history["current_weights"][pocket_indices],
        "pocket_train_error": errors[pocket_indices],
    }
