"""Tests comparison and source generation for each supported type."""

import collections
import datetime
import itertools
import sys
from fractions import Fraction

import numpy as np
import pytest

from grader.assignment.rubric import Tolerance
from grader.values.conversion import extract_arrays
from grader.values.serialization import decode, encode
from grader.values.type_handler import (
    generate_source,
    get_handler,
    iter_nested_values,
    matches_expected,
)
from tests.support.processes import require_module
from tests.values.samples import LARGE_SPARSE_ARRAY, SAMPLE_VALUES, SMALL_SPARSE_ARRAY, TABLE, Fit

# Each case is (actual, expected).
MATCHING_CASES = {
    "nested list for vector": ([[1], [2]], np.array([1.0, 2])),
    "row matrix for vector": (np.array([[1, 2]]), np.array([1.0, 2])),
    "list of vector and column for matrix": (
        [np.zeros(2), np.ones((2, 1))],
        np.array([[0.0, 0], [1, 1]]),
    ),
    "1x1 matrix for float": (np.array([[3.0]]), 3.0),
    "NumPy bool for bool": (np.True_, True),
    "Fraction for float": (Fraction(1, 4), 0.25),
    "equal infinities": ([-np.inf, 1], np.array([-np.inf, 1])),
    "float32 within rounding error": (np.float32([1.000003]), np.float32([1])),
    "dict view for list": ({"a": 1}.values(), [1]),
    "list for str array": (["a", "b"], np.array(["a", "b"])),
    "str array for list": (np.array(["a", "b"]), ["a", "b"]),
    "tuple for named tuple": ((np.ones(2), 3), Fit(np.ones(2), 3)),
    "reordered named tuple fields": (
        collections.namedtuple("Other", "b w")(3, np.ones(2)),
        Fit(np.ones(2), 3),
    ),
    "list for set": ([2, 1], {1, 2}),
    "nested list for set of tuples": ([[2, 1]], {(2, 1)}),
    "set element within tolerance": ({0.1 + 0.2}, {0.3}),
    "set for sorted array": ({3, 1}, np.array([1, 3])),
    "dict key within tolerance": ({0.1 + 0.2: 1}, {0.3: 1}),
    "extra str key": ({"a": 1, "more": 2}, {"a": 1}),
    "reordered rows and columns": (TABLE[["c", "b", "a"]].iloc[::-1], TABLE),
    "default index for labelled rows": (TABLE.reset_index(drop=True), TABLE),
    "labelled rows for default index": (TABLE.iloc[::-1], TABLE.iloc[::-1].reset_index(drop=True)),
    "array for DataFrame": (TABLE.to_numpy(), TABLE),
    "dict for Series": ({"r": 3, "q": 2, "p": 1}, TABLE["a"]),
    "DataFrame for array": (TABLE[["a", "b"]], TABLE[["a", "b"]].to_numpy()),
    "Series for dict": (TABLE["a"], {"p": 1, "q": 2, "r": 3}),
    "dense for sparse": (SMALL_SPARSE_ARRAY.toarray(), SMALL_SPARSE_ARRAY),
    "sparse for dense": (SMALL_SPARSE_ARRAY, SMALL_SPARSE_ARRAY.toarray()),
    "large COO for CSR": (LARGE_SPARSE_ARRAY.tocoo(), LARGE_SPARSE_ARRAY),
}
MISMATCHING_CASES = {
    "scalar broadcastable to vector": (1.0, np.array([1.0, 1])),
    "matrix for broadcastable vector": (np.ones((2, 2)), np.ones(2)),
    "matrix for flattened vector": (np.ones((2, 2)), np.ones(4)),
    "transposed shape": (np.ones((3, 2)), np.ones((2, 3))),
    "NaN for float": (float("nan"), 1.0),
    "str for float": ("1", 1.0),
    "None for False": (None, False),
    "empty list for vector": ([], np.ones(1)),
    "wrong element beside infinity": ([-np.inf, 99], np.array([-np.inf, 1])),
    "large float for infinity": ([-1e300, 1], np.array([-np.inf, 1])),
    "infinity with opposite sign": ([np.inf, 1], np.array([-np.inf, 1])),
    "zero for NaN": ([0, 1], np.array([np.nan, 1])),
    "wrong element in complex array": (np.array([1j, 2]), np.array([1j, 2.1])),
    "uint8 underflow": (np.uint8([1]) - np.uint8([2]), np.array([-1])),
    "float32 beyond rounding error": (np.float32([1.001]), np.float32([1])),
    "reordered str array": (np.array(["b", "a"]), np.array(["a", "b"])),
    "dict with wrong field for named tuple": ({"w": np.ones(2), "b": 4}, Fit(np.ones(2), 3)),
    "list with duplicate for set": ([1, 1], {1, 2}),
    "extra set element": ({1, 2, 3}, {1, 2}),
    "str key for float key": ({"1.5": 1}, {1.5: 1}),
    "extra int key": ({1: 1, 2: 2}, {1: 1}),
    "swapped column labels": (TABLE.set_axis(["b", "a", "c"], axis=1), TABLE),
    "swapped row labels": (TABLE.set_axis(["q", "p", "r"]), TABLE),
    "extra column": (TABLE.assign(d=0), TABLE),
    "missing row": (TABLE.iloc[:2], TABLE),
    "str for missing cell": (TABLE.fillna("y"), TABLE),
    "reordered rows with default index": (
        TABLE.reset_index(drop=True),
        TABLE.iloc[::-1].reset_index(drop=True),
    ),
    "transposed sparse array": (SMALL_SPARSE_ARRAY.T, SMALL_SPARSE_ARRAY),
    "scaled large sparse array": (2 * LARGE_SPARSE_ARRAY, LARGE_SPARSE_ARRAY),
}


def matches_after_round_trip(actual, expected):
    """Return whether `actual` matches `expected` once it is decoded as a student's answer."""
    return matches_expected(decode(encode(actual)), expected, Tolerance())


def list_sorted_numbers(value):
    return sorted(np.concatenate([[], *map(np.ravel, extract_arrays(value))]))


@pytest.mark.parametrize(("actual", "expected"), MATCHING_CASES.values(), ids=MATCHING_CASES)
def test_equivalent_representation_matches_the_expected_value(actual, expected):
    assert matches_after_round_trip(actual, expected) is True


@pytest.mark.parametrize(("actual", "expected"), MISMATCHING_CASES.values(), ids=MISMATCHING_CASES)
def test_value_with_different_shape_labels_or_elements_does_not_match(actual, expected):
    assert matches_after_round_trip(actual, expected) is False


def test_distinct_samples_match_only_if_they_contain_equal_numbers():
    """Compare every pair of sample types. No comparison may raise an exception."""
    for actual, expected in itertools.product(SAMPLE_VALUES.values(), repeat=2):
        if matches_after_round_trip(actual, expected) and actual is not expected:
            assert list_sorted_numbers(actual) == list_sorted_numbers(expected)


@pytest.mark.parametrize("value", SAMPLE_VALUES.values(), ids=SAMPLE_VALUES)
def test_generated_source_evaluates_to_an_equal_value_with_the_same_dtype(value):
    namespace = {"np": np, "datetime": datetime}
    for nested_value in iter_nested_values(value):
        exec(get_handler(nested_value).import_statement, namespace)
    evaluated_value = eval(generate_source(value), namespace)
    assert matches_expected(evaluated_value, value, Tolerance(relative=0, absolute=0))
    assert str(getattr(evaluated_value, "dtype", "")) == str(getattr(value, "dtype", ""))


@pytest.mark.skipif(sys.version_info >= (3, 15), reason="cvxopt has no wheel for this Python")
@pytest.mark.parametrize("columns", [[1.0, 2], [[1.0, 3], [2, 4]]], ids=["vector", "matrix"])
def test_cvxopt_matrix_matches_the_equivalent_array(columns):
    matrix = require_module("cvxopt").matrix(columns)
    assert matches_after_round_trip(matrix, np.array(columns).T) is True


@pytest.mark.slow
def test_tensor_keeps_its_gradient_and_matches_equivalent_arrays():
    torch = require_module("torch")
    weights = torch.tensor([1.0, 2], requires_grad=True)
    loss = (weights**2).sum()
    loss.backward()
    decoded_weights = decode(encode(weights), is_trusted=True)
    assert (decoded_weights.dtype, decoded_weights.requires_grad) == (torch.float32, True)
    assert (decoded_weights.tolist(), decoded_weights.grad.tolist()) == ([1, 2], [2, 4])
    assert eval(generate_source(weights), {"np": np, "torch": torch}).grad.tolist() == [2, 4]
    for actual, expected in (
        (loss, 5.0),
        ([loss, loss], np.array([5, 5])),
        (np.array([1, 2]), weights),
        (weights.bfloat16(), weights),
    ):
        assert matches_after_round_trip(actual, expected)
    assert not matches_after_round_trip(2 * weights, weights)
