"""Sources that refuse a pass over other rows than the first pass saw."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar
from zlib import crc32

import numpy as np
import polars as pl

from betahat.data.sources.frames import Column
from betahat.data.sources.source import Batch, Memory, Source
from betahat.errors import BetahatError
from betahat.numerics.block import Array
from betahat.numerics.parallel import merge_present
from betahat.numerics.sampling import scramble

T = TypeVar("T")
_CHANGED = "The data has changed since it was first read for this model. Fit it again."
_SAMPLED_ROWS, _SAMPLED_IF_WIDE, _WIDE = 256, 16, 1000


def watched(source: Source) -> Source:
    """A stream or a cluster is checked in full, which costs little beside reading it. Rows in
    memory are checked on a sample: they change only where they share the user's NumPy array."""
    if isinstance(source, Memory):
        # Polars and pandas lend their numbers read-only. Our own copies need no watching.
        arrays = ((n, c) for n, c in source.columns.items() if isinstance(c, np.ndarray))
        lent = tuple(name for name, array in arrays if not array.flags.writeable)
        checksum = _sample_checksum(source, lent)
        fields: dict[str, Any] = vars(source) | {"lent": lent, "checksum": checksum}
        return _WatchedMemory(**fields)
    return _WatchedStream(source)


@dataclass(frozen=True)
class _WatchedMemory(Memory):
    lent: tuple[str, ...] = ()
    checksum: int = 0

    def batches(self, size: int) -> Iterator[Batch]:
        if _sample_checksum(self, self.lent) != self.checksum:
            raise BetahatError(_CHANGED)
        return super().batches(size)


def _sample_checksum(source: Memory, names: Sequence[str]) -> int:
    sampled = _SAMPLED_IF_WIDE if len(source.columns) > _WIDE else _SAMPLED_ROWS
    checksum, step = 0, source.height // sampled | 1
    for name in names:
        checksum = crc32(np.asarray(source.columns[name])[::step].tobytes(), checksum)
    return checksum


@dataclass(frozen=True)
class _WatchedStream(Source):
    """A query with a join may give its rows in any order, which most passes do not mind."""

    source: Source
    ordered: bool = False
    first: dict[str, int] = field(default_factory=dict)  # the first pass's checksums

    @property
    def is_local(self) -> bool:
        return self.source.is_local

    @property
    def names(self) -> Sequence[str]:
        return self.source.names

    def renamed(self, columns: Mapping[str, str]) -> Source:
        return self.source.renamed(columns)

    def head(self) -> Mapping[str, Column]:
        return self.source.head()

    def in_order(self) -> Source:
        return replace(self, ordered=True)

    def batches(self, size: int) -> Iterator[Batch]:
        total = np.zeros(2, np.uint64)
        for batch in self.source.batches(size):
            total += _checksums(batch)
            yield batch
        self._compare(total)

    def fold(
        self, summarise: Callable[[Batch], T | None], merge: Callable[[T, T], T], size: int
    ) -> T | None:
        def both(a: Any, b: Any) -> tuple[Array, T | None]:
            return a[0] + b[0], merge_present(a[1], b[1], merge)

        found = self.source.fold(lambda batch: (_checksums(batch), summarise(batch)), both, size)
        total, summary = found or (np.zeros(2, np.uint64), None)
        self._compare(total)
        return summary

    def _compare(self, checksums: Array) -> None:
        content, order = checksums.tolist()
        if self.first.setdefault("content", content) != content:
            raise BetahatError(_CHANGED)
        if self.first.setdefault("order", order) != order and self.ordered:
            raise BetahatError(
                "The rows came in another order than when they were first read, and this result "
                "goes by their places. Sort the query, or collect it, and fit the model again."
            )


def _checksums(batch: Batch) -> Array:
    """Of the rows in any order, and in this order. Those of batches add up, however they split."""
    rows = np.zeros(batch.height, np.uint64)
    for column in batch.columns.values():
        rows += _bits(column)
        rows ^= rows >> np.uint64(29)  # else two changes of sign would cancel
    rows = scramble(rows)
    return np.array([rows.sum(), np.dot(rows, batch.rows.astype(np.uint64))])


def _bits(column: Column) -> Array:
    """Numbers go as doubles: whole ones are an array or a Series, as a batch has nulls or not."""
    if isinstance(column, pl.Series) and not column.dtype.is_numeric():
        # A category's code may differ between passes; its text does not.
        text = isinstance(column.dtype, pl.Categorical)
        return (column.cast(pl.String) if text else column).hash().to_numpy()
    values = column.cast(pl.Float64) if isinstance(column, pl.Series) else column
    return np.asarray(values, float).view(np.uint64)
