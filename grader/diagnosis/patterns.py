"""Detects generic patterns in wrong answers, such as a scale factor, an offset or a transpose.

The patterns provide a hint when no known mistake matches.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from grader.judge.case_runner import CaseResult
from grader.values.conversion import convert_to_float_array
from grader.values.type_handler import DEFAULT_LABEL, MISSING

_RELATIVE_TOLERANCE = 1e-6


@dataclass(frozen=True)
class _ArrayComparison:
    actual: np.ndarray
    expected: np.ndarray
    input_quantities: dict[str, float]


def detect_failure_pattern(case_results: Sequence[CaseResult]) -> str | None:
    """Return a hint that applies to the wrong answers in `case_results`, or None."""
    failures = [
        case_result
        for case_result in case_results
        if case_result.mismatch
        and case_result.case.explicit_expected is MISSING
        and not case_result.is_violation_only
    ]
    if not failures:
        return None
    if all(failure.execution.value is None and not failure.check.may_raise for failure in failures):
        return "Your function returns `None`. Is a `return` missing, or does it only print?"
    with np.errstate(all="ignore"):
        hint = _detect_numeric_pattern(failures)
    mutated_names = [
        name
        for failure in failures
        if not failure.case.script.result_template
        for index, name in enumerate(failure.case.last_argument_names)
        if index in failure.execution.mutated_argument_indices
    ]
    if mutated_names and not hint:
        return (
            f"Your function changes its argument `{mutated_names[0]}`. Operators such as `+=` and "
            "assignments to `[...]` write into the caller's array."
        )
    return hint


def _detect_numeric_pattern(failures: Sequence[CaseResult]) -> str | None:
    comparisons = []
    for failure in failures:
        assert failure.mismatch
        actual, expected = (
            convert_to_float_array(failure.mismatch.got),
            convert_to_float_array(failure.mismatch.want),
        )
        if expected is not None and not np.isfinite(expected).all():
            return None
        if actual is not None and not np.isfinite(actual).all():
            return (
                "Your answer holds NaN or infinity. Look for a division by zero, the logarithm "
                "or root of a negative number, or steps that grow without bound."
            )
        if actual is None or expected is None or failure.mismatch.want is MISSING:
            return None
        comparisons.append(
            _ArrayComparison(actual, expected, dict(_iter_input_quantities(failure)))
        )
    labels = {failure.mismatch.what for failure in failures if failure.mismatch}
    subject = "your answer" if labels == {DEFAULT_LABEL} else "the first value that is off"
    description = (
        _detect_shape_mismatch(comparisons)
        or _detect_scale_factor(comparisons)
        or _detect_additive_offset(comparisons)
    )
    return f"Wherever it is wrong, {subject} {description}" if description else None


def _detect_shape_mismatch(comparisons: Sequence[_ArrayComparison]) -> str | None:
    if all(
        comparison.expected.ndim == 2
        and comparison.actual.T.shape == comparison.expected.shape
        and _is_approximately_equal(comparison.actual.T, comparison.expected)
        for comparison in comparisons
    ):
        return "is the transpose of the right one. Check which axis holds what."
    if any(
        comparison.actual.squeeze().shape == comparison.expected.squeeze().shape
        for comparison in comparisons
    ):
        return None
    if all(comparison.expected.ndim == 0 for comparison in comparisons):
        return "is an array where one number is wanted. Is a sum, mean or minimum missing?"
    if all(comparison.actual.ndim == 0 for comparison in comparisons):
        return "is one number where an array is wanted. Did a sum run over every axis?"
    length_differences = {
        len(comparison.actual) - len(comparison.expected)
        if comparison.actual.ndim and comparison.expected.ndim
        else 0
        for comparison in comparisons
    }
    if length_differences in ({1}, {-1}):
        return (
            f"is one entry too {'long' if length_differences == {1} else 'short'}. "
            "Check the start and the end."
        )
    return None


def _detect_scale_factor(comparisons: Sequence[_ArrayComparison]) -> str | None:
    factors = _fit_constants(
        comparisons,
        lambda actual, expected: float(actual @ expected / (expected @ expected)),
        np.multiply,
    )
    if (
        factors is None
        or not all(factors)
        or _is_approximately_equal(np.array(factors), np.ones(len(factors)))
    ):
        return None
    if _is_approximately_equal(np.array(factors), -np.ones(len(factors))):
        return "is exactly the right one with the opposite sign. Check the order of a subtraction."
    description = _describe_constants(factors, comparisons)
    return f"is exactly {description} times the right one." if description else None


def _detect_additive_offset(comparisons: Sequence[_ArrayComparison]) -> str | None:
    offsets = _fit_constants(
        comparisons, lambda actual, expected: float(np.mean(actual - expected)), np.add
    )
    if offsets is None or len({offset > 0 for offset in offsets}) > 1:
        return None
    description = _describe_constants([abs(offset) for offset in offsets], comparisons)
    direction = "above" if offsets[0] > 0 else "below"
    return (
        f"is exactly {description} {direction} the right one. Look at the constant terms."
        if description
        else None
    )


def _fit_constants(
    comparisons: Sequence[_ArrayComparison],
    estimate_constant: Callable[[np.ndarray, np.ndarray], float],
    operation: np.ufunc,
) -> list[float] | None:
    """Return a constant c for each comparison such that `operation(expected, c)` equals `actual`.

    Return None if any of the `comparisons` has no such constant.
    """
    array_pairs = [
        (comparison.actual.ravel(), comparison.expected.ravel()) for comparison in comparisons
    ]
    if any(actual.size != expected.size or not expected.size for actual, expected in array_pairs):
        return None
    # A constant can be fitted to any single number, so two distinct expected values are required.
    if len(np.unique(np.concatenate([expected for _, expected in array_pairs]))) < 2:
        return None
    constants = [estimate_constant(actual, expected) for actual, expected in array_pairs]
    is_exact_fit = all(
        _is_approximately_equal(actual, operation(expected, constant))
        for (actual, expected), constant in zip(array_pairs, constants, strict=True)
    )
    return constants if is_exact_fit else None


def _describe_constants(
    constants: list[float], comparisons: Sequence[_ArrayComparison]
) -> str | None:
    """Format `constants` as one number, or as a formula of an input such as 1/n; else None."""
    values = np.array(constants)
    if _is_approximately_equal(values, np.full(len(values), values[0])):
        ratio = Fraction(constants[0]).limit_denominator(12)
        return (
            str(ratio)
            if np.isclose(float(ratio), values[0], _RELATIVE_TOLERANCE, 0)
            else f"{values[0]:.6g}"
        )
    for name in comparisons[0].input_quantities:
        quantities = np.array(
            [comparison.input_quantities.get(name, np.nan) for comparison in comparisons]
        )
        symbol, _, definition = name.partition(":")
        values_by_template = {
            "{}": quantities,
            "1/{}": 1 / quantities,
            "{}/2": quantities / 2,
            "2·{}": 2 * quantities,
            "{}²": quantities**2,
            "1/{}²": quantities**-2.0,
            "1/(2·{})": 0.5 / quantities,
        }
        for template, candidate_values in values_by_template.items():
            for sign, prefix in ((1, ""), (-1, "−")):
                if np.allclose(values, sign * candidate_values, _RELATIVE_TOLERANCE, 0):
                    return (
                        prefix
                        + template.format(symbol)
                        + (f" ({symbol} is {definition})" if definition else "")
                    )
    return None


def _iter_input_quantities(case_result: CaseResult) -> Iterator[tuple[str, float]]:
    """Yield ("symbol" or "symbol:definition", value) for each array dimension and scalar input."""
    args, keywords = case_result.case.last_call_inputs
    for name, value in zip(
        case_result.case.last_argument_names, [*args, *keywords.values()], strict=True
    ):
        if isinstance(value, np.ndarray) and value.ndim == 2:
            yield f"n:the number of rows of `{name}`", float(value.shape[0])
            yield f"d:the number of columns of `{name}`", float(value.shape[1])
        elif isinstance(value, np.ndarray) and value.ndim == 1:
            yield f"`len({name})`", float(len(value))
        elif isinstance(value, int | float):
            yield f"`{name}`", float(value)


def _is_approximately_equal(actual: np.ndarray, expected: np.ndarray) -> bool:
    return bool(
        np.allclose(actual, expected, 0, _RELATIVE_TOLERANCE * np.abs(expected).max(initial=0))
    )
