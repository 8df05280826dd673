"""What a design takes from the data: columns' kinds, functions' constants and factors' levels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from betahat.data.frames import Column, loosely
from betahat.data.kinds import DATE, LOGICAL, NUMBER, TEXT, as_kind, is_string, kind_of, parsed
from betahat.data.source import Batch, Memory, Source
from betahat.errors import BetahatError, listing, row_name
from betahat.formula.design import Design
from betahat.formula.functions import (
    FACTOR,
    FACTOR_CALLS,
    arguments,
    check,
    evaluate,
    is_learned,
    width,
)
from betahat.formula.levels import Levels, distinct, in_order, look_alike
from betahat.formula.syntax import Mistake, Node
from betahat.formula.terms import Outline
from betahat.numerics.bases import Recurrence
from betahat.numerics.block import Array
from betahat.numerics.parallel import merge_present
from betahat.numerics.sampling import SAMPLE_ROWS, Sample, quantiles

MOST_LEVELS = 10_000
_BATCH_ROWS = 2**17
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
        design.constants.update(_constants(list(ready.values()), design, source, notes))
    if factors:
        levels = design.levels | _levels(factors, design, source, head, notes)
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


def _summarise_values(
    nodes: Sequence[Node],
    design: Design,
    source: Source,
    summarise: Callable[[int, Any, Array], Any],
    merge: Callable[[int, Any, Any], Any],
) -> list[Any]:
    """One pass for a summary of each node's values, outside the rows of zero weight."""
    names = {name: None for node in nodes for name in node.names()}
    names |= {design.weights: None} if design.weights else {}

    def summaries(batch: Batch) -> list[Any]:
        columns = {n: as_kind(batch.columns[n], design.kinds[n], n, batch.start) for n in names}
        rows = np.arange(batch.start, batch.start + batch.height)
        if design.weights and not (weighty := np.asarray(columns[design.weights]) != 0).all():
            rows = rows[weighty]
            columns = {name: column[rows - batch.start] for name, column in columns.items()}
        with np.errstate(all="ignore"):
            values = (evaluate(node, columns, design.constants) for node in nodes)
            return [summarise(j, value, rows) for j, value in enumerate(values)]

    def both(a: list[Any], b: list[Any]) -> list[Any]:
        pairs = enumerate(zip(a, b))
        return [merge_present(x, y, lambda x, y, j=j: merge(j, x, y)) for j, (x, y) in pairs]  # type: ignore[misc]

    return source.select(list(names)).fold(summaries, both, _BATCH_ROWS) or [None] * len(nodes)


def _constants(
    calls: Sequence[Node], design: Design, source: Source, notes: list[str]
) -> dict[str, Array]:
    inner = [arguments(call)[0][0] for call in calls]
    limit = SAMPLE_ROWS * 10 if source.height is None else None

    def summarise(j: int, values: Array, rows: Array) -> Any:
        if not (finite := np.isfinite(values)).all():
            if len(infinite := rows[np.isinf(values)]):
                raise BetahatError(f"{inner[j].label} is infinite in {row_name(infinite[0])}.")
            values, rows = values[finite], rows[finite]
        if not len(values):
            return None
        if calls[j].text == "ns":
            return Sample.of(rows, values, limit), values.min(), values.max()
        return Recurrence.of(values, width(calls[j]))

    def merge(j: int, a: Any, b: Any) -> Any:
        if calls[j].text == "ns":
            return a[0].merge(b[0]), min(a[1], b[1]), max(a[2], b[2])
        return a.merge(b, width(calls[j]))

    learned = {}
    for call, summary in zip(calls, _summarise_values(inner, design, source, summarise, merge)):
        if summary is None:
            raise BetahatError(f"{call.label} has no values to work from.")
        if call.text == "ns":
            learned[call.label] = _knots(call, *summary)
            if not summary[0].complete:
                notes.append(f"The knots of {call.label} are approximate quantiles, of a sample.")
        else:
            learned[call.label] = _from_recurrence(call, summary)
    return learned


def _from_recurrence(call: Node, found: Recurrence) -> Array:
    count, mean = round(found.count), found.origin + found.a[0]
    if call.text == "mean":
        return np.array([mean])
    if call.text == "poly":
        if len(found.b) < width(call):
            raise BetahatError(
                f"{call.label} needs more than {width(call)} distinct values, "
                f"and has {len(found.a)}."
            )
        return found.constants()
    options = {"center": True, "scale": True} | arguments(call)[1]
    center = mean if options["center"] is True else float(options["center"])
    squares = np.sum(found.b**2) + (mean - center) ** 2
    sd = (squares * count / max(count - 1, 1)) ** 0.5
    if call.text == "sd":
        return np.array([sd])
    if options["scale"] is True and sd == 0:
        raise BetahatError(f"{call.label} cannot be computed: its values are all the same.")
    return np.array([center, sd if options["scale"] is True else options["scale"] or 1])


def _knots(call: Node, sample: Sample, low: float, high: float) -> Array:
    options, values = arguments(call)[1], sample.values()
    low, high = sorted(options.get("Boundary.knots", (low, high)))
    values = values[(low <= values) & (values <= high)]
    if "knots" in options or not len(values):
        inner = sorted(np.ravel(options.get("knots", low)))
    else:
        inner = quantiles(values, [j / width(call) for j in range(1, width(call))])
    knots = np.array([low, *inner, high])
    if not (low < knots[1] and knots[-2] < high):
        raise BetahatError(
            f"The knots of {call.label} must lie inside its range, but are {listing(knots)}. "
            "Use a smaller df, or give knots = c(...)."
        )
    return knots


def _levels(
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

    found = _summarise_values(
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
