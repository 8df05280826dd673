"""The app in Chromium. Run with `pytest -m external`."""

import runpy
import shutil
import zipfile

import numpy as np
import polars as pl
import pytest

import betahat as bh

from .command import running

pytestmark = pytest.mark.external
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with (
        running(tmp_path_factory.mktemp("server")) as (_, link),
        playwright.sync_playwright() as driver,
    ):
        yield driver.chromium.launch(executable_path=shutil.which("chromium")), link


@pytest.fixture
def page(served):
    """At the screen that opens data. It must log no error, and ask nothing of another host."""
    browser, link = served
    page, faults = browser.new_page(viewport={"width": 1024, "height": 768}), []
    page.on("console", lambda line: line.type == "error" and faults.append(line.text))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("request", lambda asked: asked.url.startswith(link) or faults.append(asked.url))
    page.goto(link)
    page.wait_for_selector("#main > div")
    if not page.locator("#start").count():
        press(page, "Data", "Open other data")
    yield page
    page.close()
    assert faults == []


def press(page, *names):
    for name in names:
        page.get_by_role("button", name=name, exact=True).first.click()


def choose(page, response, *predictors):
    page.get_by_role("combobox", name="Response").select_option(response)
    for name in predictors:
        page.get_by_role("checkbox", name=name, exact=True).check()


def enter(page, label, text):
    page.get_by_role("textbox", name=label).fill(text)
    page.keyboard.press("Enter")


def shows(page, text):
    expect(page.locator("main")).to_contain_text(text)
    expect(page.locator("#status .toast")).to_have_count(0)


def is_accessible(page, text):
    from axe_playwright_python.sync_playwright import Axe

    shows(page, text)
    found = Axe().run(page).response["violations"]
    serious = [each for each in found if each["impact"] in ("serious", "critical")]
    assert [(each["id"], each["nodes"][0]["html"]) for each in serious] == []
    assert page.evaluate("content.scrollWidth <= content.clientWidth")


def download(page, folder, name):
    with page.expect_download() as started:
        page.get_by_role("button", name=name).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def test_from_a_file_to_each_download(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    houses = bh.dataset("houses")
    houses.write_csv("my houses.csv", separator=";")
    houses.head(3).write_csv("new.csv")
    is_accessible(page, "Start with your data")
    page.locator("[type=file]").set_input_files("my houses.csv")
    page.get_by_text("Filter the rows").click()
    page.get_by_label("Column to filter by").select_option("Bedrooms")
    page.get_by_label("Comparison").select_option("is above")
    enter(page, "Value", "1")
    is_accessible(page, "Only Bedrooms > 1")
    choose(page, "Price ($)", "Size (sq ft)", "District")
    page.get_by_label("Shape of District").select_option("Against Old Town")
    is_accessible(page, "against Old Town")
    press(page, "Leave out that row")
    shows(page, "Without row 58")
    shown = page.locator("#coefficients tbody tr td:nth-child(2)").all_inner_texts()

    for name, text in ("Effects", "Means by"), ("Checks", "bell curve"), ("Working", "equation"):
        press(page, name)
        is_accessible(page, text)
    press(page, "Predict")
    enter(page, "Size (sq ft)", "9000")
    is_accessible(page, "Outside the data")
    predicted = page.locator(".answer b").inner_text()
    press(page, "From a file")
    page.locator("[data-upload=new]").set_input_files("new.csv")
    is_accessible(page, "for 3 rows")
    assert pl.read_csv(download(page, tmp_path, "as CSV"))["Listing"][0] == "H-1001"
    press(page, "Compare", "Keep this model")
    page.get_by_role("checkbox", name="Garage").check()
    is_accessible(page, "best predicts")
    assert "Comparison" in download(page, tmp_path, "Download: Web page").read_text("utf-8")
    press(page, "Use model 1", "Export")
    is_accessible(page, "analysis.py")

    for name in "report.html", "report.md", "report.tex":
        assert "Old Town" in download(page, tmp_path, name).read_text("utf-8")
    for name in "report.docx", "report.xlsx", "fitted.xlsx", "prediction.xlsx", "predictions.xlsx":
        assert zipfile.is_zipfile(download(page, tmp_path, name))
    assert pl.read_csv(download(page, tmp_path, "fitted.csv"))["fitted"][57] is None
    fit = runpy.run_path(str(download(page, tmp_path, "analysis.py")))["fit"]
    for text, estimate in zip(shown, fit.coef.values(), strict=True):
        assert text == f"{estimate:,.{len(text.partition('.')[2])}f}"
    saved = bh.load(download(page, tmp_path, "model.json"))
    assert saved.coef == fit.coef
    new = {"Size (sq ft)": [9000], "District": [pl.read_excel("prediction.xlsx")["District"][0]]}
    assert predicted == f"{fit.predict(new)['fit'][0]:,.0f}"


def test_pasted_cells_by_keyboard_and_after_a_reload(page):
    page.locator("#paste textarea").fill(bh.dataset("sales").write_csv(separator="\t"))
    press(page, "Use these cells")
    choose(page, "sales")
    page.get_by_role("checkbox", name="date").focus()
    page.keyboard.press("Space")
    shows(page, "using date")
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowDown")
    formula = page.get_by_role("textbox", name="Formula")
    expect(formula).to_have_value("sales ~ date + month(date)")
    expect(page.get_by_label("Season of date")).to_be_focused()
    press(page, "Predict", "Future periods")
    enter(page, "Periods ahead", "3")
    enter(page, "Formula", "sales ~ dte")
    page.reload()
    is_accessible(page, "Did you mean 'date'?")
    shows(page, "2025-03-01")
    expect(formula).to_have_value("sales ~ dte")
    page.keyboard.press("Control+z")
    shows(page, "2025-12-01")


def test_a_click_on_a_point_shows_its_row(page):
    page.get_by_role("button", name="Fuel use of cars").click()
    choose(page, "mpg", "wt")
    shows(page, "-5.344")
    picture = page.locator("#charts img:not(.loading)").first
    page.locator("#charts").scroll_into_view_if_needed()
    size = picture.bounding_box()
    figure = bh.plot(bh.lm("mpg ~ wt", bh.dataset("mtcars")), "line")
    across, up = (figure.axes[0].transData - figure.transFigure).transform((1.835, 33.9))
    picture.click(position={"x": across * size["width"], "y": (1 - up) * size["height"]})
    expect(page.locator("#row")).to_contain_text("Toyota Corolla")
    press(page, "Leave out this row")
    is_accessible(page, "Kept 31 of 32 rows")


def test_long_work_can_be_cancelled(page, tmp_path):
    values = np.random.default_rng(0).normal(size=(20_000, 301))
    pl.DataFrame(values, ["y", *(f"x{j}" for j in range(300))]).write_parquet(
        tmp_path / "w.parquet"
    )
    page.locator("[type=file]").set_input_files(tmp_path / "w.parquet")
    choose(page, "y")
    page.get_by_label("Find a column").fill("x299")
    expect(page.locator(".predictors").get_by_role("checkbox")).to_have_count(1)
    page.get_by_role("checkbox", name="x299").check()
    page.get_by_text("Method and errors").click()
    page.get_by_role("combobox", name="Method").select_option("lad")
    shows(page, "Fitted by least absolute")
    press(page, "All predictors", "Cancel")
    expect(page.get_by_role("textbox", name="Formula")).to_have_value("y ~ x299")
    shows(page, "using x299")
