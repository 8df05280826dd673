"""Excel and OpenDocument workbooks, and ranges of cells."""

import re
from dataclasses import replace
from functools import reduce
from typing import TYPE_CHECKING, Any

import polars as pl

from betahat.data.reading.body import Body, trim
from betahat.data.reading.cells import SPACES, Spelling
from betahat.data.reading.layout import HEAD_ROWS, Layout, find_layout
from betahat.data.reading.numerals import proven_marks
from betahat.errors import BetahatError, listing, suggestion

if TYPE_CHECKING:
    from fastexcel import ExcelReader

_RANGE = re.compile(r"([A-Z]{1,3})([1-9][0-9]{0,8})?:([A-Z]{1,3})([1-9][0-9]{0,8})?")


def read_workbook(
    name: str, content: bytes, spelling: Spelling, sheet: str | int | None, cells: str | None
) -> Body:
    """The table on the given sheet, or else on the first visible sheet that has one."""
    import fastexcel

    try:
        book = fastexcel.read_excel(content)
        found = []
        for title in book.sheet_names if sheet is None else [_title(book.sheet_names, sheet)]:
            grid, left, visible, spelled = _load(book, title, spelling)
            grid = crop(grid, cells, left)
            if (layout := _layout(grid, cells)) is None:
                continue
            is_table = visible and len(layout.names) > 1 and bool(layout.numeric)
            found.append(
                (is_table and grid.height > layout.start + 2, title, grid, layout, spelled)
            )
            if found[-1][0]:
                break
    except (fastexcel.FastExcelError, pl.exceptions.PanicException) as error:
        reason = str(error).splitlines()[0]
        raise BetahatError(f"Cannot read '{name}' as a workbook: {reason}.") from None
    if not found:
        raise BetahatError(f"'{name}' is empty{' there' if sheet or cells else ''}.")
    _, title, grid, layout, spelled = max(found, key=lambda candidate: candidate[0])
    body = _body(grid, layout, spelled, cells)
    if sheet is None and len(book.sheet_names) > 1:
        titles = listing(map(repr, book.sheet_names))
        body.notes.insert(0, f"Read the sheet {title!r}, of {titles}.")
    return body


def read_range(name: str, rows: list[list[str]], spelling: Spelling, cells: str) -> Body:
    """The table in a range of a text file's cells."""
    width = max(map(len, rows))
    padded = [
        [cell.strip(SPACES) or None for cell in row] + [None] * (width - len(row)) for row in rows
    ]
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    grid = crop(pl.DataFrame(padded, schema, orient="row"), cells, 0)
    if (layout := _layout(grid, cells)) is None:
        raise BetahatError(f"'{name}' is empty there.")
    return _body(grid, layout, spelling, cells)


def crop(grid: pl.DataFrame, cells: str | None, left: int) -> pl.DataFrame:
    """The range of a grid whose first column is the sheet's column `left`, from its first text."""
    if cells is not None:
        found = _RANGE.fullmatch(str(cells).upper().replace("$", "").replace(" ", ""))
        if not found:
            raise BetahatError(f"cells must be a range such as 'A1:E65' or 'B:D', not {cells!r}.")
        first, last = (reduce(lambda n, c: 26 * n + ord(c) - 64, found[k], 0) for k in (1, 3))
        top, bottom = int(found[2] or 1), int(found[4] or grid.height)
        kept = grid.get_columns()[max(first - 1 - left, 0) : max(last - left, 0)]
        grid = pl.DataFrame(kept)[top - 1 : bottom]
    starts = [column.is_not_null().arg_max() or 0 for column in grid if column.count()]
    return grid.slice(min(starts, default=grid.height))


def _title(titles: list[str], sheet: str | int) -> str:
    by_place = {str(place): title for place, title in enumerate(titles, 1)}
    by_name = {title.strip().casefold(): title for title in titles}
    if title := (by_place | by_name).get(str(sheet).strip().casefold()):
        return title
    raise BetahatError(f"There is no sheet {sheet!r}. {suggestion(str(sheet), titles)}")


def _load(
    book: "ExcelReader", title: str, spelling: Spelling
) -> tuple[pl.DataFrame, int, bool, Spelling]:
    """A sheet's cells as text, their first column, whether the sheet shows, and its spelling."""

    def load(kind: Any) -> Any:
        return book.load_sheet(title, header_row=None, skip_rows=0, dtypes=kind)

    sheet = load("string")
    if not sheet.width:
        return pl.DataFrame(), 0, False, spelling
    texts, numbers = sheet.to_polars(), load("float").to_polars()
    written = (text.filter(number.is_null()).drop_nulls() for text, number in zip(texts, numbers))
    marks = proven_marks(
        cell.strip(SPACES) for column in written for cell in column.head(HEAD_ROWS)
    )
    spelling = replace(spelling, shown_decimal=min(marks) if len(marks) == 1 else None)
    # Only cells that truly are numbers load as Booleans too; the text 1.234 does not.
    stored = None if spelling.plain else load("boolean").to_polars()
    columns = []
    for text, number in zip(texts, numbers):
        # The library rounds a number when it gives it as text.
        rounded = (text.cast(pl.Float64, strict=False) != number).fill_null(False)
        text = number.cast(pl.String).zip_with(rounded, text).str.strip_chars(SPACES)
        if stored is not None:
            text = text.str.replace(".", ",", literal=True).zip_with(
                stored[text.name].is_not_null(), text
            )
        columns.append(text.set(text == "", None))
    left = sheet.selected_columns[0].absolute_index
    return pl.DataFrame(columns), left, sheet.visible == "visible", spelling


def _layout(grid: pl.DataFrame, cells: str | None) -> Layout | None:
    rows = [[cell or "" for cell in row] for row in grid.head(HEAD_ROWS).rows()]
    return find_layout(rows, exact=cells is not None) if rows else None


def _body(grid: pl.DataFrame, layout: Layout, spelling: Spelling, cells: str | None) -> Body:
    columns = {name: grid.to_series(j).slice(layout.start) for j, name in layout.names.items()}
    return trim(pl.DataFrame(columns), layout, spelling, exact=cells is not None)
