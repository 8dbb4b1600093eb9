import numpy as np

from grader.author import mistake

from . import solution


@mistake("gradient")
def halved(theta, X, y):
    """The factor 2 is missing."""
    return solution.gradient(theta, X, y) / 2


@mistake("pick")
def picks_a_negative(scores, theirs=None):
    """You pick a score that is negative."""
    negative = np.flatnonzero(scores < 0)
    return theirs if theirs in negative else negative[0]
