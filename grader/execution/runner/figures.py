"""Records the plotted data of each matplotlib figure when the figure is saved or shown."""

from __future__ import annotations

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

# matplotlib is slow to import, so each function that needs it imports it locally.
if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_IMAGE_PIXELS_PER_SIDE = 1400
_MAX_RENDERED_FIGURE_COUNT = 40


class FigureCollector:
    """Collects the data of matplotlib figures, and renders them as PNG if `should_render` is set.

    Rendering takes longer than the rest of grading, so it is requested only for a marker.
    """

    def __init__(self, should_render: bool) -> None:
        from matplotlib.figure import Figure

        self.plot_by_path: dict[Path, dict[str, Any]] = {}
        self.plots: list[dict[str, Any]] = []
        self._should_render, self._original_savefig = should_render, Figure.savefig
        self._recorded_figures: list[Figure] = []

    @contextlib.contextmanager
    def capture_figures(self) -> Iterator[None]:
        """Patch `Figure.savefig` and `plt.show` to record figures while the block runs."""
        import matplotlib.pyplot as plt
        from matplotlib.figure import Figure

        def savefig(figure: Figure, target: Any, *args: Any, **kwargs: Any) -> None:
            if not isinstance(target, str | os.PathLike):
                if isinstance(filename := getattr(target, "name", None), str):  # An open file.
                    self.plot_by_path[Path(filename).resolve()] = self._record_figure(figure)
                return self._original_savefig(figure, target, *args, **kwargs)
            path = Path(target).resolve()
            path = path if path.suffix else path.with_suffix(f".{kwargs.get('format') or 'png'}")
            self.plot_by_path[path] = self._record_figure(figure)
            # Write a placeholder image, so that saving to a nonexistent directory still fails.
            plt.imsave(buffer := io.BytesIO(), np.zeros((1, 1)))
            path.write_bytes(buffer.getvalue())
            return None

        original_show = plt.show
        setattr(Figure, "savefig", savefig)  # noqa: B010
        setattr(plt, "show", lambda *args, **kwargs: self.flush_open_figures())  # noqa: B010
        try:
            yield
        finally:
            setattr(Figure, "savefig", self._original_savefig)  # noqa: B010
            setattr(plt, "show", original_show)  # noqa: B010
            self.flush_open_figures()

    def flush_open_figures(self) -> None:
        """Record each open figure that has axes and is not yet recorded, then close all figures."""
        import matplotlib.pyplot as plt

        for figure in map(plt.figure, plt.get_fignums()):
            if figure.axes and figure not in self._recorded_figures:
                self._record_figure(figure)
        plt.close("all")

    def _record_figure(self, figure: Figure) -> dict[str, Any]:
        plot = _extract_plot_data(figure)
        if self._should_render and len(self.plots) < _MAX_RENDERED_FIGURE_COUNT:
            with contextlib.suppress(Exception):  # For example, a label may be invalid TeX.
                dpi = min(110, _MAX_IMAGE_PIXELS_PER_SIDE / max(figure.get_size_inches()))
                self._original_savefig(figure, buffer := io.BytesIO(), format="png", dpi=dpi)
                plot["png"] = buffer.getvalue()
        self.plots.append(plot)
        self._recorded_figures.append(figure)
        return plot


def _extract_plot_data(figure: Figure) -> dict[str, Any]:
    """Return the lines, points, bar values and images of all axes in `figure`, as arrays."""
    from matplotlib.collections import LineCollection, PathCollection
    from matplotlib.container import BarContainer
    from matplotlib.lines import AxLine

    lines: list[np.ndarray] = []
    points, bars, images = [np.zeros((0, 2))], [], []
    for axes in figure.axes:
        for line in (line for line in axes.lines if line.get_visible()):
            is_connected = line.get_linestyle() not in ("None", "", " ")
            coordinates = np.asarray(line.get_xydata(), float)
            if isinstance(line, AxLine):  # The untransformed data of an AxLine is a unit segment.
                coordinates = (line.get_transform() - axes.transData).transform(coordinates)
            (lines if is_connected else points).append(coordinates)
        for collection in axes.collections:
            if isinstance(collection, PathCollection):
                points.append(np.asarray(collection.get_offsets(), float))
            elif isinstance(collection, LineCollection):
                lines += [np.asarray(segment, float) for segment in collection.get_segments()]
        bars += [
            np.asarray(container.datavalues, float)
            for container in axes.containers
            if isinstance(container, BarContainer)
        ]
        images += [np.asarray(image.get_array(), float) for image in axes.images]
    return {"lines": lines, "points": np.concatenate(points), "bars": bars, "images": images}
