"""What a report says, in no format: titled parts, each a list of blocks. A writer draws them.

A block is one of `display`'s sections (a paragraph, `Heading`, `Note` or `Table`), or one of the
classes here. Nothing is worked out before it is asked for, so that a part's text can be shown
before its charts, or before another part.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from betahat.display import Heading, Section
from betahat.errors import BetahatError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from betahat.analysis.diagnostics.verdict import Remedy
    from betahat.reporting.plots.drawing import Drawing


class Code(str):
    """To be typed, or read in a fixed-width font."""

    kind = "code"


@dataclass(frozen=True)
class Verdict:
    grade: str  # "ok", "caution" or "violated"
    title: str
    paragraphs: Sequence[str]
    remedies: Sequence["Remedy"] = ()
    kind: ClassVar[str] = "verdict"

    @property
    def word(self) -> str:
        return {"ok": "OK", "caution": "Caution", "violated": "Problem"}[self.grade]

    @property
    def colours(self) -> tuple[str, str]:
        """Of the word, and behind it."""
        return {
            "ok": ("#14602E", "#DFF3E4"),
            "caution": ("#7A4B00", "#FFEFC7"),
            "violated": ("#9B1C1C", "#FDE0DE"),
        }[self.grade]


@dataclass(frozen=True)
class Chart:
    """Each of its panels is a picture, so that a narrow screen can stack them."""

    about: str
    prepare: Callable[[], "Drawing"]
    kind: ClassVar[str] = "chart"

    @cached_property
    def _prepared(self) -> tuple["Drawing | None", str]:
        try:
            drawing = self.prepare()
        except BetahatError as error:
            return None, f"A chart is left out. {error}"
        return drawing, " ".join([self.about, *drawing.remarks])

    @property
    def caption(self) -> str:
        return self._prepared[1]

    @property
    def count(self) -> int:
        """Of its pictures. Where there are several, each is half the page's width."""
        return drawing.count if (drawing := self._prepared[0]) else 0

    def picture(self, number: int) -> "Figure":
        drawing = self._prepared[0]
        assert drawing
        return drawing.picture(number)


@dataclass(frozen=True)
class Given:
    """A figure of the user's own."""

    figure: "Figure"
    kind: ClassVar[str] = "chart"
    caption: ClassVar[str] = ""
    count: ClassVar[int] = 1

    def picture(self, number: int) -> "Figure":
        return self.figure


@dataclass(frozen=True)
class Folded:
    """Detail that a page hides until it is opened. On paper it goes to an appendix, or nowhere."""

    title: str
    blocks: Sequence["Block"]
    is_on_paper: bool = True
    kind: ClassVar[str] = "folded"


Block = Section | Code | Verdict | Chart | Given | Folded


@dataclass(frozen=True)
class Part:
    key: str  # unique in its document, and safe in a link
    title: str
    build: Callable[[], Iterable[Block]]

    @cached_property
    def blocks(self) -> list[Block]:
        """Empty where the part has nothing to say."""
        return list(self.build())

    @property
    def charts(self) -> list[Chart | Given]:
        folded = (inner for b in self.blocks if isinstance(b, Folded) for inner in b.blocks)
        return [block for block in (*self.blocks, *folded) if isinstance(block, Chart | Given)]


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    parts: Sequence[Part]

    def on_paper(self, with_charts: bool = True) -> Iterator[tuple[str, list[Block]]]:
        """Each title and its blocks, for a format that cannot fold."""

        def shown(blocks: Iterable[Block]) -> list[Block]:
            left_out = (Folded,) if with_charts else (Folded, Chart)
            return [block for block in blocks if not isinstance(block, left_out)]

        appendix: list[Block] = []
        for part in self.parts:
            if blocks := shown(part.blocks):
                yield part.title, blocks
            for block in part.blocks:
                if isinstance(block, Folded) and block.is_on_paper and shown(block.blocks):
                    appendix += [Heading(block.title), *shown(block.blocks)]
        if appendix:
            yield "Appendix", appendix
