"""The rows below a header in, a typed table out: without empty rows, totals or closing notes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from math import isclose
from operator import and_
from typing import Any

import polars as pl

from betahat.data.reading.cells import (
    SPACES,
    AmbiguousPoints,
    Spelling,
    as_labels,
    interpret,
    is_value,
)
from betahat.data.reading.layout import Layout, Rows, is_word, quoted
from betahat.data.reading.numerals import parse_numbers
from betahat.errors import BetahatError, count

# A column beside the cells of a text file: what is wrong with a line of the wrong length.
RAGGED = "\0ragged"
_TOTAL = (
    r"(?i)^(?:(?:grand|sub|overall)[ -]?)?(?:totals?|totale|totaal|gesamt|summe|итого|合计|合計)\b"
)
SUMMARY = re.compile(
    _TOTAL + r"|^(?:sum|all|overall|mean|average|avg|median|min|max|minimum|maximum|count|n|sd"
    r"|st(?:andar)?d?\.? ?dev\w*|variance)\W*$"
)
SUBTOTAL = "(?i)^sub[ -]?total"
_SURE_SUMMARY = re.compile(r"(?i)(?:grand total|mean|median|avg)\W*$")
_PROSE = re.compile(r"[:*#©]|\s.*\s")
_FOOTNOTE = re.compile(r"[#*] |(?i:sources?|notes?) ?:")
_TAIL_ROWS = 60


@dataclass(frozen=True)
class Body:
    """One file's rows of data. Columns that are still text await `typed`."""

    cells: pl.DataFrame
    spelling: Spelling
    notes: list[str]
    column_notes: dict[str, str]


def trim(cells: pl.DataFrame, layout: Layout, spelling: Spelling, exact: bool = False) -> Body:
    """The rows of data. With `exact`, only empty rows are left out."""
    notes = list(layout.notes)
    ragged = cells.get_column(RAGGED, default=None)
    cells = cells.drop(RAGGED, strict=False)
    empty = empty_rows(cells)
    end = 0 if empty.all() else cells.height - (empty.reverse().arg_min() or 0)  # of filled rows
    if not exact:
        end, below = _without_footer(cells.head(end), ragged, layout, spelling)
        if below:
            notes.append(f"Skipped {count(len(below), 'line')} below the table: {quoted(below)}.")
    if ragged is not None and (fault := ragged.head(end).drop_nulls().first()):
        raise BetahatError(str(fault))
    cells, empty = cells.head(end), empty.head(end)
    if empty.any():
        notes.append(f"Skipped {count(int(empty.sum()), 'empty row')}.")
        cells = cells.filter(~empty)
    cells, about_totals = _without_subtotals(cells, layout, spelling, exact)
    return Body(cells, spelling, notes + about_totals, dict(layout.column_notes))


def empty_rows(cells: pl.DataFrame) -> pl.Series:
    """Which rows have no cell filled. A line of spaces has them in its first cell."""
    first, *others = cells.get_columns()
    if not all(column.has_nulls() for column in others):
        return pl.repeat(False, cells.height, eager=True)
    empty = first.is_null()
    if first.dtype == pl.String:
        empty |= first.str.strip_chars(SPACES) == ""
    return reduce(and_, (column.is_null() for column in others), empty)


def typed(body: Body) -> tuple[pl.DataFrame, dict[str, str]]:
    """The table, and notes by column. A column that cannot be read stays text."""
    columns, notes = [], dict(body.column_notes)
    for column in body.cells:
        if column.dtype == pl.String:
            try:
                column, note = interpret(column, body.spelling)
            except AmbiguousPoints:
                raise
            except BetahatError:  # raised again if a formula uses the column
                column, note = as_labels(column, body.spelling), ""
            if note:
                notes[column.name] = f"{notes.get(column.name, '')} {note}".strip()
        columns.append(column if column.count() else column.cast(pl.Float64))
    return pl.DataFrame(columns), notes


def _without_footer(
    cells: pl.DataFrame, ragged: pl.Series | None, layout: Layout, spelling: Spelling
) -> tuple[int, Rows]:
    """The number of rows above any closing notes and totals, and the cells of those."""
    numeric = [cells.get_column_index(name) for name in layout.numeric]
    end = cells.height
    doubtful = False  # whether the rows below are a footer only if something above shows it
    for place in reversed(range(1, cells.height)[-_TAIL_ROWS:] if numeric else ()):
        row = _texts(cells.row(place))
        sparse = 2 * sum(map(bool, row)) <= len(row)
        odd = ragged is not None and ragged[place] is not None
        words = [cell for cell in row if is_word(cell)]
        numberless = words and not any(is_value(row[j]) for j in numeric)
        # A bare label is a row whose numbers are missing; a remark reads as prose.
        remark = numberless and (odd or (sparse and any(map(_PROSE.search, words))))
        if remark or ((odd or sparse) and _FOOTNOTE.match(row[0])):
            end = end if doubtful else place
        elif not any(row) or _is_total(cells.head(place + 1), row, layout.numeric, spelling):
            end, doubtful = place, False
        elif any(map(SUMMARY.match, words)) or (sparse and is_word(row[0])):
            doubtful = True
        else:
            break
    return end, [row for row in map(_texts, cells.slice(end).rows()) if any(row)]


def _without_subtotals(
    cells: pl.DataFrame, layout: Layout, spelling: Spelling, exact: bool
) -> tuple[pl.DataFrame, list[str]]:
    """The rows but for subtotals and an opening total; and notes on those, and on doubtful ones."""
    notes = []
    for column in cells.head(1000):
        if column.dtype != pl.String or not column.str.contains(_TOTAL).any():
            continue
        labels = cells[column.name]
        totals = labels.str.contains(SUBTOTAL).fill_null(False)
        if re.match(_TOTAL, str(labels.first())):
            totals[0] = _is_total(cells.reverse(), _texts(cells.row(0)), layout.numeric, spelling)
        if not exact and totals.any():
            notes.append(f"Skipped {count(int(totals.sum()), 'row')} of totals within the table.")
            cells, labels = cells.filter(~totals), labels.filter(~totals)
        if label := labels.filter(labels.str.contains(_TOTAL)).first():
            notes.append(f"{label!r} in '{column.name}' was read as data. Remove it if a total.")
    return cells, notes


def _texts(row: tuple[object, ...]) -> list[str]:
    return ["" if cell is None else str(cell).strip(SPACES) for cell in row]


def _is_total(cells: pl.DataFrame, row: list[str], numeric: list[str], spelling: Spelling) -> bool:
    """Whether the last row sums up the others. A label may not settle it: 'Average' is a grade."""
    label = next((j for j, cell in enumerate(row) if SUMMARY.match(cell)), None)
    pairs = _last_and_others(cells, numeric, spelling)
    if label is None:
        return _is_unlabelled_total(cells, row, pairs)
    if (cells.to_series(label).cast(pl.String) == row[label]).sum() > 1:
        return False
    if cells.columns[label] in numeric or _SURE_SUMMARY.match(row[label]):
        return True
    means = []
    for last, others in pairs:
        exceeds = re.match(_TOTAL, row[label]) and last > 1.5 * others.max() > 0
        if exceeds or isclose(last, others.sum(), rel_tol=1e-3):
            return True
        means.append(abs(last - others.mean()) <= 0.05 * others.std(ddof=0))
    return 2 * sum(means) > len(means)


def _is_unlabelled_total(
    cells: pl.DataFrame, row: list[str], pairs: Iterator[tuple[float, Any]]
) -> bool:
    """Every column must end in its sum, or in a row that is set apart, in its sum or its mean."""
    if cells.height < 6 or any(map(is_word, row)):  # in a tiny table it could be chance
        return False
    apart = not row[0] or not any(_texts(cells.row(-2)))
    agreeing = 0
    for last, others in pairs:
        is_sum = isclose(last, others.sum(), rel_tol=1e-6)
        if not (is_sum or (apart and isclose(last, others.mean()))):
            return False
        agreeing += 1
    return agreeing >= (1 if apart else 2)


def _last_and_others(
    cells: pl.DataFrame, names: list[str], spelling: Spelling
) -> Iterator[tuple[float, Any]]:
    """For each column that ends in a number other than 0, that number and those above it."""
    for column in map(cells.get_column, names):
        if column.dtype == pl.String:
            column = parse_numbers(column, spelling.mark or ".")["value"]
        if column[-1] and column.count() > 1:
            yield column[-1], column.head(-1).cast(pl.Float64)
