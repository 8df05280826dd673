"""A check of one assumption as plain data, and the rule that gives it a verdict."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

OK, CAUTION, VIOLATED = "ok", "caution", "violated"
CLEAR, VERY_CLEAR = 0.01, 0.001  # the p-values that a caution and a violation need
_WEAK = 0.05
QUESTIONS = {  # in the order of the checks
    "linearity": "Does the model follow the shape of the data?",
    "independence": "Is each row's error unrelated to the others?",
    "equal_variance": "Is the model about equally accurate for all rows?",
    "normality": "Do the errors follow a bell curve?",
    "collinearity": "Can the predictors be told apart?",
    "zero_mean": "Do the errors average zero?",
    "instrument_strength": "Do the instruments predict what they stand in for?",
    "endogeneity": "Are the instruments needed?",
    "overidentification": "Do the instruments agree with each other?",
    "identifiers": "Is every predictor more than a label?",
    "outliers": "Is the fit free of extreme rows?",
}


class Test(NamedTuple):
    """NaN where there is none. `size` is that of the departure, in the check's own measure."""

    name: str
    statistic: float = math.nan
    p_value: float = math.nan
    size: float = 0.0

    @property
    def exists(self) -> bool:
        return not math.isnan(self.p_value)

    def among(self, tests: float) -> "Test":
        """With Bonferroni's allowance for being one of this many."""
        return self._replace(p_value=min(self.p_value * tests, 1.0))

    def verdict(self, caution: float, violated: float) -> str:
        """A million rows fail every test, so each verdict also needs a size."""
        if self.p_value < VERY_CLEAR and abs(self.size) >= violated:
            return VIOLATED
        return CAUTION if self.p_value < CLEAR and abs(self.size) >= caution else OK

    def all_clear(self, fault: str) -> str:
        """The finding that goes with `ok`. `fault` follows 'sign'."""
        if self.p_value < CLEAR:
            return f"There is a sign {fault}, but the departure is too small to matter."
        if self.p_value < _WEAK:
            return f"There is only a weak sign {fault}, which may well be chance."
        return f"There is no clear sign {fault}."


NO_TEST = Test("none")


def clearest(tests: Iterable[Test], usual: Test) -> Test:
    """The one with the least p-value; or the usual one, where none shows anything."""
    signs = (test for test in tests if test.p_value < _WEAK)
    return min(signs, key=lambda test: (test.p_value, -abs(test.size)), default=usual)


class NamedRow(NamedTuple):
    place: int  # in the input, from 0
    label: str  # for a plot
    phrase: str  # for a sentence


@dataclass(frozen=True)
class Remedy:
    """One thing to try. The fields from `formula` on say how to fit the model again with it."""

    action: str
    label: str  # for a button
    words: str
    python: str
    command: str
    formula: str | None = None
    method: str | None = None  # the fitting function's name
    options: Mapping[str, Any] = field(default_factory=dict)  # None takes an option away
    sort_by: str | None = None
    left_out: tuple[int, ...] = ()  # the places of the rows that its `where` is for


@dataclass(frozen=True)
class Check:
    """`finding` and `harm` are sentences with no code in them."""

    assumption: str
    verdict: str
    finding: str
    decided: Test = NO_TEST  # the test behind the verdict
    usual: Test = NO_TEST  # R's; by default the same
    harm: str = ""
    remedies: tuple[Remedy, ...] = ()
    rows: tuple[NamedRow, ...] = ()
    terms: tuple[str, ...] = ()  # the labels of those at fault
    remark: bool = False  # ok, but the finding is worth showing
    allowed_for: bool = False  # nothing to do: robust errors, say, already deal with it

    headline: str = ""  # a long finding in brief; by default all of it

    def __post_init__(self) -> None:
        vars(self)["headline"] = self.headline or self.finding
        if self.usual is NO_TEST:
            vars(self)["usual"] = self.decided

    @property
    def title(self) -> str:
        return self.assumption.replace("_", " ").capitalize()

    @property
    def question(self) -> str:
        return QUESTIONS[self.assumption]
