"""The whole analysis as frozen data, so that undo is a stack and results can be cached by it."""

import os
from dataclasses import dataclass, replace
from typing import Any

PASTED = "pasted.txt"  # the file that pasted cells become
MOST_GIGABYTES = 4  # of an upload

Pairs = tuple[tuple[str, Any], ...]  # a dict that can be hashed


def updated(pairs: Pairs, changes: dict[str, Any]) -> Pairs:
    """None or empty text takes an entry away."""
    return tuple((k, v) for k, v in (dict(pairs) | changes).items() if v not in (None, ""))


@dataclass(frozen=True)
class DataFile:
    name: str  # as the user knows it, and as a script finds it
    path: str | None = None  # a bundled example has none
    reading: Pairs = ()  # the options of `read`

    @property
    def is_pasted(self) -> bool:
        return self.name == PASTED

    @property
    def title(self) -> str:
        return "Pasted cells" if self.is_pasted else os.path.basename(self.name)


@dataclass(frozen=True)
class Model:
    formula: str = ""
    method: str = "lm"  # the fitting function's name
    options: Pairs = ()  # of that function


@dataclass(frozen=True)
class Data:
    """The rows that every model is fitted to."""

    file: DataFile
    filters: tuple[str, ...] = ()  # conditions, in the formula's language
    excluded: tuple[int, ...] = ()  # by their numbers in the file's table, from 1
    sort_by: str | None = None


@dataclass(frozen=True)
class Analysis:
    data: Data | None = None
    switched: frozenset[str] = frozenset()  # numbers taken as categories, or text as numbers
    model: Model = Model()
    kept: tuple[Model, ...] = ()
    level: float = 0.95
    typed: Pairs = ()  # predictors' values to predict for
    new_file: DataFile | None = None  # rows to predict for
    forecast: Pairs = ()  # the options of `forecast`


@dataclass(frozen=True)
class History:
    now: Analysis
    past: tuple[Analysis, ...] = ()
    future: tuple[Analysis, ...] = ()

    def then(self, analysis: Analysis) -> "History":
        return self if analysis == self.now else History(analysis, (*self.past, self.now))

    def undo(self) -> "History":
        if not self.past:
            return self
        return History(self.past[-1], self.past[:-1], (self.now, *self.future))

    def redo(self) -> "History":
        if not self.future:
            return self
        return History(self.future[0], (*self.past, self.now), self.future[1:])


@dataclass(frozen=True)
class Refusal:
    """An action that changed nothing: why, to be shown at its control."""

    message: str = ""
    action: str = ""
    values: tuple[Any, ...] = ()  # what was typed is the last


@dataclass(frozen=True)
class View:
    """Where the user is looking, which undo leaves alone."""

    screen: str = "open"
    first_row: int = 0
    first_column: int = 0
    row: int | None = None  # the number of the row whose point was clicked
    refusal: Refusal = Refusal()

    def at(self, screen: str) -> "View":
        return replace(self, screen=screen, first_column=0, row=None)
