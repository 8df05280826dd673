"""Seeded data to time on. Each generator returns its columns by name, the response first."""

import json
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

YEARS = 10
PART = 1_000_000  # rows in each file of a stream


class Workload:
    def __init__(self, make, rows, predictors, **options):
        self.make, self.rows, self.predictors, self.options = make, rows, predictors, options

    def __str__(self):
        return f"{self.rows:,} × {self.predictors:,}"

    def small(self):
        return Workload(self.make, min(self.rows, 2_000), min(self.predictors, 30), **self.options)

    def folder(self, cache: Path) -> Path:
        options = (f"{name}={value}" for name, value in self.options.items())
        return cache / "-".join(
            map(str, [self.make.__name__, self.rows, self.predictors, *options])
        )

    def generate(self):
        return self.make(np.random.default_rng(7), self.rows, self.predictors, **self.options)

    def write(self, cache: Path, csv: bool) -> Path:
        """Writes what its folder lacks. `cells` has the columns as raw doubles or 32-bit integers,
        which every timer can read, and `columns.json` has their types and lengths."""
        folder = self.folder(cache)
        folder.mkdir(parents=True, exist_ok=True)
        if not (folder / "columns.json").exists():
            columns = {}
            if self.make is stream:
                for part, table in enumerate(self.generate()):
                    pl.DataFrame(table).write_parquet(folder / f"{part:03}.parquet")
            else:
                with (folder / "cells").open("wb") as cells:
                    for name, column in self.generate().items():
                        kind = "double" if column.dtype == float else "int32"
                        column.astype(kind).tofile(cells)
                        columns[name] = {"type": kind, "length": len(column)}
            (folder / "columns.json").write_text(json.dumps(columns))
        if csv and not (folder / "data.csv").exists():
            if self.make is stream:
                frame = pl.scan_parquet(folder / "*.parquet")
            else:
                frame = pl.LazyFrame(self.generate(), nan_to_null=True)
            frame.sink_csv(folder / "partial", float_precision=6)
            (folder / "partial").rename(folder / "data.csv")
        return folder


def _named(y, x):
    return {"y": y} | {f"x{j}": column for j, column in enumerate(x, 1)}


def _slopes(rng, predictors, active):
    slopes, active = np.zeros(predictors), min(active or predictors, predictors)
    slopes[rng.choice(predictors, active, replace=False)] = rng.standard_normal(active)
    return slopes


def dense(rng, rows, predictors, active=None, correlation=0.3, noise=0.5):
    """Correlated columns of unequal scales and offsets. `active` of them have a slope, and `noise`
    is a share of the signal's sd."""
    x = rng.standard_normal((predictors, rows))
    for j in range(1, predictors):
        x[j] = correlation * x[j - 1] + np.sqrt(1 - correlation**2) * x[j]
    signal = _slopes(rng, predictors, active) @ x
    x *= rng.uniform(0.5, 20, (predictors, 1))
    x += rng.uniform(-50, 50, (predictors, 1))
    return _named(3 + signal + noise * signal.std() * rng.standard_normal(rows), x)


def alike(rng, rows, predictors):
    """Equally correlated columns, of which the first eight have a small slope."""
    x = rng.standard_normal((predictors, rows)) + rng.standard_normal(rows)
    return _named(0.2 * x[:8].sum(axis=0) + rng.standard_normal(rows), x)


def labelled(rng, rows, predictors, sites=1000):
    """Also five factors, weights, and a column with missing values. The timers make `g` and `h`
    text."""
    table = dense(rng, rows, predictors)
    sizes = {"g": min(20, rows // 25), "h": 4, "site": min(sites, rows // 5), "a": 500, "b": 50}
    table |= {name: rng.integers(0, size, rows) for name, size in sizes.items()}
    table["w"] = rng.uniform(0.2, 3, rows)
    table["m"] = np.where(rng.random(rows) < 0.05, np.nan, rng.standard_normal(rows))
    return table


def stream(rng, rows, predictors):
    """Several tables, for data that need not fit in memory."""
    return (dense(rng, min(PART, rows), predictors) for _ in range(0, rows, PART))


def groups(rng, rows, predictors):
    """Groups of 100 rows, in shuffled order, each with its own slopes."""
    x, group = rng.standard_normal((predictors, rows)), rng.permutation(rows) // 100
    slopes = rng.standard_normal((predictors, rows // 100))
    y = (x * slopes[:, group]).sum(axis=0) + rng.standard_normal(rows)
    return _named(y, x) | {"group": group}


def panel(rng, rows, predictors, moves):
    """Ten years of each person, in shuffled order; the predictors depend on the effects."""
    people, order = rows // YEARS, rng.permutation(rows)
    (person, year), firms = np.divmod(order, YEARS), people // 20
    firm = {"mixed": _mixed, "sticky": _sticky, "local": _local}[moves](rng, people, firms)
    firm = firm[person, year]
    effects = rng.standard_normal(people)[person] + rng.standard_normal(firms)[firm] + 0.1 * year
    x = rng.standard_normal((predictors, rows)) + 0.5 * effects
    y = np.linspace(1, 2, predictors) @ x + effects + rng.standard_normal(rows)
    return _named(y, x) | {"person": person, "firm": firm, "year": year + 2010}


def _mixed(rng, people, firms):
    """A new firm every year: well connected."""
    return rng.integers(firms, size=(people, YEARS))


def _sticky(rng, people, firms):
    """5% move each year, among firms of very unequal size: like payroll records."""
    sizes = rng.lognormal(0, 1.5, firms)
    offers = rng.choice(firms, (people, YEARS), p=sizes / sizes.sum())
    moves = np.where(rng.random((people, YEARS)) < 0.05, np.arange(YEARS), 0)
    return np.take_along_axis(offers, np.maximum.accumulate(moves, axis=1), axis=1)


def _local(rng, people, firms):
    """10% move each year, to a neighbouring firm: barely connected, so plain iteration crawls."""
    steps = rng.integers(-3, 4, (people, YEARS)) * (rng.random((people, YEARS)) < 0.1)
    return (rng.integers(firms, size=(people, 1)) + steps.cumsum(axis=1)).clip(0, firms - 1)


def scattered(rng, rows, predictors, density):
    """A sparse matrix of normal values."""
    shape, values = (rows, predictors), rng.standard_normal
    x = sparse.random_array(shape, density=density, rng=rng, format="csc", data_sampler=values)
    return _with_response(rng, x, _slopes(rng, predictors, 50))


def words(rng, rows, predictors):
    """Counts by Zipf's law, in texts of about 200 words. 30 of the commonest 1,000 have a slope."""
    shares, common = 1 / np.arange(1, predictors + 1), min(predictors, 1000)
    text = np.repeat(np.arange(rows), rng.poisson(200 * rng.lognormal(0, 0.5, rows)) + 1)
    word = rng.choice(predictors, len(text), p=shares / shares.sum())
    x = sparse.csc_array((np.ones(len(text)), (text, word)), (rows, predictors))
    return _with_response(rng, x, np.pad(_slopes(rng, common, 30), (0, predictors - common)))


def _with_response(rng, x, slopes):
    signal = x @ slopes
    y = signal + signal.std() * rng.standard_normal(len(signal))
    return {"y": y, "values": x.data, "indices": x.indices, "starts": x.indptr}
