"""Factors that get no columns, and so may have millions of levels: absorbed ones, and clusters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np
import polars as pl

from betahat.data.sources.kinds import DATE, LOGICAL, NUMBER, TEXT, as_kind, kind_of
from betahat.data.sources.source import Batch
from betahat.errors import BetahatError
from betahat.formula.design import Design
from betahat.formula.functions import evaluate
from betahat.formula.functions.evaluation import check, unwrapped
from betahat.formula.levels import Levels, as_labels
from betahat.numerics.block import Array
from betahat.numerics.keys import KeyIndex, distinct_keys
from betahat.numerics.sampling import scramble


def label_column(design: Design, variable: str, batch: Batch) -> pl.Series:
    """A variable's values as labels: text, whole numbers just as they are, or doubles.

    `variable` is one of the design's absorbed variables, or the name of a cluster column.
    """
    name = variable
    if any(variable in factor for factor in design.absorbed):
        node = unwrapped(design.nodes[variable])
        if node.kind != "name":
            kinds = design.kinds
            columns = {n: as_kind(batch.columns[n], kinds[n], n, batch.start) for n in node.names()}
            with np.errstate(all="ignore"):
                return as_labels(evaluate(node, columns, design.constants, kinds), variable)
        name = node.text
    return as_label_column(batch, name, design.kinds.get(name))


def as_label_column(batch: Batch, name: str, kind: str | None = None) -> pl.Series:
    """The same, of a column of this kind, or else of its own."""
    column = pl.Series(batch.columns[name])
    if (kind := kind or kind_of(column)) is None:
        raise BetahatError(f"'{name}' holds {column.dtype} values, which cannot label clusters.")
    if kind == NUMBER and column.dtype.is_integer():
        return column
    if kind == NUMBER and isinstance(column.dtype, pl.Decimal) and not column.dtype.scale:
        return column.cast(pl.Int128)  # as databases hold IDs
    return as_labels(as_kind(column, kind, name, batch.start), name)


def keys_of(columns: Sequence[pl.Series]) -> Array:
    """A 64-bit key for each row, the same in every batch. It is exact for one column of numbers;
    for text and crossings it is a hash."""
    keys = _keys(columns[0])
    for column in columns[1:]:
        keys = scramble(keys).view(np.int64) + _keys(column)
    return keys


def _keys(column: pl.Series) -> Array:
    if kind_of(column) == TEXT:
        return column.cast(pl.String).hash().to_numpy().view(np.int64)
    if column.dtype.is_integer():
        return column.fill_null(0).cast(pl.Int64, wrap_numerical=True).to_numpy()
    values = column.cast(pl.Float64).to_numpy()
    with np.errstate(invalid="ignore"):
        whole = values.astype(np.int64)  # a partition may hold whole numbers as either type
    return np.where(whole == values, whole, values.view(np.int64))


@dataclass(frozen=True, eq=False)
class Groups:
    """The levels of one variable, or of several crossed. `values` has a column for each."""

    variables: tuple[str, ...]
    values: tuple[pl.Series, ...]

    @classmethod
    def of(cls, variables: tuple[str, ...], columns: Sequence[pl.Series]) -> tuple["Groups", Array]:
        """From label columns with no missing value; and each row's code."""
        ends = [0, *accumulate(columns[0].chunk_lengths())]  # a chunk's integers need no copy
        pieces = [slice(a, b) for a, b in pairwise(ends) if a < b]
        keys = [keys_of([column[piece] for column in columns]) for piece in pieces]
        index, codes = KeyIndex(distinct := distinct_keys(keys)), np.empty(ends[-1], np.int32)
        for piece, own in zip(pieces, keys):
            codes[piece] = index.find(own)
        if len(columns) == 1 and columns[0].dtype in (pl.Int32, pl.Int64):
            values = [pl.Series(distinct)]
        else:
            rows = np.empty(len(distinct), np.uint32)
            rows[codes] = np.arange(len(codes), dtype=np.uint32)
            values = [column.gather(rows) for column in columns]
        groups = cls(variables, tuple(values))
        vars(groups)["_index"] = index
        return groups, codes

    def __len__(self) -> int:
        return len(self.values[0])

    @property
    def label(self) -> str:
        return "^".join(self.variables)

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(keys_of(self.values))

    def codes(self, design: Design, batch: Batch) -> Array:
        """Each row's place among the levels; negative where it is missing or unseen."""
        columns = [label_column(design, variable, batch) for variable in self.variables]
        codes = self._index.find(keys_of(columns))
        for column in (column for column in columns if column.has_nulls()):
            codes[column.is_null().to_numpy()] = -1
        return codes

    def take(self, places: Array) -> "Groups":
        return Groups(self.variables, tuple(column.gather(places) for column in self.values))

    def order(self) -> Array:
        """The places of the levels, sorted by their values."""
        table = pl.DataFrame({str(j): column for j, column in enumerate(self.values)})
        return table.select(pl.arg_sort_by(table.columns)).to_series().to_numpy()

    def names(self, design: Design) -> pl.Series:
        """Each level as text; the parts of a crossing are joined by ^."""
        parts = []
        for variable, column in zip(self.variables, self.values):
            kind = check(unwrapped(design.nodes[variable]), design.kinds)
            if column.dtype.is_float():
                spelling = Levels(kind if kind in (DATE, LOGICAL) else NUMBER, ()).spelling
                distinct, places = np.unique(column.to_numpy(), return_inverse=True)
                column = pl.Series(list(map(spelling, distinct.tolist()))).gather(places)
            parts.append(pl.lit(column.cast(pl.String)))
        return pl.select(pl.concat_str(parts, separator="^")).to_series()


@dataclass(frozen=True, eq=False)
class Grouping:
    """The absorbed factors and the clusters of some rows, each once, by its variables.

    Rows in memory have their codes `held`. Those of a stream are looked up in each pass, so they
    may come in any order.
    """

    groups: dict[tuple[str, ...], Groups]
    held: dict[tuple[str, ...], Array] | None
    ranks: Array | None = None  # unless all are used, each input row's place in `held`, or -1

    def codes(self, design: Design, batch: Batch) -> dict[tuple[str, ...], Array]:
        """Negative in a row whose level was dropped."""
        if self.held is None:
            return {key: groups.codes(design, batch) for key, groups in self.groups.items()}
        stop = batch.start + batch.height
        places = slice(batch.start, stop) if batch.places is None else batch.places
        if self.ranks is None:
            return {key: codes[places] for key, codes in self.held.items()}
        ranks = self.ranks[places].astype(np.intp)
        found = {key: codes.take(ranks) for key, codes in self.held.items()}
        for codes in found.values():
            codes[ranks < 0] = -1
        return found
