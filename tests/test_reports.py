import base64
import re
import zipfile
from html import escape
from xml.etree import ElementTree

import docx
import numpy as np
import openpyxl
import polars as pl
import pytest

import betahat as bh

pytestmark = pytest.mark.filterwarnings("error")
NAMES = ["<script>", "=1+1", "a_b & 50%", "$x$", "가격"]


@pytest.fixture(scope="module")
def odd():
    values = np.random.default_rng(0).normal(size=(6, 30))
    return bh.lm("y ~ .", dict(zip([*NAMES, "y"], values)) | {"g": NAMES * 6})


def written(thing, path, **options):
    bh.report(thing, path, **options)
    if path.suffix == ".xlsx":
        return openpyxl.load_workbook(path)
    if path.suffix == ".docx":
        return "\n".join(p.text for p in docx.Document(path).element.body.iter("{*}p"))
    return path.read_text("utf-8")


def cells(sheet, where):
    return [cell.value for row in sheet[where] for cell in row]


def test_the_page_has_its_parts_in_order(homes, tmp_path):
    fit = bh.lm("price ~ lot.size", homes, vcov="HC3")
    page = written(fit, tmp_path / "a.HTML", level=0.9)
    assert re.findall("<h2>(.*?)</h2>", page) == [
        *(
            "Conclusion",
            "Equation",
            "Coefficients",
            "What they mean",
            "Checks",
            "Full summary",
            "Data",
        )
    ]
    assert page.count("<img") == 5 and "://" not in page
    assert page.index(escape(fit.notes[0])) < page.index("<h2>Equation")
    assert "(HC3)" in page and "Lower 90%" in page and ">agent<" not in page


@pytest.mark.parametrize("suffix", [".html", ".xlsx", ".md"])
def test_every_kind_of_result_has_a_report(cars, tmp_path, suffix):
    lm, lasso = bh.lm("mpg ~ wt", cars), bh.lasso("mpg ~ wt", cars)
    bh.save(lm, tmp_path / "m.json")
    for thing, expected in [
        (bh.load(tmp_path / "m.json"), "classical"),
        (lasso, "no standard errors"),
        (bh.lad("mpg ~ 1", cars), "Hendricks"),
        (bh.mle(lambda m: (m - 3) ** 2, {"m": 0}), "observed information"),
        ([lm, bh.lm("log(mpg) ~ wt", cars)], "log(mpg)"),
        (bh.describe(cars["mpg", "wt"]), "Correlations"),
    ]:
        found = written(thing, tmp_path / f"a{suffix}")
        assert expected in (str([list(s.values) for s in found]) if suffix == ".xlsx" else found)


def test_a_comparison_names_the_best_and_a_stream_is_described(cars, tmp_path):
    page = written([bh.lm("mpg ~ wt", cars), bh.lm("mpg ~ wt + hp", cars)], tmp_path / "a.html")
    assert "Model (2), mpg ~ wt + hp, by least squares, best predicts" in page
    assert ">33.90<" in written(bh.lm("mpg ~ 1", cars.lazy()), tmp_path / "a.html")


def test_excels_labels_and_numbers_are_in_excels_cells(cars, tmp_path):
    book = written(bh.lm("mpg ~ wt", cars), tmp_path / "a.xlsx", level=0.9)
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
    assert book["Predict"]["B4"].data_type == "f"


def test_excel_has_no_limit_on_predictors_and_leaves_out_many_rows(tmp_path):
    x = np.random.default_rng(0).normal(size=(10_001, 21))
    wide = bh.lm(x=x[:50, 1:], y=x[:50, 0], intercept=False)
    sheet = written(wide, tmp_path / "a.xlsx").worksheets[0]
    assert cells(sheet, "A17:C17") == ["Intercept", 0, None]
    assert (sheet["A37"].value, sheet["A41"].value) == ("x20", "RESIDUAL OUTPUT")
    tall = bh.lm("y ~ 1", {"y": x[:, 0]})
    for all_rows, (row, expected) in enumerate([(21, "all_rows=True"), (10_024, "10001")]):
        bh.report(tall, tmp_path / "a.xlsx", all_rows=bool(all_rows))
        first = pl.read_excel(  # much faster than openpyxl
            tmp_path / "a.xlsx", has_header=False, columns=[0], drop_empty_rows=False
        )
        assert len(first) == row and expected in first[-1, 0]


def test_excel_links_rows_to_observations_and_fits_huge_sums_in_their_cells(cars, tmp_path):
    y = cars["mpg"].scatter(5, 90.0) * 1e8
    book = written(bh.lm("mpg ~ wt", cars.with_columns(y)), tmp_path / "a.xlsx")
    assert "Valiant, " in str(list(book["Explanation"].values))
    sheet = book.worksheets[0]
    assert (sheet["A30"].value, sheet["G56"].value) == (6, 9e9) and sheet["D30"].value > 4
    assert (sheet["C14"].number_format, sheet["B14"].number_format) == ("0.0000E+00", "General")


def test_a_publication_table(homes, tmp_path):
    fits = [bh.lm("price ~ size", homes), bh.lm("price ~ lot.size + district", homes, vcov="HC1")]
    for suffix in (".docx", ".tex", ".md"):
        found = written(fits, tmp_path / f"a{suffix}")
        for expected in ("160", "151", "classical", "(HC1)", "district = east", "rows dropped"):
            assert expected in found
    _, estimate, error, *_ = fits[0].tidy().row(1)
    assert rf"| size | {estimate:.2f}\*\*\* |  |" + f"\n|  | ({error:.3f}) |  |" in found


def test_names_stay_text_in_the_page(odd, tmp_path):
    page = written(odd, tmp_path / "a.html")
    assert "<script" not in page
    pictures = [
        ElementTree.fromstring(base64.b64decode(s)) for s in re.findall('base64,([^"]*)', page)
    ]
    drawn = {text.text for svg in pictures for text in svg.iterfind(".//{*}text")}
    assert all(f">{escape(name)}<" in page and name in drawn for name in NAMES)


def test_names_stay_text_in_documents(odd, tmp_path):
    sheet = written(odd, tmp_path / "a.xlsx").worksheets[0]
    assert [(cell.value, cell.data_type) for (cell,) in sheet["A18:A22"]] == [
        (n, "s") for n in NAMES
    ]
    with zipfile.ZipFile(tmp_path / "a.xlsx") as parts:
        assert not any(b"f>1+1" in parts.read(name) for name in parts.namelist())
    assert {*NAMES} <= {*written(odd, tmp_path / "a.docx").splitlines()}
    latex, markdown = written(odd, tmp_path / "a.tex"), written(odd, tmp_path / "a.md")
    for name in (r"\textless{}script\textgreater{}", "=1+1", r"a\_b \& 50\%", r"\$x\$", "가격"):
        assert f"\n{name} & " in latex
    for name in (r"\<script\>", "=1+1", r"a\_b \& 50%", r"\$x\$", "가격"):
        assert f"\n| {name} | " in markdown


def test_bad_requests_are_refused_and_write_nothing(cars, tmp_path):
    cars.write_excel(source := tmp_path / "cars.xlsx")
    before, fit = source.read_bytes(), bh.lm("mpg ~ wt", source)
    for thing, path, message in [
        (fit, source, "is an input"),
        ([bh.lm("mpg ~ wt", cars), fit], source, "is an input"),
        (bh.describe(source), source, "is an input"),
        (fit, tmp_path / "a.pdf", r"\.html, \.xlsx"),
        (fit, None, r"\.html, \.xlsx"),
        (fit, tmp_path / "no" / "a.md", "Cannot write"),
        (pl.DataFrame(), tmp_path / "a.md", "takes a fit"),
        (bh.lasso("mpg ~ wt", cars, folds=None), tmp_path / "a.md", "no lambda is chosen"),
    ]:
        with pytest.raises(bh.BetahatError, match=message):
            bh.report(thing, path)
    assert list(tmp_path.iterdir()) == [source] and source.read_bytes() == before
