"""Predictions for new rows, with their intervals, on the model's scale or the response's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from operator import add
from typing import Any, Literal

import numpy as np
import polars as pl

from betahat.data.sources.source import Batch, Source
from betahat.errors import BetahatError, MissingColumn, NotAvailable, row_name
from betahat.formula.chunk import Chunk, encode
from betahat.formula.design import Design
from betahat.formula.new_rows import at_average_effects, new_rows
from betahat.formula.response import response_scale
from betahat.formula.rows import Rows, chunk_rows
from betahat.models.absorbed import Absorbed, Effects, effects_of_rows
from betahat.models.row_values import ResidualSummary
from betahat.models.tables import frame
from betahat.numerics.block import Array, Block
from betahat.numerics.covariance import critical
from betahat.numerics.inference import Inference
from betahat.numerics.predictor import LinearPredictor

Interval = Literal["confidence", "prediction"]


@dataclass(frozen=True)
class Intervals:
    inference: Inference
    kind: Interval
    level: float

    def half_widths(self, centred: Block, weights: Array | float) -> Array:
        covariance = self.inference.covariance
        variances = covariance.row_variances(self.inference.whitening.whitened(centred))
        if self.kind == "prediction":
            variances += covariance.variance / weights
        return critical(self.level, covariance.df) * np.sqrt(variances)


def predictions(
    design: Design,
    ranges: Array,
    predictor: LinearPredictor,
    new: Any,
    intervals: Intervals | None = None,
    absorbed: Absorbed | None = None,
) -> pl.DataFrame:
    """A row for each row of `new`, which may be a fit's own `Rows`."""
    weights = design.weights if intervals and intervals.kind == "prediction" else None
    names = ["fit", "lower", "upper"] if intervals else ["fit"]
    effects = absorbed.effects if absorbed else ()
    average = absorbed.average if absorbed else 0.0
    if effects and at_average_effects(design, new):
        predictor, effects = _without_absorbed_nulls(predictor, effects), ()

    def visit(batch: Batch) -> list[Array]:
        with np.errstate(all="ignore"):  # as a decorator, it could not be sent to a cluster
            return predicted(batch)

    def predicted(batch: Batch) -> list[Array]:
        chunk = encode(design, batch, fitting=False)
        centred = predictor.centred(chunk.block)
        fitted = predictor.fitted(centred) + chunk.offset
        nulls: Any = 0.0
        if effects:
            total, nulls = map(chunk.among_kept, effects_of_rows(effects, design, batch))
            fitted += np.asarray(total) - average
        if predictor.has_aliased:
            fitted[predictor.undetermined(centred, nulls)] = np.nan
        columns = [fitted]
        if intervals:
            half = intervals.half_widths(centred, _new_weights(chunk, weights) if weights else 1)
            columns += [fitted - half, fitted + half]
        columns.append(_outside(design, ranges, chunk))
        if chunk.kept is None:
            return [np.array(columns)]
        every = np.full((len(columns), batch.height), np.nan)
        every[:, chunk.kept] = columns
        return [every]

    pieces = _source(design, new, weights).fold(visit, add, chunk_rows(design))
    *values, outside = np.concatenate(pieces or [np.empty((len(names) + 1, 0))], axis=1)
    flags = pl.Series(outside, nan_to_null=True).cast(pl.Boolean)
    return frame(dict(zip(names, values)) | {"outside_range": flags})


def _without_absorbed_nulls(
    predictor: LinearPredictor, effects: Sequence[Effects]
) -> LinearPredictor:
    """A term that the effects absorb is part of their average, whatever its value."""
    varies = sum(np.ptp(each.dependencies, axis=1) for each in effects) > predictor.slack
    return replace(predictor, slack=np.where(varies, np.inf, predictor.slack))


def _source(design: Design, new: Any, weights: str | None) -> Source:
    try:
        return (
            new.source
            if isinstance(new, Rows)
            else new_rows(design, new, [weights] if weights else [])
        )
    except MissingColumn as error:
        if error.name != weights:
            raise
        raise BetahatError(
            "A weighted fit's prediction interval needs each new row's weight, "
            f"in a column named '{weights}'."
        ) from None


def _new_weights(chunk: Chunk, name: str) -> Array:
    weights = np.asarray(chunk.among_kept(chunk.columns[name]))
    if len(wrong := chunk.rows[weights < 0]):
        raise BetahatError(f"The weight '{name}' is negative in {row_name(wrong[0])}.")
    return np.where(weights == 0, np.nan, weights)


def _outside(design: Design, ranges: Array, chunk: Chunk) -> Array:
    """1 for each row that has a predictor beyond the values that were fitted."""
    assert chunk.ranges is not None
    (low, high), outside = ranges, np.zeros(len(chunk.block))
    for j in np.flatnonzero((chunk.ranges[0] < low) | (chunk.ranges[1] > high)):
        values = chunk.among_kept(chunk.columns[design.numeric_predictors[j]])
        outside[(values < low[j]) | (values > high[j])] = 1
    return outside


def on_response_scale(
    design: Design,
    table: pl.DataFrame,
    interval: Interval | None,
    residuals: Callable[[], ResidualSummary] | None,
) -> pl.DataFrame:
    """Undo the response's transformation. A mean needs the `residuals`; a quantile does not."""
    if not design.nodes[str(design.response)].args:
        return table
    scale = response_scale(design)
    scale.require_complete()
    central = scale.undo
    if residuals:
        summary = residuals()
        if scale.log and np.isnan(summary.smearing).any():
            raise NotAvailable(
                f"This saved model lacks the smearing factor that undoes {design.response}. "
                "Fit it again from the data."
            )

        def central(values: Array) -> Array:
            return scale.mean(values, smearing=summary.smearing, mse=summary.rmse**2)

    with np.errstate(all="ignore"):
        undone = {"fit": central(table["fit"].to_numpy())}
        if interval:
            ends = table["lower"].to_numpy(), table["upper"].to_numpy()
            # One new value's limits are quantiles, which need no correction.
            if interval == "confidence" and residuals:
                undone["lower"], undone["upper"] = np.sort([central(end) for end in ends], axis=0)
            else:
                undone["lower"], undone["upper"] = scale.limits(*ends)
    return table.with_columns(frame(undone))
