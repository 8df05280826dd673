"""The one look of every plot, and users' text kept as text."""

import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import product
from threading import RLock
from typing import Any

import matplotlib
import numpy as np
from matplotlib import dates, font_manager, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from betahat.display import printable, text_width
from betahat.numerics.block import Array

# Okabe and Ito's colours, which readers with any colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, GREY, INK = *COLOURS[:2], "#8A9199", "#3B4249"
DASHES = ("-", "--", "-.", ":")
MOST_TICKS = 40  # of a factor's levels
_SIDES = np.array([(1, 0), (-1, 0), *product((0, 0.6, -0.6, 1, -1), (1, -1))])  # of a point
_LARGE = {1e12: "T", 1e9: "B", 1e6: "M"}
_SETTINGS: Any = {
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.01,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-4, 15),
    "axes.formatter.offset_threshold": 5,
    "figure.titlesize": 9.5,
    "legend.fontsize": 8.5,
    "legend.edgecolor": "none",
    "xtick.color": INK,
    "ytick.color": INK,
    "savefig.bbox": "standard",  # a click is found by its place in the whole picture
    "svg.fonttype": "none",
    "svg.hashsalt": "betahat",
}
_SETTINGS_LOCK = RLock()  # Matplotlib's settings are those of the whole process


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


def inches(ax: Axes) -> Array:
    """Its width and height, before the figure is laid out."""
    return np.array(ax.bbox.size) / ax.figure.dpi


def label(ax: Axes, title: str, x: str, y: str) -> None:
    across, up = (max(int(11.5 * size), 12) for size in inches(ax))
    ax.set(title=short(title, across), xlabel=short(x, across, 3), ylabel=short(y, up, 4))


def legend(ax: Axes, entries: Sequence[tuple[Any, str]], **options: Any) -> None:
    ax.legend([mark for mark, _ in entries], [short(text, 38) for _, text in entries], **options)


def legend_above(ax: Axes, entries: Sequence[tuple[Any, str]]) -> None:
    """Where several lines leave it no corner."""
    letters = 7 + min(max(text_width(text) for _, text in entries), 38)
    columns = max(int(14 * inches(ax)[0] / letters), 1)
    legend(
        ax,
        entries,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        borderaxespad=0,
        columnspacing=1,
    )


def date_axis(axis: Axis) -> None:
    """Matplotlib also counts days from 1970."""
    axis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=6))
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def level_axis(ax: Axes, levels: Sequence[str]) -> None:
    """Their names along x, at 0, 1, 2 and so on."""
    room = 10 * inches(ax)[0]
    names = [short(text, 14, 2) if len(levels) < 7 else short(text, 18, 1) for text in levels]
    longest = max(len(line) for name in names for line in name.split("\n"))
    tilt: Any = {}
    if len(names) > 12:
        tilt = {"rotation": 90, "size": min(9, 7 * room / len(names))}
    elif (longest + 1) * len(names) > 1.3 * room:
        tilt = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(len(names)), names, **tilt)
    ax.set_xlim(-0.5, len(names) - 0.5)


def dots(
    ax: Axes,
    x: Array,
    y: Array,
    drawn: Array,
    colours: Any = INK,
    rows: Array | None = None,
    scale: float = 1,
) -> None:
    """Many are faint, so that their density shows, but for those that were kept as extreme."""
    present = np.isfinite(x + y)
    if rows is not None and (points := getattr(ax.figure, "points", None)) is not None:
        points.append((ax, np.column_stack([x, y])[present], rows[present]))
    size, alpha = (20, 0.7) if len(x) <= 400 else (8, 0.5) if len(x) <= 2000 else (5, 0.22)
    for chosen, strength in ((present & drawn, alpha), (present & ~drawn, 0.6)):
        if chosen.any():
            options: Any = {"linewidths": 0, "alpha": strength, "rasterized": len(x) > 400}
            own = colours if isinstance(colours, str) else colours[chosen]
            ax.scatter(x[chosen], y[chosen], size * scale, own, **options)


def bars(ax: Axes, x: Array) -> float:
    """A histogram. Gives the width of a bar."""
    bins, pad = min(2 + int(len(x) ** 0.5), 40), 0.0
    if np.ptp(x) <= 1e-12 * abs(x[0]):
        bins, pad = 1, abs(x[0]) / 100 or 0.5
    elif np.ptp(x) < 2 * bins and not (x % 1).any():  # a bar for each whole number
        bins, pad = int(np.ptp(x)) + 1, 0.5
        few_ticks(ax.xaxis, 7, integer=True)
    counts, edges = np.histogram(x, bins, (x.min() - pad, x.max() + pad))
    ax.stairs(counts, edges, fill=True, color=BLUE, alpha=0.8)
    few_ticks(ax.yaxis, integer=True)
    return edges[1] - edges[0]


def tag(ax: Axes, x: Array, y: Array, names: Mapping[int, str]) -> None:
    """Name the points at these places, each where its name covers the fewest others."""
    ax.margins(0.06, 0.09)
    ax.autoscale_view()
    if len(x) > 2000:  # where single points are faint
        ax.scatter(x[[*names]], y[[*names]], 8, INK, linewidths=0)
    size, taken = 72 * inches(ax), list[Bbox]()
    points = ax.transLimits.transform(np.column_stack([x, y])) * size
    for j, name in names.items():
        half = np.array([2.3 * text_width(text := short(name, 20, 1)), 4.5])
        options = []
        for order, side in enumerate(_SIDES):
            centre = points[j] + side * (half + 4)
            low, high = centre - half, centre + half
            box = Bbox([low, high])
            if (
                (low > 0).all()
                and (high < size + 4).all()
                and not box.padded(10, 2).count_overlaps(taken)
            ):
                options.append((box.padded(2).count_contains(points), order, box))
        if options:
            _, order, box = min(options)
            taken.append(box)
            look: Any = {"textcoords": "offset points", "ha": "center", "va": "center", "size": 8}
            look["bbox"] = {"color": "white", "alpha": 0.75, "lw": 0, "pad": 0.5}  # over any line
            ax.annotate(text, (x[j], y[j]), _SIDES[order] * (half + 4), in_layout=False, **look)


class _Separated(ticker.ScalarFormatter):
    """'250,000' and '20M'; but '2024', which may be a year."""

    def __call__(self, x: float, pos: int | None = None) -> str:
        text = super().__call__(x, pos)
        low, high = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        if 1700 < low < high < 2300 or self.offset or not 1000 <= (size := max(-low, high)) < 1e15:
            return text
        if x and size > 3e6 and high - low > size / 100:
            unit = next(unit for unit in _LARGE if size > 3 * unit)
            return self.fix_minus(f"{x / unit:,g}{_LARGE[unit]}")
        return re.sub(r"(?<![.\d])\d{4,}", lambda digits: f"{int(digits[0]):,}", text)


class _Few(ticker.MaxNLocator):
    """Only those in view: each tick takes a millisecond to make, shown or not."""

    def __call__(self) -> Any:
        low, high = sorted(self.axis.get_view_interval())  # type: ignore[union-attr]
        slack = 1e-9 * (high - low)
        return [x for x in super().__call__() if low - slack <= x <= high + slack]


def few_ticks(axis: Axis, most: int = 5, **options: Any) -> None:
    axis.set_major_locator(_Few(most, steps=[1, 2, 2.5, 5, 10], **options))


def finish(ax: Axes) -> None:
    """Thin the ticks, and make the text literal, in fonts that have its letters."""
    texts: list[Text] = [child for child in ax.get_children() if isinstance(child, Text)]
    texts += key.get_texts() if (key := ax.get_legend()) else []
    for axis in (ax.xaxis, ax.yaxis):
        texts.append(axis.label)
        if type(locator := axis.get_major_locator()) is ticker.AutoLocator:
            is_long = axis is ax.xaxis and max(map(abs, axis.get_view_interval())) >= 1e5
            few_ticks(axis, 4 if is_long and inches(ax)[0] < 4 else 5)
        elif type(locator) is ticker.FixedLocator:
            texts += [
                text for tick in axis.get_major_ticks() for text in (tick.label1, tick.label2)
            ]
        if type(axis.get_major_formatter()) is ticker.ScalarFormatter:
            axis.set_major_formatter(_Separated())
    for text in texts:
        text.set_parse_math(False)
        text.set_usetex(False)
        if fonts := {_font_with(letter) for letter in text.get_text() if not letter.isascii()}:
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
