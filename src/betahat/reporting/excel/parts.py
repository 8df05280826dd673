"""A report's parts on a sheet: its paragraphs wrapped, and its tables as numbers."""

from collections.abc import Sequence
from io import BytesIO
from typing import Any

from betahat.display import Cell, Heading, Note, Table
from betahat.reporting.document import Block, Chart, Given, Verdict
from betahat.reporting.excel.cells import Sheet

_PROSE = 105  # letters across
_DPI, _ROW_INCHES = 130, 15 / 72


def write_parts(sheet: Sheet, title: str, parts: Sequence[tuple[str, Sequence[Block]]]) -> None:
    """`parts` are headings and their blocks. Any charts go below all the rest."""
    blocks = [each for heading, own in parts for each in (Heading(heading), *own) if each != ""]
    for table in (block for block in blocks if isinstance(block, Table)):
        for j, cells in enumerate(zip(*table.rows)):
            if not _runs_on(table, j):
                sheet.widen(j, max(cells, key=len))
            sheet.widen(j, table.header[j][:24])
    sheet.widths.setdefault(0, _PROSE)
    columns = 1
    while sum(sheet.widths.setdefault(j, 10) for j in range(columns)) < _PROSE:
        columns += 1
    sheet.cells.hide_gridlines(2)
    row = sheet.paragraph(0, range(columns), title, "bold") + 1
    for block in blocks:
        row = _write(sheet, row, range(columns), block)
    for chart in (b for b in blocks if isinstance(b, Chart | Given)):
        row = _chart(sheet, row + 1, range(columns), chart)


def _runs_on(table: Table, column: int) -> bool:
    """Words in the last column need no width of their own, which other tables would share."""
    return column == len(table.header) - 1 and column in table.left


def _write(sheet: Sheet, row: int, columns: range, block: Block) -> int:
    """Gives the next row."""
    match block:
        case Table():
            return _table(sheet, row, block) + 1
        case Verdict():
            ink, tint = block.colours
            first = f"{block.word}. {block.title or block.paragraphs[0]}"
            row = sheet.paragraph(row, columns, first, font_color=ink, bg_color=tint)
            return (
                sheet.paragraph(row, columns, "\n".join(block.paragraphs)) if block.title else row
            )
        case Heading():
            row += row > 2
            sheet.text(row, 0, block, "heading")
            return row + 1
        case str():
            return sheet.paragraph(row, columns, block, "note" if isinstance(block, Note) else "")
    return row


def _table(sheet: Sheet, row: int, table: Table) -> int:
    looks: list[dict[str, Any]] = [
        {"align": side, "indent": int(j > 0 and side == "left")}
        for j, side in enumerate(table.sides)
    ]
    if table.above:
        for text, at in table.spans:
            if at[1:]:
                sheet.cells.merge_range(row, at[0], row, at[-1], "")
            else:
                sheet.widen(at[0], text)
            sheet.text(row, at[0], text, "bold", align="center")
        row += 1
    if any(table.header):
        for j, text in enumerate(table.header):
            sheet.put(row, j, [text], "head", **looks[j])
        row += 1
    for i, cells in enumerate(table.rows):
        style = "ruled" if i in table.rules else ""
        for j, cell in enumerate(cells):
            if _runs_on(table, j) and not isinstance(cell, Cell):
                sheet.text(row + i, j, cell, style, **looks[j])
            else:
                is_long = len(cell) > 50
                sheet.put(row + i, j, [cell], style, text_wrap=is_long, **looks[j])
    return row + len(table.rows)


def _chart(sheet: Sheet, row: int, columns: range, chart: Chart | Given) -> int:
    from betahat.reporting.plots.picture import saved

    sheet.cells.set_h_pagebreaks([*sheet.cells.hbreaks, row])
    for number in range(chart.count):
        figure = chart.picture(number)
        image = {"image_data": BytesIO(saved(figure, "png", _DPI)), "description": chart.caption}
        sheet.cells.insert_image(row, 0, "chart.png", image)
        row += 1 + int(figure.get_figheight() / _ROW_INCHES)
    return sheet.paragraph(row, columns, chart.caption, "note")
