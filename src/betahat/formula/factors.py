"""Finding each factor's levels in the data."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from betahat.data.sources.frames import Column, loosely
from betahat.data.sources.kinds import TEXT, is_string
from betahat.data.sources.source import Source
from betahat.errors import BetahatError
from betahat.formula.constants import summarise_values
from betahat.formula.design import Design
from betahat.formula.functions.evaluation import calls, check, unwrapped
from betahat.formula.levels import MOST_LEVELS, Levels, as_labels, distinct, in_order, look_alike
from betahat.formula.syntax import Node


class _Found(NamedTuple):
    values: set[Any]
    rows: int
    own_order: list[str]


def learn_levels(
    factors: Sequence[Node],
    design: Design,
    source: Source,
    head: Mapping[str, Column],
    notes: list[str],
) -> dict[str, Levels]:
    """In one pass, by each factor's label."""
    owners = {part.label: (part, node) for node in factors for part in _parts(node)}
    parts = [part for part, _ in owners.values()]

    def limited(j: int, found: _Found) -> _Found:
        if len(found.values) > MOST_LEVELS:
            raise _too_many(owners[parts[j].label][1], design)
        return found

    summaries = summarise_values(
        parts,
        design,
        source,
        lambda j, x, rows: limited(j, _Found(distinct(x), len(rows), _own_order(x))),
        lambda j, a, b: limited(j, _Found(a.values | b.values, a.rows + b.rows, a.own_order)),
    )
    found = dict(zip(owners, summaries))
    levels = {}
    for node in factors:
        values, rows, _ = found[unwrapped(node).label] or ((), 0, [])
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
        as_labels(np.array([v for v in values if not isinstance(v, str)], float), node.label)
        levels[node.label] = _arranged(node, found, design.kinds, head)
        if levels[node.label].kind == TEXT:
            plain = node.kind == "name" and is_string(head[node.text])
            _vet_labels(node, levels[node.label].values, plain, notes)
    return levels


def _parts(node: Node) -> list[Node]:
    """The expressions whose values decide a factor's levels and their order."""
    node = unwrapped(node)
    operands = (
        operand for call in calls(node) if call.function.levels for operand in call.operands
    )
    return [node, *(part for operand in operands for part in _parts(operand))]


def _own_order(column: Column) -> list[str]:
    return column.dtype.categories.to_list() if isinstance(column.dtype, pl.Enum) else []


def _too_many(factor: Node, design: Design) -> BetahatError:
    y = design.response or "y"
    return BetahatError(
        f"{factor.label} has more than {MOST_LEVELS:,} levels, the limit for a factor. To allow "
        f"for its groups with no coefficient for each, absorb it, as in '{y} ~ x | "
        f"{unwrapped(factor).label}'. If it names the rows, leave it out, as in '{y} ~ . - "
        f"{factor.label}'."
    )


def _arranged(
    node: Node, found: Mapping[str, _Found], kinds: Mapping[str, str], head: Mapping[str, Column]
) -> Levels:
    values, _, own_order = found[unwrapped(node).label]
    for call in calls(node):
        if call.function.levels:
            operands = [_arranged(operand, found, kinds, head) for operand in call.operands]
            return call.function.levels(call, values, *operands)
    kind = check(node, kinds)
    own_order = _own_order(head[node.text]) if node.kind == "name" else own_order
    return Levels(kind, tuple(in_order(values, kind, own_order)))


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
