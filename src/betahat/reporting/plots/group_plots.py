"""The plot of `lm_by`: each coefficient, group by group."""

from functools import partial

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from betahat.analysis.wording.calendar import reading_order
from betahat.analysis.wording.names import column_names
from betahat.analysis.wording.numbers import percent
from betahat.errors import listing
from betahat.formula.design import INTERCEPT
from betahat.models.by_group.fits import GroupFits
from betahat.reporting.plots.drawing import Drawing, Plots
from betahat.reporting.plots.style import BLUE, GREY, MOST_TICKS, bars, label, level_axis

_TAIL = 0.005  # of the groups, at each end of a histogram: a tiny group can have a wild estimate


class GroupPlots(Plots):
    kinds = ("coefficients",)

    def __init__(self, fits: GroupFits, level: float) -> None:
        self.fits, self.level, self.names = fits, level, column_names(fits.design, False)
        table = fits.tidy(level)
        labels = pl.concat_str(pl.nth(range(len(fits.by))).cast(pl.String), separator=" / ")
        self.table = table.select(
            "term", "estimate", "conf_low", "conf_high", group=labels
        ).drop_nulls("estimate")

    def coefficients(self, drawing: Drawing) -> None:
        groups = self.table["group"].unique(maintain_order=True).to_list()
        known = self.table["term"].unique(maintain_order=True).to_list()
        terms = drawing.chosen(known)
        if len(groups) > MOST_TICKS:
            drawing.remark(f"The estimates of {len(groups):,} groups.")
            if _TAIL * len(groups) >= 1:
                drawing.remark(f"The most extreme {percent(2 * _TAIL)} are not drawn.")
            drawing.panels += [partial(self._histogram, term) for term in terms]
            return
        drawing.remark(f"Bars are {percent(self.level)} confidence intervals.")
        sizes = self.table["group"].value_counts()
        if lacking := sizes.filter(pl.col("count") < len(known))["group"].to_list():
            drawing.remark(
                "A hollow point's group lacks some term or level, which can change what its other "
                "coefficients mean."
            )
        groups = [groups[j] for j in reading_order(groups)]
        drawing.panels += [partial(self._intervals, term, groups, lacking) for term in terms]

    def _intervals(self, term: str, groups: list[str], lacking: list[str], ax: Axes) -> None:
        table = self.table.filter(term=term)
        at = np.array([groups.index(group) for group in table["group"]])
        y, low, high = table["estimate", "conf_low", "conf_high"].to_numpy().T
        if term != INTERCEPT:
            ax.axhline(0, color=GREY, lw=1)
        ax.vlines(at, low, high, BLUE)
        fills = ["white" if group in lacking else BLUE for group in table["group"]]
        ax.scatter(at, y, 22, fills, edgecolors=BLUE, zorder=3)
        level_axis(ax, groups)
        label(ax, self.names.get(term, term), listing(self.fits.by), "Estimate")

    def _histogram(self, term: str, ax: Axes) -> None:
        x = self.table.filter(term=term)["estimate"].sort().to_numpy()
        cut = int(_TAIL * len(x))
        bars(ax, x[cut : len(x) - cut])
        label(ax, self.names.get(term, term), "Estimate", "Groups")
