"""Clustered errors where columns lie within, or nearly within, one cluster."""

import numpy as np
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
