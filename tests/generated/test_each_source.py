"""The same rows give the same answers from every source, and from a saved model."""

from contextlib import suppress

import dask
import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest

import betahat as bh

from . import questions
from .agreement import About, Unsuitable, agree, require
from .cases import generated
from .tables import pick


def pieces(case):
    """Of uneven sizes, some empty. Dask merges its partitions eight at a time."""
    cuts = np.sort(case.rng.integers(case.table.height + 1, size=pick(case.rng, 1, 7, 8, 11)))
    return [case.table[a:b] for a, b in zip([0, *cuts], [*cuts, None])]


def parquet_folder(case, folder):
    for number, piece in enumerate(pieces(case)):
        piece.write_parquet(folder / f"part.{number}.parquet")
    return str(folder)


def pandas_folder(case, folder):
    """As Dask writes one: with pandas' metadata and its index."""
    dd.from_pandas(case.table.to_pandas(), pick(case.rng, 3, 12)).to_parquet(folder)
    return str(folder)


def csv_file(case, folder):
    """Text keeps neither an order of levels nor a type of float."""
    used = case.table.select(case.predictors).dtypes
    require(not any(dtype in (pl.Enum, pl.Float32) for dtype in used))
    case.table.write_csv(folder / "table.csv")
    return str(folder / "table.csv")


def streamed(path, monkeypatch):
    """Real files of the sizes that stream, 400 MB and 1 GB, would be too slow."""
    monkeypatch.setattr("betahat.data.reading.parquet.STREAM_PARQUET_ABOVE", 0)
    monkeypatch.setattr("betahat.data.reading.read.STREAM_TEXT_ABOVE", 0)
    return path


# Every table has some thirty columns that the formula does not use.
SOURCES = {
    "pandas": lambda case, *_: case.table.to_pandas().set_index(
        case.rng.permutation(len(case.table))
    ),
    "pandas on Arrow": lambda case, *_: case.table.to_pandas(use_pyarrow_extension_array=True),
    "Arrow": lambda case, *_: pl.concat(pieces(case), rechunk=False).to_arrow(),
    "dict": lambda case, *_: case.table.to_dict(),
    "LazyFrame": lambda case, *_: pl.concat([piece.lazy() for piece in pieces(case)]),
    "CSV": lambda case, folder, _: csv_file(case, folder),
    "streamed CSV": lambda case, folder, patch: streamed(csv_file(case, folder), patch),
    "Parquet": lambda case, folder, _: parquet_folder(case, folder),
    "Parquet of pandas": lambda case, folder, _: pandas_folder(case, folder),
    "streamed Parquet": lambda case, folder, patch: streamed(parquet_folder(case, folder), patch),
    "Dask": lambda case, *_: dd.from_pandas(case.table.to_pandas(), pick(case.rng, 1, 8, 9)),
    "Dask on Parquet": lambda case, folder, _: dd.read_parquet(parquet_folder(case, folder)),
    "Dask on pandas' Parquet": lambda case, folder, _: dd.read_parquet(pandas_folder(case, folder)),
}


@pytest.fixture(params=SOURCES)
def source(request, tmp_path_factory, monkeypatch):
    """Makes a case's table into that kind of source."""
    with dask.config.set(scheduler="synchronous"):
        yield lambda case: SOURCES[request.param](case, tmp_path_factory.mktemp("s"), monkeypatch)


@generated(0.006)
def test_lm(case, source):
    require(case.covariance)
    fit = case.fit(source(case))
    assert not set(case.fit().notes) - set(fit.notes), fit.notes
    for question in questions.tidy, questions.augment, pick(case.rng, *questions.QUESTIONS):
        with suppress(Unsuitable):
            question(case, fit)


# Text is read in blocks of 2^23 characters, and a stream's first 10,000 rows are looked at first.
@pytest.mark.parametrize("source", ["streamed CSV", "LazyFrame", "Dask on Parquet"], indirect=True)
@generated(0.002, rows=25_000, errors=["HC3", "HAC", "CR1"])
def test_a_long_source(case, source):
    require(len(case.design.names) < 30 and case.design.levels and case.covariance)
    fit = case.fit(source(case))
    questions.tidy(case, fit)
    questions.augment(case, fit)


@generated(0.002, errors="classical", weighted=0)
def test_other_estimators(case, source):
    """By their losses, which are the same even where the solution is not unique."""
    twin = case.twin
    require(twin.tolerance < 1e-8 and twin.n > 20 and 1 < twin.rank < 30)
    data = source(case)
    for estimator, names in (bh.lm_mle, ["log_lik"]), (bh.lad, ["loss"]), (bh.lasso, ["cv_error"]):
        want, got = (estimator(case.formula.text, d).glance() for d in (case.table, data))
        agree(got, 1e-7, nobs=[twin.n], **{name: want[name][0] for name in names})


@generated(0.05)
def test_arrays(case):
    """Up to eight columns are named in the formula; more are a dot."""
    twin, first = case.twin, int(case.formula.intercept)
    require(len(case.design.names) > first and not twin.single.any())
    want, used = case.covariance.table(twin.coefficients), case.design.used
    options = case.options | ({"weights": twin.weights} if "weights" in case.options else {})
    if case.clusters:
        options["cluster"] = [used[name] for name in case.clusters]
    x = pick(case.rng, np.ascontiguousarray, np.asfortranarray)(twin.x[:, first:])
    fit = bh.lm(x=x, y=twin.y, intercept=bool(first), **options)
    agree(fit.tidy(), case.covariance.tolerance, **want)


def reloaded(fit, folder):
    bh.save(fit, folder / "model.json")
    return bh.load(folder / "model.json")


@generated(0.05)
def test_a_saved_fit(case, tmp_path):
    require(case.covariance)
    loaded = reloaded(fit := case.fit(), tmp_path)
    assert str(loaded) == str(fit)
    # New tests with CR2 errors need the rows.
    cr2 = case.options.get("vcov") == "CR2"
    for question in questions.WITHOUT_ROWS[: 3 if cr2 else None]:
        with suppress(Unsuitable):
            question(case, loaded)


@pytest.mark.parametrize("estimator", ["lm_mle", "lad", "lasso", "ridge"])
@generated(0.01, errors="classical", weighted=0)
def test_a_saved_fit_of_another_kind(case, estimator, tmp_path):
    require(case.twin.tolerance and case.twin.n > 20 and 1 < case.twin.rank < 30)
    fit, new = getattr(bh, estimator)(case.formula.text, case.table), questions.new_rows(case)
    loaded = reloaded(fit, tmp_path)
    assert str(loaded) == str(fit)
    want = fit.predict(new)["fit"].to_numpy()
    agree(loaded.predict(new), case.twin.tolerance, fit=About(want, case.twin.sigma))
