"""The rows below a header in; the rows of data out, without remarks, totals or later tables."""

import re
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np
import polars as pl

from betahat.data.reading.cells import (
    SPACES,
    AmbiguousPoints,
    Notation,
    Spelling,
    as_labels,
    is_value,
    read_column,
)
from betahat.data.reading.dates import DATE
from betahat.data.reading.layout import DAY, EMPTY, RULE, VALUES, WORD, Layout, cell_kind, quoted
from betahat.data.reading.numerals import NUMBER
from betahat.data.reading.options import Options
from betahat.data.reading.totals import TAIL, Summaries
from betahat.errors import Ambiguous, BetahatError, count

# What a row belongs to: the table; nothing; a table with other names, or with the same names
# again; or rows below a remark, which must prove to be the table's statistics.
_TABLE, _SKIPPED, _OTHER, _AGAIN, _LOOSE = range(5)
_APPENDIX = (
    0.1  # a later table with the same header is skipped up to this share, as years to months
)
_OUTPUT_ROWS = 30  # a regression's output has about so many rows, and two more for each row of data
ZERO_PADDED = re.compile("^0[0-9]+$")
_PROSE = re.compile(r"[:*#©]|\s.*\s")
_FOOTNOTE = re.compile(r"(?i)(?:sources?|notes?) ?:")


@dataclass(frozen=True)
class Part:
    """Consecutive rows below the header, the line on which each starts, and any rows' faults."""

    cells: pl.DataFrame
    lines: np.ndarray
    faults: dict[int, str] = field(default_factory=dict)

    @staticmethod
    def joined(parts: list["Part"]) -> "Part":
        starts = accumulate((len(part.lines) for part in parts), initial=0)
        faults = {at + i: fault for at, p in zip(starts, parts) for i, fault in p.faults.items()}
        cells, lines = zip(*((part.cells, part.lines) for part in parts))
        return Part(pl.concat(cells), np.concatenate(lines), faults)


@dataclass(frozen=True)
class Body:
    """One file's rows of data. Columns that are still text await their types."""

    cells: pl.DataFrame
    spelling: Spelling
    notes: list[str]
    column_notes: dict[str, str]
    runs: list[tuple[int, int, int]]  # as in `Origin`
    sheet: str | None = None


def is_unbroken(cells: pl.DataFrame) -> bool:
    """Whether every row surely is data: a named column is all numbers, and none is a comment."""
    if _hashed(cells).any():
        return False
    return any(c.dtype.is_numeric() and not (c.has_nulls() or is_value(c.name)) for c in cells)


def _hashed(cells: pl.DataFrame) -> pl.Series:
    first = cells.to_series()
    return first.str.starts_with("#") if first.dtype == pl.String else pl.Series([False])


class Trimmer:
    """Takes the parts of one table in order, and keeps the rows of data."""

    def __init__(
        self, layout: Layout, spelling: Spelling, options: Options, corner: tuple[int, int]
    ) -> None:
        """`corner` counts the rows above, and the columns left of, those that the layout saw."""
        if layout.doubt or not layout.names:
            raise layout.doubt or BetahatError("There is no table in those cells.")
        self.layout, self.spelling, self.options, self.corner = layout, spelling, options, corner
        self.summaries = Summaries(layout, spelling, is_off=options.cells is not None)
        self.notes, self.runs = list(layout.notes), list[tuple[int, int, int]]()
        self.sizes = np.zeros(5, int)  # how many rows so far belong to each place
        self.within, self.previous = _TABLE, "data"
        self.after_gap = self.has_sections = self.is_untitled = False
        self.rival_end = 0  # of the rows of data under this header again
        self.rivals: dict[int, int] = {}  # the line that opens the first _OTHER and _AGAIN

    def body(self, part: Part, is_last: bool = True) -> Body:
        """The rows of data in the next part."""
        cells, lines, first = part.cells, part.lines, int(self.sizes[_TABLE])
        if part.faults or not is_unbroken(cells):
            places, gaps = self._places(part, is_last)
        else:
            places, gaps = np.full(len(lines), self.within, np.int8), np.zeros(len(lines), bool)
            gaps[:1], self.after_gap, self.previous = self.after_gap, False, "data"
        if not (keep := (places == _TABLE) | (places == _LOOSE)).all():
            self._note(cells.filter(~keep), "line", "within or below the table")
            cells, gaps = cells.filter(keep), gaps[keep]
        if (totals := self.summaries.find(cells, gaps, is_last)).any():
            self._note(cells.filter(totals), "row", "of totals or statistics")
            places[np.flatnonzero(keep)[totals]] = _SKIPPED
        if self.summaries.doubts.any():
            places[np.flatnonzero(keep)[self.summaries.doubts]] = _LOOSE
        if _LOOSE in places:
            raise self._doubt(part, places)
        for row in np.flatnonzero(self.summaries.labelled & ~totals)[:1].tolist():
            shown = quoted([_texts(cells.row(row))])
            self.notes.append(f"The row {shown} was read as data. Remove it if it is a total.")
        if places.any():
            cells, lines = cells.filter(~totals), lines[places == _TABLE]
        if self.layout.has_row_names:
            cells = cells.drop(next(iter(self.layout.kinds)))
        if len(lines):
            is_one_run = lines[-1] - lines[0] < len(lines)
            starts = [] if is_one_run else (np.flatnonzero(np.diff(lines) > 1) + 1).tolist()
            for a, b in pairwise([0, *starts, len(lines)]):
                self.runs.append((first + a, b - a, int(lines[a])))
        if _AGAIN in places:
            self.rival_end = self.sizes.sum() + np.flatnonzero(places == _AGAIN)[-1] + 1
        self.sizes += [np.count_nonzero(places == place) for place in range(5)]
        if is_last and self.options.header is None:
            self._refuse_rivals()
        return Body(cells, self.spelling, self.notes, dict(self.layout.column_notes), self.runs)

    def _places(self, part: Part, is_last: bool) -> tuple[np.ndarray, np.ndarray]:
        """What each row belongs to, and which follow a gap. A plain row goes with the one above."""
        cells, height = part.cells, part.cells.height
        valued = [cells[name] for name in self.layout.holding(VALUES)] or cells.get_columns()
        values = sum(map(self._are_values, valued), np.zeros(height, int))
        first = cells.to_series().cast(pl.String).fill_null("")
        blank = cells.select(pl.all_horizontal(pl.all().is_null())).to_series().to_numpy()
        blank = blank | (values == 0) & first.str.contains(f"^{RULE.pattern}$").to_numpy()
        gaps = np.append(self.after_gap, blank)[:-1] & ~blank
        if gaps.sum() > 3 + (~blank).sum() / 2:  # the file is double spaced
            gaps[:] = False
        odd = gaps | (values == 0) | (first == self.layout.written[0]).to_numpy()
        odd |= _hashed(cells).fill_null(False).to_numpy()
        odd[[*part.faults, *range(height)[-TAIL:]]] = True
        odd[1:] |= odd[:-1].copy()
        end = np.flatnonzero(values)[-1] if is_last and values.any() else height
        rows, places, done = np.flatnonzero(odd & ~blank), np.zeros(height, np.int8), 0
        for i, row in zip(rows.tolist(), cells[rows].iter_rows()):
            places[done:i], done = self.within, i + 1
            role = self._role(part, i, _texts(row), values[i], gaps[i], i > end)
            places[i] = self._move(role, gaps[i], int(part.lines[i]))
        places[done:], self.after_gap = self.within, bool(blank[-1:].any())
        usual = np.median(values[values > 0]) if values.any() else 0
        places[blank | (places > _SKIPPED) & (2 * values <= usual)] = _SKIPPED
        return places, gaps | (places == _LOOSE)

    def _role(
        self, part: Part, i: int, row: list[str], values: int, gap: bool, is_closing: bool
    ) -> str:
        """What a row is: data, bare (of values), header, names, remark or comment."""
        is_header = [c.lower() for c in row] == [c.lower() for c in self.layout.written]
        if is_header and self.layout.holding(VALUES):
            return "comment" if self.options.cells else "header"
        if self.options.cells:
            return "data"
        kinds = [cell_kind(cell, self.spelling.missing) for cell in row]
        among_values = (cell for cell, own in zip(row, self.layout.kinds.values()) if own in VALUES)
        words = {c for c in among_values if c[:1].isalpha() and kinds[row.index(c)] == WORD}
        fault, filled = part.faults.get(i), len(row) - kinds.count(EMPTY)
        is_lone = filled == 1 < len(row) and not values
        # Elsewhere # may begin a label.
        is_misfit = kinds[0] == WORD and next(iter(self.layout.kinds.values())) in VALUES
        is_text = not values and re.match("#+( |$)", row[0])
        if row[0].startswith("#") and (fault or is_misfit or is_text):
            return "comment"
        if gap and values > 1 and values == _years(row) > _years(_texts(part.cells.row(0))) + 1:
            return "names"
        is_wordy = filled > 1 and len(words) > values and (gap or not values)
        if is_wordy and (len(words) > 1 or self.previous == "remark"):
            return "names"
        self.has_sections |= is_lone and i == self.sizes.sum() == 0
        is_footnote = _FOOTNOTE.match(row[0]) and not _FOOTNOTE.match(str(part.cells[0, 0]))
        is_prose = is_closing and 2 * filled <= len(row) and any(map(_PROSE.search, row[:2]))
        if is_footnote or is_prose or (is_lone and (gap or words)) or (gap and is_wordy):
            return "remark"
        if fault and values and not (gap or self.within):
            raise BetahatError(fault)
        return "remark" if fault else "data" if values else "bare"

    def _move(self, role: str, gap: bool, line: int) -> int:
        """What a row with this role belongs to, having settled what the next rows will."""
        is_apart = gap or self.within != _TABLE or self.previous != "data"
        if role == "header" and is_apart:
            self.is_untitled |= self.within == _TABLE and self.previous == "data"
            self.within = _AGAIN
        elif role == "names" and self.within != _AGAIN:
            self.within = _OTHER if gap or self.within or self.previous == "remark" else _LOOSE
        elif role == "remark" and self.within != _AGAIN and not self.has_sections:
            self.within = _LOOSE
        if role == self.previous == "data" and gap and self.within == _OTHER:
            self.within = _LOOSE
        self.rivals.setdefault(self.within, line)
        self.previous = self.previous if role == "comment" else role
        return self.within if role in ("data", "bare") else _SKIPPED

    def _refuse_rivals(self) -> None:
        """Refuse if a later table is large enough to be the one that was meant."""
        rows, own = self.sizes[_TABLE], self.corner[0] + (self.layout.header or 0) + 1
        for place, most in (_AGAIN, rows * _APPENDIX), (_OTHER, 2 * rows + _OUTPUT_ROWS):
            if self.sizes[place] > most or (place == _AGAIN and self.is_untitled):
                whole = self._range(self.rival_end or self.sizes.sum())
                message = (
                    f"Rows {own} and {self.rivals[place]} each start a table. Set the header "
                    "option (--header) to the row of the one to read. If they are one table, set "
                    f"the cells option (--cells) to {whole}."
                )
                raise Ambiguous(message, "header", (own, self.rivals[place]))

    def _are_values(self, column: pl.Series) -> np.ndarray:
        if (kind := self.layout.kinds[column.name]) not in VALUES:  # in a table of text
            return column.is_not_null().to_numpy()
        if kind == DAY:
            return column.cast(pl.String).str.contains(DATE.pattern).fill_null(False).to_numpy()
        found = column.cast(pl.Float64, strict=False).is_not_null()
        if found.sum() < column.count():
            found |= column.str.contains(NUMBER.pattern).fill_null(False)
        return found.to_numpy()

    def _note(self, rows: pl.DataFrame, noun: str, where: str) -> None:
        filled = rows.filter(pl.any_horizontal(pl.all().is_not_null()))
        shown = quoted([_texts(row) for row in filled.head(20).rows()])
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
        row, above = int(np.argmax(places == _LOOSE)), int(self.sizes.sum())
        end = len(np.trim_zeros(places[:row] == _TABLE, "b"))
        shown = quoted([_texts(cells) for cells in part.cells[end : row + 1].rows()])
        choices = self._range(above + end), self._range(above + len(places))
        message = (
            f"From row {part.lines[end]}, {shown} may be data, a summary or another table. Set the "
            f"cells option (--cells) to {choices[0]} to stop above it, or to {choices[1]} to read "
            "every row. Any subtotals within a range are read as data."
        )
        return Ambiguous(message, "cells", choices)


def _years(row: list[str]) -> int:
    return sum(bool(re.fullmatch(r"(19|20)\d\d(\.0)?", cell)) for cell in row)


def _texts(row: tuple[object, ...]) -> list[str]:
    return ["" if cell is None else str(cell).strip(SPACES) for cell in row]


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
