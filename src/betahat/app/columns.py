"""A table's columns as the controls offer them: each one's kind, and the shapes it can take."""

from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from betahat.app import tables
from betahat.app.state import DataFile
from betahat.data.reading.cells import is_value, read_column
from betahat.data.reading.options import Options
from betahat.data.sources.frames import spelt_as_levels
from betahat.data.sources.kinds import DATE, LOGICAL, NUMBER, TEXT, kind_of
from betahat.data.sources.months import are_months
from betahat.errors import BetahatError
from betahat.formula.syntax import name_node, quoted

CATEGORY = "category"
MOST_LEVELS = 200  # in a list to choose from
_SEASONS = {"month": "By month", "quarter": "By quarter", "weekday": "By day of the week"}


@dataclass(frozen=True)
class Column:
    file: DataFile
    name: str
    stored: str | None  # the library's kind for it
    is_switched: bool
    is_code: bool  # text such as "007", which the library will not take for a category unasked
    is_label: bool  # text that differs in every row
    is_months: bool  # text such as "2024-01" or "Q1 2024"

    @property
    def can_switch(self) -> bool:
        return self.stored in (NUMBER, TEXT)

    @property
    def kind(self) -> str:
        if self.stored == DATE or self.is_months:
            return CATEGORY if self.is_switched else DATE
        return NUMBER if (self.stored == NUMBER) != self.is_switched else CATEGORY

    @property
    def label(self) -> str:
        return name_node(self.name).label

    @property
    def plain(self) -> str:
        """As a variable of its kind."""
        if self.kind == DATE:  # months that repeat are a category unless they are called dates
            return f"as.Date({self.label})" if self.is_months and not self.is_label else self.label
        if self.kind == NUMBER:
            return f"as.numeric({self.label})" if self.is_switched else self.label
        return f"factor({self.label})" if self.is_switched or self.is_code else self.label

    @property
    def response_shapes(self) -> dict[str, str]:
        x = self.plain
        return {x: "As it is", f"log({x})": "Logarithm", f"sqrt({x})": "Square root"}

    @property
    def shapes(self) -> dict[str, str]:
        """Each variable that can stand for it as a predictor, with its name in a list."""
        x = self.plain
        curves = {f"poly({x}, 2)": "Curve", f"ns({x}, 4)": "Flexible curve"}
        if self.kind == DATE:
            return {x: "Straight trend"} | curves
        if self.kind == NUMBER:
            return self.response_shapes | {x: "Straight line"} | curves
        others = () if self.stored == LOGICAL else levels(self.file, self.name)
        references = {"relevel({}, ref = {})".format(x, quoted(v, '"')): v for v in others}
        return {x: "Against the first level"} | {k: f"Against {v}" for k, v in references.items()}

    @property
    def seasons(self) -> dict[str, str]:
        usable = _SEASONS if self.kind == DATE else {}
        return {f"{function}({self.label})": words for function, words in usable.items()}


@lru_cache(4)
def columns(file: DataFile, switched: frozenset[str]) -> dict[str, Column]:
    found = {}
    for values in tables.read(file).lazy().head(1000).collect():
        name, stored = values.name, kind_of(values)
        text = values.cast(pl.String).drop_nulls() if stored == TEXT else pl.Series(dtype=pl.String)
        is_code = len(text) > 0 and not text.cast(pl.Float64, strict=False).has_nulls()
        is_label = 1 < len(text) == text.n_unique()
        found[name] = Column(
            file, name, stored, name in switched, is_code, is_label, are_months(text)
        )
    return found


@lru_cache(256)
def levels(file: DataFile, name: str) -> list[str]:
    """None where there are too many to choose from."""
    distinct = tables.read(file).lazy().select(pl.selectors.by_name(name)).unique().drop_nulls()
    values = distinct.head(MOST_LEVELS + 1).collect().to_series()
    return [] if len(values) > MOST_LEVELS else spelt_as_levels(values.sort()).to_list()


@lru_cache(4)
def doubts(file: DataFile) -> list[BetahatError]:
    """Why columns that look like numbers or dates were left as text."""
    table, found = tables.read(file).lazy().select(pl.selectors.string()), []
    for head in table.head(50).collect():
        if 2 * sum(map(is_value, head.drop_nulls())) > head.count():
            cells = table.select(pl.selectors.by_name(head.name)).head(10**6).collect().to_series()
            try:
                read_column(cells, Options(**dict(file.reading)).spelling)
            except BetahatError as error:
                found.append(error)
    return found
