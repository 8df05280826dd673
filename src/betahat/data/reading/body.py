"""The rows below a header in, a typed table out: without empty rows, totals or closing notes."""

import re
from dataclasses import dataclass
from functools import reduce
from operator import and_

import polars as pl

from betahat.data.reading.cells import (
    SPACES,
    AmbiguousPoints,
    Spelling,
    as_labels,
    interpret,
    is_value,
)
from betahat.data.reading.layout import HEAD_ROWS, Layout, Rows, is_word, quoted
from betahat.data.reading.totals import SUMMARY, TOTAL, ends_in_total, texts, without_subtotals
from betahat.errors import BetahatError, count

# A column beside the cells of a text file: what is wrong with a line of the wrong length.
RAGGED = "\0ragged"
ZERO_PADDED = re.compile("^0[0-9]+$")
_PROSE = re.compile(r"[:*#©]|\s.*\s")
_FOOTNOTE = re.compile(r"(?i)(?:sources?|notes?) ?:")
_TAIL_ROWS = 60
_SUMMARY_ROWS = 15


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
    cells, about_totals = without_subtotals(cells, layout.numeric, spelling, exact)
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
        if column.dtype == pl.String and not _are_codes(column):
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


def _are_codes(column: pl.Series) -> bool:
    """Whether a column holds digits such as 007, whose zeros a number would lose."""
    padded = column.head(HEAD_ROWS).str.contains(ZERO_PADDED.pattern).any()
    return padded and column.str.contains("^[0-9]+$").all()


def _without_footer(
    cells: pl.DataFrame, ragged: pl.Series | None, layout: Layout, spelling: Spelling
) -> tuple[int, Rows]:
    """The number of rows above any closing notes and totals, and the cells of those."""
    numeric = [cells.get_column_index(name) for name in layout.numeric]
    end = _above_summaries(cells, layout, spelling)
    doubtful = False  # whether the rows below are a footer only if something above shows it
    for place in reversed(range(1, end)[-_TAIL_ROWS:] if numeric else ()):
        row = texts(cells.row(place))
        sparse = 2 * sum(map(bool, row)) <= len(row)
        odd = ragged is not None and ragged[place] is not None
        words = [cell for cell in row if is_word(cell)]
        numberless = words and not any(is_value(row[j]) for j in numeric)
        # A bare label is a row whose numbers are missing; a remark reads as prose.
        remark = numberless and (odd or (sparse and any(map(_PROSE.search, words))))
        footnote = _FOOTNOTE.match(row[0]) and not _FOOTNOTE.match(str(cells[0, 0]))
        if remark or footnote or ((odd or sparse) and row[0].startswith(("# ", "* "))):
            end = end if doubtful else place
        elif not any(row) or ends_in_total(cells.head(place + 1), layout.numeric, spelling):
            end, doubtful = place, False
        elif any(map(SUMMARY.match, words)) or (sparse and is_word(row[0])):
            doubtful = True
        else:
            break
    return end, [row for row in map(texts, cells.slice(end).rows()) if any(row)]


def _above_summaries(cells: pl.DataFrame, layout: Layout, spelling: Spelling) -> int:
    """The number of rows above a short last block that is set apart and opens with a statistic."""
    gaps = empty_rows(cells.tail(_SUMMARY_ROWS)).reverse()
    if gaps.any():
        first = cells.height - (gaps.arg_max() or 0)
        # More data may follow a subtotal.
        is_sum = any(re.match(TOTAL, cell) for cell in texts(cells.row(first)))
        if not is_sum and ends_in_total(cells.head(first + 1), layout.numeric, spelling):
            return first
    return cells.height
