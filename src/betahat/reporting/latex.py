"""The tables as LaTeX, for a paper to input."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from typing import BinaryIO

from betahat.display import Heading, Note, Table, printable
from betahat.errors import BetahatError
from betahat.reporting.coefficients import readable_notes
from betahat.reporting.contents import Contents
from betahat.reporting.document import Block, Given, Verdict
from betahat.reporting.paper.table import table

_BREAK = r"\\"
_LONG_NAME = 36  # characters; a column of longer ones wraps
_PAGE_ROWS, _PAGE_POINTS = 44, 345  # of the standard article
# Each size's points for a digit, and between columns.
_SIZES = {"normalsize": (5, 12), "small": (4.6, 10), "footnotesize": (4.3, 7), "scriptsize": (4, 5)}
_MATHS = {"~": r"\sim", "²": "^2", "−": "-", "×": r"\times"}
_MATHS |= {"≤": r"\leq", "≥": r"\geq", "≠": r"\neq", "η": r"\eta", "ω": r"\omega", "†": r"\dagger"}
_MATHS |= {
    "Σ": r"\Sigma",
    "√": r"\surd",
    "⁻": "^-",
    "₀": "_0",
    "₁": "_1",
    "\N{COMBINING MACRON}": r"\bar{}",
}
_MATHS |= {"χ": r"\chi", "σ": r"\sigma", "\N{REPLACEMENT CHARACTER}": "?"}
_LATEX = str.maketrans(
    {
        **{sign: "\\" + sign for sign in "&%$#_{}"},
        **{sign: f"{{{sign}}}" for sign in "[]*"},  # or a row's \\ would take them as its own
        **{sign: f"${{{form}}}$" for sign, form in _MATHS.items()},
        "\\": r"\textbackslash{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "^": r"\textasciicircum{}",
        '"': "''",
        "`": r"\textasciigrave{}",
    }
)


def write(contents: Contents, file: BinaryIO) -> None:
    lines = [r"% For \input. Needs \usepackage{booktabs}, and for a table over a page, longtable."]
    parts = contents.added(contents.most_rows).values()
    if contents.title:
        lines += _lines(Heading(contents.title))
    for block in table(contents.models).sections() if contents.models else ():
        lines += _lines(block)
    for j, model in enumerate(contents.models, 1):
        lines += (line for note in readable_notes(model) for line in _lines(Note(f"({j}) {note}")))
    for part in parts:
        if contents.items[1:]:
            lines += _lines(Heading(part.title))
        lines += (line for block in part.blocks for line in _lines(block))
    file.write(("\n".join(lines) + "\n").encode())


def _lines(block: Block) -> Iterator[str]:
    match block:
        case Table():
            yield from _table(block)
        case Given():
            raise BetahatError("A .tex file cannot hold a figure. Save that with savefig().")
        case Verdict():
            yield from _lines(" ".join([f"{block.word}. {block.title}", *block.paragraphs]))
        case Heading():
            yield rf"{{\medskip\noindent\bfseries {_text(block)}\par}}"
        case Note():
            yield rf"{{\noindent\footnotesize {_text(block)}\par}}"
        case str():
            yield from (rf"{{\noindent {_text(line)}\par}}" for line in block.splitlines())


def _text(text: str) -> str:
    return re.sub("-(?=-)", "-{}", " ".join(printable(text).split()).translate(_LATEX))


def _cell(text: str) -> str:
    """A number has a true minus, and stars that do not push it out of line."""
    if not (found := re.fullmatch(r"(-?)(\d[\d.,]*)(?:e\+?(-?)0*(\d+))?([*†]*)", text)):
        return _text(text)
    sign, digits, power_sign, power, stars = found.groups()
    stars = stars.replace("†", r"\dagger")
    digits += rf"$\times 10^{{{power_sign}{power}}}$" if power else ""
    return f"{'$-$' if sign else ''}{digits}" + (rf"\rlap{{$^{{{stars}}}$}}" if stars else "")


def _row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _heading(text: str, side: str) -> str:
    lines = [_text(line) for line in textwrap.wrap(text, 12, break_long_words=False)]
    return rf"\shortstack[{side[0]}]{{{_BREAK.join(lines)}}}" if lines[1:] else _text(text)


def _table(table: Table) -> Iterator[str]:
    widths = [max(map(len, cells)) for cells in zip(*table.rows)] or [0] * len(table.header)
    columns = [
        r"p{0.35\linewidth}" if side == "left" and width > _LONG_NAME else side[0]
        for side, width in zip(table.sides, widths)
    ]
    for j, text in [*enumerate(table.header), *((at[0], t) for t, at in table.spans if not at[1:])]:
        widths[j] = max(widths[j], min(len(text), 12))
    letters = sum(min(width, _LONG_NAME) for width in widths)
    gaps = 16 if table.is_centred else 0
    fitting = (
        k for k, (a, b) in _SIZES.items() if a * letters + max(b, gaps) * len(widths) < _PAGE_POINTS
    )
    size = next(fitting, "scriptsize")
    gap = r"@{\hspace{1.8em}}" if table.is_centred else ""  # room for the stars
    kind = "longtable" if len(table.rows) > _PAGE_ROWS else "tabular"
    yield rf"\begin{{center}}\{size}\setlength{{\tabcolsep}}{{{_SIZES[size][1] / 2:g}pt}}"
    yield from (rf"\begin{{{kind}}}{{{gap.join(columns)}{gap}}}", r"\toprule")
    if table.above:
        titles = (_text(text) if at[1:] else _heading(text, "c") for text, at in table.spans)
        spans = (
            rf"\multicolumn{{{len(at)}}}{{c{gap}}}{{{title}}}"
            for title, (_, at) in zip(titles, table.spans)
        )
        yield _row(spans)
        yield "".join(
            rf"\cmidrule(r){{{at[0] + 1}-{at[-1] + 1}}}" for text, at in table.spans if text
        )
    if any(table.header):
        yield from (_row(map(_heading, table.header, table.sides)), r"\midrule")
    if kind == "longtable":
        yield r"\endhead"
    for i, row in enumerate(table.rows):
        if i and i in table.rules:
            yield r"\midrule"
        yield _row(map(_cell, row))
    yield from (r"\bottomrule", rf"\end{{{kind}}}", r"\end{center}")
