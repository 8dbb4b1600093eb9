"""Loads the data, and draws random inputs whose ranks and signs are robust to rounding error."""

import functools

import numpy as np

from grader.author import Data, Oracle, Rng, quarters

Array = np.ndarray


def draw_matrix_of_rank(rng: Rng, n: int, d: int, rank: int) -> Array:
    """Return a random `n`×`d` matrix of rank `rank`.

    Each singular value is either well above zero or below half of the usual rank tolerance.
    """
    while True:
        X = (rng.integers(-3, 4, (n, rank)) @ rng.integers(-2, 3, (rank, d))).astype(float)
        singular_values = np.array([np.linalg.svd(X)[1], np.linalg.svd(X, compute_uv=False)])
        noise = singular_values[0, 0] * max(n, d) * np.finfo(float).eps / 2
        if (
            singular_values[0, rank - 1] > singular_values[0, 0] / 30
            and (singular_values[:, rank:] < noise).all()
        ):
            return X


def draw_separable_data(rng: Rng, n: int, d: int) -> tuple[Array, Array, Array]:
    """Return `(theta_star, X, y)` with both labels and a geometric margin above 0.3."""
    while True:
        theta, X = quarters(rng, d), quarters(rng, 4 * n, d)
        X = X[np.abs(X @ theta) > 0.3 * np.linalg.norm(theta)][:n]
        y = np.where(X @ theta > 0, 1, -1)
        if len(y) == n and abs(y.sum()) < n:
            return theta, X, y


def draw_inseparable_data(rng: Rng, n: int) -> tuple[Array, Array]:
    """Return `(X, y)`, made inseparable by giving the first two samples equal features.

    Those two samples have opposite labels. The other samples are linearly separable.
    """
    _, X, y = draw_separable_data(rng, n, 3)
    X[1], y[1] = X[0], -y[0]
    return X, y


@functools.cache
def load_regression_data(data: Data) -> tuple[Array, Array, Array]:
    """Return `(X, y, theta_star)` from `data`, with `y` and `theta_star` flattened."""
    X, y, theta_star = (np.load(data.open(f"{name}.npy")) for name in ("X", "y", "theta_star"))
    return X, y.ravel(), theta_star.ravel()


@functools.cache
def load_digits(data: Data, split: str) -> tuple[Array, Array]:
    """Return `(images, labels)` from `data` for `split`, which is "train" or "test"."""
    import scipy.io  # deferred: the import is slow, and a fully cached rerun does not need it

    table = scipy.io.loadmat(data.open(f"{split}_data.mat"))["zip"]
    return table[:, 1:].reshape(-1, 16, 16), table[:, 0].astype(int)


@functools.lru_cache(maxsize=4)
def load_digit_features(data: Data, split: str, oracle: Oracle) -> tuple[Array, Array]:
    """Return the features, with a bias column, and the labels of the digits 1 and 6 in `split`."""
    features, y = oracle.cal_feature_cls(*load_digits(data, split))
    return oracle.add_bias(features), y
