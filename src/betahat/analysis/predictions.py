"""A table with a model's predictions beside its own columns, and why any are blank."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from betahat.data.sources.frames import Names
from betahat.data.sources.input_table import InputTable
from betahat.display import Result
from betahat.errors import count, listing
from betahat.formula.new_rows import with_inputs
from betahat.formula.response import response_scale
from betahat.models.by_group.fits import GroupFits
from betahat.models.fit import Fit

_ROWS_AT_ONCE = 250_000


@dataclass
class Predictions:
    """`settings` are options of the fit's `predict`. The notes are whole after `batches()` ends."""

    fit: Fit | GroupFits
    table: InputTable
    settings: Mapping[str, Any]
    rows: int = 0
    outside: int = 0
    blanks: Counter[str] = field(default_factory=Counter)  # by their cause

    def batches(self) -> Iterator[pl.DataFrame]:
        design, names = self.fit.design, Names(self.table.names)
        weighted = design.weights and self.settings.get("interval") == "prediction"
        also = [str(design.weights)] if weighted and names.has_all([str(design.weights)]) else []
        for batch, given in with_inputs(design, self.table, _ROWS_AT_ONCE, also):
            found = self.fit.predict(batch if isinstance(self.fit, Fit) else given, **self.settings)
            self._count(found, {names.find(name): batch.columns[name] for name in design.needed})
            for column in found:
                name = column.name
                while name in given.columns:
                    name += "_predicted"
                given = given.with_columns(column.alias(name))
            yield given

    def result(self) -> Result:
        table, title = pl.concat(self.batches()), "Predictions"
        if interval := self.settings.get("interval"):
            title += f", with {100 * self.settings.get('level', 0.95):g}% {interval} intervals"
        return Result(title, table, self.notes)

    def _count(self, found: pl.DataFrame, inputs: Mapping[str, Any]) -> None:
        self.rows += found.height
        self.outside += int(found["outside_range"].sum())
        blank = found["fit"].is_null()
        for name, column in inputs.items() if blank.any() else ():
            lacking = blank & _is_missing(pl.Series(column))
            self.blanks[f"'{name}' is missing"] += int(lacking.sum())
            blank &= ~lacking
        self.blanks[self._other_causes()] += int(blank.sum())

    def _other_causes(self) -> str:
        fit, design = self.fit, self.fit.design
        causes = []
        if isinstance(fit, GroupFits):
            causes.append("the row's group has no fit, or none for its levels")
        elif fit.has_estimates and fit.predictor.has_aliased:
            causes.append("the prediction depends on a coefficient that could not be estimated")
        if design.absorbed:
            factors = listing(":".join(factor) for factor in design.absorbed)
            causes.append(f"the fit has no effect for the row's {factors}")
        if not causes or any(design.nodes[v].args for t in design.terms for v in t.variables):
            causes.append("a function in the formula has no value there")
        return ", or ".join(causes)

    @property
    def notes(self) -> list[str]:
        origin, design = self.table.origin, self.fit.design
        notes = [*origin.notes, *origin.column_notes.values()] if origin else []
        if blanks := +self.blanks:
            causes = "; ".join(f"in {number:,}, {cause}" for cause, number in blanks.items())
            causes = causes if len(blanks) > 1 else next(iter(blanks))
            rows = f"{blanks.total():,} of {count(self.rows, 'row')}"
            notes.append(f"The prediction is left blank for {rows}: {causes}.")
        if self.outside:
            notes.append(
                f"A predictor is beyond the values that were fitted in {count(self.outside, 'row')}"
                ", so the model may not hold there."
            )
        response = str(design.response)
        if design.nodes[response].args and self.settings.get("scale") != "response":
            undo = "; --scale response undoes that" if response_scale(design).complete else ""
            notes.append(f"The predictions are of {response}{undo}.")
        return notes


def _is_missing(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        return column.fill_nan(None).is_null()
    return column.cast(pl.String).str.strip_chars().fill_null("") == ""


def usual_settings(fit: Fit | GroupFits, level: float = 0.95) -> dict[str, Any]:
    """For `predict`: the widest interval that the fit has, in the response's units if it can."""
    found: dict[str, Any] = {}
    if fit.has_confidence_interval:
        found["interval"] = "prediction" if fit.has_prediction_interval else "confidence"
        found["level"] = level
    way_back = response_scale(fit.design)
    can_undo = way_back.has_mean or fit.estimator.quantile is not None
    if way_back.response.args and way_back.complete and can_undo:
        found["scale"] = "response"
    return found
