"""A function as an argument."""

from functools import partial

import numpy as np

from grader.author import check, quarters

from .public_rules import bowl


@check("central_difference")
def on_a_bowl(rng):
    """The central difference of a quadratic"""
    for d in 1, 3:
        yield partial(bowl, centre=quarters(rng, d)), quarters(rng, d), 0.5


@check("central_difference")
def on_a_wave(rng):
    """The same for a function that you have not seen"""
    w = quarters(rng, 2)
    yield (lambda x: np.sin(w @ x)), quarters(rng, 2), 0.125
