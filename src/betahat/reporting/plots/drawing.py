"""A plot that is prepared but not yet drawn, and its panels laid out in figures."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.data.sources.frames import Names
from betahat.errors import BetahatError, count
from betahat.formula.syntax import name_node
from betahat.numerics.block import Array
from betahat.reporting.plots.picture import Picture
from betahat.reporting.plots.style import INK, finish, styled

Panel = Callable[[Axes], None]
_ALONE, _AMONG_OTHERS = (7.0, 4.0), (3.9, 3.0)  # a panel's inches


@dataclass
class Drawing:
    """The method for a kind of plot fills this in. Its panels do nothing but draw."""

    terms: Sequence[str] = ()  # those that the user chose
    most: int = 12  # panels, unless `terms` names more
    panels: list[Panel] = field(default_factory=list)
    remarks: dict[str, None] = field(default_factory=dict)
    sampled: str = ""  # which rows are drawn, where not all are
    size: tuple[float, float] | None = None  # of a panel
    is_matrix: bool = False

    def add(self, panel: Panel) -> None:
        self.panels.append(panel)

    def remark(self, text: str) -> None:
        self.remarks[text] = None

    def remark_sample(self, which: str, more: str = "") -> None:
        """`which` is said even on a caller's axes, where there is no room for other remarks."""
        self.sampled = which
        self.remark(f"{which}{more}.")

    def chosen(self, known: Sequence[str], most: int = 0) -> list[str]:
        most = most or self.most
        if self.terms:
            labels = {term: name_node(term).label for term in map(str, self.terms)}  # in backticks
            find = Names(known, "term").find
            return [label if label in known else find(term) for term, label in labels.items()]
        if not known:
            raise BetahatError("There is no term or column to draw in this plot.")
        if len(known) > most > 1:
            self.remark(f"The first {most} of {len(known):,} are drawn.")
        return list(known[:most])

    @property
    def count(self) -> int:
        """Of the pictures in a report, where a matrix stays whole."""
        return 1 if self.is_matrix else len(self.panels)

    def picture(self, number: int) -> Figure:
        """One of those, without the remarks."""
        with styled():
            return self._laid_out(self.panels if self.is_matrix else [self.panels[number]], "")

    def figure(self, ax: Any = None) -> Figure:
        """All the panels in a grid, over the remarks; or on the caller's axes."""
        with styled():
            if ax is None:
                return self._laid_out(self.panels, " ".join(self.remarks))
            axes = _given_axes(ax, len(self.panels), self._shape(len(self.panels)))
            _draw(self.panels, axes)
            if self.sampled:
                options: Any = {"xycoords": "axes fraction", "ha": "right", "color": INK}
                axes[0].annotate(self.sampled, (1, 0.01), size=7, **options)
            return axes[0].get_figure(root=True)  # type: ignore[return-value]

    def _shape(self, panels: int) -> tuple[int, int]:
        columns = math.isqrt(panels) if self.is_matrix or panels == 4 else min(panels, 3)
        return math.ceil(panels / columns), columns

    def _laid_out(self, panels: Sequence[Panel], remarks: str) -> Picture:
        rows, columns = self._shape(len(panels))
        width, height = self.size or (_AMONG_OTHERS if self.panels[1:] else _ALONE)
        lines = textwrap.wrap(remarks, int(15 * width * columns))
        picture = Picture((width * columns, height * rows + 0.15 * len(lines)))
        grid = picture.add_gridspec(rows, columns)
        _draw(panels, axes := [picture.add_subplot(grid[j]) for j in range(len(panels))])
        if lines:
            text = "\n".join(lines)
            picture.supxlabel(
                text, x=0.01, y=0.005, va="bottom", ha="left", size=8, color=INK, parse_math=False
            )
        picture.make_room(axes, (rows, columns), 0.15 * len(lines), 0.04 if self.is_matrix else 0.2)
        if self.is_matrix:
            picture.align_labels()
        return picture


def _draw(panels: Sequence[Panel], axes: Sequence[Axes]) -> None:
    for panel, ax in zip(panels, axes):
        panel(ax)
        finish(ax)


def _given_axes(ax: Any, wanted: int, shape: tuple[int, int]) -> list[Axes]:
    axes = list(np.ravel(ax))
    if all(isinstance(each, Axes) for each in axes):
        if len(axes) >= wanted:
            return axes
        if len(axes) == 1 and (place := axes[0].get_subplotspec()):
            axes[0].set_axis_off()
            grid = place.subgridspec(*shape, hspace=0.4, wspace=0.3)
            return [axes[0].get_figure().add_subplot(grid[j]) for j in range(wanted)]
    raise BetahatError(
        f"This plot has {count(wanted, 'panel')}: ax must be that many Matplotlib axes, or one "
        "subplot to divide."
    )


class Plots:
    """A result's plots. Each of its `kinds` is a method that fills in a drawing."""

    kinds: Sequence[str]  # the default comes first

    def drawing(self, kinds: Sequence[str], terms: Sequence[str] = (), most: int = 12) -> Drawing:
        drawing = Drawing(terms, most)
        with np.errstate(all="ignore"):
            for kind in kinds:
                getattr(self, kind)(drawing)
        return drawing


def over_time(drawing: Drawing, times: Array, *series: Array) -> list[Array]:
    """In order of time: the means at each time, or in each of 400 spans where there are more."""
    distinct, groups = np.unique(times, return_inverse=True)
    if len(distinct) > 2000:
        groups = np.unique(
            np.floor((times - distinct[0]) / np.ptp(times) * 399), return_inverse=True
        )[1]
    sizes = np.bincount(groups)
    if len(sizes) < len(times):
        drawing.remark("Each point of a line is the average of the rows at that time.")
    return [np.bincount(groups, values) / sizes for values in (times, *series)]
