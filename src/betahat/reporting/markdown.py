"""The report as Markdown. It is text, so it has only the figures that the user gave it."""

import re
from collections.abc import Iterator
from typing import BinaryIO

from betahat.display import Heading, Table, printable
from betahat.reporting.contents import Contents
from betahat.reporting.document import Block, Given, Verdict
from betahat.reporting.html.page import embedded

_RULES = {"left": ":--", "center": ":-:", "right": "--:"}


def write(contents: Contents, file: BinaryIO) -> None:
    document = contents.document()
    pieces = [f"# {_literal(document.title)}", _literal(document.subtitle)]
    for title, blocks in document.on_paper(with_charts=False):
        pieces.append(title and f"## {_literal(title)}")
        pieces += (piece for block in blocks for piece in _pieces(block))
    file.write(("\n\n".join(filter(None, pieces)) + "\n").encode())


def _pieces(block: Block) -> Iterator[str]:
    match block:
        case Table():
            yield _table(block)
        case Verdict():
            lead = _literal(f"{block.word}. {block.title}")
            yield f"**{lead}** {_literal(' '.join(block.paragraphs))}"
        case Given():
            yield f"![Figure]({embedded(block, 0)})"
        case Heading():
            yield f"### {_literal(block)}"
        case str():
            lines = (
                re.sub(r"^\d*(?=[-+=]|(?<=\d)[.)] )", r"\g<0>\\", _literal(line))
                for line in block.splitlines()
            )
            yield "\\\n".join(filter(None, lines))


def _table(table: Table) -> str:
    """Markdown has one row of headers, so any above them go in front."""
    header = [f"{a} {b}" for a, b in zip(table.above, table.header)] or table.header
    rows = [[_literal(cell) for cell in row] for row in (header, *table.rows)]
    rows.insert(1, [_RULES[side] for side in table.sides])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _literal(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&$~^#@]", r"\\\g<0>", " ".join(printable(text).split()))
