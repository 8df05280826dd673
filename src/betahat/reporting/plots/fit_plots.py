"""The plots of fits from a formula: which kinds they have, and their predictions as lines."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from betahat.analysis.diagnostics.partial_residuals import curve_terms
from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.analysis.explanation.inputs import Input, Inputs
from betahat.analysis.wording.names import absorbed_names, unquoted
from betahat.analysis.wording.numbers import percent
from betahat.errors import BetahatError, listing
from betahat.models.fit import Fit, Model
from betahat.models.prediction import Interval
from betahat.numerics.block import Array
from betahat.reporting.coefficients import described_columns, time_columns
from betahat.reporting.plots.data_plots import DataPlots
from betahat.reporting.plots.drawing import Drawing
from betahat.reporting.plots.model_plots import ModelPlots
from betahat.reporting.plots.residual_plots import ResidualPlots
from betahat.reporting.plots.style import (
    COLOURS,
    DASHES,
    GREY,
    INK,
    MOST_TICKS,
    label,
    legend,
    legend_above,
)

Curve = Callable[..., Any]
Band = tuple[str, Array, Array]


class FitPlots(ModelPlots, ResidualPlots):
    """Of the first fit from a formula, and of any other models beside it."""

    def __init__(
        self,
        models: Sequence[Model],
        level: float,
        curve: Curve | None = None,
        inputs: Inputs | None = None,
    ) -> None:
        super().__init__(models, level)
        self.fits = [model.regression for model in models if model.regression]
        self.fit, self.design, self.curve = self.fits[0], self.fits[0].design, curve
        if inputs:
            self.inputs = inputs
        if models[1:]:
            self.kinds = ["line", "coefficients"]
        elif self.fit.has_estimates:
            self.kinds = list(dict.fromkeys([*self.kinds[:-1], *self._own_kinds()]))

    def _own_kinds(self) -> Iterator[str]:
        if len(self.design.predictors) == 1:
            yield "line"
        if not self.fit.rows:
            yield "coefficients"
        yield from ("diagnostics", "fitted", "qq", "residuals", "observed", "histogram")
        yield from ("line", "effects", "coefficients", "pairs")
        if time_columns(self.design):
            yield "time"
        if curve_terms(self.design):
            yield "component"
        if self.fit.require_row_values().leverage:
            yield from ("scale", "leverage", "added", "sums")

    @cached_property
    def inputs(self) -> Inputs:  # type: ignore[override]
        return _inputs_of(self.fit)

    def pairs(self, drawing: Drawing) -> None:
        DataPlots(described_columns(self.fit)).pairs(drawing)

    def line(self, drawing: Drawing) -> None:
        """The data, with the fit and its bands; of several models, their lines."""
        if len({fit.design.response for fit in self.fits}) > 1:
            raise BetahatError("Fits that are drawn together must have the same response.")
        names = sorted(self.design.predictors, key=lambda name: bool(self.levels(name)))
        for name in drawing.chosen(names, 1):
            self.add_lines(drawing, name, with_data=self.fit.rows is not None)

    def effects(self, drawing: Drawing) -> None:
        for name in drawing.chosen(self.design.predictors):
            self.add_lines(drawing, name, with_data=False)

    def add_lines(self, drawing: Drawing, name: str, with_data: bool) -> None:
        x, has_levels = self.grid(name), bool(self.levels(name))
        by, groups = self.groups(drawing, name, with_data)
        lines: list[tuple[str, Array, list[Band]]]
        if self.models[1:]:
            lines = [(self.name_of(model), self.along(model, name, x), []) for model in self.models]
        else:
            grids = [{name: x, **({by: [value] * len(x)} if by else {})} for value, _ in groups]
            rows = [self.inputs.grid(grid, len(x)) for grid in grids]
            lines = [
                (f"{by}: {text}", self.fit.predict(new)["fit"].to_numpy(), list(self.bands(new)))
                for new, (_, text) in zip(rows, groups)
            ]
        self.remark_on_lines(drawing, {name, by}, with_data)
        is_alone = len(self.design.predictors) == 1 and not self.models[1:]
        if not is_alone and lines[0][2]:
            drawing.remark(f"Bands and bars are {percent(self.level)} confidence intervals.")

        @drawing.add
        def draw(ax: Axes) -> None:
            if with_data:
                colours: Any = INK
                if by and self.levels(by):
                    group = np.fmin(self.places(by), len(COLOURS)).astype(int)
                    colours = np.take([*COLOURS, GREY], group)
                self.against(ax, name, self.sample["observed"], colours)
            entries: list[tuple[Any, str]] = []
            for j, (text, y, bands) in enumerate(lines):
                at = np.arange(len(x)) + (j - (len(lines) - 1) / 2) / 12 if has_levels else x
                colour, dashes = COLOURS[j % len(COLOURS)], DASHES[j % len(DASHES)]
                (mark,) = ax.plot(at, y, "o" if has_levels else dashes, color=colour, lw=2)
                if lines[1:]:
                    entries.append((mark, text))
                for (words, low, high), width, alpha in zip(bands, (3, 1), (0.22, 0.09)):
                    band = (
                        ax.vlines(at, low, high, colour, lw=width)
                        if has_levels
                        else ax.fill_between(at, low, high, color=colour, alpha=alpha, lw=0)
                    )
                    if is_alone:
                        entries.append((band, words))
            label(ax, "", self.axis(ax, name), self.y if with_data else f"Predicted {self.y}")
            if lines[1:]:
                legend_above(ax, entries)
            elif entries:
                legend(ax, entries)

    def remark_on_lines(self, drawing: Drawing, varied: set[str], with_data: bool) -> None:
        if with_data:
            self.rows_for(drawing)
        if {other for fit in self.fits for other in fit.design.predictors} - varied:
            drawing.remark("Other predictors are held at their medians and reference levels.")
        if absorbed := absorbed_names(self.design):
            drawing.remark(f"Predictions are at the average effect of {listing(absorbed)}.")

    def name_of(self, model: Model) -> str:
        if (fit := model.regression) is None:
            return f"your own curve ({model.method})"
        if len({each.formula for each in self.fits}) == 1:
            return fit.method
        return f"{unquoted(fit.formula)} ({fit.method})"

    def along(self, model: Model, name: str, x: Any) -> Array:
        """One of several models' predictions."""
        if fit := model.regression:
            inputs = self.inputs if fit is self.fit else _inputs_of(fit)
            return fit.predict(inputs.grid({name: x}, len(x)))["fit"].to_numpy()
        if not callable(self.curve):
            raise BetahatError(
                "A fit by mle() has no formula, so its line is unknown. Give it as a function of "
                f"{name} and the parameters, as in curve=lambda x, b0, b1: b0 + b1 * x."
            )
        known = getattr(model, "params", {})
        asked = list(signature(self.curve).parameters.values())[1:]
        named = [each.name for each in asked if each.kind is not each.VAR_KEYWORD]
        if unknown := [each for each in named if each not in known]:
            raise BetahatError(
                f"curve takes {listing(unknown)}, but the fit's parameters are {listing(known)}."
            )
        given = known if len(named) < len(asked) else {each: known[each] for each in named}
        y = np.asarray(self.curve(np.asarray(x), **given), float)
        if y.shape not in ((), (len(x),)):
            raise BetahatError(f"curve must give one number for each value of {name}.")
        return y + np.zeros(len(x))

    def bands(self, new: Any) -> Iterator[Band]:
        """The range of one row is drawn only where no other predictor spreads the data."""
        kinds: dict[Interval, bool] = {
            "confidence": self.fit.has_confidence_interval,
            "prediction": self.fit.has_prediction_interval and len(self.design.predictors) == 1,
        }
        for kind in filter(kinds.get, kinds):
            table = self.fit.predict(new, interval=kind, level=self.level)
            low, high = table["lower", "upper"].to_numpy().T
            if np.isfinite(low).any():
                yield f"{percent(self.level)} {kind} interval", low, high

    def grid(self, name: str) -> Any:
        if levels := self.levels(name):
            return [value for value, _ in levels[:MOST_TICKS]]
        values = self.inputs.numbers(Input(name, False))
        if any(user in self.design.levels for user in self.inputs.users[name]):
            # A value between these might make an unknown level.
            return np.unique(np.quantile(values, np.linspace(0, 1, 500), method="nearest"))
        x = np.quantile(values, np.linspace(0, 1, 40), method="nearest")
        return np.union1d(x, np.linspace(*self.fit.range_of(name), 80))

    def groups(
        self, drawing: Drawing, name: str, with_data: bool
    ) -> tuple[str, list[tuple[Any, str]]]:
        """A column to draw a line for each value of: the only other one, or a partner."""
        others = [other for other in self.design.predictors if other != name]
        if not (with_data and len(others) == 1 and self.levels(others[0])):
            labels = self.inputs.users[name]
            terms = (term for term in self.design.terms if {*labels} & {*term.variables})
            near = {
                n for term in terms for v in term.variables for n in self.design.nodes[v].names()
            }
            others = [other for other in others if other in near]
        if not others or self.models[1:]:
            return "", [(None, "")]
        choices = self.levels(others[0]) or self.inputs.choices(Input(others[0], False))
        if len(choices) > len(COLOURS):
            drawing.remark(f"Only a factor's first {len(COLOURS)} levels have lines.")
        return others[0], choices[: len(COLOURS)]


def _inputs_of(fit: Fit) -> Inputs:
    return Inputs(fit, RowSample.of(fit, "plot()") if fit.rows else None)
