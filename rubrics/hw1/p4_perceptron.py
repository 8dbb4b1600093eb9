"""Problem 4: the perceptron bound."""

import numpy as np

from grader.author import Inputs, Rng, Rule, Trial, Wrong, check

from .public_rules import check_perceptron_endpoints, read_iterates
from .samples import draw_separable_data

_DATA_SHAPES = [(2, 2), (3, 2), (6, 3), (12, 4)]
_MIRRORED_SAMPLES = np.array([[1.0, 1.0], [1.0, -1.0]]), np.array([1, -1])
_HELPER_NAMES = ("predict", "perceptron_step")


def _generate_margin_inputs(rng: Rng) -> Inputs:
    """Yield separable `(theta, X, y)`, repeating the last data set with `X` and `y` negated.

    Each class thus contains the minimum-margin sample and the maximum-norm sample at least once.
    """
    for size in _DATA_SHAPES:
        theta, X, y = draw_separable_data(rng, *size)
        yield theta, X, y
    yield theta, -X, -y


@check("margin")
def margin_value(rng: Rng) -> Inputs:
    r"""The margin $\rho$, not normalised"""
    return _generate_margin_inputs(rng)


@check("mistake_bound")
def bound_value(rng: Rng) -> Inputs:
    r"""The bound $R^2\|\theta^*\|^2/\rho^2$, not rounded"""
    yield np.array([0.0, 1.0]), *_MIRRORED_SAMPLES
    yield from _generate_margin_inputs(rng)


def _build_replay_rule(check_ties: bool) -> Rule:
    """Return a rule that checks that each update uses a sample that was misclassified before it.

    Any sample order is valid. Unless `check_ties` is true, an update may also use a sample whose
    score is zero.
    """

    def check_updates(trial: Trial) -> None:
        X, y = trial.args
        check_perceptron_endpoints(trial)
        iterates = read_iterates(trial)
        for step, previous in enumerate(iterates[:-1], 1):
            is_misclassified = trial.oracle.predict(previous, X) != y
            is_tie = X @ previous == 0
            allowed_indices = np.flatnonzero(
                is_misclassified if check_ties else is_misclassified | is_tie
            )
            candidates = (
                trial.oracle.perceptron_step(previous, X[i], y[i]) for i in allowed_indices
            )
            if not any(np.allclose(iterates[step], candidate) for candidate in candidates):
                raise Wrong(
                    f"Step {step} is the first to break a rule: each step adds `y[i] * X[i]` for a "
                    "sample that is wrong at that moment. "
                    f"Here those were {allowed_indices.tolist()}."
                )
        if check_ties and (trial.oracle.predict(iterates[-1], X) != y).any():
            raise Wrong(
                "The last iterate gives a negative sample the score zero, which predicts +1."
            )

    return check_updates


@check("perceptron", check_perceptron_endpoints)
def perceptron_ends(rng: Rng) -> Inputs:
    """The iterates start at zero and end at a separator"""
    return [draw_separable_data(rng, *size)[1:] for size in _DATA_SHAPES]


@check("perceptron", _build_replay_rule(check_ties=False), builds_on=_HELPER_NAMES)
def perceptron_steps(rng: Rng) -> Inputs:
    """Each step adds one sample that was wrong"""
    yield from (draw_separable_data(rng, *size)[1:] for size in [*_DATA_SHAPES, (12, 2), (16, 3)])
    # The positive sample is misclassified only after the update on the negative sample.
    X, y = np.array([[1.0, rng.integers(2, 6)], [1.0, 0]]), np.array([1, -1])
    yield from ((X, y), (X[::-1], y[::-1]))


@check("perceptron", _build_replay_rule(check_ties=True), builds_on=_HELPER_NAMES)
def perceptron_ties(rng: Rng) -> Inputs:
    """A score of exactly zero predicts $+1$"""
    yield _MIRRORED_SAMPLES
    # The samples are orthogonal, so a sample's score is zero until an update uses that sample.
    for d in 2, 3, 4:
        norms = rng.permutation(np.arange(1.0, 13.0))[:d]
        yield np.diag(norms), rng.permutation(np.resize([-1, 1], d))
