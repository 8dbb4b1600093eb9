"""Tests the size limit of length-prefixed frames."""

import io

import pytest

from grader.execution.frames import read_frame
from grader.values.type_handler import ValueTooLargeError


def test_oversized_frame_is_rejected_before_its_payload_is_read():
    stream = io.BytesIO(b"GRDR\xff\xff\xff\xff" + bytes(100))
    with pytest.raises(ValueTooLargeError):
        read_frame(stream, max_bytes=1000)
    assert stream.tell() == 8
