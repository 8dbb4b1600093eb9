"""Random input generators for checks."""

import numpy as np


def quarters(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Return an array of `shape` with random nonzero multiples of 1/4 in [-3, 3].

    The values print briefly, and their sums and products are exact, so rounding cannot change the
    sign of a score. Zero is excluded so that no term vanishes by chance.
    """
    return np.asarray(rng.integers(1, 13, shape) * rng.choice([-0.25, 0.25], shape))


def signs(rng: np.random.Generator, n: int) -> np.ndarray:
    """Return `n` random labels of +1 and -1, with at least one of each."""
    return rng.permutation(np.r_[1, -1, rng.choice([1, -1], n - 2)])
