"""The labels of groups, and the group that each row is in."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import add

import numpy as np
import polars as pl

from betahat.data.sources.kinds import DATE, LOGICAL, TEXT
from betahat.data.sources.source import Batch, Source
from betahat.errors import listing
from betahat.formula.groups import as_label_column, keys_of
from betahat.formula.levels import in_order
from betahat.formula.syntax import name_node
from betahat.numerics.block import Array
from betahat.numerics.keys import ABSENT, KeyIndex, distinct_keys

_BATCH_ROWS = 2**18


@dataclass(frozen=True, eq=False)
class Labels:
    """`table` has a row for each group, with the values as the data has them. A row with a
    missing or blank label is in no group."""

    table: pl.DataFrame
    kinds: Mapping[str, str]  # of its columns
    keys: Array

    @classmethod
    def of(cls, batch: Batch, kinds: Mapping[str, str]) -> tuple["Labels", Array]:
        """Of these rows; and each row's group, or ABSENT."""
        given = pl.DataFrame({name: batch.columns[name] for name in kinds})
        labels, codes = cls._distinct(given, kinds, _keys(batch, kinds))
        if not (any(c.has_nulls() for c in given) or (absent := _absent(labels.table)).any()):
            return labels, codes
        absent = _absent(given)
        labels = cls._distinct(given.filter(~absent), kinds, labels.keys[codes[~absent]])[0]
        return labels, labels.codes(batch)

    @classmethod
    def _distinct(
        cls, table: pl.DataFrame, kinds: Mapping[str, str], keys: Array
    ) -> tuple["Labels", Array]:
        if not len(keys):
            return cls(table, kinds, keys), np.zeros(0, np.int32)
        codes = KeyIndex(distinct := distinct_keys([keys])).find(keys)
        some_row = np.empty(len(distinct), np.uint32)
        some_row[codes] = np.arange(len(codes), dtype=np.uint32)
        return cls(table[some_row], kinds, distinct), codes

    def __len__(self) -> int:
        return len(self.keys)

    def union(self, other: "Labels") -> tuple["Labels", Array, Array]:
        """The groups of both, and the places there of each one's own."""
        table = pl.concat([self.table, other.table], how="vertical_relaxed")
        both, codes = self._distinct(table, self.kinds, np.append(self.keys, other.keys))
        return both, codes[: len(self)], codes[len(self) :]

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.keys)

    def codes(self, batch: Batch) -> Array:
        """Each row's group, or ABSENT."""
        if not len(self):
            return np.full(batch.height, ABSENT, np.int32)
        codes = self._index.find(_keys(batch, self.kinds))
        for column in (batch.columns[name] for name in self.kinds):
            if isinstance(column, pl.Series) and column.has_nulls():
                codes[column.is_null().to_numpy()] = ABSENT
        return codes

    def all_codes(self, source: Source) -> Array:
        pieces = source.fold(lambda batch: [self.codes(batch)], add, _BATCH_ROWS)
        return np.concatenate(pieces or [np.zeros(0, np.int32)])

    @cached_property
    def order(self) -> Array:
        """The groups, in the order that the levels of factors have."""
        ranks = [_ranks(column) for column in self.table]
        return np.lexsort(ranks[::-1])

    def listing(self, groups: Array, most: int = 5) -> str:
        """The first of these groups, by name."""
        shown = self.order[np.isin(self.order, groups)][:most].tolist()
        names = ["/".join(map(str, self.table.row(group))) for group in shown]
        more = [f"{len(groups) - most:,} more"] if len(groups) > most else []
        return listing([*names, *more])

    def condition(self, group: int, names: Mapping[str, str]) -> str:
        """As `where` takes it. `names` has the data's name for each column."""
        values = zip(self.kinds.items(), self.table.row(group))
        return " & ".join(
            f"{name_node(names[alias]).label} == {_literal(value, kind)}"
            for (alias, kind), value in values
        )


def _keys(batch: Batch, kinds: Mapping[str, str]) -> Array:
    return keys_of([as_label_column(batch, name, kind) for name, kind in kinds.items()])


def _absent(table: pl.DataFrame) -> Array:
    blank = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    tests = pl.all().is_null(), pl.selectors.float().is_nan()
    text = blank.as_expr().cast(pl.String).str.strip_chars() == ""
    return table.select(pl.any_horizontal(*tests, text)).to_series().to_numpy()


def _ranks(column: pl.Series) -> Array:
    if column.dtype in (pl.String, pl.Categorical):
        column = column.cast(pl.String)
        column = column.cast(pl.Enum(in_order(column.unique().to_list(), TEXT)))
    return column.to_physical().rank("dense").to_numpy()


def _literal(value: object, kind: str) -> str:
    if kind in (TEXT, DATE):
        return '"{}"'.format(str(value).replace("\\", "\\\\").replace('"', '\\"'))
    return str(value).upper() if kind == LOGICAL else str(value)
