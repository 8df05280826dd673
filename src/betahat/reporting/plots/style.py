"""The one look of every plot, and users' text kept as text."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from io import BytesIO
from threading import RLock
from typing import Any

import matplotlib
import numpy as np
from matplotlib import dates, font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.text import Text

from betahat.data.sources.frames import Names
from betahat.display import printable
from betahat.errors import BetahatError
from betahat.numerics.block import Array

# Okabe and Ito's colours, which readers with any colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, GREY, INK = *COLOURS[:2], "#8A9199", "#3B4249"
DASHES = ("-", "--", "-.", ":")
MOST_DOTS = 2000  # more rows are drawn as density
_DENSITY = LinearSegmentedColormap.from_list("density", ["#C9D1D9", "#2B3640"])
_SETTINGS: Any = {
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.01,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-4, 7),
    "axes.formatter.offset_threshold": 5,
    "figure.titlesize": 9.5,
    "legend.fontsize": 8.5,
    "legend.edgecolor": "none",
    "xtick.color": INK,
    "ytick.color": INK,
    "svg.fonttype": "none",
    "svg.hashsalt": "betahat",
}
_SETTINGS_LOCK = RLock()  # Matplotlib's settings are those of the whole process


Panel = Callable[[Axes], None]


class Plots:
    """A result's plots. A kind is a method that is a panel, or that gives a list of them."""

    def __init__(self, terms: Sequence[str]) -> None:
        self.terms = terms
        self.start(0)

    def start(self, most: int) -> None:
        """Begin a figure, of at most so many panels unless `terms` names more."""
        self.most = most
        self.remarks: dict[str, None] = {}
        self.size: tuple[float, float] | None = None  # of a panel, in inches
        self.columns = 0
        self.sampled = ""  # which rows are drawn, where not all are

    def remark(self, text: str) -> None:
        self.remarks[text] = None

    def remark_sample(self, which: str, more: str = "") -> None:
        """`which` is said even on a caller's axes, where there is no room for other remarks."""
        self.sampled = which
        self.remark(f"{which}{more}.")

    def chosen(self, known: Sequence[str], most: int = 0) -> list[str]:
        most = most or self.most
        if self.terms:
            return [Names(known, "term").find(str(term)) for term in self.terms]
        if not known:
            raise BetahatError("There is no term or column to draw in this plot.")
        if len(known) > most > 1:
            self.remark(f"The first {most} of {len(known):,} are drawn.")
        return list(known[:most])


class Picture(Figure):
    """A figure that a notebook shows without pyplot."""

    def _repr_png_(self) -> bytes:
        self.savefig(buffer := BytesIO(), format="png", dpi=110)
        return buffer.getvalue()


@contextmanager
def styled() -> Iterator[None]:
    with _SETTINGS_LOCK, matplotlib.rc_context(_SETTINGS), np.errstate(all="ignore"):
        yield


def short(text: str, width: int = 40, lines: int = 2) -> str:
    """Wrapped. Long names often differ only at one end, so what does not fit is the middle."""
    wrapped = textwrap.wrap(printable(text), width)
    if len(wrapped) > lines:
        wrapped[lines - 1 :] = ["…" + " ".join(wrapped)[1 - width :]]
    return "\n".join(wrapped)


def label(ax: Axes, title: str, x: str, y: str) -> None:
    ax.set(title=short(title, 42), xlabel=short(x, 42, 3), ylabel=short(y, 32, 3))


def legend(ax: Axes, entries: Sequence[tuple[Any, str]], **options: Any) -> None:
    ax.legend([mark for mark, _ in entries], [short(text, 38) for _, text in entries], **options)


def date_axis(axis: Axis) -> None:
    """Matplotlib also counts days from 1970."""
    axis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def dots(ax: Axes, x: Array, y: Array, drawn: Array, colours: Any = INK) -> None:
    """Few rows as dots. Many as density, with dots for those that were kept as extreme."""
    present = np.isfinite(x + y)
    if (many := present & drawn).sum() > MOST_DOTS:
        options: Any = {"mincnt": 1, "bins": "log", "linewidths": 0, "rasterized": True}
        ax.hexbin(x[many], y[many], gridsize=55, cmap=_DENSITY, **options)
        present, colours = present & ~drawn, INK
    colours = colours if isinstance(colours, str) else colours[present]
    few = len(x) <= 400
    options = {"linewidths": 0, "alpha": 0.75 if few else 0.5, "rasterized": not few}
    ax.scatter(x[present], y[present], 20 if few else 7, colours, **options)


def tag(ax: Axes, x: Array, y: Array, names: Sequence[str]) -> None:
    """Name some points, each on the side where it is furthest from the other names and points."""
    ax.margins(0.09)
    ax.autoscale_view()
    taken = list(ax.transLimits.transform(np.column_stack([x, y])) * (3, 15))  # in label sizes
    sides = {(1, 0): "left", (-1, 0): "right", (0, 1): "center", (0, -1): "center"}
    for j, name in enumerate(names):
        places = {side: taken[j] + np.multiply(side, (0.15, 1)) for side in sides}
        others = np.array([*taken[:j], *taken[j + 1 :], (taken[j][0] // 1.5 * 3, taken[j][1])])
        side = max(
            sides, key=lambda s: min(np.hypot(*((others - places[s]) * (3, 1)).T).min(), 1.3)
        )
        taken.append(places[side])
        options: Any = {"textcoords": "offset points", "ha": sides[side], "va": "center"}
        ax.annotate(name, (x[j], y[j]), (4 * side[0], 8 * side[1]), size=8, **options)


def finish(ax: Axes) -> None:
    """Thin the ticks, and make the text literal, in fonts that have its letters."""
    for axis in (ax.xaxis, ax.yaxis):
        if type(locator := axis.get_major_locator()) is ticker.AutoLocator:
            locator.set_params(nbins=5)
    for text in ax.findobj(Text):
        if words := text.get_text():
            text.set(parse_math=False, usetex=False)
            if fonts := {_font_with(letter) for letter in words if not letter.isascii()}:
                text.set_fontfamily(["DejaVu Sans", *sorted(fonts - {"DejaVu Sans"}, key=_rank)])


def _rank(name: str) -> tuple[bool, bool, bool, bool, str]:
    return name != "DejaVu Sans", "Last Resort" in name, "Sans" not in name, "Mono" in name, name


@cache
def _font_with(letter: str) -> str:
    """Matplotlib's Last Resort font has a box for any letter that no other font has."""
    fonts = (f for f in font_manager.fontManager.ttflist if (f.weight, f.style) == (400, "normal"))
    for font in sorted(fonts, key=lambda font: _rank(font.name)):
        try:
            if font_manager.get_font(font.fname).get_char_index(ord(letter)):
                return font.name
        except (OSError, RuntimeError):  # removed since Matplotlib listed it
            continue
    return "DejaVu Sans"
