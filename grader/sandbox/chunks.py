"""Chunked framing, which lets successive runners share a container's standard input and output.

In each direction, data is sent in length-prefixed chunks, and an empty chunk terminates one
runner's stream. Only the judge and the container's init process write chunk headers, so a runner
cannot forge a terminator.

    judge:      the launch request, the runner's input ..., an empty chunk
    container:  the runner's output ..., an empty chunk, the exit report
"""

import mmap
import os

_MAX_CHUNK_BYTES = 1 << 16


def encode_header(size: int) -> bytes:
    return size.to_bytes(4)


def read_chunk_size(descriptor: int) -> int:
    return int.from_bytes(read_exact_bytes(descriptor, 4))


def read_exact_bytes(descriptor: int, size: int) -> bytes:
    """Read `size` bytes from `descriptor`. Raise EOFError if the stream ends first."""
    data = b""
    while len(data) < size:
        if not (block := os.read(descriptor, size - len(data))):
            raise EOFError
        data += block
    return data


def write_all_bytes(descriptor: int, data: bytes | memoryview) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _allocate_buffer() -> memoryview:
    """Return a buffer for one chunk, in an anonymous mapping that is unmapped after use.

    Freed heap memory would keep its contents, which the next forked runner would inherit.
    """
    return memoryview(mmap.mmap(-1, 4 + _MAX_CHUNK_BYTES))


def encode_stream(source_descriptor: int, target_descriptor: int) -> None:
    """Copy `source_descriptor` to `target_descriptor` as chunks, until end of file."""
    buffer = _allocate_buffer()
    while size := os.readv(source_descriptor, [buffer[4:]]):
        buffer[:4] = encode_header(size)
        write_all_bytes(target_descriptor, buffer[: 4 + size])


def decode_stream(source_descriptor: int, target_descriptor: int) -> None:
    """Copy chunk payloads from `source_descriptor` to `target_descriptor`, until an empty chunk.

    If the reader of `target_descriptor` closes its end, the remaining payloads are discarded.
    """
    buffer = _allocate_buffer()
    while remaining_bytes := read_chunk_size(source_descriptor):
        while remaining_bytes:
            if not (
                size := os.readv(
                    source_descriptor, [buffer[: min(remaining_bytes, _MAX_CHUNK_BYTES)]]
                )
            ):
                raise EOFError
            remaining_bytes -= size
            try:
                write_all_bytes(target_descriptor, buffer[:size])
            except BrokenPipeError:
                continue
