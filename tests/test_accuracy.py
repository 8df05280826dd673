"""Hard numbers: units, offsets, collinearity and storage types, against exact arithmetic."""

from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import betahat as bh


def exact_fit(x, y):
    """Coefficients (NaN where aliased), the residual sum and the total sum, in fractions."""
    z = np.array([[Fraction(v) for v in row] for row in np.column_stack([np.ones(len(y)), x, y])])
    gram, kept, total = z.T @ z, [], None
    for j in range(len(gram) - 1):
        if gram[j, j]:
            kept.append(j)
            pivot = gram[j] / gram[j, j]
            gram -= np.outer(gram[:, j], pivot)
            gram[j] = pivot
        total = gram[-1, -1] if total is None else total
    estimates = np.full(len(gram) - 1, np.nan)
    estimates[kept] = gram[kept, -1]
    return estimates, float(gram[-1, -1]), float(total)


@given(st.integers(0, 10**6), st.integers(2, 40), st.integers(1, 9))
def test_dependent_whole_number_columns_match_exact_arithmetic(seed, n, p):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, rng.choice([2, 3, 1000], p), (n, p)).astype(float)
    for j in np.flatnonzero(rng.random(p) < 0.3):
        x[:, j] = x[:, :j] @ rng.integers(-3, 4, j) + rng.integers(5)
    y = rng.normal(size=n) + x @ rng.normal(size=p)
    estimates, rss, total = exact_fit(x, y)
    fit = bh.lm(x=x, y=y)
    assert_allclose(list(fit.coef.values()), estimates, rtol=1e-10, atol=1e-13)
    assert_allclose(
        [fit.solution.rss, fit.solution.explained], [rss, total - rss], rtol=1e-9, atol=1e-20
    )


@pytest.mark.parametrize("closeness", [1e-3, 1e-5, 1e-7])
def test_large_ill_conditioned_fits_are_as_accurate_as_qr(closeness):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(6000, 1)) + closeness * rng.normal(size=(6000, 3))
    y = x @ [1, 2, 3] + 1e-7 * rng.normal(size=6000) + 5
    estimates, rss, _ = exact_fit(x, y)
    fit = bh.lm(x=x, y=y)
    assert_allclose(list(fit.coef.values()), estimates, rtol=1e-14 / closeness)
    assert fit.solution.rss == pytest.approx(rss, rel=1e-8)


@pytest.mark.parametrize("vcov", ["classical", "HC3", "HAC"])
@pytest.mark.parametrize(("scale", "shift"), [(1e10, 0), (1e-10, 0), (1e14, 0), (1, 1.7e9)])
def test_units_and_offsets_change_only_what_they_must(cars, scale, shift, vcov):
    plain = cars.with_columns(t=pl.col("hp") / 64)  # exact, also after the shift
    moved = plain.with_columns(t=pl.col("t") * scale + shift)
    a, b = (bh.lm("mpg ~ t + wt", data, vcov=vcov) for data in (plain, moved))
    assert_allclose(b.tidy()[1, 1:3].row(0), np.array(a.tidy()[1, 1:3].row(0)) / scale, rtol=1e-12)
    assert_allclose(b.tidy()[1:, 3:5], a.tidy()[1:, 3:5], rtol=1e-11)
    assert_allclose(b.augment(), a.augment(), rtol=1e-10)
    limits = [f.predict(d, interval="confidence")[:, :3] for f, d in ((a, plain), (b, moved))]
    assert_allclose(*limits, rtol=1e-11)
    for ask in (bh.vif, lambda fit: bh.anova(fit, type=2), bh.check):
        numbers = [ask(fit).tidy().select(pl.selectors.float()) for fit in (a, b)]
        assert_allclose(*numbers, rtol=1e-9)


@pytest.mark.parametrize(("n", "mean"), [(50, 0), (100, 5), (100, 170), (20_000, 0)])
@pytest.mark.parametrize(
    "stored",
    [lambda v: v, lambda v: v.astype(np.float32), np.vectorize(lambda v: float(f"{v:.10g}"))],
    ids=["double", "single", "ten digits"],
)
def test_a_sum_of_two_columns_is_aliased_however_it_was_stored(n, mean, stored):
    a, b, y = np.random.default_rng(2).normal(mean, size=(3, n))
    data = {"a": stored(a), "b": stored(b), "c": stored(a + b), "y": y}
    fit = bh.lm("y ~ a + b + c", data)
    assert np.isnan(fit.coef["c"])
    assert "c is collinear with a and b" in fit.notes[0]
    assert fit.coef["a"] == pytest.approx(bh.lm("y ~ a + b", data).coef["a"], rel=1e-11)


def test_single_precision_is_remembered_through_the_formula():
    a, b, y = np.random.default_rng(6).normal(size=(3, 60)).astype(np.float32)
    data = {"a": a, "b": b, "c": a + b, "y": y}
    assert np.isnan(bh.lm("y ~ scale(a) + scale(b) + scale(c)", data).coef["scale(c)"])
    assert np.isnan(bh.lm("y ~ a + b + c + I(a^2) + b:c", data).coef["c"])
    assert "perfect" in bh.lm("c ~ a + b", data).notes[0]


def test_a_function_of_a_single_precision_column_has_its_rounding():
    gdp, people, y = np.random.default_rng(6).lognormal(size=(3, 60)).astype(np.float32)
    data = {"gdp": gdp, "people": people, "each": gdp / people, "y": y}
    assert np.isnan(bh.lm("y ~ log(gdp) + log(people) + log(each)", data).coef["log(each)"])
    person, year = np.divmod(np.arange(60), 6)
    data = {"person": person, "year": year, "age": np.float32(30 + year + person / 7), "y": y}
    assert np.isnan(bh.lm("y ~ I(age / 10) | person + year", data).coef["I(age/10)"])


def test_a_term_of_which_absorbed_effects_leave_almost_nothing_has_a_note():
    noise, y = np.random.default_rng(6).normal(size=(2, 60))
    person = np.arange(60) // 6
    fit = bh.lm("y ~ x | person", {"person": person, "x": person + 1e-7 * noise, "y": y})
    assert "Very nearly collinear with the effects and earlier terms: x" in fit.notes[0]


def test_a_timestamp_keeps_its_interactions(cars):
    plain = cars.with_columns(t=pl.col("hp") / 64)
    fits = [
        bh.lm("mpg ~ t * factor(cyl)", d) for d in (plain, plain.with_columns(pl.col("t") + 1.7e9))
    ]
    assert_allclose(*(fit.tidy()[4:, 1:3] for fit in fits), rtol=1e-5)


def test_a_nearly_dependent_column_is_kept_with_a_note():
    a, b, y = np.random.default_rng(3).normal(size=(3, 50))
    fit = bh.lm("y ~ a + c", {"a": a, "c": a + 1e-8 * b, "y": y})
    assert np.isfinite(fit.coef["c"])
    assert "Very nearly collinear" in fit.notes[0]


def test_single_precision_and_integers_are_computed_in_doubles():
    rng = np.random.default_rng(4)
    x, y = (1000 + rng.normal(size=(2, 1_000_000))).astype(np.float32)
    dx, dy = x - x.mean(dtype=float), y - y.mean(dtype=float)
    slope = bh.lm("y ~ x", pl.DataFrame({"x": x, "y": y})).coef["x"]
    assert slope == pytest.approx(dx @ dy / (dx @ dx), rel=1e-10)
    whole = pl.DataFrame({"a": [90_000, 2], "b": [80_000, 3]}).cast(pl.Int32)
    assert bh.model_matrix("~ 0 + I(a^5) + a:b", whole).row(0) == (90_000.0**5, 7.2e9)


def test_powers_of_a_single_precision_year_are_not_aliased():
    year = np.tile(np.arange(2000, 2024, dtype=np.float32), 2)
    data = {"year": year, "y": np.random.default_rng(5).normal(size=48)}
    assert np.isfinite(list(bh.lm("y ~ poly(year, 3, raw = TRUE)", data).coef.values())).all()


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_sizes_whose_squares_do_not_exist_are_refused(cars, size):
    with pytest.raises(bh.BetahatError, match="values of wt are too large or too small"):
        bh.lm("mpg ~ wt", cars.with_columns(pl.col("wt") * size))


def test_leverage_keeps_its_digits_beside_a_wide_factor():
    rng, n = np.random.default_rng(0), 120
    plain = pl.DataFrame({"m": np.arange(n) % 12, "b": rng.choice(["u", "v"], n)}).with_columns(
        t=rng.integers(3600, size=n), y=rng.normal(size=n)
    )
    a, b = (
        bh.lm("y ~ factor(m) + b * t", data, vcov="HC3")
        for data in (plain, plain.with_columns(pl.col("t") + 1.7e9))
    )
    assert_allclose(b.augment()["hat"], a.augment()["hat"], rtol=1e-8)
    assert b.tidy()["std_error"][-1] == pytest.approx(a.tidy()["std_error"][-1], rel=1e-8)


def test_a_level_of_one_row_determines_only_its_own_time():
    t, y = 1.7e9 + 30 * np.arange(21), np.random.default_rng(0).normal(size=21)
    fit = bh.lm("y ~ a * t", {"a": ["u"] * 20 + ["v"], "t": t, "y": y})
    found = fit.predict({"a": ["v", "v"], "t": t[[19, 20]]})["fit"]
    assert found.to_list() == [None, pytest.approx(y[20])]


def test_a_single_precision_sum_is_aliased_in_its_interactions_too():
    rng = np.random.default_rng(0)
    a, b, y = rng.normal(size=(3, 100)).astype(np.float32)
    data = {"a": a, "b": b, "c": a + b, "y": y, "g": rng.choice(["u", "v"], 100)}
    assert np.isnan(bh.lm("y ~ g * (a + b + c)", data).coef["gv:c"])


def test_leverage_keeps_its_digits_in_a_timestamps_interactions():
    rng = np.random.default_rng(2)
    x, y = rng.integers(-99, 99, (2, 30))
    data = {"x": x, "y": y, "b": rng.choice(["u", "v"], 30), "t": rng.integers(1000, size=30)}
    plain, moved = (
        bh.lm("y ~ x * t * b", data | {"t": data["t"] + shift}).augment()["hat"]
        for shift in (0, 1.7e9)
    )
    assert_allclose(moved, plain, atol=1e-8)


def test_a_leverage_of_one_is_found_beside_nearly_collinear_columns():
    for seed in range(100):
        x, e, y = np.random.default_rng(seed).normal(size=(3, 30))
        data = {"a": ["u"] * 15 + ["v"] * 14 + ["w"], "x": x, "x2": x + 1e-7 * e, "y": y}
        errors = bh.lm("y ~ x + x2 + a", data, vcov="HC3").tidy()["std_error"]
        assert errors.is_null().to_list() == [False] * 4 + [True]


def test_a_repaired_two_way_covariance_gives_no_test_of_its_zeroed_direction():
    rng, n = np.random.default_rng(0), 60
    data = {"x": rng.normal(size=n), "t": 2000 + 5 * rng.normal(size=n)}
    data |= {"g": rng.integers(4, size=n), "h": rng.integers(4, size=n), "y": rng.normal(size=n)}
    fit = bh.lm("y ~ x + t", data, cluster=["g", "h"])
    assert bh.hypothesis(fit, "x", "t", "(Intercept)").tidy()["statistic"][0] is None
