"""`where=` gives the fit of the filtered table, and rows keep their owner's names."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx

import betahat as bh
from betahat.formula import rows

N = 900
WHERE = 'year >= 2020 & region != "west"'
MODEL = "y ~ scale(x) + poly(z, 2) + region + amount"


@pytest.fixture(scope="module")
def table():
    """The rows that fail the condition would change the constants, the levels and a kind."""
    rng = np.random.default_rng(0)
    year = np.sort(rng.integers(2017, 2024, N))
    x, z, e = rng.normal(size=(3, N))
    amounts = [f"${v:.2f}" if k >= 2020 else "unknown" for k, v in zip(year, rng.uniform(1, 9, N))]
    return pl.DataFrame(
        {
            "year": pl.Series(year).cast(pl.String).scatter(N - 1, None),
            "region": rng.choice(["east", "north", "west"], N),
            "x": pl.Series(np.where(year < 2020, np.inf, x)).scatter(range(0, N, 50), None),
            "z": z + (year < 2020),
            "amount": amounts,
            "site": rng.integers(0, 40, N),
            "y": x + e,
        }
    )


@pytest.fixture(scope="module")
def filtered(table):
    return table.with_row_index().filter(pl.col("year") >= "2020", pl.col("region") != "west")


@pytest.fixture(params=["memory", "chunks", "stream", "dask"])
def data(request, table, monkeypatch):
    if request.param != "memory":
        monkeypatch.setattr(rows, "_CHUNK_CELLS", 0)
        monkeypatch.setattr(rows, "_LEAST_ROWS", 150)
    if request.param == "dask":
        return dd.from_pandas(table.to_pandas(), 4)
    return table.lazy() if request.param == "stream" else table


@pytest.mark.parametrize(
    ("method", "options"),
    [
        (bh.lm, {"cluster": "site"}),
        (bh.lm, {"lags": 3}),
        (bh.lm_mle, {}),
        (bh.lad, {}),
        (bh.lasso, {"lambdas": [0.01], "folds": None}),
        (bh.ridge, {"folds": "loo"}),
    ],
)
def test_a_fit_is_that_of_the_filtered_table(data, filtered, method, options):
    fit, wanted = method(MODEL, data, where=WHERE, **options), method(MODEL, filtered, **options)
    assert_frame_equal(fit.tidy(), wanted.tidy(), rel_tol=1e-7)
    assert_frame_equal(fit.predict(), wanted.predict())
    assert fit.notes[0] == f"Kept {filtered.height} of {N} rows, where {WHERE}."
    dropped = f"of {filtered.height} rows dropped"
    assert any(dropped in note for note in fit.notes)


def test_rows_keep_their_places_in_the_input(data, filtered):
    fit = bh.lm(MODEL, data, where=WHERE)
    assert fit.augment()["row"].to_list() == filtered.drop_nulls()["index"].to_list()
    row = filtered["index"][100]
    with pytest.raises(bh.BetahatError, match=f"infinite in row {row} "):
        bh.lm(f"y ~ I(1 / (z - ({filtered['z'][100]!r})))", data, where=WHERE)


def test_later_questions_keep_the_condition(data, table, filtered):
    def answers(source, ids, **where):
        fits = [bh.lm(formula, source, **where) for formula in (MODEL, "y ~ z")]
        results = bh.compare(fits), bh.step(fits[0]), bh.cross_validate(fits, folds=ids)
        return [result.tidy() for result in results]

    found = answers(data, table["site"] % 5, where=WHERE)
    for got, wanted in zip(found, answers(filtered, filtered["site"] % 5), strict=True):
        assert_frame_equal(got, wanted)


def test_describe_and_model_matrix(data, filtered):
    wanted = filtered.drop("index")
    assert_frame_equal(bh.describe(data, where=WHERE).tidy(), bh.describe(wanted).tidy())
    assert_frame_equal(bh.model_matrix(MODEL, data, where=WHERE), bh.model_matrix(MODEL, wanted))


def test_values_given_apart_are_for_every_row_of_the_input(table, filtered):
    fit = bh.lm("y ~ z", table, weights=table["site"].to_numpy(), where=WHERE)
    assert fit.coef == approx(bh.lm("y ~ z", filtered, weights="site").coef)


def test_a_condition_that_no_row_meets(data):
    with pytest.raises(bh.BetahatError, match="None of the 900 rows meets the condition z > 99"):
        bh.lm("y ~ z", data, where="z > 99")


def test_where_agrees_with_r(homes):
    fit = bh.lm("price ~ size + age", homes, where='lot.size > 4000 & district != "West"')
    assert list(fit.coef.values()) == approx([76890.881019536, 81.780522141277, -489.35681197424])
    assert fit.tidy()["std_error"][1] == approx(6.0484514458567)
    assert fit.augment()["row"][:8].to_list() == [1, 3, 4, 5, 6, 7, 9, 10]


def names(data, places=(19,), **options):
    return bh.lm("mpg ~ wt", data, **options).rows.names(places)


def test_rows_are_named_by_a_label_column(cars, tmp_path):
    wanted = [("Toyota Corolla", "Toyota Corolla")]
    repeated = cars.select(pl.lit("car").alias("kind"), pl.all())
    for data in cars, repeated, cars.to_pandas(), cars.to_pandas().set_index("model"):
        assert names(data) == names(data, where="cyl == 4") == wanted
    cars.write_csv(tmp_path / "cars.csv")
    assert names(tmp_path / "cars.csv")[0].phrase == "Toyota Corolla (line 21 of the file)"
    cars.drop("model").write_excel(tmp_path / "cars.xlsx", position="A4")
    assert names(tmp_path / "cars.xlsx") == [("24", "row 24 of the sheet")]
    for data in cars.drop("model"), cars.lazy(), cars.drop("model").cast({"wt": pl.String}):
        assert names(data) == [("19", "row 19 (the 20th row of data)")]


@pytest.mark.parametrize(
    ("index", "label"),
    [
        (range(100, 132), "119"),
        (pd.date_range("2024-01-01", periods=32), "2024-01-20"),
        (pd.MultiIndex.from_product([["a", "b"], range(16)]), "b, 3"),
    ],
)
def test_rows_are_named_by_a_pandas_index(cars, index, label):
    data = cars.to_pandas().set_axis(index)
    fit = bh.lm("mpg ~ wt", data)
    data.index = data.index[::-1]
    assert fit.rows.names([19]) == [(label, f"the row with index {label}")]
    assert fit.rows.identifiers([19]).to_dicts() == [{"index": label}]


def test_a_pickled_fit_holds_no_other_columns(cars):
    pickled = pickle.dumps(bh.lm("mpg ~ wt", cars))
    assert b"Corolla" not in pickled
    assert pickle.loads(pickled).augment().height == 32
