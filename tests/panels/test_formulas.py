"""What users may write after a '|', the data that they may absorb, and what is refused."""

import base64
import datetime
import hashlib
import json
import pickle
import subprocess
import sys
from functools import reduce
from operator import getitem

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from distributed import Client
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import betahat as bh
from betahat.cli.main import main

from . import twin

MODEL = "y ~ a + b | person + year"


@pytest.fixture(scope="module")
def table():
    return twin.without_singletons(twin.panel(0).drop_nulls(), ["person", "firm", "year"])


def same(fit, other, rtol=1e-9):
    """In the terms that the first has."""
    wanted = other.tidy().filter(pl.col("term").is_in(fit.terms))
    assert_frame_equal(fit.tidy(), wanted, rel_tol=rtol, abs_tol=1e-12)


def reloaded(fit, folder):
    bh.save(fit, folder / "m.json")
    return bh.load(folder / "m.json")


@pytest.mark.parametrize(
    ("terms", "absorbed", "indicators"),
    [
        ("a * factor(region > 1 & year > 2002)", "person", "factor(person)"),
        ("poly(a, 2) + offset(2 * b)", "factor(person) + year", "factor(person) + factor(year)"),
        ("a + firm + a:firm", "person", "factor(person)"),
        ("a", "region:year", "interaction(region, year)"),
        ("a", "(region^year) + year^region", "interaction(region, year)"),
        ("a", "cut(b, 4) + I(z1 > 0)", "cut(b, 4) + I(z1 > 0)"),
        ("a", "toupper(firm)", "firm"),
    ],
)
def test_absorbing_is_fitting_the_indicators(table, terms, absorbed, indicators, tmp_path):
    fit = bh.lm(f"y ~ {terms} | {absorbed}", table, weights="w")
    dense = bh.lm(f"y ~ {indicators} + {terms}", table, weights="w")
    assert_allclose(
        fit.tidy()[:, 1:], dense.tidy()[1:].filter(pl.col("term").is_in(fit.terms))[:, 1:]
    )
    shared = "r_squared", "adj_r_squared", "sigma", "df_residual", "log_lik", "aic", "bic", "mae"
    assert_frame_equal(fit.glance()[shared], dense.glance()[shared], rel_tol=1e-9)
    assert_allclose(reloaded(fit, tmp_path).predict(table)["fit"], dense.predict(table)["fit"])
    assert_allclose(fit.augment()["fitted"], dense.augment()["fitted"])


def test_effects_alone(table, tmp_path):
    fit = bh.lm("y ~ 1 | year", table, cluster="person")
    means = table.group_by("year").agg(pl.col("y").mean()).sort("year")
    effects = bh.fixed_effects(reloaded(fit, tmp_path)).tidy()
    assert effects["level"].to_list() == [str(year) for year in means["year"]]
    assert_allclose(effects["estimate"], means["y"])
    assert fit.tidy().is_empty() and "Absorbed: year (6 levels)" in str(fit)


def test_the_dot_leaves_out_what_follows_the_bar(table):
    fit = bh.lm("y ~ . | person | d1 ~ z1", table["y", "a", "person", "d1", "z1", "b"])
    assert fit.terms == ["a", "b", "d1"]
    same(fit, bh.lm("y ~ 0 + a + b | person | d1 ~ z1 + a", table))


YEAR = pl.col("year")
CODINGS = {
    "padded text": (YEAR - 2000).cast(pl.String).str.zfill(3),
    "category": YEAR.cast(pl.String).cast(pl.Categorical),
    "enum": YEAR.cast(pl.String).cast(pl.Enum(map(str, range(2009, 1990, -1)))),
    "date": pl.date(YEAR, 1, 1),
    "time": pl.datetime(2020, 1, 1, 0, 0, YEAR - 2000),
    "fraction": YEAR / 7,
    "single": (YEAR / 7).cast(pl.Float32),
    "negative": (2002 - YEAR).cast(pl.Int8),
    "long": YEAR + 2**62,
    "unsigned": YEAR.cast(pl.UInt64) + pl.lit(2**63, pl.UInt64),
}


@pytest.mark.parametrize("coding", CODINGS)
def test_levels_of_any_type(table, coding, tmp_path):
    gap = pl.int_range(pl.len()) != 5
    coded = table.with_columns(year=pl.when(gap).then(CODINGS[coding]))
    fit, plain = bh.lm(MODEL, coded), bh.lm(MODEL, table.filter(gap))
    same(fit, plain)
    assert "year is missing in 1" in fit.notes[0]
    wanted = plain.predict(table)["fit"].scatter(5, None)
    for each in (fit, reloaded(fit, tmp_path), pickle.loads(pickle.dumps(fit))):
        assert_allclose(each.predict(coded)["fit"], wanted)
        assert bh.fixed_effects(each).tidy().filter(factor="year")["level"].n_unique() == 6


def test_levels_are_named_as_they_were_given(table):
    dated = table.with_columns(day=pl.date(YEAR, 3, 1), late=YEAR > 2002)
    fit = bh.lm("y ~ a | day + late^region", dated)
    levels = bh.fixed_effects(fit).tidy()["level"]
    assert (levels[0], levels[6]) == ("2000-03-01", "FALSE^0")
    new = {"a": [1], "day": [datetime.date(2000, 3, 1)], "late": [False], "region": [0]}
    assert fit.predict(new).equals(fit.predict(new | {"day": ["2000-03-01"], "region": [0.0]}))


def test_unseen_and_missing_levels_predict_null(table):
    fit = bh.lm("y ~ a | person + firm", table)
    person, firm = table["person"][0], table["firm"][0]
    new = {"a": [0] * 5, "person": [person, -1, None, person, person]}
    found = fit.predict(new | {"firm": [firm, firm, firm, "new", " "]})["fit"]
    assert found.is_null().to_list() == [False, True, True, True, True]
    with pytest.raises(bh.MissingColumn, match="firm"):
        fit.predict(new)


def test_where_and_zero_weights_leave_rows_out_before_singletons_are_found(table):
    wanted = bh.lm(MODEL, table.filter(YEAR > 2002), weights="w", cluster="firm")
    assert wanted.absorbed.singletons and "singletons dropped" in wanted.notes[0]
    zeroed = table.with_columns(pl.col("w") * (YEAR > 2002))
    same(bh.lm(MODEL, zeroed, weights="w", cluster="firm"), wanted)
    for data in (table, table.lazy(), table.to_pandas()):
        fit = bh.lm(MODEL, data, weights="w", cluster="firm", where="year > 2002")
        same(fit, wanted)
        assert (table["year"].gather(fit.augment()["row"]) > 2002).all()


def test_a_level_that_only_singletons_have_gets_no_coefficient(table):
    lone = table[:1].with_columns(person=pl.lit(-5, pl.Int64), firm=pl.lit("a"), a=1e6)
    fit = bh.lm("y ~ a + firm | person", pl.concat([lone, table]))
    same(fit, bh.lm("y ~ a + firm | person", table))
    resid = fit.augment(pl.concat([lone, table]))["resid"]
    assert resid[0] is None and resid[1:].equals(fit.augment()["resid"])
    assert "removes person -5." in fit.notes[0] and fit.range_of("a")[1] < 1e6


def test_a_stream_may_come_in_any_order():
    table = twin.panel(1)
    shuffled = table.lazy().map_batches(lambda rows: rows.sample(fraction=1, shuffle=True))
    same(bh.lm(MODEL, shuffled, cluster="firm"), bh.lm(MODEL, table, cluster="firm"))


@pytest.mark.parametrize(
    ("column", "note"),
    [
        (pl.col("person").sin(), "v is absorbed by the effects of person and year"),
        (YEAR - pl.col("person") / 7, "v is absorbed by"),
        (1e9 + YEAR * 1e7 + pl.col("person").sqrt(), "v is absorbed by"),
        ((YEAR - pl.col("person") / 7).cast(pl.Float32), "v is absorbed by"),
        ((YEAR.sin() + pl.col("person").sqrt()).round(10), "v is absorbed by"),
        (pl.lit(0.1), "v does not vary"),
        (pl.col("b") + 1e4 * pl.col("person").sin(), "v is collinear with b, given the effects"),
    ],
)
def test_an_absorbed_predictor_is_aliased_and_named(table, column, note):
    table = table.with_columns(v=column)
    fit = bh.lm("y ~ b + v + a | person + year", table, cluster="person")
    assert np.isnan(fit.coef["v"]) and note in fit.notes[0]
    same(plain := bh.lm("y ~ b + a | person + year", table, cluster="person"), fit)
    assert_allclose(fit.predict(table)["fit"], plain.predict(table)["fit"])
    assert fit.predict(table.with_columns(pl.col("v") * 2))["fit"].null_count() > len(table) - 9


@pytest.mark.parametrize("formula", [MODEL, "y ~ b | person | a ~ z1 + z2", "y ~ b | a ~ z2"])
def test_units_and_offsets_change_nothing(table, formula):
    table = table.with_columns((pl.col("a", "y", "z2") * 64).round() / 64)
    wanted = bh.lm(formula, table, cluster="firm").tidy().filter(term="a")[:, 1:3].to_numpy()
    moved = table.with_columns(pl.col("a", "y", "z2") + 1.7e9)
    found = bh.lm(formula, moved, cluster="firm").tidy().filter(term="a")[:, 1:3]
    assert_allclose(found, wanted, rtol=1e-9)
    scaled = table.with_columns(pl.col("a") * 1e-12, pl.col("b", "z2") * 1e14)
    found = bh.lm(formula, scaled, cluster="firm").tidy().filter(term="a")[:, 1:3]
    assert_allclose(found, wanted * 1e12, rtol=1e-9)


@pytest.mark.parametrize(
    ("column", "options"),
    [
        ((pl.col("person") == 9) & (YEAR > 2002), {"cluster": "person"}),
        (pl.int_range(pl.len()) == 7, {"vcov": "HC1"}),
    ],
)
def test_one_treated_cluster_or_row_has_no_standard_error(table, column, options):
    table = table.with_columns(treated=column.cast(pl.Int8))
    fit = bh.lm("y ~ a + treated | person + year", table, **options)
    assert fit.tidy()["estimate"].null_count() == 0
    assert fit.tidy()["std_error"].is_null().to_list() == [False, True]


def test_exact_fits_have_no_tests(table):
    fit = bh.lm("I(sin(person) + year) ~ a | person + year", table)
    assert "absorbed effects fit" in fit.notes[0]
    assert fit.glance()["r_squared", "within_r_squared", "p_value"].row(0) == (1, None, None)
    fit = bh.lm("I(2 * d1 + a) ~ a | d1 ~ z1 + z2", table)
    assert fit.is_exact and fit.coef["d1"] == pytest.approx(2)
    assert np.isnan(fit.instruments.tests.overidentification.statistic)
    four = {"y": [1, 2, 4, 9], "x": [0, 0, 0, 1], "g": [1, 1, 2, 2], "t": [1, 2, 1, 2]}
    fit = bh.lm("y ~ x | g + t", four, cluster="g")
    assert fit.coef["x"] == pytest.approx(4) and fit.glance()["df_residual"][0] == 0
    assert "solved exactly" in str(fit)


def test_instruments_may_be_factors_and_interactions(table):
    columns = bh.model_matrix("~ firm + z1:a + d1:a", table)[:, 1:]
    named = columns.rename({name: f"c{j}" for j, name in enumerate(columns.columns)})
    *instruments, crossed = named.columns
    fit = bh.lm("y ~ a | d1 + a:d1 ~ firm + a:z1", table, cluster="person")
    formula = f"y ~ a | d1 + {crossed} ~ {' + '.join(instruments)}"
    plain = bh.lm(formula, table.hstack(named), cluster="person")
    assert_allclose(fit.tidy()[:, 1:], plain.tidy()[:, 1:], rtol=1e-8)
    assert_allclose(bh.first_stage(fit).tidy()[:, 1:], bh.first_stage(plain).tidy()[:, 1:], 1e-6)


def test_an_instrumented_factor_without_an_intercept(table):
    table = table.with_columns(took=pl.col("d1") > 1, offered=pl.col("z1") > 0)
    cells = bh.lm("y ~ 0 | took ~ offered", table).coef
    wald = table.group_by("offered").agg(pl.col("y", "took").mean())
    effect = wald["y"].diff()[1] / wald["took"].diff()[1]
    assert cells["tookTRUE"] - cells["tookFALSE"] == pytest.approx(effect)


def test_idle_instruments_and_suspect_terms_are_named(table):
    fit = bh.lm("y ~ I(d1^2) | person | d1 ~ z1 + I(2 * z1) + region", table)
    same(fit, bh.lm("y ~ I(d1^2) | person | d1 ~ z1", table))
    assert "I(2 * z1) and region" in fit.notes[0] and "exogenous: I(d1^2)" in fit.notes[1]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a | d1 + d2 ~ z1", {}, "too few instruments: 1 usable one for 2"),
        ("y ~ a | d1 ~ a", {}, "too few instruments: 0"),
        ("y ~ a | d1 ~ 1", {}, "too few instruments: 0"),
        ("y ~ a | person | d1 ~ region", {}, "too few.*add nothing.*region"),
        ("y ~ a + d1 | d1 ~ z1", {}, "leave it out before"),
        ("y ~ a | d1 ~ d1 + z1", {}, "its own instrument"),
        ("y ~ a | d1 ~ y", {}, "response"),
        ("y ~ a | d1 ~ z1 + offset(b)", {}, "Only terms"),
        ("y ~ a | d1 ~ .", {}, "only before the first"),
        ("y ~ a | d1 ~ z1 | person", {}, "has the form"),
        ("y ~ a | person | year", {}, "has the form"),
        ("y ~ a ~ z1", {}, "one '~'"),
        ("y ~ a | person * year", {}, "cross them with"),
        ("y ~ a | person - 1", {}, "list the factors"),
        ("y ~ a | persn", {}, "Did you mean 'person'"),
        ("y ~ a | poly(year, 2)", {}, "cannot be absorbed"),
        ("y ~ a | b", {}, "No row is left"),
        ("y ~ a | I(person * 1e17)", {}, "too long"),
        ("y ~ a + (1 | person)", {}, "no random effects"),
        ("y ~ a | person", {"vcov": "HC3"}, r"'HC1'.*factor\(person\)"),
        ("y ~ a | person", {"vcov": "CR2", "cluster": "firm"}, r"factor\(person\)"),
        ("y ~ a | d1 ~ z1", {"vcov": "HC2"}, "instruments lacks"),
    ],
)
def test_refusals(table, formula, options, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.lm(formula, table, **options)


def test_an_instrument_that_predicts_nothing_identifies_nothing():
    rows = {"y": [1, 5, 2, 7], "d": [1, 2, 1, 2], "z": [0, 0, 1, 1]}
    with pytest.raises(bh.BetahatError, match="do not identify d"):
        bh.lm("y ~ 1 | d ~ z", rows)


@pytest.mark.parametrize("name", ["lasso", "ridge", "lad", "lm_mle", "model_matrix"])
def test_only_lm_takes_a_bar(table, name):
    for formula in (MODEL, "y ~ a | d1 ~ z1"):
        with pytest.raises(bh.NotAvailable, match=r"Only lm\(\)"):
            getattr(bh, name)(formula, table)


def test_only_right_intervals_are_given(table):
    with pytest.raises(bh.NotAvailable, match="absorbed effects"):
        bh.lm(MODEL, table).predict(table, interval="confidence")
    fit = bh.lm("y ~ a | d1 ~ z1", table, vcov="HC1")
    with pytest.raises(bh.NotAvailable, match="no prediction interval"):
        fit.predict(table, interval="prediction")
    found = fit.predict({"a": [0], "d1": [0]}, interval="confidence")
    assert_allclose(found["lower", "upper"], fit.tidy()[:1]["conf_low", "conf_high"])


def test_too_many_levels_show_the_bar():
    rows = {"y": np.arange(24_000.0), "id": np.arange(24_000) // 2}
    with pytest.raises(bh.BetahatError, match=r"'y ~ x \| id'"):
        bh.lm("y ~ factor(id)", rows)


def test_the_command_line_fits_saves_and_predicts(table, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    table.write_csv("jobs.csv")
    formula = "y ~ a | person + firm | d1 ~ z1"
    assert main(["fit", "jobs.csv", formula, "--cluster", "person", "--save", "m.json"]) == 0
    assert "First-stage F for d1" in capsys.readouterr().out
    assert main(["predict", "m.json", "jobs.csv", "--output", "out.csv"]) == 0
    assert_allclose(pl.read_csv("out.csv")["fit"], bh.lm(formula, table).augment()["fitted"])


def test_a_panel_needs_no_compiler_and_a_plain_fit_no_sparse_solver():
    code = (
        "import sys, betahat as bh; cars = bh.dataset('mtcars'); str(bh.lm('mpg ~ wt', cars));"
        "assert 'scipy.sparse.csgraph' not in sys.modules;"
        "str(bh.lm('mpg ~ wt | cyl + gear', cars)); assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_workers_in_other_processes(table):
    formula = "y ~ a | person + firm | d1 ~ z1 + z2"
    wanted = bh.lm(formula, table, cluster="firm")
    frame = dd.from_pandas(table.to_pandas(), npartitions=3)
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None):
        fit = bh.lm(formula, frame, cluster="firm")
        same(fit, wanted)
        assert fit.instruments.tests.corrected == pytest.approx(wanted.instruments.tests.corrected)
        assert_allclose(fit.predict(frame)["fit"], wanted.predict(table)["fit"])


def test_stepwise_search_keeps_the_absorbed_factors(table):
    chosen = bh.step(bh.lm("y ~ a + b + region + w | person + year", table), "bic")
    assert chosen.formula == "y ~ a + b | person + year"
    same(chosen, bh.lm(MODEL, table))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        (["absorbed", "df"], 10**6),
        (["absorbed", "factors"], []),
        (["absorbed", "factors", 0, "levels"], [[1, 1]]),
        (["absorbed", "factors", 0, "levels"], [[]]),
        (["absorbed", "factors", 0, "effects"], "AAAA"),
        (["absorbed_factors", 0], ["poly(a, 2)"]),
        (["absorbed_factors", 0], ["unknown"]),
        (["instrumented"], ["b"]),
        (["instrument_tests", "conditional"], {}),
        (["method"], "quantile"),
    ],
)
def test_a_saved_panel_whose_members_disagree_is_refused(table, path, value, tmp_path):
    bh.save(bh.lm("y ~ a | person | d1 ~ z1", table), file := tmp_path / "m.json")
    document = json.loads(file.read_text())
    reduce(getitem, path[:-1], document["model"])[path[-1]] = value
    document["sha256"] = hashlib.sha256(json.dumps(document["model"]).encode()).hexdigest()
    file.write_text(json.dumps(document))
    with pytest.raises(bh.BetahatError, match="damaged"):
        bh.load(file)


def test_another_program_can_predict_from_a_saved_panel(table, tmp_path):
    fit = bh.lm(MODEL, table)
    bh.save(fit, tmp_path / "m.json")
    model = json.loads((tmp_path / "m.json").read_text())["model"]
    row, saved = table.row(0, named=True), model["coefficients"]
    found = saved["base"] + np.subtract([1, row["a"], row["b"]], saved["center"]) @ saved["slopes"]
    for (name,), factor in zip(model["absorbed_factors"], model["absorbed"]["factors"]):
        effects = np.frombuffer(base64.b64decode(factor["effects"]), "<f8")
        found += effects[factor["levels"][0].index(row[name])]
    assert found - model["absorbed"]["average"] == pytest.approx(fit.augment()["fitted"][0])


def test_compare_and_cross_validate_agree_with_indicators(table):
    fits = bh.lm("y ~ a | year", table), bh.lm("y ~ a + factor(year)", table)
    for found in (
        bh.compare(*fits).tidy()["r_squared", "aic"],
        bh.cross_validate(*fits).tidy()["rmse"],
    ):
        assert_allclose(*found.to_numpy())


def test_compare_drops_the_singletons_that_another_models_gaps_make(table):
    table = table.with_columns(b=pl.when(YEAR < 2002).then("b"))
    found = bh.compare(bh.lm("y ~ a | person", table), bh.lm("y ~ b", table)).tidy()
    assert (
        found["nobs"].to_list()
        == [len(twin.without_singletons(table.drop_nulls(), ["person"]))] * 2
    )
