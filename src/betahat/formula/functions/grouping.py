"""Functions that make factors, and arrange their levels."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from betahat.data.sources.kinds import LOGICAL, NUMBER, TEXT
from betahat.errors import BetahatError, count, listing
from betahat.formula.functions.entry import (
    FACTOR,
    FLAG,
    NUMERIC,
    TEXTUAL,
    Call,
    Function,
    Learning,
    Operand,
    Option,
    Seen,
    are_numbers,
    as_list,
    unchanged,
    whole,
)
from betahat.formula.levels import MOST_LEVELS, Levels, coded, widened
from betahat.formula.syntax import Mistake

_LEVEL = Option("one level", lambda value: not isinstance(value, list) and value == value)
_LEVELS = Option(
    "a list of different values",
    lambda value: (
        all(item is not None and item == item for item in as_list(value))
        and len({*_names(value)}) == len(as_list(value))
    ),
)
_BREAKS = Option(
    f"a list of numbers, or a count of intervals from 2 to {MOST_LEVELS:,}",
    lambda value: (
        are_numbers(value) and 2 <= len(value) <= MOST_LEVELS
        if isinstance(value, list)
        else whole(2, MOST_LEVELS).accepts(value)
    ),
    from_data=True,
)


def _names(given: Any) -> list[str]:
    """Constants, spelt as levels are."""
    kinds = {str: TEXT, bool: LOGICAL, float: NUMBER}
    return [Levels(kinds[type(value)], ()).name(value) for value in as_list(given)]


def _factor_kind(call: Call, *operands: Operand) -> str:
    for operand in operands:
        operand.require_column(call)
        operand.require((*NUMERIC, *TEXTUAL, FACTOR), "one column")
    return FACTOR


def _spelt_kind(call: Call, *operands: Operand) -> str:
    _factor_kind(call, *operands)
    for operand in operands:
        if operand.kind == FACTOR and any("labels" in n.words for n in operand.node.walk()):
            raise Mistake(f"{call.node.text}() cannot take a factor with labels.", operand.node.at)
    return TEXT


def _relevel_kind(call: Call, x: Operand) -> str:
    if "ref" not in call.options:
        raise Mistake('relevel() needs one level, as in ref = "a".', call.node.at)
    return _factor_kind(call, x)


def _factor_levels(call: Call, present: Collection[Any], levels: Levels) -> Levels:
    listed = _names(call.options["levels"]) if "levels" in call.options else levels.names
    if others := sorted({*levels.names} - {*listed}):
        raise BetahatError(f"{call.node.label} must list every level, and lacks {listing(others)}.")
    levels = levels.starting_with(listed)
    if "labels" not in call.options:
        return levels
    if len(labels := _names(call.options["labels"])) != len(listed):
        raise BetahatError(
            f"{call.node.label} has {count(len(labels), 'label')} for the "
            f"{count(len(listed), 'level')} {listing(listed)}."
        )
    label_of = dict(zip(listed, labels))
    return Levels(levels.kind, levels.values, tuple(label_of[name] for name in levels.names))


def _relevelled(call: Call, present: Collection[Any], levels: Levels) -> Levels:
    ref = call.options["ref"]
    by_place = type(ref) is float and ref in range(1, len(levels) + 1)  # as in R
    first = levels.names[int(ref) - 1] if by_place else _names(ref)[0]
    if first not in levels.names:
        raise BetahatError(
            f"{call.node.label}: '{first}' is not a level. There are {listing(levels.names, 12)}."
        )
    return levels.starting_with([first])


def _cells(call: Call, *parts: pl.Series) -> pl.Series:
    columns = (pl.when(pl.lit(part).str.strip_chars() != "").then(pl.lit(part)) for part in parts)
    return pl.select(pl.concat_str(columns, separator=call.options.get("sep", "."))).to_series()


def _cell_levels(call: Call, present: Collection[str], *parts: Levels) -> Levels:
    """The first operand varies fastest."""
    separator = call.options.get("sep", ".")
    places = [{part.spelling(value): j for j, value in enumerate(part.values)} for part in parts]
    order = {}
    for cell in sorted(present):
        readings = _readings(cell, separator, places)
        order[cell] = next(readings)[::-1]
        if next(readings, None):
            raise BetahatError(
                f"The level '{cell}' of {call.node.label} could stand for two cells. "
                'Give another separator, as in sep = "|".'
            )
    return Levels(TEXT, tuple(sorted(order, key=order.__getitem__)))


def _readings(
    cell: str, separator: str, places: Sequence[Mapping[str, int]]
) -> Iterator[tuple[int, ...]]:
    """Each way to split a cell's name into one level of each operand."""
    if len(places) == 1:
        yield from [(places[0][cell],)] if cell in places[0] else []
        return
    for end in range(len(cell)):
        if cell.startswith(separator, end) and cell[:end] in places[0]:
            for rest in _readings(cell[end + len(separator) :], separator, places[1:]):
                yield places[0][cell[:end]], *rest


def _cut_kind(call: Call, x: Operand) -> str:
    x.require_column(call)
    x.require((NUMBER,), "a number")
    if (breaks := call.options.get("breaks")) is None:
        raise Mistake("cut() needs breaks, as in cut(age, c(0, 18, 65, Inf)).", call.node.at)
    intervals = len(breaks) - 1 if isinstance(breaks, list) else int(breaks)
    if (labels := call.options.get("labels")) is False:
        return NUMBER
    if labels is not None and len(as_list(labels)) != intervals:
        raise Mistake(f"cut() needs one label for each of its {intervals} intervals.", call.node.at)
    return TEXT


def _cut_shapes(call: Call) -> dict[str, tuple[int, ...]]:
    breaks = call.options.get("breaks", [])
    return {} if isinstance(breaks, list) else {"breaks": (int(breaks) + 1,)}


def _even_breaks(call: Call, seen: Seen) -> dict[str, Any]:
    """As in R, the outer two are moved out by a thousandth of the range."""
    breaks = np.linspace(seen.low, seen.high, int(call.options["breaks"]) + 1)
    breaks[[0, -1]] += np.array([-1, 1]) * (seen.high - seen.low) / 1000
    return {"breaks": breaks.tolist()}


def _cut(call: Call, x: Any) -> Any:
    options = call.options
    breaks = np.sort(call.constants.get("breaks", options["breaks"]))
    if not (breaks[:-1] < breaks[1:]).all():
        raise BetahatError(
            f"The breaks of {call.node.label} must differ, but are {listing(breaks)}."
        )
    right, x = options.get("right", True), widened(x, breaks)
    places = breaks.searchsorted(x, "left" if right else "right") - 1.0
    if options.get("include.lowest"):
        places[x == breaks[0 if right else -1]] += 1 if right else -1
    places[(places < 0) | (places >= len(breaks) - 1)] = np.nan
    if options.get("labels") is False:
        return places + 1
    return coded(
        places, _names(options["labels"]) if "labels" in options else _intervals(call, breaks)
    )


def _intervals(call: Call, breaks: Any) -> list[str]:
    """Named as in R, with more digits only where they tell two breaks apart."""
    for digits in range(int(call.options.get("dig.lab", 3)), 18):
        ends = [
            f"{b + 0.0:.{digits}g}".replace("-inf", "-Inf").replace("inf", " Inf") for b in breaks
        ]
        if len({*ends}) == len(ends):
            break
    right = call.options.get("right", True)
    names = [f"({a},{b}]" if right else f"[{a},{b})" for a, b in pairwise(ends)]
    if call.options.get("include.lowest"):
        end = 0 if right else -1
        names[end] = f"[{names[end][1:-1]}]"
    return names


def _factor(options: dict[str, Option], kind: Any, levels: Any) -> Function:
    return Function(
        unchanged,
        options=options,
        kind=kind,
        excel="{0}",
        levels=levels,
        groups=True,
        relabels=True,
    )


GROUPING = {
    "factor": _factor({"levels": _LEVELS, "labels": _LEVELS}, _factor_kind, _factor_levels),
    "as.factor": _factor({}, _factor_kind, _factor_levels),
    "relevel": _factor({"ref": _LEVEL}, _relevel_kind, _relevelled),
    "as.character": Function(lambda call, x: x, kind=_spelt_kind, groups=True, spells=True),
    "interaction": Function(
        _cells,
        ("x", "y", "..."),
        {
            "sep": Option("text", lambda value: isinstance(value, str), positional=False),
            "drop": FLAG._replace(positional=False),  # a cell with no rows is always dropped
        },
        _spelt_kind,
        levels=_cell_levels,
        groups=True,
        spells=True,
    ),
    "cut": Function(
        _cut,
        options={
            "breaks": _BREAKS,
            "labels": _LEVELS,
            "include.lowest": FLAG,
            "right": FLAG,
            "dig.lab": whole(1, 12),
        },
        kind=_cut_kind,
        learning=Learning(_cut_shapes, _even_breaks, valid=lambda breaks: min(np.diff(breaks)) > 0),
    ),
}
