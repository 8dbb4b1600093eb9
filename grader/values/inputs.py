"""Values that only a check can send: streams, random generators and remote references.

Decoding one from an untrusted message raises MalformedValueError, so student code cannot forge a
RemoteReference.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from grader.values.type_handler import (
    FormatLimits,
    MalformedValueError,
    TypeHandler,
    ValueReader,
    ValueWriter,
    VerbatimText,
    generate_source,
    truncate_value,
)

_MAX_STREAM_ITEM_COUNT = 10_000
_MAX_STREAM_ELEMENT_COUNT = 250_000


class _TrustedInputHandler(TypeHandler):
    def decode_value(self, body: Any, reader: ValueReader) -> Any:
        if not reader.is_trusted:
            raise MalformedValueError(f"an untrusted message contains the tag {self.tag!r}")
        return self.decode_trusted_value(body, reader)

    def decode_trusted_value(self, body: Any, reader: ValueReader) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class RemoteReference:
    """Identifies an earlier step's result in the runner, or a callback function in the judge."""

    is_callback: bool
    number: int


class RemoteReferenceHandler(_TrustedInputHandler):
    tag = "link"

    def handles_type(self, cls: type) -> bool:
        return cls is RemoteReference

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        return [value.is_callback, value.number]

    def decode_trusted_value(self, body: Any, reader: ValueReader) -> Any:
        return reader.resolve_reference(RemoteReference(*body))


@dataclass
class Stream:
    """An iterator over items generated in advance, so that every student gets the same input."""

    items: list[Any]
    is_infinite: bool
    next_index: int = field(default=0, compare=False)

    @classmethod
    def from_iterator(cls, iterator: Iterator[Any]) -> "Stream":
        """Read `iterator` into a Stream, which counts as infinite if a size limit is exceeded."""
        items, element_count = [], 0
        for item in iterator:
            components = item if isinstance(item, tuple) else [item]
            items.append(item.copy() if isinstance(item, np.ndarray) else item)
            element_count += sum(getattr(component, "nbytes", 8) // 8 for component in components)
            if len(items) > _MAX_STREAM_ITEM_COUNT or element_count > _MAX_STREAM_ELEMENT_COUNT:
                return cls(items, is_infinite=True)
        return cls(items, is_infinite=False)

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> Any:
        if self.next_index < len(self.items):
            self.next_index += 1
            return self.items[self.next_index - 1]
        if self.is_infinite:
            raise RuntimeError(
                f"this stream never ends, and {len(self.items)} items have been read"
            )
        raise StopIteration


class StreamHandler(_TrustedInputHandler):
    tag = "stream"

    def handles_type(self, cls: type) -> bool:
        return cls is Stream

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        return [value.is_infinite, writer.encode_value(value.items[value.next_index :])]

    def decode_trusted_value(self, body: Any, reader: ValueReader) -> Any:
        return Stream(reader.decode_node(body[1]), body[0])

    def iter_children(self, value: Any) -> Iterable[Any]:
        return value.items  # type: ignore[no-any-return]

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        items = [
            repr(truncate_value(item, limits.nested_limits))
            for item in itertools.islice(value.items, 8)
        ]
        suffix = ["… with no end" if value.is_infinite else f"… {len(value.items)} in all"]
        return VerbatimText(f"iter([{', '.join(items + suffix * (len(value.items) > 8))}])")

    def generate_source(self, value: Any) -> str:
        return f"iter({generate_source(value.items[:1000] if value.is_infinite else value.items)})"


class RandomGeneratorHandler(_TrustedInputHandler):
    tag = "generator"

    def handles_type(self, cls: type) -> bool:
        return issubclass(cls, np.random.Generator)

    def encode_value(self, value: Any, writer: ValueWriter) -> Any:
        return writer.encode_value(value.bit_generator.state)

    def decode_trusted_value(self, body: Any, reader: ValueReader) -> Any:
        state = reader.decode_node(body)
        generator = np.random.Generator(getattr(np.random, state["bit_generator"])())
        generator.bit_generator.state = state
        return generator

    def truncate_value(self, value: Any, limits: FormatLimits) -> Any:
        return VerbatimText("<a NumPy random generator>")

    def generate_source(self, value: Any) -> str:
        state = value.bit_generator.state
        return (
            f"np.random.Generator((lambda g: setattr(g, 'state', {generate_source(state)}) or g)"
            f"(np.random.{state['bit_generator']}()))"
        )
