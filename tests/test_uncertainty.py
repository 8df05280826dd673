"""The delta method, the bootstrap, and the ways to name a coefficient."""

from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import stats
from scipy.optimize import linprog

import betahat as bh
from betahat.numerics import parallel
from betahat.numerics.resampling import batch_size, draw_counts


def test_an_interactions_parts_may_come_in_any_order(cars):
    cars = cars.with_columns(
        at=pl.when(pl.col("am") == 1).then(pl.lit("9:30")).otherwise(pl.lit("10:00"))
    )
    fit = bh.lm("mpg ~ at * log(hp) * wt", cars)
    own = fit.tidy()[-1]
    for text in "wt:log(hp):at9:30", "log( hp ) : at9:30 : wt", "`wt:at9:30:log(hp)`":
        assert bh.hypothesis(fit, f"{text} = 0").tidy()["p_value"][0] == pytest.approx(
            own["p_value"][0]
        )
        assert_allclose(bh.delta_method(fit, text).tidy()[:, 1:], own[:, 1:])
        assert bh.bootstrap(fit, text, draws=2).tidy()["estimate"][0] == own["estimate"][0]
    assert_frame_equal(*(bh.hypothesis(fit, term).tidy() for term in ("wt:at", "at:wt")))


@pytest.mark.parametrize("fitter", [bh.lad, bh.lm_mle, lambda f, d: bh.lm(f, d, cluster="carb")])
def test_the_delta_method_of_a_coefficient_is_its_row_of_tidy(cars, fitter):
    fit = fitter("mpg ~ log(wt) + factor(cyl)", cars)
    assert_frame_equal(bh.delta_method(fit, list(fit.coef), level=0.9).tidy(), fit.tidy(0.9))


def test_the_delta_method_of_a_likelihood(cars):
    y = cars["mpg"].to_numpy()
    own = bh.mle(lambda mu, sigma: -stats.norm.logpdf(y, mu, sigma).sum(), {"mu": 20, "sigma": 5})
    ratio = y.std() / y.mean()
    for fit, mean in (own, "mu"), (bh.lm_mle("mpg ~ 1", cars), "(Intercept)"):
        error = bh.delta_method(fit, f"sigma / {mean}").tidy()["std_error"][0]
        assert error == pytest.approx(ratio * np.sqrt((0.5 + ratio**2) / 32), rel=1e-5)


def test_the_delta_method_keeps_its_digits_beside_a_timestamp(cars):
    far = bh.lm("mpg ~ t", cars.with_columns(t=pl.col("cyl") + 1.7e9))
    got = bh.delta_method(far, "(Intercept) + 1.7e9 * t").tidy()
    assert_allclose(got["std_error"], bh.lm("mpg ~ cyl", cars).tidy()["std_error"][0], rtol=1e-6)


@pytest.mark.parametrize("ask", [bh.delta_method, bh.bootstrap])
def test_an_expression_with_no_clear_value_is_refused(cars, ask):
    fit = bh.lm("mpg ~ hp + log(hp) + I(2 * hp) + wt", cars)
    for text, message in {
        "log(hp) / wt": "backticks",
        "`I(2 * hp)`": "aliased",
        "log(wt)": "no finite value",
        "hpp": "Did you mean 'hp'",
        500: "as text",
    }.items():
        with pytest.raises(bh.BetahatError, match=message):
            ask(fit, text)


PIECES = [*"+-*/:()^<` 012.,", "wt", "wt:hp", "exp(", "factor(cyl)6", "(Intercept)", "1e308"]


@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_any_text_as_an_expression_gives_a_number_or_our_error(cars, text):
    with suppress(bh.BetahatError):
        table = bh.delta_method(bh.lm("mpg ~ factor(cyl) + hp * wt", cars), text).tidy()
        assert np.isfinite(table["estimate"][0])


@pytest.mark.parametrize("units", [3, 2048, 5000])
def test_draws_are_multinomial(units):
    counts = np.concatenate([draw_counts(7, batch, units) for batch in range(10)]).astype(int)
    assert (counts.sum(axis=1) == units).all()
    assert stats.chisquare(counts.sum(axis=0)).pvalue > 1e-3
    # Every stretch of units gets a binomial share, and not a fixed one.
    part = units * 2048 // 5000
    spread = counts[:, :part].sum(axis=1).var() / (part * (1 - part / units))
    assert spread == pytest.approx(1, abs=0.2)


def drawn_rows(seed, groups):
    """The rows of each draw of the first batch. `groups` has each row's unit."""
    counts = draw_counts(seed, 0, groups.max() + 1)
    return [np.repeat(np.arange(len(groups)), each[groups]) for each in counts]


@pytest.mark.parametrize(
    ("columns", "levels", "clusters"),
    [
        (2, 2, 0),
        (2, 2, 6),
        (2, 2, 150),
        (45, 2, 0),
        (45, 2, 50),
        (2, 15, 0),
        (2, 50, 0),
        (200, 2, 300),
    ],
)
def test_each_draw_is_the_fit_to_its_rows(columns, levels, clusters):
    rng, n = np.random.default_rng(columns + levels + clusters), 3000
    x, g, w = rng.normal(size=(n, columns)), rng.integers(levels, size=n), rng.uniform(0.1, 9, n)
    units = np.arange(n) % (clusters or n)
    data = {f"x{j}": x[:, j] for j in range(columns)} | {"g": g, "y": x[:, 0] + rng.normal(size=n)}
    options = {"cluster": units, "vcov": "CR1"} if clusters else {}
    fit = bh.lm("y ~ . - g + factor(g)", data, weights=w, **options)
    z = np.column_stack([np.ones(n), x, g[:, None] == np.arange(1, levels)]) * w[:, None] ** 0.5
    wanted = [np.linalg.lstsq(z[r], (data["y"] * w**0.5)[r])[0] for r in drawn_rows(5, units)[:4]]
    assert_allclose(bh.bootstrap(fit, draws=4, seed=5).draws, wanted, atol=1e-11)


@pytest.mark.parametrize("quantile", [0.5, 0.83])
def test_each_draw_of_a_quantile_has_the_least_loss(cars, quantile):
    found = bh.bootstrap(bh.lad("mpg ~ wt + hp", cars, quantile=quantile), draws=20).draws
    x, y = bh.model_matrix("mpg ~ wt + hp", cars).to_numpy(), cars["mpg"].to_numpy()
    for rows, b in zip(drawn_rows(0, np.arange(32)), found.to_numpy()):
        best = linprog(-y[rows], A_eq=x[rows].T, b_eq=[0] * 3, bounds=(quantile - 1, quantile))
        residuals = y[rows] - x[rows] @ b
        assert residuals @ (quantile - (residuals < 0)) == pytest.approx(-best.fun)


@pytest.mark.parametrize("fitter", [bh.lm, bh.lad])
def test_a_draw_without_a_level_is_left_out_for_what_needs_that_level(fitter):
    rng = np.random.default_rng(1)
    g, x = np.array([*"abb", *"c" * 30, "d"]), rng.normal(size=34)
    fit = fitter("y ~ g + x + I(2 * x)", {"g": g, "x": x, "y": x + rng.normal(size=34)})
    result = bh.bootstrap(fit, draws=batch_size(34))
    has = {k: np.array([k in g[rows] for rows in drawn_rows(0, np.arange(34))]) for k in "abd"}
    wanted = [has["a"], has["a"] & has["b"], has["a"], has["a"] & has["d"], [1] * 64, [0] * 64]
    assert (wanted == result.draws.select(pl.all().is_not_null()).to_numpy().T).all()
    assert f"{sum(~has['a'])} for (Intercept)" in result.notes[0]
    assert result.tidy().row(5)[1:] == (None,) * 4


def test_a_draw_without_a_far_row_is_still_exact():
    rng = np.random.default_rng(2)
    x, y = np.append(1e8, rng.normal(size=39)), rng.normal(size=40)
    wanted = [np.polyfit(x[rows], y[rows], 1)[0] for rows in drawn_rows(0, np.arange(40))]
    assert_allclose(bh.bootstrap(bh.lm(x=x, y=y), draws=64).draws[:, 1], wanted, rtol=1e-5)


def test_the_table_summarises_the_draws(cars):
    fit = bh.lm("mpg ~ wt + qsec", cars)
    each, result = bh.bootstrap(fit).draws, bh.bootstrap(fit, "log(qsec - 0.6) / wt", level=0.8)
    values = ((each["qsec"] - 0.6).log() / each["wt"]).drop_nans().to_numpy()
    assert_allclose(
        result.tidy().row(0)[2:], [values.std(ddof=1), *np.quantile(values, [0.1, 0.9])]
    )
    assert f"{2000 - len(values)} for log" in result.notes[0]


def test_the_result_depends_on_the_seed_alone(monkeypatch):
    rng = np.random.default_rng(0)
    data = pl.DataFrame(rng.normal(size=(9000, 3)), list("xzy")).with_columns(
        g=np.arange(9000) % 3000
    )
    for cluster in None, "g":
        first = bh.bootstrap(fit := bh.lm("y ~ x + z", data, cluster=cluster), draws=300, seed=4)
        with monkeypatch.context() as patch:
            patch.setattr(parallel, "THREADS", 5)
            assert bh.bootstrap(fit, draws=300, seed=4).draws.equals(first.draws)
        assert not bh.bootstrap(fit, draws=300, seed=5).draws.equals(first.draws)
        stream = data.lazy().with_columns(g=pl.format("firm {}", -pl.col("g")))
        other = bh.bootstrap(bh.lm("y ~ x + z", stream, cluster=cluster), draws=100, seed=4)
        assert_frame_equal(other.draws, first.draws[:100], rel_tol=1e-9)


def test_intervals_cover_with_unequal_variances():
    covered = 0
    for seed in range(1000):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=200)
        fit = bh.lm(x=x, y=x + np.exp(x / 2) * rng.normal(size=200))
        low, high = bh.bootstrap(fit, draws=500, seed=seed).tidy().row(1)[3:]
        covered += low < 1 < high
    assert 930 <= covered <= 970


def test_what_cannot_be_resampled_is_refused(cars):
    fit = bh.lm("mpg ~ wt", cars)
    for message, ask in {
        "HAC": lambda: bh.bootstrap(bh.lm("mpg ~ wt", cars, vcov="HAC")),
        "one column": lambda: bh.bootstrap(bh.lm("mpg ~ wt", cars, cluster=["cyl", "gear"])),
        "ridge": lambda: bh.bootstrap(bh.ridge("mpg ~ wt + hp", cars)),
        "draws must be": lambda: bh.bootstrap(fit, draws=1),
        "seed must be": lambda: bh.bootstrap(fit, seed=0.5),
        "memory": lambda: bh.bootstrap(fit, draws=10**13),
    }.items():
        with pytest.raises(bh.BetahatError, match=message):
            ask()
