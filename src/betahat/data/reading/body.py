"""The rows below a header in; the rows of data out, without remarks, totals or later tables."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from betahat.data.reading.cells import AmbiguousPoints, Notation, Spelling, as_labels, read_column
from betahat.data.reading.head import quoted
from betahat.data.reading.layout import Layout
from betahat.data.reading.options import Options
from betahat.data.reading.sections import AGAIN, LOOSE, OTHER, SKIPPED, TABLE, Part, Sections, texts
from betahat.data.reading.totals import Summaries
from betahat.errors import Ambiguous, BetahatError, count

ZERO_PADDED = re.compile("^0[0-9]+$")
_APPENDIX = 0.1  # of the table's rows: as many may follow under its header, as years follow months
_OUTPUT_ROWS = 30  # a regression's output has about so many rows, and two more for each row of data


@dataclass(frozen=True)
class Body:
    """One file's rows of data. Columns that are still text await their types."""

    cells: pl.DataFrame
    spelling: Spelling
    notes: list[str]
    column_notes: dict[str, str]
    runs: list[tuple[int, int, int]]  # as in `Origin`
    sheet: str | None = None


class Trimmer:
    """Takes the parts of one table in order, and keeps the rows of data."""

    def __init__(
        self, layout: Layout, spelling: Spelling, options: Options, corner: tuple[int, int]
    ) -> None:
        """`corner` counts the rows above, and the columns left of, those that the layout saw."""
        if layout.doubt or not layout.names:
            raise layout.doubt or BetahatError("There is no table in those cells.")
        self.layout, self.spelling, self.options, self.corner = layout, spelling, options, corner
        self.sections = Sections(layout, spelling.missing, is_range=options.cells is not None)
        self.summaries = Summaries(layout, spelling, is_off=options.cells is not None)
        self.notes, self.runs = list(layout.notes), list[tuple[int, int, int]]()
        self.sizes = np.zeros(5, int)  # how many rows so far belong to each place
        self.rival_end = 0  # of the rows of data under this header again

    def body(self, part: Part, is_last: bool = True) -> Body:
        """The rows of data in the next part."""
        cells, lines = part.cells, part.lines
        places, gaps = self.sections.places(part, is_last)
        if not (keep := (places == TABLE) | (places == LOOSE)).all():
            self._note(cells.filter(~keep), "line", "within or below the table")
            cells, gaps = cells.filter(keep), gaps[keep]
        if (totals := self.summaries.find(cells, gaps, is_last)).any():
            self._note(cells.filter(totals), "row", "of totals or statistics")
            places[np.flatnonzero(keep)[totals]] = SKIPPED
        if self.summaries.doubts.any():
            places[np.flatnonzero(keep)[self.summaries.doubts]] = LOOSE
        if LOOSE in places:
            raise self._doubt(part, places)
        for row in np.flatnonzero(self.summaries.labelled & ~totals)[:1].tolist():
            shown = quoted([texts(cells.row(row))])
            self.notes.append(f"The row {shown} was read as data. Remove it if it is a total.")
        if places.any():
            cells, lines = cells.filter(~totals), lines[places == TABLE]
        if self.layout.has_row_names:
            cells = cells.drop(next(iter(self.layout.kinds)))
        self.runs += _runs(lines, int(self.sizes[TABLE]))
        if AGAIN in places:
            self.rival_end = self.sizes.sum() + np.flatnonzero(places == AGAIN)[-1] + 1
        self.sizes += [np.count_nonzero(places == place) for place in range(5)]
        if is_last and self.options.header is None:
            self._refuse_rivals()
        return Body(cells, self.spelling, self.notes, dict(self.layout.column_notes), self.runs)

    def _refuse_rivals(self) -> None:
        """Refuse if a later table is large enough to be the one that was meant."""
        rows, own = self.sizes[TABLE], self.corner[0] + (self.layout.header or 0) + 1
        starts = self.sections.starts
        for place, most in (AGAIN, rows * _APPENDIX), (OTHER, 2 * rows + _OUTPUT_ROWS):
            if self.sizes[place] > most or (place == AGAIN and self.sections.is_untitled):
                whole = self._range(self.rival_end or self.sizes.sum())
                message = (
                    f"Rows {own} and {starts[place]} each start a table. Set the header "
                    "option (--header) to the row of the one to read. If they are one table, set "
                    f"the cells option (--cells) to {whole}."
                )
                raise Ambiguous(message, "header", (own, starts[place]))

    def _note(self, rows: pl.DataFrame, noun: str, where: str) -> None:
        filled = rows.filter(pl.any_horizontal(pl.all().is_not_null()))
        shown = quoted([texts(row) for row in filled.head(20).rows()])
        if filled.height:
            self.notes.append(f"Skipped {count(filled.height, noun)} {where}: {shown}.")

    def _range(self, rows: int) -> str:
        """The cells of the header and of so many rows below it."""
        from xlsxwriter.utility import xl_range

        (top, left), layout = self.corner, self.layout
        first = top + (layout.start if layout.header is None else layout.header)
        last = max(top + layout.start + rows - 1, first)
        return xl_range(first, left + min(layout.names), last, left + max(layout.names))

    def _doubt(self, part: Part, places: np.ndarray) -> Ambiguous:
        row, above = int(np.argmax(places == LOOSE)), int(self.sizes.sum())
        end = len(np.trim_zeros(places[:row] == TABLE, "b"))
        shown = quoted([texts(cells) for cells in part.cells[end : row + 1].rows()])
        choices = self._range(above + end), self._range(above + len(places))
        message = (
            f"From row {part.lines[end]}, {shown} may be data, a summary or another table. Set the "
            f"cells option (--cells) to {choices[0]} to stop above it, or to {choices[1]} to read "
            "every row. Any subtotals within a range are read as data."
        )
        return Ambiguous(message, "cells", choices)


def _runs(lines: np.ndarray, first: int) -> list[tuple[int, int, int]]:
    """The runs of consecutive lines, as in `Origin`. The first line holds the row `first`."""
    if not len(lines):
        return []
    is_one_run = lines[-1] - lines[0] < len(lines)
    starts = [] if is_one_run else (np.flatnonzero(np.diff(lines) > 1) + 1).tolist()
    return [(first + a, b - a, int(lines[a])) for a, b in pairwise([0, *starts, len(lines)])]


def typed(body: Body) -> tuple[pl.DataFrame, dict[str, str], dict[str, Notation]]:
    """The table, with notes and notations by column. A column that cannot be read stays text."""
    columns, notes, notations = [], dict(body.column_notes), {}
    for column in body.cells:
        values, notation, note = column, body.spelling.notation, ""
        if column.dtype == pl.String and not _are_codes(column):
            try:
                values, notation, note = read_column(column, body.spelling)
            except AmbiguousPoints:
                raise
            except BetahatError:  # raised again if a formula uses the column
                values = as_labels(column, body.spelling)
        if note:
            notes[column.name] = f"{notes.get(column.name, '')} {note}".strip()
        notations[column.name] = notation
        columns.append(values if values.count() else values.cast(pl.Float64))
    return pl.DataFrame(columns), notes, notations


def _are_codes(column: pl.Series) -> bool:
    """Whether a column holds digits such as 007, whose zeros a number would lose."""
    padded = column.head(200).str.contains(ZERO_PADDED.pattern).any()
    return padded and column.str.contains("^[0-9]+$").all()
