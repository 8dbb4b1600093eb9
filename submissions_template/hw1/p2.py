# # Homework 1: least squares, robust regression and the perceptron
#
# Work in the notebook **or** in the five modules. Replace each `raise NotImplementedError`, and keep
# every name and parameter. Write the five written answers under their headings in the notebook, or
# hand in a PDF beside your code.
#
# - $X$ has shape `(n, d)`, one sample a row. Vectors are flat NumPy arrays. Labels are $\pm 1$.
# - **A score of exactly zero predicts $+1$.** A sample is *wrong* when its prediction is not its label.
# - Return your answers; printing is not returning. A list or a column is accepted for a vector.
# - Answers are compared to about five significant digits, on inputs that you have not seen.
# - Your file is run from top to bottom, then your functions are called, with 5 seconds for each call.
#   They should use their arguments, not variables from your experiments.
# - NumPy, SciPy and matplotlib are there. The data is in `data/`.


import numpy as np


# ## Problem 2: least squares without full column rank (17 points)
#
# When $n < d$, the objective $\|X\theta - y\|^2$ no longer pins $\theta$ down. Describe all of its
# minimisers, then single one out with a penalty. In floating point, a singular value that should be
# zero is merely tiny; in every test, the others are at least 1% of the largest.


def matrix_rank(X):
    """The rank of X, which may be wide, tall or rank-deficient."""
    raise NotImplementedError


def null_space(X):
    """Any basis of {v : X v = 0}, as the columns of a (d, d - rank) array, even if that is (d, 0)."""
    raise NotImplementedError


def all_least_squares(X, y):
    """For n < d and rank n: (theta0, N), such that the minimisers are exactly theta0 + N b.

    Any minimiser will do for theta0, and any basis, as columns, for N.
    """
    raise NotImplementedError


# Ridge regression minimises $\|X\theta - y\|^2 + \lambda\|\theta\|^2$, with $\lambda > 0$. Every weight
# is penalised, and no intercept is added.


def is_positive_definite(A):
    """Whether the symmetric matrix A has v'Av > 0 for every v other than zero."""
    raise NotImplementedError


def ridge(X, y, lam):
    """The minimiser, for X of any shape and rank."""
    raise NotImplementedError


# ### Written 2: least squares
#
# (a) For $n < d$ and rank $n$, derive all minimisers from the SVD of $X$, and give the optimal value.
# (b) Derive the ridge solution, and show that it is the only one.
#
# *Your answer:*
