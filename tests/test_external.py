"""Reports opened in the programs that their readers use. Run with `pytest -m external`."""

import datetime
import re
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


def typed(source, target, rows):
    """A copy with new inputs. It keeps no calculated value, so LibreOffice must work them out."""
    book = openpyxl.load_workbook(source)
    for head in book["Predict"][7]:
        for i, values in enumerate(rows, 8):
            if head.value in values:
                (cell := book["Predict"].cell(i, head.column)).value = values[head.value]
                if isinstance(cell.value, str):
                    cell.data_type = "s"
    book.save(target)
    return target


def answers(book, count):
    """Of each row: the prediction, any limits, and the remark."""
    heads = [cell.value or "" for cell in book["Predict"][7]]
    first = next(j for j, head in enumerate(heads) if head.startswith("Predicted"))
    rows = book["Predict"].iter_rows(8, 7 + count, first + 1, heads.index("Remark") + 1, True)
    return [[None if value == "" else value for value in row] for row in rows]


def predicted(fit, rows):
    found = fit.predict(rows, scale="response")
    kinds = {"prediction": fit.has_prediction_interval, "confidence": fit.has_confidence_interval}
    limits = [fit.predict(rows, interval=k, scale="response")[:, 1:3] for k in kinds if kinds[k]]
    numbers = np.hstack([table.to_numpy() for table in (found[:, :1], *limits)]).tolist()
    remarks = ["outside the data" if is_out else None for is_out in found["outside_range"]]
    return [[*(pytest.approx(x, rel=1e-9) for x in row), r] for row, r in zip(numbers, remarks)]


def test_the_command_gives_a_workbook_that_recalculates(homes, tmp_path):
    houses = homes.select(Price="price", Size="size")
    houses.write_excel(tmp_path / "houses.xlsx")
    command = ["fit", "houses.xlsx", "Price ~ Size", "--report", "out.xlsx"]
    launch = [sys.executable, "-c", "from betahat.cli.main import main; raise SystemExit(main())"]
    subprocess.run([*launch, *command], cwd=tmp_path, check=True)
    changed = typed(tmp_path / "out.xlsx", tmp_path / "typed.xlsx", [{"Size": 9000}])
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
    assert answers(first, 2) == [
        *predicted(fit, [{"Size": first["Predict"]["B8"].value}]),
        [None] * 6,
    ]
    assert answers(second, 1) == predicted(fit, [{"Size": 9000}])


def test_the_prediction_sheet_agrees_with_predict(homes, tmp_path):
    sold = pl.date(2015, 1, 1) + pl.duration(days=pl.int_range(160) * 11)
    homes = homes.with_columns(sold=sold, twice=2 * pl.col("size"), g=pl.Series(NAMES * 32))
    names = ["size", "twice", "age", "district", "rooms", "g", "garage", "sold", "year"]
    rows = homes.select(names).drop_nulls().head(60).to_dicts()
    rows.append(rows[0] | {"size": 9000, "twice": 18000, "sold": datetime.date(2031, 3, 4)})
    fits = [
        bh.lm("price ~ 0 + district + size + twice", homes),
        bh.lm("price ~ size * district + factor(rooms) * garage + sold + g", homes, vcov="HC3"),
        bh.lm("log(price) ~ log(size, 3) + scale(age) + I(-age^2/2) + offset(sqrt(year))", homes),
        bh.lm("sqrt(price / 10) ~ poly(size, 3) + poly(age, 2, raw = TRUE):garage", homes),
        bh.lm(
            'I(-log10(price + 5)) ~ sold + month(sold) + I(district == "West") + I(age > 20)', homes
        ),
        bh.lm("price ~ district | size ~ rooms + age", homes),
        bh.lad("log(price) ~ size", homes),
        bh.lasso("log(price) ~ size + district + age", homes),
    ]
    paths = []
    for j, fit in enumerate(fits):
        bh.report(fit, tmp_path / f"{j}.xlsx")
        paths.append(typed(tmp_path / f"{j}.xlsx", tmp_path / f"typed{j}.xlsx", rows))
    wrong = [{"twice": 1}, {"district": "west"}, {"size": "big"}, {"size": None}]
    paths.append(typed(tmp_path / "0.xlsx", tmp_path / "wrong.xlsx", [rows[0] | w for w in wrong]))
    *books, last = recalculated(paths, tmp_path)
    for fit, book in zip(fits, books):
        assert answers(book, len(rows)) == predicted(fit, rows), fit.formula
        assert not any(c.data_type == "e" for row in book["Predict"].rows for c in row)
    remarks = ["not determined", *["check the inputs"] * 3]
    assert answers(last, 4) == [[*[None] * 5, remark] for remark in remarks]


def test_word_has_the_report_and_a_table_of_many_levels_takes_one_page(cars, tmp_path):
    houses = bh.dataset("houses").with_columns(agent=pl.int_range(240) % 80)
    fits = [
        bh.lm(f"`Price ($)` ~ Bedrooms + {terms}", houses)
        for terms in ("District", "factor(agent)")
    ]
    bh.report(fits[0], tmp_path / "report.docx")
    bh.report(bh.table(fits), tmp_path / "table.docx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    command = [program("soffice"), profile, "--headless", "--convert-to", "pdf"]
    subprocess.run([*command, "report.docx", "table.docx"], cwd=tmp_path, check=True, timeout=120)
    report, table = ((tmp_path / f"{name}.pdf").read_bytes() for name in ("report", "table"))
    assert 3 <= len(re.findall(rb"/Type ?/Page\b", report)) <= 7 and report.count(b"/Image") >= 7
    assert len(re.findall(rb"/Type ?/Page\b", table)) == 1
