"""What the table knows about one function or operator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from betahat.data.sources.kinds import DATE, LOGICAL, NUMBER, TEXT
from betahat.formula.levels import Levels
from betahat.formula.syntax import Mistake, Node
from betahat.numerics.bases import Recurrence
from betahat.numerics.block import Array

FACTOR, MATRIX, LIST = "factor", "matrix", "list"  # kinds that arithmetic cannot take
NUMERIC = (NUMBER, DATE, LOGICAL)
# Kinds of text whose levels are known in advance, and also have numbers, from 1.
CALENDAR = {
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
    "quarter": ("Q1", "Q2", "Q3", "Q4"),
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
}
TEXTUAL = (TEXT, *CALENDAR)
STRAIGHT, LOG, ROOT, CURVED = "straight", "log", "square root", "curved"
PERCENT, DEVIATION = "percent", "standard deviation"

Constants = Mapping[str, Any]  # for each call's label, its numbers and lists of numbers by name


class Operand(NamedTuple):
    """What is known of an expression before the rows are read. Only a constant has a `value`."""

    node: Node
    kind: str
    value: Any = None

    @property
    def is_na(self) -> bool:
        return self.kind == LOGICAL and self.value is not None and bool(np.isnan(self.value).all())

    def require(self, kinds: tuple[str, ...], wanted: str) -> None:
        if self.kind not in kinds:
            found = {TEXT: "text", LOGICAL: "TRUE or FALSE"}.get(self.kind, f"a {self.kind}")
            raise Mistake(f"{self.node.label} is {found}, where {wanted} is needed.", self.node.at)

    def require_column(self, call: "Call") -> None:
        if self.value is not None:
            raise Mistake(
                f"{call.node.text}() needs a column, not {self.node.label}.", self.node.at
            )


class Written(NamedTuple):
    """An operand as an Excel formula."""

    text: str
    operand: Operand


class Call(NamedTuple):
    """One use of a function. `operands` have a value in each row, and `options` are constant."""

    function: "Function"
    node: Node
    operands: tuple[Node, ...]
    options: Mapping[str, Any]  # a number, a Boolean, a string, or a list of them
    option_nodes: Mapping[str, Node]
    constants: Mapping[str, Any]  # what it learned from the data


class Option(NamedTuple):
    """What an option may be. With `from_data` it may hold summaries, as `median(x)` is one."""

    wanted: str
    accepts: Callable[[Any], bool]
    from_data: bool = False
    positional: bool = True


class Seen(NamedTuple):
    """What a pass found of an operand's values. `quantiles` takes levels, and may take the least
    and the greatest value to count."""

    low: float
    high: float
    size: int
    total: np.floating  # for a summary, exact enough that a value which is the mean equals it
    recurrence: Recurrence | None
    quantiles: Callable[..., list[float]]

    @property
    def moments(self) -> Recurrence:
        assert self.recurrence, "the entry's Learning must ask for a degree"
        return self.recurrence


class Learning(NamedTuple):
    """How a function takes its constants from the data."""

    # Each constant's shape: () for a number, (n,) for a list. Empty if this call needs none.
    shapes: Callable[[Call], dict[str, tuple[int, ...]]]
    learn: Callable[[Call, Seen], dict[str, Any]]
    needs_quantiles: bool = False
    degree: Callable[[Call], int] = lambda call: 0  # of the moments that it needs: 1 for a variance
    valid: Callable[..., bool] = lambda **constants: True


class Inverse(NamedTuple):
    """How to get a function's operand back from its value. `shape` is the function's own."""

    value: Callable[[Array], Array]
    excel: str
    increasing: bool = True
    shape: str = CURVED
    gain: float = 1.0  # the slope of a STRAIGHT inverse, or the natural log of a LOG's base


class Step(NamedTuple):
    """A variable is `size` higher where `inner` is `change` higher. With the unit PERCENT that is
    a percentage, and with DEVIATION it is one standard deviation."""

    inner: Node
    size: float
    change: float
    unit: str = ""


def numeric(call: Call, *operands: Operand) -> str:
    """The kind of a function from numbers to a number."""
    for operand in operands:
        operand.require(NUMERIC, "a number")
    return NUMBER


def logical(call: Call, *operands: Operand) -> str:
    numeric(call, *operands)
    return LOGICAL


def number_or_date(call: Call, *operands: Operand) -> str:
    numeric(call, *operands)
    return DATE if all(operand.kind == DATE for operand in operands) else NUMBER


def unchanged(call: Call, x: Any) -> Any:
    return x


@dataclass(frozen=True)
class Function:
    """An entry of the table. Each callable takes the `Call`, and then what its comment says."""

    # The operands' values: doubles with NaN for missing (1 and 0 for logic), or text.
    value: Callable[..., Any]
    # The operands' names. With "..." last, it takes any number more.
    operands: tuple[str, ...] = ("x",)
    options: Mapping[str, Option] = field(default_factory=dict)
    # An `Operand` for each. Gives the result's kind, or refuses.
    kind: Callable[..., str] = numeric
    width: Callable[[Call], int] = lambda call: 1
    learning: Learning | None = None
    # The list of the operands' values, and that of their slopes. None if it moves only in steps.
    derivative: Callable[[Call, list[Any], list[Any]], Any] | None = None
    # Each operand's value, with None for the one to recover. Gives None if that cannot be done.
    inverse: Callable[..., Inverse | None] | None = None
    # A `Written` for each operand. Or a template, with {0} for the first one's text.
    excel: Callable[..., str] | str | None = None
    # Gives the change that a reader would think of, such as 1% for a log.
    step: Callable[[Call], Step] | None = None
    # The values present, and each operand's `Levels`. Gives its own, in order.
    levels: Callable[..., Levels] | None = None
    is_summary: bool = False  # one value for the whole column
    groups: bool = False  # takes its operands as labels, even if they are numbers
    spells: bool = False  # `value` gets its operands as the names of their levels
    relabels: bool = False  # each of its values, given as its operand, comes out the same


def are_numbers(value: Any) -> bool:
    return all(type(item) in (float, int) for item in as_list(value))


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def whole(least: int, most: int) -> Option:
    return Option(
        f"a whole number, {least} to {most:,}",
        lambda value: type(value) is float and value % 1 == 0 and least <= value <= most,
    )


FLAG = Option("TRUE or FALSE", lambda value: value in (True, False))
A_NUMBER = Option("a number", lambda value: type(value) is float and bool(np.isfinite(value)))


def times(slope: Any, factor: Any) -> Any:
    """Zero where the slope is, even if the factor is not finite."""
    return np.where(slope == 0, 0, slope * factor)


def literal(value: float | str) -> str:
    """A constant in an Excel formula."""
    if isinstance(value, str):
        return '"' + value.replace('"', '""') + '"'
    if not np.isfinite(value):
        return "NA()" if np.isnan(value) else literal(np.sign(value) * 9.99e307)
    text = repr(float(value)).removesuffix(".0").upper()
    return f"({text})" if value < 0 else text


def straight(undo: Callable[[Array], Array], excel: str, gain: float = 1.0) -> Inverse | None:
    """The inverse of a shift or a change of units. None for x * 0, which has none."""
    return Inverse(undo, excel, gain > 0, STRAIGHT, gain) if 0 < abs(gain) < np.inf else None
