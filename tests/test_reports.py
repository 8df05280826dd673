import base64
import datetime as dt
import re
import subprocess
import sys
import zipfile
from html import escape, unescape
from xml.etree import ElementTree

import docx
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

import betahat as bh
from betahat.reporting.contents import Contents
from betahat.reporting.html.page import fragment
from betahat.reporting.readable import readable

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


def read(thing, path, **options):
    """What a reader sees, with nothing unfolded."""
    found = written(thing, path, **options)
    if path.suffix == ".xlsx":
        return "\n".join(str(v) for sheet in found for row in sheet.values for v in row if v)
    if path.suffix == ".html":
        return unescape(re.sub(r"(?s)<(head|details)>.*?</\1>|<.*?>", "\n", found))
    return re.sub(r"\\(.)", r"\1", found) if path.suffix == ".md" else found


def test_the_page_has_its_parts_in_order(homes, tmp_path):
    fit = bh.lm("price ~ lot.size", homes, vcov="HC3")
    page = written(fit, tmp_path / "a.HTML", level=0.9, title="Plots & prices")
    assert re.findall("<h2>(.*?)</h2>", page) == [
        *("Conclusion", "Effects", "How well it fits", "Checks", "Making a prediction"),
        "Data and details",
    ]
    assert page.count("<img") >= 7 and "://" not in page and "<h1>Plots &amp; prices" in page
    assert page.index(escape(fit.notes[0])) < page.index("<h2>Effects")
    assert "(HC3)" in page and "Lower 90%" in page and ">agent<" not in page


@pytest.mark.parametrize("suffix", [".html", ".docx", ".md"])
def test_a_reader_sees_words_and_no_code(tmp_path, suffix):
    fit = bh.lm("`Price ($)` ~ . - Listing", bh.dataset("houses"))
    seen = read([fit, bh.anova(fit), bh.check(fit)], path := tmp_path / f"a{suffix}")
    for words in ("District: North Hills (against Harbour)", "68,064", "< 0.001", "Problem"):
        assert words in seen
    assert not re.findall(r"`|DistrictNorth|\de-\d|\w\(|[a-z]_[a-z]|\d{5}", seen)
    assert seen.count("Is the fit free of extreme rows?") == 1
    if suffix == ".docx":
        assert len(docx.Document(path).inline_shapes) == 7
    if suffix == ".html":
        assert "lm(..., where=" in path.read_text("utf-8")


@pytest.mark.parametrize("suffix", [".html", ".xlsx", ".docx", ".md", ".tex"])
def test_whatever_was_asked_for_is_in_the_report(tmp_path, suffix):
    fit = bh.lm("sales ~ date + month(date)", bh.dataset("sales"))
    ahead, new = bh.forecast(fit, 3), {"date": [dt.date(2030, 6, 1)]}
    own = pd.DataFrame({"cp": [1234.5]}, index=pd.Index(["north"], name="store"))
    things = [ahead, fit, bh.anova(fit), bh.hypothesis(fit, "date = 0"), fit.predict(new)]
    things += [bh.working(bh.lm("y ~ x", {"x": [1, 2, 3], "y": [1, 3, 4]})), {"Costs": own}]
    figures = [] if suffix == ".tex" else [bh.plot(fit, "qq")]
    seen = read(things + figures, tmp_path / f"a{suffix}")
    titles = ["Forecast of sales", "Analysis of variance", "F test of date", "Predictions"]
    titles += ["The calculation", "Costs", "north", *["Figure"] * len(figures)]
    places = [seen.rindex(title) for title in titles]
    assert places == sorted(places) and "2025-03-01" in seen and "Mallows" not in seen
    assert f"{fit.predict(new)['fit'][0]:.1f}"[:-1] in seen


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
        (bh.lm("mpg ~ wt | cyl | hp ~ disp", cars), "effects of cyl"),
        (bh.describe(cars["mpg", "wt"]), "Correlations"),
        (bh.check(lm), "Linearity"),
        (bh.explain(lm), "Predicted mpg"),
    ]:
        found = written(thing, tmp_path / f"a{suffix}")
        assert expected in (str([list(s.values) for s in found]) if suffix == ".xlsx" else found)


def test_a_comparison_names_the_best_and_a_stream_is_described(cars, tmp_path):
    page = written([bh.lm("mpg ~ wt", cars), bh.lm("mpg ~ wt + hp", cars)], tmp_path / "a.html")
    assert "Model (2) best predicts" in page and "(2) mpg ~ wt + hp, by least squares" in page
    assert ">33.90<" in written(bh.lm("mpg ~ 1", cars.lazy()), tmp_path / "a.html")


@pytest.mark.parametrize("suffix", [".html", ".xlsx", ".docx"])
def test_dates_are_described_as_dates(tmp_path, suffix):
    days = pl.date_range(dt.date(2024, 1, 1), dt.date(2024, 1, 9), eager=True)
    seen = read(bh.describe({"day": days, "y": np.arange(9.0) ** 2}), tmp_path / f"a{suffix}")
    assert "2024-01-05" in seen and "19727" not in seen.replace(",", "")


def test_months_are_in_calendar_order_and_many_levels_are_folded(tmp_path):
    data = {"month": ["January", "February", "March", "April"] * 30, "g": np.arange(120) // 4}
    fit = bh.lm("y ~ month + factor(g)", data | {"y": np.random.default_rng(0).normal(size=120)})
    seen = read(fit, tmp_path / "a.md")
    assert re.findall(r"\| month: (\w+)", seen) == ["January", "February", "March"]
    means = read(bh.means(fit, "month"), tmp_path / "a.md")
    assert re.findall(r"\n\| (\w+) \| -?\d", means) == ["January", "February", "March", "April"]
    assert "the 29 coefficients of g" in seen and "| g: 7" not in seen


def test_numbers_are_spelt_for_a_reader():
    frame = {
        "year": [2019, 2020],
        "n": [3, 12_000],
        "price": [1234.5, None],
        "p_value": [3e-36, 0.04999],
    }
    frame |= {"estimate": [288_202.489, -0.031773], "std_error": [5312.3, 0.00903]}
    (table,) = readable(pl.DataFrame(frame))
    assert table.rows == [
        ("2019", "3", "1,234.5", "< 0.001", "288,202", "5,312"),
        ("2020", "12,000", "", "0.04999", "-0.0318", "0.0090"),
    ]
    assert (
        readable(pl.DataFrame({"x": range(1001)}))[1] == "These are the first 1,000 of 1,001 rows."
    )


def test_a_part_is_a_fragment_whose_pictures_are_drawn_on_request(cars):
    parts = {part.key: part for part in Contents(bh.lm("mpg ~ wt", cars)).document().parts}
    charts = parts["fit"].charts
    page = fragment(parts["fit"], lambda chart, j: f"/{charts.index(chart)}/{j}")
    assert re.findall('src="(.*?)"', page) == ["/0/0", "/0/1"] and page.startswith("<section")
    assert charts[0].picture(0).axes[0].get_title("left") == "Observed against predicted"


def test_text_needs_no_matplotlib_and_printing_no_templates():
    code = (
        "import io, sys, betahat as bh; fit = bh.lm('mpg ~ wt', bh.dataset('mtcars'));"
        "str(fit), str(bh.table(fit)); assert 'jinja2' not in sys.modules;"
        "bh.report(fit, io.BytesIO(), format='md'); assert 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("suffix", [".html", ".xlsx", ".docx"])
def test_a_character_that_xml_forbids(tmp_path, suffix):
    data = {"y\x01": np.arange(9.0) ** 2, "g": ["a", "b\ufffe", "c"] * 3}
    seen = read(bh.lm("`y\x01` ~ g", data), tmp_path / f"a{suffix}", title="\x02")
    assert "g: b\N{REPLACEMENT CHARACTER}" in seen


def test_names_stay_text_in_a_notebook(odd):
    for page in (odd._repr_html_(), bh.table(odd)._repr_html_()):
        assert "<script" not in page and "&lt;script&gt;" in page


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
        (bh.anova(fit), source, "may be an input"),
        (bh.read(source), source, "may be an input"),
        (bh.plot(fit), tmp_path / "a.tex", "cannot hold a figure"),
        ([], tmp_path / "a.md", "takes a fit"),
        (pl.DataFrame(), tmp_path / "a.md", "takes a fit"),
        (bh.lasso("mpg ~ wt", cars, folds=None), tmp_path / "a.tex", "no lambda is chosen"),
    ]:
        with pytest.raises(bh.BetahatError, match=message):
            bh.report(thing, path)
    assert list(tmp_path.iterdir()) == [source] and source.read_bytes() == before
    for _ in range(2):
        bh.report(bh.anova(fit), tmp_path / "own.xlsx")


@pytest.mark.parametrize("suffix", [".html", ".docx", ".md"])
def test_a_condition_the_working_and_a_bootstrap_are_in_a_readers_words(tmp_path, suffix):
    formula = "`Price ($)` ~ `Size (sq ft)` + Garage"
    fit = bh.lm(formula, bh.dataset("houses"), where='Listing != "H-1058"')
    seen = read([fit, bh.working(fit)], tmp_path / f"a{suffix}")
    assert "where Listing ≠ H-1058." in seen and "H-1001" in seen and "P(larger F) < 0.001" in seen
    assert not re.findall(r"`|!=|Garageyes|\de[-+]\d|(?<![.\d])\d{5}", seen)
    assert "Garage: yes" in read(bh.bootstrap(fit, draws=20), tmp_path / f"b{suffix}")


def test_how_a_file_was_read_is_a_detail(cars, tmp_path):
    (tmp_path / "a.csv").write_text(f"Cars of 1974\n\n{cars.write_csv()}")
    seen = read(bh.lm("mpg ~ wt", tmp_path / "a.csv"), tmp_path / "a.md")
    assert seen.index("Cars of 1974") > seen.index("Data and details")


def test_a_panel_is_checked_once_and_all_its_effects_are_listed(tmp_path):
    (x, e), person = np.random.default_rng(0).normal(size=(2, 600)), np.arange(600) % 60
    data = {"x": x, "person": person, "y": x + np.exp(x / 2) * e}
    fit = bh.lm("y ~ x | person", data, cluster="person")
    assert bh.check(fit).warnings[0].verdict == "violated"  # which the clusters allow for
    seen = read([fit, bh.check(fit), bh.fixed_effects(fit)], tmp_path / "a.md")
    assert seen.count("equally accurate") == seen.count("influence are not checked") == 1
    assert "Caution. Equal variance" in seen and "| 59 |" in seen and "tidy()" not in seen


def test_levels_in_a_test_or_an_expression_are_in_words(tmp_path):
    fit = bh.lm("`Price ($)` ~ District + Garage", bh.dataset("houses"))
    test = bh.hypothesis(fit, "`DistrictNorth Hills` = `DistrictOld Town`")
    ratio = bh.delta_method(fit, "Garageyes / DistrictRiverside")
    seen = read([fit, test, ratio], tmp_path / "a.md")
    assert "F test of (District: North Hills) = (District: Old Town)" in seen
    assert "(Garage: yes) / (District: Riverside)" in seen
