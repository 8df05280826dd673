"""`report`: a result as a file to send, in the format of the path's suffix."""

from importlib import import_module
from pathlib import Path
from typing import Any

from betahat.analysis.describe import Description
from betahat.errors import BetahatError, listing
from betahat.files import PathLike, replacing
from betahat.models.fit import Fit, checked_level
from betahat.reporting.contents import Request, fits_in

# Each writer is imported only when needed: Matplotlib alone takes longer than most reports.
_WRITERS = {
    ".html": ("html.page", "write_page"),
    ".xlsx": ("excel.workbook", "write_workbook"),
    ".docx": ("documents", "write_word"),
    ".tex": ("documents", "write_latex"),
    ".md": ("documents", "write_markdown"),
}


def report(thing: Any, path: PathLike, *, level: float = 0.95, all_rows: bool = False) -> None:
    """Write a fit, a list of fits, or the result of `describe`, whole or not at all.

    - `path`: ends `.html` (one page with plots), `.xlsx` (Excel's Regression layout, and a sheet
      that predicts), or `.docx`, `.tex` or `.md` (a table of the models side by side).
    - `level`: of the intervals.
    - `all_rows`: in `.xlsx`, write the residual and probability output past 10,000 rows too.
    """
    suffix = (
        Path(path).suffix.lower()
        if isinstance(path, str | Path) or hasattr(path, "__fspath__")
        else ""
    )
    if suffix not in _WRITERS:
        raise BetahatError(
            f"Cannot write {path!r}: a report's name ends with one of {listing(_WRITERS)}."
        )
    if isinstance(thing, Description):
        request, inputs = Request([], thing, checked_level(level), all_rows), thing.inputs
    else:
        fits = fits_in(thing, "report() takes a fit, a list of fits or the result of describe()")
        request = Request(fits, None, checked_level(level), all_rows)
        inputs = tuple(
            p for fit in fits if isinstance(fit, Fit) and fit.rows for p in fit.rows.inputs
        )
    module, name = _WRITERS[suffix]
    with replacing(path, inputs) as scratch:
        getattr(import_module(f"betahat.reporting.{module}"), name)(request, scratch)
