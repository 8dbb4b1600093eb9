"""Tests the conversion of TeX formulas to plain text."""

import pytest

from grader.reports.plain import convert_tex_to_unicode


@pytest.mark.parametrize(
    ("tex", "expected_text"),
    [
        (r"\frac{1}{2n}", "1/(2n)"),
        (r"\tfrac12 \|X\theta - y\|^2", "1/2 ‖Xθ - y‖²"),
        (r"\frac{a+b}{c} \le 10^{-5}", "(a+b)/c ≤ 10^(-5)"),
        (r"X^\top \in \{0, 1\}", "Xᵀ∈{0, 1}"),
    ],
    ids=["fraction", "squared norm", "negative exponent", "transpose and set"],
)
def test_inline_tex_is_converted_to_unicode(tex, expected_text):
    assert convert_tex_to_unicode(f"is ${tex}$.") == f"is {expected_text}."
