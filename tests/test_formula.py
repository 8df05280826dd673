import datetime as dt

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from polars import col

import betahat as bh
from betahat.data.sources.input_table import InputTable
from betahat.errors import MissingColumn
from betahat.formula.conditions import row_condition
from betahat.formula.functions.table import FUNCTIONS
from betahat.formula.quantities import value_and_gradient


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        (
            "mpg ~ cyl + wtt",
            r"no column 'wtt'. Did you mean 'wt'\? \(at character 13\)\n.*\n {14}\^",
        ),
        ("mpg ~ wt +", "Expected a column's name, but found the end"),
        ("mpg ~ rear axle", "in backticks"),
        ("mpg ~ (wt + hp", r"Expected '\)'"),
        ("mpg ~ `wt", "never closed"),
        ("mpg wt", "Expected an operator"),
        ("mpg + wt", "one '~'"),
        ("~ wt", "needs a response"),
        ("mpg ~ lgo(wt)", "no function 'lgo'. Did you mean 'log'"),
        ("mpg ~ wt^2", r"write I\(wt\^2\)"),
        ("mpg ~ 2 * wt", r"inside I\(\)"),
        ("mpg ~ wt + (1 | cyl)", "not a term"),
        ("mpg ~ log(model)", "model is text"),
        ("model ~ wt", "response must be one number"),
        ("mpg ~ poly(cyl, 3)", "more than 3 distinct values"),
        ("mpg ~ poly(wt, hp)", "Expected a constant"),
        ("mpg ~ log(am)", r"log\(am\) is infinite in row 3 \(the 4th"),
        ("mpg ~ relevel(factor(cyl), ref = 5)", "'5' is not a level"),
        ("mpg ~ factor(cyl * 0)", "only one level, '0'"),
        ("mpg ~ system('ls')", "no function 'system'. Compute it as a column"),
        ("mpg ~ lag(wt)", "no function 'lag'. A formula sees one row at a time"),
        ("mpg ~ acosh(wt)", "Compute it as a column"),
        ("mpg ~ np.log(wt)", "Did you mean 'log'"),
        ("mpg ~ as_numeric(wt)", "Did you mean 'as.numeric'"),
        ("mpg ~ i(cyl, ref = 6)", r"use factor\(x\) or relevel"),
        ("mpg ~ ordered(cyl)", r"Use factor\(x, levels"),
        ("mpg ~ max(wt, 3)", r"use pmax\(\)"),
        ("mpg ~ mean(wt, na.rm = FALSE)", "always left out"),
        ("mpg ~ I(2 < wt < 3)", "Join two comparisons with &"),
        ("mpg ~ I(wt == NA)", r"Use is.na\(\)"),
        ("mpg ~ I(cyl == c(4, 6))", "Use %in%"),
        ("mpg ~ I(cyl %in% gear)", "needs constants"),
        ("mpg ~ I(cyl %in% 1:1e9)", "1 to 100,000 values"),
        ("mpg ~ I(wt > 2 && am)", "write &"),
        ("mpg ~ quantile(wt)", "no value for each row"),
        ("mpg ~ I('a')", "no value for each row"),
        ("mpg ~ T", "no column of the data"),
        ("mpg ~ ifelse(am, 'a', 0)", "0 is a number, where text is needed"),
        ("mpg ~ as.numeric(model)", "needs numbers, but has 'Mazda RX4'"),
        ("mpg ~ month(wt)", "wt is a number, where a date is needed"),
        ("mpg ~ factor(cyl, labels = c('a', 'b'))", "2 labels for the 3 levels 4, 6 and 8"),
        ("mpg ~ factor(am, labels = c('a', 'a'))", "different values"),
        ("mpg ~ cut(wt, 2, labels = 'a')", "one label for each of its 2"),
        ("mpg ~ cut(am, quantile(am))", "breaks .* must differ"),
        ("mpg ~ bs(wt, df = 2)", "at least the degree"),
        ("mpg ~ ns(wt, knots = 9)", "must lie inside its range"),
        ("mpg ~ log(wt, mean(hp))", "Expected a constant"),
    ],
)
def test_errors_name_the_cause(cars, formula, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.lm(formula, cars)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("I(d > 2020)", r"would count days from 1970.*year\(d\)"),
        ("I(d > 2024-01-29)", "would count days"),
        ("I(20240129 < d)", "would count days"),
        ("I(d > '01/02/2024')", "is not a date such as"),
        ("I(d > as.Date('2023-02-29'))", "is not a date such as"),
        ("I(month(d) == 'January')", "levels of month.d. are Jan, Feb"),
        ("I(weekday(d) %in% c(0, 6))", "or 1 to 7"),
        ("I(month(d) > 'Jan')", "where a number is needed"),
        ("ifelse(t > 1, T, 0)", "Write TRUE, or t for that column"),
        ("interaction(a, b)", "'1.5.5' .* could stand for two cells"),
    ],
)
def test_what_has_two_readings_is_refused(term, message):
    data = {
        "d": [dt.date(2024, 1, 1), dt.date(2024, 2, 1)],
        "t": [1, 2],
        "a": [1, 1.5],
        "b": [5.5, 5],
    }
    with pytest.raises(bh.BetahatError, match=message):
        bh.model_matrix(f"~ {term}", data)


def test_a_column_may_be_named_as_a_constant_is():
    data = {"T": [1, 2], "f": [3, 4], "NA": [5, 6], "pi": [7, 8]}
    assert bh.model_matrix("~ 0 + T + abs(F) + `NA` + I(pi)", data).row(0) == (1, 3, 5, 7)
    assert bh.model_matrix("~ 0 + ifelse(Na > 1, Na, NA)", {"Na": [1, 2]}).rows() == [(2,)]


def test_a_missing_column_is_an_error_of_its_own_type(cars):
    with pytest.raises(MissingColumn) as caught:
        bh.lm("mpg ~ log(wtt)", cars)
    assert (caught.value.name, caught.value.nearest) == ("wtt", "wt")


def test_too_many_levels_can_be_absorbed():
    data = {"wage": np.arange(20_002.0), "id": np.arange(20_002) // 2}
    with pytest.raises(bh.BetahatError, match=r"10,000 levels.*'wage ~ x \| id'"):
        bh.lm("wage ~ factor(id)", data)


def test_constants_come_from_the_chosen_rows_of_positive_weight():
    data = {"y": [1.0, 2, 4, 3, 9], "x": [50, 1, 2, 90, 6], "w": [1, 1, 1, 0, 1]}
    fit = bh.lm("y ~ I(x - mean(x))", data, weights="w", where="y > 1")
    assert fit.coef["(Intercept)"] == pytest.approx(5)


def test_labels_stay_with_their_levels():
    term = "factor(k, labels = c('one', 'two', 'three'))"
    fit = bh.lm(f"y ~ 0 + {term}", {"y": [None, 2.0, 4, 6], "k": [1, 2, 3, 3]})
    assert {name.split(")")[-1]: b for name, b in fit.coef.items()} == pytest.approx(
        {"two": 2, "three": 5}
    )
    with pytest.raises(bh.BetahatError, match="is '7' in row 0"):
        fit.predict({"k": [7]})


@pytest.mark.parametrize("source", [pl.DataFrame, pl.LazyFrame])
@pytest.mark.parametrize(
    ("text", "twin"),
    [
        ('Year >= 2015 & district != "east"', (col("year") >= 2015) & (col("district") != "east")),
        ("lot.size > 4000 | garage", (col("lot.size") > 4000) | col("garage")),
        ("!rooms %in% 2:3 & garage == F", ~col("rooms").is_in([2, 3]) & ~col("garage")),
        ("price < quantile(price, 0.9)", col("price") < col("price").quantile(0.9, "linear")),
        ("!is.na(lot.size)", col("lot.size").is_not_null()),
        ("garage", col("garage")),
    ],
)
def test_a_condition_keeps_the_rows_that_polars_does(homes, source, text, twin):
    kept = homes.with_row_index().filter(twin)["index"]
    condition = row_condition(text, InputTable(source(homes)))
    holds = np.concatenate([condition.holds(batch) for batch in condition.source.batches(50)])
    assert 0 < len(kept) < len(homes)
    assert np.flatnonzero(holds).tolist() == kept.to_list()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cyl = 4", "write =="),
        ("cyl > 4 and am", "write &"),
        ("cyl", "TRUE or FALSE for each row"),
        ("1 < 2", "TRUE or FALSE for each row"),
        ("model == Valiant", "no column 'Valiant'"),
        ("model > 3", "model is text"),
        ("mpg ~ wt", "'~' cannot be used here"),
        (None, "as text"),
    ],
)
def test_errors_in_a_condition(cars, text, message):
    with pytest.raises(bh.BetahatError, match=message):
        row_condition(text, InputTable(cars))


NUMBERS = {"(Intercept)": 2.0, "hp": 3.0, "I(hp^2)": -0.5, "a:b": 4.0}


def test_an_expression_of_named_numbers_has_its_exact_gradient():
    value, slopes = value_and_gradient("-hp / (2 * `I(hp^2)`)", NUMBERS)
    assert (value, slopes) == (3, {"hp": 1, "I(hp^2)": 6})
    value, slopes = value_and_gradient("(Intercept)^2 + floor(`a:b`)", NUMBERS)
    assert (value, slopes) == (8, {"(Intercept)": 4, "a:b": 0})
    value, slopes = value_and_gradient("a / b", {"a": [1, 6], "b": [2, 4]})
    assert_allclose([value, slopes["a"], slopes["b"]], [[0.5, 1.5], [0.5, 0.25], [-0.25, -0.375]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hp / I(hp^2)", r"coefficient's name in backticks: `I\(hp\^2\)`"),
        ("2 * a:b", "in backticks: `a:b`"),
        ("hpp", "no coefficient 'hpp'. Did you mean 'hp'"),
        ("mean(hp)", "works on a column"),
        ("hp > 1", "must give a number"),
        ("2", "at least one coefficient"),
    ],
)
def test_errors_in_an_expression_of_named_numbers(text, message):
    with pytest.raises(bh.BetahatError, match=message):
        value_and_gradient(text, NUMBERS)


def test_levels_sort_as_in_an_english_locale():
    # The order is R's, from sort() with ICU collation.
    ordered = ["_x", "(a)", "<5", ">5", "$x", "10", "5+", "9", "a", "A", "a b", "a_b", "a-b"]
    ordered += ["a.b", "a1", "ab", "B", "e", "é", "f"]
    matrix = bh.model_matrix("~ 0 + factor(g)", {"g": sorted(ordered) * 2})
    assert matrix.columns == [f"factor(g){level}" for level in ordered]


def test_a_level_with_no_usable_row_is_dropped():
    data = {"y": [None, 1.0, 2, 4, 6], "g": ["a", "b", "b", "c", "c"]}
    assert bh.lm("y ~ g", data).coef == pytest.approx({"(Intercept)": 1.5, "gc": 3.5})


def test_levels_that_differ_only_in_case_or_spacing_need_a_decision():
    data = {"y": [1.0, 2, 3, 5, 7, 9], "g": ["a", "A", "a ", "b", "b", "b"]}
    with pytest.raises(bh.BetahatError, match="differ only in letter case or spacing"):
        bh.lm("y ~ g", data)
    assert list(bh.lm("y ~ tolower(trimws(g))", data).coef.values()) == pytest.approx([2, 5])
    assert len(bh.lm("y ~ factor(g)", data).coef) == 4
    with pytest.raises(bh.BetahatError, match="differ only in a closing stop"):
        bh.lm("y ~ g", data | {"g": ["a", "a.", "a", "b", "b", "b"]})


def test_names_match_loosely_when_one_column_fits():
    data = {" Price": [1.0, 3, 4], "Cafe\u0301": [1, 2, 4], "x": [1, 0, 0], "X": [0, 1, 0]}
    assert list(bh.lm("price ~ CAFÉ", data).coef) == ["(Intercept)", "CAFÉ"]
    assert list(bh.lm("price ~ . - café - X", data).coef) == ["(Intercept)", "x"]
    with pytest.raises(bh.BetahatError, match="could be any of"):
        bh.lm("price ~ `x `", data)


def test_a_name_with_signs_is_offered_in_backticks():
    for formula in ("CO(GT) ~ x", "x ~ log(CO(GT))", "x ~ COGT"):
        with pytest.raises(bh.BetahatError, match=r"`CO\(GT\)`"):
            bh.lm(formula, {"CO(GT)": [1, 2], "x": [3, 4]})


def test_dates_enter_as_days():
    days = [dt.date(2024, 1, d) for d in (1, 2, 5)]
    hours = [dt.datetime(2024, 1, 1, h) for h in (0, 6, 18)]
    matrix = bh.model_matrix("~ 0 + d + h", {"d": days, "h": hours})
    assert matrix.rows() == [(19723, 19723), (19724, 19723.25), (19727, 19723.75)]
    fit = bh.lm("y ~ d", {"d": days, "y": [0, 2, 8]})
    assert fit.predict({"d": ["2024-01-11"]})["fit"][0] == pytest.approx(20)


def test_a_missing_value_inside_a_transform_drops_only_its_row():
    data = {"x": [1.0, None, 3, 8], "z": [1.0, 2, -1, 4]}
    assert_allclose(bh.model_matrix("~ 0 + scale(x)", data).to_series(), [-3, -1, 4] / np.sqrt(13))
    notes = bh.lm("x ~ log(z)", data).notes
    assert "2 of 4 rows" in notes[0]
    assert "x is missing in 1 and log(z) is undefined in 1" in notes[0]


def test_a_wide_factor_gives_the_same_columns_as_plain_indicators(homes):
    matrix = bh.model_matrix("~ agent * size", homes)
    assert_allclose(matrix["agenta09:size"], (homes["agent"] == "a09") * homes["size"])


SIGNS = [*"+-*/:^~&|<>", "%in%", "%%", "%/%", "==", "!="]
CALLS = [f"{name}(" for name in FUNCTIONS if name.replace(".", "").isalnum()] + ["(", "-(", "!("]
KEYS = sorted({f"{name}=" for entry in FUNCTIONS.values() for name in entry.options})
ATOMS = ["wt", "cyl", "am", "g", "day", ".", "0", "1", "2", "-1", "1e300", "Inf", "TRUE", "NA"]
ATOMS += ['"a"', '"2024-01-09"', "c(1, 3)", 'c("a", NA)', "month(day)", "median(wt)"]
PIECES = [*"()=,!`'\" ", *SIGNS, *ATOMS, *CALLS[::4], *KEYS[::4]]


def _grown(inner):
    calls, keys = st.sampled_from(CALLS), st.just("") | st.sampled_from(KEYS)
    return st.one_of(
        st.builds("{} {} {}".format, inner, st.sampled_from(SIGNS), inner),
        st.builds("I({} {} {})".format, inner, st.sampled_from(SIGNS), inner),
        st.builds("{}{})".format, calls, inner),
        st.builds("{}{}, {}{})".format, calls, inner, keys, inner),
        st.builds("ifelse({}, {}, {})".format, inner, inner, inner),
    )


@given(
    st.text()
    | st.lists(st.sampled_from(PIECES), max_size=14).map(lambda p: "mpg ~ " + "".join(p))
    | st.recursive(st.sampled_from(ATOMS), _grown, max_leaves=6).map("mpg ~ {}".format)
)
def test_any_text_as_a_formula_gives_a_fit_or_our_error(cars, text):
    days = pl.date_range(dt.date(2024, 1, 1), dt.date(2024, 2, 1), eager=True)
    data = cars.select("mpg", "wt", "cyl", "am", day=days, g=pl.Series(["a", "b", "c", None] * 8))
    try:
        fit = bh.lm(text, data)
    except bh.BetahatError:
        return
    assert "Residual standard error" in str(fit)
    used = fit.augment()
    size = max(1, used["fitted"].abs().max())
    assert_allclose(fit.predict(data[used["row"]])["fit"], used["fitted"], atol=1e-6 * size)
