"""The constants that functions such as `scale` and `poly` take from the data."""

import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from betahat.data.sources.kinds import as_kind
from betahat.data.sources.source import Batch, Source
from betahat.errors import BetahatError, listing, row_name
from betahat.formula.design import Design
from betahat.formula.functions.entry import Call, Constants, Seen, are_numbers, as_list
from betahat.formula.functions.evaluation import calls, evaluate, is_learned, shapes, with_constants
from betahat.formula.syntax import Node
from betahat.numerics.bases import Recurrence
from betahat.numerics.block import Array
from betahat.numerics.order_statistics import exact_quantiles
from betahat.numerics.parallel import merge_present
from betahat.numerics.sampling import SAMPLE_ROWS, Sample, quantiles

_BATCH_ROWS = 2**17
MOST_HELD = 10 * SAMPLE_ROWS  # values of a stream; past that, quantiles take a second pass


def summarise_values(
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
        rows = batch.rows
        if design.weights and not (weighty := np.asarray(columns[design.weights]) != 0).all():
            rows = rows[weighty]
            columns = {name: column[np.flatnonzero(weighty)] for name, column in columns.items()}
        with np.errstate(all="ignore"):
            values = (evaluate(node, columns, design.constants, design.kinds) for node in nodes)
            return [summarise(j, value, rows) for j, value in enumerate(values)]

    def both(a: list[Any], b: list[Any]) -> list[Any]:
        return [merge_present(x, y, partial(merge, j)) for j, (x, y) in enumerate(zip(a, b))]

    return source.select(list(names)).fold(summaries, both, _BATCH_ROWS) or [None] * len(nodes)


class _Summary(NamedTuple):
    low: float
    high: float
    size: int
    total: np.floating
    moments: Recurrence | None
    sample: Sample | None


def learn_constants(nodes: Sequence[Node], design: Design, source: Source) -> dict[str, Any]:
    """By each call's label. The design must have the constants of the calls inside these."""
    wanted = [with_constants(calls(node)[0], design.constants) for node in nodes]
    operands = [call.operands[0] for call in wanted]
    learnings = [call.function.learning for call in wanted if call.function.learning]
    degrees = [learning.degree(call) for learning, call in zip(learnings, wanted)]
    sampled = [learning.needs_quantiles for learning in learnings]
    exact = [call.function.is_summary for call in wanted]
    limit = MOST_HELD if source.height is None else None

    def summarise(j: int, values: Array, rows: Array) -> _Summary | None:
        if not (finite := np.isfinite(values)).all():
            if len(infinite := rows[np.isinf(values)]):
                raise BetahatError(f"{operands[j].label} is infinite in {row_name(infinite[0])}.")
            values, rows = values[finite], rows[finite]
        if not len(values):
            return None
        sample = Sample.of(rows, values, limit) if sampled[j] else None
        moments = Recurrence.of(values, degrees[j]) if degrees[j] else None
        total = values.sum(dtype=np.longdouble if exact[j] else float)
        return _Summary(
            float(values.min()), float(values.max()), len(values), total, moments, sample
        )

    def merge(j: int, a: _Summary, b: _Summary) -> _Summary:
        moments = merge_present(a.moments, b.moments, partial(Recurrence.merge, degree=degrees[j]))
        sample = merge_present(a.sample, b.sample, Sample.merge)
        low, high = min(a.low, b.low), max(a.high, b.high)
        return _Summary(low, high, a.size + b.size, a.total + b.total, moments, sample)

    learned = {}
    summaries = summarise_values(operands, design, source, summarise, merge)
    for call, learning, found in zip(wanted, learnings, summaries):
        if found is None:
            raise BetahatError(f"{call.node.label} has no values to work from.")
        find = partial(_quantiles, call, design, source, found.sample)
        seen = Seen(found.low, found.high, found.size, found.total, found.moments, find)
        with np.errstate(all="ignore"):
            constants = learning.learn(call, seen)
        if not all(np.isfinite(value).all() for value in constants.values()):
            raise BetahatError(f"{call.node.label} cannot be computed: its numbers are too large.")
        learned[call.node.label] = constants
    return learned


def _quantiles(
    call: Call,
    design: Design,
    source: Source,
    sample: Sample,
    levels: list[float],
    low: float = -np.inf,
    high: float = np.inf,
) -> list[float]:
    """Exact, for increasing levels, of the operand's values from `low` to `high`."""

    def inside(values: Array) -> Array:
        return values[(low <= values) & (values <= high)]

    def fold(summarise: Callable[[Array], Any], merge: Callable[[Any, Any], Any]) -> Any:
        return summarise_values(
            call.operands[:1],
            design,
            source,
            lambda j, values, rows: summarise(inside(values)),
            lambda j, a, b: merge(a, b),
        )[0]

    if not len(values := inside(sample.values())):
        raise BetahatError(f"{call.node.label} has no values from {low:g} to {high:g}.")
    return quantiles(values, levels) if sample.complete else exact_quantiles(values, levels, fold)


def validate_constants(variables: Iterable[Node], constants: Constants) -> None:
    """Refuse constants, such as a saved model's, that are not those which these variables need."""
    needed = {n.label: calls(n)[0] for top in variables for n in top.walk() if is_learned(n)}
    for label, call in needed.items():
        given, wanted, learning = constants.get(label), shapes(call), call.function.learning
        if not isinstance(given, dict) or {*given} != {*wanted}:
            raise BetahatError(f"The constants of {label} must be {listing(wanted)}.")
        for name, shape in wanted.items():
            value = given[name]
            finite = are_numbers(value) and all(
                abs(v) <= sys.float_info.max for v in as_list(value)
            )
            if not finite or np.shape(value) != shape:
                what = f"a list of {shape[0]} finite numbers" if shape else "a finite number"
                raise BetahatError(f"The constant '{name}' of {label} must be {what}.")
        if learning and not learning.valid(**given):
            raise BetahatError(f"The constants of {label} are not ones that it could have learned.")
