"""`describe`: what each column of a table holds, and how the numeric ones are correlated."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from betahat.data.reading.cells import Notation
from betahat.data.sources.input_table import Data, InputTable
from betahat.data.sources.kinds import DATE, LOGICAL, NUMBER, TEXT, as_kind, is_string, kind_of
from betahat.data.sources.source import Batch, Source
from betahat.data.sources.text_columns import cells_of, with_values
from betahat.display import Heading, Result, Section, Table, note_sections, number
from betahat.errors import BetahatError, count, listing
from betahat.formula.factors import MOST_LEVELS
from betahat.formula.levels import Levels
from betahat.formula.where import chosen_rows
from betahat.memory import require_memory
from betahat.models.tables import frame
from betahat.numerics.block import Array
from betahat.numerics.pairwise import Pairwise
from betahat.numerics.parallel import in_threads
from betahat.numerics.sampling import SAMPLE_ROWS, Sample, quantiles

_STATISTICS = ("min", "q1", "median", "mean", "q3", "max", "sd")
_PRINTED_CORRELATIONS = 12  # columns; of more, the strongest pairs are printed


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Description(Result):
    """`tidy()` has a row for each column. Dates are summarised as days since 1970."""

    correlations: pl.DataFrame  # Pearson's, each on the rows that have both columns
    levels: dict[str, pl.DataFrame]  # `level, count` of each text column, commonest first
    values: Mapping[str, Array]  # the numeric columns; of a stream, a sample of their rows
    sampled: bool
    inputs: tuple[str, ...]
    source: Source  # keeps `values` from changing

    def sections(self) -> list[Section]:
        numeric, labelled = [], []
        for row in self.table.iter_rows(named=True):
            name, kind = row["column"], row["type"]
            start = [name, kind, f"{row['missing']:,}"]
            if name in self.values:
                numeric.append(start + [_cell(row, s) for s in _STATISTICS])
            else:
                top = self.levels[name].head(4).rows() if name in self.levels else []
                commonest = ", ".join(f"{level[:24]} ({n:,})" for level, n in top)
                labelled.append([*start, str(row["levels"] or "many" * bool(top)), commonest])
        first = ["column", "type", "missing"]
        tables = [
            Table([*first, *_STATISTICS], numeric, (0, 1)),
            Table([*first, "levels", "commonest"], labelled, (0, 1, 4)),
        ]
        sections: list[Section] = [Heading(self.title), *(t for t in tables if t.rows)]
        return [*sections, *self._correlation_sections(), *note_sections(self.notes)]

    def _correlation_sections(self) -> list[Section]:
        names = list(self.values)
        if len(names) < 2:
            return []
        r = self.correlations[:, 1:].to_numpy()
        if len(names) <= _PRINTED_CORRELATIONS:
            cells = [
                [n, *("NA" if v != v else f"{v:z.2f}" for v in row)] for n, row in zip(names, r)
            ]
            return [Heading("Correlations"), Table(["", *names], cells)]
        first, second = np.triu_indices(len(names), 1)
        order = np.argsort(-abs(r[first, second]))[:15]
        cells = [
            [names[i], names[j], f"{r[i, j]:.3f}"] for i, j in zip(first[order], second[order])
        ]
        return [Heading("Strongest correlations"), Table(["", "", ""], cells, (0, 1))]


def _cell(row: Mapping[str, Any], statistic: str) -> str:
    value, sd = row[statistic], row["sd"]
    if not value or not sd or statistic == "sd":
        return number(value)
    if row["type"] == DATE:
        return Levels(DATE, ()).name(value // 1)
    digits = min(max(4, 3 + int(np.log10(abs(value) / sd))), 15)  # a narrow column needs more
    return f"{value:.0f}" if abs(value) < 1e15 and value % 1 == 0 else number(value, digits)


@dataclass(frozen=True)
class _Summary:
    rows: int
    pairs: Pairwise
    ends: Array
    infinite: Array
    sample: Sample | None
    nulls: Array
    counts: list[pl.DataFrame]

    def merge(self, other: "_Summary") -> "_Summary":
        ends = np.fmin(self.ends[0], other.ends[0]), np.fmax(self.ends[1], other.ends[1])
        return _Summary(
            self.rows + other.rows,
            self.pairs.merge(other.pairs),
            np.array(ends),
            self.infinite + other.infinite,
            self.sample and other.sample and self.sample.merge(other.sample),
            self.nulls + other.nulls,
            [_joined(*both) for both in zip(self.counts, other.counts)],
        )


def _joined(counts: pl.DataFrame, more: pl.DataFrame) -> pl.DataFrame:
    """A level may be in several rows until they are tallied, which is worth doing only for many."""
    both = pl.concat([counts, more], how="vertical_relaxed")
    return _tally(both) if len(both) > 2 * MOST_LEVELS else both


def _tally(counts: pl.DataFrame) -> pl.DataFrame:
    totals = counts.group_by("level").agg(pl.col("count").cast(pl.Int64).sum())
    return totals.sort("count", "level", descending=[True, False]).head(MOST_LEVELS + 1)


def describe(data: Data, *, where: str | None = None) -> Description:
    """Each column's type and missing count, with R's six-number summary and the sd, or its
    levels' counts (`.levels`); and the numeric columns' `.correlations`.

    - `data`: a table of any kind that `lm` takes.
    - `where`: a condition on the rows, as for `lm`.

    Returns a `Description`, which has a row for each column.

    >>> bh.describe(cars).tidy().filter(column="mpg")["median"][0]
    19.2
    """
    table = InputTable(data)
    wanted = {name: name for name in table.names if name not in table.index_names}
    source, _, about_rows = chosen_rows(table, where, wanted)
    notes = [*table.origin.notes, *table.origin.column_notes.values()] if table.origin else []
    notes += about_rows
    source = _with_text_typed(source, notes)
    head = source.head()
    kinds = {name: kind_of(column) or "other" for name, column in head.items()}
    numeric = [name for name, kind in kinds.items() if kind in (NUMBER, DATE)]
    others = [name for name, kind in kinds.items() if kind not in (NUMBER, DATE)]
    labelled = [name for name in others if kinds[name] in (TEXT, LOGICAL)]
    require_memory(24 * len(numeric) ** 2, "The correlations", "Describe fewer columns.")
    found = _summarise(source, kinds, numeric, others, labelled)

    if found.sample is None:
        values = {name: np.asarray(as_kind(head[name], kinds[name], name, 0)) for name in numeric}
    else:
        values = dict(zip(numeric, found.sample.values().T))
        if not found.sample.complete:
            notes.append(f"Quartiles are approximate: of a sample of {SAMPLE_ROWS:,} rows.")
    if infinite := [name for name, n in zip(numeric, found.infinite) if n]:
        notes.append(f"Infinite values of {listing(infinite)} are counted as missing.")
    each = in_threads if found.rows > SAMPLE_ROWS else map
    q1, median, q3 = np.reshape(list(each(_quartiles, values.values())), (-1, 3)).T
    pairs, levels = found.pairs, dict(zip(labelled, map(_tally, found.counts)))
    columns = found.ends[0], q1, median, pairs.mean(), q3, found.ends[1], pairs.sd()
    missing = dict(zip(numeric, found.rows - pairs.count.diagonal()))
    missing |= dict(zip(others, found.nulls))
    notes += _code_notes(values, found.ends)
    is_numeric = np.array([name in values for name in kinds])
    statistics = np.full((len(columns), len(kinds)), np.nan)
    statistics[:, is_numeric] = columns
    distinct = {name: len(c) for name, c in levels.items() if len(c) <= MOST_LEVELS}
    summary = {
        "column": list(kinds),
        "type": list(kinds.values()),
        "missing": [int(missing[name]) for name in kinds],
        **dict(zip(_STATISTICS, statistics)),
        "levels": pl.Series([distinct.get(name) for name in kinds], dtype=pl.Int64),
    }
    corner = next(name for name in ("column" + "_" * n for n in range(99)) if name not in values)
    return Description(
        f"{count(found.rows, 'row')} and {count(len(kinds), 'column')}",
        frame(summary),
        notes,
        correlations=frame({corner: numeric} | dict(zip(numeric, pairs.correlations()))),
        levels=levels,
        values=values,
        sampled=bool(found.sample and not found.sample.complete),
        source=source,
        inputs=table.origin.paths if table.origin else (),
    )


def _with_text_typed(source: Source, notes: list[str]) -> Source:
    """Numbers and dates that are held as text are described as what they are."""
    texts, found = [name for name, column in source.head().items() if is_string(column)], {}
    for name, cells in cells_of(source, texts).items():
        try:
            found[name] = cells.typed(Notation())
        except BetahatError as error:
            notes.append(str(error))
    return with_values(source, found)


def _code_notes(values: Mapping[str, Array], ends: Array) -> list[str]:
    """A number such as -999, repeated and far from all the others, often stands for missing."""
    suspects: dict[float, list[str]] = {}
    for (name, x), pair in zip(values.items(), ends.T.tolist()):
        for code in pair:
            if re.fullmatch(r"-?99+|-[1-9]00+", f"{code:g}") and np.count_nonzero(x == code) > 1:
                rest = x[np.isfinite(x) & (x != code)]
                if len(rest) > 2 and abs(rest - code).min() > rest.std() > 0:
                    suspects.setdefault(code, []).append(name)
    return [
        f"{code:g} is repeated, far from the other values, in {listing(names)}. If it stands for "
        f"a missing value, read the file with missing={code:g} (--missing={code:g})."
        for code, names in suspects.items()
    ]


def _quartiles(values: Array) -> list[float]:
    finite = np.isfinite(values)
    present = values.copy() if finite.all() else values[finite]
    return quantiles(present, [0.25, 0.5, 0.75]) if len(present) else [np.nan] * 3


def _summarise(
    source: Source,
    kinds: Mapping[str, str],
    numeric: Sequence[str],
    others: Sequence[str],
    labelled: Sequence[str],
) -> _Summary:
    sampled = source.height is None

    def summarise(batch: Batch) -> _Summary:
        x = np.empty((len(numeric), batch.height))
        for row, name in zip(x, numeric):
            row[:] = as_kind(batch.columns[name], kinds[name], name, batch.start)
        ends, infinite = np.array([x.min(axis=1), x.max(axis=1)]), np.zeros(len(x), int)
        for j in (gapped := np.flatnonzero(~np.isfinite(ends).all(axis=0))):
            infinite[j] = np.count_nonzero(unusable := np.isinf(x[j]))
            x[j, unusable] = np.nan
            ends[:, j] = np.fmin.reduce(x[j]), np.fmax.reduce(x[j])
        series = {name: pl.Series(batch.columns[name]) for name in others}
        labels = [series[name].cast(pl.String).drop_nulls().alias("level") for name in labelled]
        with np.errstate(all="ignore"):
            return _Summary(
                batch.height,
                Pairwise.of(x, gapped),
                ends,
                infinite,
                Sample.of(batch.start + np.arange(batch.height), x.T, SAMPLE_ROWS)
                if sampled
                else None,
                np.array([column.null_count() for column in series.values()], int),
                [column.value_counts() for column in labels],
            )

    size = max(2**19 // max(len(numeric), 4), 4096)
    if (found := source.fold(summarise, _Summary.merge, size)) is None:
        raise BetahatError("The data has no rows.")
    return found
