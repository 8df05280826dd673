"""What each control does, without a browser. The expected numbers are R's."""

import datetime as dt
import io
import json
import random
import re
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
import xlsxwriter

import betahat as bh
from betahat.app import tables
from betahat.app.screens import SCREENS


def fit_of(user):
    return tables.fitted(user.analysis.data, user.analysis.model)


@pytest.fixture
def on_cars(user):
    user.do("example", "mtcars").do("response", "mpg")
    return user.do("predictor", "wt", True).do("predictor", "hp", True)


def test_the_results_follow_the_choices(on_cars):
    assert on_cars.formula == "mpg ~ wt + hp"
    assert "wt -3.878 0.633" in on_cars.text
    assert "R² 0.827" in on_cars.text


@pytest.mark.parametrize(
    ("actions", "formula"),
    [
        ([("shape", "hp", "log(hp)")], "mpg ~ wt + log(hp)"),
        ([("response_shape", "log(mpg)")], "log(mpg) ~ wt + hp"),
        ([("response", "wt")], "wt ~ hp"),
        ([("response", "")], "~ wt + hp"),
        (
            [("interaction", "wt", "hp"), ("shape", "wt", "log(wt)")],
            "mpg ~ log(wt) + hp + log(wt):hp",
        ),
        ([("interaction", "wt", "hp"), ("predictor", "wt", False)], "mpg ~ hp"),
        ([("kind", "cyl", "category"), ("predictor", "cyl", True)], "mpg ~ wt + hp + factor(cyl)"),
        ([("shape", "hp", "log(hp)"), ("kind", "hp", "category")], "mpg ~ wt + factor(hp)"),
        ([("kind", "cyl", "category"), ("formula", "mpg ~ cyl")], "mpg ~ factor(cyl)"),
        ([("absorb", "cyl"), ("drop_absorbed", "cyl")], "mpg ~ wt + hp"),
        ([("intercept", False)], "mpg ~ 0 + wt + hp"),
        ([("formula", "MPG ~ WT*am")], "MPG ~ WT*am"),
        ([("formula", "MPG ~ WT*am"), ("drop_term", ["wt", "am"])], "mpg ~ wt + am"),
        (
            [("formula", "mpg ~ offset(am) + wt | cyl^vs | hp ~ disp"), ("predictor", "wt", False)],
            "mpg ~ offset(am) | cyl^vs | hp ~ disp",
        ),
    ],
)
def test_the_controls_write_the_formula(on_cars, actions, formula):
    for action in actions:
        on_cars.do(*action)
    assert on_cars.formula == formula


def test_all_the_predictors_are_without_labels_and_row_numbers(on_cars):
    on_cars.do("use_row", 1, False).do("all_predictors")
    assert len(fit_of(on_cars).terms) == 11
    on_cars.do("formula", "mpg ~ . - model")
    assert len(fit_of(on_cars).terms) == 11


def test_bad_input_is_refused_at_its_control_and_loses_nothing(on_cars):
    before = on_cars.workspace.history
    assert "Did you mean 'hp'?" in on_cars.do("formula", "mpg ~ wt + hpp").text
    assert ">mpg ~ wt + hpp</textarea>" in on_cars.markup
    assert "wt -3.878" in on_cars.text
    assert "hpp</textarea>" in on_cars.do("show", "table").do("show", "summary").markup
    assert "wt needs a number" in on_cars.do("show", "typed").do("value", "wt", "3,5").text
    assert "None of the 32 rows" in on_cars.do("show", "table").do("filter", "wt", ">", "9").text
    assert on_cars.workspace.history == before


def test_a_model_that_cannot_be_fitted_can_be_undone(on_cars):
    assert "cannot be worked out" in on_cars.do("formula", "mpg ~ log(am)").text
    assert on_cars.press("Undo the last change").formula == "mpg ~ wt + hp"
    assert on_cars.do("redo").formula == "mpg ~ log(am)"


def test_a_row_is_left_out_without_its_twin(user):
    user.upload("d.csv", "y,x,Data_Row\n1,1,0\n3,2,0\n3,2,0\n2,3,0\n6,4,0\n").do("formula", "y ~ x")
    fit = fit_of(user.do("use_row", 2, False))
    assert (fit.nobs, fit.coef["x"]) == (4, pytest.approx(1.4))
    assert user.run_script()["fit"].coef == fit.coef


def test_the_remedy_for_an_outlier_leaves_out_that_row(user):
    user.do("example", "houses").do("formula", "`Price ($)` ~ `Size (sq ft)` + District")
    assert "H-1058" in user.do("filter", "Bedrooms", ">", "1").text
    assert user.press("Leave out that row").analysis.data.excluded == (58,)
    assert "H-1058" not in user.text
    assert "H-1058" in user.do("undo").text


def test_the_remedy_for_a_time_series_puts_the_rows_in_order(user):
    random = np.random.default_rng(0)
    days = [dt.date(2020, 1, 1) + dt.timedelta(n) for n in range(300)]
    series = pl.DataFrame({"day": days, "y": random.normal(size=300).cumsum()})
    user.upload("d.csv", series[random.permutation(300)].write_csv()).do("formula", "y ~ day")
    user.do("show", "checks").press("Use time-series standard errors")
    wanted = bh.lm("y ~ day", series, vcov="HAC").vcov
    assert fit_of(user).vcov == pytest.approx(wanted)
    assert user.run_script()["fit"].vcov == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("content", "answer", "shown"),
    [
        ("d,y\n03/04/2024,1\n05/06/2024,2\n", "Day first", "2024-04-03"),
        ("d,y\n03/04/2024,1\n05/06/2024,2\n", "Month first", "2024-03-04"),
        ("x\ty\n1,234\t1\n2,345\t2\n", "Comma: 1.234,5", "1.234"),
        ("größe,y\n1,1\n2,3\n".encode("cp1252"), "Western European (Windows)", "größe"),
    ],
)
def test_an_ambiguous_file_asks(user, content, answer, shown):
    assert str(user.workspace.folder) not in user.upload("d.csv", content).text
    assert shown in user.press(answer).text


@pytest.mark.parametrize("repeats", [1, 2])
def test_quarters_written_as_text_are_time(user, repeats):
    random, steps = np.random.default_rng(0), np.repeat(range(24), repeats)
    series = pl.DataFrame({"y": random.normal(size=24).cumsum()[steps] + steps}).with_columns(
        text=pl.Series(f"Q{1 + n % 4} {2018 + n // 4}" for n in steps.tolist()),
        day=pl.Series(dt.date(2018 + n // 4, 1 + n % 4 * 3, 1) for n in steps.tolist()),
    )
    user.upload("d.csv", series[random.permutation(len(steps)), :2].write_csv())
    user.do("response", "y").do("all_predictors").do("season", "text", "quarter(text)")
    user.do("option", "vcov", "HAC")
    wanted = bh.lm("y ~ day + quarter(day)", series, vcov="HAC").vcov
    assert fit_of(user).vcov == pytest.approx(wanted)
    assert "2024-01-01" in user.do("show", "future").text
    assert "bh.forecast(fit, 12" in user.do("show", "export").text
    assert user.run_script()["fit"].vcov == pytest.approx(wanted)
    assert fit_of(user.do("filter", "text", ">=", "Q3 2019")).nobs == 18 * repeats
    assert "data: text." in user.do("show", "typed").do("value", "text", "Q1 2025").text


def test_the_script_reads_new_rows_as_the_page_does(user, capsys):
    rows = "".join(f"{day}/01/2024;{day % 3},5\n" for day in range(10, 20))
    user.upload("d.csv", f"day;y\n{rows}").do("formula", "y ~ day").do("use_row", 3, False)
    assert "Without row 3 (line 4 of the file)" in user.text
    user.do("show", "file").upload("new.csv", "day\n01/02/2024\n", "new")
    wanted = pl.read_csv(user.download("predictions.csv"))["fit"][0]
    names = user.run_script()
    assert names["fit"].predict(names["new"])["fit"][0] == pytest.approx(wanted)


def test_a_prediction_that_cannot_be_made_is_not_shown_or_exported(user):
    user.do("example", "houses").do("formula", "`Price ($)` ~ District + Bedrooms")
    user.do("show", "typed").do("value", "District", "Harbour")
    assert "prediction interval" in user.text
    assert "prediction interval" not in user.do("value", "Bedrooms", "2,5").text
    assert user.do("filter", "District", "!=", "Harbour").run_script()["fit"].nobs < 240


def test_a_corrected_file_keeps_the_model(user):
    user.upload("d.csv", "y,x\n1,1\n90,2\n3,3\n5,4\n").do("formula", "y ~ x").do(
        "use_row", 2, False
    )
    assert fit_of(user.upload("d.csv", "y,x\n1,1\n2,2\n3,3\n5,4\n")).coef["x"] == pytest.approx(1.3)
    assert user.upload("other.csv", "y,x\n1,1\n2,2\n").formula == ""


def test_a_sheet_can_be_chosen(user):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        for title, name in ("First", "a"), ("Second", "b"):
            sheet = book.add_worksheet(title)
            for j, row in enumerate([["A title"], [], ["y", name], [1, 2], [2, 5], [4, 6]]):
                sheet.write_row(j, 0, row)
    user.upload("d.xlsx", file.getvalue()).do("formula", "y ~ a").do("reading", "cells", "A3:B5")
    user.do("reading", "sheet", "Second")
    assert "no column 'a'" in user.do("show", "summary").text
    assert user.do("response", "y").do("predictor", "b", True).formula == "y ~ b"
    assert user.run_script()["fit"].nobs == 3


def test_a_prediction_has_its_interval_and_warns_outside_the_data(on_cars):
    on_cars.do("show", "typed").do("value", "wt", "3").do("value", "hp", "110")
    assert "22.099 16.686 to 27.512" in on_cars.text
    assert "Outside the data" not in on_cars.text
    assert "Outside the data: wt." in on_cars.do("value", "wt", "9").text
    on_cars.do("show", "file").upload("new.csv", "wt,hp,fit\n3,110,a\n9,110,b\n", "new")
    assert "Outside the data: 1 row." in on_cars.text
    found = pl.read_csv(on_cars.download("predictions.csv"))
    assert found["fit"][0] == pytest.approx(22.09875, abs=1e-5)


def test_a_forecast_is_in_the_units_of_the_response(user, capsys):
    user.do("example", "sales").do("response", "sales").do("response_shape", "log(sales)")
    user.do("predictor", "date", True).do("season", "date", "month(date)")
    user.do("predictor", "advertising", True).do("value", "advertising", "40")
    user.do("show", "future").do("forecast", "periods", "3")
    fit = bh.lm("log(sales) ~ date + month(date) + advertising", bh.dataset("sales"))
    wanted = bh.forecast(fit, 3, {"advertising": [40]})
    assert f"2025-03-01 {wanted.tidy()['fit'][2]:.1f}" in user.text
    user.run_script()
    assert str(wanted) in capsys.readouterr().out
    assert (
        "Outside the data: date."
        in user.do("show", "typed")
        .do("value", "advertising", "")
        .do("value", "date", "2030-01-01")
        .text
    )


def test_models_are_kept_compared_and_suggested(on_cars):
    on_cars.do("show", "kept").press("Keep this model").do("predictor", "hp", False)
    assert "Model (1) best predicts" in on_cars.text
    assert [fit.formula for fit in on_cars.run_script()["kept"]] == ["mpg ~ wt + hp"]
    on_cars.do("all_predictors").do("show", "subsets").press("Use this model")
    assert on_cars.formula == "mpg ~ wt + qsec + am"


ODD = ["<img src=x>", "a`b\\", "'); print('ran", "^x.*$", "가격 (원)"]


def odd_table(rows=40):
    random = np.random.default_rng(1)
    columns = {name: random.normal(5, size=rows).round(2) for name in ("y", *ODD[:-1])}
    return pl.DataFrame(
        columns
        | {
            ODD[-1]: random.choice(['<b>"q"', "it's", "=1+1"], rows),
            "flag": random.random(rows) > 0.5,
            "code": random.choice(["01", "02", "03"], rows),
            "day": [dt.date(2020 + n // 12, 1 + n % 12, 1) for n in range(rows)],
            "gaps": [None if n % 7 == 0 else n % 4 for n in range(rows)],
        }
    )


def test_the_users_text_stays_text(user, capsys):
    user.upload("it's.csv", odd_table().write_csv()).do("response", "y")
    user.do("all_predictors").do("filter", ODD[-1], "!=", '<b>"q"').do("value", ODD[0], "5")
    for screen in SCREENS:
        assert not re.search('<img src=x|<b>"', user.do("show", screen).markup)
        assert "cannot be worked out" not in user.text
    assert user.run_script()["fit"].coef == fit_of(user).coef
    assert "ran" not in capsys.readouterr().out.splitlines()


def test_the_page_cannot_name_a_file(user, tmp_path, capsys):
    (other := tmp_path / "other.csv").write_text("secret,x\n1,2\n")
    user.do("example", str(other)).do("upload", "data", str(other), "other.csv")
    assert user.analysis.data is None
    assert user.workspace.new_path("../../other.csv").parent.parent == user.workspace.folder
    with pytest.raises(bh.BetahatError):
        user.do("example", "mtcars").download("../other.csv")


class Controls(HTMLParser):
    """Each control on a page, as its action and the values that it can send."""

    def __init__(self, markup):
        super().__init__()
        self.found, self.form, self.values = [], None, []
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "option":
            self.values.append(attributes["value"])
            return
        self.values = ["", "2", "-1", "x", "2020-06-01"] if tag != "select" else []
        if attributes.get("type") == "checkbox":
            self.values = ["checked" not in attributes]
        if "data-own" in attributes and self.form is not None:
            self.form.append(self.values)
        if "data-action" in attributes and "disabled" not in attributes:
            fields = [] if tag in ("button", "form") else [self.values]
            self.form = fields if tag == "form" else None
            self.found.append((json.loads(attributes["data-action"]), fields))

    def handle_endtag(self, tag):
        if tag == "form":
            self.form = None


@pytest.mark.parametrize("seed", range(4))
def test_random_clicks_meet_no_fault(user, seed):
    choose = random.Random(seed).choice
    user.upload("d.csv", odd_table().write_csv()).do("formula", "y ~ day + code")
    user.upload("new.csv", odd_table(3).write_csv(), "new")
    for _ in range(60):
        controls = Controls(user.do("show", choose([*SCREENS])).markup).found
        name = choose(sorted({action[0] for action, _ in controls} - {"example", "download"}))
        action, fields = choose([control for control in controls if control[0][0] == name])
        assert "could not do that" not in user.do(*action, *map(choose, fields)).text
