"""The plots of a fit from a formula. Each method of a kind gives its panels, not yet drawn."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.analysis.explanation.inputs import Input, Inputs
from betahat.analysis.wording.names import coefficient_names, modelled, response_name, unquoted
from betahat.analysis.wording.numbers import percent, rounded
from betahat.data.kinds import DATE
from betahat.errors import BetahatError
from betahat.models.fit import Fit
from betahat.models.prediction import Interval
from betahat.numerics.block import Array
from betahat.numerics.lowess import smooth
from betahat.numerics.solution import Solution
from betahat.reporting.plots.style import (
    BLUE,
    COLOURS,
    DASHES,
    GREY,
    INK,
    RED,
    Panel,
    date_axis,
    dots,
    label,
    legend,
    short,
    tag,
)
from betahat.reporting.plots.table_plots import ModelPlots

_MOST_LEVELS = 40  # along an axis
_MOST_DISTANCES = 150


class FitPlots(ModelPlots):
    fit: Fit
    fits: Sequence[Fit]

    def __init__(self, fits: Sequence[Fit], level: float, terms: Sequence[str] = ()) -> None:
        super().__init__(fits, level, terms)
        self.design = self.fit.design
        self.y = response_name(self.design)

    @cached_property
    def inputs(self) -> Inputs:
        return Inputs(self.fit, RowSample.of(self.fit, "plot()") if self.fit.rows else None)

    @property
    def sample(self) -> RowSample:
        self.fit.require_rows("This plot")
        sample = self.inputs.sample
        assert sample
        if not sample.complete:
            text = f"A random sample of {sample['drawn'].sum():,} of {sample.total:,} rows"
            self.remark_sample(text, ", with the extreme rows of them all")
        return sample

    @property
    def solution(self) -> Solution:
        return self.fit.require_leverage("This plot")

    def levels(self, name: str) -> list[tuple[Any, str]]:
        return self.inputs.levels(Input(name, False))

    def places(self, name: str) -> Array:
        """The rows' values of a column; of a factor, their levels' places."""
        values = self.sample.columns[name]
        if not (levels := self.levels(name)):
            return values
        order = {value: j for j, (value, _) in enumerate(levels[:_MOST_LEVELS])}
        return np.array([order.get(value, np.nan) for value in values.tolist()], float)

    def against(self, ax: Axes, name: str, y: Array, colours: Any = INK) -> None:
        jitter = (self.sample["row"] * 0.618034 % 1 - 0.5) / 3 if self.levels(name) else 0
        dots(ax, self.places(name) + jitter, y, self.sample["drawn"], colours)
        self.axis(ax, name)

    def axis(self, ax: Axes, name: str) -> None:
        if levels := self.levels(name):
            names = [short(text, 18, 1 + (len(levels) < 7)) for _, text in levels[:_MOST_LEVELS]]
            tilt: Any = {}
            if len(names) > 12:
                tilt = {"rotation": 90, "size": min(9, 210 / len(names))}
            elif len("  ".join(names)) > 36:
                tilt = {"rotation": 45, "ha": "right"}
            ax.set_xticks(range(len(names)), names, **tilt)
            ax.set_xlim(-0.5, len(names) - 0.5)
        elif self.design.kinds[name] == DATE:
            date_axis(ax.xaxis)

    def axis_name(self, name: str) -> str:
        total = len(self.levels(name))
        return (
            f"{name} (first {_MOST_LEVELS} of {total:,} levels)" if total > _MOST_LEVELS else name
        )

    def line(self) -> list[Panel]:
        """The data, with the fit and its bands; of several fits, their lines."""
        if len({fit.design.response for fit in self.fits}) > 1:
            raise BetahatError("Fits that are drawn together must have the same response.")
        names = sorted(self.design.predictors, key=lambda name: bool(self.levels(name)))
        return [partial(self.curves, name, True) for name in self.chosen(names, 1)]

    def effects(self) -> list[Panel]:
        return [partial(self.curves, name, False) for name in self.chosen(self.design.predictors)]

    def curves(self, name: str, with_data: bool, ax: Axes) -> None:
        levels, x = self.levels(name), self.grid(name)
        by, groups = self.groups(name, with_data)
        if {other for fit in self.fits for other in fit.design.predictors} - {name, by}:
            self.remark("Other predictors are held at their medians and reference levels.")
        if with_data and self.fit.rows:
            colours: Any = INK
            if by and self.levels(by):
                group = np.fmin(self.places(by), len(COLOURS)).astype(int)
                colours = np.take([*COLOURS, GREY], group)
            self.against(ax, name, self.sample["observed"], colours)
        self.axis(ax, name)
        entries: list[tuple[Any, str]] = []
        lines = [(fit, *group) for fit in self.fits for group in groups]
        for j, (fit, value, text) in enumerate(lines):
            inputs = self.inputs if fit is self.fit else FitPlots([fit], self.level).inputs
            new = inputs.grid({name: x, **({by: [value] * len(x)} if by else {})}, len(x))
            at = np.arange(len(x)) + (j - (len(lines) - 1) / 2) / 12 if levels else x
            colour, style = COLOURS[j % len(COLOURS)], "o" if levels else DASHES[j % len(DASHES)]
            (mark,) = ax.plot(at, fit.predict(new)["fit"].to_numpy(), style, color=colour, lw=2)
            if len(self.fits) > 1:
                same = len({each.formula for each in self.fits}) == 1
                full = f"{unquoted(fit.formula)} ({fit.method})"
                entries.append((mark, fit.method if same else full))
                continue
            bands = list(self.bands(ax, new, at, colour, bool(levels)))
            if len(self.design.predictors) > 1:
                if by:
                    entries.append((mark, f"{by} = {text}"))
                self.remarks |= {f"With the {words}.": None for _, words in bands}
            else:
                entries += bands
        label(ax, "", self.axis_name(name), self.y if with_data else f"Predicted {self.y}")
        if entries:
            legend(ax, entries)

    def bands(
        self, ax: Axes, new: Any, at: Array, colour: str, bars: bool
    ) -> Iterator[tuple[Any, str]]:
        """The range of one row is drawn only where no other predictor spreads the data."""
        fit = self.fit
        kinds: list[tuple[Interval, int, float]] = (
            [("confidence", 3, 0.22)] if fit.inference else []
        )
        if fit.has_prediction_interval and len(self.design.predictors) == 1:
            kinds.append(("prediction", 1, 0.09))
        for kind, width, alpha in kinds:
            table = fit.predict(new, interval=kind, level=self.level)
            low, high = table["lower", "upper"].to_numpy().T
            if np.isfinite(low).any():
                yield (
                    ax.vlines(at, low, high, colour, lw=width)
                    if bars
                    else ax.fill_between(at, low, high, color=colour, alpha=alpha, lw=0),
                    f"{percent(self.level)} {kind} interval",
                )

    def grid(self, name: str) -> Any:
        if levels := self.levels(name):
            return [value for value, _ in levels[:_MOST_LEVELS]]
        values = self.inputs.numbers(Input(name, False))
        x = np.quantile(values, np.linspace(0, 1, 40), method="nearest")
        if any(user in self.design.levels for user in self.inputs.users[name]):
            return np.unique(x)  # a value between these might make an unknown level
        low, high = self.fit.range_of(name)
        return np.union1d(x, np.linspace(low, high, 80))

    def groups(self, name: str, with_data: bool) -> tuple[str, list[tuple[Any, str]]]:
        """A column to draw a line for each value of: the only other one, or a partner."""
        others = [other for other in self.design.predictors if other != name]
        if not (with_data and len(others) == 1 and self.levels(others[0])):
            labels = self.inputs.users[name]
            terms = (term for term in self.design.terms if {*labels} & {*term.variables})
            near = {
                n for term in terms for v in term.variables for n in self.design.nodes[v].names()
            }
            others = [other for other in others if other in near]
        if not others or len(self.fits) > 1:
            return "", [(None, "")]
        choices = self.inputs.choices(Input(others[0], False))
        if len(choices) > len(COLOURS):
            self.remark(f"Only a factor's first {len(COLOURS)} levels have lines.")
        return others[0], choices[: len(COLOURS)]

    def scatter(self, ax: Axes, x: Array, y: Array, rank: Array, trend: bool = True) -> None:
        """With the three rows that are highest in `rank` named."""
        drawn = self.sample["drawn"]
        dots(ax, x, y, drawn)
        if trend:
            ax.plot(*smooth(x[drawn], y[drawn]), color=RED, lw=1.5)
        self.name_rows(ax, x, y, rank)

    def name_rows(self, ax: Axes, x: Array, y: Array, rank: Array) -> None:
        rank = np.where(np.isfinite(x + y), abs(rank), np.nan)
        named = np.argsort(-rank)[: min(3, (rank > 0).sum())]
        if len(named):
            tag(ax, x[named], y[named], [str(row) for row in self.sample["row"][named]])
            self.remark("Numbers name the most extreme rows, counting from 0.")

    @property
    def resid(self) -> tuple[Array, str]:
        name = "Weighted residual" if self.design.weights else "Residual"
        return self.sample["weighted"] * (not self.fit.is_exact), name

    def fitted(self, ax: Axes) -> None:
        e, name = self.resid
        ax.axhline(0, color=GREY, lw=1)
        self.scatter(ax, self.sample["fitted"], e, e)
        label(ax, "Residuals against fitted", f"Fitted {self.y}", name)

    def qq(self, ax: Axes) -> None:
        sample = self.sample
        e, name = (
            (sample["std_resid"], "Standardised residual") if "hat" in sample.found else self.resid
        )
        scores, usable = sample.normal_scores(e), sample["drawn"] & np.isfinite(e)
        shown = np.argsort(scores)[: np.isfinite(scores).sum()]
        if len(shown) > 400:  # in the middle, the points would only cover each other
            shown = np.concatenate(
                [shown[:100], shown[100 : -100 : len(shown) // 150], shown[-100:]]
            )
        dots(ax, scores[shown], e[shown], usable[shown])
        if usable.any():
            low, high = np.quantile(e[usable], [0.25, 0.75])
            ax.axline((-0.6745, low), (0.6745, high), color=RED, lw=1.2)
        self.name_rows(ax, scores, e, e)
        label(ax, "Normal Q-Q", "Normal quantile", name)

    def scale(self, ax: Axes) -> None:
        size = np.sqrt(abs(self.sample["std_resid"]))
        self.scatter(ax, self.sample["fitted"], size, size)
        ax.set_ylim(bottom=0)
        label(ax, "Scale-location", f"Fitted {self.y}", "√|standardised residual|")

    def leverage(self, ax: Axes) -> None:
        sample = self.sample
        ax.axhline(0, color=GREY, lw=1)
        self.scatter(ax, sample["hat"], sample["std_resid"], sample["cooks_d"])
        right, ends = min(ax.get_xlim()[1], 1), ax.get_ylim()
        hat = np.linspace(0, right, 100)[1:]
        for distance, dashes in ((0.5, ":"), (1, "--")):
            limit = np.sqrt(distance * len(self.solution.kept) * (1 - hat) / hat)
            if limit[-1] < max(map(abs, ends)):
                ax.plot(hat, limit, hat, -limit, ls=dashes, color=GREY, lw=1)
                self.remark("Grey curves mark Cook's distances of 0.5 (dotted) and 1.")
        ax.set(xlim=(0, None), ylim=ends)
        label(ax, "Residuals against leverage", "Leverage", "Standardised residual")

    def diagnostics(self) -> list[Panel]:
        more = [self.scale, self.leverage] if self.fit.require_row_values().leverage else []
        return [self.fitted, self.qq, *more]

    def residuals(self) -> list[Panel]:
        def draw(name: str, ax: Axes) -> None:
            (e, kind), drawn = self.resid, self.sample["drawn"]
            ax.axhline(0, color=GREY, lw=1)
            self.against(ax, name, e)
            if not self.levels(name):
                ax.plot(*smooth(self.places(name)[drawn], e[drawn]), color=RED, lw=1.5)
            label(ax, "", self.axis_name(name), kind)

        return [partial(draw, name) for name in self.chosen(self.design.predictors)]

    def observed(self, ax: Axes) -> None:
        x, y = self.sample["fitted"], self.sample["observed"]
        self.scatter(ax, x, y, self.resid[0], trend=False)
        ax.axline((x[0], x[0]), slope=1, color=BLUE, lw=1.5)
        label(ax, "Observed against predicted", f"Predicted {self.y}", f"Observed {self.y}")

    def added(self) -> list[Panel]:
        def draw(name: str, ax: Axes) -> None:
            x, y = self.sample.added(self.fit, self.design.names.index(name))
            self.scatter(ax, x, y, self.resid[0], trend=False)
            ends = np.array([x.min(), x.max()])
            ax.plot(ends, self.fit.coef[name] * ends, color=BLUE, lw=1.5)
            label(ax, "", f"{coefficient_names(self.fit)[name]} | others", f"{self.y} | others")

        names = [self.design.names[j] for j in self.solution.kept if j]
        return [partial(draw, name) for name in self.chosen(names)]

    def sums(self) -> list[Panel]:
        """SST, SSR and SSE as distances."""
        fit, sample, solution = self.fit, self.sample, self.solution
        centre = solution.root.mean[-1] if self.design.intercept else 0
        y, fitted = (sample[name] - sample["offset"] for name in ("observed", "fitted"))
        name, *others = self.design.predictors or [""]
        alone = name and not others and not self.levels(name)
        x, what = self.places(name) if alone else fitted, modelled(self.design)
        rows = np.flatnonzero(sample["drawn"])
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_DISTANCES)).astype(int)]
        if len(rows) < fit.nobs:
            self.remarks.clear()  # the sample's own remark no longer holds
            self.remark_sample(f"{len(rows)} rows are drawn", f"; the sums are of all {fit.nobs:,}")
        rows = rows[x[rows].argsort()]
        x, y, fitted = x[rows], y[rows], fitted[rows]

        def draw(title: str, total: float, ends: tuple[Any, Any], colour: str, ax: Axes) -> None:
            ax.vlines(x, *ends, colour, lw=1.2)
            ax.axhline(centre, color=GREY, ls="--", lw=1)
            ax.plot(x, fitted, color=INK, lw=1.2)
            dots(ax, x, y, np.ones(len(x), bool))
            if alone:
                self.axis(ax, name)
            label(ax, f"{title} = {rounded(total, 4)}", name if alone else f"Fitted {what}", what)

        base, rss = "mean" if self.design.intercept else "zero", solution.rss
        return [
            partial(
                draw, f"Data to {base}: SST", solution.explained + rss, (centre, y), COLOURS[2]
            ),
            partial(draw, f"Fit to {base}: SSR", solution.explained, (centre, fitted), BLUE),
            partial(draw, "Data to fit: SSE", rss, (fitted, y), RED),
        ]
