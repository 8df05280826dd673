"""A column of text in; numbers, dates, Booleans or labels out, decided from the whole column."""

import re
from dataclasses import dataclass
from unicodedata import normalize

import polars as pl

from betahat.data.reading.dates import DATE, parse_dates, wraps_century
from betahat.data.reading.numerals import NUMBER, NUMBER_LIKE, parse_numbers
from betahat.errors import BetahatError, count, listing, row_name

SPACES = " \t\r\n\0\xa0\u2009\u200b\u202f\u3000\ufeff"
_EXCEL_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!")
MISSING = ("NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?", *_EXCEL_ERRORS)
# Among labels these may be levels, so they are missing only among numbers, dates and Booleans.
NO_VALUE = {mark.lower() for mark in MISSING} | {".", "..", "...", "-", "--", "–", "—", "none"}
NO_VALUE |= {"missing", "n.a.", "nat", "-nan"}
_TRUTHS = {"true": True, "false": False, "t": True, "f": False}
_VALUE_LIKE = re.compile(f"{NUMBER_LIKE}|{DATE.pattern}|^(?i:true|false|t|f)$")
_BAND = r"(?i)^(?:[<>≤≥]=? ?\d+|\d+ ?(?:\+|(?:-|–|to) ?\d+|(?:or |and )?(?:more|less|over|plus)))$"
_OPEN_BAND = r"^\d+ ?[-–~+]$"
_FEW_LEVELS = 10


@dataclass(frozen=True)
class Spelling:
    """How a table writes its values: the user's options, and what its other columns show."""

    decimal: str | None = None
    dates: str | None = None
    missing: tuple[str, ...] = MISSING
    shown_decimal: str | None = None
    doubt_points: bool = False  # whether 1.234 may be a thousand and more

    @property
    def mark(self) -> str | None:
        """The decimal mark, if it is known."""
        return self.decimal or self.shown_decimal

    @property
    def plain(self) -> bool:
        """Whether 1.234 means what it means to a program."""
        return self.mark != "," and not self.doubt_points


class AmbiguousPoints(BetahatError):
    """1.234 may be either number. Kept as text, it would later pass for a decimal."""


def convert(
    column: pl.Series, *, decimal: str | None = None, dates: str | None = None, first_row: int = 0
) -> pl.Series:
    """The text column as numbers, dates, Booleans or labels, trimmed and with missing marks null.

    Stray text among numbers or dates is an error, as is a column that reads two ways.
    `decimal` and `dates` are as in `read`; `first_row` is the first cell's row, for messages.
    """
    return interpret(column, Spelling(decimal, dates), first_row)[0]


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


def interpret(column: pl.Series, spelling: Spelling, first_row: int = 0) -> tuple[pl.Series, str]:
    """As `convert`, with a note on what was converted."""
    if _are_plain_labels(column, spelling):
        return column, ""
    values, how = _plain_values(column, spelling), ""
    if values is None:
        labels = as_labels(column, spelling)
        if labels.str.contains(_VALUE_LIKE.pattern).any():
            cells = labels.set(labels.str.to_lowercase().is_in(NO_VALUE), None)
            values, how = _values(cells, spelling, first_row)
        values = labels if values is None else values
    done = [how] if how else []
    if values.null_count() > column.null_count():
        marks = column.filter(values.is_null()).str.strip_chars(SPACES).unique(maintain_order=True)
        if unusual := [repr(mark) for mark in marks if mark and mark != "NA"]:
            done.append(f"{listing(unusual)} as missing")
    return values, f"In '{column.name}', read {', and '.join(done)}." if done else ""


def _are_plain_labels(column: pl.Series, spelling: Spelling) -> bool:
    """The common case, settled from the distinct cells: nothing to trim, mark or convert."""

    def plain(cells: list[str | None]) -> bool:
        return all(
            cell
            and cell == normalize("NFC", cell.strip(SPACES))
            and cell not in spelling.missing
            and not _VALUE_LIKE.match(cell)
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


def _plain_values(cells: pl.Series, spelling: Spelling) -> pl.Series | None:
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
            return values.fill_nan(None) if kind is pl.Float64 else values
    return None


def _values(cells: pl.Series, spelling: Spelling, first_row: int) -> tuple[pl.Series | None, str]:
    """The values and how they were read, or None for labels."""
    filled = cells.drop_nulls()
    if (plain := _plain_values(cells, spelling)) is not None:
        return plain, ""
    sample = filled.gather_every(len(filled) // 200 + 1).to_list()
    if all(cell.lower() in _TRUTHS for cell in sample):
        words = cells.str.to_lowercase()
        seen = set(words.drop_nulls().unique())
        # A column of nothing but F is more likely a sex than a truth.
        if seen <= {"true", "false"} or set(filled.unique()) == {"T", "F"}:
            return words.replace_strict(_TRUTHS, return_dtype=pl.Boolean), ""
    dated = [cell for cell in sample if DATE.match(cell)]
    if 2 * len(dated) >= len(sample):
        return _dates(cells, dated[0], spelling, first_row)
    if 2 * filled.str.contains(NUMBER_LIKE).sum() < len(filled):
        return None, ""
    return _numbers(cells, spelling, first_row)


def _dates(
    cells: pl.Series, example: str, spelling: Spelling, first_row: int
) -> tuple[pl.Series | None, str]:
    readings = parse_dates(cells, example)
    if spelling.dates in readings:
        readings = {spelling.dates: readings[spelling.dates]}
    order, *others = sorted(readings, key=lambda order: readings[order].null_count())
    dates = readings[order]
    if dates.count() == 0 and not spelling.dates:
        return None, ""
    _refuse_strays(cells, dates.is_null(), "dates", first_row)
    for other in (readings[other] for other in others):
        if other.count() == dates.count() and (row := _first(other != dates)) is not None:
            raise BetahatError(
                f"The dates in '{cells.name}' may have the day or the month first: "
                f"{_shown(cells, row, first_row)}. "
                "Load the file with betahat's read(..., dates='dmy') or 'mdy' (--dates), or "
                "convert the column to dates."
            )
    if wraps_century(dates, example):
        raise BetahatError(
            f"The two-digit years in '{cells.name}' do not show their century: they would run from "
            f"{dates.min()!s} to {dates.max()!s}. Write the years in full, or convert the column "
            "to dates."
        )
    row = cells.index_of(example) or 0
    return dates, "" if order == "ymd" else f"{example!r} as the date {dates[row]}"


def _numbers(cells: pl.Series, spelling: Spelling, first_row: int) -> tuple[pl.Series | None, str]:
    # '5mg' and '10mg' are levels; many different weights in 'kg' are numbers.
    levels = cells.drop_nulls().unique()
    varied = len(levels) > _FEW_LEVELS
    if len(levels) <= 2 * _FEW_LEVELS and levels.str.contains(f"{_OPEN_BAND}|{_BAND}").all():
        return None, ""  # 0-, 20-, 40-
    readings = {}
    for mark in ",." if spelling.mark == "," else ".,":
        readings[mark] = parse_numbers(cells, mark, varied)
        if mark == spelling.mark and readings[mark]["value"].count() == cells.count():
            break
    counts = {mark: reading["value"].count() for mark, reading in readings.items()}
    if 2 * max(counts.values()) < cells.count():
        return None, ""
    mark = spelling.decimal or max(counts, key=counts.__getitem__)
    values, units = readings[mark]
    strays = cells.filter(values.is_null()).drop_nulls()
    banded = len(strays) and strays.str.contains(_BAND).all()
    if banded and values.n_unique() <= 2 * _FEW_LEVELS and (values % 1 == 0).all():
        return None, ""  # 1, 2, 3+
    # A currency sign is often on some cells only; any other unit must be on all but zeros.
    units = units.set(values.is_null() | (values == 0), None)
    if not units.str.contains(r"%|^[\p{L}°/²³]+$").any():
        units = units.set(units == "", None)
    unit = units.drop_nulls().mode().min() or ""
    kind = f"numbers in {unit!s}" if unit else "numbers"
    _refuse_strays(cells, values.is_null() | (units != unit), kind, first_row)
    if not spelling.mark and counts["."] == counts[","]:
        _refuse_two_readings(
            cells, readings["."]["value"], readings[","]["value"], spelling, first_row
        )
    row = _first(cells.cast(pl.Float64, strict=False).ne_missing(values))
    how = "" if row is None else f"{cells[row]!r} as {values[row]:.15g} (and the rest likewise)"
    return values.alias(cells.name), how


def _refuse_two_readings(
    cells: pl.Series, by_point: pl.Series, by_comma: pl.Series, spelling: Spelling, first_row: int
) -> None:
    row = _first(by_point != by_comma)
    commas = cells.str.contains(",", literal=True).any()
    if row is not None and (commas or spelling.doubt_points):
        raise (BetahatError if commas else AmbiguousPoints)(
            f"In '{cells.name}', {_shown(cells, row, first_row)} may be {by_point[row]:.15g} or "
            f"{by_comma[row]:.15g}. Load the file with betahat's read(..., decimal='.') or ',' "
            "(--decimal), or convert the column to numbers."
        )


def _refuse_strays(cells: pl.Series, unread: pl.Series, kind: str, first_row: int) -> None:
    rows = (unread & cells.is_not_null()).arg_true()
    if len(rows):
        shown = "; ".join(_shown(cells, row, first_row) for row in rows.head(5))
        raise BetahatError(
            f"'{cells.name}' holds {kind}, but {count(len(rows), 'cell')} cannot be read so: "
            f"{shown}{'; ...' if len(rows) > 5 else ''}. Correct the data, name a mark for missing "
            "values with betahat's read(..., missing=) (--missing), or wrap a column of labels in "
            "factor()."
        )


def _first(mask: pl.Series) -> int | None:
    return mask.arg_true().first()  # type: ignore[return-value]


def _shown(cells: pl.Series, row: int, first_row: int) -> str:
    return f"{cells[row][:40]!r} in {row_name(first_row + row)}"
