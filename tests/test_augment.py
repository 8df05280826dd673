"""`fit.augment(data)`: the user's table with each row's results, never out of step."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.sparse import csr_array

import betahat as bh

MODEL = "price ~ size + lot.size"
WHERE = 'district != "West"'
FITS = {
    "lm": lambda d: bh.lm(MODEL, d, weights="w", where=WHERE),
    "absorbed": lambda d: bh.lm(f"{MODEL} | district", d, where=WHERE),
    "instruments": lambda d: bh.lm("price ~ 1 | size ~ lot.size", d, where=WHERE),
    "lad": lambda d: bh.lad(MODEL, d, where=WHERE),
    "lm_mle": lambda d: bh.lm_mle(MODEL, d, where=WHERE),
    "lasso": lambda d: bh.lasso(MODEL, d, where=WHERE),
}
TABLES = {
    "polars": lambda d: d,
    "lazy": lambda d: d.lazy(),
    "pandas": lambda d: d.to_pandas().set_axis([f"h{j % 100}" for j in range(len(d))]),
    "arrow": lambda d: d.to_arrow(),
    "dict": lambda d: d.to_dict(as_series=False),
    "rows": lambda d: d.to_dicts(),
    "dask": lambda d: dd.from_pandas(d.to_pandas(), npartitions=3),
}


def as_polars(table):
    table = table.compute() if isinstance(table, dd.DataFrame) else table
    return table.collect() if isinstance(table, pl.LazyFrame) else pl.DataFrame(table)


@pytest.fixture
def labelled(homes):
    return homes.to_pandas().set_axis(pd.Index(np.arange(160)[::-1] * 3, name="id"))


@pytest.mark.parametrize(
    ("kind", "form"), [*((kind, "polars") for kind in FITS), *(("lm", form) for form in TABLES)]
)
def test_each_fit_and_each_table(homes, kind, form):
    data = TABLES[form](homes)
    fit = FITS[kind](data)
    found, own = fit.augment(data), fit.augment()
    assert type(found) is type(data) and as_polars(data).columns == homes.columns
    found, used = as_polars(found), homes["lot.size"].is_not_null() & (homes["district"] != "West")
    assert found.columns == homes.columns + own.columns[1:]
    assert found["resid"].is_not_null().equals(used)
    assert_allclose(found.filter(used)[own.columns[1:]], own[:, 1:])
    assert_allclose((found["fitted"] + found["resid"]).filter(used), homes["price"].filter(used))


def test_a_file(homes, tmp_path):
    homes.write_csv(path := tmp_path / "homes.csv")
    fit = bh.lm(MODEL, path)
    assert fit.augment(path).equals(fit.augment(bh.read(path)))


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d,
        lambda d: d.sort_values("size"),
        lambda d: d[d["size"] > 2000],
        lambda d: d.iloc[[5, 5, 2]],
    ],
)
def test_pandas_rows_go_by_their_labels(labelled, change):
    fit = bh.lm(MODEL, labelled)
    pd.testing.assert_frame_equal(fit.augment(change(labelled)), change(fit.augment(labelled)))


def test_a_pandas_frame_with_more_rows_or_other_labels(labelled):
    large = labelled["size"] > 2000
    fit = bh.lm("price ~ size", labelled[large])
    assert fit.augment(labelled)["fitted"].notna().equals(large)
    renumbered = fit.augment(labelled[large].reset_index())
    assert_allclose(renumbered["fitted"], fit.augment()["fitted"])
    with pytest.raises(bh.BetahatError, match="cannot be matched"):
        fit.augment(labelled[~large])


@pytest.mark.parametrize("as_pandas", [False, True])
@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.sort("size"),
        lambda d: d.filter(pl.col("size") > 2000),
        lambda d: d.with_columns(pl.col("price").reverse()),
        lambda d: d.with_columns(d["w"].clone().scatter(159, 99)),
        lambda d: d.drop("price"),
        lambda d: d[:0],
    ],
)
def test_other_rows_are_refused(homes, change, as_pandas):
    form = pl.DataFrame.to_pandas if as_pandas else pl.DataFrame.clone
    with pytest.raises(bh.BetahatError, match=r"cannot be matched|needs the columns"):
        bh.lm("price ~ size", form(homes), weights="w").augment(form(change(homes)))


def test_the_tables_own_columns_are_kept(cars):
    twice = bh.lad("mpg ~ hp", cars).augment(bh.lad("mpg ~ wt", cars).augment(cars))
    assert twice.columns[-4:] == ["fitted", "resid", "fitted_2", "resid_2"]


def test_fits_of_arrays(cars):
    x, y = cars.select("wt", "hp").to_pandas(), cars["mpg"].to_numpy()
    for given in x, x.to_numpy():
        fit = bh.lm(x=given, y=y, weights=np.arange(32))
        assert_allclose(fit.augment(given)["resid"][1:], fit.augment()["resid"])


def test_a_sparse_matrix_is_not_made_dense(cars):
    x = csr_array(cars["am", "vs"].to_numpy())
    with pytest.raises(bh.BetahatError, match="sparse matrix"):
        bh.lasso(x=x, y=cars["mpg"]).augment(x)


def test_a_penalised_fit_takes_a_lambda_too(cars):
    fit = bh.lasso("mpg ~ wt + hp", cars)
    assert fit.augment(cars, at="1se")["fitted"].equals(fit.augment("1se")["fitted"])
    assert fit.augment(0.5).equals(fit.augment(at=0.5))
