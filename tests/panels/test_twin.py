"""Generated panels agree with a dense fit on indicators."""

from itertools import product

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from betahat.formula import rows
from betahat.numerics import group_sums

from . import twin

ABSORBED = [
    ("person",),
    ("firm", "person"),
    ("person", "year"),
    ("person", "firm", "year"),
    ("year", "region^year", "person", "firm"),
]
ERRORS = [
    ("classical", ()),
    ("HC0", ()),
    ("HC1", ()),
    ("HAC", ()),
    ("CR1", ("person",)),
    ("CR1", ("firm",)),
    ("CR1", ("person", "year")),
]
SOURCES = {
    "memory": lambda table: table,
    "chunks": lambda table: table,
    "stream": lambda table: pl.concat(part.lazy() for part in table.iter_slices(70)),
    "dask": lambda table: dd.from_pandas(
        table.to_pandas(use_pyarrow_extension_array=True), npartitions=3
    ),
}


def both(seed, shape, absorbed, monkeypatch, d=(), z=(), errors=ERRORS):
    vcov, cluster = errors[seed % len(errors)]
    weights, source = ("w" if seed % 3 == 0 else None), list(SOURCES)[seed % 11 % 4]
    if source == "chunks":
        monkeypatch.setattr(rows, "chunk_rows", lambda design: 23)
    if source != "memory":
        monkeypatch.setattr(group_sums, "_SHARED", 10)
        monkeypatch.setattr(group_sums, "_THREADED", 30)
    names = [name for factor in absorbed for name in factor.split("^")]
    used = {"y", "a", "b", "w", *names, *d, *z, *cluster}
    table = twin.panel(seed, shape).select(sorted(used))
    parts = ["y ~ a + b", " + ".join(absorbed), f"{' + '.join(d)} ~ {' + '.join(z)}" if d else ""]
    options = {"weights": weights, "vcov": vcov, "cluster": list(cluster) or None}
    fit = bh.lm(" | ".join(filter(None, parts)), SOURCES[source](table), **options)
    return fit, twin.fit(table, ["a", "b"], absorbed, d, z, weights, vcov, cluster), table


def agree(fit, dense, table, tmp_path):
    assert_allclose(list(fit.coef.values()), dense.coef, rtol=1e-9)
    values, vectors = np.linalg.eigh(dense.vcov)
    scale = np.sqrt(abs(dense.vcov.diagonal()))
    gap = fit.vcov - (vectors * values.clip(0)) @ vectors.T
    assert_allclose(gap / scale / scale[:, None], 0, atol=1e-7)
    found, each = fit.glance().row(0, named=True), fit.augment()
    assert found["df_residual"] == dense.df <= dense.exact_df
    assert found["r_squared"] == pytest.approx(dense.r_squared, rel=1e-10)
    if fit.absorbed:
        assert found["within_r_squared"] == pytest.approx(dense.within_r_squared, rel=1e-10)
    assert each["row"].to_list() == dense.table["row"].to_list()
    assert_allclose(each["resid"], dense.resid, atol=1e-9)
    fitted = dense.table["y"].to_numpy() - dense.resid
    assert_allclose(each["fitted"], fitted, atol=1e-9)
    assert_allclose(fit.predict(dense.table)["fit"], fitted, atol=1e-9)

    bh.save(fit, tmp_path / "m.json")
    loaded = bh.load(tmp_path / "m.json")
    assert str(loaded) == str(fit)
    assert loaded.predict(table).equals(fit.predict(table))
    return loaded


@pytest.mark.parametrize(("seed", "case"), list(enumerate([*product(twin.SHAPES, ABSORBED)] * 2)))
def test_absorbed_effects(seed, case, monkeypatch, tmp_path):
    shape, absorbed = case
    fit, dense, table = both(seed, shape, absorbed, monkeypatch)
    loaded = agree(fit, dense, table, tmp_path)
    assert len(absorbed) > 2 or dense.df == dense.exact_df

    effects = bh.fixed_effects(fit).tidy()
    assert effects.equals(bh.fixed_effects(loaded).tidy())
    total = dense.table.select("a", "b").to_numpy() @ dense.coef
    for factor in absorbed:
        levels = dense.table.select(pl.concat_str(factor.split("^"), separator="^")).to_series()
        known = dict(effects.filter(factor=factor).select("level", "estimate").rows())
        assert known.keys() == {*levels}
        total += [known[level] for level in levels]
    assert_allclose(total + dense.resid, dense.table["y"], atol=1e-8)


@pytest.mark.parametrize(("seed", "case"), list(enumerate(product(twin.SHAPES, ABSORBED[1:]))))
def test_a_new_combination_of_levels_has_a_prediction_only_if_the_rows_determine_it(seed, case):
    shape, absorbed = case
    table = twin.without_singletons(twin.panel(seed, shape).drop_nulls(), absorbed)
    new = table.with_columns(pl.col("firm", "year").shuffle(seed), pl.col("person").reverse())
    new = new.filter(
        pl.struct("region", "year").is_in(table["region", "year"].to_struct().implode())
    )
    every = pl.concat([table, new])
    x = np.hstack([every["a", "b"].to_numpy(), *twin.absorbed_indicators(every, absorbed)])
    old, x = x[: len(table)], x[len(table) :]
    inverse = np.linalg.pinv(old, rcond=1e-11)
    known = np.linalg.norm(x - x @ inverse @ old, axis=1) < 1e-6
    wanted = np.where(known, x @ inverse @ table["y"].to_numpy(), np.nan)
    fit = bh.lm(f"y ~ a + b | {' + '.join(absorbed)}", table)
    assert_allclose(fit.predict(new)["fit"], wanted, atol=1e-7)


INSTRUMENTS = [
    (("d1",), ("z1",)),
    (("d1",), ("z1", "z2", "z3")),
    (("d1", "d2"), ("z1", "z2")),
    (("d1", "d2"), ("z1", "z2", "z3")),
]


@pytest.mark.parametrize(
    ("seed", "case"), list(enumerate([*product([(), *ABSORBED[::3]], INSTRUMENTS)] * 3))
)
def test_instruments(seed, case, monkeypatch, tmp_path):
    absorbed, (d, z) = case
    errors = [*ERRORS[:-1], ERRORS[0]]
    fit, dense, table = both(seed, twin.SHAPES[seed % 5], absorbed, monkeypatch, d, z, errors)
    for each in (fit, agree(fit, dense, table, tmp_path)):
        tests = each.instruments.tests
        assert_allclose(bh.first_stage(each).tidy()["statistic"], dense.first_stage, rtol=1e-7)
        assert_allclose([t.statistic for t in tests.conditional.values()], dense.conditional, 1e-7)
        assert tests.endogeneity.statistic == pytest.approx(dense.endogeneity, rel=1e-7)
        wanted = dense.overidentification if len(z) > len(d) else np.nan
        assert_allclose(tests.overidentification.statistic, wanted, rtol=1e-7)
