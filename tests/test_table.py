import docx
import numpy as np
import polars as pl
import pytest
from conftest import DATA

import betahat as bh

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module")
def jobs():
    return bh.read(DATA / "jobs.csv")


@pytest.fixture(scope="module")
def fits(cars):
    return [bh.lm("mpg ~ wt", cars), bh.lm("mpg ~ wt * hp + factor(cyl)", cars, vcov="HC1")]


def rows(table):
    return {row[0]: list(row[1:]) for row in table.cells.rows if row[0]}


def test_the_printed_table(cars):
    table = bh.table({"Weight": bh.lm("mpg ~ wt", cars), "Both": bh.lm("mpg ~ wt + hp", cars)})
    assert [line.split() for line in str(table).splitlines() if line.strip("-")][:12] == [  # R's lm
        ["mpg"],
        ["Weight", "Both"],
        ["wt", "-5.344***", "-3.878***"],
        ["(0.559)", "(0.633)"],
        ["hp", "-0.0318**"],
        ["(0.0090)"],
        ["Intercept", "37.285***", "37.227***"],
        ["(1.878)", "(1.599)"],
        ["Observations", "32", "32"],
        ["R²", "0.753", "0.827"],
        ["Adjusted", "R²", "0.745", "0.815"],
        ["AIC", "166.0", "156.7"],
    ]


def test_terms_are_chosen_by_any_of_their_names(fits):
    assert list(rows(bh.table(fits, keep=["cyl", "wt"], statistics=[]))) == [
        *("cyl: 6", "cyl: 8", "wt", "Other controls")
    ]
    found = rows(bh.table(fits, drop=["factor(cyl)", "wt:hp", "(Intercept)"], statistics="nobs"))
    assert list(found) == ["wt", "hp", "cyl effects", "Other controls", "Observations"]
    assert found["cyl effects"] == found["Other controls"] == ["No", "Yes"]
    assert bh.table(fits, keep="factor(cyl)8").tidy()["model", "term"].rows() == [
        ("(2)", "factor(cyl)8")
    ]


def test_a_label_serves_every_term_of_its_column(cars, fits):
    labels = {"wt": "Weight", "cyl": "Cylinders", "factor(cyl)8": "V8", "mpg": "Miles", "nobs": "N"}
    table = bh.table([*fits, bh.lm("log(mpg) ~ hp:wt + log(wt)", cars)], labels=labels)
    assert {"Weight", "Weight (log)", "Cylinders: 6", "V8", "N"} < {*rows(table)}
    assert all(rows(table)["Weight × hp"][1:]) and "hp × Weight" not in rows(table)
    assert table.cells.above == ["", "Miles", "Miles", "Miles (log)"]
    assert "classical in (1) and (3)" in table.notes[0] and "Cylinders = 4" in str(table.notes)


def test_digits_and_stars(cars):
    fit = bh.lm("mpg ~ wt + hp", cars)  # hp has p = 0.00145
    assert rows(bh.table(fit, digits=2, stars=False))["hp"] == ["-0.03"]
    table = bh.table(fit, stars=(0.01, 0.1, 0.05))
    assert (
        rows(table)["hp"] == ["-0.0318***"]
        and "* p < 0.1, ** p < 0.05, *** p < 0.01." in table.notes
    )


def test_absorbed_effects_and_wide_factors_are_one_row(jobs, tmp_path):
    formulas = [
        "hours",
        "hours + factor(person)",
        "hours | person + year",
        "hours | year | training ~ fee",
    ]
    table = bh.table([bh.lm(f"wage ~ {terms}", jobs) for terms in formulas])
    assert rows(table)["person effects"] == ["No", "Yes", "Yes", "No"]
    assert rows(table)["year effects"] == ["No", "No", "Yes", "Yes"]
    assert rows(table)["Estimator"] == ["OLS", "OLS", "OLS", "2SLS"]
    assert "Instruments for training: fee in (4)." in table.notes
    bh.report(table, tmp_path / "a.docx")
    (grid,) = docx.Document(tmp_path / "a.docx").tables
    assert len(grid.rows) == 16 and grid.cell(0, 4).text == "wage"


def test_a_factor_that_one_model_absorbs_is_marked_in_one_that_lists_it(cars):
    fits = [bh.lm(f"mpg ~ wt {more}", cars) for more in ("", "+ factor(cyl)", "| cyl")]
    for keep in (None, "wt"):
        found = rows(bh.table(fits, keep=keep))
        assert found["cyl effects"] == ["No", "Yes", "Yes"] and "Other controls" not in found


def test_aic_is_never_side_by_side_for_different_rows(cars, homes):
    full = bh.lm("mpg ~ wt", cars)
    for others in (
        [bh.lm("price ~ size", homes), bh.lm("price ~ lot.size", homes)],
        [bh.lm("mpg ~ wt", cars[:20]), bh.lm("mpg ~ wt", cars[12:])],
        [full, bh.lm("log(mpg) ~ wt", cars)],
        [full, bh.lm("mpg ~ wt", cars, weights="qsec")],
    ):
        assert "AIC" not in str(bh.table(others))
        table = bh.table(others, statistics=["aic", "bic", "nobs"])
        assert list(rows(table))[-2:] == ["Intercept", "Observations"] and "left out" in str(table)


@pytest.mark.parametrize(
    ("make", "terms"),
    [
        (bh.lm, "hours + tenure"),
        (bh.lad, "hours + tenure"),
        (bh.lm, "hours + tenure | person"),
        (bh.lm, "hours | year | training ~ fee"),
        (bh.ridge, "hours + tenure"),
    ],
)
def test_standardised_coefficients(jobs, make, terms):
    jobs = jobs.drop_nulls().filter(pl.len().over("person") > 1)
    fit = make(f"wage ~ {terms}", jobs)
    found = bh.table(fit, standardised=True).tidy()
    ratios = np.array([jobs[name].std() / jobs["wage"].std() for name in found["term"]])
    assert len(found) == 2
    for name in {"estimate", "std_error"} & {*fit.tidy().columns}:
        assert found[name].to_numpy() == pytest.approx(fit.tidy()[name].to_numpy()[-2:] * ratios)


def test_what_is_not_identified_is_marked(cars):
    table = bh.table(bh.lm("mpg ~ wt + hp + I(2 * wt)", cars))
    assert rows(table)["wt"] == ["-3.878†"] and ["not estimable"] in rows(table).values()


def test_bad_options_are_refused(fits):
    for options, message in [
        ({"keep": "wgt"}, "Did you mean 'wt'"),
        ({"drop": ["disp"]}, "drop has 'disp'"),
        ({"labels": {"disp": "Size"}}, "labels has 'disp'"),
        ({"labels": ["a"]}, "as a dict"),
        ({"names": ["one"]}, "1 name for 2 models"),
        ({"digits": -1}, "whole number"),
        ({"stars": [5]}, "p-values"),
        ({"statistics": "r_square"}, "Did you mean 'r_squared'"),
    ]:
        with pytest.raises(bh.BetahatError, match=message):
            bh.table(fits, **options)


def test_a_fit_with_instruments_has_its_first_stage_f(cars):
    fits = [bh.lm("mpg ~ wt", cars), bh.lm("mpg ~ 1 | wt ~ disp", cars)]
    f = bh.lm("wt ~ disp", cars).glance()["statistic"][0]
    assert ["First-stage F", "", f"{f:.1f}"] in bh.table(fits).cells.rows
