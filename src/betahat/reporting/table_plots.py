"""Plots of a result's own tables: coefficients, penalised paths, profiles, and a description."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from betahat.analysis.describe import Description
from betahat.analysis.sample import thinned
from betahat.analysis.wording import rounded, term_name
from betahat.data.kinds import DATE
from betahat.formula.design import INTERCEPT
from betahat.numerics.covariance import critical
from betahat.reporting.contents import coefficients
from betahat.reporting.style import (
    BLUE,
    COLOURS,
    DASHES,
    GREY,
    INK,
    RED,
    Panel,
    Plots,
    date_axis,
    dots,
    label,
    legend,
    short,
)

_MOST_COEFFICIENTS = 50
_MOST_PAIRED = 6


class ModelPlots(Plots):
    def __init__(self, fits: Sequence[Any], level: float, terms: Sequence[str] = ()) -> None:
        super().__init__(terms)
        self.fits, self.fit, self.level = fits, fits[0], level

    def coefficients(self) -> list[Panel]:
        tables = [coefficients(fit, self.level) for fit in self.fits]
        names = list(dict.fromkeys(name for table in tables for name in table["term"]))
        if not self.terms and names[1:]:
            names = [name for name in names if name != INTERCEPT]
        names = self.chosen(names, _MOST_COEFFICIENTS)
        labels = [short(term_name(self.fit, name), 38) for name in names]
        tall = any("\n" in text for text in labels)
        self.size = 5 + 1.8 * tall, 1.1 + len(names) * (0.16 + 0.1 * max(len(tables), 2 * tall))

        def draw(ax: Axes) -> None:
            ax.axvline(0, color=GREY, lw=1)
            entries = []
            for j, table in enumerate(tables):
                table, colour = table.filter(pl.col("term").is_in(names)), COLOURS[j % len(COLOURS)]
                at = np.array([names.index(name) for name in table["term"]])
                at = at + (j - (len(tables) - 1) / 2) * 0.7 / len(tables)
                if "conf_low" in table.columns:
                    ax.hlines(
                        at, table["conf_low"].to_numpy(), table["conf_high"].to_numpy(), colour
                    )
                (mark,) = ax.plot(
                    table["estimate"].to_numpy(), at, "osD^v"[j % 5], color=colour, ms=5
                )
                entries.append((mark, f"Model ({j + 1})"))
            ax.set_yticks(range(len(names)), labels)
            ax.set_ylim(len(names) - 0.5, -0.5)
            limits = any("conf_low" in table.columns for table in tables)
            label(ax, "", "Estimate" + f" and {self.level * 100:.6g}% interval" * limits, "")
            if len(tables) > 1:
                legend(ax, entries)

        return [draw]

    def lambda_axis(self, ax: Axes) -> list[tuple[Any, str]]:
        fit = self.fit
        if fit.lambdas.min() > 0:
            ax.set_xscale("log")
            ax.xaxis.set_major_formatter("{x:g}")
            ax.xaxis.set_minor_formatter("{x:g}" * bool(np.ptp(np.log10(fit.lambdas)) < 1))
        named = {"lambda_min": fit.lambda_min, "lambda_1se": fit.lambda_1se}
        return [
            (ax.axvline(value, color=INK, ls=dashes, lw=1), f"{name} = {rounded(value)}")
            for (name, value), dashes in zip(named.items(), ("--", ":"))
            if value is not None
        ]

    def path(self, ax: Axes) -> None:
        lambdas, table = self.fit.lambdas, self.fit.path
        paths = table["estimate"].to_numpy().reshape(len(lambdas), -1).T
        names = table["term"][: len(paths)].to_list()
        order = np.argsort(-abs(paths).max(axis=1), kind="stable")
        named = [names.index(name) for name in self.chosen(names)] if self.terms else order[:7]
        rest = [np.column_stack([lambdas, paths[j]]) for j in order[:500] if j not in named]
        ax.add_collection(LineCollection(rest, colors=GREY, lw=0.6, rasterized=len(rest) > 50))
        if rest:
            self.remark(
                "Named: the largest coefficients." + " Grey: the next largest." * (len(paths) > 500)
            )
        entries = []
        for k, j in enumerate(named):
            style = DASHES[k % 3] if len(lambdas) > 1 else "o"
            (mark,) = ax.plot(lambdas, paths[j], style, color=COLOURS[k % len(COLOURS)], lw=1.6)
            entries.append((mark, term_name(self.fit, names[j])))
        if entries := entries + self.lambda_axis(ax):
            legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))
        label(ax, f"{self.fit.method.capitalize()} coefficient paths", "lambda", "Coefficient")

    def cv(self, ax: Axes) -> None:
        x, error, spread = self.fit.cv["lambda", "mean_error", "std_error"].to_numpy().T
        bars = ax.vlines(x, error - spread, error + spread, GREY, lw=0.8)
        ax.plot(x, error, "o", color=RED, ms=3)
        legend(ax, [*self.lambda_axis(ax), (bars, "one standard error")])
        label(ax, "Cross-validation", "lambda", "Mean squared error")

    def profile(self) -> list[Panel]:
        table, limit = self.fit.profile((self.level + 4) / 5), critical(self.level, np.inf)
        self.remark(f"The dashed line cuts each profile at its {self.level * 100:.6g}% limits.")

        def draw(name: str, ax: Axes) -> None:
            curve = table.filter(term=name).sort("value")
            ax.plot(curve["value"].to_numpy(), abs(curve["z"].to_numpy()), color=BLUE, lw=1.8)
            ax.axhline(float(limit), color=RED, ls="--", lw=1)
            ax.set_ylim(bottom=0)
            label(ax, "", name, "|z|, from the likelihood")

        names = table["term"].unique(maintain_order=True).to_list()
        return [partial(draw, name) for name in self.chosen(names)]


class DataPlots(Plots):
    def __init__(self, description: Description, terms: Sequence[str] = ()) -> None:
        super().__init__(terms)
        self.description = description
        self.kinds = dict(description.table["column", "type"].rows())

    def histogram(self, name: str, ax: Axes) -> None:
        if any("of a sample" in note for note in self.description.notes):
            self.remark("Numbers are drawn from a random sample of the rows.")
        if name in self.description.levels:
            names, counts = self.description.levels[name].head(12)
            ax.barh(range(len(names)), counts.to_numpy(), color=BLUE)
            ax.set_yticks(range(len(names)), [short(text, 22, 1) for text in names])
            ax.invert_yaxis()
            return label(ax, "", f"Rows by {name}" + " (commonest)" * (len(names) == 12), "")
        x = self.description.values[name]
        if len(x := x[np.isfinite(x)]):
            bins, pad = min(2 + int(len(x) ** 0.5), 40), 0.0
            if np.ptp(x) <= 1e-12 * abs(x[0]):
                bins, pad = 1, abs(x[0]) / 100 or 0.5
            elif np.ptp(x) < 2 * bins and not (x % 1).any():  # a bar for each whole number
                bins, pad = int(np.ptp(x)) + 1, 0.5
            ax.stairs(*np.histogram(x, bins, (x.min() - pad, x.max() + pad)), fill=True, color=BLUE)
        if self.kinds[name] == DATE:
            date_axis(ax.xaxis)
        return label(ax, "", name, "Rows")

    def histograms(self) -> list[Panel]:
        known = [
            n for n in self.kinds if n in self.description.values or n in self.description.levels
        ]
        return [partial(self.histogram, name) for name in self.chosen(known)]

    def pairs(self) -> list[Panel]:
        """The lower half of the scatter-plot matrix."""
        names = self.chosen(list(self.description.values), _MOST_PAIRED)
        columns, drawn = thinned([self.description.values[name] for name in names])
        if drawn.sum() < len(self.description.values[names[0]]):
            self.remark(
                f"Scatters are of {drawn.sum():,} random rows, with each column's extremes."
            )
        self.columns, self.size = len(names), (max(1.55, 4 / len(names)),) * 2

        def draw(i: int, j: int, ax: Axes) -> None:
            if j > i:
                return ax.set_axis_off()
            if i == j:
                self.histogram(names[j], ax)
            else:
                dots(ax, columns[j], columns[i], drawn)
            bottom, left = i == len(names) - 1, j == 0 and i > 0
            across, up = (short(names[k], 20, 4) for k in (j, i))
            ax.set_xlabel(across * bottom, size=8.5)
            ax.set_ylabel(up * left, size=8.5)
            for axis, name, shown in ((ax.xaxis, names[j], bottom), (ax.yaxis, names[i], left)):
                if not shown:
                    axis.set_ticks([])
                elif self.kinds[name] == DATE:
                    date_axis(axis)
                else:
                    axis.set_major_locator(MaxNLocator(3, prune="both"))
            return None

        return [partial(draw, i, j) for i in range(len(names)) for j in range(len(names))]
