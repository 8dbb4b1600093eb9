"""Problem 5: the features, the classifier and the two updates."""

import numpy as np

from grader.author import Data, Inputs, Rng, check, quarters, signs

from .public_rules import (
    check_asymmetry,
    check_intensity,
    check_labels,
    check_labels_of_ones_and_sixes,
    check_result_is_new_array,
)
from .samples import Array, load_digits


def _draw_images(rng: Rng, n: int) -> Array:
    return rng.integers(-1, 2, (n, 16, 16)).astype(float)


@check("cal_feature_cls")
def features_default(rng: Rng) -> Inputs:
    """Intensity, asymmetry and labels for the digits 1 and 6, in their order"""
    for labels in [6, 1], [1, 3, 6, 1]:
        yield _draw_images(rng, len(labels)), np.array(labels)


@check("cal_feature_cls")
def features_any_pair(rng: Rng, data: Data) -> Inputs:
    """The same for other pairs of digits, and on the digit data"""
    yield _draw_images(rng, 3), np.array([3, 8, 1]), 8, 3
    images, labels = load_digits(data, "train")
    row_indices = np.r_[
        np.argmax(labels == 1), np.argmax(labels == 6), rng.permutation(len(labels))[:20]
    ]
    yield images[row_indices], labels[row_indices], 6, 1


def _generate_digit_pair_inputs(rng: Rng, data: Data) -> Inputs:
    yield from ((*case, 1, 6) for case in features_default.inputs(rng))
    yield from features_any_pair.inputs(rng, data)


@check("cal_feature_cls", check_intensity)
def feature_intensity(rng: Rng, data: Data) -> Inputs:
    """The intensity of each image of the two digits, in their order"""
    return _generate_digit_pair_inputs(rng, data)


@check("cal_feature_cls", check_asymmetry)
def feature_asymmetry(rng: Rng, data: Data) -> Inputs:
    """The asymmetry of each of those images"""
    return _generate_digit_pair_inputs(rng, data)


@check("cal_feature_cls", check_labels)
def feature_labels(rng: Rng, data: Data) -> Inputs:
    """The labels, for any pair of digits"""
    return _generate_digit_pair_inputs(rng, data)


@check("cal_feature_cls", check_labels_of_ones_and_sixes)
def default_digits(rng: Rng) -> Inputs:
    """The digits are 1 and 6 unless others are given"""
    return features_default.inputs(rng)


@check("add_bias")
def bias_column(rng: Rng) -> Inputs:
    """A first column of ones"""
    return [(quarters(rng, n, 2),) for n in (1, 2, 7)]


def _generate_inputs_with_ties(rng: Rng) -> Inputs:
    """Yield `(theta, X, y)` in which some samples have a score of exactly zero."""
    for n in 4, 6, 9:
        theta, X, y = quarters(rng, 3), quarters(rng, n, 3), signs(rng, n)
        X[0], X[1], X[2], X[3] = [theta[1], -theta[0], 0], [0, theta[2], -theta[1]], theta, -theta
        y[:3] = -1
        yield theta, X, y
    yield np.zeros(3), quarters(rng, 3, 3), np.array([1, 1, -1])
    # Scores of -1/8, 0 and 1/8, so that no threshold other than zero passes.
    X = np.array([[-0.5, 1, 0], [0, 0, 1], [0.5, 1, 1]])
    yield np.array([0.25, 0, 0]), X, np.array([1, 1, 1])


def _generate_inputs_without_ties(rng: Rng) -> Inputs:
    for n in 2, 3, 7, 11:
        theta, X = quarters(rng, 3) + np.array([1 / 64, 0, 0]), quarters(rng, n, 3)
        X[1] = -X[0]
        y = np.where(X @ theta < 0, -1, 1)
        yield theta, X, y * rng.permutation(np.where(np.arange(n) < n // 3, -1, 1))


@check("predict")
def predict_signs(rng: Rng) -> Inputs:
    r"""Labels $\pm 1$ by the sign of the score"""
    return [(theta, X) for theta, X, _ in _generate_inputs_without_ties(rng)]


@check("predict")
def predict_ties(rng: Rng) -> Inputs:
    """A score of exactly zero predicts $+1$"""
    return [(theta, X) for theta, X, _ in _generate_inputs_with_ties(rng)]


@check("cal_error")
def error_fraction(rng: Rng) -> Inputs:
    """The fraction of samples that are wrong"""
    yield from _generate_inputs_without_ties(rng)
    for label in 1, -1:  # All samples have the same label and are misclassified.
        yield np.ones(3), -label * np.abs(quarters(rng, 2, 3)), np.full(2, label)


@check("cal_error")
def error_ties(rng: Rng) -> Inputs:
    """The same where some scores are exactly zero"""
    return _generate_inputs_with_ties(rng)


def _generate_step_inputs(rng: Rng) -> Inputs:
    """Yield `(theta, x, y)` in which `theta` misclassifies `x`, as it does during training."""
    for d, y in (2, 1), (2, -1), (3, -1), (5, 1):
        theta, x = quarters(rng, d), quarters(rng, d)
        theta[0] += 1 / 64
        yield theta, -y * np.sign(theta @ x) * x, y


@check("perceptron_step")
def step_value(rng: Rng) -> Inputs:
    """The updated weights, also from the zero start"""
    yield from _generate_step_inputs(rng)
    yield np.zeros(3), quarters(rng, 3), -1


@check("perceptron_step", check_result_is_new_array)
def step_is_new(rng: Rng) -> Inputs:
    """The update is a new array, and `theta` is unchanged"""
    return _generate_step_inputs(rng)


def _generate_pocket_inputs(rng: Rng, *error_differences: float) -> Inputs:
    """Yield an `update_pocket` input for each current-minus-pocket error in `error_differences`."""
    for difference in error_differences:
        pocket, error = quarters(rng, 3), int(rng.integers(3, 12)) / 16
        yield pocket + quarters(rng, 3), error + difference, pocket, error


@check("update_pocket")
def pocket_keeps_better(rng: Rng) -> Inputs:
    """The pocket takes better weights and refuses worse ones"""
    yield from _generate_pocket_inputs(rng, -0.125, 0.25, -1 / 2048, 1 / 2048)
    # Training starts from a zero pocket, and may reach an error of zero.
    yield quarters(rng, 3), 0.75, np.zeros(3), 0.5
    yield quarters(rng, 3), 0.0, np.zeros(3), 0.5
    yield quarters(rng, 3), 0.25, quarters(rng, 3), 0.0


@check("update_pocket")
def pocket_keeps_first(rng: Rng) -> Inputs:
    """On equal errors the pocket stays as it is"""
    return _generate_pocket_inputs(rng, 0, -0.125, 0, 0.125)


@check("update_pocket", check_result_is_new_array)
def pocket_is_separate(rng: Rng) -> Inputs:
    """The pocket never shares memory with `theta`"""
    return _generate_pocket_inputs(rng, -0.125, 0.125, -0.0625)
