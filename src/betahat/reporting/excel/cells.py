"""Writing cells: text is always text, and a number that does not exist is blank."""

import math
from collections.abc import Iterable
from typing import Any

import polars as pl

from betahat.display import printable

_FIXED, _SCIENTIFIC = "0.000000", "0.0000E+00"
_STYLES: dict[str, dict[str, Any]] = {
    "": {},
    "title": {"bold": True},
    "head": {"italic": True, "align": "center", "top": 2, "bottom": 1},
    "last": {"bottom": 2},
    "prose": {"text_wrap": True, "valign": "top"},
    "number": {"bg_color": "#FFF2CC", "border": 1, "num_format": "General"},
    "date": {"bg_color": "#FFF2CC", "border": 1, "num_format": "yyyy-mm-dd"},
    "text": {"bg_color": "#FFF2CC", "border": 1, "num_format": "@", "align": "right"},
    "day": {"num_format": "yyyy-mm-dd"},
}


class Sheet:
    """Rows and columns count from 0."""

    def __init__(self, book: Any, name: str, first_width: float = 22, width: float = 15) -> None:
        self.name, self.cells = name, book.add_worksheet(name)
        self.styles = {
            (key, digits): book.add_format(({"num_format": digits} if digits else {}) | style)
            for key, style in _STYLES.items()
            for digits in ("", _FIXED, _SCIENTIFIC)
        }
        self.cells.set_column(0, 0, first_width)
        self.cells.set_column(1, 30, width)
        self.cells.set_landscape()
        self.cells.fit_to_pages(1, 0)

    def put(self, row: int, column: int, values: Iterable[Any], style: str = "") -> None:
        for j, value in enumerate(values, column):
            if isinstance(value, str):
                # The library would take "<r>...</r>" for its own markup.
                text = printable(value) + " " * value.endswith("</r>")
                self.cells.write_string(row, j, text, self.styles[style, ""])
            elif value is None or not math.isfinite(value):
                self.cells.write_blank(row, j, None, self.styles[style, ""])
            else:
                self.cells.write_number(row, j, value, self.styles[style, _digits(value)])

    def formula(self, row: int, column: int, text: str, value: Any = "", style: str = "") -> None:
        """`value` is for programs that do not calculate."""
        self.cells.write_formula(
            row, column, f"={printable(text)}", self.styles[style, _digits(value or 0)], value
        )

    def table(self, row: int, title: str, frame: pl.DataFrame) -> int:
        """Gives the next free row."""
        self.put(row, 0, [title], "title")
        self.put(row + 1, 0, frame.columns, "head")
        for i, values in enumerate(frame.iter_rows(), row + 2):
            self.put(i, 0, values)
        return row + len(frame) + 3

    def lines(self, row: int, column: int, texts: Iterable[str]) -> int:
        for text in texts:
            self.put(row, column, [text])
            row += 1
        return row + 1


def _digits(value: float) -> str:
    """A format that fits the column. A huge sum of squares is whole, but is not a count."""
    if not value % 1 and abs(value) < 1e11:
        return ""
    return _FIXED if 1e-3 <= abs(value) < 1e7 else _SCIENTIFIC


def room(names: Iterable[str]) -> int:
    """A first column's width for these names."""
    return min(max([22, *(len(name) + 2 for name in names)]), 70)
