"""`augment(data)`: a fit's per-row results beside the user's own table, in the table's own type."""

import sys
from collections.abc import Mapping, Sequence
from operator import add
from typing import Any

import numpy as np
import polars as pl

from betahat.data.sources.alignment import index_of
from betahat.data.sources.kinds import as_kind
from betahat.data.sources.source import Batch, Source
from betahat.errors import BetahatError, MissingColumn, count, row_name
from betahat.formula.design import Design
from betahat.formula.groups import keys_of
from betahat.formula.new_rows import new_rows, new_table
from betahat.formula.rows import Rows
from betahat.numerics.block import Array

_BATCH_ROWS = 2**17
_ADVICE = (
    "Give the table as it was fitted, and sort or filter the result. For other rows, use predict()."
)


def augmented(rows: Rows, results: pl.DataFrame, data: Any) -> Any:
    """`results` has a line for each row used, with its place as `row`."""
    if isinstance(data, pl.LazyFrame):  # a query may give its rows in another order each time
        return augmented(rows, results, data.collect()).lazy()
    if hasattr(type(data), "map_partitions"):
        whole = augmented(rows, results, data.compute())
        return sys.modules["dask.dataframe"].from_pandas(whole, data.npartitions, sort=False)
    lines = pl.Series(_matching_lines(rows, results["row"].to_numpy(), data)).replace(-1, None)
    added = results.drop("row").select(pl.all().gather(lines))
    return _beside(rows.design, data, added)


def _matching_lines(rows: Rows, used: Array, data: Any) -> Array:
    """For each row of `data`, its place among those used, or -1. A row goes by its pandas label
    or else by its place, and must hold the values that were fitted."""
    design, read = rows.design, rows.census.read
    names = (
        design.predictors if design.from_arrays else [n for n in design.kinds if n != "(weights)"]
    )
    try:
        given = _keys(design, new_rows(design, data, names), names)
    except MissingColumn as error:
        raise BetahatError(f"augment() needs the columns that were fitted. {error}") from None
    fitted = rows.gather(
        lambda chunk: np.asarray(chunk.among_kept(_batch_keys(design, chunk.batch, names)))
    )
    line_of = np.full(read + 1, -1)
    line_of[used] = np.arange(len(used))

    cause = f"It has {count(len(given), 'row')}, and the data that was fitted had {read:,}."
    by_label = _places_by_label(rows.source.index, index_of(data))
    by_place = np.arange(read) if len(given) == read else None
    for places in (places for places in (by_label, by_place) if places is not None):
        lines = line_of[places]
        if not (differs := (lines >= 0) & (fitted[lines] != given)).any():
            return lines
        cause = f"Its {row_name(int(differs.argmax()))} has other values than were fitted."
    raise BetahatError(f"This table's rows cannot be matched with the fit's. {cause} {_ADVICE}")


def _places_by_label(own: Any, index: Any) -> Array | None:
    """In the input, of each label of `index`, or -1; None if the labels identify no row."""
    if own is None or index is None or not own.is_unique or own.nlevels != index.nlevels:
        return None
    places = own.get_indexer(index)
    return places if (places >= 0).any() else None


def _keys(design: Design, source: Source, names: Sequence[str]) -> Array:
    pieces = source.fold(lambda batch: [_batch_keys(design, batch, names)], add, _BATCH_ROWS)
    return np.concatenate(pieces or [np.zeros(0, np.int64)])


def _batch_keys(design: Design, batch: Batch, names: Sequence[str]) -> Array:
    """A hash of each row's values, whatever type of table holds them."""
    columns = [
        as_kind(batch.columns[name], design.kinds[name], name, batch.start) for name in names
    ]
    filled = [
        pl.Series(c if isinstance(c, pl.Series) else np.nan_to_num(c, nan=np.inf)) for c in columns
    ]
    return keys_of(filled) if filled else np.zeros(batch.height, np.int64)


def _beside(design: Design, data: Any, added: pl.DataFrame) -> Any:
    """`data` is left as it is."""
    table = new_table(design, data)
    added.columns = [_unused(name, table.names) for name in added.columns]
    if isinstance(data, pl.DataFrame):
        return data.hstack(added)
    if isinstance(data, Mapping):
        return {**data, **{column.name: column.to_list() for column in added}}
    if isinstance(data, list) and isinstance(data[0], Mapping):
        return [{**row, **more} for row, more in zip(data, added.iter_rows(named=True))]
    if hasattr(type(data), "assign"):  # pandas
        return data.assign(**{column.name: column.to_numpy() for column in added})
    if hasattr(type(data), "append_column"):  # Arrow
        for column in added:
            data = data.append_column(column.name, column.to_arrow())
        return data
    return pl.DataFrame(dict(table.whole.select(table.names).collected().columns)).hstack(added)


def _unused(name: str, taken: Sequence[str]) -> str:
    """The table's own columns keep their names."""
    numbered = (f"{name}_{number}" for number in range(2, len(taken) + 3))
    return next(each for each in (name, *numbered) if each not in taken)
