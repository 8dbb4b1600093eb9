"""A generator as an argument, and as the answer."""

import itertools

from grader.author import check


@check("running_means")
def of_a_stream(rng):
    """The running means of a stream that never ends"""
    for count in 2, 6:
        yield (int(rng.integers(1, 99)) for _ in itertools.count()), count
