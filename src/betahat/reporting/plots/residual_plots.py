"""Plots of a fit's rows: its residuals and fitted values."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy import special

from betahat.analysis.diagnostics.partial_residuals import component_plus_residual, curve_terms
from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.analysis.explanation.inputs import Input, Inputs, spoken
from betahat.analysis.wording.calendar import reading_order
from betahat.analysis.wording.names import coefficient_names, modelled, response_name
from betahat.analysis.wording.numbers import rounded
from betahat.data.sources.kinds import DATE
from betahat.formula.response import response_scale
from betahat.numerics.block import Array
from betahat.numerics.lowess import smooth
from betahat.reporting.coefficients import time_columns
from betahat.reporting.plots.drawing import Drawing, over_time
from betahat.reporting.plots.style import (
    BLUE,
    COLOURS,
    GREY,
    INK,
    MOST_TICKS,
    RED,
    bars,
    date_axis,
    dots,
    label,
    legend,
    level_axis,
    tag,
)

_MOST_DISTANCES = 150


class ResidualPlots:
    """`inputs` has the fit, and the sample of its rows that is drawn."""

    inputs: Inputs

    @property
    def y(self) -> str:
        return response_name(self.inputs.design)

    @property
    def sample(self) -> RowSample:
        self.inputs.fit.require_rows("This plot")
        assert self.inputs.sample
        return self.inputs.sample

    def rows_for(self, drawing: Drawing) -> RowSample:
        if not (sample := self.sample).complete:
            text = f"A random sample of {sample['drawn'].sum():,} of {sample.total:,} rows"
            drawing.remark_sample(text, " is drawn, with the extreme rows of them all")
        return sample

    @property
    def resid(self) -> tuple[Array, str]:
        """An exact fit's are rounding errors, and drawn as zero."""
        e, fit = self.sample["weighted"], self.inputs.fit
        name = "Weighted residual" if fit.design.weights else "Residual"
        return np.zeros(len(e)) if fit.is_exact else e, name

    def levels(self, name: str) -> list[tuple[Any, str]]:
        levels = self.inputs.levels(Input(name, False))
        order = reading_order([text for _, text in levels])
        return [(levels[j][0], spoken(levels[j][1])) for j in order]

    def places(self, name: str) -> Array:
        """The rows' values of a column; of a factor, their levels' places."""
        values = self.sample.columns[name]
        if not (levels := self.levels(name)):
            return values
        order = {value: j for j, (value, _) in enumerate(levels[:MOST_TICKS])}
        return np.array([order.get(value, np.nan) for value in values.tolist()], float)

    def against(self, ax: Axes, name: str, y: Array, colours: Any = INK) -> None:
        rows = self.sample["row"]
        jitter = (rows * 0.618034 % 1 - 0.5) / 3 if self.levels(name) else 0
        dots(ax, self.places(name) + jitter, y, self.sample["drawn"], colours, rows)

    def axis(self, ax: Axes, name: str) -> str:
        """Marks x for this column, and gives its label."""
        if levels := self.levels(name):
            level_axis(ax, [text for _, text in levels[:MOST_TICKS]])
        elif self.inputs.design.kinds[name] == DATE:
            date_axis(ax.xaxis)
        if len(levels) > MOST_TICKS:
            return f"{name} (first {MOST_TICKS} of {len(levels):,} levels)"
        return name

    def scatter(self, ax: Axes, x: Array, y: Array, rank: Array, trend: bool = True) -> None:
        """With the three rows that are highest in `rank` named."""
        drawn = self.sample["drawn"]
        dots(ax, x, y, drawn, rows=self.sample["row"])
        if trend:
            ax.plot(*smooth(x[drawn], y[drawn]), color=RED, lw=1.5)
        self.name_rows(ax, x, y, rank)

    def name_rows(self, ax: Axes, x: Array, y: Array, rank: Array) -> None:
        rank = np.where(np.isfinite(x + y), abs(rank), np.nan)
        named = np.argsort(-rank)[: min(3, (rank > 0).sum())]
        names = self.inputs.fit.require_rows("This plot").names(self.sample["row"][named])
        tag(ax, x, y, {j: name.label for j, name in zip(named, names)})

    def named_rows_for(self, drawing: Drawing) -> RowSample:
        sample = self.rows_for(drawing)
        titles = self.inputs.fit.require_rows("This plot").identifiers([]).columns
        how = titles[0] if titles else "their place in the data, counting from 0"
        drawing.remark(f"The most extreme rows are labelled by {how}.")
        return sample

    def fitted(self, drawing: Drawing) -> None:
        sample, (e, name) = self.named_rows_for(drawing), self.resid

        @drawing.add
        def draw(ax: Axes) -> None:
            ax.axhline(0, color=GREY, lw=1)
            self.scatter(ax, sample["fitted"], e, e)
            label(ax, "Residuals against fitted", f"Fitted {self.y}", name)

    def qq(self, drawing: Drawing) -> None:
        sample, (e, name) = self.named_rows_for(drawing), self.resid
        if "std_resid" in sample.found:
            e, name = sample["std_resid"], "Standardised residual"

        @drawing.add
        def draw(ax: Axes) -> None:
            scores, usable = sample.normal_scores(e), sample["drawn"] & np.isfinite(e)
            shown = np.argsort(scores)[: np.isfinite(scores).sum()]
            if len(shown) > 400:  # in the middle, the points would only cover each other
                shown = np.r_[shown[:100], shown[100 : -100 : len(shown) // 150], shown[-100:]]
            dots(ax, scores[shown], e[shown], usable[shown], rows=sample["row"][shown])
            if usable.any():
                low, high = np.quantile(e[usable], [0.25, 0.75])
                quartile = special.ndtri(0.75)
                ax.axline((-quartile, low), (quartile, high), color=RED, lw=1.2)
            self.name_rows(ax, scores, e, e)
            label(ax, "Normal Q-Q", "Normal quantile", name)

    def scale(self, drawing: Drawing) -> None:
        sample = self.named_rows_for(drawing)

        @drawing.add
        def draw(ax: Axes) -> None:
            size = np.sqrt(abs(sample["std_resid"]))
            ax.update_datalim([(0, 0)], updatex=False)
            self.scatter(ax, sample["fitted"], size, size)
            ax.set_ylim(bottom=0)
            label(ax, "Scale-location", f"Fitted {self.y}", "√|standardised residual|")

    def leverage(self, drawing: Drawing) -> None:
        sample = self.named_rows_for(drawing)
        rank = len(self.inputs.fit.require_leverage("This plot").kept)

        @drawing.add
        def draw(ax: Axes) -> None:
            ax.axhline(0, color=GREY, lw=1)
            ax.update_datalim([(0, 0)])
            self.scatter(ax, sample["hat"], sample["std_resid"], sample["cooks_d"])
            right, ends, entries = ax.get_xlim()[1], ax.get_ylim(), []
            hat = np.linspace(0, min(right, 1), 100)[1:]
            for distance, dashes in ((0.5, ":"), (1, "--")):
                limit = np.sqrt(distance * rank * (1 - hat) / hat)
                if limit[-1] < max(map(abs, ends)):
                    mark, _ = ax.plot(hat, limit, hat, -limit, ls=dashes, color=GREY, lw=1)
                    entries.append((mark, f"Cook's distance {distance}"))
            ax.set(xlim=(0, right), ylim=ends)
            if entries:
                legend(ax, entries, fontsize=7, framealpha=0.5)
            label(ax, "Residuals against leverage", "Leverage", "Standardised residual")

    def diagnostics(self, drawing: Drawing) -> None:
        self.fitted(drawing)
        self.qq(drawing)
        if self.inputs.fit.require_row_values().leverage:
            self.scale(drawing)
            self.leverage(drawing)

    def residuals(self, drawing: Drawing) -> None:
        drawn, (e, kind) = self.rows_for(drawing)["drawn"], self.resid

        def draw(name: str, ax: Axes) -> None:
            ax.axhline(0, color=GREY, lw=1)
            self.against(ax, name, e)
            if not self.levels(name):
                ax.plot(*smooth(self.places(name)[drawn], e[drawn]), color=RED, lw=1.5)
            label(ax, "", self.axis(ax, name), kind)

        for name in drawing.chosen(self.inputs.design.predictors):
            drawing.add(partial(draw, name))

    def observed(self, drawing: Drawing) -> None:
        sample = self.named_rows_for(drawing)

        @drawing.add
        def draw(ax: Axes) -> None:
            x = sample["fitted"]
            ax.axline((x[0], x[0]), slope=1, color=BLUE, lw=1.5)
            self.scatter(ax, x, sample["observed"], self.resid[0], trend=False)
            label(ax, "Observed against predicted", f"Predicted {self.y}", f"Observed {self.y}")

    def histogram(self, drawing: Drawing) -> None:
        drawn, (e, name) = self.rows_for(drawing)["drawn"], self.resid

        @drawing.add
        def draw(ax: Axes) -> None:
            area = bars(ax, e[drawn]) * drawn.sum()
            if sd := e[drawn].std():
                z = np.linspace(-3.5, 3.5, 71)
                bell = area / sd * np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
                ax.plot(e[drawn].mean() + z * sd, bell, color=RED, lw=1.5)
            label(ax, "Residuals, and a bell curve", f"{name} (observed less predicted)", "Rows")

    def time(self, drawing: Drawing) -> None:
        sample, name = (
            self.rows_for(drawing),
            drawing.chosen(time_columns(self.inputs.design), 1)[0],
        )
        columns, y = [sample.columns[name], sample["observed"], sample["fitted"]], self.y
        if (scale := response_scale(self.inputs.design)).log and scale.complete:
            columns[1:], y = map(scale.undo, columns[1:]), scale.inner.text
        when, observed, fitted = over_time(drawing, *(x[sample["drawn"]] for x in columns))

        @drawing.add
        def draw(ax: Axes) -> None:
            (actual,) = ax.plot(when, observed, color=INK, lw=0.7, alpha=0.6)
            if len(when) == len(sample["row"]):
                self.against(ax, name, columns[1])
            (model,) = ax.plot(when, fitted, color=BLUE, lw=1.8)
            legend(ax, [(actual, "Observed"), (model, "Predicted")])
            label(ax, "The fit over time", self.axis(ax, name), y)

    def component(self, drawing: Drawing) -> None:
        """Component-plus-residual plots."""
        sample, fit = self.named_rows_for(drawing), self.inputs.fit
        terms = {term.label: term.label for term in curve_terms(fit.design)}
        for term in list(terms):
            terms.setdefault(fit.design.nodes[term].names()[0], term)
        drawing.remark("The blue line is the model's shape, and the orange one that of the rows.")

        def draw(term: str, ax: Axes) -> None:
            found = component_plus_residual(fit, term, sample)
            ax.plot(*found.line, color=BLUE, lw=1.5, ls="--")
            ax.plot(*found.trend, color=RED, lw=1.5)
            self.scatter(ax, found.x, found.y, self.resid[0], trend=False)
            if found.is_date:
                date_axis(ax.xaxis)
            label(ax, "", found.x_name, "Its effect plus the residual")

        known: Sequence[str] = list(terms if drawing.terms else dict.fromkeys(terms.values()))
        for name in drawing.chosen(known):
            drawing.add(partial(draw, terms[name]))

    def added(self, drawing: Drawing) -> None:
        sample, fit = self.named_rows_for(drawing), self.inputs.fit
        names, shown = fit.design.names, coefficient_names(fit, False)

        def draw(name: str, ax: Axes) -> None:
            x, y = sample.added(fit, names.index(name))
            self.scatter(ax, x, y, self.resid[0], trend=False)
            ends = np.array([x.min(), x.max()])
            ax.plot(ends, fit.coef[name] * ends, color=BLUE, lw=1.5)
            label(ax, "", f"{shown[name]} | others", f"{self.y} | others")

        for name in drawing.chosen([names[j] for j in fit.require_leverage("This plot").kept if j]):
            drawing.add(partial(draw, name))

    def sums(self, drawing: Drawing) -> None:
        """SST, SSR and SSE as distances."""
        fit, design, sample = self.inputs.fit, self.inputs.design, self.sample
        solution = fit.require_leverage("This plot")
        centre = solution.root.mean[-1] if design.intercept else 0
        y, fitted = (sample[name] - sample["offset"] for name in ("observed", "fitted"))
        name, *others = design.predictors or [""]
        alone = name and not others and not self.levels(name)
        x, what = self.places(name) if alone else fitted, modelled(design)
        rows = np.flatnonzero(sample["drawn"])
        rows = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_DISTANCES)).astype(int)]
        if len(rows) < fit.nobs:
            drawing.remark_sample(
                f"{len(rows)} rows are drawn", f"; the sums are of all {fit.nobs:,}"
            )
        rows = rows[x[rows].argsort()]
        x, y, fitted = x[rows], y[rows], fitted[rows]

        def draw(title: str, total: float, ends: tuple[Any, Any], colour: str, ax: Axes) -> None:
            ax.vlines(x, *ends, colour, lw=1.2)
            ax.axhline(centre, color=GREY, ls="--", lw=1)
            ax.plot(x, fitted, color=INK, lw=1.2)
            dots(ax, x, y, np.ones(len(x), bool))
            across = self.axis(ax, name) if alone else f"Fitted {what}"
            label(ax, f"{title} = {rounded(total, 4)}", across, what)

        base, explained = "mean" if design.intercept else "zero", solution.explained
        for arguments in (
            (f"Data to {base}: SST", explained + solution.rss, (centre, y), COLOURS[2]),
            (f"Fit to {base}: SSR", explained, (centre, fitted), BLUE),
            ("Data to fit: SSE", solution.rss, (fitted, y), RED),
        ):
            drawing.add(partial(draw, *arguments))
