"""Rules of the public checks. Students' kits include this file, so it must contain no solutions."""

import numpy as np

from grader.author import Trial, Wrong, as_array, as_fields, as_items


def check_feature_map(trial: Trial) -> None:
    """Check that inner products of the student's features equal the degree-2 polynomial kernel.

    A second call on other points rejects a factorization of one batch's Gram matrix, which is not
    a feature map.
    """
    X, c = trial.args
    features = as_array(trial.answer, (len(X), None))
    Z = np.r_[X[::-1] + 0.5, -X[:1]]
    Z_features = as_array(
        trial.call(Z, c), (len(Z), features.shape[1]), "the answer for other points"
    )
    expected = trial.oracle.polynomial_kernel(X, Z, c, 2)
    trial.expect(
        features @ Z_features.T, expected, "the matrix of inner products with other points"
    )


def read_multipliers(trial: Trial) -> np.ndarray:
    """Return the student's multipliers. Raise Wrong if they violate a dual constraint."""
    y = trial.args[1]
    lam = as_array(trial.answer, y.shape)
    tolerance = trial.tolerance.relative * trial.expected.sum() / 10
    if lam.min() < -tolerance:
        raise Wrong(f"Multiplier {lam.argmin()} is negative: {lam.min():.4g}.")
    if abs(lam @ y) > tolerance:
        raise Wrong(f"The sum of `lam[i] * y[i]` is {lam @ y:.4g}, but should be zero.")
    return lam


def check_feasibility_and_sum(trial: Trial) -> None:
    total = read_multipliers(trial).sum()
    trial.expect(
        total, trial.expected.sum(), "the sum of the multipliers, which every solution shares,"
    )


def check_minimizer(trial: Trial) -> None:
    trial.expect(as_items(trial.answer, 2)[0], trial.expected[0], "the point")


def check_multipliers(trial: Trial) -> None:
    trial.expect(as_items(trial.answer, 2)[1], trial.expected[1], "the multiplier")


def _check_kkt_condition(trial: Trial, key: str) -> None:
    trial.expect(as_fields(trial.answer, [key])[0], trial.expected[key], repr(key))


def check_stationarity(trial: Trial) -> None:
    _check_kkt_condition(trial, "stationarity")


def check_primal_feasibility(trial: Trial) -> None:
    _check_kkt_condition(trial, "primal_feasibility")


def check_dual_feasibility(trial: Trial) -> None:
    _check_kkt_condition(trial, "dual_feasibility")


def check_complementary_slackness(trial: Trial) -> None:
    _check_kkt_condition(trial, "complementary_slackness")


def check_weights(trial: Trial) -> None:
    trial.expect(as_items(trial.answer, 3)[0], trial.expected[0], "`w`")


def check_bias(trial: Trial) -> None:
    trial.expect(as_items(trial.answer, 3)[1], trial.expected[1], "`b`")


def check_primal_solution(trial: Trial) -> None:
    for rule in check_weights, check_bias, check_support_vectors:
        rule(trial)


def check_support_vectors(trial: Trial) -> None:
    support = as_array(as_items(trial.answer, 3)[2], (None,), "`support`")
    is_mask = len(support) == len(trial.args[0]) and np.isin(support, [0, 1]).all()
    trial.expect(
        np.flatnonzero(support) if is_mask else np.sort(support), trial.expected[2], "`support`"
    )
