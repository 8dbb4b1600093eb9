"""Feedback charts, which an assignment's code generates from the student's answers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

_MAX_POINT_COUNT = 400
_MAX_COORDINATE_MAGNITUDE = 1e100  # Prevents overflow in rounding and in coordinate differences.


class ChartSeries(BaseModel):
    label: str
    x: list[float]
    y: list[float]
    style: Literal["line", "dashed", "dots"] = "line"


class Chart(BaseModel):
    title: str
    x_label: str
    y_label: str
    series: list[ChartSeries]
    caption: str = ""
    log_x: bool = False
    log_y: bool = False
    frame_on_dots: bool = False  # Fit the axis limits to the "dots" series, and clip lines.


@dataclass(frozen=True)
class ChartGenerator:
    part_id: str
    generate_charts: Callable[..., Iterable[Chart]]


def picture(part: str) -> Callable[[Callable[..., Iterable[Chart]]], ChartGenerator]:
    """Return a decorator that adds the charts that a function yields to the feedback for `part`.

    The function receives whichever of `student`, `rng`, `oracle` and `data` it declares as
    parameters. `student.ridge(...)` calls the student's function. If the call fails, the chart is
    omitted.
    """
    return lambda generate_charts: ChartGenerator(part, generate_charts)


def series(
    label: str, x: Any, y: Any, style: Literal["line", "dashed", "dots"] = "line"
) -> ChartSeries:
    """Return a series of the finite points (`x`, `y`), subsampled and rounded to 4 digits."""
    points = np.column_stack([np.ravel(x), np.ravel(y)]).astype(float)
    points = points[(np.abs(points) < _MAX_COORDINATE_MAGNITUDE).all(axis=1)]
    points = points[:: len(points) // _MAX_POINT_COUNT + 1]
    xs, ys = ([float(f"{value:.4g}") for value in column] for column in points.T.tolist())
    return ChartSeries(label=label, x=xs, y=ys, style=style)
