"""Each file that can be taken away, written by the library."""

import shutil
from pathlib import Path

import polars as pl

import betahat as bh
from betahat.app import predictions, tables
from betahat.app.script import script
from betahat.app.state import Analysis
from betahat.data.writing import write
from betahat.errors import require_choice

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
        answers = predictions.answers(analysis, fit)
        if not analysis.typed:  # the report has its own example of a usual row
            answers.pop("prediction", None)
        bh.report([fit, *answers.values()], path, level=analysis.level)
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
    if which == "fitted":
        table = tables.numbered(analysis.data.file, analysis.data.sort_by)
        return fit.augment(table).lazy().collect()
    found = predictions.answer(analysis, fit, which)
    return found.tidy() if which == "forecast" else found
