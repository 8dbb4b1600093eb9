"""The TypeHandler base class, and functions that dispatch on the type of a value.

This package's `__init__` registers the handlers in TYPE_HANDLERS. Throughout the package, a `label`
parameter is the phrase that names a value in feedback, such as "item 2 of `weights`".
"""

import functools
import pprint
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar, Final, NamedTuple, Protocol

import numpy as np

DEFAULT_LABEL: Final = "the answer"
MISSING: Final[Any] = object()


class FormatLimits(NamedTuple):
    """Size limits beyond which a formatted value is truncated."""

    max_depth: int
    max_item_count: int  # Per list, dict or table.
    max_element_count: int  # Per array.
    max_character_count: int

    @property
    def nested_limits(self) -> "FormatLimits":
        return self._replace(max_depth=self.max_depth - 1)


SHORT_FORMAT, LONG_FORMAT = FormatLimits(3, 16, 60, 1500), FormatLimits(8, 300, 3000, 40_000)


class Wrong(Exception):
    """Raised by a rule to fail a case.

    `got` and `want` are the actual and expected values, if any. `what` names them in feedback.
    """

    def __init__(
        self, message: str, got: Any = MISSING, want: Any = MISSING, what: str = DEFAULT_LABEL
    ) -> None:
        super().__init__(message)
        self.got, self.want, self.what = got, want, what


class InconclusiveError(Wrong):
    """A failure that needs manual review, because the answer may be correct.

    `requirement` completes the sentence "3 students need ...".
    """

    def __init__(self, message: str, requirement: str) -> None:
        super().__init__(message)
        self.requirement = requirement


class MalformedValueError(Exception):
    """A message is not a valid encoding of a value."""


class ValueTooLargeError(Exception):
    """A value exceeds the size or nesting limit for encoding or decoding."""


class SupportsTolerance(Protocol):
    @property
    def relative(self) -> float: ...

    @property
    def absolute(self) -> float: ...


class ValueWriter(Protocol):
    is_snapshot: bool  # The bytes only detect mutation, so iterators must not be consumed.

    def encode_value(self, value: Any) -> Any:
        """Return the JSON node that represents the nested `value`."""

    def append_buffer(self, buffer: bytes, /) -> None:
        """Append `buffer` after the JSON header. The reader must read buffers in the same order."""


class ValueReader(Protocol):
    is_trusted: bool  # The message comes from an assignment's code, not from a student's.

    def decode_node(self, node: Any) -> Any: ...

    @property
    def resolve_reference(self) -> Callable[[Any], Any]:
        """Return the function that maps a RemoteReference to its target object."""

    def read_buffer(self, size: int) -> memoryview: ...

    def consume_budget(self, value_count: int) -> None:
        """Add `value_count` to the message's size, and raise ValueTooLargeError above the limit.

        Handlers call this for data that is small when encoded but expensive to decode.
        """


class TypeHandler:
    """Serializes, compares, formats and shrinks the values of one family of types.

    `decode_value` receives untrusted input, and may raise any Exception for a body that
    `encode_value` cannot produce. `compare_values` must accept any decoded value as `actual`.
    """

    tag: ClassVar[str]
    import_statement: ClassVar[str] = ""  # Required by `generate_source` output, besides NumPy.
    is_mutable: ClassVar[bool] = False
    is_array_like: ClassVar[bool] = False  # A list of such values is compared as one array.

    def handles_type(self, cls: type) -> bool:
        raise NotImplementedError

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        raise NotImplementedError

    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        raise NotImplementedError

    def compare_values(
        self, actual: Any, expected: Any, label: str, tolerance: SupportsTolerance
    ) -> None:
        """Raise Wrong unless `actual` (any type) matches `expected` (this handler's type)."""
        if type(actual) is not type(expected) or actual != expected:
            raise create_mismatch_error(
                f"should be {format_value(expected)}", actual, expected, label
            )

    def convert_to_plain_value(self, value: Any) -> Any:
        """Return `value` as an unlabeled array, list or number, or None if it has no such form."""
        return None

    def get_fields(self, value: Any) -> Mapping[Any, Any] | None:
        """Return the contents of `value` by field name or label, or None if it has neither."""
        return None

    def iter_children(self, value: Any) -> Iterable[Any]:
        return ()

    def describe_value(self, value: Any) -> str:
        """Return a phrase for the type of `value` that completes "The answer is ..."."""
        return f"of type {type(value).__name__}"

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        """Return an object whose repr displays `value` within `limits`."""
        return value

    def generate_source(self, value: Any) -> str:
        """Return a Python expression that reproduces `value` exactly."""
        return repr(value)

    def count_rows(self, value: Any) -> int:
        """Return the number of rows of `value` that may be removed to shrink a failing case."""
        return 0

    def select_rows(self, value: Any, row_indices: list[int]) -> Any:
        return value[row_indices]

    def apply_mutation(self, target: Any, value: Any) -> None:
        """Update `target` in place to match `value`, which is a mutated copy of `target`."""


TYPE_HANDLERS: list[TypeHandler] = []


@functools.lru_cache(maxsize=1024)
def _find_handler_for_class(cls: type) -> TypeHandler:
    return next(handler for handler in TYPE_HANDLERS if handler.handles_type(cls))


def get_handler(value: Any) -> TypeHandler:
    cls: Any = type(value)
    return _find_handler_for_class(cls)


def is_library_subclass(cls: type, module_prefix: str, *class_names: str) -> bool:
    """Return whether `cls` is or inherits from one of `class_names` under `module_prefix`.

    Unlike `issubclass`, this does not import the library, which may be missing or slow to import.
    """
    return any(
        base.__name__ in class_names and str(base.__module__).startswith(module_prefix)
        for base in cls.__mro__
    )


def compare_values(actual: Any, expected: Any, label: str, tolerance: SupportsTolerance) -> None:
    """Raise Wrong unless `actual` matches `expected` within `tolerance`."""
    get_handler(expected).compare_values(actual, expected, label, tolerance)


def matches_expected(actual: Any, expected: Any, tolerance: SupportsTolerance) -> bool:
    try:
        compare_values(actual, expected, DEFAULT_LABEL, tolerance)
    except Wrong:
        return False
    return True


def iter_nested_values(value: Any) -> Iterator[Any]:
    """Yield `value` and each value nested in it, depth first."""
    yield value
    for child in get_handler(value).iter_children(value):
        yield from iter_nested_values(child)


def describe_value(value: Any) -> str:
    return get_handler(value).describe_value(value)


class VerbatimText(str):
    """A string whose repr is the text itself, without quotes or escapes."""

    def __repr__(self) -> str:
        return str(self)


def truncate_value(value: Any, limits: FormatLimits) -> Any:
    return (
        value
        if isinstance(value, VerbatimText)
        else get_handler(value).truncate_value(value, limits)
    )


def format_value(value: Any, limits: FormatLimits = SHORT_FORMAT) -> str:
    with np.errstate(all="ignore"):
        text = pprint.pformat(
            truncate_value(value, limits), width=72, sort_dicts=False, compact=True
        )
    return (
        text
        if len(text) <= limits.max_character_count
        else text[: limits.max_character_count] + " …"
    )


def generate_source(value: Any) -> str:
    return (
        str(value) if isinstance(value, VerbatimText) else get_handler(value).generate_source(value)
    )


def build_nested_label(parent_label: str, child_label: str) -> str:
    return child_label if parent_label == DEFAULT_LABEL else f"{child_label} of {parent_label}"


def create_mismatch_error(problem: str, actual: Any, expected: Any, label: str) -> Wrong:
    """Return a Wrong whose message is the sentence "<Label> <problem>."."""
    return Wrong(f"{label[0].upper()}{label[1:]} {problem}.", actual, expected, label)
