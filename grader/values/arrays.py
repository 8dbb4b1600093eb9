"""Type handlers for NumPy arrays of any dtype, SciPy sparse matrices and PyTorch tensors."""

import math
import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from grader.values.conversion import compare_numbers, reshape_array
from grader.values.type_handler import (
    FormatLimits,
    MalformedValueError,
    SupportsTolerance,
    TypeHandler,
    ValueReader,
    ValueWriter,
    VerbatimText,
    build_nested_label,
    compare_values,
    create_mismatch_error,
    describe_value,
    generate_source,
    get_handler,
    is_library_subclass,
    truncate_value,
)

_DTYPE_PATTERN = re.compile(r"[<|](b1|[iu][1248]|f[248]|c(8|16)|[US][1-9]\d{0,6}|[Mm]8\[\w{1,2}\])")
_WIDEST_DTYPE_BY_KIND = {"f": np.dtype(np.float64), "c": np.dtype(np.complex128)}
_MAX_DENSE_ELEMENT_COUNT = 4_000_000


def _validate_shape(shape: Any, reader: ValueReader) -> tuple[int, ...]:
    if len(shape) > 8 or any(type(size) is not int or size < 0 for size in shape):
        raise MalformedValueError("an array shape must be at most 8 non-negative integers")
    if 0 in shape:  # An empty array has no bytes, but iteration over its other axes is unbounded.
        reader.consume_budget(math.prod(max(size, 1) for size in shape))
    return tuple(shape)


class ArrayHandler(TypeHandler):
    tag, is_mutable, is_array_like = "array", True, True

    def handles_type(self, cls: type) -> bool:
        return issubclass(cls, np.ndarray)

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        array = np.asarray(value)
        dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
        if not _DTYPE_PATTERN.fullmatch(dtype.str):
            if dtype.kind not in _WIDEST_DTYPE_BY_KIND:
                return ["objects", list(array.shape), writer.encode_value(array.ravel().tolist())]
            dtype = _WIDEST_DTYPE_BY_KIND[dtype.kind]
        writer.append_buffer(array.astype(dtype, copy=False).tobytes())
        return [dtype.str, *array.shape]

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        if body[0] == "objects":
            items, shape = reader.decode_node(body[2]), _validate_shape(body[1], reader)
            array = np.fromiter(items, object, len(items)).reshape(shape)
            return array if reader.is_trusted else array.tolist()
        if not _DTYPE_PATTERN.fullmatch(body[0]):
            raise MalformedValueError(f"an array has the unsupported dtype {body[0][:40]!r}")
        dtype, shape = np.dtype(body[0]), _validate_shape(body[1:], reader)
        array = np.frombuffer(reader.read_buffer(math.prod(shape) * dtype.itemsize), dtype).copy()
        if dtype.kind == "U":  # Surrogates and out-of-range code points cannot be encoded as UTF-8.
            codes = array.view(np.uint32)
            codes[(codes > 0x10FFFF) | ((codes >= 0xD800) & (codes < 0xE000))] = ord("?")
        return array.reshape(shape)

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        if expected.dtype.kind in "biufc":
            compare_numbers(actual, expected, label, tolerance)
            return
        actual_array = get_handler(actual).convert_to_plain_value(actual)
        if not isinstance(actual_array, np.ndarray) or expected.dtype.kind == "O":
            if expected.dtype.kind in "Mm":  # `tolist` converts nanosecond times to integers.
                expected = expected.astype(f"{expected.dtype.char}8[us]")
            compare_values(actual, expected.tolist(), label, tolerance)
            return
        actual_array = reshape_array(actual_array, expected.shape, actual, expected, label)
        for index in np.ndindex(expected.shape):
            compare_values(
                actual_array[index],
                expected[index],
                build_nested_label(label, f"entry {list(index)}"),
                tolerance,
            )

    def convert_to_plain_value(self, value: Any) -> Any:
        return value.tolist() if value.dtype.kind == "O" else np.asarray(value)

    def iter_children(self, value: Any) -> Iterable[Any]:
        return value.ravel().tolist() if value.dtype.kind == "O" else ()

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        value = np.asarray(value)
        if value.ndim > max(limits.max_depth, 3):
            return VerbatimText(f"<array of shape {value.shape}>")
        if value.dtype.kind == "O":
            return truncate_value(value.tolist(), limits)
        if value.dtype.kind in "US" and value.itemsize > 240:
            value = value.astype(f"{value.dtype.kind}60")
        text = np.array2string(
            value, 72, 6, separator=", ", threshold=limits.max_element_count, edgeitems=3
        )
        notes = [f"shape {value.shape}"] * (value.size > 60 or not value.size)
        notes += [value.dtype.name] * (value.dtype.kind in "iuf" and value.itemsize < 8)
        return VerbatimText(f"{text}  # {', '.join(notes)}" if notes else text)

    def generate_source(self, value: Any) -> str:
        is_dtype_inferred = value.size and (
            value.dtype.name in ("float64", "int64", "bool") or value.dtype.kind == "U"
        )
        dtype_argument = "" if is_dtype_inferred else f", dtype={str(value.dtype)!r}"
        items = value.astype(str) if value.dtype.kind == "M" else value
        return (
            f"np.array({generate_source(items.tolist())}{dtype_argument})"
            if value.size
            else f"np.zeros({value.shape}{dtype_argument})"
        )

    def count_rows(self, value: Any) -> int:
        return len(value) if value.ndim else 0

    def apply_mutation(self, target: Any, value: Any) -> None:
        if target.shape == np.shape(value) and target.flags.writeable:
            target[...] = value


class SparseMatrixHandler(TypeHandler):
    """Handles SciPy sparse matrices. Comparison is by element, whatever the storage format."""

    tag, import_statement, is_mutable = "sparse", "import scipy.sparse", True

    def handles_type(self, cls: type) -> bool:
        return is_library_subclass(cls, "scipy.sparse", "_spbase")

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        coo_matrix = value.tocoo()
        arrays = [writer.encode_value(array) for array in (coo_matrix.data, *coo_matrix.coords)]
        return [self._get_class_name(value), list(map(int, value.shape)), *arrays]

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        import scipy.sparse

        class_name, shape, (elements, *coordinates) = (
            body[0],
            _validate_shape(body[1], reader),
            map(reader.decode_node, body[2:]),
        )
        if len(shape) not in (1, 2) or elements.dtype.kind not in "biufc":
            raise MalformedValueError("a sparse matrix must be numeric and have 1 or 2 dimensions")
        reader.consume_budget(shape[0] // 50)  # Empty rows use memory too.
        # The constructor validates the coordinates.
        coo_matrix = scipy.sparse.coo_array((elements, tuple(coordinates)), shape)
        if not reader.is_trusted:  # Formats other than CSR can be forced to use excessive memory.
            class_name = "csr_matrix" if class_name.endswith("matrix") else "csr_array"
        return getattr(scipy.sparse, class_name)(coo_matrix)

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        if (dense_array := self.convert_to_plain_value(expected)) is not None:
            compare_numbers(actual, dense_array, label, tolerance)
            return
        if get_handler(actual) is not self or actual.shape != expected.shape:
            raise create_mismatch_error(
                f"is {describe_value(actual)}, where {self.describe_value(expected)} was expected",
                actual,
                expected,
                label,
            )
        difference = (actual.tocsr().astype(complex) - expected.tocsr().astype(complex)).tocoo()
        max_difference = tolerance.absolute + tolerance.relative * np.abs(
            expected.tocoo().data
        ).max(initial=0)
        if (mismatch_mask := ~(np.abs(difference.data) <= max_difference)).any():
            index = [int(axis[mismatch_mask.argmax()]) for axis in difference.coords]
            raise create_mismatch_error(f"has the wrong entry at {index}", actual, expected, label)

    def convert_to_plain_value(self, value: Any) -> Any:
        return value.toarray() if math.prod(value.shape) <= _MAX_DENSE_ELEMENT_COUNT else None

    def iter_children(self, value: Any) -> Iterable[Any]:
        return [value.tocoo().data]

    def describe_value(self, value: Any) -> str:
        return f"a sparse matrix of shape {value.shape}"

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        if math.prod(value.shape) > limits.max_element_count:
            return VerbatimText(
                f"<{self._get_class_name(value)} of shape {value.shape}, with {value.nnz} entries>"
            )
        return VerbatimText(
            f"{self._get_class_name(value)}(\n{truncate_value(value.toarray(), limits)}\n)"
        )

    def generate_source(self, value: Any) -> str:
        coo_matrix = value.tocoo()
        arguments = f"{generate_source((coo_matrix.data, coo_matrix.coords))}, {value.shape}"
        return f"scipy.sparse.{self._get_class_name(value)}(scipy.sparse.coo_array({arguments}))"

    def _get_class_name(self, value: Any) -> str:
        suffix = "matrix" if is_library_subclass(type(value), "scipy", "spmatrix") else "array"
        return f"{value.format}_{suffix}"


class TensorHandler(TypeHandler):
    """Handles PyTorch tensors, serializing `grad` and `requires_grad` but not the autograd graph.

    An untrusted tensor is decoded as a NumPy array unless the assignment has imported PyTorch.
    """

    tag, import_statement, is_mutable, is_array_like = "tensor", "import torch", True, True

    def handles_type(self, cls: type) -> bool:
        return is_library_subclass(cls, "torch", "Tensor")

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        gradient = self._get_gradient(value)
        arrays = map(
            writer.encode_value,
            [
                self.convert_to_plain_value(value),
                None if gradient is None else self.convert_to_plain_value(gradient),
            ],
        )
        return [value.requires_grad, *arrays]

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        array, gradient = map(reader.decode_node, body[1:])
        if array.dtype.kind not in "biufc":
            raise MalformedValueError(f"a tensor has the non-numeric dtype {array.dtype}")
        if not reader.is_trusted and "torch" not in sys.modules:
            return array
        import torch

        tensor = torch.from_numpy(array).requires_grad_(bool(body[0]))
        tensor.grad = None if gradient is None else torch.from_numpy(gradient)
        return tensor

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        compare_numbers(actual, expected, label, tolerance)

    def convert_to_plain_value(self, value: Any) -> Any:
        value = value.detach().to_dense()
        return (value.float() if str(value.dtype) == "torch.bfloat16" else value).numpy(force=True)

    def iter_children(self, value: Any) -> Iterable[Any]:
        return [self.convert_to_plain_value(value)]

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        text, separator, note = str(
            truncate_value(self.convert_to_plain_value(value), limits)
        ).partition("  # ")
        return VerbatimText(f"tensor({text.replace(chr(10), chr(10) + ' ' * 7)}){separator}{note}")

    def generate_source(self, value: Any) -> str:
        source = (
            f"torch.tensor({generate_source(self.convert_to_plain_value(value))}, "
            f"requires_grad={value.requires_grad})"
        )
        if (gradient := self._get_gradient(value)) is None:
            return source
        return f"(lambda t: setattr(t, 'grad', {generate_source(gradient)}) or t)({source})"

    def apply_mutation(self, target: Any, value: Any) -> None:
        if target.shape == value.shape:
            target.detach().copy_(
                target.new_tensor(get_handler(value).convert_to_plain_value(value))
            )

    def _get_gradient(self, value: Any) -> Any:
        return value.grad if value.is_leaf or value.retains_grad else None
