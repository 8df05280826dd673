from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import betahat as bh


def one(result, name):
    return result.tidy()[name][0]


@pytest.mark.parametrize("vcov", ["HC0", "HC1", "HC2", "HC3"])
def test_a_level_with_one_row_spoils_only_its_own_error(cars, vcov):
    fit = bh.lm("mpg ~ wt + factor(carb)", cars, vcov=vcov)  # 6 and 8 have one car each
    others = bh.lm("mpg ~ wt + factor(carb)", cars.filter(pl.col("carb") < 6), vcov=vcov)
    errors = fit.tidy()["std_error"]
    assert errors[5:].null_count() == 2
    assert_allclose(errors[:5], others.tidy()["std_error"] * (32 / 30) ** (0.5 * (vcov == "HC1")))
    assert fit.glance()["statistic"][0] is None
    assert "leverage 1" in fit.notes[0]


def test_too_few_clusters_give_no_joint_test(cars):
    fit = bh.lm("mpg ~ wt + hp + qsec", cars, cluster="cyl", vcov="CR1")
    assert fit.glance()["statistic"][0] is None
    assert "too few clusters" in str(fit)
    assert one(bh.hypothesis(fit, "wt", "hp", "qsec"), "p_value") is None
    assert one(bh.hypothesis(fit, "wt"), "p_value") == pytest.approx(fit.tidy()["p_value"][1])
    with pytest.raises(bh.BetahatError, match="two clusters or more"):
        bh.lm("mpg ~ wt", cars, cluster=[1] * 32)


def test_rows_without_a_cluster_are_dropped(homes):
    holes = homes.with_columns(pl.when(pl.col("age") > 9).then("agent"))
    fits = [bh.lm("price ~ size", d, cluster="agent") for d in (holes, holes.drop_nulls("agent"))]
    assert_frame_equal(fits[0].tidy(), fits[1].tidy())
    assert "agent is missing" in fits[0].notes[0]


def test_cr2_with_large_clusters_is_the_t_test_of_their_means():
    y, group = np.random.default_rng(1).normal(size=(30, 10_000)), np.repeat(np.arange(30), 10_000)
    fit = bh.lm("y ~ 1", {"y": y.ravel(), "g": group}, cluster="g")
    assert fit.tidy()["std_error"][0] == pytest.approx(y.mean(axis=1).std(ddof=1) / 30**0.5)
    assert fit.by_term(fit.inference.coefficient_df) == pytest.approx([29])


@pytest.mark.parametrize(
    "options",
    [
        {"vcov": "HC9"},
        {"vcov": "CR1"},
        {"vcov": "HC1", "cluster": "cyl"},
        {"lags": -1},
        {"lags": 40},
    ],
)
def test_options_that_do_not_go_together_are_refused(cars, options):
    with pytest.raises(bh.BetahatError):
        bh.lm("mpg ~ wt", cars, **options)


def test_clusters_depend_on_neither_the_labels_type_nor_the_weights_units(homes):
    data = homes.to_pandas().assign(tiny=homes["w"] * 1e-12)
    data["long"] = (data["year"] + 10**17).astype("Int64")
    a, b = (
        bh.lm("price ~ size", data, cluster=c, weights=w)
        for c, w in [("year", "w"), ("long", "tiny")]
    )
    assert_frame_equal(a.tidy(), b.tidy(), rel_tol=1e-9)


@pytest.mark.parametrize(
    ("term", "slope"),
    [
        ("log1p(x)", lambda x: 1 / (1 + x)),
        (
            "I(sqrt(x + 1) / (2 + x) - 2^-x)",
            lambda x: -x / (2 * (x + 1) ** 0.5 * (2 + x) ** 2) + np.log(2) / 2**x,
        ),
        ("pmax(abs(x - 9), 3)", lambda x: np.sign(x - 9) * (abs(x - 9) > 3)),
        (
            "ifelse(x > 5, log(x, 2), x * (x > 2))",
            lambda x: np.where(x > 5, 1 / np.log(2) / (x + 1e-99), x > 2),
        ),
        ("scale(x)", lambda x: 1 / x.std(ddof=1)),
    ],
)
def test_slopes_are_exact_over_many_magnitudes(term, slope):
    x = np.append(0, np.exp(np.linspace(-25, 6.5, 59)))
    fit = bh.lm(f"y ~ {term}", {"x": x, "y": np.log1p(x) + np.sin(x)})
    wanted = list(fit.coef.values())[1] * np.mean(slope(x))
    assert one(bh.slopes(fit), "estimate") == pytest.approx(wanted, rel=1e-12)


def test_ways_to_type_a_hypothesis(cars):
    fit = bh.lm("mpg ~ factor(cyl) + hp * wt + I(qsec^2)", cars)
    joint = one(bh.hypothesis(fit, "factor(cyl)6 = 0", "factor(cyl)8 = 0"), "statistic")
    for same in (["factor(cyl)"], ["factor(cyl)6 == factor(cyl)8 = 0"], ["factor(cyl)"] * 2):
        assert one(bh.hypothesis(fit, *same), "statistic") == pytest.approx(joint)
    for name, t, p in fit.tidy()["term", "statistic", "p_value"].rows():
        assert one(bh.hypothesis(fit, f"({name}) / 2 + 1 = 1"), "statistic") == pytest.approx(t**2)
        less = one(bh.hypothesis(fit, name, alternative="less"), "p_value")
        assert less == pytest.approx(p / 2 if t < 0 else 1 - p / 2)
    refused = {"hp * wt = 0": "linear", "hpp = 0": "Did you mean 'hp'", "hp < 0": "alternative"}
    for text, message in (refused | {"1 = hp = 2": "contradict", "1 = 2": "needs a coef"}).items():
        with pytest.raises(bh.BetahatError, match=message):
            bh.hypothesis(fit, text)


PIECES = [*"+-*/=()^<` 012.,", "wt", "hp:wt", "factor(cyl)", "factor(cyl)6", "(Intercept)", "1e308"]


@given(st.text() | st.lists(st.sampled_from(PIECES), max_size=9).map("".join))
def test_any_text_as_a_hypothesis_gives_a_test_or_our_error(cars, text):
    fit = bh.lm("mpg ~ factor(cyl) + hp * wt", cars)
    with suppress(bh.BetahatError):
        assert 0 <= one(bh.hypothesis(fit, text), "p_value") <= 1


def test_type_three_does_not_depend_on_the_reference_level(homes):
    formulas = ["price ~ district * garage", 'price ~ relevel(district, ref = "West") * garage']
    assert_allclose(*(bh.anova(bh.lm(f, homes), type=3).tidy()["sum_sq"] for f in formulas))


def test_models_that_cannot_be_tested_against_each_other_are_refused(homes):
    small = bh.lm("price ~ size", homes)
    others = {
        "different rows": bh.lm("price ~ size + lot.size", homes),
        "different responses": bh.lm("log(price) ~ size + age", homes),
        "different weights": bh.lm("price ~ size + age", homes, weights="w"),
        "is not nested in 'price ~ size . age'": bh.lm(
            "price ~ size + age", homes.with_columns(size="rooms")
        ),
        "not nested": bh.lm("price ~ log(size) + age", homes),
    }
    for message, other in others.items():
        with pytest.raises(bh.BetahatError, match=message):
            bh.anova(small, other)


def test_vif_is_of_centred_columns_with_or_without_an_intercept(cars):
    for formula in ("mpg ~ cyl + hp + wt", "mpg ~ 0 + cyl + hp + wt"):
        found = bh.vif(bh.lm(formula, cars)).tidy()["vif"]
        assert_allclose(found, [4.757456, 3.258481, 2.580486], rtol=1e-6)


def test_standardised_coefficients_and_the_hat_matrix(cars):
    fit = bh.lm("mpg ~ wt", cars)
    r = np.corrcoef(cars["mpg"], cars["wt"])[0, 1]
    assert bh.importance(fit).tidy().row(0)[2:] == pytest.approx((r, r**2))
    weighted = bh.lm("mpg ~ wt", cars, weights="hp")
    assert_allclose(bh.hat_matrix(weighted) @ cars["mpg"], weighted.augment()["fitted"])


def test_compare_uses_the_common_rows(homes):
    fits = [bh.lm(f, homes) for f in ("price ~ size", "price ~ size + lot.size")]
    result, common = bh.compare(*fits), homes.drop_nulls("lot.size")
    assert one(result, "aic") == pytest.approx(bh.lm("price ~ size", common).glance()["aic"][0])
    assert "151 rows" in result.notes[0]
    each_row = bh.cross_validate(fits, folds=list(range(160))).tidy()["rmse"]
    assert_allclose(result.tidy()["loo_rmse"], each_row)


def test_cross_validation_matches_refitting(homes):
    ids, formula, squares = np.arange(160) % 4, "price ~ size + district", 0
    for fold in range(4):
        test = homes.filter(ids == fold)
        predicted = bh.lm(formula, homes.filter(ids != fold), weights="w").predict(test)["fit"]
        squares += (test["w"] * (test["price"] - predicted) ** 2).sum()
    result = bh.cross_validate(bh.lm(formula, homes, weights="w"), folds=ids)
    assert one(result, "mean_error") == pytest.approx(squares / homes["w"].sum())


def test_step_keeps_the_rows_and_warns(homes, cars):
    chosen = bh.step(bh.lm("price ~ size + lot.size", homes), "bic")
    assert (chosen.formula, chosen.nobs) == ("price ~ size", 151)
    assert "optimistic" in str(chosen)
    forward = bh.step(bh.lm("mpg ~ . - model", cars), direction="forward")
    assert forward.formula == "mpg ~ cyl + hp + wt"  # as R's step() finds


def test_differences_of_means_are_the_factors_coefficients(homes):
    fit = bh.lm("price ~ district + size", homes, vcov="HC2")
    pairs = bh.means(fit, "district").differences()
    assert pairs["term"][0] == "North - east"
    assert_allclose(pairs[:3, 1:7], fit.tidy()[1:4, 1:])
    assert pairs["p_holm"].min() == pytest.approx(6 * pairs["p_value"].min())


def test_a_mean_over_an_empty_cell_is_null(cars):
    table = bh.means(bh.lm("mpg ~ factor(cyl) * factor(gear)", cars), "cyl").tidy()
    assert table["estimate"].is_null().to_list() == [False, False, True]


def test_describe(homes):
    result = bh.describe(homes)
    row = result.tidy().filter(column="lot.size").row(0)
    x = homes["lot.size"].drop_nulls().to_numpy()
    q1, median, q3 = np.quantile(x, [0.25, 0.5, 0.75])
    assert row[2:10] == pytest.approx(
        (9, x.min(), q1, median, x.mean(), q3, x.max(), x.std(ddof=1))
    )
    assert result.levels["district"].row(0) == ("east", 68)
    assert_allclose(result.correlations[:, 1:], homes[list(result.values)].to_pandas().corr())


def test_describe_points_out_a_code_for_missing(homes):
    assert bh.describe(homes).notes == []
    coded = homes.with_columns(homes["age"].clone().scatter([3, 9], -999))
    assert "-999 is repeated, far from the other values, in age" in bh.describe(coded).notes[0]


def test_very_large_sums_of_squares_print_in_one_notation(cars):
    fit = bh.lm("I(mpg * 1e4) ~ wt + hp", cars)  # R: 847.73, 83.27 and 195.05, times 1e8
    sums = [line.split()[2] for line in str(bh.anova(fit)).splitlines()[2:5]]
    assert sums == ["8.477e+10", "8.327e+09", "1.950e+10"]
