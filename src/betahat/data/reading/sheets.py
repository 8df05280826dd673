"""Excel and OpenDocument workbooks, and ranges of cells."""

import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from betahat.data.reading.body import Body, Trimmer
from betahat.data.reading.cells import SPACES, Spelling, is_value, trimmed
from betahat.data.reading.delimited import TextFile
from betahat.data.reading.head import HEAD_ROWS, VALUES
from betahat.data.reading.layout import find_layout
from betahat.data.reading.numerals import proven_mark
from betahat.data.reading.options import Options
from betahat.data.reading.sections import Part
from betahat.data.reading.workbook_xml import DURATIONS, UNSAVED, column_number, repaired
from betahat.errors import Ambiguous, BetahatError, listing, suggestion

_RANGE = re.compile(r"([A-Z]{1,3})([1-9][0-9]{0,8})?:([A-Z]{1,3})([1-9][0-9]{0,8})?")
# What marks an encrypted .xlsx, .xls or .ods file.
_LOCKED = re.compile(
    rb"E\0n\0c\0r\0y\0p\0t\0e\0d\0P|(?s:\x09\x08\x10\0\0\x06\x05\0.{12})\x2f\0|encrypted-package"
)


class _Sheet:
    """The cells of a sheet or text file that the options ask for, and the table among them."""

    def __init__(self, grid: pl.DataFrame, lines: np.ndarray, left: int, options: Options) -> None:
        """The grid starts in the first row, with `left` columns of the sheet before it."""
        first, top, last, bottom = 1, 1, left + grid.width, grid.height
        if (cells := options.cells) is not None:
            if not (found := _RANGE.fullmatch(re.sub("[$ ]", "", str(cells).upper()))):
                raise BetahatError(f"cells must be a range like 'A1:E65' or 'B:D', not {cells!r}.")
            first, last = column_number(found[1]), column_number(found[3])
            top, bottom = int(found[2] or 1), int(found[4] or bottom)
        top = max(top, options.header or 0) - 1
        kept = grid.get_columns()[max(first - 1 - left, 0) : max(last - left, 0)]
        grid = pl.DataFrame(kept)[top:bottom]
        blank = min((c.is_not_null().arg_max() or 0 for c in grid if c.count()), default=len(grid))
        self.grid, self.lines = grid[blank:], lines[top + blank : bottom]
        self.corner, self.options = (top + blank, max(left, first - 1)), options
        head = self.grid.head(HEAD_ROWS).rows()
        rows = [["0" if cell == UNSAVED else cell or "" for cell in row] for row in head]
        self.layout = find_layout(rows or [[""]], self.lines[:HEAD_ROWS].tolist(), options)

    def rank(self, is_visible: bool) -> tuple[int, bool, bool]:
        """Whether the sheet has the wanted columns (best in its main table), is in view, and holds
        a table."""
        names, wanted = list(self.layout.kinds), self.options.wanted
        is_large = len(names) > 1 and self.grid.height > self.layout.start + 2
        is_table = is_large and bool(self.layout.holding(VALUES))
        merit = (1 if self.layout.is_sought else 2) if wanted and wanted(names) else 0
        return merit, is_visible, is_table

    def body(self, spelling: Spelling) -> Body:
        layout, grid, wanted = self.layout, self.grid[self.layout.start :], self.options.wanted
        cells = pl.DataFrame({name: grid.to_series(j) for j, name in layout.names.items()})
        lines = self.lines[layout.start :]
        for name in (column.name for column in cells if (column == UNSAVED).any()):
            rows = np.flatnonzero((cells[name] == UNSAVED).fill_null(False))
            note = f"'{name}' has formulas with no saved values, as in row {lines[rows[0]]}."
            is_total = rows[0] >= cells.height - 5 and 2 * len(rows) < cells.height
            if not is_total and not (wanted and wanted([*layout.kinds.keys() - {name}])):
                raise BetahatError(f"{note} Open the workbook in a spreadsheet, and save it again.")
            layout.column_notes[name] = f"{note} They were read as missing."
            cells = cells.with_columns(cells[name].replace(UNSAVED, None))
        return Trimmer(layout, spelling, self.options, self.corner).body(Part(cells, lines))


def read_range(file: TextFile) -> Body:
    """The table in a range of a text file's cells."""
    rows, lines = zip(*file.all_records())
    grid = pl.DataFrame(
        [trimmed(pl.Series(str(j), cells, pl.String)) for j, cells in enumerate(zip_longest(*rows))]
    )
    if (sheet := _Sheet(grid, np.array(lines), 0, file.options)).grid.is_empty():
        raise BetahatError(f"'{file.name}' is empty there.")
    return sheet.body(file.spelling)


class Workbook:
    def __init__(self, name: str, content: str | bytes) -> None:
        import fastexcel

        # Given a path, the library would trust its suffix.
        self.name, self.notes = name, list[str]()
        self.content = Path(content).read_bytes() if isinstance(content, str) else content
        with self._failures_named():
            if self.content.startswith(b"PK"):
                self.content, self.notes = repaired(name, self.content)
            self.book = fastexcel.read_excel(self.content)
        self.titles = self.book.sheet_names

    def read(self, options: Options) -> Body:
        """The table on the given sheet, or else on the one that ranks first."""
        titles = self.titles if options.sheet is None else [self._title(options.sheet)]
        best: dict[str, tuple[_Sheet, Spelling]] = {}
        best_rank = (0, False, False)
        for title in titles:
            with self._failures_named():
                grid, left, spelling, is_visible = self._load(title, options.spelling)
            sheet = _Sheet(grid, np.arange(1, grid.height + 1), left, options)
            if not sheet.grid.is_empty() and (rank := sheet.rank(is_visible)) >= best_rank:
                best = (best if rank == best_rank else {}) | {title: (sheet, spelling)}
                if (best_rank := rank)[1:] == (True, True) and not options.wanted:
                    break
        if not best:
            raise BetahatError(f"'{self.name}' is empty{' there' if options.given() else ''}.")
        (title, (sheet, spelling)), *others = best.items()
        if best_rank[0] and any(not other.grid.equals(sheet.grid) for _, (other, _) in others):
            message = f"The sheets {listing(map(repr, best))} each have these columns."
            raise Ambiguous(f"{message} Set the sheet option (--sheet).", "sheet", list(best))
        body = sheet.body(spelling)
        choice = (
            [f"Read the sheet {title!r}, of {listing(map(repr, titles))}."] if titles[1:] else []
        )
        return replace(body, notes=[*choice, *body.notes, *dict.fromkeys(self.notes)], sheet=title)

    def _title(self, sheet: str | int) -> str:
        by_place = {str(place): title for place, title in enumerate(self.titles, 1)}
        by_name = {title.strip().casefold(): title for title in self.titles}
        if title := (by_place | by_name).get(str(sheet).strip().casefold()):
            return title
        message = f"There is no sheet {sheet!r}. {suggestion(str(sheet), self.titles)}"
        raise Ambiguous(message, "sheet", self.titles)

    def _load(self, title: str, spelling: Spelling) -> tuple[pl.DataFrame, int, Spelling, bool]:
        """A sheet's cells as text, the columns left of them, their spelling, and its visibility."""

        def load(kind: Any) -> Any:
            return self.book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind)

        if not (sheet := load("string")).width:
            return pl.DataFrame(), 0, spelling, False
        texts, numbers = sheet.to_polars(), load("float").to_polars()
        written = (
            text.filter(number.is_null()).drop_nulls().head(HEAD_ROWS).str.strip_chars(SPACES)
            for text, number in zip(texts, numbers)
            if 2 * sum(map(is_value, head := text.drop_nulls().head(HEAD_ROWS))) >= len(head)
        )
        spelling = replace(spelling, shown_decimal=proven_mark(chain.from_iterable(written)))
        # Only cells that truly are numbers load as Booleans too; the text 1.234 does not.
        stored = None if spelling.plain else load("boolean").to_polars()
        columns = []
        for text, number in zip(texts, numbers):
            # The library rounds a number when it gives it as text.
            rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
            # It gives a time of day or a duration as a moment just after the calendar's start.
            years = text.str.extract("^([0-9]{4})-..-.. ..:").drop_nulls()
            if len(years) and (years.min() == "1899" or years.max() == "1900"):
                days = load("duration").to_polars()[text.name].dt.total_milliseconds() / 864e5
                number, rounded = number.fill_null(days), rounded | days.is_not_null()
                self.notes += [DURATIONS] if days.count() else []
            text = number.cast(pl.String).zip_with(rounded, text)
            if stored is not None:
                with_comma = text.str.replace(".", ",", literal=True)
                text = with_comma.zip_with(stored[text.name].is_not_null() | rounded, text)
            columns.append(trimmed(text))
        left = sheet.selected_columns[0].absolute_index
        return pl.DataFrame(columns), left, spelling, sheet.visible == "visible"

    @contextmanager
    def _failures_named(self) -> Iterator[None]:
        from fastexcel import FastExcelError

        damage = zipfile.BadZipFile, zlib.error, EOFError, RuntimeError
        try:
            yield
        except (FastExcelError, pl.exceptions.PanicException, *damage) as error:
            reason = str(error).partition("\n")[0]
            if _LOCKED.search(self.content):
                reason = "it is protected by a password. Save a copy without one"
            raise BetahatError(f"Cannot read '{self.name}' as a workbook: {reason}.") from None
