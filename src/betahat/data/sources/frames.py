"""Columns from Polars, pandas, Arrow, dicts and arrays, safe from the user's later changes."""

import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence, Set, Sized
from decimal import Decimal
from difflib import get_close_matches
from functools import cache
from itertools import pairwise, starmap
from math import prod
from numbers import Real
from typing import Any

import numpy as np
import polars as pl

from betahat.data.sources.alignment import aligned, index_of
from betahat.errors import BetahatError, MissingColumn, listing, suggestion
from betahat.memory import require_memory
from betahat.numerics.parallel import THREADS, in_threads

Column = pl.Series | np.ndarray  # an array holds plain numbers, with NaN for missing
Wanted = Callable[[Sequence[str]], bool] | None  # whether column names are those needed
_NUMPY_TYPES = {pl.Float64, pl.Float32, pl.Int64, pl.Int32, pl.Int16, pl.Int8}
_NUMPY_TYPES |= {pl.UInt64, pl.UInt32, pl.UInt16, pl.UInt8}


def as_table(data: Any, wanted: Wanted = None) -> Any:
    """A row, a list of rows or a Series as a dict of columns; anything else as it is."""
    if _is_series(data):
        return _series_as_table(data, wanted) or data
    if hasattr(type(data), "_asdict"):
        return data._asdict()
    if _is_list_of_rows(data):
        rows = [row if isinstance(row, Mapping) else row._asdict() for row in data]
        return {key: [row.get(key) for row in rows] for key in {k: 0 for r in rows for k in r}}
    return data


def _is_series(data: Any) -> bool:
    return isinstance(data, pl.Series) or (_library(data) == "pandas" and hasattr(data, "array"))


def _series_as_table(series: Any, wanted: Wanted) -> dict[str, Any] | None:
    """A Series is a column if it has the name wanted, and a row if its labels are text."""
    if isinstance(series.name, str) and wanted and wanted([series.name]):
        return {series.name: series}
    labels = index_of(series)
    return series.to_dict() if labels is not None and labels.inferred_type == "string" else None


def _is_list_of_rows(data: Any) -> bool:
    return (
        isinstance(data, list | tuple)
        and len(data) > 0
        and all(isinstance(row, Mapping) or hasattr(row, "_asdict") for row in data)
    )


def columns_of(data: Any, guarded: bool = False) -> tuple[Sequence[str], Callable[[str], Column]]:
    """A table's column names, and a function that fetches one column."""
    if isinstance(data, pl.DataFrame):
        return data.columns, lambda name: _unwrapped(data.get_column(name))
    if isinstance(data, Mapping):
        return _by_name(list(data), _dict_columns(data))
    if _library(data) == "pandas" and hasattr(data, "columns"):

        def fetch(key: Any) -> Column:
            series = data[key]
            shared = guarded and _plain_numbers(series)
            return series.values if shared else as_column(series, str(key))

        return _by_name(data.columns.tolist(), fetch)
    if _library(data) == "pyarrow" and hasattr(data, "column_names"):
        return _by_name(data.column_names, lambda key: as_column(data[key], key))
    if isinstance(data, np.ndarray) and data.dtype.names:
        return _by_name(data.dtype.names, lambda key: as_column(data[key], key))
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "dtype"):
        return columns_of(pl.DataFrame(data))
    raise BetahatError(
        "The data must be a Polars, pandas or Arrow table, a dict of columns, a list of dicts or "
        f"a path, not {type(data).__name__}. Give arrays as x= and y=."
    )


def _dict_columns(data: Mapping[Any, Any]) -> Callable[[Any], Column]:
    """As in pandas, a single value stands for every row, and Series go by their index."""
    index = index_of(data)
    lists = (v for v in data.values() if isinstance(v, Sized) and not _is_single(v))
    height = next(map(len, lists), 1)

    def fetch(key: Any) -> Column:
        values = data[key]
        if _is_single(values):
            values = (
                np.repeat(values, height) if isinstance(values, np.ndarray) else [values] * height
            )
        return as_column(aligned(values, index, str(key)), str(key))

    return fetch


def _is_single(value: Any) -> bool:
    return (
        isinstance(value, str) or not hasattr(value, "__iter__") or getattr(value, "ndim", 1) == 0
    )


def _unwrapped(column: pl.Series) -> Column:
    """Numbers as an array, which is quicker to slice, where that needs no copy."""
    whole = type(column.dtype) in _NUMPY_TYPES and column.n_chunks() == 1
    return column.to_numpy() if whole and not column.has_nulls() else column


def _by_name(
    keys: Sequence[Any], fetch: Callable[[Any], Column]
) -> tuple[Sequence[str], Callable[[str], Column]]:
    names = [str(key) for key in keys]
    by_name = dict(zip(names, keys))

    def fetch_named(name: str) -> Column:
        if len(by_name) < len(names) and names.count(name) > 1:
            raise BetahatError(f"The data has more than one column named '{name}'.")
        return fetch(by_name[name])

    return list(by_name), fetch_named


def _library(value: object) -> str:
    return _library_of(type(value))  # type: ignore[arg-type]


@cache
def _library_of(cls: type) -> str:
    bases = (base.__module__.partition(".")[0] for base in cls.__mro__)
    return next((name for name in bases if name in ("pandas", "pyarrow")), "")


def as_column(values: Any, name: str) -> Column:
    """Any one-dimensional collection of values, or a single value, as a column."""
    if isinstance(values, pl.Series):
        return _unwrapped(values.alias(name))
    if isinstance(values, pl.DataFrame) or (
        _library(values) and len(getattr(values, "shape", ())) == 2
    ):
        names, fetch = columns_of(values)
        if values.shape[1] != 1:
            raise BetahatError(f"'{name}' must be one column, but has shape {values.shape}.")
        return as_column(fetch(names[0]), name)
    try:
        if _library(values) == "pandas" and hasattr(values, "array"):
            return _from_pandas(values, name)
        if _library(values) == "pyarrow":
            return _from_arrow(values, name)
        if isinstance(values, np.ma.MaskedArray):
            values = values.tolist()
        if isinstance(values, np.ndarray):
            if values.size != max(values.shape, default=1):
                raise BetahatError(f"'{name}' must be one column, but has shape {values.shape}.")
            if values.dtype.kind in "fiu":
                return values.flatten()
            if values.dtype.kind in "bMm":
                return pl.Series(name, _in_usual_unit(values).flatten())
            values = values.ravel().tolist()
        if isinstance(values, Mapping | Set):
            raise BetahatError(
                f"'{name}' must be a list or an array, not a {type(values).__name__}."
            )
        return _from_objects([values] if _is_single(values) else list(values), name)
    except (TypeError, ValueError, OverflowError, pl.exceptions.PolarsError) as error:
        if isinstance(error, BetahatError):
            raise
        raise BetahatError(f"'{name}' cannot be used as a column: {error}") from None


def _in_usual_unit(values: np.ndarray) -> np.ndarray:
    """Polars has no unit of time longer than a millisecond."""
    if values.dtype.kind == "b" or np.datetime_data(values.dtype)[0] in ("ms", "us", "ns"):
        return values
    return values.astype(f"{values.dtype.kind}8[ms]")


def _plain(value: Any) -> Any:
    """A NumPy scalar as Python's, and a pandas period as its start."""
    if isinstance(value, np.datetime64 | np.timedelta64):  # in nanoseconds, it would be an int
        return value.astype(f"{value.dtype.kind}8[us]").item()
    if isinstance(value, np.float32):  # 0.1, and not 0.10000000149
        return float(str(value))
    if isinstance(value, np.generic):
        return value.item()
    return value.start_time if type(value).__name__ == "Period" else value


def _from_objects(values: list[Any], name: str) -> pl.Series:
    """Python's values. A mixture becomes text, which is then read as a file's cells are."""
    if not {*map(type, values)} <= {str, int, type(None)}:
        plain = map(_plain, values)
        values = [None if type(v).__name__ == "NAType" or v != v else v for v in plain]
    types = {*map(type, values)} - {type(None)}
    if len(types) > 1 and all(issubclass(cls, Real | Decimal) for cls in types):
        values = [v if v is None else float(v) for v in values]
    elif len(types) > 1:
        values = [v if v is None else str(v) for v in values]
    return pl.Series(name, values)


def spelt_as_levels(column: Column) -> pl.Series:
    """Values of any kind as text, spelt as R spells levels."""
    series = pl.Series(column, nan_to_null=True)
    text = series.cast(pl.String)
    if series.dtype == pl.Boolean:
        return text.str.to_uppercase()
    return text.str.strip_suffix(".0") if series.dtype.is_float() else text


def snapshot(data: Any) -> tuple[Any, bool]:
    """A second reference to the table's columns, which sorting it in place leaves alone; and
    whether pandas copies before it writes while that lives, so that its numbers need no copy."""
    if _library(data) == "pandas" and hasattr(data, "columns"):
        return data.copy(deep=False), int(sys.modules["pandas"].__version__.split(".")[0]) >= 3
    if isinstance(data, pl.DataFrame):
        return data.clone(), False
    return dict(data) if isinstance(data, dict) else data, False


def _plain_numbers(series: Any) -> bool:
    return isinstance(series.dtype, np.dtype) and series.dtype.kind in "fiu"


def _from_pandas(series: Any, name: str) -> Column:
    import pandas as pd

    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        known = dtype.categories
        plain = known.dtype.kind in "fbM"
        values = as_column(known if plain else [*map(str, known)], name)
        levels = spelt_as_levels(values).alias(name)
        codes = pl.Series(series.array.codes).replace(-1, None)
        return levels.cast(pl.Enum(levels)).gather(codes)
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return as_column(series.to_numpy(), name)
    if isinstance(series.array, pd.arrays.ArrowExtensionArray):
        return _from_arrow(series.array.__arrow_array__(), name)
    if isinstance(dtype, pd.PeriodDtype):
        return as_column(np.asarray(series.array.to_timestamp()), name)
    if isinstance(dtype, pd.DatetimeTZDtype):
        moments = pl.Series(as_column(series.array.tz_convert(None).to_numpy(), name))
        # A zone without a name, such as an offset, stands as one that is not UTC.
        zone = getattr(dtype.tz, "key", None) or getattr(dtype.tz, "zone", None)
        zone = zone or ("UTC" if str(dtype.tz) == "UTC" else "Etc/GMT+1")
        return moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    if dtype.kind in "fiu":
        numbers = pl.Series(name, series.to_numpy(dtype.type, True, 0))
        return numbers.scatter(np.flatnonzero(series.isna()), None)
    return _from_objects(series.to_numpy(object, na_value=None).tolist(), name)


def _from_arrow(array: Any, name: str) -> Column:
    column = pl.Series(name, array)
    if not isinstance(column.dtype, pl.Categorical):
        return column
    whole = array.combine_chunks() if hasattr(array, "chunks") else array
    return column.cast(pl.Enum(pl.Series(whole.dictionary).drop_nulls()))


def is_named_table(x: Any) -> bool:
    if isinstance(x, pl.LazyFrame):
        return True
    names = getattr(x, "column_names", getattr(x, "columns", [0]))
    return isinstance(x, Mapping) or all(isinstance(name, str) for name in names)


def matrix_columns(x: Any, width: int | None = None) -> dict[str, Column]:
    """The columns of an array, named x1, x2, ...; one flat row is allowed where `width` says."""
    if isinstance(x, np.ma.MaskedArray):
        x = np.ma.filled(x.astype(float), np.nan)
    if sparse := hasattr(x, "toarray"):
        way_out = "lasso(), ridge() and elastic_net() take it as it is."
        require_memory(prod(x.shape), "A dense copy of the sparse x", way_out)
    try:
        array = x.toarray(order="F") if sparse else np.asarray(x)
        if array.dtype.kind not in "fiub":
            array = array.astype(
                float, casting="same_kind" if array.dtype.kind == "c" else "unsafe"
            )
    except (TypeError, ValueError) as error:
        raise BetahatError(f"x must be a rectangle of real numbers: {error}") from None
    if array.ndim == 1:
        array = array[None] if width not in (None, 1) else array[:, None]
    if array.ndim != 2 or width not in (None, array.shape[1]):
        wanted = "rows and columns" if width is None else f"{width} columns"
        raise BetahatError(f"x must have {wanted}, but has shape {np.shape(x)}.")
    return {f"x{j}": column for j, column in enumerate((array if sparse else _copy(array)).T, 1)}


def _copy(array: np.ndarray) -> np.ndarray:
    """In column order, and safe from the user's later changes."""
    copy = np.empty(array.shape, np.float32 if array.dtype == np.float32 else float, order="F")
    strip = len(array) if array.flags.f_contiguous else max(2**15 // array.shape[1], 256)

    def fill(part: range) -> None:
        for start in part[:: strip or 1]:  # a strip is transposed within the cache
            rows = slice(start, min(start + strip, part.stop))
            copy[rows] = array[rows]

    if array.size < 2**20:
        fill(range(len(array)))
    else:
        ends = np.linspace(0, len(array), THREADS + 1).astype(int)
        list(in_threads(fill, starmap(range, pairwise(ends))))
    return copy


def loosely(text: str) -> str:
    """What is left of a name or a level without its letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


class Names:
    """Finds a column by its name, loosely where only one fits."""

    def __init__(self, names: Sequence[str], noun: str = "column") -> None:
        self.names, self.noun = dict.fromkeys(names), noun
        self.loose: dict[str, list[str]] = {}

    def has_all(self, names: Iterable[str]) -> bool:
        known = {loosely(name) for name in self.names}
        return all(loosely(name) in known for name in names)

    def find(self, name: str) -> str:
        if name in self.names:
            return name
        if not self.loose:
            for known in self.names:
                self.loose.setdefault(loosely(known), []).append(known)
        fitting = self.loose.get(loosely(name), [])
        if len(fitting) > 1:
            raise BetahatError(f"'{name}' could be any of {listing(map(repr, fitting))}.")
        if not fitting:
            message = f"There is no {self.noun} '{name}'. {suggestion(name, self.names)}"
            if self.noun != "column":
                raise BetahatError(message)
            nearest = get_close_matches(loosely(name), self.loose, n=1)
            raise MissingColumn(message, name, self.loose[nearest[0]][0] if nearest else None)
        return fitting[0]
