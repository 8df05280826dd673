"""`report`: a result as a file to send, in the format of the path's suffix."""

from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from betahat.analysis.describe import Description
from betahat.errors import BetahatError, listing
from betahat.files import Output, writing
from betahat.models.tables import checked_level
from betahat.reporting.contents import Request, fits_in

# Each writer is imported only when needed: Matplotlib alone takes longer than most reports.
_WRITERS = {
    ".html": ("html.page", "write_page"),
    ".xlsx": ("excel.workbook", "write_workbook"),
    ".docx": ("documents", "write_word"),
    ".tex": ("documents", "write_latex"),
    ".md": ("documents", "write_markdown"),
}


def report(
    thing: Any,
    path: Output,
    *,
    level: float = 0.95,
    all_rows: bool = False,
    format: Literal["html", "xlsx", "docx", "tex", "md"] | None = None,
) -> None:
    """Write a report, whole or not at all.

    - `thing`: a fit, a list of fits, or the result of `describe`.
    - `path`: ends `.html` (one page with plots), `.xlsx` (Excel's Regression layout, and a sheet
      that predicts), or `.docx`, `.tex` or `.md` (a table of the models side by side).
    - `level`: of the intervals.
    - `all_rows`: in `.xlsx`, write the residual and probability output past 10,000 rows too.
    - `format`: in place of the suffix, where `path` is a file that is open for writing bytes.

    Returns nothing.

    >>> bh.report(bh.lm("mpg ~ wt", cars), "cars.md")
    """
    suffix = f".{format}" if format else Path(str(getattr(path, "name", path))).suffix.lower()
    if suffix not in _WRITERS:
        raise BetahatError(
            f"Cannot write {path!r}: a report's name ends with one of {listing(_WRITERS)}."
        )
    if isinstance(thing, Description):
        request, inputs = Request([], thing, checked_level(level), all_rows), thing.inputs
    else:
        fits = fits_in(thing, "report() takes a fit, a list of fits or the result of describe()")
        request = Request(fits, None, checked_level(level), all_rows)
        held = (fit.regression.rows for fit in fits if fit.regression)
        inputs = tuple(path for rows in held if rows for path in rows.inputs)
    module, name = _WRITERS[suffix]
    with writing(path, inputs) as file:
        getattr(import_module(f"betahat.reporting.{module}"), name)(request, file)
