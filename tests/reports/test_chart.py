"""Tests the axis ticks and the line overlap that `compute_chart_layout` computes."""

import numpy as np
import pytest

from grader.assignment.charts import Chart, series
from grader.reports.chart import compute_chart_layout

Y_RANGES = {
    "small integers": (0, 3, False),
    "narrow range at a large offset": (1e5, 1.0001e5, False),
    "tiny range around zero": (-3e-9, 2e-9, False),
    "log scale over many decades": (1e-17, 9, True),
    "log scale within one decade": (2.1, 2.9, True),
}


@pytest.mark.parametrize(("min_y", "max_y", "is_log"), Y_RANGES.values(), ids=Y_RANGES)
def test_layout_has_distinct_tick_labels_and_widens_an_overlapped_line(min_y, max_y, is_log):
    x, y = np.arange(4), np.linspace(min_y, max_y, 4)
    lines = [series("yours", x, y), series("other", x, y[::-1]), series("right", x, y, "dashed")]
    layout = compute_chart_layout(
        Chart(title="", x_label="", y_label="", series=lines, log_y=is_log)
    )
    y_labels = [label for _, label in layout.y_ticks]
    assert 2 <= len(y_labels) == len(set(y_labels))
    assert "e" not in "".join(y_labels)
    assert [label for _, label in layout.x_ticks] == ["0", "1", "2", "3"]
    assert layout.overlap_depths[0] > layout.overlap_depths[2]
