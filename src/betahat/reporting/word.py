"""The report as a Word document, with its charts. What a page folds away is its appendix."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from io import BytesIO
from typing import Any, BinaryIO

import docx
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Inches, Mm, Pt, RGBColor

from betahat.display import Heading, Note, Table, printable, text_width
from betahat.reporting.contents import Contents
from betahat.reporting.document import Block, Chart, Given, Verdict

_WIDTH = 6.6  # inches of text on an A4 page, which also fit US Letter
_LETTER, _PADDING = 0.009, 0.12  # inches: of a wide font's digit for each point, and of a cell
_WRAPPED = 14  # letters, to which a column of words may be narrowed
_BOLD = 1.14  # times as wide
_FEW_ROWS = 30  # are kept on one page
_SIDES = {
    "left": WD_ALIGN_PARAGRAPH.LEFT,
    "center": WD_ALIGN_PARAGRAPH.CENTER,
    "right": WD_ALIGN_PARAGRAPH.RIGHT,
}
# Each style's size, colour, and space before and after.
_STYLES = {
    "Normal": (10.5, "1D2329", 0, 6),
    "Title": (20, "1D2329", 0, 6),
    "Heading 1": (14, "005A8E", 16, 6),
    "Heading 2": (11, "1D2329", 10, 3),
    "Note": (8.5, "545C64", 2, 8),
    "Table Text": (9, "000000", 1, 1),
    "Verdict": (10.5, "1D2329", 0, 5),
}


def write(contents: Contents, file: BinaryIO) -> None:
    report, document = contents.document(), _blank()
    document.core_properties.title = printable(report.title)[:255]
    document.add_paragraph(printable(report.title), "Title")
    if report.subtitle:
        document.add_paragraph(printable(report.subtitle), "Note")
    for title, blocks in report.on_paper():
        if title:
            document.add_heading(printable(title), 1)
        for block, following in zip(blocks, [*blocks[1:], None]):
            _add(document, block, following)
    document.save(file)


def _element(tag: str, **attributes: Any) -> Any:
    return OxmlElement(f"w:{tag}", {qn(f"w:{k}"): str(v) for k, v in attributes.items()})


def _blank() -> Any:
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    page, styles = document.sections[0], document.styles
    page.page_width, page.page_height = Mm(210), Mm(297)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = Mm(21)
    page.footer_distance = Mm(8)
    for name, (size, colour, before, after) in _STYLES.items():
        style: Any = (
            styles[name] if name in styles else styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
        )
        style.font.name, style.font.size = "Calibri", Pt(size)
        style.font.color.rgb = RGBColor.from_string(colour)
        spacing = style.paragraph_format
        spacing.space_before, spacing.space_after, spacing.line_spacing = (
            Pt(before),
            Pt(after),
            1.05,
        )
    hanging = styles["Verdict"].paragraph_format
    hanging.left_indent, hanging.first_line_indent = Inches(0.9), Inches(-0.9)
    hanging.tab_stops.add_tab_stop(Inches(0.9))
    hanging.keep_together = True
    footer = page.footer.paragraphs[0]
    footer.style, footer.alignment = styles["Note"], WD_ALIGN_PARAGRAPH.CENTER
    footer._p.append(_element("fldSimple", instr="PAGE"))
    return document


def _add(document: Any, block: Block, following: Block | None) -> None:
    match block:
        case Table():
            for j, (size, widths, piece) in enumerate(_fitted(block)):
                if j:
                    document.add_paragraph(style="Table Text")
                _table(document, piece, size, widths, isinstance(following, Note))
            if not isinstance(following, Note):
                document.add_paragraph(style="Table Text")
        case Chart() | Given():
            _chart(document, block)
        case Verdict():
            _verdict(document, block)
        case Heading():
            document.add_heading(printable(block), 2)
        case str():
            style = "Note" if isinstance(block, Note) else None
            paragraph = document.add_paragraph(printable(block), style)
            paragraph.paragraph_format.keep_with_next = isinstance(following, Table) or None


def _verdict(document: Any, verdict: Verdict) -> None:
    paragraph, (ink, tint) = document.add_paragraph(style="Verdict"), verdict.colours
    word = paragraph.add_run(f"\N{NO-BREAK SPACE}{verdict.word}\N{NO-BREAK SPACE}")
    word.bold, word.font.size, word.font.color.rgb = True, Pt(9), RGBColor.from_string(ink[1:])
    word._r.get_or_add_rPr().append(_element("shd", val="clear", fill=tint[1:]))
    paragraph.add_run("\t")
    if verdict.title:
        paragraph.add_run(printable(f"{verdict.title}\n")).bold = True
    paragraph.add_run(printable("\n".join(verdict.paragraphs)))


def _chart(document: Any, chart: Chart | Given) -> None:
    from betahat.reporting.plots.picture import saved

    across = 2 if chart.count > 1 else 1
    for number in range(chart.count):
        if number % across == 0:
            paragraph = document.add_paragraph()
            is_last = number + across >= chart.count
            paragraph.paragraph_format.keep_with_next = is_last or chart.count <= 4
        figure = chart.picture(number)
        width, height = figure.get_size_inches()
        inches = min(0.99 * _WIDTH / across, width, 8.5 * width / height)
        picture = paragraph.add_run().add_picture(
            BytesIO(saved(figure, "png", 170)), Inches(inches)
        )
        picture._inline.attrib.update({"distL": "0", "distR": "0"})
        picture._inline.docPr.set("descr", printable(chart.caption))
    document.add_paragraph(printable(chart.caption), "Note")


def _letters(text: str) -> float:
    """About its width, in digits."""
    narrow, wide = (sum(map(text.count, signs)) for signs in (" ,.:;()-filjrt", "mwMW%<>×"))
    return text_width(text) - 0.42 * narrow + 0.5 * wide + 0.3 * sum(map(str.isupper, text))


def _fitted(table: Table) -> Iterator[tuple[float, list[float], Table]]:
    """A size of type, and widths in inches. What is too wide even so is cut in two."""
    least, most = [], []
    for j, (head, *cells) in enumerate(zip(table.header, *table.rows)):
        longest = max(map(_letters, cells), default=0)
        titles = [head, *(text for text, at in table.spans if [*at] == [j])]
        word = _BOLD * max((_letters(word) for text in titles for word in text.split()), default=1)
        least.append(max(min(longest, _WRAPPED) if j in table.left else longest, min(word, 20)))
        most.append(max(longest, least[-1], min(_BOLD * _letters(head), 10)))
    for size in (9, 8, 7.5):
        room = (_WIDTH - _PADDING * len(least)) / (_LETTER * size)
        if sum(least) <= room:
            break
    if sum(least) > room and len(least) > 2:
        middle = (len(least) + 1) // 2
        for columns in (range(1, middle), range(middle, len(least))):
            yield from _fitted(_columns(table, [0, *columns]))
        return
    share = min(max(room - sum(least), 0) / (sum(most) - sum(least) or 1), 1)
    letters = [low + share * (high - low) for low, high in zip(least, most)]
    if table.is_centred:  # as wide as its note
        spare = max(room - sum(letters), 0) / len(letters)
        letters = [n + spare for n in letters]
    yield size, [_PADDING + n * _LETTER * size for n in letters], table


def _columns(table: Table, chosen: Sequence[int]) -> Table:
    header, above, *rows = (
        [row[j] for j in chosen if row] for row in (table.header, table.above, *table.rows)
    )
    left = [k for k, j in enumerate(chosen) if j in table.left]
    return replace(table, header=header, above=above, rows=rows, left=left)


def _table(
    document: Any, table: Table, size: float, widths: Sequence[float], has_note: bool
) -> None:
    grid, style = document.add_table(0, len(widths)), document.styles["Table Text"].style_id
    grid.autofit = False
    grid._tbl.tblPr.find(qn("w:tblLayout")).addnext(margins := _element("tblCellMar"))
    margins.extend(_element(side, w=int(720 * _PADDING), type="dxa") for side in ("left", "right"))
    for column, width in zip(grid.columns, widths):
        column.width = Inches(width)
    heads = [row for row in (table.above, table.header) if any(row)]
    rows = [*heads, *table.rows]
    ruled = {0, len(heads), *(len(heads) + i for i in table.rules)}
    for i, texts in enumerate(rows):
        row, is_last = grid.add_row(), i == len(rows) - 1
        row._tr.get_or_add_trPr().append(_element("cantSplit"))
        if i < len(heads):
            row._tr.get_or_add_trPr().append(_element("tblHeader"))  # repeats on each page
        cells = list(zip(row.cells, texts, table.sides))
        if texts is table.above:
            cells = [
                (cells[at[0]][0].merge(cells[at[-1]][0]), text, "center")
                for text, at in table.spans
            ]
        is_held = (
            has_note if is_last else len(rows) <= _FEW_ROWS or i < len(heads) or not rows[i + 1][0]
        )
        for cell, text, side in cells:
            paragraph = cell.paragraphs[0]
            paragraph._p.style, paragraph.alignment = style, _SIDES[side]
            paragraph.paragraph_format.keep_with_next = is_held
            run = paragraph.add_run(" ".join(printable(text).split()))
            run.font.size, run.bold = Pt(size), i < len(heads) and not table.is_centred
            edges = {"top": i in ruled, "bottom": is_last or (texts is table.above and bool(text))}
            if any(edges.values()):
                cell._tc.get_or_add_tcPr().append(borders := _element("tcBorders"))
                borders.extend(_element(edge, val="single", sz=6) for edge in edges if edges[edge])
