"""Compares a program's output files: tables and summaries by value, figures by plotted data."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from grader.values.conversion import as_fields, convert_to_float_array, get_fields
from grader.values.type_handler import (
    InconclusiveError,
    SupportsTolerance,
    Wrong,
    compare_values,
    matches_expected,
)

_FIGURE_KEYS = {"lines", "points", "bars", "images"}
# A figure mismatch needs manual review, because not every way to plot the data is recognized.
_FIGURE_REVIEW_REQUIREMENT = "a look at a figure that is not drawn as expected"


def get_output_files(answer: Any, section: str = "written") -> Mapping[Any, Any]:
    """Return the parsed files in `section` of the program result `answer`, keyed by path."""
    return get_fields(as_fields(answer, [section], "what the program did")[0]) or {}


def get_output_file(answer: Any, name: str) -> Any:
    """Return the parsed file `name` from `answer`. Raise Wrong if the program did not write it."""
    if name not in (files := get_output_files(answer)):
        written_paths = ", ".join(f"`{path}`" for path in list(files)[:8]) or "nothing"
        raise Wrong(f"It does not write `{name}`. It writes {written_paths}.")
    return files[name]


@dataclass(frozen=True)
class Figure:
    """The data plotted in all axes of a figure, without colors, labels or scales."""

    name: str
    lines: Sequence[np.ndarray]  # Each has shape (n, 2).
    points: np.ndarray  # The points of all scatter plots, with shape (n, 2).
    bars: Sequence[np.ndarray]
    images: Sequence[np.ndarray]
    tolerance: SupportsTolerance

    def expect_curve(self, y: Any, what: str, x: Any = None) -> None:
        """Raise Wrong unless a line has the coordinates `y`, and `x` if given.

        A scalar `y` requires a horizontal line. `what` names the curve in feedback.
        """
        for line in *self.lines, *[self.points] * (np.ndim(y) > 0):
            expected_y = np.full(len(line), y) if np.ndim(y) == 0 else y
            if matches_expected(line[:, 1], expected_y, self.tolerance) and (
                x is None or matches_expected(line[:, 0], x, self.tolerance)
            ):
                return
        raise self._create_missing_element_error(what)

    def expect_boundary(self, weights: Any, what: str) -> None:
        """Raise Wrong unless a line satisfies `weights @ (1, x, y) == 0`.

        `what` names the boundary in feedback.
        """
        bias, slopes = weights[0], np.asarray(weights[1:])
        for line in self.lines:
            max_residual = self.tolerance.relative * (abs(bias) + np.abs(line) @ np.abs(slopes))
            if np.ptp(line, axis=0).any() and (abs(bias + line @ slopes) <= max_residual).all():
                return
        if slopes.any():  # If both slopes are zero, the equation does not define a line.
            raise self._create_missing_element_error(what)

    def assert_matches_figure(self, expected: "Figure") -> None:
        """Raise InconclusiveError unless this figure contains all data plotted in `expected`."""
        for x, y in (line.T for line in expected.lines):
            if not np.ptp(y):
                self.expect_curve(y[0], f"the level {y[0]:.4g}")
            elif np.ptp(x) or not any(self._is_vertical_line(line, x[0]) for line in self.lines):
                endpoints = f"from ({x[0]:.4g}, {y[0]:.4g}) to ({x[-1]:.4g}, {y[-1]:.4g})"
                self.expect_curve(y, f"the curve of {len(y)} points {endpoints}", x)
        if len(expected.points) and not matches_expected(
            _compute_sorted_projections(self.points),
            _compute_sorted_projections(expected.points),
            self.tolerance,
        ):
            raise self._create_missing_element_error(
                f"the right {len(expected.points)} points", "scatter plot"
            )
        for plot_type, actual_arrays, expected_arrays in (
            ("bar chart", self.bars, expected.bars),
            ("image", self.images, expected.images),
        ):
            if not all(
                any(
                    matches_expected(actual_array, expected_array, self.tolerance)
                    for actual_array in actual_arrays
                )
                for expected_array in expected_arrays
            ):
                raise self._create_missing_element_error("the right values", plot_type)

    def _is_vertical_line(self, line: np.ndarray, x: float) -> bool:
        return matches_expected(line[:, 0], np.full(len(line), x), self.tolerance)

    def _create_missing_element_error(self, label: str, plot_type: str = "line") -> Wrong:
        return InconclusiveError(
            f"No {plot_type} in `{self.name}` shows {label}.", _FIGURE_REVIEW_REQUIREMENT
        )


def _compute_sorted_projections(points: np.ndarray) -> np.ndarray:
    """Return the sorted projections of `points` onto the x axis, the y axis and an oblique axis.

    The result is independent of point order. The oblique axis captures the pairing of x with y.
    """
    ranges = np.ptp(points, axis=0) if len(points) else np.ones(2)
    y_weight = 0.618 * ranges[0] / (ranges[1] or 1)
    return np.sort(np.column_stack([points, points @ [1, y_weight]]), axis=0)


def is_figure(value: Any) -> bool:
    return isinstance(value, Mapping) and value.keys() >= _FIGURE_KEYS


def get_output_figure(answer: Any, name: str, tolerance: SupportsTolerance) -> Figure:
    if not is_figure(plot_data := get_output_file(answer, name)):
        raise InconclusiveError(
            f"`{name}` was not saved by matplotlib's `savefig` in this run.",
            _FIGURE_REVIEW_REQUIREMENT,
        )

    def convert_arrays(items: Any, are_points: bool = False) -> list[np.ndarray]:
        return [
            array
            for array in map(convert_to_float_array, items if isinstance(items, list) else [])
            if array is not None and array.size and (not are_points or array.shape[1:] == (2,))
        ]

    return Figure(
        name,
        lines=convert_arrays(plot_data["lines"], are_points=True),
        points=next(iter(convert_arrays([plot_data["points"]], are_points=True)), np.zeros((0, 2))),
        bars=convert_arrays(plot_data["bars"]),
        images=convert_arrays(plot_data["images"]),
        tolerance=tolerance,
    )


def compare_output_files(
    answer: Any, reference_answer: Any, names: Sequence[str], tolerance: SupportsTolerance
) -> None:
    """Raise Wrong unless the output files `names` match in `answer` and `reference_answer`.

    If `names` is empty, compare every file that the reference wrote. Extra files, keys and curves
    in `answer` are ignored.
    """
    for name in sorted(
        names or get_output_files(reference_answer),
        key=lambda path: is_figure(get_output_files(reference_answer)[path]),
    ):
        actual, expected = get_output_file(answer, name), get_output_files(reference_answer)[name]
        if is_figure(expected):
            get_output_figure(answer, name, tolerance).assert_matches_figure(
                get_output_figure(reference_answer, name, tolerance)
            )
        elif expected is not None:
            _compare_file_values(actual, expected, name, tolerance)


def _compare_file_values(
    actual: Any, expected: Any, name: str, tolerance: SupportsTolerance
) -> None:
    try:
        compare_values(actual, expected, f"`{name}`", tolerance)
    except Wrong as mismatch:
        actual_array, expected_array = map(convert_to_float_array, (mismatch.got, mismatch.want))
        if (
            actual_array is None
            or expected_array is None
            or not _is_rounded(actual_array, expected_array)
        ):
            raise
        raise InconclusiveError(
            f"{mismatch} It looks rounded.", "a look at numbers that were rounded"
        ) from None


def _is_rounded(actual: np.ndarray, expected: np.ndarray) -> bool:
    """Return whether `actual` is `expected` rounded to 2-8 digits, in fixed or scientific form."""
    format_specs = (f".{precision}{notation}" for precision in range(2, 9) for notation in "fe")
    return actual.size == expected.size and any(
        all(
            float(format(expected_element, format_spec)) == actual_element
            for expected_element, actual_element in zip(expected.flat, actual.flat, strict=True)
        )
        for format_spec in format_specs
    )


def has_matching_numeric_outputs(
    answer: Any, reference_answer: Any, tolerance: SupportsTolerance
) -> bool:
    """Return whether no non-figure file in both `answer` and `reference_answer` clearly differs.

    A mismatch that raises InconclusiveError, such as rounding, does not count as a difference.
    """
    if reference_answer is None:  # The reference is not run for `as_handed_in`.
        return True
    for name, expected in get_output_files(reference_answer).items():
        if name in get_output_files(answer) and not is_figure(expected):
            try:
                compare_output_files(answer, reference_answer, [name], tolerance)
            except Wrong as mismatch:
                if not isinstance(mismatch, InconclusiveError):
                    return False
    return True


def compare_submitted_outputs(answer: Any, tolerance: SupportsTolerance) -> None:
    """Raise Wrong unless the submitted output files match those that the program wrote.

    A file in another directory may come from another run or program, so a difference there raises
    InconclusiveError. Such files are ignored if one of them is a complete copy of the written file.
    """
    for name, submitted in get_output_files(answer, "handed_in").items():
        _compare_submitted_file(submitted, get_output_file(answer, name), name, tolerance)
    for name, relocated_files in get_output_files(answer, "relocated").items():
        generated, copies = get_output_file(answer, name), get_fields(relocated_files) or {}
        with contextlib.suppress(TypeError):  # `_compare_submitted_file` reports this error.
            if any(
                matches_expected(submitted, generated, tolerance) for submitted in copies.values()
            ):
                continue
        for path, submitted in copies.items():
            try:
                _compare_submitted_file(submitted, generated, path, tolerance)
            except Wrong as mismatch:
                raise InconclusiveError(
                    str(mismatch), "a look at outputs in another directory"
                ) from None


def _compare_submitted_file(
    submitted: Any, generated: Any, path: str, tolerance: SupportsTolerance
) -> None:
    """Raise Wrong unless `submitted` matches `generated` in the keys or columns that both have.

    A file from a shorter run of the program may lack some keys or columns.
    """
    if isinstance(generated, Mapping) and isinstance(submitted, Mapping):
        generated = {
            key: value for key, value in generated.items() if key in submitted
        } or generated
    try:
        compare_values(submitted, generated, f"`{path}`", tolerance)
    except Wrong as mismatch:
        raise Wrong(f"What was handed in is not what the program writes now. {mismatch}") from None
    except TypeError:  # `generated` contains an object that no parsed file can contain.
        raise Wrong(f"`{path}` cannot be compared with what was handed in.") from None
