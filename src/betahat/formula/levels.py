"""A factor's levels: their order, their names, and the code of each row."""

import math
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from betahat.data.sources.frames import Column, loosely
from betahat.data.sources.kinds import DATE, LOGICAL, TEXT
from betahat.errors import BetahatError
from betahat.numerics.block import Array

MISSING, UNSEEN = -1, -2
MOST_LEVELS = 10_000
_TABLE_SIZE = 100_000  # whole numbers that span less are looked up, not searched for
_SIGNS = " _-,;:!?.'\"()[]{}@*/\\&#%`^+<=>|~$£€"  # in the order of Unicode's collation
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe", "ı": "i"})


@dataclass(frozen=True)
class Levels:
    """`values` are strings where `kind` is text, and numbers otherwise. `labels` is empty, or
    has a name for each value, in place of its own spelling."""

    kind: str
    values: tuple[Any, ...]
    labels: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def names(self) -> list[str]:
        return list(self.labels or map(self.spelling, self.values))

    def take(self, places: Sequence[int]) -> "Levels":
        """The levels at these places, in this order."""
        labels = tuple(self.labels[place] for place in places) if self.labels else ()
        return Levels(self.kind, tuple(self.values[place] for place in places), labels)

    def starting_with(self, names: Sequence[str]) -> "Levels":
        """Those with these names first, and then the others."""
        rank = {name: j for j, name in enumerate(names)}
        return self.take(sorted(range(len(self)), key=lambda j: rank.get(self.names[j], len(rank))))

    def name(self, value: Any) -> str:
        if self.labels and value in self.values:
            return self.labels[self.values.index(value)]
        return self.spelling(value)

    def spelling(self, value: Any) -> str:
        if self.kind == TEXT:
            return value
        if self.kind == LOGICAL:
            return "TRUE" if value else "FALSE"
        if self.kind == DATE:
            moment = np.datetime64(round(value * 864e5), "ms")
            return str(np.datetime_as_string(moment, unit="auto"))
        return f"{value + 0.0:.15g}" if value % 1 or abs(value) > 2**53 else str(int(value))

    def codes(self, column: Column) -> Array:
        """Each row's place among the levels, or MISSING, or UNSEEN."""
        if isinstance(column, pl.Series):
            return self._text_codes(column)
        values = np.array(self.values)
        low, span = values.min(), np.ptp(values)
        if span < _TABLE_SIZE and not (values % 1).any():
            table = np.zeros(int(span) + 1, np.intp)
            table[(values - low).astype(np.intp)] = np.arange(len(values))
            codes = table.take((column - (low - 0.5)).astype(np.intp), mode="clip")
        else:
            order = values.argsort()
            codes = order[np.searchsorted(values[order][1:] / 2 + values[order][:-1] / 2, column)]
        other = np.flatnonzero(values[codes] != column)
        # As in R, numbers that agree to 15 digits are one level. So is a level's Float32.
        nearest, x = values[codes[other]], column[other]
        slack = 1e-14 * abs(x)
        single = (nearest.astype(np.float32) == x) | (abs(nearest - x.astype(np.float32)) <= slack)
        close = (abs(nearest - x) <= slack) | (single & (nearest % 1 != 0))
        other = other[~close | (np.rint(x) == x)]
        codes[other] = np.where(np.isnan(column[other]), MISSING, UNSEEN)
        return codes

    @cached_property
    def _enum(self) -> pl.Enum:
        return pl.Enum(self.values)

    def _text_codes(self, column: pl.Series) -> Array:
        known = column.cast(self._enum, strict=False).to_physical()
        if not known.null_count():
            return known.to_numpy().astype(np.intp)
        codes = known.cast(pl.Int64).fill_null(UNSEEN).to_numpy(writable=True)
        other = np.flatnonzero(codes == UNSEEN)
        blank = column.gather(other).cast(pl.String).str.strip_chars().fill_null("") == ""
        codes[other[blank.to_numpy()]] = MISSING
        return codes


def coded(places: Array, names: Sequence[str]) -> pl.Series:
    """Text that has the order of `names`, from each row's place among them, or NaN."""
    codes = pl.Series(places, nan_to_null=True).cast(pl.UInt32)
    return pl.Series(names, dtype=pl.Enum(names)).gather(codes)


def as_labels(column: Column, name: str) -> pl.Series:
    """Refuses doubles of 16 digits or more, among which neighbouring IDs have one value."""
    labels = pl.Series(column)
    if labels.dtype.is_float() and (labels.is_finite() & (labels.abs() >= 2**53)).any():
        raise BetahatError(f"{name} has numbers too long to tell apart. Make it text in the data.")
    return labels


def spelt(column: Column, kind: str, name: str) -> pl.Series:
    """Each row as the name that its level would have."""
    if isinstance(column, pl.Series):
        return column.cast(pl.String)
    values, places = np.unique(column, return_inverse=True)
    spelling = Levels(kind, ()).spelling
    names = [spelling(_as_typed(v)) if math.isfinite(v) else None for v in as_labels(values, name)]
    return pl.Series(names, dtype=pl.String).gather(places)


def _as_typed(value: float) -> float:
    """A short decimal that was stored as Float32, such as 0.10000000149, as the 0.1 that it was.
    Any other number as it is."""
    short = float(f"{value:.6g}")
    return short if value % 1 and float(np.float32(short)) == value else value


def widened(x: Any, constants: Iterable[Any]) -> Any:
    """`_as_typed`, for those values that it would make one of the constants."""
    for constant in constants:
        if abs(constant) < 1e6 and constant != (single := float(np.float32(constant))):
            x = np.where(x == single, constant, x) if _as_typed(single) == constant else x
    return x


def distinct(column: Column) -> set[Any]:
    """The values present; blank text is missing."""
    if isinstance(column, pl.Series):
        return {text for text in column.unique().to_list() if text and not text.isspace()}
    if len(column) and (low := column.min()) > column.max() - _TABLE_SIZE:
        steps = (column - low).astype(np.intp)
        if (steps + low == column).all() and low % 1 == 0:
            return set((low + np.flatnonzero(np.bincount(steps))).tolist())
    found = pl.Series(column).unique().to_numpy()
    found = found[np.isfinite(found)]
    return {float(f"{_as_typed(v):.15g}") if v % 1 else v for v in found.tolist()}


def in_order(values: Collection[Any], kind: str, own_order: Sequence[str] = ()) -> list[Any]:
    """A categorical type's own order; otherwise R's, in an English locale."""
    if kind != TEXT:
        return sorted(values)
    if set(values) <= set(own_order):
        return [value for value in own_order if value in values]
    return sorted(values, key=_english)


def _english(text: str) -> tuple[list[int], str, str]:
    """Letters decide first, then accents, then case, with lower case first."""
    accented = unicodedata.normalize("NFKD", text).casefold()
    letters = (c for c in accented.translate(_PLAIN_LETTERS) if not unicodedata.combining(c))
    ranks = [ord(c) + 2**21 if c.isalnum() else _SIGNS.find(c) % (ord(c) + 99) for c in letters]
    return ranks, accented, text.swapcase()


def look_alike(values: Sequence[str]) -> tuple[str, str] | None:
    """Two levels that differ only in letter case, spacing, Unicode form or a closing stop."""
    seen: dict[str, str] = {}
    for value in values:
        if (first := seen.setdefault(loosely(value).rstrip(".,; ") or value, value)) != value:
            return first, value
    return None
