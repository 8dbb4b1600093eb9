"""Tests the date formats that `parse_timestamp` accepts and rejects."""

from datetime import datetime

import pytest

from grader.gradebook.timestamps import parse_timestamp


@pytest.mark.parametrize(
    "text",
    [
        "2026-03-14 23:59",
        "2026/3/14",
        "14.03.2026 23:59",
        "3/14/2026 11:59 PM",
        "14 March 2026",
        "2026年3月14日 星期六 23:59",
    ],
)
def test_supported_date_formats_parse_to_same_datetime(text):
    assert parse_timestamp(text).time == datetime(2026, 3, 14, 23, 59)


@pytest.mark.parametrize(
    "text", ["01/02/2026", "14 March", "23:59", "March 2026", "2026-03-14 10:00 CST", "soon"]
)
def test_ambiguous_or_incomplete_timestamp_raises_value_error(text):
    with pytest.raises(ValueError, match="Write it like"):
        parse_timestamp(text)
