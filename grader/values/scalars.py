"""Type handlers for None, numbers, strings and times, and the fallback for all other types."""

import cmath
import datetime
import math
import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from grader.values.conversion import compare_numbers
from grader.values.type_handler import (
    SHORT_FORMAT,
    FormatLimits,
    MalformedValueError,
    SupportsTolerance,
    TypeHandler,
    ValueReader,
    ValueWriter,
    VerbatimText,
    compare_values,
    create_mismatch_error,
    truncate_value,
)

_MAX_INTEGER_BITS = 4096


class NoneHandler(TypeHandler):
    tag = "none"

    def handles_type(self, cls: type) -> bool:
        return cls is type(None) or cls.__name__ in ("NAType", "NaTType")

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        return None

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        return None

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        super().compare_values(actual, None, label, tolerance)

    def describe_value(self, value: Any) -> str:
        return "None"

    def generate_source(self, value: Any) -> str:
        return "None"


class NumberHandler(TypeHandler):
    """Handles numbers, and serializes those that have no JSON representation.

    Decoding preserves the dtype of a trusted NumPy scalar, and converts an untrusted one to a
    built-in Python number.
    """

    tag, is_array_like = "number", True

    def handles_type(self, cls: type) -> bool:
        return issubclass(cls, numbers.Number | np.bool_) and cls.__name__ != "timedelta64"

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        if isinstance(value, int) and value.bit_length() <= _MAX_INTEGER_BITS:
            return hex(value)
        if isinstance(value, np.generic | complex):
            return writer.encode_value(np.asarray(value))
        return _convert_to_float(value)

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        if isinstance(body, str) and len(body) <= _MAX_INTEGER_BITS:
            return int(body, 16)
        value = np.asarray(reader.decode_node(body) if isinstance(body, dict) else float(body))
        if value.ndim or value.dtype.kind not in "biufc":
            raise MalformedValueError(f"a number has shape {value.shape} and dtype {value.dtype}")
        has_builtin_type = value.dtype.name in ("bool", "int64", "float64", "complex128")
        return value[()] if reader.is_trusted and not has_builtin_type else value.item()

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        compare_numbers(actual, expected, label, tolerance)

    def convert_to_plain_value(self, value: Any) -> Any:
        has_numpy_dtype = isinstance(value, float | complex | np.generic) or (
            isinstance(value, int) and value.bit_length() < 64
        )
        return value if has_numpy_dtype else _convert_to_float(value)

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        return value.item() if isinstance(value, np.generic) else value

    def generate_source(self, value: Any) -> str:
        if isinstance(value, np.generic):
            return f"np.{type(value).__name__}({self.generate_source(value.item())})"
        if isinstance(value, float | complex) and not cmath.isfinite(value):
            return f"{type(value).__name__}('{value}')"
        return repr(value)


def _convert_to_float(number: Any) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


class StringHandler(TypeHandler):
    tag = "bytes"  # JSON represents str natively, so only bytes need a tag.

    def handles_type(self, cls: type) -> bool:
        return issubclass(cls, str | bytes | bytearray)

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        writer.append_buffer(bytes(value))
        return len(value)

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        return bytes(reader.read_buffer(body))

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        if isinstance(actual, np.ndarray) and actual.size == 1:
            actual = actual.item()
        if not isinstance(actual, str | bytes) or actual != expected:
            raise create_mismatch_error(
                f"should be {self.truncate_value(expected, SHORT_FORMAT)!r}",
                actual,
                expected,
                label,
            )

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        return str(value)[:200] if isinstance(value, str) else bytes(value[:200])

    def generate_source(self, value: Any) -> str:
        return repr(str(value) if isinstance(value, str) else bytes(value))


class DateTimeHandler(TypeHandler):
    """Handles dates, datetimes and timedeltas from the standard library, NumPy and pandas."""

    tag, import_statement = "time", "import datetime"

    def handles_type(self, cls: type) -> bool:
        return issubclass(cls, datetime.date | datetime.timedelta | np.datetime64 | np.timedelta64)

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        value = _convert_numpy_time(value)
        if isinstance(value, datetime.timedelta):
            return value // datetime.timedelta(microseconds=1)
        return value and value.isoformat()

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        if isinstance(body, str):
            return (datetime.datetime if "T" in body else datetime.date).fromisoformat(body)
        return None if body is None else datetime.timedelta(microseconds=body)

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        def normalize_time(value: Any) -> Any:
            if type(value) is datetime.date:
                return datetime.datetime.combine(value, datetime.time())
            return _convert_numpy_time(value)

        is_time = actual is None or self.handles_type(type(actual))
        if not is_time or normalize_time(actual) != normalize_time(expected):
            raise create_mismatch_error(f"should be {expected}", actual, expected, label)

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        return VerbatimText(value)

    def generate_source(self, value: Any) -> str:
        return repr(self.decode_value(self.encode_value(value, None), None))  # type: ignore[arg-type]


def _convert_numpy_time(value: Any) -> Any:
    return (
        value.astype(f"{value.dtype.char}8[us]").item() if isinstance(value, np.generic) else value
    )


@dataclass(frozen=True)
class OpaqueValue:
    """A placeholder for an object that cannot be serialized. Only its type name is sent."""

    type_name: str


class FallbackHandler(TypeHandler):
    """Handles every remaining type, so it must be last in TYPE_HANDLERS.

    A value that NumPy can convert is serialized as an array, and any other as an OpaqueValue.
    """

    tag = "opaque"

    def handles_type(self, cls: type) -> bool:
        return True

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        if not writer.is_snapshot and (array := self.convert_to_plain_value(value)) is not None:
            return writer.encode_value(array)
        return value.type_name if isinstance(value, OpaqueValue) else type(value).__name__

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        return (
            OpaqueValue(reader.decode_node(body[:100]))
            if isinstance(body, str)
            else reader.decode_node(body)
        )

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        if (array := self.convert_to_plain_value(expected)) is None:
            raise TypeError(
                f"{label} is an object {self.describe_value(expected)}, which cannot be compared. "
                "Ask for its attributes, or for what its methods return"
            )
        compare_values(actual, array, label, tolerance)

    def convert_to_plain_value(self, value: Any) -> Any:
        try:
            array = np.asarray(value)
        except (TypeError, ValueError, LookupError):
            return None
        return None if array.dtype.kind == "O" and not array.ndim else array

    def describe_value(self, value: Any) -> str:
        return (
            f"of type {value.type_name if isinstance(value, OpaqueValue) else type(value).__name__}"
        )

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        array = self.convert_to_plain_value(value)
        type_name = self.describe_value(value).removeprefix("of type ")
        return (
            VerbatimText(f"<{type_name} object>")
            if array is None
            else truncate_value(array, limits)
        )
