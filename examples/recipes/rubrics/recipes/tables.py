"""A pandas table."""

import pandas as pd

from grader.author import check, quarters


@check("class_means")
def by_label(rng):
    """The mean of each column for each label"""
    labels = rng.permutation(["cat", "cat", "dog", "dog", "dog", "owl"])
    yield (pd.DataFrame({"label": labels, "height": quarters(rng, 6), "mass": quarters(rng, 6)}),)
