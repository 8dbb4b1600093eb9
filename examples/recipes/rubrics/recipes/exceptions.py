"""An exception as the right answer."""

import numpy as np

from grader.author import check


@check("one_hot", may_raise=True)
def encodes_or_refuses(rng):
    """Encodes labels, and raises ValueError for one that is out of range"""
    classes = int(rng.integers(3, 9))
    labels = rng.permutation(classes)
    yield labels, classes
    yield np.r_[labels, classes], classes
    yield np.r_[labels, -1], classes
