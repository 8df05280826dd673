import numpy as np
import polars as pl
import pytest
from pytest import approx

import betahat as bh


def test_worked_example(cars):
    fit = bh.lm_mle("mpg ~ wt", cars)
    assert fit.coef == approx({"(Intercept)": 37.28513, "wt": -5.34447, "sigma": 2.94916}, abs=1e-5)
    assert fit.tidy()["std_error"].to_list() == approx([1.81800, 0.54135, 0.36864], abs=1e-5)
    assert fit.glance().select("r_squared", "aic").row(0) == approx((0.7528328, 166.02943))
    assert fit.iterations > 1
    assert "n − k = 30" in str(fit) and "1.87763" in str(fit)


@pytest.mark.parametrize("noise", [1e-9, 1, 1e9])
@pytest.mark.parametrize(
    "formula", ["y ~ t + a + twice", "y ~ 0 + a", "y ~ 1", "y ~ a + offset(t)"]
)
def test_agrees_with_least_squares_on_hard_data(formula, noise):
    u, a, e = np.random.default_rng(0).normal(size=(3, 50))
    t = 1.7e9 + u
    data = {"t": t, "a": a * 1e-10, "twice": a * 2e-10, "y": 2 * (t - 1.7e9) + a + noise * e}
    fit, exact = bh.lm_mle(formula, data), bh.lm(formula, data)
    assert list(fit.coef.values())[:-1] == approx(list(exact.coef.values()), rel=1e-9, nan_ok=True)
    assert fit.sigma == approx(exact.glance()["rmse"][0], rel=1e-9, abs=0)
    assert fit.glance()["log_lik"][0] == approx(exact.glance()["log_lik"][0])
    for word in ("Aliased", "perfect"):
        assert (word in str(fit)) == (word in str(exact))


@pytest.mark.parametrize("y", [[3, 5, 7], [4, 4, 4]])
def test_a_perfect_fit_has_no_maximum(y):
    fit = bh.lm_mle("y ~ x", {"x": [1, 2, 3], "y": y})
    assert fit.coef["sigma"] == 0 and fit.coef["x"] == approx(y[1] - y[0])
    assert fit.tidy(interval="profile")["conf_low"].null_count() == 3
    assert fit.glance()["log_lik"][0] is None and "no maximum" in str(fit)
    assert fit.glance()["r_squared"][0] == (None if y[0] == y[1] else 1)


def test_a_predictor_may_be_named_sigma(cars):
    fit = bh.lm_mle("mpg ~ sigma", cars.rename({"wt": "sigma"}))
    assert list(fit.coef) == ["(Intercept)", "sigma", "(sigma)"]


def test_likelihood_ratio(cars):
    small, big = bh.lm_mle("mpg ~ wt", cars), bh.lm_mle("mpg ~ wt + hp", cars)
    statistic = 32 * np.log(278.3219375 / 195.0477547)  # R's residual sums of squares
    assert bh.anova(big, small).tidy()["statistic"].to_list() == [None, approx(statistic)]
    with pytest.raises(bh.BetahatError, match="not nested"):
        bh.anova(bh.lm_mle("mpg ~ qsec", cars), big)
    with pytest.raises(bh.BetahatError, match="different responses"):
        bh.anova(bh.lm_mle("disp ~ wt", cars), big)


def test_streams_and_saves(cars, tmp_path):
    fit = bh.lm_mle("mpg ~ wt + factor(cyl)", cars.lazy())
    assert fit.coef == approx(bh.lm_mle("mpg ~ wt + factor(cyl)", cars).coef)
    bh.save(fit, tmp_path / "fit.json")
    loaded = bh.load(tmp_path / "fit.json")
    assert str(loaded) == str(fit) and loaded.glance().equals(fit.glance())
    assert loaded.tidy(interval="profile").equals(fit.tidy(interval="profile"))
    new = pl.DataFrame({"wt": [3.0], "cyl": [6]})
    assert loaded.predict(new, interval="prediction").equals(
        fit.predict(new, interval="prediction")
    )


def test_vcov_is_in_the_order_of_coef(cars):
    fit = bh.lm_mle("mpg ~ wt + I(2 * wt)", cars)
    errors = [1.81800, 0.54135, np.nan, 0.36864]
    assert np.sqrt(fit.vcov.diagonal()) == approx(errors, abs=1e-5, nan_ok=True)
    assert fit.vcov[-1] == approx([0, 0, np.nan, 0.36864**2], abs=1e-5, nan_ok=True)
