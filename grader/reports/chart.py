"""Computes the SVG layout of a chart. A plotting library would take longer than the grading."""

import math
from dataclasses import dataclass
from itertools import compress

import numpy as np

from grader.assignment.charts import Chart

_FRAME_RIGHT, _FRAME_TOP, _FRAME_BOTTOM = 378, 10, 200
_CHARACTER_WIDTH = 8.5  # the width in pixels of one character of a tick label
_SUPERSCRIPT_TABLE = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class ChartLayout:
    frame: tuple[int, int, int, int]  # left, right, top and bottom
    paths: list[str]  # the SVG path data of each series
    overlap_depths: list[int]  # the number of lines drawn over each series, which sets its width
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def compute_chart_layout(chart: Chart) -> ChartLayout:
    series_points = [
        _apply_log_scales(np.column_stack([series.x, series.y]), chart) for series in chart.series
    ]
    scatter_flags = [series.style == "dots" for series in chart.series]
    framed_series = (
        list(compress(series_points, scatter_flags)) if chart.frame_on_dots else series_points
    )
    framed_points = np.concatenate([np.empty((0, 2)), *framed_series])
    low, high = _compute_bounds(framed_points)
    ticks = []
    for axis, (is_log, max_count) in enumerate([(chart.log_x, 5), (chart.log_y, 6)]):
        if is_log:
            ticks.append(_compute_log_ticks(low[axis], high[axis], max_count))
        else:
            is_integer = not (framed_points[:, axis] % 1).any()
            ticks.append(_compute_linear_ticks(low[axis], high[axis], max_count, is_integer))
    left = round(28 + _CHARACTER_WIDTH * max((len(label) for _, label in ticks[1]), default=0))
    origin = np.array([left, _FRAME_BOTTOM])
    scale = np.array([_FRAME_RIGHT - left, _FRAME_TOP - _FRAME_BOTTOM]) / (high - low)
    series_pixels = [
        np.clip(origin + (points - low) * scale, -1e6, 1e6) for points in series_points
    ]
    x_ticks, y_ticks = (
        [
            (round(origin[axis] + (value - low[axis]) * scale[axis], 1), label)
            for value, label in axis_ticks
        ]
        for axis, axis_ticks in enumerate(ticks)
    )
    lines = [
        pixels[:0] if is_scatter else pixels
        for pixels, is_scatter in zip(series_pixels, scatter_flags, strict=True)
    ]
    return ChartLayout(
        frame=(left, _FRAME_RIGHT, _FRAME_TOP, _FRAME_BOTTOM),
        paths=list(map(_format_svg_path, series_pixels, scatter_flags)),
        overlap_depths=_compute_overlap_depths(lines),
        x_ticks=x_ticks,
        y_ticks=y_ticks,
    )


def _compute_bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the minimum and maximum corners of the bounding box of `points`, with a margin."""
    low, high = (points.min(0), points.max(0)) if len(points) else (np.zeros(2), np.ones(2))
    margin = 0.04 * np.maximum(high - low, 1e-3 * np.abs(high) + 1e-9)
    return low - margin, high + margin


def _format_svg_path(pixels: np.ndarray, is_scatter: bool) -> str:
    coordinates = [f"{x:.1f} {y:.1f}" for x, y in pixels.tolist()]
    if is_scatter or len(coordinates) == 1:
        return "".join(f"M{point}h0" for point in coordinates)
    return "M" + "L".join(coordinates) if coordinates else ""


def _compute_overlap_depths(lines: list[np.ndarray]) -> list[int]:
    """Return, for each of `lines`, the number of layers of later lines that overlap it."""
    sample_xs = np.linspace(0, _FRAME_RIGHT, 80)
    sorted_lines = (line[line[:, 0].argsort()].T for line in lines)
    sample_ys = [
        np.interp(sample_xs, x, y, np.nan, np.nan) if len(x) else sample_xs * np.nan
        for x, y in sorted_lines
    ]
    depths = [0] * len(lines)
    for lower in reversed(range(len(lines))):
        for upper in range(lower + 1, len(lines)):
            is_covered = np.abs(sample_ys[lower] - sample_ys[upper]) < 2
            if is_covered.sum() > 0.2 * np.isfinite(sample_ys[lower]).sum():
                depths[lower] = max(depths[lower], depths[upper] + 1)
    return depths


def _apply_log_scales(points: np.ndarray, chart: Chart) -> np.ndarray:
    """Apply log10 to `points` on each logarithmic axis of `chart`, dropping nonpositive points."""
    for axis, is_log in enumerate((chart.log_x, chart.log_y)):
        if is_log:
            points = points[points[:, axis] > 0]
            points[:, axis] = np.log10(points[:, axis])
    return points


def compute_tick_step(span: float, max_count: int) -> float:
    """Return a step of 1, 2 or 5 times a power of ten, of which `max_count` cover `span`."""
    power: float = 10 ** math.floor(math.log10(span / max_count))
    return next(
        factor * power for factor in (1, 2, 5, 10) if span / (factor * power) <= max_count + 1e-9
    )


def _compute_linear_ticks(
    low: float, high: float, max_count: int, is_integer: bool = False
) -> list[tuple[float, str]]:
    step = compute_tick_step(high - low, max_count)
    step = max(step, 1) if is_integer and high - low > 1 else step
    values = [k * step for k in range(math.ceil(low / step), math.floor(high / step) + 1)]
    return [(value, _format_tick_label(value)) for value in values]


def _compute_log_ticks(low: float, high: float, max_count: int) -> list[tuple[float, str]]:
    """Return the exponent and label of each tick between the exponents `low` and `high`."""
    if high - low >= 2:
        return [
            (exponent, _format_tick_label(10.0**exponent))
            for exponent, _ in _compute_linear_ticks(low, high, max_count, is_integer=True)
        ]
    values = [
        factor * 10.0**exponent
        for exponent in range(math.floor(low), math.ceil(high))
        for factor in (1, 2, 5)
        if low <= math.log10(factor) + exponent <= high
    ]
    if len(values) < 3:
        values = [value for value, _ in _compute_linear_ticks(10**low, 10**high, max_count)]
    return [(math.log10(value), _format_tick_label(value)) for value in values]


def _format_tick_label(value: float) -> str:
    if not value or 1e-3 <= abs(value) < 1e5:
        return f"{value:.6g}".replace("-", "−")
    mantissa, _, exponent = f"{value:.5e}".partition("e")
    factor = f"{float(mantissa):g}×".replace("-", "−").removeprefix("1×")
    return f"{factor}10{str(int(exponent)).translate(_SUPERSCRIPT_TABLE)}"
