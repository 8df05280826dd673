"""`describe` in several batches, against pandas."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import betahat as bh


@pytest.mark.parametrize("rows", [50, 200_000])
def test_columns_with_and_without_gaps(rows):
    rng, place = np.random.default_rng(0), np.arange(rows)
    x = rng.normal(size=(6, rows)).cumsum(axis=0) + 1e3
    x[1, rng.random(rows) < 0.3] = np.nan
    x[2, place < 0.6 * rows] = np.nan  # whole batches are missing
    x[4, [0, -2]] = np.inf, -np.inf
    x[5, -1] = np.nan  # only the last batch has a gap
    labels = pd.Series(rng.zipf(2, rows)).map("k{}".format)
    table = pd.DataFrame(x.T, columns=[*"abcdef"])
    found, plain = bh.describe(table.assign(g=labels)), table.replace([np.inf, -np.inf], np.nan)
    assert found.correlations[:, 1:].to_numpy() == approx(plain.corr().to_numpy(), rel=1e-9)
    summary = found.tidy()[:6].select("mean", "sd", "min", "q1", "median", "q3", "max")
    assert summary.to_numpy() == approx(plain.describe().to_numpy()[1:].T, rel=1e-11)
    assert found.tidy()["missing"].to_list() == [*plain.isna().sum(), 0]
    assert dict(found.levels["g"].rows()) == labels.value_counts().to_dict()


def test_a_named_index_is_not_a_column():
    table = pd.DataFrame({"id": [3, 1, 2], "x": [1.0, 2.0, 4.0]}).set_index("id")
    assert bh.describe(table).tidy()["column"].to_list() == ["x"]
    assert bh.describe(table, where="id > 1").tidy()["mean"][0] == 2.5
