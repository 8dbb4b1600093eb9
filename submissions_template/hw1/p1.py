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


# ## Problem 1: concepts (12 points)
#
# Replace each `None`.


concepts = {
    # "supervised" or "unsupervised"?
    "spam_filter": None,  # learning to spot spam from mail that users have flagged
    "customer_groups": None,  # finding groups of similar customers in purchase records
    # "regression" or "classification"?
    "rent_forecast": None,  # predicting a flat's monthly rent
    "digit_reading": None,  # predicting which digit an image shows
    # True or False?
    "wide_has_many_solutions": None,  # if n < d, least squares has infinitely many minimisers
    "perceptron_is_unique": None,  # on separable data, the perceptron can end at only one classifier
    "least_squares_is_always_mle": None,  # least squares maximises the likelihood under any noise
    "determinant_decides_definiteness": None,  # symmetric with det > 0 implies positive definite
    "likelihood_is_distribution": None,  # a likelihood is a probability distribution over theta
    "pocket_test_error_never_rises": None,  # the test error of Pocket's weights never rises
}


# ### Written 1: concepts
#
# (a) What separates supervised from unsupervised learning?
# (b) Show that $X^\top X$ is positive definite when $X$ has full column rank.
#
# *Your answer:*
