"""Known mistakes in Problem 5, other than those in the training loop."""

from typing import Any

import numpy as np

from grader.author import mistake

from . import solution
from .solution import Array, History


@mistake("cal_feature_cls")
def mirrored_top_to_bottom(images: Array, labels: Array, cls_A: int = 1, cls_B: int = 6) -> Any:
    """You mirror the images top to bottom. In an array of shape (n, 16, 16), which axis runs from
    left to right?"""
    return solution.cal_feature_cls(images.swapaxes(1, 2), labels, cls_A, cls_B)


@mistake("cal_feature_cls")
def labels_swapped(images: Array, labels: Array, cls_A: int = 1, cls_B: int = 6) -> Any:
    """Your labels are the wrong way round: `cls_A` is $+1$."""
    return solution.cal_feature_cls(images, labels, cls_B, cls_A)


@mistake("cal_feature_cls")
def digits_grouped(images: Array, labels: Array, cls_A: int = 1, cls_B: int = 6) -> Any:
    """You put all of one digit before the other. The images should keep their order."""
    order = np.argsort(labels != cls_A, kind="stable")
    return solution.cal_feature_cls(images[order], labels[order], cls_A, cls_B)


@mistake("cal_feature_cls")
def symmetry_for_asymmetry(images: Array, labels: Array, cls_A: int = 1, cls_B: int = 6) -> Any:
    """Your second feature is negated, as some books define symmetry. Here it measures asymmetry,
    and is never negative."""
    features, y = solution.cal_feature_cls(images, labels, cls_A, cls_B)
    return features * [1, -1], y


@mistake("add_bias")
def bias_last(features: Array) -> Any:
    """Your column of ones comes last. It should be first, so that `theta[0]` is the bias."""
    return np.roll(solution.add_bias(features), -1, axis=1)


@mistake("predict")
def sign_gives_zero(theta: Array, X: Array) -> Any:
    """For a score of zero you return 0, as `np.sign` does. That is not a label: a zero score
    predicts $+1$."""
    return np.sign(X @ theta)


@mistake("predict")
def tie_predicts_negative(theta: Array, X: Array) -> Any:
    """You predict $-1$ for a score of exactly zero. Here it predicts $+1$."""
    return np.where(X @ theta > 0, 1, -1)


@mistake("cal_error")
def accuracy_for_error(theta: Array, X: Array, y: Array) -> Any:
    """You return the fraction that is right. The error is the fraction that is wrong."""
    return 1 - solution.cal_error(theta, X, y)


@mistake("cal_error")
def sign_for_prediction(theta: Array, X: Array, y: Array) -> Any:
    """You count every score of zero as a mistake. `np.sign` gives 0 there, which is neither label,
    but a zero score predicts $+1$: it is right for a positive sample."""
    return np.mean(np.sign(X @ theta) != y)


@mistake("cal_error")
def error_count(theta: Array, X: Array, y: Array) -> Any:
    """You return the number of mistakes. The error is their fraction of all samples."""
    return solution.cal_error(theta, X, y) * len(y)


@mistake("cal_error")
def zero_score_never_an_error(theta: Array, X: Array, y: Array) -> Any:
    """You never count a zero score as an error. It predicts $+1$, which is wrong for a negative
    sample."""
    return np.mean(y * (X @ theta) < 0)


@mistake("perceptron_step")
def step_in_place(theta: Array, x: Array, y: int) -> Any:
    """Your value is right, but you write it into `theta` itself, as `+=` does. Whoever else holds
    that array, such as the pocket, sees it change."""
    theta += y * x
    return theta


@mistake("perceptron_step")
def step_ignores_label(theta: Array, x: Array, y: int) -> Any:
    """You add $x$ whatever its label. That raises the score, which helps only a positive sample."""
    return theta + x


@mistake("perceptron_step")
def step_stuck_at_zero(theta: Array, x: Array, y: int) -> Any:
    """You update only where the margin is below zero, so zero weights never move. The caller has
    already chosen a wrong sample: always take the step."""
    return theta + y * x * (y * (theta @ x) < 0)


@mistake("perceptron_step")
def step_reversed(theta: Array, x: Array, y: int) -> Any:
    r"""Your step goes the wrong way: it should make $y\,\theta^\top x$ larger."""
    return theta - y * x


@mistake("update_pocket")
def pocket_aliases(theta: Array, current_error: float, pocket: Array, pocket_error: float) -> Any:
    """Your new pocket is `theta` itself under another name, so a later in-place update would change
    both. It needs memory of its own."""
    return (theta, current_error) if current_error < pocket_error else (pocket.copy(), pocket_error)


@mistake("update_pocket")
def pocket_replaced_on_ties(
    theta: Array, current_error: float, pocket: Array, pocket_error: float
) -> Any:
    """You replace the pocket when the errors are equal. It should keep the *first* best weights."""
    if current_error <= pocket_error:
        return theta.copy(), current_error
    return pocket.copy(), pocket_error


@mistake("update_pocket")
def pocket_never_stored(
    theta: Array, current_error: float, pocket: Array, pocket_error: float
) -> Any:
    """You keep the better error, but not the weights that earned it."""
    return pocket.copy(), min(current_error, pocket_error)


@mistake("evaluate_test_history", public=False)  # The hint answers a concept question.
def test_curve_forced_down(history: History, X_test: Array, y_test: Array) -> Any:
    """Your pocket curve is the best test error so far, which picks a model by the test set. The
    pocket is chosen on training data alone, and its test error may rise."""
    curves = solution.evaluate_test_history(history, X_test, y_test)
    return curves | {"pocket_test_error": np.minimum.accumulate(curves["pocket_test_error"])}


@mistake("evaluate_test_history", public=False)  # The hint answers a concept question.
def pocket_chosen_on_test(history: History, X_test: Array, y_test: Array) -> Any:
    """Your pocket curve is the running minimum of the current test error. That is a different
    pocket, one chosen on the test set. Evaluate the saved pocket weights."""
    curves = solution.evaluate_test_history(history, X_test, y_test)
    return curves | {"pocket_test_error": np.minimum.accumulate(curves["current_test_error"])}


@mistake("evaluate_test_history", public=False)  # The hint answers a concept question.
def pocket_curve_is_running_maximum(history: History, X_test: Array, y_test: Array) -> Any:
    """Your pocket curve is the running maximum of the current test error. The pocket's test error
    can rise and fall. Evaluate the saved pocket weights."""
    curves = solution.evaluate_test_history(history, X_test, y_test)
    return curves | {"pocket_test_error": np.maximum.accumulate(curves["current_test_error"])}


@mistake("evaluate_test_history")
def curves_from_final_weights(history: History, X_test: Array, y_test: Array) -> Any:
    """Your curves are flat: every point uses the final weights. Each update has its own saved row."""
    curves = solution.evaluate_test_history(history, X_test, y_test)
    return {key: np.full(len(curve), curve[-1]) for key, curve in curves.items()}


@mistake("audit_training_history")
def audit_only_monotone(history: History, X: Array, y: Array) -> Any:
    """You test only that the pocket's error never rises. A pocket that is never updated passes
    that too. Compare it with the current errors."""
    assert (np.diff(history["pocket_train_error"]) <= 1e-12).all()


@mistake("audit_training_history")
def audit_only_final(history: History, X: Array, y: Array) -> Any:
    """You test only the last row. The guarantee holds after every update."""
    assert history["pocket_train_error"][-1] == history["current_train_error"].min()


@mistake("audit_training_history")
def audit_one_sided(history: History, X: Array, y: Array) -> Any:
    """You accept a pocket that is better than any weights seen so far. Its error must equal the
    running minimum, not merely stay under it."""
    pocket = history["pocket_train_error"]
    assert (np.diff(pocket) <= 1e-12).all()
    assert (pocket <= history["current_train_error"] + 1e-12).all()


@mistake("audit_training_history")
def audit_too_loose(history: History, X: Array, y: Array) -> Any:
    """You let differences pass that are larger than $10^{-12}$. `np.allclose` allows $10^{-8}$, unless
    you pass `atol`."""
    lowest = np.minimum.accumulate(history["current_train_error"])
    assert np.allclose(history["pocket_train_error"], lowest)
