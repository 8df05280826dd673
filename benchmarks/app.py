"""Time the app in Chromium: from the command to a usable page, and from a click to its results.

    python benchmarks/app.py [ROWS ...]

Each table is a Parquet file with 20 predictors. Each click ticks one more, which gives a model that
has not been fitted before, up to all 20. The window is tall enough to show every plot.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from playwright.sync_api import sync_playwright

PREDICTORS, CLICKS = 20, 5
# Seconds from the click until each is on the screen.
CLICK = """async name => {
    const start = performance.now(), times = {};
    const until = async (stage, test) => {
        do await new Promise(requestAnimationFrame); while (!test());
        times[stage] = (performance.now() - start) / 1000;
    };
    const labels = [...document.querySelectorAll(".predictors label")];
    labels.find(label => label.textContent === name).click();
    const cells = () => [...document.querySelectorAll("#coefficients td")];
    await until("numbers", () => cells().some(cell => cell.textContent === name));
    await until("words", () => !document.querySelector("[data-pending]"));
    await until("plots", () => !document.querySelector("img.loading"));
    return times;
}"""


def write_table(path, rows):
    random = np.random.default_rng(0)
    x = random.normal(size=(PREDICTORS, rows))
    columns = {f"x{j}": column for j, column in enumerate(x)}
    pl.DataFrame({"y": x.sum(axis=0) + random.normal(size=rows)} | columns).write_parquet(path)


def measure(browser, path):
    page = browser.new_page(viewport={"width": 1280, "height": 2600})
    command = [sys.executable, "-m", "betahat", "open", str(path), "--no-browser"]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            page.goto(process.stdout.readline().strip())
            page.wait_for_selector("#table td")
            usable = time.perf_counter() - start
            page.wait_for_timeout(2000)  # a quick look at the table
            page.get_by_role("combobox", name="Response").select_option("y")
            page.wait_for_selector("#no-model")
            first = page.evaluate(CLICK, "x0")
            formula = " + ".join(f"x{j}" for j in range(PREDICTORS - CLICKS))
            page.get_by_role("textbox", name="Formula").fill(f"y ~ {formula}")
            page.keyboard.press("Enter")
            page.wait_for_selector(f"#coefficients td:text-is('x{PREDICTORS - CLICKS - 1}')")
            page.wait_for_selector("[data-pending], img.loading", state="detached")
            clicks = [page.evaluate(CLICK, f"x{j}") for j in range(PREDICTORS - CLICKS, PREDICTORS)]
        finally:
            process.terminate()
    page.close()
    return usable, first, clicks


def main(sizes):
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        for rows in sizes:
            write_table(path := Path(folder) / f"{rows}.parquet", rows)
            usable, first, clicks = measure(browser, path)
            print(f"{rows:,} rows: usable {usable:.2f} s after the command")
            for stage in first:
                times = [click[stage] for click in clicks]
                print(
                    f"  {stage:8} median {statistics.median(times):.2f} s,"
                    f" worst {max(times):.2f} s; first model {first[stage]:.2f} s"
                )


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [10_000, 1_000_000])
