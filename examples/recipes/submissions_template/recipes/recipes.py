# # Recipes
#
# One small question of each kind. Replace each `raise NotImplementedError`, and the `None`.


import numpy as np

# The step size that takes gradient descent on f(x) = 2x^2 to its minimum in one step.
learning_rate = None


def distances(A, B):
    """The Euclidean distance from each row of A to each row of B. They may hold bytes."""
    raise NotImplementedError


class KNN:
    """Predicts the label, -1 or 1, that most of the k nearest samples have. k is odd."""

    def __init__(self, k):
        self.k = k

    def fit(self, X, y):
        raise NotImplementedError

    def predict(self, X):
        raise NotImplementedError


def standardise(X, *, centre=True, scale=True):
    """Subtract each column's mean if centre, and divide by its standard deviation if scale."""
    raise NotImplementedError


def central_difference(f, x, h):
    """The gradient of f at x, from a step of h each way along each axis."""
    raise NotImplementedError


def running_means(stream, count):
    """Yield the mean of the first item, of the first two, and so on up to count."""
    raise NotImplementedError


def affine_forward(X, W):
    """Return the layer's output, and a cache of your own design for affine_backward."""
    raise NotImplementedError


def affine_backward(upstream, cache):
    """Return the gradients for X and for W, given that for the output."""
    raise NotImplementedError


def sgd_step(parameters, gradients, rate):
    """Take one step, in place, for each array in the dict of parameters."""
    raise NotImplementedError


def one_hot(labels, classes):
    """A row for each label. Raise ValueError unless all are from 0 to classes - 1."""
    raise NotImplementedError


def classify(X, y, X_new):
    """Labels for X_new, by any method. It gets data/train.npy, and needs 85% on other samples."""
    raise NotImplementedError


def class_means(table):
    """A DataFrame with a row for each value of the column "label", and the other columns' means."""
    raise NotImplementedError


def normalise_rows(counts):
    """Divide each row of a sparse matrix by its sum."""
    raise NotImplementedError


def describe_words(words):
    """Return the set of words, a dict of their counts, and an array of each one's first letter."""
    raise NotImplementedError


def log_shares(values, levels):
    """A dict from each level to the logarithm of the share of values above it."""
    raise NotImplementedError


def mean_squared_loss(w, X, y):
    """The mean squared error, as a tensor that PyTorch can differentiate. Only for with_torch.toml."""
    raise NotImplementedError
