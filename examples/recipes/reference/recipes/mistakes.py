"""One known mistake for each kind of question."""

import numpy as np

from grader.author import mistake

from . import solution


@mistake("distances")
def wraps_around(A, B):
    """Bytes wrap around when you subtract them. Convert them to floats first."""
    return np.linalg.norm((A[:, None] - B).astype(float), axis=2)


@mistake("KNN.predict")
def only_the_nearest(self, X):
    """You use only the nearest sample, whatever `k` is."""
    return self.y[solution.distances(X, self.X).argmin(axis=1)]


@mistake("standardise")
def always_centres(X, *, centre=True, scale=True):
    """You subtract the mean even where `centre` is false."""
    return solution.standardise(X, scale=scale)


@mistake("central_difference")
def one_sided(f, x, h):
    """That is the forward difference. The central one steps both ways."""
    return np.array([f(x + step) - f(x) for step in h * np.eye(len(x))]) / h


@mistake("running_means")
def running_sums(stream, count):
    """These are the running sums. Divide each by the number of items so far."""
    return np.cumsum([next(stream) for _ in range(count)])


@mistake("affine_forward")
def transposed_output(X, W):
    """Your output has a column for each sample. It should have a row."""
    return (X @ W).T, (X, W)


@mistake("affine_backward")
def averaged_over_samples(upstream, cache):
    """You divide the weights' gradient by the number of samples. `upstream` has done that."""
    for_inputs, for_weights = solution.affine_backward(upstream, cache)
    return for_inputs, for_weights / len(upstream)


@mistake("sgd_step")
def changes_a_copy(parameters, gradients, rate):
    """You compute new parameters, and leave the caller's as they were."""
    return {name: value - rate * gradients[name] for name, value in parameters.items()}


@mistake("learning_rate")
def twice_too_large():
    """The derivative of $2x^2$ is $4x$, and not $2x$."""
    return 0.5


@mistake("one_hot")
def negative_labels_wrap(labels, classes):
    """A negative label counts from the end in NumPy, so it needs a test of its own."""
    return solution.one_hot(np.where(labels < 0, labels + classes, labels), classes)


@mistake("classify")
def always_the_majority(X, y, X_new):
    """You predict the commoner class for every sample."""
    return np.full(len(X_new), np.sign(y.sum() + 0.5))


@mistake("class_means")
def class_sums(table):
    """These are the sums of each class."""
    return table.groupby("label").sum()


@mistake("normalise_rows")
def by_the_whole(counts):
    """You divide by the sum of the whole matrix, and not by that of each row."""
    return counts / counts.sum()


@mistake("describe_words")
def counted_once(words):
    """You count each distinct word once."""
    return solution.describe_words(words)._replace(counts=dict.fromkeys(words, 1))


@mistake("log_shares")
def clipped(values, levels):
    """Where no value is above the level, the answer is minus infinity. Do not clip the share."""
    return {level: np.log(max(np.mean(values > level), 1e-12)) for level in levels}


@mistake("mean_squared_loss")
def halved(w, X, y):
    """Your loss is half of the mean squared error."""
    return solution.mean_squared_loss(w, X, y) / 2
