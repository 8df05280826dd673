"""The options for reading, checked."""

import io
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

from betahat.data.reading.cells import MISSING, SPACES, Notation, Spelling
from betahat.errors import BetahatError, require_choice

Missing = str | float | Iterable[str | float] | None
_SEPARATORS = {"\\t": "\t", "tab": "\t", "space": " "}


@dataclass
class Options:
    """The options of `read`, and the last two, which `scan` adds."""

    sheet: str | int | None = None
    cells: str | None = None
    header: int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    missing: Any = None
    dates: str | None = None
    wanted: Callable[[Sequence[str]], bool] | None = None  # whether a sheet has the columns needed
    usual_decimal: str | None = None  # the mark of earlier data, to break a tie

    def __post_init__(self) -> None:
        require_choice("decimal", self.decimal, (".", ",", None))
        require_choice("dates", self.dates, ("dmy", "mdy", None))
        if (header := self.header) is not None:
            if not str(header).isdecimal() or int(header) > 10**9:
                raise BetahatError(f"header must be a row, from 1, or 0 for none, not {header!r}.")
            self.header = int(header)
        if (given := self.separator) is not None:
            self.separator = mark = _SEPARATORS.get(str(given), str(given))
            if len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0':
                raise BetahatError(
                    f"separator must be one character, 'tab' or 'space', not {given!r}."
                )
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, TypeError, ValueError):
            raise BetahatError(
                f"{self.encoding!r} is not an encoding. Try 'cp1252' or 'utf-16'."
            ) from None
        if (marks := self.missing) is not None:
            marks = marks if isinstance(marks, Iterable) and not isinstance(marks, str) else [marks]
            self.missing = tuple(str(mark).strip(SPACES) for mark in marks)

    @property
    def spelling(self) -> Spelling:
        missing = self.missing if self.missing is not None else MISSING
        return Spelling(self.decimal, self.dates, missing, usual=Notation(self.usual_decimal))

    def given(self) -> dict[str, Any]:
        """The options of `read` that were set."""
        values = {field.name: getattr(self, field.name) for field in fields(self)[:-2]}
        return {name: value for name, value in values.items() if value is not None}
