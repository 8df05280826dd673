"""Clustered errors where columns lie within, or nearly within, one cluster."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import betahat as bh


@pytest.mark.parametrize(("leak", "df"), [(1e-3, 1.392169), (1e-4, 1.392118), (3e-5, 1.392114)])
def test_a_column_nearly_within_one_cluster_keeps_its_degrees_of_freedom(leak, df):
    """The values are from the definition, in 60 digits."""
    rng, g = np.random.default_rng(0), np.arange(24) % 6
    data = {"g": g, "x": (g == 0) + leak * rng.normal(size=24), "y": rng.normal(size=24)}
    test = bh.hypothesis(bh.lm("y ~ x", data, cluster="g"), "x")
    assert test.tidy()["df_residual"][0] == approx(df, abs=1e-6)


@pytest.mark.parametrize("weights", [None, "w"])
def test_an_indicator_for_each_cluster_gives_the_errors_of_demeaned_rows(weights):
    """Pustejovsky and Tipton (2018), theorem 2."""
    rng, g = np.random.default_rng(0), np.arange(60_000) % 300
    x, y = rng.normal(size=(2, len(g))) * (1 + g % 7)
    data = {"g": g, "x": x, "y": y, "w": np.full(len(g), 3.0)}
    within = {name: v - (np.bincount(g, v) / 200)[g] for name, v in {"x": x, "y": y}.items()}
    want = bh.lm("y ~ 0 + x", data | within, cluster="g").tidy()
    fit = bh.lm("y ~ x + factor(g)", data, cluster="g", weights=weights)
    assert fit.tidy().row(1)[1:] == approx(want.row(0)[1:], rel=1e-9)
    assert fit.tidy()["std_error"].null_count() == 300
    assert np.isfinite(fit.inference.coefficient_df).sum() == 1


@pytest.mark.parametrize("treated", ["treated", "I(1 - treated)"])
def test_one_treated_state_has_no_error_though_its_rows_fill_the_first_partition(treated):
    state, year = np.repeat(np.arange(10), 20), np.tile(np.arange(20), 10)
    y = np.random.default_rng(0).normal(size=200)
    table = pd.DataFrame({"state": state, "year": year, "y": y})
    table["treated"] = 1 * ((state == 0) & (year > 1))
    for data in (table, dd.from_pandas(table, 10)):
        fit = bh.lm(f"y ~ {treated} | state + year", data, cluster="state")
        assert fit.tidy()["std_error"].to_list() == [None]


def test_two_ways_of_clustering_test_no_more_terms_than_the_fewer_clusters_allow():
    for seed in range(20):
        rng = np.random.default_rng(seed)
        data = dict(zip("yabc", rng.normal(size=(4, 300))))
        data |= {"g": rng.integers(0, 3, 300), "h": rng.integers(0, 30, 300)}
        fit = bh.lm("y ~ a + b + c", data, cluster=["g", "h"])
        assert fit.glance()["statistic"][0] is None
        assert bh.hypothesis(fit, "a", "b", "c").tidy()["p_value"][0] is None
