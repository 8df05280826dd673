"""The part of a fit that its instruments make."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from betahat.numerics.covariance import Test

WEAK = 10  # a first-stage F below this (Staiger and Stock 1997)


class InstrumentTests(NamedTuple):
    """Each is NaN where it does not exist. The last two have chi-squared statistics."""

    conditional: dict[str, Test]  # Sanderson and Windmeijer's F, by instrumented coefficient
    endogeneity: Test  # Wu-Hausman
    overidentification: Test  # Sargan's, or with robust errors Hansen's J
    corrected: Test  # the same, allowing for the residuals that absorbed effects have shrunk


@dataclass(frozen=True, eq=False)
class Instruments:
    excluded: tuple[str, ...]  # the labels of the instruments that are not terms of the model
    first_stage: dict[str, Test]  # their F, by instrumented coefficient that is not aliased
    overidentification_name: str
    find_tests: Callable[[], InstrumentTests]  # they take more passes over the rows

    @property
    def instrumented(self) -> list[str]:
        return list(self.first_stage)

    @cached_property
    def tests(self) -> InstrumentTests:
        return self.find_tests()
