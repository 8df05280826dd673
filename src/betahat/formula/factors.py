"""Finding each factor's levels in the data."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from betahat.data.kinds import LOGICAL, NUMBER, TEXT, is_string, parsed
from betahat.data.sources.frames import Column, loosely
from betahat.data.sources.source import Source
from betahat.errors import BetahatError, listing
from betahat.formula.constants import summarise_values
from betahat.formula.design import Design
from betahat.formula.functions import (
    FACTOR_CALLS,
    arguments,
    check,
)
from betahat.formula.levels import Levels, distinct, in_order, look_alike
from betahat.formula.syntax import Node

MOST_LEVELS = 10_000


def learn_levels(
    factors: Sequence[Node],
    design: Design,
    source: Source,
    head: Mapping[str, Column],
    notes: list[str],
) -> dict[str, Levels]:
    def limited(j: int, values: set[Any], rows: int) -> tuple[set[Any], int]:
        if len(values) > MOST_LEVELS:
            raise BetahatError(
                f"{factors[j].label} has more than {MOST_LEVELS:,} levels, the limit for a "
                f"factor. If it names the rows, leave it out, as in 'y ~ . - {factors[j].label}'."
            )
        return values, rows

    found = summarise_values(
        factors,
        design,
        source,
        lambda j, values, rows: limited(j, distinct(values), len(rows)),
        lambda j, a, b: limited(j, a[0] | b[0], a[1] + b[1]),
    )
    levels = {}
    for node, summary in zip(factors, found):
        values, rows = summary or ((), 0)
        if not values:
            raise BetahatError(f"{node.label} has no values: it is missing in every row.")
        if len(values) == rows > 10:
            message = (
                f"{node.label} has a different level in each of the {rows:,} rows, as an ID does, "
                f"which leaves nothing to estimate. Leave it out, as in 'y ~ . - {node.label}'."
            )
            if rows > 200:
                raise BetahatError(message)
            notes.append(message)
        if any(not isinstance(value, str) and abs(value) >= 2**53 for value in values):
            raise BetahatError(f"{node.label} has numbers too long to tell apart. Make them text.")
        levels[node.label] = _arranged(node, values, design.kinds, head)
        if levels[node.label].kind == TEXT:
            plain = node.kind == "name" and is_string(head[node.text])
            _vet_labels(node, levels[node.label].values, plain, notes)
            if plain and source.height is None and _hold_values(node.text, values):
                raise BetahatError(
                    f"Column '{node.text}' starts with text and goes on with values. Give it one "
                    f"type, or write factor({node.label}) if they are labels."
                )
    return levels


def _arranged(
    node: Node, values: set[Any], kinds: Mapping[str, str], head: Mapping[str, Column]
) -> Levels:
    if node.kind == "group" or (node.kind == "call" and node.text in (*FACTOR_CALLS, "I")):
        (inner, *_), options = arguments(node) if node.kind == "call" else (node.args, {})
        levels = _arranged(inner, values, kinds, head)
        first = np.ravel(options.get("ref", options.get("levels", []))).tolist()
        named = dict(zip(levels.names, levels.values))
        wanted = [v if isinstance(v, str) else Levels(_kind_of(v), ()).name(v) for v in first]
        if type(ref := options.get("ref")) is float and ref in range(1, len(named) + 1):
            wanted = [levels.names[int(ref) - 1]]  # as in R, a number is a position
        if "ref" in options and wanted[0] not in named:
            raise BetahatError(
                f"{node.label}: '{wanted[0]}' is not a level. There are {listing(named, 12)}."
            )
        if "levels" in options and (others := [name for name in named if name not in wanted]):
            raise BetahatError(f"{node.label} must list every level, and lacks {listing(others)}.")
        order = dict.fromkeys([*(name for name in wanted if name in named), *named])
        return Levels(levels.kind, tuple(named[name] for name in order))
    kind = check(node, kinds)
    dtype = head[node.text].dtype if node.kind == "name" else None
    own_order = dtype.categories.to_list() if isinstance(dtype, pl.Enum) else ()
    return Levels(kind, tuple(in_order(values, kind, own_order)))


def _kind_of(value: float) -> str:
    return LOGICAL if isinstance(value, bool) else NUMBER


def _hold_values(name: str, texts: set[str]) -> bool:
    """A stream's kinds are decided from its first rows; this is the check on all of them."""
    try:
        return not is_string(parsed(pl.Series(name, sorted(texts))))
    except BetahatError:
        return True


def _vet_labels(node: Node, labels: Sequence[str], plain: bool, notes: list[str]) -> None:
    """Plain text must be labels that are clearly distinct; factor() takes it as it is."""
    if pair := look_alike(labels):
        merged = loosely(pair[0]) == loosely(pair[1])
        how = "letter case or spacing" if merged else "a closing stop or comma"
        cause = f"The levels {pair[0]!r} and {pair[1]!r} of {node.label} differ only in {how}"
        if plain:
            fix = f"Write tolower(trimws({node.label}))" if merged else "Correct the data"
            raise BetahatError(
                f"{cause}. {fix} to merge such levels, "
                f"or use factor({node.label}) to keep them apart."
            )
        notes.append(f"{cause}, and were kept apart.")
