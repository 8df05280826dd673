"""Plots of models' own tables: their coefficients, penalised paths and likelihood profiles."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from betahat.analysis.wording.names import coefficient_names, response_name
from betahat.analysis.wording.numbers import percent, rounded
from betahat.data.sources.kinds import DATE
from betahat.errors import BetahatError
from betahat.formula.design import INTERCEPT
from betahat.models.fit import Fit, Model
from betahat.models.parts import PenaltyPath
from betahat.numerics.covariance import critical
from betahat.reporting.coefficients import names_in, shown_estimates, wide_terms
from betahat.reporting.plots.drawing import Drawing, Plots
from betahat.reporting.plots.style import (
    BLUE,
    COLOURS,
    DASHES,
    GREY,
    INK,
    RED,
    label,
    legend,
    short,
)

_MOST_COEFFICIENTS = 30
_PERIODS = {"year": 365.25, "week": 7, "day": 1, "hour": 1 / 24}


class ModelPlots(Plots):
    def __init__(self, models: Sequence[Model], level: float) -> None:
        self.models, self.model, self.level = models, models[0], level
        self.kinds = ["coefficients"]
        if len(models) > 1:
            return
        if self.model.likelihood:
            self.kinds = ["profile", "coefficients"]
        if path := self.model.penalty_path:
            self.kinds = ["path"] if path.cv is None else ["cv", "path"]
            if self.model.has_estimates:
                self.kinds.append("coefficients")

    def coefficients(self, drawing: Drawing) -> None:
        fits = [model.regression for model in self.models if model.regression]
        tables = [shown_estimates(model, self.level, not self.models[1:]) for model in self.models]
        tables = [table.filter(~pl.col("is_arbitrary")).drop_nulls("estimate") for table in tables]
        labels = {name: text for table in tables for name, text in table["term", "label"].rows()}
        if 0 < len(fits) < len(tables) and len(labels) == sum(map(len, tables)):
            raise BetahatError("These models have no coefficient in common to draw side by side.")
        wide = {name for fit in fits for name in names_in(fit.design, wide_terms(fit.design))}
        usual = [name for name in labels if name != INTERCEPT and name not in wide]
        names = drawing.chosen(
            usual if usual and not drawing.terms else list(labels), _MOST_COEFFICIENTS
        )
        steps = {name: step for fit in reversed(fits) for name, step in _steps(fit, names).items()}
        texts = [short(labels[n] + (f", per {steps[n][1]}" if n in steps else "")) for n in names]
        if steps:
            drawing.remark(
                "Where a name has a step, such as 'per 10', the point is the coefficient times "
                "that step, so it is not the number in the table."
            )
        is_tall = any("\n" in text for text in texts)
        drawing.size = 7, 0.8 + len(names) * (0.15 + 0.1 * max(len(tables), 2 * is_tall))
        responses = {response_name(fit.design) for fit in fits}
        what = "Estimate"
        if len(responses) == 1 and not any(model.likelihood for model in self.models):
            what = f"Difference in {responses.pop()}"
        if any("conf_low" in table.columns for table in tables):
            what += f", with {percent(self.level)} interval"

        @drawing.add
        def draw(ax: Axes) -> None:
            ax.axvline(0, color=GREY, lw=1)
            entries = []
            for j, table in enumerate(tables):
                table, colour = table.filter(pl.col("term").is_in(names)), COLOURS[j % len(COLOURS)]
                at = np.array([names.index(name) for name in table["term"]])
                at = at + (j - (len(tables) - 1) / 2) * 0.7 / len(tables)
                scale = np.array([steps[n][0] if n in steps else 1 for n in table["term"]])
                if "conf_low" in table.columns:
                    low, high = table["conf_low", "conf_high"].to_numpy().T * scale
                    ax.hlines(at, low, high, colour)
                estimates = table["estimate"].to_numpy() * scale
                (mark,) = ax.plot(estimates, at, "osD^v"[j % 5], color=colour, ms=5)
                entries.append((mark, f"Model ({j + 1})"))
            ax.set_yticks(range(len(names)), texts)
            ax.set_ylim(len(names) - 0.5, -0.5)
            ax.grid(axis="y", color=GREY, alpha=0.2)
            ax.set_xlabel(short(what, 46, 3))
            if len(tables) > 1:
                legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))

    @property
    def penalties(self) -> PenaltyPath:
        assert self.model.penalty_path
        return self.model.penalty_path

    def lambda_axis(self, ax: Axes) -> list[tuple[Any, str]]:
        path = self.penalties
        if path.lambdas.min() > 0:
            ax.set_xscale("log")
            ax.xaxis.set_major_formatter("{x:,g}")
            is_narrow = np.ptp(np.log10(path.lambdas)) < 1
            ax.xaxis.set_minor_formatter("{x:,g}" if is_narrow else "")
        named = {"Least error": path.lambda_min, "Within one standard error": path.lambda_1se}
        return [
            (ax.axvline(value, color=INK, ls=dashes, lw=1), f"{name}: {rounded(value)}")
            for (name, value), dashes in zip(named.items(), ("--", ":"))
            if value is not None
        ]

    def path(self, drawing: Drawing) -> None:
        lambdas, table, fit = self.penalties.lambdas, self.penalties.path, self.model.regression
        paths = table["estimate"].to_numpy().reshape(len(lambdas), -1).T
        names, shown = table["term"][: len(paths)].to_list(), coefficient_names(self.model, False)
        sds = _sds(fit) if fit else {}
        paths = paths * np.array([sds.get(name, 1) for name in names])[:, None]
        order = np.argsort(-abs(paths).max(axis=1), kind="stable")
        named = [names.index(n) for n in drawing.chosen(names)] if drawing.terms else order[:7]
        rest = [np.column_stack([lambdas, paths[j]]) for j in order[:500] if j not in named]
        if rest:
            drawing.remark("Grey lines are of smaller coefficients.")

        @drawing.add
        def draw(ax: Axes) -> None:
            ax.add_collection(LineCollection(rest, colors=GREY, lw=0.6, rasterized=len(rest) > 50))
            entries = []
            for k, j in enumerate(named):
                style = DASHES[k % 3] if len(lambdas) > 1 else "o"
                (mark,) = ax.plot(lambdas, paths[j], style, color=COLOURS[k % len(COLOURS)], lw=1.6)
                entries.append((mark, shown[names[j]]))
            if entries := entries + self.lambda_axis(ax):
                legend(ax, entries, loc="upper left", bbox_to_anchor=(1, 1))
            what = "Coefficient, per sd of its term" if sds else "Coefficient"
            label(ax, f"{self.model.method.capitalize()} coefficients", "Penalty (lambda)", what)

    def cv(self, drawing: Drawing) -> None:
        assert self.penalties.cv is not None
        x, error, spread = self.penalties.cv["lambda", "mean_error", "std_error"].to_numpy().T
        drawing.remark("A bar is one standard error each way.")

        @drawing.add
        def draw(ax: Axes) -> None:
            ax.vlines(x, error - spread, error + spread, GREY, lw=0.8)
            ax.plot(x, error, "o", color=RED, ms=3)
            legend(ax, self.lambda_axis(ax), loc="upper left", bbox_to_anchor=(1, 1))
            label(ax, "Cross-validation", "Penalty (lambda)", "Mean squared error")

    def profile(self, drawing: Drawing) -> None:
        assert self.model.likelihood
        table = self.model.likelihood.profile((self.level + 4) / 5)
        drawing.remark(f"The dashed line cuts each profile at its {percent(self.level)} limits.")

        def draw(name: str, ax: Axes) -> None:
            curve = table.filter(term=name).sort("value")
            ax.plot(curve["value"].to_numpy(), abs(curve["z"].to_numpy()), color=BLUE, lw=1.8)
            ax.axhline(float(critical(self.level, np.inf)), color=RED, ls="--", lw=1)
            ax.set_ylim(bottom=0)
            label(ax, "", coefficient_names(self.model)[name], "|z|, from the likelihood")

        for name in drawing.chosen(table["term"].unique(maintain_order=True).to_list()):
            drawing.add(partial(draw, name))


def _sds(fit: Fit) -> dict[str, float]:
    sds = fit.column_sds()
    return {} if sds is None else {n: sd for n, sd in zip(fit.design.names[1:], sds.tolist()) if sd}


def _steps(fit: Fit, names: Sequence[str]) -> dict[str, tuple[float, str]]:
    """A round step of about each term's spread, and its name, where 1 is far from that. Without
    them, the term with the largest unit would flatten the rest."""
    design, sds, steps = fit.design, _sds(fit), {}
    numeric = (t for t in design.terms if not design.levels.keys() >= {*t.variables})
    dates = {design.names[j] for j, n in design.plain_columns.items() if design.kinds[n] == DATE}
    for name in sds.keys() & names & {*names_in(design, numeric)} if names[1:] else ():
        if name in dates:
            period = next((p for p, days in _PERIODS.items() if days < 4 * sds[name]), "hour")
            steps[name] = _PERIODS[period], period
        elif not 0.1 < sds[name] < 3:
            step = 10.0 ** round(math.log10(1.5 * sds[name]))
            steps[name] = step, rounded(step)
    return steps
