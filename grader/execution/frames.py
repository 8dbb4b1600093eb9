"""Message framing on a byte stream: a 4-byte marker, a 4-byte length, then the message."""

from typing import IO

from grader.values.type_handler import MalformedValueError, ValueTooLargeError

_FRAME_MARKER = b"GRDR"


def write_frame(stream: IO[bytes], message: bytes) -> None:
    stream.write(_FRAME_MARKER + len(message).to_bytes(4))
    stream.write(message)
    stream.flush()


def read_frame(stream: IO[bytes], max_bytes: int = 2**32) -> bytes:
    """Return the next message in `stream`.

    Raise ValueTooLargeError, without reading the message, if its length exceeds `max_bytes`.
    """
    if (marker := _read_exact_bytes(stream, 4)) != _FRAME_MARKER:
        raise MalformedValueError(f"the frame starts with {marker!r}, not {_FRAME_MARKER!r}")
    byte_count = int.from_bytes(_read_exact_bytes(stream, 4))
    if byte_count > max_bytes:
        raise ValueTooLargeError
    return _read_exact_bytes(stream, byte_count)


def _read_exact_bytes(stream: IO[bytes], byte_count: int) -> bytes:
    """Read `byte_count` bytes or raise EOFError. An unbuffered `stream` may need several reads."""
    chunks = []
    while byte_count:
        if not (chunk := stream.read(byte_count)):
            raise EOFError
        chunks.append(chunk)
        byte_count -= len(chunk)
    return b"".join(chunks)
