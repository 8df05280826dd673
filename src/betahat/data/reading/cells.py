"""A column of text in; numbers, dates, Booleans or labels out, decided from the whole column."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from unicodedata import normalize

import numpy as np
import polars as pl

from betahat.data.reading.dates import DATE, parse_dates, wraps_century
from betahat.data.reading.numerals import NUMBER, NUMBER_LIKE, SIZED, parse_numbers, with_exponents
from betahat.errors import Ambiguous, BetahatError, count, listing, row_name

SPACES = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"
_EXCEL_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!"]
_EXCEL_ERRORS += ["#CALC!", "#FIELD!", "#BLOCKED!", "#CONNECT!", "#BUSY!", "#UNKNOWN!"]
MISSING = ("NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?", *_EXCEL_ERRORS)
# Among labels these may be levels, so they are missing only among numbers, dates and Booleans.
NO_VALUE = {mark.lower() for mark in MISSING} | {".", "..", "...", "-", "--", "–", "—", "none"}
NO_VALUE |= {"missing", "n.a.", "nat", "-nan", ":", "(x)", "(na)", "[x]"}
NO_VALUE |= {"*" * stars for stars in range(1, 13)}
TRUTHS = {"true": True, "false": False, "t": True, "f": False}
VALUE_LIKE = re.compile(f"{NUMBER_LIKE}|{DATE.pattern}|^(?i:true|false|t|f)$")
_BAND = r"(?i)^(?:[<>≤≥]=? ?\d+|\d+ ?(?:\+|(?:-|–|to) ?\d+|(?:or |and )?(?:more|less|over|plus)))$"
_OPEN_BAND = r"^\d+ ?[-–~+]$"
FEW_LEVELS = 20
Places = Sequence[int] | np.ndarray  # of cells, in their table


@dataclass(frozen=True)
class Notation:
    """How a column's values are written. None stands for what its cells do not show."""

    decimal: str | None = None
    dates: str | None = None  # "dmy" or "mdy"
    unit: str | None = None  # "" for numbers with none
    missing: tuple[str, ...] | None = None  # the user's own marks


@dataclass(frozen=True)
class Spelling:
    """How a table writes its values: the user's options, and what its other columns show."""

    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = MISSING
    shown_decimal: str | None = None
    doubt_points: bool = False  # whether 1.234 may be a thousand and more
    usual: Notation = Notation()  # of earlier rows: it decides what the cells leave open

    @property
    def mark(self) -> str | None:
        """The decimal mark, if it is known."""
        return self.decimal or self.shown_decimal or self.usual.decimal

    @property
    def plain(self) -> bool:
        """Whether 1.234 means what it means to a program."""
        return self.mark == "." if self.mark else not self.doubt_points

    @property
    def notation(self) -> Notation:
        """What holds for every column."""
        return Notation(
            self.mark, self.dates, None, None if self.missing == MISSING else self.missing
        )


class Typed(NamedTuple):
    values: pl.Series
    notation: Notation = Notation()
    note: str = ""  # on what was converted


class AmbiguousPoints(Ambiguous):
    """1.234 may be either number. Kept as text, it would later pass for a decimal."""


def is_value(cell: str) -> bool:
    """Whether one cell looks like a number or a date."""
    return bool(NUMBER.match(cell) or DATE.match(cell))


def trimmed(column: pl.Series) -> pl.Series:
    """The cells without the spaces around them, and null where that leaves nothing."""
    cells = column.str.strip_chars(SPACES)
    return cells.set(cells == "", None)


def as_labels(column: pl.Series, spelling: Spelling) -> pl.Series:
    """The cells trimmed, with missing marks null."""
    cells = column.str.strip_chars(SPACES).str.normalize("NFC")
    return cells.set(cells.is_in(["", *spelling.missing]), None)


def read_column(column: pl.Series, spelling: Spelling, rows: Places | None = None) -> Typed:
    """The text column as numbers, dates, Booleans or labels, trimmed and with missing marks null.

    Stray text among numbers or dates is an error, as is a column that reads two ways. `rows` is for
    messages, where the cells are not the whole column.
    """
    if _are_plain_labels(column, spelling):
        return Typed(column, spelling.notation)
    if (found := _plain_values(column, spelling)) is None:
        labels = as_labels(column, spelling)
        if labels.str.contains(VALUE_LIKE.pattern).any():
            cells = labels.set(labels.str.to_lowercase().is_in(NO_VALUE), None)
            found = _values(cells, spelling, range(len(column)) if rows is None else rows)
        found = found or Typed(labels, spelling.notation)
    done = [found.note] if found.note else []
    if found.values.null_count() > column.null_count():
        marks = column.filter(found.values.is_null()).str.strip_chars(SPACES)
        if unusual := [repr(m) for m in marks.unique(maintain_order=True) if m and m != "NA"]:
            done.append(f"{listing(unusual)} as missing")
    return found._replace(note=f"In '{column.name}', read {', and '.join(done)}." if done else "")


def _are_plain_labels(column: pl.Series, spelling: Spelling) -> bool:
    """The common case, settled from the distinct cells: nothing to trim, mark or convert."""

    def plain(cells: list[str | None]) -> bool:
        return all(
            cell
            and cell == normalize("NFC", cell.strip(SPACES))
            and cell not in spelling.missing
            and not VALUE_LIKE.match(cell)
            for cell in set(cells)
            if cell is not None
        )

    if len(column) <= 200:
        return plain(column.to_list())
    head = column.head(200).to_list()
    if len(set(head)) == len(head) or not plain(head):
        return False
    distinct = column.unique()
    return len(distinct) <= 10_000 and plain(distinct.to_list())


def _plain_values(cells: pl.Series, spelling: Spelling) -> Typed | None:
    """The quick case: every cell is a date or number as a program writes it."""
    commas = spelling.mark == "," and not cells.str.contains(".", literal=True).any()

    def cast(part: pl.Series, kind: type[pl.DataType]) -> pl.Series | None:
        if kind is pl.Date:
            if not (part.str.len_bytes() == 10).all():
                return None
            values = part.str.to_date("%Y-%m-%d", strict=False, cache=False)
        else:
            text = part.str.replace(",", ".", literal=True) if commas else part
            values = text.cast(kind, strict=False)
        return values if values.null_count() == part.null_count() else None

    for kind in (pl.Int64, pl.Float64, pl.Date):
        if kind is pl.Float64 and not (spelling.plain or commas):
            continue
        # The first few cells rule out most kinds.
        if cast(cells.head(50), kind) is not None and (values := cast(cells, kind)) is not None:
            return Typed(values.fill_nan(None) if kind is pl.Float64 else values, spelling.notation)
    return None


def _values(cells: pl.Series, spelling: Spelling, rows: Places) -> Typed | None:
    """The values and how they were read, or None for labels."""
    if plain := _plain_values(cells, spelling):
        return plain
    filled = cells.drop_nulls()
    sample = filled.gather_every(len(filled) // 200 + 1).to_list()
    if all(cell.lower() in TRUTHS for cell in sample):
        words = cells.str.to_lowercase()
        # A column of nothing but F is more likely a sex than a truth.
        if words.is_in(["true", "false"]).all() or set(filled.unique()) == {"T", "F"}:
            return Typed(words.replace_strict(TRUTHS, return_dtype=pl.Boolean), spelling.notation)
    dated = [cell for cell in sample if DATE.match(cell)]
    if 2 * len(dated) >= len(sample):
        return _dates(cells, dated[0], spelling, rows)
    if 2 * filled.str.contains(NUMBER_LIKE).sum() < len(filled):
        return None
    return _numbers(cells, spelling, rows)


def _dates(cells: pl.Series, example: str, spelling: Spelling, rows: Places) -> Typed | None:
    readings = parse_dates(cells, example)
    if spelling.dates in readings:
        readings = {spelling.dates: readings[spelling.dates]}
    usual = spelling.usual.dates
    order, *others = sorted(readings, key=lambda o: (readings[o].null_count(), o != usual))
    dates = readings[order]
    if dates.count() == 0 and not spelling.dates:
        return None
    _refuse_strays(cells, dates.is_null(), "dates", rows)
    ties = [readings[other] for other in others if readings[other].count() == dates.count()]
    if ties and not usual and (row := _first(ties[0] != dates)) is not None:
        message = (
            f"The dates in '{cells.name}' may have the day or the month first: "
            f"{_shown(cells, row, rows)}. Load the file with betahat's read(..., dates='dmy') or "
            "'mdy' (--dates), or convert the column to dates."
        )
        raise Ambiguous(message, "dates", ("dmy", "mdy"))
    if wraps_century(dates, example):
        raise BetahatError(
            f"The two-digit years in '{cells.name}' do not show their century: they would run from "
            f"{dates.min()!s} to {dates.max()!s}. Write the years in full, or convert the column "
            "to dates."
        )
    how = "" if order == "ymd" else f"{example!r} as the date {dates[cells.index_of(example) or 0]}"
    shown = order if others and not ties else spelling.dates or usual
    return Typed(dates, replace(spelling.notation, dates=shown), how)


def _numbers(cells: pl.Series, spelling: Spelling, rows: Places) -> Typed | None:
    levels = cells.drop_nulls().unique()
    may_be_levels = spelling.usual.unit is None and len(levels) <= FEW_LEVELS
    if may_be_levels and levels.str.contains(f"{_OPEN_BAND}|{_BAND}").all():
        return None  # 0-, 20-, 40-
    # '5mg' and '10mg' are levels; many different weights in 'kg' are numbers.
    words = not may_be_levels or len(levels) > 10
    written, readings = with_exponents(cells, spelling.usual.unit), {}
    for mark in ",." if spelling.mark == "," else ".,":
        readings[mark] = parse_numbers(written, mark, words)
        if mark == spelling.mark and readings[mark]["value"].count() == cells.count():
            break
    counts = {mark: reading["value"].count() for mark, reading in readings.items()}
    if 2 * max(counts.values()) < cells.count():
        return None
    mark = spelling.decimal or max(counts, key=counts.__getitem__)
    values, units = readings[mark]
    if may_be_levels and (values % 1 == 0).all():
        strays = cells.filter(values.is_null()).drop_nulls()
        if len(strays) and strays.str.contains(_BAND).all():
            return None  # 1, 2, 3+
        if levels.str.contains(r"^\d\d?-?$").all() and (row := _first(values < 0)) is not None:
            raise BetahatError(
                f"In '{cells.name}', {_shown(cells, row, rows)} may be a grade or a negative "
                "number. Wrap a column of grades in factor(), or write them as numbers."
            )
    # A currency sign is often on some cells only; any other unit must be on all but zeros.
    units = units.set(values.is_null() | (values == 0), None)
    if not units.str.contains(r"%|^[\p{L}°/²³]+$").any():
        units = units.set(units == "", None)
    unit = str(units.drop_nulls().mode().min() or "")
    kind = f"numbers in {unit}" if unit else "numbers"
    _refuse_strays(cells, values.is_null() | (units != unit), kind, rows)
    unit = SIZED if not unit and written is not cells else unit
    shown: str | None = mark
    if not spelling.mark and counts["."] == counts[","]:
        _refuse_two_readings(cells, readings["."]["value"], readings[","]["value"], spelling, rows)
        shown = None
    row = _first(cells.cast(pl.Float64, strict=False).ne_missing(values))
    how = "" if row is None else f"{cells[row]!r} as {values[row]:.15g} (and the rest likewise)"
    return Typed(
        values.alias(cells.name), replace(spelling.notation, decimal=shown, unit=unit), how
    )


def _refuse_two_readings(
    cells: pl.Series, point: pl.Series, comma: pl.Series, spelling: Spelling, rows: Places
) -> None:
    row = _first(point != comma)
    commas = cells.str.contains(",", literal=True).any()
    if row is not None and (commas or spelling.doubt_points):
        message = (
            f"In '{cells.name}', {_shown(cells, row, rows)} may be {point[row]:.15g} or "
            f"{comma[row]:.15g}. Load the file with betahat's read(..., decimal='.') or ',' "
            "(--decimal), or convert the column to numbers."
        )
        raise (Ambiguous if commas else AmbiguousPoints)(message, "decimal", (".", ","))


def _refuse_strays(cells: pl.Series, unread: pl.Series, kind: str, rows: Places) -> None:
    if len(strays := (unread & cells.is_not_null()).arg_true()):
        shown = "; ".join(_shown(cells, row, rows) for row in strays.head(5))
        units = " If that row holds units, set cells or delete it." if rows[strays[-1]] == 0 else ""
        raise BetahatError(
            f"'{cells.name}' holds {kind}, but {count(len(strays), 'cell')} cannot be read so: "
            f"{shown}{'; ...' if len(strays) > 5 else ''}.{units} Correct the data, name a mark "
            "for missing values with betahat's read(..., missing=) (--missing), or wrap a column "
            "of labels in factor()."
        )


def _first(mask: pl.Series) -> int | None:
    return mask.arg_true().first()  # type: ignore[return-value]


def _shown(cells: pl.Series, row: int, rows: Places) -> str:
    return f"{cells[row][:40]!r} in {row_name(rows[row])}"
