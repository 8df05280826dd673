"""The sentences' numbers are checked against NumPy's least squares on designs built here."""

import datetime
import math

import numpy as np
import polars as pl
import pytest
from scipy import stats

import betahat as bh


def solved(y, *columns, weights=None):
    """Coefficients, and a function that gives a contrast with its 95% limits."""
    root = np.ones(len(y)) if weights is None else np.sqrt(np.asarray(weights))
    x = np.column_stack([np.ones(len(y)), *columns]) * root[:, None]
    b, (rss,), *_ = np.linalg.lstsq(x, np.asarray(y) * root)
    df = len(y) - len(b)
    vcov = rss / df * np.linalg.inv(x.T @ x)

    def contrast(*c):
        half = stats.t.ppf(0.975, df) * math.sqrt(c @ vcov @ c)
        return c @ b + np.array([0, -half, half])

    return b, contrast


def said(fit, start):
    """The one sentence that starts so, and its numbers."""
    (row,) = bh.explain(fit).tidy().filter(pl.col("sentence").str.starts_with(start)).rows()
    return row[1], row[3:]


def text(fit):
    return " ".join(bh.explain(fit).sentences)


def test_a_simple_fit_reads_as_in_the_worked_example(cars):
    words = text(bh.lm("mpg ~ wt", cars))
    for expected in [
        "Predicted mpg = 37.29 − 5.344 × wt",
        "Where wt is 1 higher, the average mpg is 5.34 lower (95% interval: 4.2 to 6.49 lower).",
        "where wt is 0: 37.3 (95% interval: 33.5 to 41.1). The data do not reach",
        "75.3% of the variation in mpg",
        "better than predicting the mean",
        "differs from the fit by 3.05",
        "They do not show that changing a predictor would change mpg",
        "No clear problem was found in the checks of",
    ]:
        assert expected in words
    assert "other predictors" not in words
    assert "Linearity (caution): A curve" in text(bh.lm("mpg ~ cyl + hp + wt", cars))


def test_the_example_has_the_range_for_one_row(cars):
    b, contrast = solved(cars["mpg"], cars["wt"])
    mid, _, high = contrast(1, 3.4)
    s = np.sqrt(((cars["mpg"] - b[0] - b[1] * cars["wt"]) ** 2).sum() / 30)
    half = np.hypot(high - mid, stats.t.ppf(0.975, 30) * s)
    assert said(bh.lm("mpg ~ wt", cars), "Where wt is 3.4,")[1] == pytest.approx(
        (mid, mid - half, mid + half)
    )


def test_a_large_p_value_is_never_no_effect(cars):
    words = text(bh.lm("qsec ~ drat", cars))
    assert "the direction is uncertain" in words and "leaves the question open" in words
    assert "no effect" not in words and "fits better" not in words


def test_a_factor_is_read_against_its_reference_with_weights(homes):
    fit = bh.lm("price ~ size + relevel(factor(district), ref='south')", homes, weights="w")
    dummies = [homes["district"] == level for level in ("east", "North", "West")]
    _, contrast = solved(homes["price"], homes["size"], *dummies, weights=homes["w"])
    assert said(fit, "Where district is North rather than south")[1] == pytest.approx(
        contrast(0, 0, 0, 1, 0)
    )
    assert "holds the other predictors fixed" in text(fit) and "weighted variation" in text(fit)


@pytest.mark.parametrize("y", ["log(price)", "log10(price)", "log(price, base=3)"])
@pytest.mark.parametrize("x", ["log(size)", "log2(size)", "log(size, 5)"])
def test_logs_of_any_base_give_the_same_percentages(homes, y, x):
    fit = bh.lm(f"{y} ~ {x} + age", homes)
    _, contrast = solved(homes["price"].log(), homes["size"].log(), homes["age"])
    assert said(fit, "Where size is 1% higher")[1] == pytest.approx(
        100 * (1.01 ** contrast(0, 1, 0) - 1)
    )
    sentence, numbers = said(fit, "Where age is 1 higher")
    assert numbers == pytest.approx(100 * np.expm1(contrast(0, 0, 1)))
    assert f"the typical price is {-numbers[0]:.3g}% lower" in sentence
    assert said(fit, "The intercept")[1] == pytest.approx(np.exp(contrast(1, 0, 0)))
    assert "where size is 1 and age is 0" in text(fit)


def test_scale_on_either_side_is_undone(cars):
    fit, (_, contrast) = bh.lm("scale(mpg) ~ scale(wt)", cars), solved(cars["mpg"], cars["wt"])
    start = "Where wt is 0.978 higher (one standard deviation), the average mpg"
    assert said(fit, start)[1] == pytest.approx(contrast(0, cars["wt"].std()))
    sentence, numbers = said(fit, "The intercept, 0,")
    assert numbers[0] == pytest.approx(cars["mpg"].mean()) and "means little" not in sentence


@pytest.mark.parametrize("curve", ["hp + I(hp^2)", "poly(hp, 2)", "poly(hp, 2, raw=TRUE)"])
def test_a_polynomial_is_read_between_values(cars, curve):
    fit, (_, contrast) = (
        bh.lm(f"mpg ~ {curve}", cars),
        solved(cars["mpg"], cars["hp"], cars["hp"] ** 2),
    )
    assert said(fit, "Where hp is 240 rather than 120")[1] == pytest.approx(
        contrast(0, 120, 240**2 - 120**2)
    )
    assert "hp is 1 higher" not in text(fit)
    assert ("where hp is 0:" in text(fit)) == (curve != "poly(hp, 2)")


@pytest.mark.parametrize("right", ["ns(hp, 3)", "sqrt(hp)", "hp + offset(log(hp))"])
def test_other_curves_agree_with_predictions(cars, right):
    fit = bh.lm(f"mpg ~ {right}", cars)
    low, high = fit.predict({"hp": [70, 120]})["fit"]
    assert said(fit, "Where hp is 120 rather than 70")[1][0] == pytest.approx(high - low)


def test_no_main_effect_is_read_alone(cars):
    fit = bh.lm("mpg ~ wt * hp", cars)
    _, contrast = solved(cars["mpg"], cars["wt"], cars["hp"], cars["wt"] * cars["hp"])
    assert said(fit, "With hp at 240: where wt is 1")[1] == pytest.approx(contrast(0, 1, 0, 240))
    assert said(fit, "With wt at 1.9: where hp is 1")[1] == pytest.approx(contrast(0, 0, 1, 1.9))
    assert "Where wt is 1 higher" not in text(fit)
    fit = bh.lm("mpg ~ wt * factor(cyl)", cars)
    six = cars.filter(cyl=6)
    assert said(fit, "With cyl at 6: where wt")[1][0] == pytest.approx(
        np.polyfit(six["wt"], six["mpg"], 1)[0]
    )


def test_dates_and_awkward_units_take_a_step_that_suits_them(cars):
    days = np.arange(32) * 100
    dates = [datetime.date(2001, 1, 1) + datetime.timedelta(int(d)) for d in days]
    data = cars.with_columns(day=pl.Series(dates), grams=pl.col("wt") * 453_592)
    fit, (_, contrast) = bh.lm("mpg ~ day + grams", data), solved(cars["mpg"], days, data["grams"])
    assert said(fit, "Where day is a year later")[1] == pytest.approx(contrast(0, 365.25, 0))
    assert said(fit, "Where grams is 10,000 higher")[1] == pytest.approx(contrast(0, 0, 1e4))


def test_robust_intervals_and_the_level_are_the_fits_own(homes):
    fit = bh.lm("price ~ size", homes, cluster="agent")
    row = bh.explain(fit, 0.9).tidy().filter(term="size").row(0)
    assert row[3:] == pytest.approx(fit.tidy(0.9)["estimate", "conf_low", "conf_high"].row(1))
    assert "90% interval" in row[1] and "clustered (CR2)" in text(fit)


def test_no_intercept_and_offsets():
    words = text(bh.lm("y ~ 0 + x", {"x": [1, 2, 3], "y": [3, 2, 1]}))
    assert "51% of the variation in y about zero" in words and "There is no intercept" in words
    words = text(
        bh.lm("y ~ x + offset(z)", {"x": [1, 2, 3, 4], "z": [0, 1, 0, 2], "y": [1, 3, 4, 9]})
    )
    assert "variation in y less offset(z)" in words and "offset(z) is added as it is" in words


def test_aliased_terms_and_empty_cells_get_no_number(cars):
    words = text(bh.lm("mpg ~ wt + hp + twice", cars.with_columns(twice=2 * pl.col("wt"))))
    assert "There is no coefficient for twice" in words
    assert words.count("includes the part of an aliased term") == 1
    fit = bh.lm("mpg ~ factor(cyl) * factor(gear)", cars)  # no car has 8 cylinders and 4 gears
    assert said(fit, "With gear at 4: where cyl is 8")[1] == (None,) * 3
    means = dict(cars.filter(gear=5).group_by("cyl").agg(pl.col("mpg").mean()).rows())
    assert said(fit, "With gear at 5: where cyl is 8")[1][0] == pytest.approx(means[8] - means[4])
    assert "only sets" in text(bh.lm("mpg ~ k", cars.with_columns(k=3)))
    assert "only sets" in text(bh.lm("mpg ~ wt + log(wt)", cars))


def test_a_perfect_fit_has_no_intervals_or_tests():
    words = text(bh.lm("y ~ x", {"x": [1, 4], "y": [3, 6]}))
    assert "Predicted y = 2 + 1 × x" in words and "every row exactly" in words
    assert "interval" not in words and "chance" not in words
    assert "95%" not in text(
        bh.lm("y ~ x * g", {"x": [1, 2, 4] * 2, "g": [*"aaabbb"], "y": [1, 2, 4, 3, 6, 12]})
    )
    assert "the average y is the same" in text(bh.lm("y ~ x", {"x": [1, 2, 4], "y": [5, 5, 5]}))


def test_other_kinds_of_fit(cars):
    lasso = bh.lasso("mpg ~ cyl + hp + wt + qsec", cars, lambdas=[1.0], folds=None)
    assert said(lasso, "Where wt is 1")[1] == (pytest.approx(lasso.coef["wt"]), None, None)
    assert "The penalty leaves out qsec" in text(lasso)
    assert "no lambda is chosen" in text(bh.lasso("mpg ~ wt + hp", cars, folds=None))
    assert "the median mpg is 4.54 lower" in text(bh.lad("mpg ~ wt", cars))
    assert "the 0.9 quantile of mpg" in text(bh.lad("mpg ~ wt", cars, quantile=0.9))
    half = 1.959964 * 0.54135
    expected = -5.34447 + np.array([0, -half, half])
    assert said(bh.lm_mle("mpg ~ wt", cars), "Where wt is 1")[1] == pytest.approx(expected, 1e-5)
    own = bh.mle(lambda m: (m - 3) ** 2 / 2, {"m": 0})
    assert "m is estimated at 3 (95% interval: 1.04 to 4.96)" in text(own)
    with pytest.raises(bh.BetahatError, match="a fitted model"):
        bh.explain(cars)


def test_saved_and_streamed_fits_say_the_same(homes, tmp_path):
    fit = bh.lm("price ~ size * district", homes)
    assert text(bh.lm("price ~ size * district", homes.lazy())) == text(fit)
    bh.save(fit, tmp_path / "m.json")
    loaded, start = bh.load(tmp_path / "m.json"), "With district at West: where size"
    assert said(loaded, start) == said(fit, start)
    assert "were not checked" in text(loaded)


def test_no_backtick_is_said(cars):
    data = cars.rename({"mpg": "m pg", "wt": "w t", "hp": "h p", "cyl": "c yl", "qsec": "q s"})
    data = data.with_columns(pl.format("v{}", "c yl").alias("c yl"))
    formula = "sqrt(`m pg`) ~ 0 + `c yl` + poly(`h p`, 2) + log(`w t`) + offset(log(`q s`))"
    table = bh.explain(bh.lm(formula, data, weights="q s")).tidy()
    words = " ".join(table.filter(pl.col("topic") != "checks")["sentence"])  # which quote code
    assert "`" not in words and "c yl v6" in words and "log(w t)" in words
