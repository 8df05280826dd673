import datetime as dt
import io

import numpy as np
import openpyxl
import polars as pl
import pytest

import betahat as bh

pytestmark = pytest.mark.filterwarnings("error")
EXCEL_1970 = (dt.date(1970, 1, 1) - dt.date(1899, 12, 30)).days


def written(thing, **options):
    bh.report(thing, file := io.BytesIO(), format="xlsx", **options)
    return openpyxl.load_workbook(file)


def cells(sheet, where):
    return [cell.value for row in sheet[where] for cell in row]


def text(sheet):
    return " ".join(value for row in sheet.values for value in row if isinstance(value, str))


def test_excels_labels_and_numbers_are_in_excels_cells(cars):
    book = written(bh.lm("mpg ~ wt", cars), level=0.9)
    sheet = book.worksheets[0]
    assert cells(sheet, "A1:A18") == [
        *("SUMMARY OUTPUT", None, "Regression Statistics", "Multiple R", "R Square"),
        *("Adjusted R Square", "Standard Error", "Observations", None, "ANOVA", None),
        *("Regression", "Residual", "Total", None, None, "Intercept", "wt"),
    ]
    assert cells(sheet, "B11:F11") == ["df", "SS", "MS", "F", "Significance F"]
    assert cells(sheet, "B16:I16") == [
        *("Coefficients", "Standard Error", "t Stat", "P-value"),
        *("Lower 95%", "Upper 95%", "Lower 90.0%", "Upper 90.0%"),
    ]
    assert (sheet["A22"].value, sheet["F22"].value) == ("RESIDUAL OUTPUT", "PROBABILITY OUTPUT")
    assert cells(sheet, "A24:G24") == [
        *(
            "Observation",
            "Predicted mpg",
            "Residuals",
            "Standard Residuals",
            None,
            "Percentile",
            "mpg",
        )
    ]
    for where, expected in {
        "B4:B8": [0.7528328**0.5, 0.7528328, 0.7445939, 3.04588, 32],
        "B12:F12": [1, 847.725, 847.725, 91.3753, 1.29396e-10],
        "B13:D13": [30, 278.322, 9.2774],
        "B14:C14": [31, 1126.047],
        "B18:I18": [
            -5.34447,
            0.559101,
            -9.55904,
            1.29396e-10,
            -6.48631,
            -4.20263,
            -6.29341,
            -4.39553,
        ],
        "A25:D25": [1, 23.28261, -2.28261, -2.28261 / (278.322 / 31) ** 0.5],
        "F25:G25": [50 / 32, 10.4],
    }.items():
        assert cells(sheet, where) == pytest.approx(expected, rel=1e-5)
    assert sheet["G56"].value == 33.9 and len(sheet._charts) == 4
    assert book.sheetnames[1:3] == ["Explanation", "Predict"]
    assert book["Predict"]["C8"].data_type == "f"


def test_excel_has_no_limit_on_predictors_and_leaves_out_many_rows(tmp_path):
    x = np.random.default_rng(0).normal(size=(10_001, 21))
    wide = bh.lm(x=x[:50, 1:], y=x[:50, 0], intercept=False)
    sheet = written(wide).worksheets[0]
    assert cells(sheet, "A17:C17") == ["Intercept", 0, None]
    assert (sheet["A37"].value, sheet["A41"].value) == ("x20", "RESIDUAL OUTPUT")
    tall = bh.lm("y ~ 1", {"y": x[:, 0]})
    for all_rows, (row, expected) in enumerate([(21, "all_rows=True"), (10_024, "10001")]):
        bh.report(tall, tmp_path / "a.xlsx", all_rows=bool(all_rows))
        first = pl.read_excel(  # much faster than openpyxl
            tmp_path / "a.xlsx", has_header=False, columns=[0], drop_empty_rows=False
        )
        assert len(first) == row and expected in first[-1, 0]


def test_rows_have_their_owners_names_and_numbers_fit_their_cells(cars, tmp_path):
    data = cars.with_columns(cars["mpg"].scatter(5, 90.0) * 1e8)
    data.write_excel(tmp_path / "cars.xlsx", position="A3")
    book = written(bh.lm("mpg ~ wt", tmp_path / "cars.xlsx"))
    assert "Valiant (row 9 of the sheet)" in text(book["Explanation"])
    assert cells(book["Rows"], "A1:D1") == ["model", "row in sheet", "Observation", "mpg"]
    assert cells(book["Rows"], "A7:D7") == ["Valiant", 9, 6, 9e9]
    sheet = book["Regression"]
    assert (sheet["A30"].value, sheet["G56"].value) == (6, 9e9) and sheet["D30"].value > 4
    assert (sheet["C14"].number_format, sheet["B17"].number_format) == ("0.0000E+00", "#,##0")
    assert "< 0.001" in sheet["E17"].number_format and 0 < sheet["E17"].value < 1e-3
    assert sheet.column_dimensions["B"].width > len("-3,928,512,617")


@pytest.mark.parametrize(
    ("make", "terms"),
    [
        (bh.lm, "date"),
        (bh.lm, "date * high + advertising"),
        (bh.lm, "advertising * date * high"),
        (bh.lad, "date + advertising"),
        (bh.lasso, "date + advertising"),
    ],
)
def test_the_coefficients_are_those_for_excels_own_dates(make, terms):
    sales = bh.dataset("sales").with_columns(high=pl.col("advertising") > 20)
    serials = sales.with_columns(pl.col("date").cast(pl.Int64) + EXCEL_1970)
    expected, sheet = (
        make(f"sales ~ {terms}", serials).tidy(),
        written(make(f"sales ~ {terms}", sales))["Regression"],
    )
    top = next(cell.row for cell in sheet["A"] if cell.value == "Intercept")
    for column, name in zip("BC", expected.columns[1:]):
        found = cells(sheet, f"{column}{top}:{column}{top + len(expected) - 1}")
        assert found == pytest.approx(expected[name].to_list(), rel=1e-6)
    assert "Excel's own dates" in text(sheet)


def test_a_model_that_cannot_take_excels_dates_says_so():
    fit = bh.lm("sales ~ 0 + date", bh.dataset("sales"))
    sheet = written(fit)["Regression"]
    assert sheet["B18"].value == pytest.approx(fit.coef["date"]) and "less 25,569" in text(sheet)


def test_absorbed_effects_get_no_misleading_sums_of_squares(cars):
    fit = bh.lm("mpg ~ wt | cyl", cars)
    book = written(fit)
    assert "SUMMARY OUTPUT" not in text(book["Regression"]) and "Within R²" in text(
        book["Regression"]
    )
    assert "at the average effect of cyl" in text(book["Predict"])


def test_a_table_keeps_its_dates_and_what_excel_would_change_is_text():
    days = [dt.date(2024, 3, 1), dt.date(1850, 1, 1)]
    table = pl.DataFrame(
        {"day": days, "id": [7, 2**60 + 1], "x": [1 / 3, None], "name": ["=1+1", "007"]}
    )
    sheet = written({"Next: year?": table})["Next"]
    assert cells(sheet, "A4:D5") == [
        *(dt.datetime(2024, 3, 1), 7, pytest.approx(1 / 3, rel=1e-15), "=1+1"),
        *("1850-01-01", str(2**60 + 1), None, "007"),
    ]
    assert sheet["D4"].data_type == "s" and sheet["A4"].number_format == "yyyy-mm-dd"


def test_a_paper_s_table_holds_numbers_that_show_their_stars(cars):
    sheet = written(bh.table(bh.lm("mpg ~ wt", cars))).worksheets[0]
    assert cells(sheet, "B5:B6") == pytest.approx([-5.344472, 0.559101], rel=1e-6)
    assert (sheet["B5"].number_format, sheet["B6"].number_format) == (
        '#,##0.000"***"',
        '"("#,##0.000")"',
    )


def test_no_formula_is_too_long_and_predict_says_why_it_has_none(cars, tmp_path):
    x = np.random.default_rng(0).normal(size=(1300, 1201))
    long = " + ".join(f"wt * {j}.123456789" for j in range(420))
    for fit, cause in [
        (bh.ridge(x=x[:, 1:], y=x[:, 0], lambdas=[1.0], folds=None), None),
        (bh.lm(f"mpg ~ I({long})", cars), "wt * 0.123"),
        (bh.lm("mpg ~ ns(wt, 3)", cars), "ns(wt, 3)"),
        (bh.lm("y ~ d", {"y": [1, 2, 4], "d": [dt.date(1850, m, 1) for m in (1, 2, 3)]}), "1900"),
    ]:
        bh.save(fit, tmp_path / "m.json")
        book = written(bh.load(tmp_path / "m.json"))
        formulas = [c.value for row in book["Predict"].rows for c in row if c.data_type == "f"]
        assert max(map(len, formulas), default=0) <= 8192 and bool(formulas) == (cause is None)
        assert cause is None or cause in book["Predict"]["A2"].value


def test_many_columns_get_their_strongest_correlations():
    x = np.random.default_rng(0).normal(size=(210, 30))
    x[200] = -x[7]
    described = bh.describe({f"x{j}": column for j, column in enumerate(x)})
    sheet = written(described)["Correlations"]
    assert cells(sheet, "A4:C4") == ["x7", "x200", pytest.approx(-1)] and "strongest 1,000" in text(
        sheet
    )
    assert written(described, all_rows=True)["Correlations"].cell(11, 202).value == pytest.approx(
        -1
    )


def test_sheets_have_short_names_and_those_for_formulas_are_hidden(cars, tmp_path):
    fit = bh.lm("Mileage ~ wt", cars.rename({"mpg": "Mileage"}))
    bh.report([fit, bh.anova(fit), bh.working(fit)], tmp_path / "a.xlsx")
    sheets = openpyxl.load_workbook(tmp_path / "a.xlsx")
    assert [sheet.title for sheet in sheets if sheet.sheet_state == "visible"] == [
        *("Regression", "Explanation", "Predict", "Rows", "Analysis of variance", "The calculation")
    ]
