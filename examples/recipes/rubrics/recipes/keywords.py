"""Keyword arguments."""

from grader.author import check


@check("standardise")
def options(rng, work):
    """Centres and scales each column, unless told not to"""
    X = rng.normal(2, 3, size=(4, 3)).round(2)
    yield work.standardise(X)
    yield work.standardise(X, centre=False)
    yield work.standardise(X, scale=False)
