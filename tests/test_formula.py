import datetime as dt
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import betahat as bh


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
        ("mpg ~ wt | cyl", "not a term"),
        ("mpg ~ log(model)", "model is text"),
        ("model ~ wt", "response must be one number"),
        ("mpg ~ poly(cyl, 3)", "more than 3 distinct values"),
        ("mpg ~ poly(wt, hp)", "Expected a constant"),
        ("mpg ~ log(am)", r"log\(am\) is infinite in row 3 \(the 4th"),
        ("mpg ~ relevel(factor(cyl), ref = 5)", "'5' is not a level"),
        ("mpg ~ factor(cyl * 0)", "only one level, '0'"),
        ("mpg ~ system('ls')", "no function 'system'"),
    ],
)
def test_errors_name_the_cause(cars, formula, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.lm(formula, cars)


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


PIECES = [*"+-*/:^()~.,=!&|<>`'\" 012", "%in%", "%%", "==", "mpg", "wt", "cyl", "model", "TRUE"]
PIECES += [f"{name}(" for name in ("I", "log", "poly", "ns", "factor", "relevel", "scale", "c")]
PIECES += ["offset(", "ifelse(", "mean(", "tolower(", "is.na(", "raw=", "ref=", "knots=", "1e300"]
ATOMS = st.sampled_from(["wt", "cyl", "am", "model", ".", "0", "1", "2", "-1", "TRUE", '"a"'])


def _grown(inner):
    signs = st.sampled_from([p for p in PIECES if not p[-1].isalnum() and p[-1] not in "(`'\""])
    calls = st.sampled_from([p for p in PIECES if p.endswith("(")])
    keys = st.sampled_from(["", "", "raw=", "ref=", "knots=", "levels=", "scale="])
    return st.one_of(
        st.builds("{} {} {}".format, inner, signs, inner),
        st.builds("{}{})".format, calls, inner),
        st.builds("{}{}, {}{})".format, calls, inner, keys, inner),
    )


@given(
    st.text()
    | st.lists(st.sampled_from(PIECES), max_size=14).map(lambda p: "mpg ~ " + "".join(p))
    | st.recursive(ATOMS, _grown, max_leaves=6).map("mpg ~ {}".format)
)
def test_any_text_as_a_formula_gives_a_fit_or_our_error(cars, text):
    with suppress(bh.BetahatError):
        fit = bh.lm(text, cars)
        assert fit.predict(cars).height == 32
        assert "Residual standard error" in str(fit)
