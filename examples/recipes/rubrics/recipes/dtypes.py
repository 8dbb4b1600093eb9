"""An array's own dtype."""

import numpy as np

from grader.author import check


@check("distances")
def between_images(rng):
    """The distances between rows of bytes"""
    for n, m in (1, 2), (3, 4):
        yield (
            rng.integers(256, size=(n, 5), dtype=np.uint8),
            rng.integers(256, size=(m, 5), dtype=np.uint8),
        )
