"""Tests the score histogram of the class page."""

import re

import numpy as np

from grader.gradebook.reports.class_page import compute_histogram


def test_histogram_counts_a_score_in_the_bin_whose_label_contains_it():
    rng = np.random.default_rng(1)
    for max_score in 0.7, 6, 15, 66, 100, 137.5:
        for score in 0, max_score, *np.round(rng.uniform(0, max_score, 60), 1):
            [label] = [label for label, count in compute_histogram([score], max_score) if count]
            lower_edge, upper_edge = map(float, re.findall(r"[\d.]+", label))
            is_on_inclusive_edge = score == upper_edge == max_score and "under" not in label
            assert lower_edge <= score < upper_edge or is_on_inclusive_edge
