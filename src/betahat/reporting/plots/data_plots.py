"""Plots of a table's columns."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from betahat.analysis.describe import Description
from betahat.analysis.diagnostics.row_sample import thinned
from betahat.analysis.wording.calendar import reading_order
from betahat.data.sources.kinds import DATE
from betahat.reporting.plots.drawing import Drawing, Plots
from betahat.reporting.plots.style import BLUE, bars, date_axis, dots, few_ticks, label, short

_MOST_PAIRED, _MOST_LEVELS = 6, 12


class DataPlots(Plots):
    def __init__(self, description: Description) -> None:
        self.description = description
        self.types = dict(description.table["column", "type"].rows())
        self.kinds = ["pairs", "histograms"] if description.values else ["histograms"]

    def chosen(self, drawing: Drawing, known: Sequence[str], most: int) -> list[str]:
        """The last column is kept, as it is often the response."""
        if not drawing.terms and len(known) > most:
            drawing.remark(
                f"The first {most - 1} of {len(known):,} columns are drawn, and the last."
            )
            known = [*known[: most - 1], known[-1]]
        if self.description.sampled:
            drawing.remark_sample("Numbers are drawn from a random sample of the rows")
        return drawing.chosen(known, most)

    def histogram(self, name: str, ax: Axes) -> None:
        if name in self.description.levels:
            self.level_counts(name, ax)
            return
        x = self.description.values[name]
        if len(x := x[np.isfinite(x)]):
            bars(ax, x)
        if self.types[name] == DATE:
            date_axis(ax.xaxis)
        label(ax, "", name, "Rows")

    def level_counts(self, name: str, ax: Axes) -> None:
        every = self.description.levels[name]
        counts = every.head(_MOST_LEVELS)
        alphabetical = counts.sort("level")
        if (order := reading_order(alphabetical["level"].to_list())) != sorted(order):
            counts = alphabetical[order]
        ax.barh(range(len(counts)), counts["count"].to_numpy(), color=BLUE, alpha=0.8)
        ax.set_yticks(range(len(counts)), [short(text, 22, 1) for text in counts["level"]])
        ax.invert_yaxis()
        label(ax, "", f"Rows by {name}{' (commonest)' if len(every) > len(counts) else ''}", "")

    def histograms(self, drawing: Drawing) -> None:
        """A column whose values all differ is a label, and is drawn only on request."""
        values, levels = self.description.values, self.description.levels
        known = [name for name in self.types if name in values or name in levels]
        usual = [n for n in known if n in values or (levels[n]["count"] > 1).any()]
        for name in self.chosen(drawing, known if drawing.terms else usual or known, drawing.most):
            drawing.add(partial(self.histogram, name))

    def pairs(self, drawing: Drawing) -> None:
        """The whole matrix, so that the response is on a y-axis whichever column it is."""
        values = self.description.values
        names = self.chosen(drawing, list(values), _MOST_PAIRED)
        columns, drawn = thinned([values[name] for name in names])
        if drawn.sum() < len(values[names[0]]):
            which = f"Scatters are of {drawn.sum():,} random rows"
            drawing.remark_sample(which, ", with each column's extremes")
        drawing.is_matrix, side = True, max(1.4, min(7 / len(names), 3.5))
        drawing.size = side, side

        def draw(i: int, j: int, ax: Axes) -> None:
            if i != j:
                dots(ax, columns[j], columns[i], drawn, scale=0.4)
            elif len(x := columns[i][drawn & np.isfinite(columns[i])]):
                # The histogram fills the height of its row's own values.
                counts, edges = np.histogram(x - x.min(), min(2 + int(len(x) ** 0.5), 25))
                low, high = np.nanmin(columns[i]), np.nanmax(columns[i])
                heights = low + (high - low) * counts / counts.max()
                ax.stairs(heights, x.min() + edges, baseline=low, fill=True, color=BLUE, alpha=0.8)
                ax.use_sticky_edges = False
                ax.update_datalim([(low, low), (high, high)])
            ax.tick_params("x", labelrotation=90)  # or long numbers would run together
            outer = (ax.xaxis, names[j], i == len(names) - 1), (ax.yaxis, names[i], j == 0)
            for axis, name, is_outer in outer:
                if not is_outer:
                    axis.set_ticks([])
                    continue
                axis.set_label_text(short(name, int(11 * side), 3), size=8.5)
                if self.types[name] == DATE:
                    date_axis(axis)
                else:
                    few_ticks(axis, 4)

        if len(names) == 1:
            drawing.add(partial(self.histogram, names[0]))
            return
        for i, j in np.ndindex(len(names), len(names)):
            drawing.add(partial(draw, i, j))
