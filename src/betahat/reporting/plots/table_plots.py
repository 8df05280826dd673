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
from betahat.analysis.diagnostics.row_sample import thinned
from betahat.analysis.wording.names import coefficient_names
from betahat.analysis.wording.numbers import percent, rounded
from betahat.data.kinds import DATE
from betahat.formula.design import INTERCEPT
from betahat.models.fit import Model
from betahat.models.parts import PenaltyPath
from betahat.numerics.covariance import critical
from betahat.reporting.plots.style import (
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
_PER_SD = " per sd of term"


class ModelPlots(Plots):
    def __init__(self, fits: Sequence[Model], level: float, terms: Sequence[str] = ()) -> None:
        super().__init__(terms)
        self.fits, self.fit, self.level = fits, fits[0], level

    def scales(self) -> dict[str, float]:
        """Each term's sd, without which the one with the smallest unit would flatten the rest.
        A term has one scale in all the fits; if some fit's are unknown, no term has any."""
        scales: dict[str, float] = {}
        for model in reversed(self.fits):
            if (fit := model.regression) is None or (sds := fit.column_sds()) is None:
                return {}
            scales |= {name: sd for name, sd in zip(fit.design.names[1:], sds.tolist()) if sd}
        return scales

    @property
    def penalties(self) -> PenaltyPath:
        assert self.fit.penalty_path
        return self.fit.penalty_path

    def coefficients(self) -> list[Panel]:
        tables = [fit.estimates_table(self.level) for fit in self.fits]
        names = list(dict.fromkeys(name for table in tables for name in table["term"]))
        if not self.terms and names[1:]:
            names = [name for name in names if name != INTERCEPT]
        names = self.chosen(names, _MOST_COEFFICIENTS)
        shown = {k: v for fit in self.fits for k, v in coefficient_names(fit, False).items()}
        labels, sds = [short(shown[name], 38) for name in names], self.scales()
        tall = any("\n" in text for text in labels)
        self.size = 5 + 1.8 * tall, 1.1 + len(names) * (0.16 + 0.1 * max(len(tables), 2 * tall))

        def draw(ax: Axes) -> None:
            ax.axvline(0, color=GREY, lw=1)
            entries = []
            for j, table in enumerate(tables):
                table, colour = table.filter(pl.col("term").is_in(names)), COLOURS[j % len(COLOURS)]
                at = np.array([names.index(name) for name in table["term"]])
                at = at + (j - (len(tables) - 1) / 2) * 0.7 / len(tables)
                scale = np.array([sds.get(name, 1) for name in table["term"]])
                if "conf_low" in table.columns:
                    low, high = table["conf_low", "conf_high"].to_numpy().T * scale
                    ax.hlines(at, low, high, colour)
                estimates = table["estimate"].to_numpy() * scale
                (mark,) = ax.plot(estimates, at, "osD^v"[j % 5], color=colour, ms=5)
                entries.append((mark, f"Model ({j + 1})"))
            ax.set_yticks(range(len(names)), labels)
            ax.set_ylim(len(names) - 0.5, -0.5)
            limits = any("conf_low" in table.columns for table in tables)
            what = f"Estimate{_PER_SD}" if sds.keys() & names else "Estimate"
            label(ax, "", f"{what} ({percent(self.level)} interval)" if limits else what, "")
            if len(tables) > 1:
                legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))

        return [draw]

    def lambda_axis(self, ax: Axes) -> list[tuple[Any, str]]:
        fit = self.penalties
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
        lambdas, table = self.penalties.lambdas, self.penalties.path
        paths = table["estimate"].to_numpy().reshape(len(lambdas), -1).T
        names = table["term"][: len(paths)].to_list()
        sds = self.scales()
        paths = paths * np.array([sds.get(name, 1) for name in names])[:, None]
        order = np.argsort(-abs(paths).max(axis=1), kind="stable")
        named = [names.index(name) for name in self.chosen(names)] if self.terms else order[:7]
        rest = [np.column_stack([lambdas, paths[j]]) for j in order[:500] if j not in named]
        ax.add_collection(LineCollection(rest, colors=GREY, lw=0.6, rasterized=len(rest) > 50))
        if rest:
            self.remark(
                "Named: the largest coefficients." + " Grey: the next largest." * (len(paths) > 500)
            )
        entries, shown = [], coefficient_names(self.fit, False)
        for k, j in enumerate(named):
            style = DASHES[k % 3] if len(lambdas) > 1 else "o"
            (mark,) = ax.plot(lambdas, paths[j], style, color=COLOURS[k % len(COLOURS)], lw=1.6)
            entries.append((mark, shown[names[j]]))
        if entries := entries + self.lambda_axis(ax):
            legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))
        what = f"Coefficient{_PER_SD}" if sds else "Coefficient"
        label(ax, f"{self.fit.method.capitalize()} coefficient paths", "lambda", what)

    def cv(self, ax: Axes) -> None:
        assert self.penalties.cv is not None
        x, error, spread = self.penalties.cv["lambda", "mean_error", "std_error"].to_numpy().T
        bars = ax.vlines(x, error - spread, error + spread, GREY, lw=0.8)
        ax.plot(x, error, "o", color=RED, ms=3)
        legend(ax, [*self.lambda_axis(ax), (bars, "one standard error")])
        label(ax, "Cross-validation", "lambda", "Mean squared error")

    def profile(self) -> list[Panel]:
        assert self.fit.likelihood
        table, limit = (
            self.fit.likelihood.profile((self.level + 4) / 5),
            critical(self.level, np.inf),
        )
        self.remark(f"The dashed line cuts each profile at its {percent(self.level)} limits.")

        def draw(name: str, ax: Axes) -> None:
            curve = table.filter(term=name).sort("value")
            ax.plot(curve["value"].to_numpy(), abs(curve["z"].to_numpy()), color=BLUE, lw=1.8)
            ax.axhline(float(limit), color=RED, ls="--", lw=1)
            ax.set_ylim(bottom=0)
            label(ax, "", coefficient_names(self.fit)[name], "|z|, from the likelihood")

        names = table["term"].unique(maintain_order=True).to_list()
        return [partial(draw, name) for name in self.chosen(names)]


class DataPlots(Plots):
    def __init__(self, description: Description, terms: Sequence[str] = ()) -> None:
        super().__init__(terms)
        self.description = description
        self.kinds = dict(description.table["column", "type"].rows())

    def chosen(self, known: Sequence[str], most: int = 0) -> list[str]:
        """The last column is kept, as it is often the response."""
        most = most or self.most
        if not self.terms and len(known) > most:
            self.remark(f"The first {most - 1} of {len(known):,} columns are drawn, and the last.")
            known = [*known[: most - 1], known[-1]]
        return super().chosen(known, most)

    def histogram(self, name: str, ax: Axes) -> None:
        if self.description.sampled:
            self.remark_sample("Numbers are drawn from a random sample of the rows")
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
            which = f"Scatters are of {drawn.sum():,} random rows"
            self.remark_sample(which, ", with each column's extremes")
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
            ax.tick_params("x", labelrotation=90)  # or long numbers would run together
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
