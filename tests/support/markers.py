"""Applies the `slow` marker to individual parameter sets of a test."""

import pytest


def mark_case_slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def mark_cases_slow(names, *slow_names):
    """Return `names` as pytest parameters, with `slow_names` marked as slow."""
    assert set(slow_names) <= set(names)
    return [mark_case_slow(name) if name in slow_names else name for name in names]


def mark_other_cases_slow(names, *default_names):
    """Return `names` as pytest parameters, with all but `default_names` marked as slow."""
    assert set(default_names) <= set(names)
    return [name if name in default_names else mark_case_slow(name) for name in names]
