"""From the state to the library's tables and fits. Each is kept, as the next click needs it."""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from operator import add
from threading import Lock
from typing import Any

import numpy as np
import polars as pl

import betahat as bh
from betahat.app.state import Data, DataFile, Model
from betahat.data.reading.origin import Origin
from betahat.data.reading.read import Table, scan
from betahat.data.sources.frames import Names
from betahat.data.sources.input_table import InputTable
from betahat.formula.syntax import name_node
from betahat.formula.where import chosen_rows
from betahat.numerics.block import Array
from betahat.request import Request


def read(file: DataFile) -> Table:
    with _lock_of(file):  # a click during a long read waits for it, and starts no other
        return _read(file)


@cache
def _lock_of(file: DataFile) -> Lock:
    return Lock()


@lru_cache(3)
def _read(file: DataFile) -> Table:
    return bh.dataset(file.name) if file.path is None else scan(file.path, **dict(file.reading))


def names(file: DataFile) -> tuple[str, ...]:
    return tuple(read(file).collect_schema())


def origin(file: DataFile) -> Origin:
    return vars(read(file)).get("betahat_origin") or Origin()


def number_column(file: DataFile) -> str:
    """A name for the rows' numbers, by which a condition can leave out one row and not its twin."""
    name, taken = "data_row", Names(names(file))
    while taken.has_all([name]):
        name += "_"
    return name


@lru_cache(2)
def numbered(file: DataFile, sort_by: str | None) -> Table:
    table = read(file).with_row_index(number_column(file), 1)
    if sort_by:
        times = times_formula(file, sort_by)
        key = pl.lit(bh.model_matrix(times, table).to_series()) if times else sort_by
        return table.sort(key, maintain_order=True)
    vars(table)["betahat_origin"] = origin(file)  # every row is still in its place
    return table


def times_formula(file: DataFile, name: str) -> str | None:
    """What to sort by, where times are text such as 'Q1 2020', whose own order is wrong."""
    if read(file).collect_schema()[name] != pl.String:
        return None
    return "~ 0 + ifelse(is.na({0}), 0, as.numeric(as.Date({0})))".format(name_node(name).label)


def all_of(conditions: Sequence[str]) -> str | None:
    if len(conditions) > 1:
        return " & ".join(f"({condition})" for condition in conditions)
    return conditions[0] if conditions else None


def where(data: Data) -> str | None:
    if not data.excluded:
        return all_of(data.filters)
    numbers = ", ".join(map(str, data.excluded))
    return all_of([*data.filters, f"!({number_column(data.file)} %in% c({numbers}))"])


def request(data: Data, model: Model) -> Request:
    chosen = {"where": condition} if (condition := where(data)) else {}
    return Request(model.formula, model.method, dict(model.options) | chosen)


@lru_cache(6)
def fitted(data: Data, model: Model) -> bh.Fit:
    return request(data, model).fit(numbered(data.file, data.sort_by))


@lru_cache(2)
def numbers_meeting(file: DataFile, sort_by: str | None, filters: tuple[str, ...]) -> Array:
    """Of the rows that pass the filters, in the table's order."""
    table, name = InputTable(numbered(file, sort_by)), number_column(file)
    source = chosen_rows(table, all_of(filters), {name: name}).source
    pieces = source.fold(lambda batch: [np.asarray(batch.columns[name], int)], add, 2**20)
    return np.concatenate(pieces or [np.zeros(0, int)])


def numbers_at(data: Data, places: Iterable[int]) -> list[int]:
    """The library knows a row by its place, which sorting changes."""
    return numbers_meeting(data.file, data.sort_by, ())[list(places)].tolist()


def rows(data: Data, numbers: Sequence[int], columns: Sequence[str]) -> list[tuple[Any, ...]]:
    """Each one's number, and then its values."""
    table, number = numbered(data.file, data.sort_by).lazy(), number_column(data.file)
    if not data.sort_by:  # a streamed file is then read no further than it must be
        table = table.head(max(numbers, default=0))
    chosen = table.filter(pl.col(number).is_in(numbers))
    return chosen.select(pl.selectors.by_name(number, *columns)).collect().rows()
