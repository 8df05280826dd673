"""A formula's model matrix, as R builds it: dense, and one column at a time."""

from itertools import product

import numpy as np
import polars as pl

from ..agreement import require
from .variables import columns_of, evaluate, is_missing, plain


class Design:
    """`rows` are the places of the rows used. They must also have the columns in `needed`."""

    def __init__(self, formula, table, weights=None, needed=()):
        labels = ["y", *formula.variables, *formula.offsets, *needed, *filter(None, [weights])]
        names = {name for label in labels for name in columns_of(label)}
        self.formula, self.table, self.columns = formula, table, plain(table.select(*names))
        present = np.full(table.height, True) if weights is None else self.columns[weights] != 0
        self.seen = {name: column[present] for name, column in self.columns.items()}
        require(present.sum() > 1)
        for label in labels:
            if label.startswith(("scale", "poly", "ns")):  # their constants need enough values
                require(_distinct(self.seen[columns_of(label)[0]]) > 5)
            present = present & ~is_missing(self._evaluate(label, self.columns))
        self.rows = np.flatnonzero(present)
        require(len(self.rows) > 1)
        self.used = {name: column[present] for name, column in self.columns.items()}
        self.weights = np.ones(len(self.rows)) if weights is None else self.used[weights]
        values = {label: self._evaluate(label, self.used) for label in formula.variables}
        self.levels = {k: self._levels(k, v) for k, v in values.items() if v.dtype == object}
        self.names, self.owners, self.x = self.build(self.used)

    def _evaluate(self, label, columns):
        return evaluate(label, columns, self.seen)

    def _levels(self, label, values):
        found = sorted(set(values))
        if isinstance(found[0], bool):
            return [False, True]
        require(len(found) > 1)
        if isinstance(dtype := self.table.schema.get(label), pl.Enum):
            return [level for level in dtype.categories if level in found]
        return found

    def offset(self, columns):
        return sum((self._evaluate(label, columns) for label in self.formula.offsets), 0.0)

    def matrix(self, columns):
        """With NaN in the rows that lack a value."""
        return self.build(columns)[2]

    def build(self, columns, sum_to_zero=False):
        """The columns' names, each one's term, and the matrix."""
        height = len(next(iter(columns.values())))
        built = [("(Intercept)", (), np.ones(height))] if self.formula.intercept else []
        for term, full in zip(self.formula.terms, self._fully_coded()):
            parts = [self._coded(label, columns, label in full, sum_to_zero) for label in term]
            require(len(built) + np.prod([len(part) for part in parts]) <= 250)
            for chosen in product(*reversed(parts)):  # the first variable varies fastest
                names, factors = zip(*reversed(chosen))
                built.append((":".join(names), term, np.prod(factors, axis=0)))
        require(built)
        names, owners, values = zip(*built)
        return list(names), list(owners), np.array(values).T

    def _fully_coded(self):
        """For each term, the factors that have a column for every level."""
        terms, needs_constant = self.formula.terms, not self.formula.intercept
        for j, term in enumerate(terms):
            full = []
            for label in (label for label in term if label in self.levels):
                rest = set(term) - {label}
                covered = not rest or any(rest <= set(earlier) for earlier in terms[:j])
                if needs_constant or not covered:
                    full.append(label)
                needs_constant = False
            yield full

    def _coded(self, label, columns, full, sum_to_zero):
        """A variable's columns, with their names."""
        values = self._evaluate(label, columns)
        if values.ndim == 2:
            return [(f"{label}{j}", column) for j, column in enumerate(values.T, 1)]
        if label not in self.levels:
            return [(label, values)]
        gaps = np.where(is_missing(values), np.nan, 0)
        coded = [(label + level_name(v), gaps + (values == v)) for v in self.levels[label]]
        if full:
            return coded
        first = coded[0][1] if sum_to_zero else 0
        return [(name, column - first) for name, column in coded[1:]]


def level_name(level):
    return str(level).upper() if isinstance(level, bool) else str(level)


def _distinct(numbers):
    return len(np.unique(numbers[:1000][~np.isnan(numbers[:1000])]))
