"""A batch of a table's rows, made into a block of Z. Rows that cannot be used are left out."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod

import numpy as np
import polars as pl

from betahat.data.sources.frames import Column
from betahat.data.sources.kinds import TEXT, as_kind, kind_of
from betahat.data.sources.source import Batch
from betahat.errors import BetahatError, listing, row_name
from betahat.formula.design import Design, Term
from betahat.formula.functions import evaluate
from betahat.formula.groups import Grouping, label_column
from betahat.formula.levels import UNSEEN
from betahat.numerics.block import Array, Block, Indicators

MOST_DENSE = 10  # a term with more indicator columns than this keeps them as codes
_CACHED_CELLS = 2**16  # so many are still in the cache when their ranges are wanted
MISSING_IN, UNDEFINED, ZERO_WEIGHT, EXCLUDED = "missing", "undefined", "zero weight", "excluded"


@dataclass
class Chunk:
    """The usable rows of a batch. y has the offset taken off; without a response it is zero."""

    block: Block
    batch: Batch
    columns: Mapping[str, Column]  # of the whole batch, as the design's kinds
    values: Mapping[str, Array]  # of the whole batch, by variable: numbers, or a factor's codes
    kept: Array | None = None  # places in the batch; None for all
    weights: Array | None = None
    offset: Array | float = 0.0
    ranges: Array | None = None  # the least and greatest of each numeric predictor
    dropped: Counter[tuple[str, str]] = field(default_factory=Counter)  # by reason and culprit
    codes: Mapping[tuple[str, ...], Array] = field(default_factory=dict)  # of a `Grouping`
    is_scratch: bool = False  # the block serves for one summary, which may overwrite it

    @property
    def rows(self) -> Array:
        """Places in the input."""
        return self.batch.rows if self.kept is None else self.batch.rows[self.kept]

    @property
    def weights_or_ones(self) -> Array:
        return np.ones(len(self.block)) if self.weights is None else self.weights

    @property
    def response(self) -> Array:
        return self.block.dense[:, -1]

    def among_kept(self, column: Column) -> Column:
        return column if self.kept is None else column[self.kept]


def encode(
    design: Design,
    batch: Batch,
    *,
    fitting: bool = True,
    labels: Sequence[str] = (),
    excluded: Array | None = None,
    grouping: Grouping | None = None,
    complete: bool = False,
) -> Chunk:
    """`fitting` adds the response and the weights. Rows must also have a value of each variable
    in `labels` and a level in the `grouping`, and not be among the `excluded`. `complete` skips
    the checks, for rows that once passed."""
    kinds, height, unused = design.kinds, batch.height, design.only_absorbed
    columns = {
        name: as_kind(column, kinds[name], name, batch.start)
        for name, column in batch.columns.items()
        if name in kinds and name not in unused
    }
    response = design.response if fitting else None
    wanted = [*design.variables, *design.offsets, *filter(None, [response])]
    with np.errstate(all="ignore"):
        values = {label: variable_value(design, label, columns, height) for label in wanted}
        arrays, at, sparse = _design_columns(design, values)
        offset = sum([values[label] for label in design.offsets], 0.0)
        y = values[response] if response else np.zeros(height)
        arrays.append(y - offset if design.offsets else y)
    weights = np.asarray(columns[design.weights]) if design.weights and fitting else None

    # One buffer holds the dense columns, then whatever else must be finite or has a range.
    dense = 1 + len(arrays)
    if not complete:
        others, ranged = _ranged_columns(design, at, dense)
        arrays += [np.asarray(columns[name]) for name in others]
        arrays += [a for a in (*(part.values for part in sparse), weights) if a is not None]
    buffer, ranges = np.empty((1 + len(arrays), height)), np.ones((2, 1 + len(arrays)))
    buffer[0], step = 1, 1 + _CACHED_CELLS // max(height, 1)
    for start in range(0, len(arrays), step):
        some = slice(1 + start, 1 + start + step)
        np.concatenate(arrays[start : start + step], out=buffer[some].reshape(-1))
        if not complete:
            ranges[:, some] = buffer[some].min(axis=1), buffer[some].max(axis=1)
    block = Block(buffer[:dense].T, np.array([*at, len(design.names)]), tuple(sparse))
    chunk = Chunk(block, batch, columns, values, None, weights, offset)
    if grouping:
        chunk.codes = grouping.codes(design, batch)
    if complete:
        return chunk

    if (
        not np.isfinite(ranges).all()
        or (weights is not None and ranges[0, -1] <= 0)
        or any(values[label].min() < 0 for label in design.levels)
        or labels
        or excluded is not None
    ):
        kept = _usable(chunk, design, labels, excluded)
        if len(kept) < height:
            buffer, chunk.kept = buffer.take(kept, axis=1), kept
            chunk.block = Block(buffer[:dense].T, block.at, tuple(p.take(kept) for p in sparse))
            chunk.weights = None if weights is None else weights[kept]
            chunk.offset = offset[kept] if isinstance(offset, np.ndarray) else offset
            chunk.codes = {key: codes[kept] for key, codes in chunk.codes.items()}
        if len(kept) < height or np.isnan(ranges).any():
            ends = (np.fmin, np.inf), (np.fmax, -np.inf)
            ranges = np.array([end.reduce(buffer, axis=1, initial=start) for end, start in ends])
    chunk.ranges = ranges.take(ranged, axis=1)
    return chunk


def without_instruments(chunk: Chunk, design: Design) -> Chunk:
    """A chunk of `design.with_instruments`, as one of the design."""
    ranges = None if chunk.ranges is None else own_ranges(chunk.ranges, design)
    return replace(chunk, block=chunk.block.first(len(design.names)), ranges=ranges)


def own_ranges(ranges: Array, design: Design) -> Array:
    """The same, of the numeric predictors' ranges."""
    every = (design.with_instruments or design).numeric_predictors
    return ranges[:, [every.index(name) for name in design.numeric_predictors]]


def _ranged_columns(design: Design, at: Sequence[int], dense: int) -> tuple[list[str], list[int]]:
    """The numeric predictors that are not columns of Z, and so follow the `dense` ones in the
    buffer; and the place there of every numeric predictor."""
    plain = design.plain_columns
    places = {plain[place]: j for j, place in enumerate(at) if place in plain}
    others = [name for name in design.numeric_predictors if name not in places]
    places.update(zip(others, range(dense, dense + len(others))))
    return others, [places[name] for name in design.numeric_predictors]


def variable_value(design: Design, label: str, columns: Mapping[str, Column], height: int) -> Array:
    """A variable's numbers, or a factor's codes."""
    value = evaluate(design.nodes[label], columns, design.constants, design.kinds)
    if not value.shape:
        value = np.full(height, value)
    return design.levels[label].codes(value) if label in design.levels else value


def _design_columns(
    design: Design, values: Mapping[str, Array]
) -> tuple[list[Array], list[int], list[Indicators]]:
    """The dense columns after the ones, their places in Z, and the sparse columns."""
    dense: list[Array] = []
    at, sparse = [0], []
    for term in design.terms:
        value = values.get(term.label)
        if value is not None and value.ndim == 1 and term.label not in design.levels:
            dense.append(value)
            at.append(term.start)
            continue
        for places, codes, numbers in term_columns(term, design, values):
            if codes is not None and len(places) > MOST_DENSE:
                sparse.append(Indicators(places, codes, numbers))
                continue
            at += places.tolist()
            for code in range(len(places)):
                column = numbers if codes is None else codes == code
                dense.append(column if numbers is None or codes is None else column * numbers)  # type: ignore[arg-type]
    order = sorted(range(len(dense)), key=at[1:].__getitem__)
    return [dense[j] for j in order], sorted(at), sparse


def term_columns(
    term: Term, design: Design, values: Mapping[str, Array]
) -> list[tuple[Array, Array | None, Array | None]]:
    """For each product of the term's numeric columns: its places in Z, one for each cell of the
    term's factors; each row's cell; and the product."""
    cells, cell_places, stride = None, np.zeros(1, int), 1
    inside: Array | bool = True
    numeric: list[list[tuple[int, Array]]] = []
    for label in term.variables:
        value = values[label]
        if label in design.levels:
            skipped = label not in term.full
            count, codes = len(design.levels[label]) - skipped, value - skipped
            cells = codes if cells is None else cells + codes * len(cell_places)
            inside = inside & (codes >= 0)
            cell_places = (cell_places + stride * np.arange(count)[:, None]).ravel()
        else:
            count = 1 if value.ndim == 1 else value.shape[1]
            numeric.append([(stride * j, c) for j, c in enumerate(np.atleast_2d(value.T))])
        stride *= count
    if cells is not None:
        cells = np.where(inside, cells, len(cell_places))
    return [
        (
            term.start + cell_places + sum(place for place, _ in parts),
            cells,
            prod((column for _, column in parts[1:]), start=parts[0][1]) if parts else None,
        )
        for parts in product(*numeric)
    ]


def _usable(chunk: Chunk, design: Design, labels: Sequence[str], excluded: Array | None) -> Array:
    """The places of the rows to keep. Counts the others, and refuses values that are wrong."""
    batch, keep = chunk.batch, np.ones(chunk.batch.height, bool)

    def refuse(rows: Array, fault: str) -> None:
        if len(wrong := np.flatnonzero(rows & keep)):
            raise BetahatError(f"{fault} in {row_name(batch.rows[wrong[0]])}.")

    def tally(reason: str, culprit: str, rows: Array) -> None:
        chunk.dropped[reason, culprit] += int(np.count_nonzero(rows & present))

    if excluded is not None:
        first, stop = excluded.searchsorted(batch.rows[[0, -1]] + [0, 1])
        keep = np.isin(batch.rows, excluded[first:stop], assume_unique=True, invert=True)
        chunk.dropped[EXCLUDED, ""] += int(np.count_nonzero(~keep))
    present = keep.copy()
    absent = {name: _absent(label_column(design, name, batch)) for name in labels}
    if chunk.weights is not None:
        wrong = (chunk.weights < 0) | np.isinf(chunk.weights)
        refuse(wrong, f"The weight '{design.weights}' is negative or infinite")
        tally(ZERO_WEIGHT, "", chunk.weights == 0)
        present &= chunk.weights != 0
        absent[str(design.weights)] = np.isnan(chunk.weights)
    keep &= present
    for rows in absent.values():
        keep &= ~rows
    suspects = []
    for label, value in chunk.values.items():
        factor = label in design.levels
        if value.min() >= 0 if factor else np.isfinite(value.sum()):
            continue
        suspects.append(label)
        bad = (value < 0) & (value != UNSEEN) if factor else _in_any_column(np.isnan(value))
        keep &= ~bad
        unexplained = bad.copy()
        for name in design.nodes[label].names():
            rows = _absent(chunk.columns[name]) & bad
            absent[name] = rows | absent.get(name, False)
            unexplained &= ~rows
        tally(UNDEFINED, label, unexplained)
    for name, rows in absent.items():
        tally(MISSING_IN, name, rows)
    tally(MISSING_IN, "", ~keep)
    for codes in chunk.codes.values():
        keep &= codes >= 0

    for label in suspects:
        value = chunk.values[label]
        if label not in design.levels:
            refuse(_in_any_column(np.isinf(value)), f"{label} is infinite")
        elif len(unseen := np.flatnonzero((value == UNSEEN) & keep)):
            levels = design.levels[label]
            found = evaluate(design.nodes[label], chunk.columns, design.constants, design.kinds)[
                int(unseen[0])
            ]
            raise BetahatError(
                f"{label} is '{levels.name(found)}' in {row_name(batch.rows[unseen[0]])}, a "
                f"level that the fit has not seen. It has {listing(map(repr, levels.names), 12)}."
            )
    return np.flatnonzero(keep)


def _in_any_column(flags: Array) -> Array:
    return flags if flags.ndim == 1 else np.asarray(flags.any(axis=1))


def _absent(column: Column) -> Array:
    if isinstance(column, np.ndarray):
        return np.isnan(column)
    if column.dtype.is_float():
        return column.is_nan().fill_null(True).to_numpy()
    if kind_of(column) == TEXT:
        return (column.cast(pl.String).str.strip_chars() == "").fill_null(True).to_numpy()
    return column.is_null().to_numpy() if column.has_nulls() else np.zeros(len(column), bool)
