"""`report`: results as a file to send, in the format of the path's suffix."""

from importlib import import_module
from pathlib import Path
from typing import Any, Literal

from betahat.errors import BetahatError, listing
from betahat.files import Output, as_path, writing
from betahat.models.tables import checked_level
from betahat.reporting.contents import Contents

# Each module has `write(contents, file)`, and is imported only when it is needed.
_WRITERS = {
    ".html": "html.page",
    ".xlsx": "excel.workbook",
    ".docx": "word",
    ".tex": "latex",
    ".md": "markdown",
}


def report(
    thing: Any,
    path: Output,
    *,
    level: float = 0.95,
    all_rows: bool = False,
    title: str | None = None,
    format: Literal["html", "xlsx", "docx", "tex", "md"] | None = None,
) -> None:
    """Write a report, whole or not at all.

    - `thing`: a fit, any other result, a table, a Matplotlib figure, or a list of those. One fit
      gets its full report, and several are compared. A dict, such as `{"Next year": table}`, gives
      things your own headings.
    - `path`: ends `.html` (one page), `.docx`, `.md` (without charts), `.xlsx` (with Excel's
      Regression layout, and a sheet that predicts) or `.tex` (only the tables).
    - `level`: of the fits' intervals.
    - `all_rows`: do not cut a long table short.
    - `title`: in place of the report's own.
    - `format`: in place of the suffix, where `path` is a file that is open for writing bytes.

    Returns nothing.

    >>> fit = bh.lm("mpg ~ wt", cars)
    >>> bh.report([fit, bh.anova(fit)], "cars.md", title="Weight and fuel use")
    """
    suffix = f".{format}" if format else Path(str(getattr(path, "name", path))).suffix.lower()
    if suffix not in _WRITERS:
        raise BetahatError(
            f"Cannot write {path!r}: a report's name ends with one of {listing(_WRITERS)}."
        )
    contents = Contents(thing, checked_level(level), all_rows, title and str(title))
    writer = import_module(f"betahat.reporting.{_WRITERS[suffix]}")
    if suffix == ".xlsx" and contents.inputs is None and not hasattr(path, "write"):
        writer.refuse_other_workbook(as_path(path))
    with writing(path, contents.inputs or ()) as file:
        writer.write(contents, file)
