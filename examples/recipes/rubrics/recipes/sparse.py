"""A sparse matrix."""

import numpy as np
from scipy.sparse import csr_array

from grader.author import check


@check("normalise_rows")
def rows_sum_to_one(rng):
    """Each row is divided by its own sum"""
    for n, d in (2, 3), (6, 40):
        counts = rng.integers(1, 9, (n, d)) * (rng.random((n, d)) < 0.3) + np.eye(n, d)
        yield (csr_array(counts),)
