"""What a design takes from the data: columns' kinds, functions' constants and factors' levels."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import polars as pl

from betahat.data.reading.cells import Notation
from betahat.data.sources.frames import Column
from betahat.data.sources.kinds import DATE, LOGICAL, NUMBER, TEXT, kind_of
from betahat.data.sources.source import Source
from betahat.data.sources.text_columns import with_values
from betahat.errors import BetahatError
from betahat.formula.constants import learn_constants
from betahat.formula.design import Design
from betahat.formula.factors import learn_levels
from betahat.formula.functions import FACTOR, check, is_learned, width
from betahat.formula.levels import Levels
from betahat.formula.meaning import require_no_zone
from betahat.formula.syntax import Mistake, Node, name_node
from betahat.formula.terms import Outline
from betahat.formula.text_values import (
    only_labels,
    text_to_examine,
    values_in_text,
)

_TRUTH = Levels(LOGICAL, (0.0, 1.0))


def learn(
    outline: Outline,
    source: Source,
    head: Mapping[str, Column],
    weights: str | None,
    from_arrays: bool,
    notations: Mapping[str, Notation] = {},
) -> tuple[Design, Source, list[str]]:
    """The design, the source with its text read as values where it holds those, and notes.

    `notations` says how the columns of a file were written.
    """
    require_no_zone(outline.nodes.values(), head)
    used = dict.fromkeys([*outline.columns, *filter(None, [weights])])

    def learned(examined: list[str]) -> tuple[Design, Source, list[str]]:
        found = values_in_text(examined, source, outline, weights, notations)
        typed = with_values(source, found)
        known = {**head, **{name: each.values for name, each in found.items()}}
        kinds = tuple([(name, _kind(known[name], name)) for name in used])
        notes = [each.note for each in found.values() if each.note]
        design, calls, factors = _draft(outline, kinds, weights, from_arrays)
        if calls:
            design = _with_constants(design, calls, typed)
        if factors:
            levels = design.levels | learn_levels(factors, design, typed, known, notes)
            design = design.with_terms(outline.terms, levels)
        written = {**notations, **{name: each.notation for name, each in found.items()}}
        if written := {name: each for name, each in written.items() if each != Notation()}:
            design = replace(design, notations=written)
        return design, typed, notes

    texts = text_to_examine(outline, weights, head)
    if source.height is not None:
        return learned(texts)
    # A stream's text that starts as labels is spared a pass, unless values turn up in its levels.
    labels = [name for name in texts if only_labels(pl.Series(head[name]))]
    result = learned([name for name in texts if name not in labels])
    levels = (result[0].levels.get(name_node(name).label) for name in labels)
    return result if all(only_labels(pl.Series(k.values)) for k in levels if k) else learned(texts)


def _with_constants(design: Design, calls: list[Node], source: Source) -> Design:
    """One pass for each depth at which the calls nest."""
    design = replace(design, constants={})
    while calls := [call for call in calls if call.label not in design.constants]:
        ready = {c.label: c for c in calls if not any(n in calls for n in list(c.walk())[:-1])}
        design.constants.update(learn_constants(list(ready.values()), design, source))
    return design


@lru_cache(maxsize=32)
def _draft(
    outline: Outline, columns: tuple[tuple[str, str], ...], weights: str | None, from_arrays: bool
) -> tuple[Design, list[Node], list[Node]]:
    """All that the columns' kinds decide; and the calls and factors that need their values."""
    kinds, response, nodes = dict(columns), outline.response, outline.nodes
    if weights and kinds[weights] not in (NUMBER, LOGICAL):
        raise BetahatError(f"The weights must be numbers, but '{weights}' holds {kinds[weights]}.")
    absorbed = {node.label: node for factor in outline.absorbed for node in factor}
    try:
        found = {label: check(node, kinds) for label, node in nodes.items()}
        for node in (node for node in absorbed.values() if width(node) > 1 or not node.names()):
            raise Mistake(f"{node.label} cannot be absorbed: it is not one label a row.", node.at)
        if response and found[response] not in (NUMBER, DATE, LOGICAL):
            what = f"The response must be one number a row, but {response} is not"
            raise Mistake(f"{what}: it is a {found[response]} variable.", nodes[response].at)
    except Mistake as mistake:
        raise mistake.shown(outline.formula) from None
    variables = {label: found[label] for term in outline.terms for label in term}
    design = Design(
        outline.formula,
        response,
        outline.intercept,
        outline.offsets,
        weights,
        kinds,
        from_arrays,
        levels={label: _TRUTH for label, kind in variables.items() if kind == LOGICAL},
        nodes=nodes | absorbed,
        absorbed=tuple(tuple(node.label for node in factor) for factor in outline.absorbed),
        instrumented=outline.instrumented,
        instruments=outline.instruments,
    )
    calls = [n for top in nodes.values() if top.args for n in top.walk() if is_learned(n)]
    factors = [nodes[label] for label, kind in variables.items() if kind in (TEXT, FACTOR)]
    return design if factors else design.with_terms(outline.terms), calls, factors


def _kind(column: Column, name: str) -> str:
    if kind := kind_of(column):
        return kind
    raise BetahatError(f"Column '{name}' holds {column.dtype} values, which a model cannot use.")
