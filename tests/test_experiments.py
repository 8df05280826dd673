"""Means, comparisons, effect sizes and slopes by group. R's answers are in `reference/`."""

import time

import numpy as np
import polars as pl
import pytest
from conftest import DATA
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy import stats

import betahat as bh
from betahat.analysis.inference.planned import trend_weights
from betahat.numerics.studentized_range import tukey_critical, tukey_p


@pytest.fixture(scope="module")
def trial():
    return pl.read_csv(DATA / "trial.csv")


@pytest.mark.parametrize("means", [3, 8, 300])
@pytest.mark.parametrize("df", [1.0, 3.7, 40.0, np.inf])
def test_tukey_agrees_with_scipy(means, df):
    t = np.array([0.3, 2.5, 4.5])
    wanted = stats.studentized_range.sf(t * 2**0.5, means, df)
    assert_allclose(tukey_p(t, means, df), wanted, rtol=1e-7, atol=1e-11)
    assert_allclose(tukey_p(tukey_critical(0.9, means, df), means, df), 0.1, rtol=1e-9)


def test_tukey_keeps_small_p_values_and_interpolates_many():
    # So far out, two pairs are never both extreme, and Bonferroni's bound is exact.
    assert tukey_p(np.array([30.0]), 5, np.inf) == pytest.approx(20 * stats.norm.sf(30), 1e-9, 0)
    t = np.append(np.random.default_rng(0).exponential(4, 9000), [0, np.nan, 1e9])
    assert_allclose(tukey_p(t, 140, 25.0), tukey_p(t, 140, np.full(len(t), 25.0)), rtol=1e-7)


def test_tukey_agrees_with_scipys_test_of_raw_groups(trial):
    groups = [part["gain"] for part in trial.sort("dose").partition_by("dose")]
    wanted, (i, j) = stats.tukey_hsd(*groups), np.triu_indices(4, 1)
    got = bh.means(bh.lm("gain ~ dose", trial), "dose").differences(adjust="tukey")
    assert_allclose(got["p_tukey"], wanted.pvalue[j, i], rtol=1e-5, atol=1e-11)
    assert_allclose(got["conf_low"], wanted.confidence_interval().low[j, i], rtol=1e-7)


def test_all_the_pairs_of_many_levels_are_quick():
    rng = np.random.default_rng(0)
    data = {"g": np.arange(3000) % 500, "x": rng.normal(size=3000), "y": rng.normal(size=3000)}
    means, start = bh.means(bh.lm("y ~ factor(g) + x", data), "g"), time.thread_time()
    assert means.differences(adjust="tukey")["p_tukey"].is_between(0, 1).sum() == 124_750
    assert time.thread_time() - start < 3


def test_a_pair_beside_a_far_vaguer_one_keeps_its_digits():
    rng = np.random.default_rng(0)
    g, x = np.repeat(list("abc"), 20), rng.normal(size=60)
    fit = bh.lm("y ~ g + x", {"g": g, "x": x, "y": rng.normal(size=60)})
    got = (
        bh.means(fit, ["g", "x"], at={"x": [0, 1e8]})
        .differences()
        .filter(pl.col("term") == "b 100000000 - a 100000000")
    )
    assert_allclose(got[:, 1:7], fit.tidy()[1, 1:], rtol=1e-6)


def test_cells_have_a_column_for_each_factor_and_an_empty_one_is_null(cars):
    means = bh.means(bh.lm("mpg ~ factor(cyl) * factor(gear)", cars), ["cyl", "gear"])
    table = means.tidy()
    assert table.columns[:4] == ["cyl", "gear", "term", "estimate"] and means.by == ("cyl", "gear")
    raw = cars.group_by(pl.col("cyl", "gear").cast(str)).agg(pl.mean("mpg"))
    assert_allclose(*table.join(raw, ["cyl", "gear"], "left")["estimate", "mpg"])
    # With four gears there are two means to compare, so nothing to adjust for.
    four = means.differences("gear").filter(gear="4")
    assert four["p_tukey"].to_list() == [four["p_value"][0], None, None]
    assert means.contrast({(4, 3): 1, "6 3": -1})["estimate"][0] == pytest.approx(21.5 - 19.75)
    assert "empty cell" in str(means) and "Differences within gear" in str(means)
    assert_frame_equal(bh.means(means.fit, "factor(cyl):factor(gear)").tidy(), table)
    joint = bh.means(bh.lm("mpg ~ interaction(cyl, gear)", cars), ["cyl", "gear"])
    assert_frame_equal(joint.tidy(), table)


def test_a_nested_factor_is_averaged_within_its_parent(trial):
    trial = trial.filter(pl.col("ward") != "rich3").with_columns(bed=pl.col("ward").str.tail(1))
    wards = trial.group_by("diet", "ward").agg(pl.mean("gain")).sort("ward")
    wanted = wards.group_by("diet", maintain_order=True).agg(pl.mean("gain"))["gain"]
    for formula in "diet + ward", "ward + diet", "diet / ward", "diet / factor(bed)":
        fit = bh.lm(f"gain ~ {formula}", trial)
        assert_allclose(bh.means(fit, "diet").tidy()["estimate"], wanted)
        inner = bh.means(fit, "bed" if "bed" in formula else "ward").tidy().sort("diet", "term")
        assert_allclose(inner["estimate"], wards["gain"])
    some = bh.means(bh.lm("gain ~ diet / ward", trial), "diet", at={"ward": ["lean2"]})
    assert some.tidy()["estimate"].to_list() == [pytest.approx(wards["gain"][1]), None]


def test_a_factor_may_have_the_name_of_a_results_column(trial):
    fit = bh.lm("gain ~ estimate * term", trial.rename({"dose": "estimate", "diet": "term"}))
    means = bh.means(fit, ["estimate", "term"])
    assert means.by == ("estimate_", "term_") and str(means)
    assert means.differences("term").columns[:2] == ["term_", "term"]


def test_a_season_has_means_and_is_averaged_over():
    sales = bh.dataset("sales").with_columns(
        m=pl.col("date").dt.month(), big=pl.col("advertising") > 20
    )
    fits = [bh.lm(f"sales ~ date + big + {m}", sales) for m in ("month(date)", "factor(m)")]
    assert_frame_equal(*(bh.means(fit, "big").tidy() for fit in fits))
    by_month = [bh.means(fit, by).tidy() for fit, by in zip(fits, ["month(date)", "m"])]
    assert_allclose(*(table["estimate"] for table in by_month))
    assert by_month[0]["term"][0] == "Jan"
    later = sales[5:].with_columns(y=pl.col("date").dt.year())
    formulas = "factor(year(date)) + factor(month(date))", "factor(y) + factor(m)"
    assert_frame_equal(
        *(bh.means(bh.lm(f"sales ~ big + {f}", later), "big").tidy() for f in formulas)
    )
    for term in "month(date)", "factor(month(date))":
        alone = bh.means(bh.lm(f"sales ~ {term}", sales), term).tidy()["estimate"]
        assert_allclose(alone, sales["sales"].to_numpy().reshape(7, 12).mean(axis=0))


def test_at_takes_a_factors_values_or_its_labels(cars):
    fit = bh.lm('mpg ~ factor(am, labels = c("auto", "manual")) + cut(hp, c(0, 120, 400))', cars)
    tables = [bh.means(fit, "am", at={"am": am}).tidy() for am in ([1, 0], ["manual", "auto"])]
    assert_frame_equal(tables[0], bh.means(fit, "am").tidy().reverse())
    assert_frame_equal(*tables)
    assert bh.means(fit, "hp").tidy()["term"].to_list() == ["(0,120]", "(120,400]"]


def test_a_factor_goes_by_its_column_or_as_the_formula_writes_it(cars):
    fit = bh.lm("mpg ~ factor(`the cyl`) + wt:I(`the cyl` > 4)", cars.rename({"cyl": "the cyl"}))
    assert_frame_equal(*(bh.means(fit, by).tidy() for by in ("the cyl", "factor(`the cyl`)")))
    text = bh.lm("mpg ~ `a b`", {"a b": list("xy") * 16, "mpg": cars["mpg"]})
    assert bh.means(text, "`a b`").factors == ("a b",)


def test_trend_weights_are_the_textbooks():
    assert [w.tolist() for w in trend_weights(5).values()] == [
        [-2, -1, 0, 1, 2],
        [2, -1, -2, -1, 2],
        [-1, 2, 0, -2, 1],
        [1, -4, 6, -4, 1],
    ]
    weights = np.array([np.ones(200), *trend_weights(200).values()])
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    assert_allclose(weights @ weights.T, np.eye(7), atol=1e-14)


def test_a_trend_follows_the_order_given_and_says_what_it_is(trial):
    order = ["none", "low", "mid", "high"]
    means = bh.means(bh.lm("gain ~ dose", trial), "dose", at={"dose": order})
    linear = means.contrast(dict(zip(order, [-3, -1, 1, 3])))
    assert_frame_equal(means.contrast("poly")[0, 1:], linear[:, 1:])
    assert linear["weights"][0] == "-3 none, -1 low, +1 mid and +3 high"


def test_questions_about_means_that_have_no_answer_are_refused(trial):
    fit = bh.lm("gain ~ dose * diet + age", trial)
    one, both = bh.means(fit, "dose"), bh.means(fit, ["dose", "diet"])
    for message, ask in {
        "nothing to compare": lambda: one.differences("dose"),
        "Did you mean 'diet'": lambda: both.differences("deit"),
        "adjust must be": lambda: one.differences(adjust="scheffe"),
        "Did you mean 'high'": lambda: one.contrast({"hihg": 1}),
        "must be a number": lambda: one.contrast({"high": "1"}),
        "not zero": lambda: one.contrast({}),
        "dict by level": lambda: one.contrast([1, -1, 0, 0]),
        "within='diet'": lambda: both.contrast("poly"),
        "twice": lambda: bh.means(fit, ["dose", "dose"]),
        "age is numeric": lambda: bh.slopes(fit, by="age"),
        "not a level of dose": lambda: bh.means(fit, "diet", at={"dose": ["all"]}),
        "flat list": lambda: bh.means(fit, "diet", at={"dose": [["low"]]}),
        "by= or at=": lambda: bh.slopes(fit).differences(),
    }.items():
        with pytest.raises(bh.BetahatError, match=message):
            ask()


def test_slopes_by_group_are_those_of_separate_fits(trial):
    fit = bh.lm("gain ~ diet * log(age)", trial)
    found = bh.slopes(fit, by="diet")
    parts = trial.sort("diet").partition_by("diet")
    apart = [bh.slopes(bh.lm("gain ~ log(age)", part)).tidy()["estimate"][0] for part in parts]
    assert_allclose(found.tidy()["estimate"], apart)
    at_fifty = bh.slopes(fit, at={"diet": ["lean", "rich"], "age": 50})
    assert at_fifty.tidy()["diet", "age"].rows() == [("lean", 50), ("rich", 50)]
    assert at_fifty.differences()["p_value"][0] == pytest.approx(fit.tidy()["p_value"][3])
    assert bh.slopes(fit, at={"age": -1}).tidy()["estimate"][0] is None


def test_a_slope_that_is_zero_by_construction_has_no_test(cars):
    table = bh.slopes(bh.lm("mpg ~ wt:scale(hp)", cars)).tidy()
    assert table.select("estimate", "p_value").row(0) == (0, None)


def test_nested_models_give_the_change_in_r_squared(cars):
    fits = [bh.lm(f"mpg ~ {terms}", cars) for terms in ("0 + wt", "wt", "wt + cyl + hp")]
    table = bh.anova(fits).tidy()
    assert table["r_squared"][1:].to_list() == pytest.approx([0.7528328, 0.8431500])
    assert table["r_squared_change"].to_list() == [None, None, pytest.approx(0.0903172)]


def test_a_perfect_fit_has_no_effect_sizes(cars):
    table = bh.anova(bh.lm("I(2 * wt) ~ wt + hp", cars)).tidy()
    assert table["partial_eta_squared"].null_count() == 3


@pytest.mark.parametrize("kind", ["Float32", "ten digits", "nearly collinear"])
def test_type_two_keeps_every_term_beside_an_aliased_one(kind):
    rng = np.random.default_rng(0)
    u, v, x, y = rng.normal(size=(4, 100))
    data = {"u": u, "v": v, "total": u + v, "x": x, "a": np.arange(100) % 3 == 0, "y": y}
    if kind == "Float32":
        data |= {"u": u.astype("f4"), "v": v.astype("f4"), "total": u.astype("f4") + v.astype("f4")}
    elif kind == "ten digits":
        data["total"] = [float(f"{each:.10e}") for each in u + v]
    else:
        data["x"] = data["a"] + 3e-8 * x
    got, wanted = (
        bh.anova(bh.lm(f"y ~ {terms} + x + a", data), type=2).tidy()
        for terms in ("u + v + total", "u + v")
    )
    assert_frame_equal(got, wanted[2:], rel_tol=1e-5)


def test_type_two_does_not_depend_on_a_timestamps_origin():
    rng = np.random.default_rng(0)
    g = np.append(np.arange(40) % 4, [4, 4, 5, 5])  # two rows cannot give a level both its slopes
    t, x, y = rng.normal(size=(3, 44))
    tables = [
        bh.anova(bh.lm("y ~ (t + x) * factor(g)", {"t": t + far, "x": x, "g": g, "y": y}), type=2)
        for far in (0, 1e5)
    ]
    assert_frame_equal(*(each.tidy() for each in tables), rel_tol=1e-6)


@pytest.mark.parametrize("options", [{}, {"weights": "w", "vcov": "HC1"}])
def test_absorbed_effects_give_the_answers_of_their_indicators(options):
    jobs = pl.read_csv(DATA / "jobs.csv").with_columns(born=pl.col("person") % 7 / 10)

    def both(terms):
        formulas = f"wage ~ {terms} | person", f"wage ~ factor(person) + {terms}"
        return [bh.lm(f, jobs, where="person > 2", **options) for f in formulas]

    fits, smaller = both("hours * factor(year) + I(hours^2)"), both("poly(hours, 2)")
    for ask in (
        lambda fit: bh.slopes(fit, by="year", at={"hours": [30, 40]}),
        lambda fit: bh.delta_method(fit, "-hours / (2 * `I(hours^2)`)"),
        lambda fit: bh.anova(fit, type=2),
        lambda fit: bh.anova(fit, type=3),
    ):
        got, wanted = (ask(fit).tidy() for fit in fits)
        assert_frame_equal(got, wanted[-got.height :], rel_tol=1e-7)
    assert_frame_equal(*(bh.anova(pair).tidy().drop("model") for pair in zip(fits, smaller)))
    got, wanted = (bh.anova(fit, type=2).tidy() for fit in both("born + hours + union"))
    assert_frame_equal(got, wanted[1:], rel_tol=1e-7)
    for message, ask in {
        r"factor\(person\)": lambda: bh.means(fits[0], "year"),
        "absorb different": lambda: bh.anova(fits[0], smaller[1]),
        "absorbed": lambda: bh.bootstrap(fits[0]),
    }.items():
        with pytest.raises(bh.BetahatError, match=message):
            ask()


def test_an_instrumented_fits_means_and_slopes_are_its_predictions():
    jobs = pl.read_csv(DATA / "jobs.csv")
    fit = bh.lm("wage ~ region | training + I(training^2) ~ near * fee + I(fee^2)", jobs)
    grid = {"region": ["east", "north", "west"], "training": [jobs["training"].mean()] * 3}
    got = bh.means(fit, "region").tidy()["estimate", "conf_low", "conf_high"]
    assert_allclose(got, fit.predict(grid, interval="confidence")[:, :3])
    wanted = bh.delta_method(fit, "training + 2 * 3 * `I(training^2)`").tidy()
    assert_allclose(bh.slopes(fit, at={"training": 3}).tidy()[:, 2:], wanted[:, 1:])
    with pytest.raises(bh.NotAvailable, match="two-stage"):
        bh.bootstrap(fit)
