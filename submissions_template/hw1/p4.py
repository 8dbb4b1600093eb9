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


# ## Problem 4: the perceptron bound (24 points)
#
# Suppose that $\theta^*$ separates the data: $y_i\theta^{*\top}x_i > 0$ for every $i$. Put
# $\rho = \min_i y_i\theta^{*\top}x_i$ and $R = \max_i\|x_i\|$. The perceptron starts at $\theta_0 = 0$.
# While some sample is wrong, it takes one such sample, any that you like, and adds $y_i x_i$. It makes
# at most $R^2\|\theta^*\|^2/\rho^2$ updates.


def margin(theta_star, X, y):
    """rho, with theta_star as it is given: not normalised."""
    raise NotImplementedError


def mistake_bound(theta_star, X, y):
    """The bound on the number of updates, not rounded."""
    raise NotImplementedError


def perceptron(X, y):
    """All iterates, as a (k + 1, d) array: zero, then one row for each update. Add no bias."""
    raise NotImplementedError


# ### Written 4: the proof
#
# Prove the bound in five steps.
# (1) $\rho > 0$.
# (2) $\theta_k^\top\theta^* \ge k\rho$.
# (3) An update on $x_i$ adds at most $\|x_i\|^2$ to $\|\theta\|^2$.
# (4) $\|\theta_k\|^2 \le kR^2$.
# (5) Conclude with Cauchy–Schwarz.
#
# *Your answer:*
