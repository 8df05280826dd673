"""Publication tables, as Word, LaTeX and Markdown."""

import re
from typing import Any, BinaryIO

from betahat.analysis.explanation.explain import explain
from betahat.display import Heading, Section, Table, printable
from betahat.reporting.contents import Request, side_by_side, without_notes

_LONG_NAME = 30  # characters; a column of longer ones wraps
_PAGE_ROWS = 40
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # or a row's \\ would take them as its own
    "\\": r"\textbackslash{}",
    "~": r"$\sim$",
    "^": r"\textasciicircum{}",
    '"': "''",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "²": "$^2$",
    "−": "$-$",
    "-": "-{}",
}


def _sections(request: Request, with_words: bool = True) -> list[Section]:
    """One model's table is followed by its explanation."""
    if request.description:
        return request.description.sections()
    (fit, *others), level = request.fits, request.level
    sections = [Heading("Regression results"), *side_by_side(request.fits, level)]
    if with_words and not others:
        sections += without_notes(explain(fit, level))[1:]
    return sections


def _line(text: str) -> str:
    return " ".join(printable(text).split())


def write_markdown(request: Request, file: BinaryIO) -> None:
    def literal(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&$~^#@]", r"\\\g<0>", _line(text))

    parts = []
    for section in _sections(request):
        if isinstance(section, Table):
            rows = [
                [literal(c) for c in row]
                for row in (section.header, *section.rows)
                if any(row) or row is section.header
            ]
            rows.insert(1, [":--" if j in section.left else "--:" for j in range(len(rows[0]))])
            parts.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
        else:
            parts.append("## " * isinstance(section, Heading) + literal(section))
    file.write(("\n\n".join(parts) + "\n").encode())


def _latex(text: str) -> str:
    if found := re.fullmatch(r"(-?)(\d[\d.,]*(?:e[-+]\d+)?)(\**)", text):
        sign, digits, marks = found.groups()
        return "$-$" * len(sign) + digits + f"\\rlap{{$^{{{marks}}}$}}" * bool(marks)
    return _line(text).translate(str.maketrans(_LATEX))


def write_latex(request: Request, file: BinaryIO) -> None:
    parts = [r"% For \input. Needs \usepackage{booktabs}, and for a table over a page, longtable."]
    for section in _sections(request, with_words=False):
        if not isinstance(section, Table):
            style = r"\medskip\bfseries" if isinstance(section, Heading) else r"\footnotesize"
            parts.append(f"{{\\noindent{style} {_latex(section)}\\par}}")
            continue
        columns, gap = "", r"@{\hspace{1.7em}}" * (not request.description)  # room for the stars
        share = max(8 - len(section.header), 2) / 10
        for j, cells in enumerate(zip(section.header, *section.rows)):
            wide = max(map(len, cells)) > _LONG_NAME
            columns += (
                (f"p{{{share}\\linewidth}}" if wide else "l") if j in section.left else "r" + gap
            )
        head, *body = (
            " & ".join(map(_latex, row)) + r" \\" if any(row) else r"\midrule"
            for row in (section.header, *section.rows)
        )
        long = len(body) > _PAGE_ROWS
        kind = "longtable" if long else "tabular"
        parts += [
            r"\begin{center}" + (r"\scriptsize" if len(section.header) > 6 else r"\small"),
            f"\\begin{{{kind}}}{{{columns}}}",
            *([r"\toprule", head] if any(section.header) else []),
            r"\midrule" + r"\endhead" * long,
            *body,
            r"\bottomrule",
            f"\\end{{{kind}}}",
            r"\end{center}",
        ]
    file.write(("\n".join(parts) + "\n").encode())


def write_word(request: Request, file: BinaryIO) -> None:
    import docx
    from docx.enum.section import WD_ORIENT
    from docx.shared import Inches, Pt

    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    page = document.sections[0]
    page.left_margin = page.right_margin = Inches(0.9)
    if wide := bool(request.description or len(request.fits) > 4):
        page.orientation = WD_ORIENT.LANDSCAPE
        page.page_width, page.page_height = page.page_height, page.page_width
    style = document.styles["Normal"]
    style.font.name, style.font.size = "Times New Roman", Pt(10)
    style.paragraph_format.space_after = Pt(2)
    for section in _sections(request):
        if isinstance(section, Table):
            _word_table(document, section, 9.2 if wide else 6.7)
        elif isinstance(section, Heading):
            document.add_heading(_line(section), 2)
        else:
            document.add_paragraph(_line(section))
    document.save(file)


def _word_table(document: Any, section: Table, inches: float) -> None:
    from docx.enum.text import WD_ALIGN_PARAGRAPH
    from docx.oxml import parse_xml
    from docx.oxml.ns import nsdecls
    from docx.shared import Inches

    given = [section.header, *section.rows]
    ruled = {0, len(given) - 1, *(i - 1 for i, row in enumerate(given) if i and not any(row))}
    sizes = [min(max(map(len, cells)), 2 * _LONG_NAME) + 5 for cells in zip(*given)]
    table = document.add_table(0, len(sizes))
    table.autofit = False
    for column, size in zip(table.columns, sizes):
        column.width = Inches(size * min(0.085, inches / sum(sizes)))
    for i, texts in enumerate(given):
        if i and not any(texts):
            continue
        row = table.add_row()
        if i == 0:  # repeats on each page
            row._tr.get_or_add_trPr().append(parse_xml(f"<w:tblHeader {nsdecls('w')}/>"))
        sides = ["top"] * (i == 0) + ["bottom"] * (i in ruled)
        rules = "".join(f'<w:{side} w:val="single" w:sz="6"/>' for side in sides)
        for j, (cell, text) in enumerate(zip(row.cells, texts)):
            paragraph = cell.paragraphs[0]
            paragraph.add_run(_line(text)).bold = i == 0
            if j not in section.left:
                paragraph.alignment = (
                    WD_ALIGN_PARAGRAPH.CENTER if section.left == (0,) else WD_ALIGN_PARAGRAPH.RIGHT
                )
            if rules:
                borders = f"<w:tcBorders {nsdecls('w')}>{rules}</w:tcBorders>"
                cell._tc.get_or_add_tcPr().append(parse_xml(borders))
    document.add_paragraph()
