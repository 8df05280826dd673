"""Plots of the answers to questions: forecasts, means, subsets and bootstrap draws."""

from functools import partial
from typing import Any, get_args

import numpy as np
import polars as pl
from matplotlib.axes import Axes

from betahat.analysis.forecast.forecast import Forecast
from betahat.analysis.forecast.time_column import as_numbers
from betahat.analysis.inference.bootstrap import Bootstrap
from betahat.analysis.inference.means import Means
from betahat.analysis.selection.subsets import Criterion, Subsets
from betahat.analysis.wording.calendar import reading_order
from betahat.analysis.wording.names import coefficient_names, response_name, unquoted
from betahat.analysis.wording.numbers import percent
from betahat.errors import BetahatError
from betahat.reporting.plots.drawing import Drawing, Plots, over_time
from betahat.reporting.plots.style import (
    BLUE,
    COLOURS,
    DASHES,
    INK,
    MOST_TICKS,
    RED,
    bars,
    date_axis,
    few_ticks,
    label,
    legend,
    level_axis,
)
from betahat.reporting.readable import HEADERS


def _groups(drawing: Drawing, table: pl.DataFrame, by: list[str]) -> list[pl.DataFrame]:
    """The rows of each line."""
    groups = table.partition_by(by, maintain_order=True) if by else [table]
    if len(groups) > len(COLOURS):
        drawing.remark(f"The first {len(COLOURS)} of {len(groups):,} groups are drawn.")
    return groups[: len(COLOURS)]


class ForecastPlots(Plots):
    kinds = ("forecast",)

    def __init__(self, result: Forecast) -> None:
        self.result = result

    def forecast(self, drawing: Drawing) -> None:
        result, by = self.result, list(self.result.by)
        history, ahead = result.history.drop_nulls(), result.table
        past = (history[name].to_numpy() for name in ("actual", "fit"))
        when, actual, fitted = over_time(drawing, as_numbers(history[result.time]), *past)
        has_limits = ahead["lower"].is_not_null().any()

        @drawing.add
        def draw(ax: Axes) -> None:
            entries: list[tuple[Any, str]] = [
                (ax.plot(when, actual, "o-", color=INK, lw=0.7, ms=2.5, alpha=0.7)[0], "Observed"),
                (ax.plot(when, fitted, color=BLUE, lw=1.5)[0], "Fitted"),
            ]
            x = as_numbers(ahead[result.time])
            y, low, high = ahead["fit", "lower", "upper"].to_numpy().T
            is_line = not by and len(x) > 1
            style = "o" if not is_line else "o-" if len(x) < 60 else "-"
            entries.append((ax.plot(x, y, style, color=RED, lw=1.8, ms=3)[0], "Forecast"))
            if has_limits:
                band = (
                    ax.fill_between(x, low, high, color=RED, alpha=0.18, lw=0)
                    if is_line
                    else ax.vlines(x, low, high, RED, alpha=0.4)
                )
                entries.append((band, f"{percent(result.level)} prediction interval"))
            if ahead[result.time].dtype.is_temporal():
                date_axis(ax.xaxis)
            legend(ax, entries)
            label(ax, "", result.time, unquoted(result.response))


class MeansPlots(Plots):
    kinds = ("means",)

    def __init__(self, result: Means) -> None:
        self.result = result

    def means(self, drawing: Drawing) -> None:
        """Of several factors, an interaction plot: a line for each level of the later ones."""
        result, (first, *others) = self.result, self.result.by
        levels = result.table[first].unique(maintain_order=True).to_list()
        levels = drawing.chosen([levels[j] for j in reading_order(levels)], MOST_TICKS)
        places = pl.col(first).replace_strict(levels, range(len(levels)), default=None)
        table = result.table.with_columns(places).drop_nulls(first).sort(first, maintain_order=True)
        groups, names = _groups(drawing, table, others), list(map(unquoted, result.factors))
        drawing.remark(f"Bars are {percent(result.level)} confidence intervals.")

        @drawing.add
        def draw(ax: Axes) -> None:
            entries = []
            for j, group in enumerate(groups):
                at = group[first].to_numpy() + (j - (len(groups) - 1) / 2) / 20
                y, low, high = group["estimate", "conf_low", "conf_high"].to_numpy().T
                dashes = DASHES[j % len(DASHES)] if others else ""
                (mark,) = ax.plot(at, y, marker="osD^v"[j % 5], ls=dashes, color=COLOURS[j])
                ax.vlines(at, low, high, COLOURS[j])
                entries.append(
                    (mark, ", ".join(f"{n}: {group[c][0]}" for n, c in zip(names[1:], others)))
                )
            level_axis(ax, levels)
            if others:
                legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))
            label(ax, "", names[0], f"Adjusted mean of {response_name(result.fit.design)}")


class SubsetPlots(Plots):
    kinds = ("criteria",)

    def __init__(self, result: Subsets) -> None:
        self.result = result

    def criteria(self, drawing: Drawing) -> None:
        table, sizes = self.result.table, self.result.table["size"].to_list()
        drawing.remark("The ring marks the best size by each criterion.")

        def draw(criterion: Criterion, ax: Axes) -> None:
            values, best = table[criterion].to_numpy(), self.result.best_size(criterion)
            ax.plot(sizes, values, "o-", color=BLUE, ms=4)
            ax.plot(best, values[sizes.index(best)], "o", ms=12, mfc="none", mec=RED, mew=1.5)
            few_ticks(ax.xaxis, 8, integer=True)
            label(ax, "", "Number of terms", HEADERS[criterion])

        for criterion in get_args(Criterion)[::-1]:
            if table[criterion].is_not_null().any():
                drawing.add(partial(draw, criterion))
        if not drawing.panels:
            raise BetahatError("These models have no criterion to draw.")


class BootstrapPlots(Plots):
    kinds = ("draws",)

    def __init__(self, result: Bootstrap) -> None:
        self.result = result

    def draws(self, drawing: Drawing) -> None:
        result, names = self.result, coefficient_names(self.result.fit, False)
        drawing.remark(f"The lines mark the estimate and its {percent(result.level)} interval.")

        def draw(name: str, ax: Axes) -> None:
            x = result.draws[name].to_numpy()
            if len(x := x[np.isfinite(x)]):
                bars(ax, x)
            marks = result.table.filter(term=name)["estimate", "conf_low", "conf_high"].row(0)
            for value, dashes in zip(marks, ("-", "--", "--")):
                if value is not None:
                    ax.axvline(value, color=RED, ls=dashes, lw=1.2)
            label(ax, "", names.get(name, unquoted(name)), "Draws")

        for name in drawing.chosen(result.draws.columns):
            drawing.add(partial(draw, name))
