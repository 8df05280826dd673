"""Verdicts on good and faulty data. Each test's numbers are checked against a plain refit."""

import datetime as dt
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import signal, stats

import betahat as bh
from betahat.analysis.diagnostics import independence
from betahat.analysis.diagnostics.partial_residuals import component_plus_residual
from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.formula import rows
from betahat.numerics.shapiro import shapiro_wilk

SIMULATION = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/simulate.py"))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def found(fit, assumption):
    return next((c for c in bh.check(fit).checks if c.assumption == assumption), None)


def applied(remedy, fit, data, **options):
    """As an app would."""
    options = {k: v for k, v in (options | dict(remedy.options)).items() if v is not None}
    data = data.sort(remedy.sort_by) if remedy.sort_by else data
    return getattr(bh, remedy.method or "lm")(remedy.formula or fit.formula, data, **options)


def days(count, step=1):
    return pl.Series([dt.date(2020, 1, 1) + dt.timedelta(step * j) for j in range(count)])


@pytest.mark.parametrize("kind", SIMULATION["GOOD"])
def test_good_data_rarely_gets_a_warning(kind):
    fit = SIMULATION["GOOD"][kind][1]
    assert sum(bool(SIMULATION["warned"](fit, 120, seed)) for seed in range(80)) <= 9


@pytest.mark.parametrize("fault", SIMULATION["FAULTS"])
def test_each_fault_is_found(fault):
    assumption, fit = SIMULATION["FAULTS"][fault]
    assert sum(assumption in SIMULATION["warned"](fit, 500, seed) for seed in range(20)) >= 18


def test_a_tiny_departure_on_many_rows_is_ok():
    x, e = np.random.default_rng(1).normal(size=(2, 400_000))
    row = bh.check(bh.lm(x=x, y=x + 0.02 * x**2 + e)).tidy().row(0, named=True)
    assert row["p_value"] < 1e-20
    assert row["verdict"] == "ok"


@pytest.mark.parametrize("formula", ["mpg ~ wt", "mpg ~ cyl + hp + wt"])
def test_a_plain_curve_is_not_ok(cars, formula):
    assert found(bh.lm(formula, cars), "linearity").verdict == "caution"


@pytest.mark.parametrize(("bend", "degree"), [(np.square, 2), (np.abs, 2), (lambda x: x**3 / 2, 3)])
def test_a_curve_in_one_predictor_is_named_and_tested_as_by_refitting(rng, bend, degree):
    (strong, weak, e), w = rng.normal(size=(3, 300)), rng.uniform(1, 2, 300)
    y = 10 * strong + 0.7 * bend(weak) + e / w**0.5
    data = pl.DataFrame({"strong": strong, "we ak": weak, "y": y, "w": w})
    fit = bh.lm("y ~ strong + `we ak`", data, weights="w")
    curve = found(fit, "linearity")
    assert curve.terms == ("`we ak`",) and "between we ak and y" in curve.finding
    assert curve.remedies[0].formula == f"y ~ strong + poly(`we ak`, {degree})"
    kind = "HC3" if "HC3" in curve.decided.name else "classical"
    curved = applied(curve.remedies[0], fit, data, weights="w", vcov=kind)
    nested = bh.anova(fit, curved).tidy().row(1, named=True)
    assert curve.decided.statistic == pytest.approx(nested["statistic"], rel=1e-8)
    assert curve.decided.p_value == pytest.approx(nested["p_value"] * 4 * (degree - 1), rel=1e-6)
    assert curve.usual.name == "RESET"


def test_an_uneven_spread_does_not_pass_for_a_curve():
    def fit(seed, bend=0):
        x, e = np.random.default_rng(seed).normal(size=(2, 200))
        return bh.lm("y ~ x", {"x": x, "y": x + bend * x**2 + np.exp(x * 0.7) * e})

    checks = [found(fit(seed), "linearity") for seed in range(60)]
    assert sum(each.usual.p_value < 0.01 for each in checks) > 15
    assert sum(each.verdict != "ok" for each in checks) <= 4
    assert found(fit(0, 1.5), "linearity").verdict == "violated"


@pytest.mark.parametrize(
    ("formula", "curved"),
    [
        ("y ~ .", "y ~ . - x + poly(x, 2)"),
        ("y ~ x * z", "y ~ x * z + I(x^2)"),
        ("y ~ 0 + x + z", "y ~ 0 + x + z + I(x^2)"),
        ("y ~ z + scale(x) - 1 + 1", "y ~ z + poly(scale(x), 2) - 1 + 1"),
    ],
)
def test_a_remedy_keeps_the_rest_of_the_formula(rng, formula, curved):
    x, z, e = rng.normal(size=(3, 200))
    fit = bh.lm(formula, data := pl.DataFrame({"x": x, "z": z, "y": x + z + x**2 + e / 2}))
    remedy = found(fit, "linearity").remedies[0]
    assert remedy.formula == curved == shlex.split(remedy.command)[0]
    assert found(applied(remedy, fit, data), "linearity").verdict == "ok"


def test_logs_are_offered_only_where_they_suit(rng):
    x, e = np.exp(rng.uniform(0, 5, 200)), rng.normal(size=200) / 10

    def actions(y):
        return [r.action for r in found(bh.lm("y ~ x", {"x": x, "y": y}), "linearity").remedies]

    assert actions(1 + np.log(x) + e) == ["log_predictor", "curve"]
    assert actions(np.exp(x / 50 + e)) == ["curve", "log_response"]
    assert actions(np.exp(x / 50 + e) - 5) == ["curve"]


def test_component_plus_residual(cars):
    fit = bh.lm("mpg ~ log(wt) + hp + I(hp^2)", cars)
    sample, b, e = RowSample.of(fit, "this"), fit.coef, fit.augment()["resid"].to_numpy()
    x, hp = np.log(cars["wt"].to_numpy()), cars["hp"].to_numpy()
    plot = component_plus_residual(fit, "log(wt)", sample)
    assert plot.x_name == "wt (log)" and plot.x == pytest.approx(x)
    assert plot.y == pytest.approx(b["log(wt)"] * (x - x.mean()) + e)
    plot, curve = component_plus_residual(fit, "hp", sample), b["hp"] * hp + b["I(hp^2)"] * hp**2
    assert plot.line[1] == pytest.approx((curve - curve.mean())[hp.argsort()])


def test_a_season_is_found_in_any_order():
    sales = bh.dataset("sales").sample(fraction=1, shuffle=True, seed=1)
    fit = bh.lm("sales ~ date + advertising", sales)
    season = found(fit, "independence")
    assert season.verdict == "violated" and "too little in December" in season.finding
    seasonal = applied(season.remedies[0], fit, sales)
    by_month = fit.augment().group_by(sales["date"].dt.month()).agg("resid")["resid"]
    wanted = stats.f_oneway(*by_month).statistic
    assert season.decided.statistic == pytest.approx(wanted, rel=1e-8)
    assert season.usual.p_value > 0.05 and not bh.check(seasonal).warnings


@pytest.mark.parametrize(
    ("dates", "period", "term"),
    [
        (days(140), 7, "weekday(d)"),
        (
            pl.date_range(dt.date(2010, 1, 1), dt.date(2019, 12, 1), "1q", eager=True),
            4,
            "quarter(d)",
        ),
    ],
)
def test_weeks_and_quarters(rng, dates, period, term):
    y = 4 * (np.arange(len(dates)) % period == 2) + rng.normal(size=len(dates))
    remedy = found(bh.lm("y ~ d", {"d": dates, "y": y}), "independence").remedies[0]
    assert remedy.formula == f"y ~ d + {term}"


@pytest.mark.parametrize("n", [70, 400, 6000])
def test_durbin_watson_in_date_order_is_that_of_the_sorted_rows(rng, n):
    y = signal.lfilter([1], [1, -0.6], rng.normal(size=n))
    data = pl.DataFrame({"d": days(n, 7), "y": y, "w": rng.uniform(1, 2, n)})
    shuffled = data.sample(fraction=1, shuffle=True, seed=0)
    fit = bh.lm("y ~ d", shuffled, weights="w")
    runs, in_order = (
        found(fit, "independence"),
        found(bh.lm("y ~ d", data, weights="w"), "independence"),
    )
    assert runs.decided.statistic == pytest.approx(in_order.usual.statistic)
    tests = 2 if n == 70 else 3  # by date, by row, and over two years by month
    assert runs.decided.p_value == pytest.approx(tests * in_order.usual.p_value, rel=1e-6, abs=0)
    assert found(applied(runs.remedies[0], fit, shuffled), "independence").allowed_for
    assert not found(bh.lm("y ~ d", shuffled, vcov="HAC"), "independence").allowed_for


def test_long_runs_in_daily_data_are_no_season():
    def action(seed, season):
        y = signal.lfilter([1], [1, -0.9], np.random.default_rng(seed).normal(size=1460))
        y += season * np.sin(np.arange(1460) / 365 * 2 * np.pi)
        return found(bh.lm("y ~ d", {"d": days(1460), "y": y}), "independence").remedies[0].action

    assert sum(action(seed, 0) == "hac" for seed in range(20)) >= 18
    assert sum(action(seed, 4) == "season" for seed in range(20)) >= 18


def test_rows_that_share_a_date_are_clustered(rng):
    day = rng.integers(40, size=600)
    data = pl.DataFrame(
        {"d": days(40, 7)[day], "y": rng.normal(size=40)[day] + rng.normal(size=600)}
    )
    remedy = found(fit := bh.lm("y ~ d", data), "independence").remedies[0]
    assert remedy.command == "--cluster d"
    assert found(applied(remedy, fit, data), "independence").allowed_for


def test_series_that_run_side_by_side(rng):
    store, day = np.divmod(rng.permutation(2000), 200)
    e = signal.lfilter([1], [1, -0.5], rng.normal(size=(10, 200)))
    data = {"d": days(200, 7)[day], "store": store, "y": e[store, day]}
    check = found(bh.lm("y ~ d", data), "independence")
    assert check.verdict == "violated" and check.decided.size == pytest.approx(0.5, abs=0.15)
    assert found(bh.lm("y ~ d", data, cluster="store"), "independence").allowed_for


def test_sorting_by_the_response_is_no_fault_but_a_growing_series_is(cars):
    check = found(bh.lm("mpg ~ qsec", cars.sort("mpg")), "independence")
    assert check.usual.p_value < 1e-6 and (check.verdict, check.remark) == ("ok", True)
    t = np.arange(40.0)
    assert found(bh.lm("y ~ t", {"t": t, "y": t + np.sin(t / 2)}), "independence").verdict != "ok"


def test_a_verdict_shows_the_test_that_decided_it():
    hidden = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(150, 25))
        checks = bh.check(bh.lm(x=x, y=3 * x[:, 0] + np.exp(0.3 * x[:, 0]) * rng.normal(size=150)))
        row = checks.tidy().row(2, named=True)
        assert row["verdict"] == "ok" or row["decided_p"] < 0.01
        assert row["test"] == "Breusch-Pagan" and row["decided_by"] in str(checks)
        hidden += row["verdict"] != "ok" and row["p_value"] > 0.05
    assert hidden > 3


def test_a_row_that_moves_a_slope_is_a_remark(rng):
    x = np.r_[rng.normal(size=44), 3]
    fit = bh.lm("y ~ x", {"x": x, "y": x + np.r_[rng.normal(size=44), -2.3]})
    check = found(fit, "outliers")
    assert abs(bh.influence(fit).tidy()["dfbetas_x"][44]) > 1
    assert check.rows[0].place == 44 and "row 44 (the 45th row of data)" in check.finding


@pytest.mark.parametrize("seed", range(12))
def test_the_rows_that_move_a_coefficient_are_those_of_influence(seed):
    rng = np.random.default_rng(seed)
    (x, z, e), w = rng.standard_t(4, size=(3, 24)), rng.uniform(1, 9, 24)
    fit = bh.lm("y ~ x + z", {"x": x + 3, "z": z, "y": e}, weights=w)
    shifts = abs(bh.influence(fit).tidy().select("^dfbetas.*$").to_numpy()).max(axis=1)
    check = found(fit, "outliers")
    moving = [row.place for row in check.rows if f"own, {row.phrase} moves the" in check.finding]
    assert moving == [] if shifts.max() <= 1 else set(moving) == set(np.flatnonzero(shifts > 1))
    assert check.remark or check.verdict != "ok" or not moving


def test_a_residual_that_chance_explains_is_still_named(rng):
    x, e = rng.normal(size=(2, 3000))
    check = found(bh.lm(x=x, y=x + np.r_[3.9, e[1:].clip(-3, 3)]), "outliers")
    assert check.verdict == "ok" and re.search(r"row 0 .*, 3\.9 standard deviations", check.finding)


def test_a_slope_that_rests_on_one_row(rng):
    y = rng.normal(size=11)
    check = found(bh.lm(x=[8] * 10 + [19], y=y), "outliers")
    assert (check.verdict, check.rows[0].place) == ("caution", 10)
    assert found(bh.lm("y ~ g", {"g": [*"aaaaabbbbbc"], "y": y}), "outliers").verdict == "ok"


def test_a_wild_row_is_named_as_its_owner_knows_it_and_can_be_left_out(tmp_path):
    houses, formula = bh.dataset("houses"), "`Price ($)` ~ . - Listing"
    houses.write_csv(tmp_path / "a.csv")
    fit = bh.lm(formula, tmp_path / "a.csv", where="Bedrooms > 1")
    shape, wild = bh.check(fit).warnings
    assert wild.rows == ((57, "H-1058", "H-1058 (line 59 of the file)"),)
    assert "Price ($) is 524,700," in wild.finding
    assert shape.assumption == "normality" and not shape.remedies  # it is the same fault
    assert shlex.split(wild.remedies[0].command) == ["--where", wild.remedies[0].options["where"]]
    without = applied(wild.remedies[0], fit, houses)
    assert without.nobs == fit.nobs - 1 and not bh.check(without).warnings
    assert applied(wild.remedies[1], fit, houses, vcov="HC3").estimator.quantile == 0.5


def test_leaving_out_a_row_spares_those_with_the_same_response(rng):
    x, g = np.arange(60.0) % 30, np.repeat(['a "1"', "b\\"], 30)
    y = (x + 20 * (g == "b\\") + rng.normal(size=60) / 4).round()
    y[35] = y[5]
    data = pl.DataFrame({"x": x, "g": g, "y": y, "d": days(30)[x.astype(int)]})
    for formula in ("y ~ x + g", "y ~ d + g"):
        remedy = found(fit := bh.lm(formula, data), "outliers").remedies[0]
        kept = applied(remedy, fit, data).augment()["row"]
        assert set(range(60)) - set(kept) == {35}


def test_collinearity(cars):
    assert found(bh.lm("mpg ~ hp * qsec + I(hp^2)", cars), "collinearity").verdict == "ok"
    check = found(bh.lm("mpg ~ cyl + disp + wt", cars), "collinearity")
    assert check.verdict == "caution" and check.remedies[0].formula == "mpg ~ cyl + wt"
    assert "disp (VIF 9.92)" in check.finding  # R's vif() gives 9.924054
    check = found(bh.lm("mpg ~ I(cyl > 4) + factor(cyl)", cars), "collinearity")
    assert check.verdict == "violated" and check.remedies[0].formula == "mpg ~ factor(cyl)"


def test_a_missing_intercept(cars):
    for formula in ("mpg ~ 0 + wt", "mpg ~ wt - 1", "mpg ~ -1 + wt"):
        check = found(bh.lm(formula, cars), "zero_mean")
        assert check.verdict == "violated" and check.remedies[0].formula == "mpg ~ wt"


@pytest.mark.parametrize(
    ("name", "values", "action"),
    [
        ("customer_id", np.arange(100) * 7 + 1000, "drop_term"),
        ("PassengerId", np.arange(100), "drop_term"),
        ("Order No.", np.arange(100) * 3, "drop_term"),
        ("house", np.arange(100) * 37 % 100 + 1, "drop_term"),
        ("StoreID", np.arange(100) % 8, "as_factor"),
        ("name", [f"n{j}" for j in range(100)], "drop_term"),
        ("day", np.arange(100), None),
        ("paid", np.arange(100) * 7, None),
        ("visit number", np.arange(100) % 5, None),
        ("score", np.r_[0, np.arange(98) % 50 + 20, 99], None),
    ],
)
def test_an_id_among_the_predictors(rng, name, values, action):
    x, e = rng.normal(size=(2, 100))
    check = found(bh.lm("y ~ .", {"x": x, name: values, "y": x + e}), "identifiers")
    assert (check and check.remedies[0].action) == action


def test_small_batches_give_the_same_checks(rng, monkeypatch):
    n = 9000
    x, z, e = rng.normal(size=(3, n))
    day = rng.integers(900, size=n)
    y = x + 0.3 * z**2 + np.sin(day / 30) + np.exp(x / 3) * e + 30 * (np.arange(n) % 4000 == 9)
    data = pl.DataFrame({"x": x, "z": z, "g": day % 13, "d": days(900)[day], "y": y})
    monkeypatch.setattr(independence, "MOST_DATED_ROWS", 3000)
    wanted = bh.check(bh.lm("y ~ x + z + factor(g) + d", data))
    monkeypatch.setattr(rows, "_CHUNK_CELLS", 0)
    monkeypatch.setattr(rows, "_LEAST_ROWS", 700)
    got = bh.check(bh.lm("y ~ x + z + factor(g) + d", data.lazy()))
    assert len(got.warnings) >= 4
    for one, other in zip(got.checks, wanted.checks, strict=True):
        assert (one.verdict, one.finding, one.remedies) == (
            other.verdict,
            other.finding,
            other.remedies,
        )
        assert one.decided[1:] == pytest.approx(other.decided[1:], rel=1e-7, nan_ok=True)


def test_the_command_line_gets_options_in_place_of_python():
    checks = bh.check(bh.lm("`Price ($)` ~ . - Listing", bh.dataset("houses")))
    assert "lad(...)" in str(checks) and "lad(...)" in checks.tidy()["advice"][-1]
    assert "--method lad" in str(checks.on_command_line())


@pytest.mark.parametrize("n", [4, 5, 6, 11, 12, 5000])
def test_shapiro_wilk_agrees_with_scipy(n):
    values = np.random.default_rng(n).normal(size=n)
    assert shapiro_wilk(values) == pytest.approx(tuple(stats.shapiro(values)), rel=1e-5)


def test_absorbed_effects_get_the_checks_that_need_no_leverage(rng):
    person, (x, e) = np.repeat(np.arange(100), 12), rng.normal(size=(2, 1200))
    data = pl.DataFrame({"person": person, "x": x, "y": x + 5 * rng.normal(size=100)[person]})
    checks = bh.check(bh.lm("y ~ x | person", data.with_columns(pl.col("y") + e)))
    assert not checks.warnings and "linearity" not in checks.tidy()["assumption"]
    faults = {
        "independence": signal.lfilter([1], [1, -0.7], e),
        "equal_variance": e * np.exp(x / 3),
        "outliers": np.r_[12, e[1:]],
    }
    for assumption, errors in faults.items():
        fit = bh.lm("y ~ x | person", faulty := data.with_columns(pl.col("y") + errors))
        after = found(applied(found(fit, assumption).remedies[0], fit, faulty), assumption)
        assert after.verdict == "ok" or after.allowed_for


def test_absorbing_a_factor_leaves_a_standardised_coefficient_alone(cars):
    absorbed, dense = (bh.lm(f"mpg ~ wt {more}", cars) for more in ("| cyl", "+ factor(cyl)"))
    assert bh.importance(absorbed).tidy().row(0)[1:] == pytest.approx(
        bh.importance(dense).tidy().row(0)[1:]
    )


def test_instruments(rng):
    a, b, idle, u, e = rng.normal(size=(5, 500))
    d = a + b + u
    data = {"a": a, "b": b, "idle": idle, "d": d, "y": d + u + e, "leaky": d + u + e + b}
    good = bh.lm("y ~ 1 | d ~ a + b", data)
    assert not bh.check(good).warnings and found(good, "endogeneity").decided.p_value < 1e-6
    first = bh.lm("d ~ a + b", data).glance()["statistic"][0]
    assert found(good, "instrument_strength").decided.statistic == pytest.approx(first)
    assert found(bh.lm("y ~ 1 | d ~ idle", data), "instrument_strength").verdict == "violated"
    leaky = bh.lm("leaky ~ 1 | d ~ a + b", data)
    sargan = 500 * bh.lm(x=np.c_[a, b], y=leaky.augment()["resid"]).glance()["r_squared"][0]
    check = found(leaky, "overidentification")
    assert check.verdict == "violated" and check.decided.statistic == pytest.approx(sargan)


@pytest.mark.parametrize(
    ("labels", "phrase"),
    [
        ([f"{j:03}" for j in range(40)], "007"),
        ([f'a "{j}\\' for j in range(40)], 'a "7\\'),
        (days(40), "the row for 2020-01-08"),
        (days(40).cast(pl.Datetime), "the row for 2020-01-08"),
    ],
)
def test_a_row_with_a_label_is_named_and_left_out_by_it(rng, labels, phrase):
    x, e = rng.normal(size=(2, 40))
    data = pl.DataFrame({"id": labels, "x": x, "y": np.where(np.arange(40) == 7, 15.4321, x + e)})
    wild = found(fit := bh.lm("y ~ x", data), "outliers")
    assert wild.rows[0].phrase == phrase and "value of y is 15.4321," in wild.finding
    assert wild.remedies[0].options["where"].startswith("id != ")
    assert set(range(40)) - set(applied(wild.remedies[0], fit, data).augment()["row"]) == {7}


def test_a_warning_leads_with_the_row_that_causes_it(rng):
    x, y = np.r_[rng.normal(size=199), 100], np.r_[3.6, rng.normal(size=199).clip(-2, 2)]
    check = found(bh.lm(x=x, y=y + np.r_[np.zeros(199), 12]), "outliers")
    assert "furthest row from the fit is row 0" in check.finding and "row 199" in check.headline


def test_an_aliased_term_is_not_blamed_for_a_curve(cars):
    fit = bh.lm("mpg ~ wt + hp + t", cars.with_columns(t=100 * pl.col("wt") + pl.col("hp")))
    assert "t" not in found(fit, "linearity").terms


def test_a_missed_interaction_of_two_factors_has_a_remedy(rng):
    a, b = np.divmod(rng.permutation(120) % 4, 2)
    y = a + b + 3 * a * b + rng.normal(size=120)
    data = {"a": np.where(a, "p", "q"), "b": np.where(b, "u", "v"), "y": y - y.mean()}
    assert found(bh.lm("y ~ a + b", data), "linearity").remedies[0].formula == "y ~ a + b + a:b"


def test_a_predictor_with_a_clear_effect_is_not_dropped_for_collinearity(rng):
    x, gap, e = rng.normal(size=(3, 200))
    data = {"x": x, "z": x + gap / 5, "y": x - 2 * gap + e / 3}  # without z, x changes sign
    check = found(bh.lm("y ~ x + z", data), "collinearity")
    assert check.verdict == "violated" and check.allowed_for and not check.remedies
