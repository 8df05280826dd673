"""Each file that can be taken away, written by the library."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import polars as pl

import betahat as bh
from betahat.app import predictions, tables
from betahat.app.script import script
from betahat.app.state import Analysis
from betahat.data.writing import write
from betahat.errors import BetahatError, require_choice

REPORTS = {
    "report.html": ("Web page", "One file with every chart, which opens in any browser."),
    "report.docx": ("Word", "To edit, or to paste into your own document."),
    "report.xlsx": ("Excel", "Excel's Regression layout, and a sheet that predicts."),
    "report.tex": ("LaTeX", "The tables, for a paper."),
    "report.md": ("Markdown", "The text and tables, without charts."),
}
_TABLES = ("fitted", "prediction", "predictions", "forecast")
_NAMES = [
    *REPORTS,
    *(f"comparison.{suffix}" for suffix in ("html", "docx", "xlsx", "tex")),
    *(f"{stem}.{suffix}" for stem in _TABLES for suffix in ("xlsx", "csv")),
    *("model.json", "analysis.py", "pasted.txt"),
]


def make(analysis: Analysis, name: str, folder: Path) -> Path:
    require_choice("The download", name, _NAMES)
    data, path = analysis.data, folder / name
    assert data
    if path.stem == "comparison":
        bh.report(compared(analysis), path, level=analysis.level)
        return path
    fit = tables.fitted(data, analysis.model)
    if path.stem == "report":
        bh.report([fit, *_asked(analysis, fit)], path, level=analysis.level)
    elif path.stem in _TABLES:
        write([_table(analysis, fit, path.stem)], path)
    elif path.stem == "model":
        bh.save(fit, path)
    elif path.stem == "analysis":
        path.write_text(script(analysis, fit), "utf-8")
    elif data.file.path and data.file.is_pasted:
        shutil.copy(data.file.path, path)
    return path


def compared(analysis: Analysis) -> list[bh.Fit]:
    """The kept models, and then the present one if it is another."""
    assert analysis.data
    models = dict.fromkeys([*analysis.kept, analysis.model])
    return [tables.fitted(analysis.data, model) for model in models]


def _table(analysis: Analysis, fit: bh.Fit, which: str) -> pl.DataFrame:
    assert analysis.data
    if which == "forecast":
        return predictions.forecast_call(analysis, fit).on(fit).tidy()
    if which == "fitted":
        return (
            fit.augment(tables.numbered(analysis.data.file, analysis.data.sort_by)).lazy().collect()
        )
    if which == "predictions" and analysis.new_file:
        return predictions.predicted(fit, predictions.new_rows(analysis.new_file), analysis.level)
    row = pl.DataFrame(predictions.typed_row(analysis, fit))
    return predictions.predicted(fit, row, analysis.level)


def _asked(analysis: Analysis, fit: bh.Fit) -> list[Any]:
    """The predictions that the user set up, and that the present model can make."""
    found = []
    for which, is_asked in ("prediction", analysis.typed), ("predictions", analysis.new_file):
        with suppress(BetahatError):
            found += [_table(analysis, fit, which)] if is_asked else []
    with suppress(BetahatError):
        found += [predictions.forecast_call(analysis, fit).on(fit)] if analysis.forecast else []
    return found
