"""Accuracy on held-out labels."""

import numpy as np

from grader.author import as_array, check, scored


def is_accurate(trial):
    return np.mean(as_array(trial.answer, trial.expected.shape) == trial.expected) >= 0.85


@check("classify", is_accurate)
def accuracy(work, data):
    """At least 85% of the held-out samples are right"""
    train, test = np.load(data.open("train.npy")), np.load(data.open("test.npy"))
    labels = work.classify(train[:, :-1], train[:, -1], test[:, :-1])
    yield scored(labels, against=test[:, -1])
