"""Reports opened in the programs that their readers use. Run with `pytest -m external`."""

import datetime
import shutil
import subprocess
import sys

import numpy as np
import openpyxl
import polars as pl
import pytest

import betahat as bh

pytestmark = pytest.mark.external
NAMES = ["<script>", "=1+1", "a_b & 50%", "$x$", "가격"]


def program(name):
    path = shutil.which(name)
    assert path, f"these tests need {name} on the PATH"
    return path


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


def wide(names, rows):
    values = np.random.default_rng(0).normal(size=(len(names) + 1, rows))
    return dict(zip([*names, "y"], values)) | {"g": NAMES * (rows // 5)}


RESULTS = {
    "lm": lambda cars: bh.lm("mpg ~ cyl + hp + wt", cars),
    "lasso": lambda cars: bh.lasso("mpg ~ cyl + hp + wt", cars),
    "likelihood": lambda cars: bh.lm_mle("mpg ~ wt", cars),
    "comparison": lambda cars: [bh.lm("mpg ~ wt", cars), bh.lad("mpg ~ wt", cars)],
    "description": lambda cars: bh.describe(wide(NAMES, 30)),
    "odd names": lambda cars: bh.lm("y ~ .", wide(NAMES, 30)),
    "long names": lambda cars: bh.lm(
        "y ~ .", wide([f"{'long_name_' * 6}{j}" for j in range(40)], 20_000)
    ),
}
# The share of each picture's pixels that are not white, as the browser draws it.
INK = """() => [...document.images].map(image => {
    const pen = new OffscreenCanvas(image.width, image.height).getContext("2d");
    pen.drawImage(image, 0, 0, image.width, image.height);
    const bytes = pen.getImageData(0, 0, image.width, image.height).data;
    return bytes.filter((value, j) => j % 4 == 0 && value < 240).length / (bytes.length / 4);
})"""


@pytest.mark.parametrize("name", RESULTS)
def test_the_page_in_a_browser(browser, cars, tmp_path, name):
    bh.report(RESULTS[name](cars), path := tmp_path / "report.html")
    page, problems, requests = browser.new_page(viewport={"width": 375, "height": 700}), [], []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert not problems
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    ink = page.evaluate(INK)
    assert len(ink) >= 2 and all(0.01 < share < 0.9 for share in ink)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert page.evaluate("document.scripts.length") == 0
    if name == "odd names":
        assert {*NAMES} <= {*page.locator("td").all_inner_texts()}
    page.close()


def recalculated(paths, folder):
    profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
    options = ["--headless", "--convert-to", "xlsx", "--outdir", folder / "again"]
    subprocess.run([program("soffice"), profile, *options, *paths], check=True, timeout=120)
    return [openpyxl.load_workbook(folder / "again" / path.name, data_only=True) for path in paths]


def typed(source, target, values):
    """A copy with new inputs. It keeps no calculated value, so LibreOffice must work them out."""
    book = openpyxl.load_workbook(source)
    for label, cell in book["Predict"].iter_rows(min_row=11, max_col=2):
        cell.value = values[label.value]
        if isinstance(cell.value, str):
            cell.data_type = "s"
    book.save(target)
    return target


def answers(book):
    return [book["Predict"][cell].value for cell in ("B4", "B7", "C7", "B8", "C8")]


def predicted(fit, values):
    new = {name: [value] for name, value in values.items()}
    mean, one = (fit.predict(new, interval=kind).row(0) for kind in ("confidence", "prediction"))
    return pytest.approx([*mean[:3], *one[1:3]], rel=1e-10)


def test_the_command_gives_a_workbook_that_recalculates(homes, tmp_path):
    houses = homes.select(Price="price", Size="size")
    houses.write_excel(tmp_path / "houses.xlsx")
    command = ["fit", "houses.xlsx", "Price ~ Size", "--report", "out.xlsx"]
    launch = [sys.executable, "-c", "from betahat.cli.main import main; raise SystemExit(main())"]
    subprocess.run([*launch, *command], cwd=tmp_path, check=True)
    changed = typed(tmp_path / "out.xlsx", tmp_path / "typed.xlsx", {"Size": 9000})
    first, second = recalculated([tmp_path / "out.xlsx", changed], tmp_path)
    fit, sheet = bh.lm("Price ~ Size", houses), first.worksheets[0]
    assert [sheet[cell].value for cell in ("A1", "A5", "B16", "A18", "A22", "B24")] == [
        *(
            "SUMMARY OUTPUT",
            "R Square",
            "Coefficients",
            "Size",
            "RESIDUAL OUTPUT",
            "Predicted Price",
        )
    ]
    assert sheet["B18"].value == pytest.approx(np.polyfit(houses["Size"], houses["Price"], 1)[0])
    assert len(sheet._charts) == 4
    assert answers(first) == predicted(fit, {"Size": first["Predict"]["B11"].value})
    assert answers(second) == predicted(fit, {"Size": 9000})
    assert second["Predict"]["E11"].value == "outside the data"


def test_the_prediction_sheet_agrees_with_predict(homes, tmp_path):
    sold = pl.date(2015, 1, 1) + pl.duration(days=pl.int_range(160) * 11)
    homes = homes.with_columns(sold=sold, twice=2 * pl.col("size"), g=pl.Series(NAMES * 32))
    new = {"size": 1500, "twice": 3000, "age": 12.5, "district": "West", "rooms": "5", "g": "=1+1"}
    new |= {"garage": "TRUE", "sold": datetime.date(2018, 3, 4), "year": 2015}
    fits = [
        bh.lm("price ~ size * district + factor(rooms) * garage + sold + g", homes, vcov="HC3"),
        bh.lm("log(price) ~ log(size, 3) + scale(age) + I(-age^2/2) + offset(sqrt(year))", homes),
        bh.lm("price ~ 0 + district + size + twice", homes),
        lasso := bh.lasso("price ~ size + district + age", homes),
    ]
    paths = []
    for j, fit in enumerate(fits):
        bh.report(fit, tmp_path / f"{j}.xlsx")
        paths.append(typed(tmp_path / f"{j}.xlsx", tmp_path / f"typed{j}.xlsx", new))
    for j, wrong in enumerate([{"twice": 1}, {"district": "west"}, {"size": "big"}]):
        paths.append(typed(tmp_path / "2.xlsx", tmp_path / f"wrong{j}.xlsx", new | wrong))
    books = recalculated(paths, tmp_path)
    for fit, book in zip(fits[:3], books):
        assert answers(book) == predicted(fit, new)
    expected = lasso.predict({name: [value] for name, value in new.items()})["fit"][0]
    assert answers(books[3])[0] == pytest.approx(expected, rel=1e-10)
    assert [answers(book)[0] for book in books[4:]] == ["not determined", *["see the inputs"] * 2]
