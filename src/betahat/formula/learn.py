"""What a design takes from the data: columns' kinds, functions' constants and factors' levels."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

from betahat.data.kinds import DATE, LOGICAL, NUMBER, TEXT, kind_of, parsed
from betahat.data.sources.frames import Column
from betahat.data.sources.source import Memory, Source
from betahat.errors import BetahatError
from betahat.formula.constants import learn_constants
from betahat.formula.design import Design
from betahat.formula.factors import learn_levels
from betahat.formula.functions import (
    FACTOR,
    FACTOR_CALLS,
    check,
    is_learned,
)
from betahat.formula.levels import Levels
from betahat.formula.syntax import Mistake, Node
from betahat.formula.terms import Outline

_TRUTH = Levels(LOGICAL, (0.0, 1.0))


def learn(
    outline: Outline,
    source: Source,
    head: Mapping[str, Column],
    weights: str | None,
    from_arrays: bool,
) -> tuple[Design, Source, list[str]]:
    """The design, the source with its text parsed where it is in memory, and notes."""
    wanted = dict.fromkeys([*outline.columns, *filter(None, [weights])])
    kinds = {name: _kind(head[name], name) for name in wanted}
    if texts := [name for name, kind in kinds.items() if kind == TEXT]:
        as_values = {weights, *(name for n in outline.nodes.values() for name in _not_as_labels(n))}
        head = {**head, **{name: parsed(head[name]) for name in texts if name in as_values}}
        kinds |= {name: _kind(head[name], name) for name in texts}
        if isinstance(source, Memory):
            source = replace(source, columns=head)
    draft, calls, factors = _draft(outline, tuple(kinds.items()), weights, from_arrays)
    design = replace(draft, constants={}) if calls else draft
    notes: list[str] = []
    while calls := [call for call in calls if call.label not in design.constants]:
        ready = {c.label: c for c in calls if not any(n in calls for n in list(c.walk())[:-1])}
        design.constants.update(learn_constants(list(ready.values()), design, source, notes))
    if factors:
        levels = design.levels | learn_levels(factors, design, source, head, notes)
        design = design.with_terms(outline.terms, levels)
    return design, source, notes


@lru_cache(maxsize=32)
def _draft(
    outline: Outline, columns: tuple[tuple[str, str], ...], weights: str | None, from_arrays: bool
) -> tuple[Design, list[Node], list[Node]]:
    """All that the columns' kinds decide; and the calls and factors that need their values."""
    kinds, response, nodes = dict(columns), outline.response, outline.nodes
    if weights and kinds[weights] not in (NUMBER, LOGICAL):
        raise BetahatError(f"The weights must be numbers, but '{weights}' holds {kinds[weights]}.")
    try:
        found = {label: check(node, kinds) for label, node in nodes.items()}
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
        nodes=nodes,
    )
    calls = [n for top in nodes.values() if top.args for n in top.walk() if is_learned(n)]
    factors = [nodes[label] for label, kind in variables.items() if kind in (TEXT, FACTOR)]
    return design if factors else design.with_terms(outline.terms), calls, factors


def _not_as_labels(node: Node) -> list[str]:
    """The columns used other than straight inside factor()."""
    if node.kind == "call" and node.text in FACTOR_CALLS:
        return [name for arg in node.args if arg.args for name in _not_as_labels(arg)]
    return node.names()


def _kind(column: Column, name: str) -> str:
    if kind := kind_of(column):
        return kind
    raise BetahatError(f"Column '{name}' holds {column.dtype} values, which a model cannot use.")
