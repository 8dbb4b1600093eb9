"""Tests that values survive encoding and decoding, and that malformed messages are rejected."""

import json
import math
import numbers

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as numpy_strategies

from grader.assignment.rubric import Tolerance
from grader.values.conversion import extract_arrays
from grader.values.inputs import RemoteReference
from grader.values.scalars import OpaqueValue
from grader.values.serialization import decode, encode
from grader.values.type_handler import (
    TYPE_HANDLERS,
    MalformedValueError,
    ValueTooLargeError,
    format_value,
    matches_expected,
)
from tests.values.samples import SAMPLE_VALUES

DETERMINISTIC_SETTINGS = settings(derandomize=True, database=None, deadline=None, max_examples=200)
SAMPLE_STRATEGY = st.sampled_from(list(SAMPLE_VALUES.values()))
SCALAR_STRATEGY = st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats() | st.text()
ARRAY_STRATEGY = numpy_strategies.arrays(
    st.sampled_from([bool, np.int64, np.uint8, float]),
    numpy_strategies.array_shapes(min_dims=0, min_side=0),
)
PLAIN_VALUE_STRATEGY = st.recursive(
    SCALAR_STRATEGY | ARRAY_STRATEGY | st.binary(),
    lambda child: st.lists(child) | st.tuples(child, child) | st.dictionaries(st.text(), child),
    max_leaves=8,
)
TAG_STRATEGY = st.sampled_from(
    [*(handler.tag for handler in TYPE_HANDLERS), "objects", "<f8", "|b1", "<U1", "O"]
)
HEADER_NODE_STRATEGY = st.recursive(
    SCALAR_STRATEGY | TAG_STRATEGY | st.integers(-2, 4) | st.integers(),
    lambda child: st.lists(child) | st.dictionaries(TAG_STRATEGY, child, max_size=2),
    max_leaves=12,
)


def assert_identical(actual, expected):
    """Assert equal types, dtypes, shapes and elements, recursively and without grader.values."""
    if hasattr(expected, "_fields"):  # Decoding a named tuple creates a new class.
        assert type(actual).__name__ == type(expected).__name__
        assert actual._fields == expected._fields
    else:
        assert type(actual) is type(expected)
    if isinstance(expected, pd.DataFrame):
        pd.testing.assert_frame_equal(actual, expected, check_exact=True)
    elif isinstance(expected, pd.Series):
        pd.testing.assert_series_equal(actual, expected, check_exact=True)
    elif scipy.sparse.issparse(expected):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert (actual.tocsr() != expected.tocsr()).nnz == 0
    elif isinstance(expected, np.ndarray):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype == object:
            assert_identical(actual.tolist(), expected.tolist())
        else:
            np.testing.assert_array_equal(actual, expected)
    elif isinstance(expected, dict):
        assert_identical(list(actual.items()), list(expected.items()))
    elif isinstance(expected, set | frozenset):
        assert_identical(sorted(actual, key=repr), sorted(expected, key=repr))
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_identical(actual_item, expected_item)
    else:
        np.testing.assert_equal(actual, expected)


def is_identical(actual, expected):
    try:
        assert_identical(actual, expected)
    except AssertionError:
        return False
    return True


def list_scalars(value):
    """Return the scalars nested in `value`, excluding dict keys and table labels."""
    if scipy.sparse.issparse(value):
        value = [0, *value.tocoo().data]
    elif isinstance(value, pd.DataFrame):
        value = [column for _, column in value.items()]
    elif isinstance(value, dict):
        value = list(value.values())
    elif hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | set | frozenset):
        return [scalar for item in value for scalar in list_scalars(item)]
    return [value]


def is_missing_scalar(actual, expected):
    """Return whether `actual` lacks a string or a finite real number that `expected` contains.

    Numbers may differ by 1% of the largest expected magnitude, which is the widest tolerance.
    """
    actual_scalars, expected_scalars = list_scalars(actual), list_scalars(expected)
    actual_strings, expected_strings = (
        {scalar for scalar in scalars if isinstance(scalar, str)}
        for scalars in (actual_scalars, expected_scalars)
    )
    actual_numbers = [
        scalar.real for scalar in actual_scalars if isinstance(scalar, numbers.Complex)
    ]
    expected_numbers = [
        scalar
        for scalar in expected_scalars
        if isinstance(scalar, numbers.Real) and math.isfinite(scalar)
    ]
    max_difference = 0.01 * max([1, *map(abs, expected_numbers)])
    return not expected_strings <= actual_strings or not all(
        any(abs(actual_number - number) <= max_difference for actual_number in actual_numbers)
        for number in expected_numbers
    )


def build_message(header, buffer=b""):
    """Return a message with `header`, which is either a JSON node or its encoded bytes."""
    header_bytes = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(header_bytes).to_bytes(4) + header_bytes + buffer


def assert_rejected_or_usable(message, expected):
    """Assert that `decode` rejects `message`, or returns a value that the judge can process.

    That value must match `expected` if the two are identical, and must not match if it lacks a
    scalar of `expected`. test_type_handler.py covers equal scalars in different containers.
    """
    with np.errstate(all="ignore"):
        try:
            actual = decode(message)
        except MalformedValueError, ValueTooLargeError:
            return
        assert matches_expected(actual, np.array([1.25, -7.5]), Tolerance()) is False
        is_match = matches_expected(actual, expected, Tolerance())
        if is_identical(actual, expected):
            assert is_match is True
        elif is_missing_scalar(actual, expected):
            assert is_match is False
        assert len(format_value(actual).encode()) < 10_000
        assert all(array.dtype == float for array in extract_arrays(actual))


@pytest.mark.parametrize("value", SAMPLE_VALUES.values(), ids=SAMPLE_VALUES)
def test_trusted_round_trip_preserves_type_dtype_shape_and_elements(value):
    assert_identical(decode(encode(value), is_trusted=True), value)


@pytest.mark.parametrize("value", SAMPLE_VALUES.values(), ids=SAMPLE_VALUES)
def test_untrusted_round_trip_matches_the_original_and_has_a_short_format(value):
    decoded_value = decode(encode(value))
    assert matches_expected(decoded_value, value, Tolerance())
    assert 0 < len(format_value(decoded_value)) < 2000


@DETERMINISTIC_SETTINGS
@given(PLAIN_VALUE_STRATEGY)
def test_untrusted_round_trip_preserves_plain_values(value):
    assert_identical(decode(encode(value)), value)


def test_unsupported_objects_decode_as_opaque_values():
    assert decode(encode(np.array([object(), 1]))) == [OpaqueValue("object"), 1]
    assert decode(encode(print)) == OpaqueValue("builtin_function_or_method")


def test_decoded_array_is_writeable():
    assert decode(encode(np.ones(2))).flags.writeable


@DETERMINISTIC_SETTINGS
@given(HEADER_NODE_STRATEGY, st.binary(max_size=32), SAMPLE_STRATEGY)
def test_random_header_is_rejected_or_decodes_to_a_usable_value(header, buffer, expected):
    assert_rejected_or_usable(build_message(header, buffer), expected)


@DETERMINISTIC_SETTINGS
@given(
    value=PLAIN_VALUE_STRATEGY | SAMPLE_STRATEGY,
    offset=st.integers(0, 5000),
    inserted_bytes=st.binary(max_size=4),
    deleted_byte_count=st.integers(0, 4),
)
def test_corrupted_message_is_rejected_or_decodes_to_a_usable_value(
    value, offset, inserted_bytes, deleted_byte_count
):
    message = encode(value)
    offset %= len(message)
    corrupted_message = message[:offset] + inserted_bytes + message[offset + deleted_byte_count :]
    assert_rejected_or_usable(corrupted_message, value)


def iter_child_slots(node):
    """Yield (container, key) for each descendant of the JSON `node`."""
    if isinstance(node, list | dict):
        for key in range(len(node)) if isinstance(node, list) else node:
            yield node, key
            yield from iter_child_slots(node[key])


@settings(DETERMINISTIC_SETTINGS, max_examples=600)
@given(SAMPLE_STRATEGY, st.data())
def test_message_with_one_replaced_header_node_is_rejected_or_decodes_to_a_usable_value(
    value, data_source
):
    message = encode(value)
    header_end = 4 + int.from_bytes(message[:4])
    root_container = [json.loads(message[4:header_end])]
    slot_strategy = st.sampled_from(list(iter_child_slots(root_container)))
    target_container, target_key = data_source.draw(slot_strategy)
    source_container, source_key = data_source.draw(slot_strategy)
    copied_node = json.loads(json.dumps(source_container[source_key]))
    target_container[target_key] = data_source.draw(HEADER_NODE_STRATEGY | st.just(copied_node))
    assert_rejected_or_usable(build_message(root_container[0], message[header_end:]), value)


SPARSE_2X2_HEADER = {
    "sparse": ["csr_array", [2, 2], *({"array": [dtype, 1]} for dtype in ("<f8", "<i8", "<i8"))]
}
INVALID_MESSAGES = {
    "object dtype": build_message({"array": ["O", 1]}, b"12345678"),
    "array longer than its buffer": build_message({"array": ["<f8", 10**12]}),
    "empty array with an oversized axis": build_message({"array": ["<f8", 10**12, 0]}),
    "negative axis length": build_message({"array": ["<f8", -1]}),
    "zero-width str dtype": build_message({"array": ["<U0", 10**12]}),
    "negative byte count": build_message({"bytes": -1}),
    "nesting depth of 100000": build_message(b"[" * 100_000 + b"]" * 100_000),
    "nesting depth of 40": build_message(b"[" * 40 + b"]" * 40),
    "too many list items": build_message([0] * 400_000),
    "integer with 10000 digits": build_message(b"9" * 10_000),
    "trailing bytes": build_message(1, b"left over"),
    "sparse index out of range": build_message(SPARSE_2X2_HEADER, np.array([9, 9, 9]).tobytes()),
    "too many sparse rows": encode(scipy.sparse.coo_array((10**12, 2))),
    "set with hash collisions": build_message(
        {"set": [False, *({"number": hex(factor * (2**61 - 1))} for factor in range(9, 999))]}
    ),
    "too many named tuple classes": build_message(
        [{"named": [f"T{index}", [], []]} for index in range(5000)]
    ),
    "remote reference": encode(RemoteReference(False, 0), lambda value: value),
    "random generator": encode(np.random.default_rng(0), lambda value: value),
}


@pytest.mark.parametrize("message", INVALID_MESSAGES.values(), ids=INVALID_MESSAGES)
def test_untrusted_decode_rejects_a_malformed_or_oversized_message(message):
    with pytest.raises((MalformedValueError, ValueTooLargeError)):
        decode(message)
