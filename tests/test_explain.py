"""The sentences' numbers are checked against NumPy's least squares on designs built here."""

import datetime
import math
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

import betahat as bh
from betahat.analysis.explanation.identification import joint_p, unidentified
from betahat.analysis.explanation.sentences import Tag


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
    """The one sentence that starts so, and its numbers. `...` stands for any words."""
    pattern = "^" + ".*".join(map(pl.escape_regex, start.split("...")))
    (row,) = bh.explain(fit).tidy().filter(pl.col("sentence").str.contains(pattern)).rows()
    return row[1], row[3:]


def tagged(fit, *tags):
    return bh.explain(fit).tagged(*tags)


def text(fit):
    return " ".join(bh.explain(fit).sentences)


def test_a_simple_fit_reads_as_in_the_worked_example(cars):
    words = text(bh.lm("mpg ~ wt", cars))
    for expected in [
        "Predicted mpg = 37.29 − 5.344 × wt",
        "Where wt is 1 higher, the average mpg is 5.34 lower (95% interval: 4.2 to 6.49 lower).",
        "where wt is 0: 37.3 (95% interval: 33.5 to 41.1). There is no row where wt is 0",
        "75.3% of the variation in mpg",
        "The gain over predicting the average for every row is more than chance would explain",
        "The typical error in the rows fitted is 3.05",
        "changing a predictor need not change mpg",
        "The link between wt and mpg bends in a way that the model misses. Allow for a curve",
    ]:
        assert expected in words
    assert "other predictors" not in words


def test_the_example_has_the_range_for_one_row(cars):
    b, contrast = solved(cars["mpg"], cars["wt"])
    mid, _, high = contrast(1, 3.435)
    s = np.sqrt(((cars["mpg"] - b[0] - b[1] * cars["wt"]) ** 2).sum() / 30)
    half = np.hypot(high - mid, stats.t.ppf(0.975, 30) * s)
    assert said(bh.lm("mpg ~ wt", cars), "Take a typical row, where wt is 3.435.")[
        1
    ] == pytest.approx((mid, mid - half, mid + half))


def test_a_large_p_value_is_never_no_effect(cars):
    words = text(bh.lm("qsec ~ drat", cars))
    assert "the direction is uncertain" in words and "leaves the question open" in words
    assert "no effect" not in words and "could be chance" in words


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
    assert said(fit, "When hp is 240,...where wt is 1")[1] == pytest.approx(contrast(0, 1, 0, 240))
    assert said(fit, "When wt is 1.9,...where hp is 1")[1] == pytest.approx(contrast(0, 0, 1, 1.9))
    assert "Where wt is 1 higher" not in text(fit)
    fit = bh.lm("mpg ~ wt * factor(cyl)", cars)
    six = cars.filter(cyl=6)
    assert said(fit, "When cyl is 6,...where wt")[1][0] == pytest.approx(
        np.polyfit(six["wt"], six["mpg"], 1)[0]
    )


def test_dates_and_awkward_units_take_a_step_that_suits_them(cars):
    days = np.arange(32) * 100
    dates = [datetime.date(2001, 1, 1) + datetime.timedelta(int(d)) for d in days]
    data = cars.with_columns(day=pl.Series(dates), grams=pl.col("wt") * 453_592)
    fit, (_, contrast) = bh.lm("mpg ~ day + grams", data), solved(cars["mpg"], days, data["grams"])
    assert said(fit, "Where day is one year later")[1] == pytest.approx(contrast(0, 365.25, 0))
    assert said(fit, "Where grams is 10,000 higher")[1] == pytest.approx(contrast(0, 0, 1e4))


def test_robust_intervals_and_the_level_are_the_fits_own(homes):
    fit = bh.lm("price ~ size", homes, cluster="agent")
    row = bh.explain(fit, 0.9).tidy().filter(term="size").row(0)
    assert row[3:] == pytest.approx(fit.tidy(0.9)["estimate", "conf_low", "conf_high"].row(1))
    assert "90% interval" in row[1] and "clustered (CR2)" in text(fit)


def test_no_intercept_and_offsets():
    words = text(bh.lm("y ~ 0 + x", {"x": [1, 2, 3], "y": [3, 2, 1]}))
    assert "R² is 51%" in words and "about zero" in words and "There is no intercept" in words
    words = text(
        bh.lm("y ~ x + offset(z)", {"x": [1, 2, 3, 4], "z": [0, 1, 0, 2], "y": [1, 3, 4, 9]})
    )
    assert "variation in y less z (offset)" in words and "adds z as it is" in words


def test_aliased_terms_and_empty_cells_get_no_number(cars):
    fit = bh.lm("mpg ~ wt + hp + twice", cars.with_columns(twice=2 * pl.col("wt")))
    assert [each.term for each in tagged(fit, Tag.NOT_IDENTIFIED)] == ["wt", "twice"]
    assert [each.term or each.subject for each in tagged(fit, Tag.LARGEST, Tag.EFFECT)] == [
        "hp"
    ] * 2
    assert unidentified(fit) == ["wt"]
    fit = bh.lm("mpg ~ factor(cyl) * factor(gear)", cars)  # no car has 8 cylinders and 4 gears
    assert said(fit, "These rows...cyl is 8 rather than 4 and gear is 4")[1] == (None,) * 3
    means = dict(cars.filter(gear=5).group_by("cyl").agg(pl.col("mpg").mean()).rows())
    assert said(fit, "When gear is 5,...where cyl is 8")[1][0] == pytest.approx(means[8] - means[4])
    assert "only sets" in text(bh.lm("mpg ~ k", cars.with_columns(k=3)))
    assert "only sets" in text(bh.lm("mpg ~ wt + log(wt)", cars))


def test_a_perfect_fit_has_no_intervals_or_tests():
    words = text(bh.lm("y ~ x", {"x": [1, 4], "y": [3, 6]}))
    assert "Predicted y = 2 + 1 × x" in words and "exactly in every row" in words
    assert "interval" not in words and "chance" not in words
    assert "95%" not in text(
        bh.lm("y ~ x * g", {"x": [1, 2, 4] * 2, "g": [*"aaabbb"], "y": [1, 2, 4, 3, 6, 12]})
    )
    assert "the average y is the same" in text(bh.lm("y ~ x", {"x": [1, 2, 4], "y": [5, 5, 5]}))


def test_other_kinds_of_fit(cars):
    lasso = bh.lasso("mpg ~ cyl + hp + wt + qsec", cars, lambdas=[1.0], folds=None)
    assert said(lasso, "Where wt is 1")[1] == (pytest.approx(lasso.coef["wt"]), None, None)
    assert "The penalty leaves out qsec" in text(lasso)
    assert "No penalty was chosen" in text(bh.lasso("mpg ~ wt + hp", cars, folds=None))
    assert "the median mpg is 4.54 lower" in text(bh.lad("mpg ~ wt", cars))
    assert "the 90% quantile of mpg" in text(bh.lad("mpg ~ wt", cars, quantile=0.9))
    half = 1.959964 * 0.54135
    expected = -5.34447 + np.array([0, -half, half])
    assert said(bh.lm_mle("mpg ~ wt", cars), "Where wt is 1")[1] == pytest.approx(expected, 1e-5)
    own = bh.mle(lambda m: (m - 3) ** 2 / 2, {"m": 0})
    assert "The estimate of m is 3 (95% interval: 1.04 to 4.96)" in text(own)
    with pytest.raises(bh.BetahatError, match="a fitted model"):
        bh.explain(cars)


def test_saved_and_streamed_fits_say_the_same(homes, tmp_path):
    fit = bh.lm("price ~ size * district", homes)
    assert text(bh.lm("price ~ size * district", homes.lazy())) == text(fit)
    bh.save(fit, tmp_path / "m.json")
    loaded, start = bh.load(tmp_path / "m.json"), "When district is West,...where size"
    assert said(loaded, start) == said(fit, start)
    assert "was not checked" in text(loaded)


def test_no_backtick_is_said(cars):
    data = cars.rename({"mpg": "m pg", "wt": "w t", "hp": "h p", "cyl": "c yl", "qsec": "q s"})
    data = data.with_columns(pl.format("v{}", "c yl").alias("c yl"))
    formula = "sqrt(`m pg`) ~ 0 + `c yl` + poly(`h p`, 2) + log(`w t`) + offset(log(`q s`))"
    words = text(bh.lm(formula, data, weights="q s"))
    assert "`" not in words and "(if c yl is v6)" in words and "w t (log)" in words


HOUSES = "`Price ($)` ~ `Size (sq ft)` + Bedrooms + `Age (years)` + Garage + {}"


def test_the_conclusion_gives_the_largest_effects_in_the_datas_units():
    houses = bh.dataset("houses").drop_nulls()
    levels = [houses["District"] == name for name in ("North Hills", "Old Town", "Riverside")]
    others = houses["Size (sq ft)", "Bedrooms", "Age (years)"].get_columns()
    _, contrast = solved(houses["Price ($)"], *others, houses["Garage"] == "yes", *levels)
    size, district, age = tagged(bh.lm(HOUSES.format("District"), houses), Tag.LARGEST)
    assert "is $156,000 higher where Size (sq ft) is 2,200 rather than 1,100" in size.text
    assert size[3:6] == pytest.approx(contrast(0, 1100, 0, 0, 0, 0, 0, 0))
    assert "North Hills rather than Riverside" in district.text
    assert district[3:6] == pytest.approx(contrast(0, 0, 0, 0, 0, 1, 0, -1))
    assert age.subject == "Age (years)" and age.estimate < 0


@pytest.mark.parametrize("form", ["{}", "`Size (sq ft)` * {}", "Garage * {}"])
def test_the_conclusion_does_not_depend_on_the_reference_level(form):
    houses = bh.dataset("houses")
    first, *others = (
        bh.explain(bh.lm(HOUSES.format(form.format(factor)), houses)).about("conclusion")
        for factor in (f"relevel(District, ref='{name}')" for name in set(houses["District"]))
    )
    assert others == [first] * 3


def test_a_factor_is_a_finding_though_no_level_differs_from_the_reference():
    e = np.tile([-1, 1], 15) * 1.0
    fit = bh.lm("y ~ g", {"g": np.repeat([*"abc"], 10), "y": np.repeat([0, -0.8, 0.8], 10) + e})
    assert (fit.tidy()["p_value"] > 0.05).all()
    assert tagged(fit, Tag.LARGEST)[0].estimate == pytest.approx(1.6)


@pytest.mark.parametrize("vcov", ["classical", "HC3"])
def test_a_joint_test_is_that_of_leaving_the_terms_out(homes, vcov):
    homes = homes.drop_nulls()
    fit = bh.lm("price ~ age + size * district", homes, vcov=vcov)
    terms = [term for term in fit.design.terms if "district" in term.variables]
    nested = bh.anova(bh.lm("price ~ age + size", homes), fit).tidy()
    assert joint_p(fit, terms, ["district"]) == pytest.approx(nested["p_value"][1], rel=1e-8)
    bare = bh.lm("price ~ 0 + district + age", homes, vcov=vcov)
    nested = bh.anova(bh.lm("price ~ age", homes), bare).tidy()
    assert joint_p(bare, bare.design.terms[:1], ["district"]) == pytest.approx(
        nested["p_value"][1], rel=1e-8
    )


def test_a_slope_for_each_level_is_no_link_with_the_factor(cars):
    fit = bh.lm("mpg ~ poly(wt, 2):factor(am)", cars)
    nested = bh.anova(bh.lm("mpg ~ poly(wt, 2)", cars), fit).tidy()
    assert joint_p(fit, fit.design.terms, ["factor(am)"]) == pytest.approx(nested["p_value"][1])
    assert [each.subject for each in tagged(fit, Tag.LARGEST)] == ["wt"]


def test_a_penalised_fit_is_judged_on_rows_held_out():
    x = np.random.default_rng(0).normal(size=(40, 301))
    fit = bh.ridge(x=x[:, 1:], y=x[:, 0])
    assert "accounts for 0% of the variation" in tagged(fit, Tag.ANSWER)[0].text


def test_noise_among_many_predictors_is_no_finding():
    x, e = np.split(np.random.default_rng(0).normal(size=(600, 201)), [200], axis=1)
    fit = bh.lm(x=x, y=x[:, 150] + e[:, 0])
    assert (fit.tidy()["p_value"] < 0.05).sum() > 5
    assert [each.subject for each in tagged(fit, Tag.LARGEST, Tag.SMALLER)] == ["x151"]


def test_a_term_that_the_indicators_absorb_is_not_a_finding():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(20), 5)
    y = rng.normal(size=20)[person] + rng.normal(size=100)
    fit = bh.lm("y ~ rural + factor(person)", {"y": y, "person": person, "rural": person % 2})
    assert bh.explain(fit).tidy().filter(term="rural")["estimate"].drop_nulls().is_empty()
    assert "rural" not in [each.subject for each in tagged(fit, Tag.LARGEST)]
    within = said(fit, "Where person is 2 rather than 0")[1][0]
    assert within == pytest.approx(y[10:15].mean() - y[:5].mean())


def test_a_season_is_read_apart_from_the_trend():
    fit = bh.lm("sales ~ date + month(date) + advertising", bh.dataset("sales"))
    assert said(fit, "Where date is one year")[1][0] == pytest.approx(365.25 * fit.coef["date"])
    assert said(fit, "Where Month is Dec")[1][0] == pytest.approx(fit.coef["month(date)Dec"])
    assert len(tagged(fit, Tag.ALL_CLEAR)) == 1


def test_each_warning_gets_something_to_do_with_its_likely_cause_first():
    steps = tagged(bh.lm("sales ~ date + advertising", bh.dataset("sales")), Tag.TO_DO)
    assert [each.subject for each in steps] == [None, "independence", "linearity", "normality"]
    assert steps[1].text.endswith("Add the month to the model.")


def test_trust_is_the_error_of_leaving_each_row_out(cars):
    x, y = np.c_[np.ones(32), cars["wt", "hp"]], cars["mpg"].to_numpy()
    errors = [
        y[j] - x[j] @ np.linalg.lstsq(np.delete(x, j, 0), np.delete(y, j))[0] for j in range(32)
    ]
    (trust,) = tagged(bh.lm("mpg ~ wt + hp", cars), Tag.TRUST)
    assert trust.estimate == pytest.approx(np.sqrt(np.mean(np.square(errors))))


@pytest.mark.parametrize("response", ["I(am == 1)", "am"])
def test_a_share_stays_between_0_and_100(cars, response):
    for data in (cars, cars.filter(pl.col("wt") > 2.7)):
        (example,) = tagged(bh.lm(f"{response} ~ wt", data), Tag.EXAMPLE)
        assert 0 <= example.conf_low < example.estimate < example.conf_high <= 100
        assert "the share of rows where am" in example.text


def test_the_example_is_a_row_that_exists():
    kind = np.repeat(["flat", "house"], [30, 31])  # the reference level never has a garden
    garden = np.where(kind == "flat", 0, np.arange(61.0))
    y = garden + np.random.default_rng(0).normal(size=61)
    fit = bh.lm("y ~ kind + garden", {"kind": kind, "garden": garden, "y": y})
    assert "kind is house and garden is 30." in tagged(fit, Tag.EXAMPLE)[0].text


def test_a_square_root_is_undone_in_the_example(cars):
    fit = bh.lm("sqrt(mpg) ~ wt", cars)
    roots = fit.predict({"wt": [3.435]}, interval="prediction")["fit", "lower", "upper"].row(0)
    assert tagged(fit, Tag.EXAMPLE)[0][3:6] == pytest.approx(np.square(roots))


@pytest.mark.parametrize("method", [bh.lm, bh.lad, bh.lasso, bh.lm_mle])
@pytest.mark.parametrize("left", ["`Price ($)`", "log(`Price ($)`)", "I(Garage == 'yes')"])
def test_no_sentence_has_code_or_a_raw_number(method, left):
    right = "I(`Size (sq ft)`^2) * District + poly(`Age (years)`, 2) + factor(Bedrooms)"
    words = text(method(f"{left} ~ {right}", bh.dataset("houses")))
    assert not re.search(r"`|\w\(|\b[a-z]+_[a-z]|==|\de[-+]\d|\bnan\b|District[A-Z]", words)


def test_absorbed_effects_and_instruments():
    jobs = pl.read_csv(Path(__file__).parent / "reference/data/jobs.csv", infer_schema_length=None)
    jobs = jobs.with_columns(odd=pl.col("person") % 2)
    fit = bh.lm("wage ~ hours + odd | person + year", jobs)
    dense = bh.lm("wage ~ hours + factor(person) + factor(year)", jobs)
    assert said(fit, "Where hours")[1] == pytest.approx(said(dense, "Where hours")[1])
    assert [each.term for each in tagged(fit, Tag.NOT_IDENTIFIED)] == ["odd"]
    assert unidentified(fit) == [] and "about zero" not in text(fit)
    assert "within the same person and the same year" in tagged(fit, Tag.CAVEAT)[0].text
    fit = bh.lm("wage ~ hours + union | training ~ near + fee", jobs)
    assert [each.subject for each in tagged(fit, Tag.LARGEST)] == ["training"]
    assert "from near and fee to wage runs through training" in tagged(fit, Tag.CAVEAT)[0].text


def conclusion(fit):
    return bh.explain(fit).about("conclusion")


def test_a_missed_pattern_is_told_before_any_effect(cars):
    x, e = np.linspace(-3, 3, 80), np.random.default_rng(0).normal(size=80)
    for fit in bh.lm("y ~ x", {"x": x, "y": x**2 + e}), bh.lm("mpg ~ 0 + wt", cars):
        first, second, *_ = conclusion(fit)
        assert "rows show no" not in first and second.startswith("It misses a clear pattern")
    assert "misses a clear" not in text(bh.lm("y ~ x", {"x": x, "y": x + e}))


def test_one_remedy_for_several_warnings_is_the_one_advised():
    x, e = np.random.default_rng(0).normal(size=(2, 300))
    steps = tagged(bh.lm("y ~ x", {"x": x, "y": np.exp(x / 2 + e / 4)}), Tag.TO_DO)
    assert steps[1].subject == "linearity" and "Try the logarithm of y" in steps[1].text
    assert "Use robust" not in " ".join(step.text for step in steps)


def test_a_mild_outlier_in_a_funnel_is_not_blamed_for_it():
    x, e = np.linspace(0, 10, 200), np.random.default_rng(0).normal(size=200)
    e[-5] = -2.7
    steps = tagged(bh.lm("y ~ x", {"x": x, "y": x + x * e}), Tag.TO_DO)
    subjects = [step.subject for step in steps]
    assert subjects.index("equal_variance") < subjects.index("outliers")


@pytest.mark.parametrize("right", ["x * g", "g / x"])
def test_a_gap_is_said_to_vary_only_where_that_is_clear(right):
    (x, e), g = np.random.default_rng(0).normal(size=(2, 200)), np.arange(200) % 2
    for slopes, is_clear in ((3, False), (3 + g, True)):
        data = {"x": x, "g": np.where(g, "b", "a"), "y": slopes * x + 2 * g + e}
        for each in tagged(bh.lm(f"y ~ {right}", data), Tag.LARGEST):
            assert ("The gap varies with" in each.text) == is_clear


def test_times_and_units_are_said_as_people_say_them():
    words = text(bh.lm("sales ~ date + month(date)", bh.dataset("sales")))
    assert "higher in Dec than in Feb" in words and "on 2024-04-01 than on 2018-09-01" in words
    words = text(bh.lm(HOUSES.format("District"), bh.dataset("houses")))
    assert "$141 higher for each extra sq ft" in words and "$571 lower for each extra year" in words


def test_what_was_not_checked_or_is_weighted_is_said(cars):
    assert "With only 32 rows" in tagged(bh.lm("mpg ~ wt * hp", cars), Tag.ALL_CLEAR)[0].text
    for fit in bh.lm("mpg ~ wt | cyl", cars), bh.lasso("mpg ~ wt + hp", cars):
        assert tagged(fit, Tag.UNCHECKED)
    weighted = bh.lm("mpg ~ wt", cars, weights="hp")
    assert "weighted variation" in conclusion(weighted)[0] and "evenly" not in text(weighted)


def test_a_tiny_slope_is_not_zero_in_the_equation():
    fit = bh.lm("y ~ x", {"x": [1e9, 2e9, 3e9], "y": [2e-10, 5e-10, 6e-10]})
    assert tagged(fit, Tag.EQUATION)[0].text.endswith("+ 2e-19 × x")


def test_the_conclusion_says_that_its_comparisons_are_adjusted(cars):
    assert "Other things being equal, the average mpg" in text(bh.lm("mpg ~ wt + am", cars))
