"""One description of printed output, drawn as text or as HTML."""

import math
import re
import sys
import textwrap
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, Any, ClassVar, Self

if TYPE_CHECKING:
    import jinja2
    import polars as pl

WIDTH = 100
MOST_ROWS = 60  # a longer per-row table is printed as its two ends
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_PLAINER = {
    "−": "-",
    "×": "x",
    "²": "^2",
    "√": "sqrt",
    "Σ": "sum",
    "±": "+/-",
    "≥": ">=",
    "≤": "<=",
}
_PLAINER |= {"ŷ": "yhat", "ȳ": "ybar", "\N{COMBINING MACRON}": "bar", "’": "'", "–": "-"}


class Heading(str):
    """A title. A plain `str` is a paragraph. `kind` tells a template which it has."""

    kind = "heading"


class Note(str):
    """A paragraph of small print."""

    kind = "note"


class Hint(str):
    """A paragraph for the programmer, such as which method gives more. Reports leave it out."""


class Cell(str):
    """A table's text for a number or a date, which a workbook holds as the `value` itself."""

    value: Any

    def __new__(cls, text: str, value: Any = None) -> Self:
        cell = super().__new__(cls, text)
        cell.value = value
        return cell


@dataclass(frozen=True)
class Table:
    """Cells that are already text. Columns in `left` hold words; the others hold numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)
    above: Sequence[str] = ()  # a header over the header; equal neighbours are one cell
    rules: Sequence[int] = ()  # the rows that have a line over them
    is_centred: bool = False  # as in a journal; otherwise numbers are set right
    frame: "pl.DataFrame | None" = None  # what the cells spell, for a report to spell its own way
    kind: ClassVar[str] = "table"

    @property
    def sides(self) -> list[str]:
        other = "center" if self.is_centred else "right"
        return ["left" if j in self.left else other for j in range(len(self.header))]

    @property
    def spans(self) -> list[tuple[str, range]]:
        """Each cell of `above`, and its columns."""
        runs = groupby(range(len(self.above)), self.above.__getitem__)
        places = ((text, list(columns)) for text, columns in runs)
        return [(text, range(columns[0], columns[-1] + 1)) for text, columns in places]


Section = Heading | str | Table


class Printable:
    """A result that prints as text, and as HTML in a notebook."""

    def sections(self) -> list[Section]:
        """What to show, in order."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return encodable(as_text(self.sections()), getattr(sys.stdout, "encoding", None))

    def _repr_html_(self) -> str:
        return as_html(self.sections())


@dataclass(frozen=True, repr=False, eq=False)
class Result(Printable):
    """The answer to a question: a titled table, with notes."""

    title: str
    table: "pl.DataFrame"
    notes: Sequence[str] = ()

    def tidy(self) -> "pl.DataFrame":
        """The answer as a table, at full precision."""
        return self.table.clone()

    def sections(self) -> list[Section]:
        return [Heading(self.title), frame_table(self.table), *note_sections(self.notes)]


def number(value: float | None, digits: int = 4) -> str:
    """At least `digits` significant digits, in plain notation where that is short."""
    if value is None or math.isnan(value):
        return "NA"
    if value == 0 or not 1e-4 <= abs(value) < 1e10:
        return f"{value + 0.0:.{digits}g}"
    return f"{value:.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def aligned(values: Sequence[float | None], digits: int = 4) -> list[str]:
    """A column of numbers with common decimals, unless their sizes are too far apart."""
    sizes = [abs(v) for v in values if v and math.isfinite(v)]
    if sizes and min(sizes) >= 1e6 and max(sizes) >= 1e10:
        return [f"{v:.{digits - 1}e}" if v and math.isfinite(v) else number(v) for v in values]
    if not sizes or min(sizes) < 1e-4 or max(sizes) >= min(1e10, 1e6 * min(sizes)):
        return [number(v, digits) for v in values]
    decimals = max(0, digits - 1 - math.floor(math.log10(min(sizes))))
    return ["NA" if v is None or math.isnan(v) else f"{v + 0.0:.{decimals}f}" for v in values]


def p_value(value: float | None, digits: int = 3) -> str:
    if value is None or math.isnan(value):
        return "NA"
    return "< 1e-300" if value < 1e-300 else f"{value:#.{digits}g}"


def stars(p: float | None) -> str:
    marks = ((0.001, "***"), (0.01, "**"), (0.05, "*"), (0.1, "."))
    return next((mark for limit, mark in marks if p is not None and p < limit), "")


def note_sections(notes: Sequence[str]) -> list[Section]:
    return [Note(f"Note: {note}") for note in notes]


def frame_table(frame: "pl.DataFrame") -> Table:
    """A data frame's cells as text; null is blank."""
    long = frame.height > MOST_ROWS and "term" not in frame.columns
    shown = frame.head(10).vstack(frame.tail(10)) if long else frame
    columns = []
    for column in shown:
        values = column.to_list()
        if column.name in ("p_value", "p_holm", "p_tukey"):
            cells = [p_value(v) for v in values]
        elif column.dtype.is_float() and any(v and v % 1 for v in values):
            cells = aligned(values)
        else:
            cells = [f"{v:.12g}" if isinstance(v, float) else str(v) for v in values]
        columns.append(["" if v is None else cell for v, cell in zip(values, cells)])
    rows = list(zip(*columns))
    if long:
        rows.insert(10, ("...",) * frame.width)
    left = [j for j, dtype in enumerate(frame.dtypes) if not dtype.is_numeric()]
    return Table(frame.columns, rows, left, frame=frame)


def as_text(sections: Sequence[Section]) -> str:
    text, tight = "", True
    for section in sections:
        if isinstance(section, Table):
            body = _table_text(section)
        elif len(section) <= WIDTH:
            body = section
        else:
            body = "\n".join(
                textwrap.fill(line, WIDTH, break_on_hyphens=False, break_long_words=False)
                for line in section.splitlines()
            )
        text += ("" if tight else "\n") + body + "\n"
        tight = isinstance(section, Heading)
    return printable(text.rstrip("\n"))


def printable(text: str) -> str:
    """Users' text must not drive the terminal, nor hold what XML forbids."""
    return _CONTROL.sub("\N{REPLACEMENT CHARACTER}", text)


def encodable(text: str, encoding: str | None) -> str:
    """With plainer signs for those that this encoding lacks, so that printing never fails."""
    if text.isascii() or encoding is None:
        return text
    lacking = {sign for sign in set(text) if not sign.encode(encoding, "ignore")}
    text = text.replace("⁻¹", "^-1") if "⁻" in lacking else text
    return text.translate({ord(sign): _PLAINER.get(sign) or _unaccented(sign) for sign in lacking})


def _unaccented(sign: str) -> str:
    return unicodedata.normalize("NFKD", sign).encode("ascii", "ignore").decode() or "?"


def text_width(text: str) -> int:
    """In the columns of a terminal."""
    if text.isascii():
        return len(text)
    return sum(
        0 if unicodedata.combining(c) else 1 + (unicodedata.east_asian_width(c) in "WF")
        for c in text
    )


def _padded(text: str, width: int, side: str) -> str:
    sign = {"left": "<", "center": "^", "right": ">"}[side]
    return format(text, f"{sign}{width + len(text) - text_width(text) or ''}")


def _table_text(table: Table) -> str:
    head = [table.header] if any(table.header) else []
    widths = [max(map(text_width, cells)) for cells in zip(*head, *table.rows)]

    def across(columns: range) -> int:
        return sum(widths[j] + 2 for j in columns) - 2

    for text, columns in table.spans:
        widths[columns[-1]] += max(text_width(text) - across(columns), 0)
    sides = table.sides
    lines = ["  ".join(map(_padded, row, widths, sides)) for row in (*head, *table.rows)]
    for row in reversed(table.rules):
        lines.insert(len(head) + row, "-" * across(range(len(widths))))
    if table.above:
        lines.insert(0, "  ".join(_padded(text, across(at), "center") for text, at in table.spans))
    return "\n".join(line.rstrip() for line in lines)


@cache
def templates() -> "jinja2.Environment":
    """The package's HTML templates, by their paths in it. They escape whatever they are given."""
    import jinja2

    return jinja2.Environment(
        loader=jinja2.PackageLoader("betahat", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def as_html(sections: Sequence[Section]) -> str:
    return printable(templates().get_template("display.html").render(sections=sections))
