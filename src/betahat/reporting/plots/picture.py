"""A figure that knows which row each of its points is, and any figure as a file's bytes."""

from collections.abc import Sequence
from io import BytesIO
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from betahat.numerics.block import Array
from betahat.reporting.plots.style import inches, styled

_NEAR, _EDGE = 0.12, 0.06  # inches


class Picture(Figure):
    def __init__(self, size: tuple[float, float]) -> None:
        super().__init__(size)
        self.points: list[tuple[Axes, Array, Array]] = []  # each with its x and y, and its rows

    def make_room(
        self, axes: Sequence[Axes], shape: tuple[int, int], foot: float, gap: float
    ) -> None:
        """Set the grid's margins, so that all the text fits over `foot` inches. Matplotlib's own
        layouts measure everything several times, which takes a third of a plot's time."""
        renderer, rooms = FigureCanvasAgg(self).get_renderer(), np.zeros((shape[0] * shape[1], 4))
        for room, ax in zip(rooms, axes):
            boxes = [
                axis.get_tightbbox(renderer, for_layout_only=True) for axis in (ax.xaxis, ax.yaxis)
            ]
            if key := ax.get_legend():
                boxes.append(key.get_window_extent(renderer))
            whole = Bbox.union([ax.bbox, *filter(None, boxes)])
            room[:] = abs(np.subtract(whole.extents, ax.bbox.extents)) / self.dpi
            room[3] = max(room[3], 0.05 + 0.19 * len(ax.get_title("left").splitlines()))
            room[2] = max(room[2], 0.25 if len(ax.get_xticks()) and gap > 0.1 else 0)
        left, bottom, right, top = np.moveaxis(rooms.reshape(*shape, 4), 2, 0)
        size = self.get_size_inches()
        before = np.array([left[:, 0].max(), bottom[-1].max() + foot]) + _EDGE
        after = np.array([right[:, -1].max(), top[0].max()]) + _EDGE
        between = gap + np.array(
            [(right[:, :-1] + left[:, 1:]).max(initial=0), (bottom[:-1] + top[1:]).max(initial=0)]
        )
        counts = np.array(shape[::-1])
        text = before + after + between * (counts - 1)
        least = 0.85 * counts * inches(axes[0])  # which the axes' labels were wrapped to fit
        self.set_size_inches(size := np.maximum(size, text + least))
        spaces = between / ((size - text) / counts)
        self.subplots_adjust(*before / size, *1 - after / size, *spaces)

    def row_at(self, across: float, down: float) -> int | None:
        """The input's row whose point is nearest a click, if any is near. The click is in shares of
        the width and the height, from the top left."""
        click, size = np.array([across, 1 - down]), self.get_size_inches()
        near = []
        for ax, points, rows in self.points:
            shares = (ax.transData - self.transFigure).transform(points)
            distances = np.hypot(*((shares - click) * size).T)
            if len(rows) and distances.min() < _NEAR:
                near.append((distances.min(), int(rows[distances.argmin()])))
        return min(near)[1] if near else None

    def _repr_png_(self) -> bytes:
        """For a notebook, which then needs no pyplot."""
        return saved(self, "png", 110)


def saved(figure: Figure, format: Literal["png", "svg", "pdf"], dpi: int = 150) -> bytes:
    """SVG leaves the text to the reader's fonts, and has many points as an image of this `dpi`."""
    with styled():
        metadata = {"Date": None} if format == "svg" else None
        figure.savefig(file := BytesIO(), format=format, dpi=dpi, metadata=metadata)
    return file.getvalue()
