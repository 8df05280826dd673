"""IDs with more digits than a double holds are kept apart, or refused."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import betahat as bh

FIRST = 10**18


@pytest.fixture(scope="module")
def short():
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    return pl.DataFrame({"id": np.arange(60) % 10 * 50, "late": np.arange(60) > 29, "x": x, "y": y})


@pytest.mark.parametrize("first", [FIRST, 10**20])
@pytest.mark.parametrize("dtype", [pl.Decimal(38, 0), pl.Int128])
def test_wide_whole_numbers_label_as_short_ones_do(short, dtype, first, tmp_path):
    ids = [str(first + each) for each in short["id"]]
    long = short.with_columns(id=pl.Series(ids).cast(dtype))
    for formula in ("y ~ x", "y ~ x | id"):
        fit, wanted = (bh.lm(formula, table, cluster="id") for table in (long, short))
        assert fit.vcov == approx(wanted.vcov)
    assert bh.fixed_effects(fit).tidy()["level"].to_list() == ids[:10]
    bh.save(fit, tmp_path / "model.json")
    predicted = bh.load(tmp_path / "model.json").predict(long)["fit"].to_numpy()
    assert predicted == approx(wanted.predict(short)["fit"].to_numpy())
    assert len(bh.lm_by("y ~ x", long, by="id")) == 10


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ as.character(id)", {}),
        ("y ~ interaction(id, late)", {}),
        ("y ~ x | interaction(id, late)", {}),
        ("y ~ x", {"cluster": "rounded"}),
        ("y ~ x", {"where": f"id != {FIRST + 50}"}),
        ("y ~ x", {"where": f"id %in% c(1, {FIRST + 50})"}),
    ],
)
def test_ids_that_doubles_would_merge_are_refused(short, formula, options):
    long = short.with_columns(id=pl.col("id") + FIRST, rounded=pl.col("id") + float(FIRST))
    with pytest.raises(bh.BetahatError, match="too long to tell"):
        bh.lm(formula, long, **options)
