"""A made-up submission."""

import numpy as np


concepts = {
    "spam_filter": "supervised",
    "customer_groups": "unsupervised",
    "rent_forecast": "regression",
    "digit_reading": "classification",
    "wide_has_many_solutions": True,
    "perceptron_is_unique": False,
    "least_squares_is_always_mle": False,
    "determinant_decides_definiteness": False,
    "likelihood_is_distribution": False,
    "pocket_test_error_never_rises": False,
}
