"""Writing cells: text stays text, and a number keeps all its digits but shows only a few."""

import datetime as dt
import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
import xlsxwriter

from betahat.analysis.wording.numbers import figures
from betahat.data.writing import EXCEL_CHARACTERS, as_excel_holds
from betahat.display import Cell, printable, text_width
from betahat.numerics.block import Array

DAY, MOMENT = "yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"
_LONGEST_NAME = 31  # of a sheet
_WIDEST, _TALLEST = 60, 400  # a column of a table, in letters; and a row, in points
_STYLES: dict[str, dict[str, Any]] = {
    "": {},
    "title": {"bold": True, "font_size": 14},
    "heading": {"bold": True, "font_size": 12, "font_color": "#005A8E"},
    "bold": {"bold": True},
    "note": {"font_color": "#545C64"},
    "head": {"bold": True, "bottom": 1, "text_wrap": True, "valign": "bottom"},
    "tool": {"italic": True, "align": "center", "top": 2, "bottom": 1},  # the Regression tool's
    "last": {"bottom": 2},
    "ruled": {"top": 1},
    "input": {"bg_color": "#FFF8DC", "border": 1, "border_color": "#D5DAE0"},
}
_TO_ZEROS = str.maketrans("123456789", "000000000")
_NUMBER = re.compile(r"(\(?)-?([\d,]+)(\.\d+)?(e[-+]\d+)?([)*†]*)")


class Book:
    def __init__(self, file: Any) -> None:
        self.workbook = xlsxwriter.Workbook(file, {"in_memory": True, "remove_timezone": True})
        self.sheets: list[Sheet] = []
        self._formats: dict[tuple[Any, ...], Any] = {}

    def sheet(self, title: str) -> "Sheet":
        """Its name is as near `title` as Excel allows."""
        words = re.sub(
            r"[\[\]*?/\\']", " ", re.split(r"[:,] | \(", printable(title))[0].replace(":", " ")
        )
        lines = textwrap.wrap(words.strip(), _LONGEST_NAME - 4) or ["Sheet"]
        name = stem = lines[0].removesuffix(" of")
        taken = {"history", *(sheet.name.casefold() for sheet in self.sheets)}
        number = 1
        while name.casefold() in taken:
            name = f"{stem} {(number := number + 1)}"
        self.sheets.append(Sheet(self, name))
        return self.sheets[-1]

    def hidden_sheet(self, title: str) -> "Sheet":
        """For what formulas and charts refer to."""
        (sheet := self.sheet(title)).cells.hide()
        return sheet

    def format(self, style: str, **more: Any) -> Any:
        if (key := (style, *more.items())) not in self._formats:
            self._formats[key] = self.workbook.add_format(_STYLES[style] | more)
        return self._formats[key]

    def close(self) -> None:
        for sheet in self.sheets:
            for column, width in sheet.widths.items():
                sheet.cells.set_column(column, column, width)
        try:
            self.workbook.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None


class Sheet:
    """Rows and columns count from 0. A column grows to hold what is `put` in it."""

    def __init__(self, book: Book, name: str) -> None:
        self.book, self.name, self.cells = book, name, book.workbook.add_worksheet(name)
        self.widths: dict[int, float] = {}
        self.cells.set_paper(9)  # A4
        self.cells.set_landscape()
        self.cells.fit_to_pages(1, 0)

    def widen(self, column: int, text: str) -> None:
        width = min(1.1 * text_width(text) + 2, _WIDEST)
        self.widths[column] = max(self.widths.get(column, 10), width)

    def put(
        self, row: int, column: int, values: Iterable[Any], style: str = "", **more: Any
    ) -> None:
        """A `Cell` is shown as its text, and holds its value."""
        for j, given in enumerate(values, column):
            text = shown(given)
            value = given.value if isinstance(given, Cell) else given
            value = as_excel_holds(value)
            self.widen(j, text if style != "head" else max(text.split() or [""], key=len))
            if isinstance(value, dt.date):
                form = MOMENT if isinstance(value, dt.datetime) else DAY
                self.cells.write_datetime(
                    row, j, value, self.book.format(style, num_format=form, **more)
                )
            elif not text:
                self.cells.write_blank(row, j, None, self.book.format(style, **more))
            elif value is None or isinstance(value, str) or not math.isfinite(value):
                self.text(row, j, value if isinstance(value, str) else text, style, **more)
            else:
                form = self.book.format(style, num_format=number_format(text), **more)
                self.cells.write_number(row, j, value, form)

    def columns(
        self,
        row: int,
        column: int,
        heads: Sequence[str],
        columns: Sequence[Array],
        style: str = "head",
        dates: Sequence[int] = (),
    ) -> None:
        """Long columns of numbers under their heads, each in one format."""
        for j, (head, values) in enumerate(zip(heads, columns), column):
            self.put(row, j, [head], style, align="right")
            finite = values[np.isfinite(values)]
            largest = abs(finite).max(initial=0).item()
            is_whole = largest < 1e15 and not (finite % 1).any()
            text = f"{int(largest):,}" if is_whole else figures([largest])[0]
            self.widen(j, max(f"{head}  ", DAY if j in dates else f"-{text}", key=len))
            form = self.book.format("", num_format=DAY if j in dates else number_format(text))
            for i, value in enumerate(values.tolist(), row + 1):
                if math.isfinite(value):
                    self.cells.write_number(i, j, value, form)

    def text(self, row: int, column: int, text: str, style: str = "", **more: Any) -> None:
        """It may run on over empty cells."""
        text = printable(text)[: EXCEL_CHARACTERS - 1]
        if text.endswith("</r>"):  # the library would take "<r>...</r>" for its own markup
            text += " "
        self.cells.write_string(row, column, text, self.book.format(style, **more))

    def paragraph(self, row: int, columns: range, text: str, style: str = "", **more: Any) -> int:
        """Wrapped across these columns, whose widths must be settled. Gives the next row."""
        letters = int(0.88 * sum(self.widths.setdefault(j, 10) for j in columns))
        wide = text_width(text) / (len(text) or 1)
        lines = [
            each
            for line in text.splitlines()
            for each in textwrap.wrap(line, int(letters / (wide or 1)))
        ]
        most = _TALLEST // 15
        for start in range(0, len(lines), most):
            piece = text if len(lines) <= most else " ".join(lines[start : start + most])
            if columns[1:]:
                self.cells.merge_range(row, columns[0], row, columns[-1], "")
            self.text(row, columns[0], piece, style, text_wrap=True, valign="top", **more)
            self.cells.set_row(row, 4 + 15 * len(lines[start : start + most]))
            row += 1
        return row

    def formula(
        self, row: int, column: int, text: str, value: Any = "", style: str = "", **more: Any
    ) -> None:
        """`value` is for programs that do not calculate."""
        form = self.book.format(style, **more)
        self.cells.write_formula(row, column, f"={printable(text)}", form, value)


def shown(value: Any) -> str:
    if value is None or isinstance(value, str | dt.date):
        return "" if value is None else str(value)
    return f"{value:,}" if isinstance(value, int) else figures([value], 5)[0]


def number_format(text: str) -> str:
    """The one with which Excel shows a number as this text."""
    return _format_of(text.translate(_TO_ZEROS))


@cache
def _format_of(shape: str) -> str:
    if shape.startswith("<"):
        return '[<0.001]"< 0.001";0.000'
    if not (found := _NUMBER.fullmatch(shape)):
        return "General"
    before, whole, decimals, power, after = found.groups("")
    is_plain = power or (len(whole) > 3 and "," not in whole)  # such as a year
    form = f"{'0' if is_plain else '#,##0'}{decimals}{power and 'E+00'}"
    return "".join([before and f'"{before}"', form, after and f'"{after}"'])
