"""Excel and OpenDocument workbooks, and ranges of cells."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from betahat.data.reading.body import Body, trim
from betahat.data.reading.cells import SPACES, Spelling, trimmed
from betahat.data.reading.layout import HEAD_ROWS, Layout, find_layout, mostly_values
from betahat.data.reading.numerals import proven_mark
from betahat.errors import BetahatError, listing, suggestion

if TYPE_CHECKING:
    from fastexcel import ExcelReader

Wanted = Callable[[Sequence[str]], bool] | None
_RANGE = re.compile(r"([A-Z]{1,3})([1-9][0-9]{0,8})?:([A-Z]{1,3})([1-9][0-9]{0,8})?")


@dataclass(frozen=True)
class _Sheet:
    """A sheet that is not empty, cropped to the range asked for."""

    title: str
    grid: pl.DataFrame
    layout: Layout
    spelling: Spelling
    visible: bool

    @property
    def has_table(self) -> bool:
        layout = self.layout
        large_enough = len(layout.names) > 1 and self.grid.height > layout.start + 2
        return self.visible and large_enough and bool(layout.numeric)


def read_workbook(
    name: str,
    content: str | bytes,
    spelling: Spelling,
    sheet: str | int | None,
    cells: str | None,
    wanted: Wanted,
) -> Body:
    """The table on the given sheet, or else on the first visible sheet that has one."""
    import fastexcel

    try:
        # Given a path, the library would trust its suffix.
        book = fastexcel.read_excel(
            Path(content).read_bytes() if isinstance(content, str) else content
        )
        titles = book.sheet_names if sheet is None else [_title(book.sheet_names, sheet)]
        chosen = None
        for found in filter(None, (_load(book, title, spelling, cells) for title in titles)):
            if wanted(list(found.layout.names.values())) if wanted else found.has_table:
                chosen = found
                break
            if chosen is None or found.has_table > chosen.has_table:
                chosen = found
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        reason = str(error).splitlines()[0]
        raise BetahatError(f"Cannot read '{name}' as a workbook: {reason}.") from None
    if chosen is None:
        raise BetahatError(f"'{name}' is empty{' there' if sheet or cells else ''}.")
    body = _body(chosen.grid, chosen.layout, chosen.spelling, cells)
    if len(titles) > 1:
        body.notes.insert(0, f"Read the sheet {chosen.title!r}, of {listing(map(repr, titles))}.")
    return body


def read_range(name: str, rows: list[list[str]], spelling: Spelling, cells: str) -> Body:
    """The table in a range of a text file's cells."""
    width = max(map(len, rows))
    padded = [
        [cell.strip(SPACES) or None for cell in row] + [None] * (width - len(row)) for row in rows
    ]
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    grid = _crop(pl.DataFrame(padded, schema, orient="row"), cells, 0)
    if (layout := _layout(grid, cells)) is None:
        raise BetahatError(f"'{name}' is empty there.")
    return _body(grid, layout, spelling, cells)


def _crop(grid: pl.DataFrame, cells: str | None, left: int) -> pl.DataFrame:
    """The range of a grid whose first column is the sheet's column `left`, from its first text."""
    if cells is not None:
        found = _RANGE.fullmatch(str(cells).upper().replace("$", "").replace(" ", ""))
        if not found:
            raise BetahatError(f"cells must be a range such as 'A1:E65' or 'B:D', not {cells!r}.")
        first, last = _column_number(found[1]), _column_number(found[3])
        top, bottom = int(found[2] or 1), int(found[4] or grid.height)
        kept = grid.get_columns()[max(first - 1 - left, 0) : max(last - left, 0)]
        grid = pl.DataFrame(kept)[top - 1 : bottom]
    starts = [column.is_not_null().arg_max() or 0 for column in grid if column.count()]
    return grid.slice(min(starts, default=grid.height))


def _column_number(letters: str) -> int:
    """A is 1, and AA is 27."""
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _title(titles: list[str], sheet: str | int) -> str:
    by_place = {str(place): title for place, title in enumerate(titles, 1)}
    by_name = {title.strip().casefold(): title for title in titles}
    if title := (by_place | by_name).get(str(sheet).strip().casefold()):
        return title
    raise BetahatError(f"There is no sheet {sheet!r}. {suggestion(str(sheet), titles)}")


def _load(book: "ExcelReader", title: str, spelling: Spelling, cells: str | None) -> _Sheet | None:
    def load(kind: Any) -> Any:
        return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind)

    sheet = load("string")
    if not sheet.width:
        return None
    texts, numbers = sheet.to_polars(), load("float").to_polars()
    written = (
        text.filter(number.is_null()).drop_nulls().head(HEAD_ROWS)
        for text, number in zip(texts, numbers)
        if mostly_values(trimmed(text.drop_nulls().head(HEAD_ROWS)).to_list())
    )
    mark = proven_mark(cell.strip(SPACES) for column in written for cell in column)
    spelling = replace(spelling, shown_decimal=mark)
    # Only cells that truly are numbers load as Booleans too; the text 1.234 does not.
    stored = None if spelling.plain else load("boolean").to_polars()
    columns, has_durations = [], False
    for text, number in zip(texts, numbers):
        # The library rounds a number when it gives it as text.
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        # It gives a duration as a moment just after the calendar's start.
        years = text.str.extract("^([0-9]{4})-..-.. ..:")
        if years.count() and years.is_in(["1899", "1900"]).all():
            days = load("duration").to_polars()[text.name].dt.total_milliseconds() / 864e5
            number, rounded = number.fill_null(days), rounded | days.is_not_null()
            has_durations = has_durations or days.count() > 0
        text = number.cast(pl.String).zip_with(rounded, text)
        if stored is not None:
            with_comma = text.str.replace(".", ",", literal=True)
            text = with_comma.zip_with(stored[text.name].is_not_null() | rounded, text)
        columns.append(trimmed(text))
    grid = _crop(pl.DataFrame(columns), cells, sheet.selected_columns[0].absolute_index)
    layout = _layout(grid, cells)
    if layout and has_durations:
        layout.notes.append("The sheet's durations and times of day are in days: 6:00 is 0.25.")
    return _Sheet(title, grid, layout, spelling, sheet.visible == "visible") if layout else None


def _layout(grid: pl.DataFrame, cells: str | None) -> Layout | None:
    rows = [[cell or "" for cell in row] for row in grid.head(HEAD_ROWS).rows()]
    return find_layout(rows, exact=cells is not None) if rows else None


def _body(grid: pl.DataFrame, layout: Layout, spelling: Spelling, cells: str | None) -> Body:
    columns = {name: grid.to_series(j).slice(layout.start) for j, name in layout.names.items()}
    return trim(pl.DataFrame(columns), layout, spelling, exact=cells is not None)
