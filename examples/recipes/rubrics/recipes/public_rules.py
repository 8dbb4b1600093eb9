"""All the code of the public checks that goes into the kit."""

import numpy as np

from grader.author import as_array


def bowl(x, centre):
    return np.sum((x - centre) ** 2)


def is_a_number(trial):
    as_array(trial.answer, (), "`learning_rate`")
