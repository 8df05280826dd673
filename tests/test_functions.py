"""The table of formula functions: values, constants, derivatives, inverses and Excel forms."""

import datetime as dt
import json
import shutil
import subprocess
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import openpyxl
import polars as pl
import pytest
from numpy.testing import assert_allclose

import betahat as bh
from betahat.data.sources.kinds import as_kind
from betahat.formula import constants
from betahat.formula.derivatives import derivative
from betahat.formula.excel import excel_formula
from betahat.formula.functions import calls, evaluate
from betahat.formula.functions.table import FUNCTIONS
from betahat.formula.meaning import (
    DEVIATION,
    PERCENT,
    centres,
    grouping_columns,
    natural_step,
    only_relabels,
    value_columns,
)
from betahat.formula.new_rows import new_rows
from betahat.formula.response import response_scale
from betahat.formula.rows import prepare
from betahat.formula.syntax import parse
from betahat.numerics.order_statistics import exact_quantiles

FOLDER = Path(__file__).parent / "reference" / "expressions"
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
ROWS = pl.read_csv(FOLDER / "rows.csv", try_parse_dates=True)


def learned(text, data=ROWS):
    """An expression's design and node."""
    design = prepare(f"~ {text}", data, needs_response=False).design
    return design, design.nodes[design.variables[0]]


def columns_of(design, data=ROWS):
    return {name: as_kind(data[name], kind, name, 0) for name, kind in design.kinds.items()}


def value(design, node, columns):
    with np.errstate(all="ignore"):
        return evaluate(node, columns, design.constants, design.kinds)


def entries_in(nodes):
    return [call.function for top in nodes for node in top.walk() for call in calls(node)]


@pytest.mark.parametrize("text", ANSWERS)
def test_names_values_and_missing_rows_are_rs(text):
    matrix = bh.model_matrix(f"~ 0 + row + {text}", ROWS)
    assert matrix.columns == ANSWERS[text]["names"]
    assert_allclose(matrix.to_numpy().T, ANSWERS[text]["columns"], rtol=1e-12, atol=1e-14)


def test_r_has_answered_for_every_entry():
    used = entries_in(learned(text)[1] for text in ANSWERS)
    assert [name for name, entry in FUNCTIONS.items() if entry not in used] == []


@pytest.mark.parametrize("text", ANSWERS)
def test_a_saved_model_gives_new_rows_the_constants_and_levels_of_the_fit(text, tmp_path):
    data = ROWS.with_columns(y=pl.col("row").sqrt())
    fit = bh.lm(f"y ~ {text}", data)
    every = fit.predict(data)["fit"].to_numpy()
    assert np.isfinite(every).any()
    bh.save(fit, tmp_path / "model.json")
    loaded = bh.load(tmp_path / "model.json")
    assert loaded.terms == fit.terms
    for row in (0, 3, 8):
        assert_allclose(loaded.predict(data[row])["fit"].to_numpy(), every[row], atol=1e-9)


@pytest.mark.parametrize("text", ANSWERS)
def test_derivatives_agree_with_finite_differences(text):
    design, node = learned(text)
    rng, step = np.random.default_rng(0), 1e-6
    columns = columns_of(design)
    moving = [name for name in "xzp" if name in columns]
    columns |= {name: columns[name] + rng.uniform(0.01, 0.04, len(ROWS)) for name in moving}
    for name in moving if node.label not in design.levels else []:
        up, down = (value(design, node, columns | {name: columns[name] + h}) for h in (step, -step))
        expected = (up - down) / (2 * step)
        slope = derivative(node, name, columns, design.constants, design.kinds)
        known = np.isfinite(expected)
        slope = np.broadcast_to(slope, known.shape)
        assert_allclose(slope[known], expected[known], rtol=1e-5, atol=1e-6)


def test_rounding_gives_the_nearer_decimal():
    x = np.random.default_rng(0).normal(0, 100, 2000)
    for digits in (-1, 0, 1, 3, 6):
        rounded = bh.model_matrix(f"~ 0 + round(x, {digits})", {"x": x}).to_series()
        assert_allclose(rounded, [round(v, digits) for v in x.tolist()], rtol=1e-14)


def test_the_calendar_agrees_with_pythons():
    hours = np.random.default_rng(0).integers(-2_000_000, 2_000_000, 3000).tolist()
    times = [dt.datetime(1970, 1, 1) + dt.timedelta(hours=h) for h in hours]
    parts = "year(t) + as.numeric(quarter(t)) + as.integer(month(t)) + as.numeric(weekday(t))"
    tests = 'I(month(t) >= 11) + I(quarter(t) %in% 2:3) + I(t < "1999-12-31 13:30")'
    limit = dt.datetime(1999, 12, 31, 13, 30)
    for unit in ("ms", "ns"):
        data = {"t": pl.Series(times).dt.cast_time_unit(unit)}
        assert bh.model_matrix(f"~ 0 + {parts}", data).rows() == [
            (t.year, (t.month + 2) // 3, t.month, t.isoweekday()) for t in times
        ]
        assert bh.model_matrix(f"~ {tests}", data)[:, 1:].rows() == [
            (t.month >= 11, 4 <= t.month <= 9, t < limit) for t in times
        ]


def test_dates_held_as_text_are_compared_as_dates():
    data = {"d": ["29 Jan 2024", "3 Feb 2024", "30 Dec 2023"]}
    assert bh.model_matrix('~ I(d > "2024-01-01")', data)[:, 1].to_list() == [1, 1, 0]


def test_a_calendar_in_another_time_zone_is_refused():
    times = pl.Series([dt.datetime(2024, month, 1) for month in (1, 2, 2)])
    local = {"y": [1, 2, 4], "t": times.dt.replace_time_zone("Europe/Paris")}
    assert bh.lm("y ~ t", local).nobs == 3
    for term in ("month(t)", 'I(t >= "2024-02-01")'):
        fit = bh.lm(f"y ~ {term}", local | {"t": times})
        with pytest.raises(bh.BetahatError, match="is in Europe/Paris"):
            new_rows(fit.design, local)
        with pytest.raises(bh.BetahatError, match="no time zone"):
            bh.lm(f"y ~ {term}", pl.DataFrame(local).to_pandas())


def test_float32_decimals_are_the_decimals_that_were_typed():
    doubles = {"y": np.arange(9.0) ** 2, "dose": np.array([0.1, 0.2, 0.7] * 3)}
    singles = doubles | {"dose": np.float32(doubles["dose"])}
    terms = ["factor(dose)", "as.character(dose)", "I(dose == 0.2)", "I(0.1 >= dose)"]
    terms += ["I(dose %in% c(0.1, 0.7))", "cut(dose, c(0, 0.2, 0.7))", 'relevel(dose, "0.2")']
    for term in terms:
        single, double = (bh.lm(f"y ~ {term}", data) for data in (singles, doubles))
        assert single.coef == pytest.approx(double.coef)
        for fit, new in [(single, doubles), (double, singles)]:
            assert_allclose(fit.predict(new)["fit"], double.predict()["fit"])
    long = bh.lm("y ~ factor(x)", {"y": [1, 2, 4], "x": np.float32([1234.567, 2, 2])})
    assert long.predict({"x": [1234.567]})["fit"][0] == pytest.approx(1)
    near = {"x": [1e6, 16777216, 0.1 + 1e-9]}
    tests = "~ I(x == 999999.99) + I(x == 16777217) + I(x == 0.1)"
    assert not bh.model_matrix(tests, near)[:, 1:].to_numpy().any()


# ---- constants


@pytest.mark.parametrize("source", ["stream", "dask"])
def test_constants_are_the_same_from_every_source(source, monkeypatch):
    monkeypatch.setattr(constants, "MOST_HELD", 400)
    monkeypatch.setattr(constants, "_BATCH_ROWS", 700)
    rng, n = np.random.default_rng(0), 5000
    x = np.where(rng.random(n) < 0.02, np.nan, np.sort(rng.lognormal(size=n)))
    days = pl.Series(np.sort(rng.integers(19000, 19900, n))).cast(pl.Date)
    data = pl.DataFrame({"x": x, "k": rng.poisson(2, n), "d": days.cast(pl.Datetime("ms"))})
    formula = (
        "~ I(x - median(x)) + I(k > quantile(k, 0.8)) + I(x/IQR(x)/max(x) - min(x) - var(x))"
        "+ bs(x, 5) + ns(x, 4, Boundary.knots = c(0.5, 3)) + poly(x, 3) + I(k/sum(k))"
        "+ cut(x, 3) + cut(x, quantile(x)) + interaction(month(d), k > 1)"
    )
    other = data.lazy() if source == "stream" else dd.from_pandas(data.to_pandas(), 7)
    expected, found = (bh.model_matrix(formula, table) for table in (data, other))
    assert found.columns == expected.columns
    assert_allclose(found.to_numpy(), expected.to_numpy(), rtol=1e-10, atol=1e-12)


def test_a_value_that_is_the_mean_equals_it(monkeypatch):
    monkeypatch.setattr(constants, "_BATCH_ROWS", 7)
    rng = np.random.default_rng(0)
    for mean in range(-10, 10):
        x = rng.integers(-1000, 1000, 30)
        data = {"x": [mean, *x, 31 * mean - x.sum()]}
        assert bh.model_matrix("~ I(x == mean(x))", data)[0, 1] == 1


@pytest.mark.parametrize("seed", range(12))
def test_exact_quantiles_agree_with_sorting(seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=3000).round([0, 1, 9][seed % 3])
    # The least values are a sample so bad that the first brackets miss.
    sample = rng.choice(values, 400) if seed % 2 else np.sort(values)[:400]
    levels = [0, *np.sort(rng.random(4)), 1]

    def fold(summarise, merge):
        return merge(merge(summarise(values[:9]), summarise(values[:0])), summarise(values[9:]))

    assert_allclose(exact_quantiles(sample, levels, fold), np.quantile(values, levels), atol=1e-14)


GOOD = {
    "scale(x)": {"center": 1.0, "scale": 2.0},
    "poly(x, 2)": {"count": 9, "center": 1.0, "alpha": [0.0, 0.5], "beta": [1.0, 2.0]},
    "ns(x, 2)": {"knots": [0.0, 1.0, 2.0]},
    "cut(x, 2)": {"breaks": [0.0, 1.0, 2.0]},
    "median(x)": {"value": 1.0},
}


@pytest.mark.parametrize(
    ("label", "change", "message"),
    [
        ("scale(x)", {"centre": 1.0}, "must be center and scale"),
        ("scale(x)", {"center": [1.0]}, "'center' .* must be a finite number"),
        ("scale(x)", {"center": "1"}, "a finite number"),
        ("scale(x)", {"scale": 0.0}, "could have learned"),
        ("median(x)", {"value": float("nan")}, "a finite number"),
        ("median(x)", {"value": True}, "a finite number"),
        ("median(x)", {"value": 10**400}, "a finite number"),
        ("poly(x, 2)", {"alpha": [0.0]}, "a list of 2"),
        ("poly(x, 2)", {"alpha": [[0.0], 1.0]}, "a list of 2"),
        ("poly(x, 2)", {"beta": [1.0, 0.0]}, "could have learned"),
        ("ns(x, 2)", {"knots": [0.0, 3.0, 2.0]}, "could have learned"),
        ("cut(x, 2)", {"breaks": [0.0, 0.0, 2.0]}, "could have learned"),
    ],
)
def test_wrong_constants_are_refused(label, change, message):
    nodes = [parse(f"I({text})", str) for text in GOOD]
    constants.validate_constants(nodes, GOOD)
    with pytest.raises(bh.BetahatError, match=message):
        constants.validate_constants(nodes, GOOD | {label: GOOD[label] | change})
    with pytest.raises(bh.BetahatError, match="The constants of"):
        constants.validate_constants(nodes, {k: v for k, v in GOOD.items() if k != label})


# ---- responses

RESPONSES = [
    "p",
    "log(p + 1)",
    "log(p/1000)",
    "log(p, 2)",
    "log(p, 0.5)",
    "log2(p)",
    "log10(3 - p)",
]
RESPONSES += ["log1p(p)", "sqrt(p)", "scale(p)", "scale(log(p))", "I(100 * log(p) - 4)", "exp(-p)"]
RESPONSES += [
    "I(1/p)",
    "I(-2/p)",
    "I(p^3)",
    "I(p^-1)",
    "I((p^0.5 - 1)/0.5)",
    "I(p^-0.3)",
    "sinh(p)",
]
RESPONSES += ["I(2 * 3 * p/4 * -1)", "I(+p - mean(p))", "I(p/max(p))", "asin(sqrt(p))", "qlogis(p)"]
RESPONSES += ["asinh(p)", "atanh(p)", "expm1(p)", "as.numeric(offset(p))", "log(log(p + 2))"]
SHARES = pl.DataFrame({"p": np.linspace(0.05, 0.9, 8)})


def scale_of(response, data=SHARES):
    design = prepare(f"{response} ~ 1", data).design
    values = value(design, design.nodes[design.response], columns_of(design, data))
    return response_scale(design), values


@pytest.mark.parametrize("response", RESPONSES)
def test_a_response_is_undone_to_its_column(response):
    (scale, values), p = scale_of(response), SHARES["p"].to_numpy()
    scale.require_complete()
    assert_allclose(scale.undo(values), p, rtol=1e-12)
    assert scale.increasing == (values[1] > values[0])
    assert_allclose(scale.limits(values.min(), values.max()), p[[0, -1]], rtol=1e-12)
    slopes = np.diff(p) / np.diff(values)
    assert scale.gain == (pytest.approx(slopes[0]) if np.ptp(slopes) < 1e-9 else None)
    if scale.log:
        inside = evaluate(parse(scale.log.inside, str), {"p": p}, {}, {})
        assert_allclose(inside[1:] / inside[:-1], np.exp(scale.log.rate * np.diff(values)))
    if scale.has_mean:  # with only an intercept, smearing gives back the column's mean
        e = values - values.mean()
        smearing = np.exp(scale.log.rate * e).mean() if scale.log else 1
        mean = scale.mean(values.mean(), smearing=smearing, mse=np.mean(e**2))
        assert mean == pytest.approx(p.mean())
    else:
        with pytest.raises(bh.BetahatError, match="does not give the mean"):
            scale.mean(values, smearing=1, mse=1)


def test_every_inverse_is_among_the_responses():
    used = entries_in(scale_of(response)[0].response for response in RESPONSES)
    others = [(name, entry) for name, entry in FUNCTIONS.items() if entry not in used]
    assert [name for name, f in others if f.inverse and not f.relabels] == []


@pytest.mark.parametrize(
    ("response", "inside"),
    [
        ("log(p/1000)", "p"),
        ("log(p + 1)", "p + 1"),
        ("log1p(p)", "1 + p"),
        ("log(2 * (p + 1))", "p + 1"),
        ("log(2 * p * p)", "2 * p * p"),
        ("I(log(p) * 100)", "p"),
        ("sqrt(log(p + 1))", None),
    ],
)
def test_what_a_log_takes_percentages_of(response, inside):
    log = scale_of(response)[0].log
    assert (log and log.inside) == inside


@pytest.mark.parametrize(
    "response",
    ["I(p^2)", "abs(p)", "I(p > 0.5)", "I(p * 0)", "log(p/(1 - p))", "round(p)", "I(2^p + p)"],
)
def test_a_response_that_loses_its_column_is_refused(response):
    with pytest.raises(bh.BetahatError, match="cannot be undone"):
        scale_of(response)[0].require_complete()


def test_predictions_on_the_response_scale(cars):
    def predicted(response):
        return bh.lm(f"{response} ~ wt", cars).predict({"wt": [3]}, scale="response")["fit"][0]

    assert predicted("log(mpg + 1)") == pytest.approx(predicted("log1p(mpg)"))
    assert predicted("log(mpg/1000, 2)") == pytest.approx(predicted("log(mpg)"))
    assert predicted("scale(mpg)") == pytest.approx(predicted("mpg"))


def test_limits_that_leave_a_transformations_range():
    assert scale_of("sqrt(p)")[0].limits(-1, 2) == (0, 4)
    assert scale_of("I(1/p)")[0].limits(-1, 2) == (-np.inf, np.inf)


# ---- wording


def test_natural_steps():
    for text in ("log(z)", "log(z, 3)", "I(log10(z))", "scale(z)", "scale(z, 1, 5)"):
        design, node = learned(text)
        step = natural_step(node, design)
        end = 7 * (1 + step.change / 100) if step.unit == PERCENT else 7 + step.change
        assert np.diff(value(design, node, {"z": np.array([7, end])})) == pytest.approx(step.size)
        assert (step.inner.label, step.unit == DEVIATION) == ("z", text == "scale(z)")
    assert natural_step(*learned("sqrt(z)")[::-1]) is None
    assert centres(*learned("I(scale(row) * (row - min(row)))")[::-1]) == [8.5, 1]


@pytest.mark.parametrize(
    ("text", "relabels", "grouping", "values"),
    [
        ("g", True, "", "g"),
        ("I(g)", True, "", "g"),
        ("relevel(factor(tolower(g)), 2)", True, "g", ""),
        ("factor(k > 1)", False, "k", "k"),
        ("interaction(g, k)", False, "gk", ""),
        ("cut(k, 2)", False, "", "k"),
        ('I(g %in% c("01", "02") & d > "2024-01-29")', False, "", "d"),
    ],
)
def test_how_a_variable_uses_its_columns(text, relabels, grouping, values):
    node = parse(text, str)
    assert only_relabels(node) == relabels
    assert (grouping_columns(node), value_columns(node)) == ([*grouping], [*values])


# ---- Excel


@pytest.mark.external
def test_excel_forms_give_the_same_values(tmp_path):
    if not (program := shutil.which("soffice")):
        pytest.skip("needs LibreOffice")
    data = ROWS.drop_nulls().filter(pl.col("d").dt.year() > 1900)
    book, expected, without = openpyxl.Workbook(), [], set()
    for row in data.rows():
        book.active.append(row)
    sheet = book.create_sheet()
    for text in ANSWERS:
        design, node = learned(text)
        cells = [
            {name: f"Sheet!{letter}{i + 1}" for name, letter in zip(data.columns, "ABCDEFGH")}
            for i in range(len(data))
        ]
        try:
            sheet.append([f"={excel_formula(node, design, each)}" for each in cells])
        except bh.BetahatError as error:
            without.add(parse(str(error), str).text)
            continue
        expected.append((text, list(value(design, node, columns_of(design, data)))))
    for response in RESPONSES:
        scale, values = scale_of(response)
        sheet.append([f"={scale.excel(repr(v))}" for v in values.tolist()])
        expected.append((response, SHARES["p"].to_list()))
    book.save(tmp_path / "forms.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    options = ["--headless", "--convert-to", "xlsx", "--outdir", tmp_path / "again"]
    subprocess.run([program, profile, *options, tmp_path / "forms.xlsx"], check=True, timeout=120)
    found = openpyxl.load_workbook(tmp_path / "again" / "forms.xlsx", data_only=True).worksheets[1]
    for (text, values), cells in zip(expected, found.values, strict=True):
        for want, cell in zip(values, cells):
            if want is not None and want == want:
                assert cell == (want if isinstance(want, str) else pytest.approx(want)), text
    assert without == {
        "NA",
        "round",
        "is.na",
        "as.character",
        "poly",
        "ns",
        "bs",
        "cut",
        "interaction",
    }
