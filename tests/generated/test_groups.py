"""`lm_by`, against a loop over `lm`, which the other tests compare with the twin."""

import numpy as np
import polars as pl
import pytest

import betahat as bh

from .agreement import About, agree, chance, require
from .cases import generated
from .tables import pick

TOLERANCE = 1e-8
USUAL = ["classical", "classical", "classical", "HC0", "HC1", "HC2", "HC3"]


def numbers(table, name):
    return table[name].cast(pl.Float64).to_numpy()


def loop_over_lm(case, by):
    """Each group's rows, and its fit or None."""
    for key, rows in case.table.drop_nulls(by).group_by(by, maintain_order=True):
        try:
            yield key, rows, case.fit(rows)
        except bh.BetahatError:
            yield key, rows, None


def compare_groups(case, data=None):
    by = pick(case.rng, ["h"], ["b"], ["flag"], ["c", "flag"])
    loop = list(loop_over_lm(case, by))
    require(any(fit for *_, fit in loop))
    fits = bh.lm_by(case.formula.text, case.table if data is None else data, by, **case.options)
    tidy, glance = fits.tidy(0.9), fits.glance()
    assert glance.height == len(loop) and str(fits)
    interval = pick(case.rng, None, "confidence", "prediction")
    for key, rows, fit in loop:
        own = dict(zip(by, key))
        if fit is None:
            assert tidy.filter(**own)["estimate"].is_null().all() and key not in fits
            continue
        compare_tidy(tidy.filter(**own), fit)
        compare_glance(glance.filter(**own).drop(by), fit)
        if case.rng.random() < 3 / len(loop):
            compare_tidy(fits[key].tidy(0.9), fit)
            used = rows[fit.augment()["row"]]
            # Numbers from other rows, which aliasing may leave undetermined.
            moved = used.with_columns(case.table[name].sample(len(used), seed=1) for name in "xo")
            for new in used, moved:
                got = fits.predict(new, interval=interval)
                compare_predictions(got, fit.predict(new, interval=interval), fit)


def compare_tidy(got, fit):
    want = fit.tidy(0.9)
    estimates, errors = numbers(want, "estimate"), numbers(want, "std_error")
    unit, t = np.nan_to_num(errors), numbers(want, "statistic")
    agree(got, TOLERANCE, term=fit.terms, estimate=About(estimates, unit), std_error=errors)
    agree(got, TOLERANCE, statistic=About(t, 1), p_value=chance(numbers(want, "p_value")))
    agree(got, TOLERANCE, conf_low=About(numbers(want, "conf_low"), abs(estimates) + unit))


def compare_glance(got, fit):
    want = fit.glance()
    assert got.columns == want.columns and got["vcov"][0] == want["vcov"][0]
    scales = dict.fromkeys(["log_lik", "aic", "bic"], fit.nobs)
    scales |= dict.fromkeys(["r_squared", "adj_r_squared", "statistic", "p_value"], 1)
    names = want.drop("vcov").columns
    agree(got, TOLERANCE, **{n: About(numbers(want, n), scales.get(n, 0)) for n in names})


def compare_predictions(got, want, fit):
    assert got.columns == want.columns
    scale = np.nanmax(abs(want.drop("outside_range").to_numpy()), initial=fit.glance()["rmse"][0])
    agree(got, TOLERANCE, **{name: About(numbers(want, name), scale) for name in want.columns[:-1]})
    assert got["outside_range"].equals(want["outside_range"])


@generated(0.15, errors=USUAL)
def test_lm_by(case):
    compare_groups(case)


@generated(0.02, errors=["HAC", "CR1", "CR2"])
def test_lm_by_with_other_errors(case):
    compare_groups(case)


@generated(0.04, errors=USUAL, noisy=False)
def test_lm_by_of_perfect_fits(case):
    compare_groups(case)


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr("betahat.models.by_group.grouped._CHUNK_CELLS", 2**9)


@generated(0.05, errors=USUAL)
def test_lm_by_in_many_chunks(case, small_chunks):
    require(len(case.design.names) < 30 and case.table.height < 500)
    compare_groups(case, pick(case.rng, case.table, case.table.lazy()))
