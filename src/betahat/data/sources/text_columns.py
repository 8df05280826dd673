"""What columns of text mean, decided once for the whole source however its rows are split."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from betahat.data.reading.cells import (
    FEW_LEVELS,
    MISSING,
    NO_VALUE,
    TRUTHS,
    Notation,
    Spelling,
    Typed,
    as_labels,
    read_column,
)
from betahat.data.sources.kinds import DATE, LOGICAL, NUMBER, TEXT, kind_of, require_kind
from betahat.data.sources.months import YEAR_AND_MONTH, first_days
from betahat.data.sources.source import Batch, Memory, Source
from betahat.errors import BetahatError
from betahat.numerics.block import Array
from betahat.numerics.sampling import scramble

_RANDOM_CELLS, _DISTINCT_CELLS = 10_000, 1000
_BATCH_ROWS = 2**17
_TYPES = {NUMBER: pl.Float64(), DATE: pl.Datetime("us"), LOGICAL: pl.Boolean()}


class Cells(NamedTuple):
    """A text column, or a sample of it, and each cell's row."""

    text: pl.Series
    rows: Array

    def typed(self, usual: Notation) -> Typed:
        """The values that the cells hold. `usual` decides what they leave open."""
        spelling = Spelling(
            missing=MISSING if usual.missing is None else usual.missing, usual=usual
        )
        return _read(self.text, spelling, self.rows)

    def may_be_codes(self) -> bool:
        """Whether the cells are zero-padded digits, or a few whole numbers that repeat."""
        cells = as_labels(self.text, Spelling()).drop_nulls()
        cells = cells.filter(~cells.str.to_lowercase().is_in(NO_VALUE))
        if not cells.str.contains("^-?[0-9]+$").all():
            return False
        distinct = cells.unique()
        if distinct.is_in(["0", "1"]).all():  # as a factor, these give the same fit
            return False
        return distinct.str.contains("^0[0-9]").any() or len(distinct) <= min(
            FEW_LEVELS, len(cells) - 1
        )


def _read(cells: pl.Series, spelling: Spelling, rows: Array) -> Typed:
    if spelling.usual.dates != YEAR_AND_MONTH:
        return read_column(cells, spelling, rows)
    typed = read_column(first_days(cells).cast(pl.String).fill_null(cells), spelling, rows)
    return typed._replace(notation=replace(typed.notation, dates=YEAR_AND_MONTH))


def cells_of(source: Source, names: Sequence[str]) -> dict[str, Cells]:
    """All the cells of rows in memory. Of others, one pass draws a sample that has the first
    distinct cells, however rare, and cells at random from all the rows."""
    if not names:
        return {}
    chosen = source.select(names)
    if isinstance(chosen, Memory):
        rows = chosen.whole.rows
        return {n: Cells(pl.Series(n, c).cast(pl.String), rows) for n, c in chosen.head().items()}

    def draw(batch: Batch) -> list[pl.DataFrame]:
        places = pl.DataFrame({"row": batch.rows, "key": scramble(batch.rows)})
        cells = (pl.Series("cell", batch.columns[name]).cast(pl.String) for name in names)
        return [_thinned(places.with_columns(column)) for column in cells]

    def merge(a: list[pl.DataFrame], b: list[pl.DataFrame]) -> list[pl.DataFrame]:
        return [_thinned(pl.concat(both)) for both in zip(a, b)]

    if (samples := chosen.fold(draw, merge, _BATCH_ROWS)) is None:
        return {name: Cells(pl.Series(name, [], pl.String), np.zeros(0, int)) for name in names}
    return {n: Cells(s["cell"].alias(n), s["row"].to_numpy()) for n, s in zip(names, samples)}


def _thinned(cells: pl.DataFrame) -> pl.DataFrame:
    cells = cells.drop_nulls("cell")
    first, key = pl.col("cell").is_first_distinct(), pl.col("key")
    early = first & (first.cum_sum() <= _DISTINCT_CELLS)
    return cells.filter(early | (key <= key.bottom_k(_RANDOM_CELLS).max()))


def with_values(source: Source, found: Mapping[str, Typed]) -> Source:
    """The source with each column that `Cells.typed` found values in read as those values."""

    def conversion(name: str, typed: Typed) -> Callable[[Any, Array], pl.Series]:
        if source.height is not None:  # the cells were the whole column
            return lambda column, rows: typed.values
        return partial(parse, name, str(kind_of(typed.values)), typed.notation)

    values = {name: typed for name, typed in found.items() if kind_of(typed.values) != TEXT}
    return source.converted({name: conversion(name, typed) for name, typed in values.items()})


def parse(name: str, kind: str, notation: Notation, column: Any, rows: Array) -> pl.Series:
    """One batch of a text column, read as the whole column was found to be written."""
    missing = MISSING if notation.missing is None else notation.missing
    usual = replace(notation, unit=notation.unit or "")
    spelling = Spelling(notation.decimal or ".", notation.dates, missing, usual=usual)
    cells = pl.Series(name, column).cast(pl.String)
    found = _read(cells, spelling, rows)
    require_unit(name, found.notation, notation)
    return as_wanted(found.values, kind, name).cast(_TYPES[kind])


def as_wanted(values: pl.Series, kind: str, name: str) -> pl.Series:
    """A few cells of a column of `kind` may pass for labels: nothing but F, or but '-'."""
    if values.dtype == pl.String:
        words = values.str.to_lowercase()
        values = values.set(words.is_in(NO_VALUE), None)
        if not values.count() or (kind == LOGICAL and words.is_in([*TRUTHS, *NO_VALUE]).all()):
            return words.replace_strict(TRUTHS, default=None, return_dtype=pl.Int8).cast(
                _TYPES[kind]
            )
    return pl.Series(require_kind(values, kind, name))


def require_unit(name: str, found: Notation, wanted: Notation) -> None:
    if found.unit and wanted.unit and found.unit != wanted.unit:
        raise BetahatError(
            f"Column '{name}' should hold numbers in {wanted.unit}, but has them in {found.unit}."
        )
