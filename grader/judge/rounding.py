"""Exact arithmetic on scores, and the rounding that every displayed score uses."""

import math
from fractions import Fraction

STORED_DECIMAL_COUNT = 6
_MAX_DENOMINATOR = 1000


def convert_to_fraction(score: float) -> Fraction:
    """Return the number that `score` represents, without binary floating-point error.

    A part's score is stored to six decimals, so 0.333333 represents 1/3.
    """
    decimal = Fraction(str(score))
    ratio = decimal.limit_denominator(_MAX_DENOMINATOR)
    return ratio if round(ratio, STORED_DECIMAL_COUNT) == decimal else decimal


def round_half_up(score: Fraction) -> Fraction:
    """Round `score` to two decimals, so that 9.125 becomes 9.13."""
    return Fraction(math.floor(score * 100 + Fraction(1, 2)), 100)
