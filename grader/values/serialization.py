"""Encodes values as bytes and decodes them, without pickle.

A message is a 4-byte length, a JSON header of that length, and the raw array buffers in order.
JSON scalars and lists are encoded directly. Any other value is an object whose only key is the tag
of its TypeHandler.
"""

import functools
import json
from collections.abc import Callable
from typing import Any

import numpy as np

from grader.values.inputs import RemoteReference, Stream
from grader.values.scalars import OpaqueValue
from grader.values.type_handler import (
    TYPE_HANDLERS,
    MalformedValueError,
    TypeHandler,
    ValueTooLargeError,
    get_handler,
)

MAX_NESTING_DEPTH = 32
MAX_VALUE_COUNT = 300_000
_JSON_NATIVE_TYPES = {type(None), bool, float, str}
_JSON_ENCODER = json.JSONEncoder(separators=(",", ":"), check_circular=False)
SubstitutionFunction = Callable[[Any], Any]


def encode(
    value: object, substitute: SubstitutionFunction | None = None, is_snapshot: bool = False
) -> bytes:
    """Serialize `value` to a message.

    For a check's inputs, `substitute` replaces unserializable objects with RemoteReferences.
    With `is_snapshot`, the message is valid only for detecting mutation of `value`.
    """
    writer = _ValueEncoder(substitute, is_snapshot)
    header = _JSON_ENCODER.encode(writer.encode_value(value)).encode()
    return b"".join([len(header).to_bytes(4), header, *writer.buffers])


def decode(
    message: bytes,
    is_trusted: bool = False,
    resolve_reference: Callable[[RemoteReference], Any] = lambda reference: reference,
) -> Any:
    """Deserialize `message`, mapping each RemoteReference through `resolve_reference`.

    Unless `is_trusted`, the result is plain data, and the only exceptions are MalformedValueError
    and ValueTooLargeError.
    """
    header_end = 4 + int.from_bytes(message[:4])
    header = message[4:header_end]
    # Count the nodes before parsing, because parsed JSON can use many times its size in memory.
    if (
        len(header) > MAX_VALUE_COUNT
        and sum(map(header.count, (b",", b"[", b"{"))) > 10 * MAX_VALUE_COUNT
    ):
        raise ValueTooLargeError
    reader = _ValueDecoder(memoryview(message)[header_end:], is_trusted, resolve_reference)
    try:
        value = reader.decode_node(json.loads(header.decode()))
    except (ValueTooLargeError, MalformedValueError):
        raise
    except Exception as error:  # Each library raises different exceptions for malformed input.
        if is_trusted:
            raise
        raise MalformedValueError(type(error).__name__) from None
    if header_end > len(message) or reader.remaining_bytes:
        raise MalformedValueError(f"the message length {len(message)} does not match its header")
    return value


@functools.cache
def _get_handler_by_tag(tag: str) -> TypeHandler:
    return {handler.tag: handler for handler in TYPE_HANDLERS}[tag]


class _SerializationBudget:
    value_count = depth = 0

    def consume_budget(self, value_count: int) -> None:
        self.value_count += value_count
        if self.value_count > MAX_VALUE_COUNT or self.depth > MAX_NESTING_DEPTH:
            raise ValueTooLargeError


class _ValueEncoder(_SerializationBudget):
    def __init__(self, substitute: SubstitutionFunction | None, is_snapshot: bool) -> None:
        self.buffers: list[bytes] = []
        self._substitute, self.is_snapshot = substitute, is_snapshot

    def append_buffer(self, buffer: bytes) -> None:
        self.buffers.append(buffer)

    def encode_value(self, value: Any) -> Any:
        self.consume_budget(1)
        if type(value) in _JSON_NATIVE_TYPES or (type(value) is int and value.bit_length() < 64):
            return value
        if self._substitute:
            value = self._substitute(value)
        elif isinstance(value, Stream) and not self.is_snapshot:
            value = value.items[value.next_index :]
        elif isinstance(value, Stream | np.random.Generator | RemoteReference):
            # Student code can return these inputs, but an untrusted message must not contain them.
            value = OpaqueValue(type(value).__name__)
        if isinstance(value, np.bool_ | np.int64):
            return value.item()
        if isinstance(value, str | float) or (isinstance(value, int) and value.bit_length() < 64):
            return value
        handler = get_handler(value)
        self.depth += 1
        body = handler.encode_value(value, self)
        self.depth -= 1
        return body if handler.tag in ("list", "none") else {handler.tag: body}


class _ValueDecoder(_SerializationBudget):
    def __init__(
        self,
        buffers: memoryview,
        is_trusted: bool,
        resolve_reference: Callable[[RemoteReference], Any],
    ) -> None:
        self.remaining_bytes, self.is_trusted = buffers, is_trusted
        self.resolve_reference = resolve_reference

    def decode_node(self, node: Any) -> Any:
        self.consume_budget(1)
        node_type = type(node)
        if node_type is list:
            tag, body = "list", node
        elif node_type is dict:
            [(tag, body)] = node.items()
        elif node_type is int and node.bit_length() >= 64:
            raise MalformedValueError(f"a JSON integer has {node.bit_length()} bits, more than 63")
        else:  # Replace lone surrogates, which cannot be stored as UTF-8.
            return node.encode(errors="replace").decode() if node_type is str else node
        self.depth += 1
        value = _get_handler_by_tag(tag).decode_value(body, self)
        self.depth -= 1
        return value

    def read_buffer(self, size: int) -> memoryview:
        if not 0 <= size <= len(self.remaining_bytes):
            raise MalformedValueError(
                f"a buffer size is outside the {len(self.remaining_bytes)} remaining bytes"
            )
        buffer, self.remaining_bytes = self.remaining_bytes[:size], self.remaining_bytes[size:]
        return buffer
