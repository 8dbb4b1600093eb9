"""Validated conversion of untrusted values, and comparison of numeric arrays.

A column, a row, a list and a 1-D array are equivalent vectors. Arrays are never broadcast.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from grader.values.type_handler import (
    DEFAULT_LABEL,
    MISSING,
    SupportsTolerance,
    create_mismatch_error,
    describe_value,
    get_handler,
    iter_nested_values,
)

ArrayShape = tuple[int | None, ...]
# Two correct computations of one result may differ by this many machine epsilons of its dtype.
_EPSILON_MULTIPLIER = 100


def contains_text(value: Any) -> bool:
    return any(
        isinstance(nested_value, str | bytes)
        or (isinstance(nested_value, np.ndarray) and nested_value.dtype.kind in "US")
        for nested_value in iter_nested_values(value)
    )


def _convert_to_numeric_array(value: Any, is_nested: bool = False) -> np.ndarray | None:
    """Return `value` as an array with its dtype preserved, or None if ragged or not numeric."""
    if type(value) is not np.ndarray or value.dtype.kind == "O":
        handler = get_handler(value)
        # A list of sparse matrices could use unbounded memory as one dense array.
        value = (
            None if is_nested and handler.tag == "sparse" else handler.convert_to_plain_value(value)
        )
    if isinstance(value, list | tuple) and not set(map(type, value)) <= {float, bool}:
        rows = [_convert_to_numeric_array(row, is_nested=True) for row in value]
        arrays = [row for row in rows if row is not None]
        if len({row.shape for row in arrays}) > 1:  # The rows may mix 1-D and column vectors.
            arrays = [row.ravel() for row in arrays if row.squeeze().ndim <= 1]
        if len(arrays) < len(rows) or len({row.shape for row in arrays}) > 1 or arrays[0].ndim > 30:
            return None
        value = arrays
    array = None if value is None else np.asarray(value)
    return array if array is not None and array.dtype.kind in "biufc" else None


def convert_to_float_array(value: Any, may_be_complex: bool = False) -> np.ndarray | None:
    """Return `value` as a float array, or None if it is ragged or has non-real elements.

    With `may_be_complex`, return a complex array if an imaginary part is not negligible.
    """
    array = _convert_to_numeric_array(value)
    if array is not None and array.dtype.kind == "c":
        if np.all(np.abs(array.imag) <= 1e-12):
            return array.real.astype(float)
        return array if may_be_complex else None
    return None if array is None else array.astype(float, copy=False)


def extract_arrays(value: Any) -> list[np.ndarray]:
    """Return the numeric data nested in `value` as a list of float arrays."""
    handler = get_handler(value)
    may_be_single_array = not isinstance(value, tuple) and handler.tag != "sparse"
    if may_be_single_array and (array := convert_to_float_array(value)) is not None:
        return [array]
    return [
        child_array
        for child in handler.iter_children(value)
        for child_array in extract_arrays(child)
    ]


def is_finite(value: Any) -> bool:
    return all(np.isfinite(array).all() for array in extract_arrays(value))


def as_array(
    value: Any, shape: ArrayShape, what: str = DEFAULT_LABEL, want: Any = MISSING
) -> np.ndarray:
    """Return `value` as a float array of `shape`, or raise Wrong. None matches any axis length.

    The elements must be finite and real, unless those of the expected answer `want` are not.
    `what` names the value in feedback.
    """
    return _validate_array(
        value, shape, what, want, None if want is MISSING else convert_to_float_array(want, True)
    )


def _validate_array(
    value: Any, shape: ArrayShape, label: str, expected: Any, expected_array: np.ndarray | None
) -> np.ndarray:
    array = convert_to_float_array(
        value, expected_array is not None and expected_array.dtype.kind == "c"
    )
    if array is None:
        raise create_mismatch_error(
            f"is {describe_value(value)}, where {_describe_shape(shape)} was expected",
            value,
            expected,
            label,
        )
    reshaped = reshape_array(array, shape, value, expected, label)
    if not np.isfinite(reshaped).all() and (
        expected_array is None or np.isfinite(expected_array).all()
    ):
        raise create_mismatch_error("holds NaN or infinity", value, expected, label)
    return reshaped


def as_items(value: Any, count: int, what: str = DEFAULT_LABEL) -> Sequence[Any]:
    """Return `value` as a list of `count` items, or raise Wrong. `what` names it in feedback."""
    items = get_handler(value).convert_to_plain_value(value)
    if not isinstance(items, tuple | list) and not (isinstance(items, np.ndarray) and items.ndim):
        raise create_mismatch_error(
            f"is {describe_value(value)}, where {count} items were expected", value, MISSING, what
        )
    if len(items) != count:
        raise create_mismatch_error(
            f"has {len(items)} items, where {count} were expected", value, MISSING, what
        )
    return list(items)


def as_fields(value: Any, keys: Sequence[Any], what: str = DEFAULT_LABEL) -> Sequence[Any]:
    """Return the entries for `keys` of `value`, which is a dict, named tuple or labeled table.

    Raise Wrong if a key is missing. Extra keys are ignored. `what` names the value in feedback.
    """
    fields = get_fields(value)
    if fields is None:
        raise create_mismatch_error(
            f"is {describe_value(value)}, where a dict was expected", value, MISSING, what
        )
    if missing_keys := [key for key in keys if key not in fields]:
        raise create_mismatch_error(
            f"has no key {missing_keys[0]!r}", list(fields), list(keys), what
        )
    return [fields[key] for key in keys]


def get_fields(value: Any) -> Mapping[Any, Any] | None:
    return value if isinstance(value, Mapping) else get_handler(value).get_fields(value)


def compare_numbers(actual: Any, expected: Any, label: str, tolerance: SupportsTolerance) -> None:
    """Raise Wrong unless `actual` matches the numeric value `expected` within `tolerance`.

    NaN and infinity must be at the same indices in both, and do not scale the relative tolerance.
    """
    if _is_exact_match(actual, expected):
        return
    original_array = _convert_to_numeric_array(expected)
    assert original_array is not None
    expected_array = (
        original_array
        if original_array.dtype.kind == "c"
        else original_array.astype(float, copy=False)
    )
    actual_array = _validate_array(actual, expected_array.shape, label, expected, expected_array)
    relative_tolerance = tolerance.relative
    if original_array.dtype.kind in "fc":
        relative_tolerance = max(
            relative_tolerance,
            min(_EPSILON_MULTIPLIER * float(np.finfo(original_array.dtype).eps), 0.01),
        )
    mismatch_mask = compute_mismatch_mask(
        actual_array, expected_array, relative_tolerance, tolerance.absolute
    )
    if mismatch_mask.any():
        index = tuple(int(i) for i in np.argwhere(mismatch_mask)[0])
        is_boolean = original_array.dtype.kind == "b" and actual_array[index] in (0, 1)
        actual_element, expected_element = (
            bool(array[index]) if is_boolean else f"{array[index]:.8g}"
            for array in (actual_array, expected_array)
        )
        problem = (
            f"has {actual_element} at {list(index)}, but should have {expected_element}"
            if index
            else f"is {actual_element}, but should be {expected_element}"
        )
        raise create_mismatch_error(problem, actual, expected, label)


def _is_exact_match(actual: Any, expected: Any) -> bool:
    """Return whether `actual` and `expected` are bitwise identical arrays or equal floats.

    This is a fast path: most correct answers equal the reference's exactly.
    """
    if type(actual) is np.ndarray is type(expected):
        return (actual.shape, actual.dtype, actual.tobytes()) == (
            expected.shape,
            expected.dtype,
            expected.tobytes(),
        )
    return type(actual) is float and isinstance(expected, float) and bool(actual == expected)


def compute_mismatch_mask(
    actual: np.ndarray,
    expected: np.ndarray,
    relative_tolerance: float,
    absolute_tolerance: float,
    axis: int | None = None,
) -> np.ndarray:
    """Return a boolean mask of the elements where `actual` and `expected` (same shape) differ.

    `relative_tolerance` is scaled by the largest finite magnitude in `expected`, along `axis` if
    one is given.
    """
    finite_mask = np.isfinite(expected)
    scale = np.abs(expected).max(axis, where=finite_mask, initial=0, keepdims=True)
    with np.errstate(all="ignore"):
        match_mask = np.abs(actual - expected) <= absolute_tolerance + relative_tolerance * scale
    if not finite_mask.all():
        match_mask = match_mask | (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return np.asarray(~match_mask)


def find_first_mismatch_index(
    actual: Any, expected: Any, tolerance: SupportsTolerance
) -> int | None:
    """Return the first row index at which `actual` and `expected` (same shape) differ, or None."""
    actual, expected = (
        np.asarray(rows, float).reshape(len(rows), -1) for rows in (actual, expected)
    )
    row_mask = compute_mismatch_mask(
        actual, expected, tolerance.relative, tolerance.absolute, axis=1
    ).any(axis=1)
    return int(row_mask.argmax()) if row_mask.any() else None


def reshape_array(
    array: np.ndarray, shape: ArrayShape, actual: Any, expected: Any, label: str
) -> np.ndarray:
    """Return `array` reshaped to `shape`, or raise Wrong if the two shapes are not equivalent.

    `actual`, `expected` and `label` are used only in the exception.
    """
    if array.shape == shape:
        return array
    candidates = [array.shape]
    if len(shape) == 0 and array.size == 1:
        candidates.append(())
    elif len(shape) == 1 and array.squeeze().ndim <= 1:
        candidates.append((array.size,))
    elif len(shape) == 2 and array.size == 0:
        candidates.append((shape[0] or 0, 0))  # Any empty array can represent an empty basis.
    elif len(shape) == 2 and array.ndim == 1:
        candidates += [(array.size, 1), (1, array.size)]
    elif len(shape) == 2 and array.ndim == 3 and 1 in array.shape[1:]:
        # The array is a list of column or row vectors.
        candidates.append((array.shape[0], array.shape[1] * array.shape[2]))
    for candidate in candidates:
        if len(candidate) == len(shape) and all(
            required_size in (None, size)
            for required_size, size in zip(shape, candidate, strict=True)
        ):
            return array.reshape(candidate)
    raise create_mismatch_error(
        f"has shape {array.shape}, where {_describe_shape(shape)} was expected",
        actual,
        expected,
        label,
    )


def _describe_shape(shape: ArrayShape) -> str:
    shape_text = str(tuple("k" if size is None else size for size in shape)).replace("'", "")
    return f"shape {shape_text}" if shape else "a single number"
