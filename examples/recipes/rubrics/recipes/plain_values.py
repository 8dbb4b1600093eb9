"""Named tuples, sets, strings, any keys, and infinity."""

from grader.author import check, quarters


@check("describe_words")
def words(rng):
    """The distinct words, their counts and their initials"""
    for n in 5, 12:
        yield (rng.choice(["bias", "loss", "margin", "ridge"], n).tolist(),)


@check("log_shares")
def shares(rng):
    """The log of the share above each level, even where there is none"""
    values = quarters(rng, 8)
    yield values, [float(values.min()), -0.1, 3.5]
