"""Predictions for rows of many groups, each from its own group's fit."""

from dataclasses import replace
from functools import partial
from operator import add
from typing import Any

import numpy as np
import polars as pl

from betahat.data.sources.kinds import NUMBER, as_kind
from betahat.data.sources.source import Batch, Memory
from betahat.formula.chunk import encode, variable_value
from betahat.formula.design import Design
from betahat.formula.levels import UNSEEN
from betahat.formula.new_rows import new_rows
from betahat.formula.rows import chunk_rows
from betahat.models.by_group.grouped import Grouped, Split
from betahat.models.by_group.separately import each_fit
from betahat.models.by_group.together import Together
from betahat.models.fit import Scale
from betahat.models.linear.lm import LeastSquares
from betahat.models.prediction import Interval, on_response_scale
from betahat.models.row_values import ResidualSummary
from betahat.models.tables import frame
from betahat.numerics.block import Array


def predictions(
    grouped: Grouped,
    estimator: LeastSquares,
    together: Together | None,
    new: Any,
    interval: Interval | None,
    level: float,
    scale: Scale,
) -> pl.DataFrame:
    design, labels = grouped.rows.design.without_instruments(), grouped.labels
    weighted = [design.weights] if design.weights and interval == "prediction" else []
    source = (
        grouped.rows.source.collected() if new is None else _read(grouped, design, new, weighted)
    )
    if weighted:
        together = None
    names = ["fit", "lower", "upper"] if interval else ["fit"]

    def visit(batch: Batch) -> list[Array]:
        chunk = encode(design, batch, fitting=False)  # it refuses a level that no group has
        values = np.full((len(names) + 1, batch.height), np.nan)
        if together:
            codes = np.asarray(chunk.among_kept(labels.codes(batch)))
            kept = slice(None) if chunk.kept is None else chunk.kept
            values[:, kept] = together.predictions(chunk, codes, interval, level)
        return [values]

    if together and design.numeric_predictors:
        _ = together.ranges  # its pass must not start inside the threads
    pieces = source.fold(visit, add, chunk_rows(design))
    values = np.hstack(pieces or [np.empty((len(names) + 1, 0))])
    if together and scale == "response":
        table, residuals = frame(dict(zip(names, values))), partial(_residuals, together, source)
        values[:-1] = on_response_scale(design, table, interval, residuals).to_numpy().T
    if source.height and not (together and together.settled.all()):
        split = Split.by(labels, source)
        left = (np.diff(split.edges) > 0) & (~together.settled if together else True)
        for group, fit in each_fit(grouped, estimator, np.flatnonzero(left)):
            if not isinstance(fit, str):
                own = split.of(group)
                seen = _seen(fit.design, own)
                table = fit.predict(own.filtered(seen), interval=interval, level=level, scale=scale)
                values[:, split.own(group)[seen]] = table.cast(pl.Float64).to_numpy().T
    outside = pl.Series(values[-1], nan_to_null=True).cast(pl.Boolean)
    return frame(dict(zip(names, values)) | {"outside_range": outside})


def _residuals(together: Together, rows: Memory) -> ResidualSummary:
    """Its means are arrays, with those of each row's own group."""
    means = together.residual_means.take(together.grouped.labels.all_codes(rows), axis=1)
    return ResidualSummary(None, False, *means)


def _read(grouped: Grouped, design: Design, new: Any, also: list[str]) -> Memory:
    """The new rows, with their labels under the names that the fitted ones have."""
    kinds = {name: grouped.labels.kinds[alias] for alias, name in grouped.by.items()}
    design = replace(design, kinds=kinds | design.kinds)
    source = new_rows(design, new, [*kinds, *also])
    own = {name: name for name in source.names}
    rows = source.renamed(own | dict(grouped.by)).collected()
    # A typed 0.1 names the group whose label is 0.1 in single precision.
    singles = {
        alias: pl.Series(as_kind(rows.columns[alias], NUMBER, grouped.by[alias])).cast(dtype)
        for alias, dtype in grouped.labels.table.schema.items()
        if dtype == pl.Float32
    }
    return replace(rows, columns={**rows.columns, **singles})


@np.errstate(all="ignore")
def _seen(design: Design, rows: Memory) -> Array:
    """Whether each row has only levels that this design has."""
    seen = np.ones(rows.height, bool)
    for label in design.levels:
        names = design.nodes[label].names()
        columns = {name: as_kind(rows.columns[name], design.kinds[name], name) for name in names}
        seen &= variable_value(design, label, columns, rows.height) != UNSEEN
    return seen
