"""A sentence of an explanation, tagged so that nothing need depend on its words or its place."""

import math
from enum import Enum
from typing import NamedTuple

CONCLUSION, FIT, EQUATION, EFFECT = "conclusion", "fit", "equation", "effect"
EXAMPLE, CHECKS, CAUTION = "example", "checks", "caution"
HEADINGS = {
    CONCLUSION: "Conclusion",
    FIT: "How well it fits",
    EQUATION: "The equation",
    EFFECT: "What the coefficients mean",
    EXAMPLE: "An example",
    CHECKS: "What the checks found",
    CAUTION: "Keep in mind",
}


class Tag(Enum):
    """Each value is a topic, and what the sentence does there."""

    ANSWER = "conclusion", "how much the model explains"
    LARGEST = "conclusion", "one of the largest effects"
    SMALLER = "conclusion", "the other predictors with a clear link"
    UNCLEAR = "conclusion", "the predictors with none, or whose effect cannot be told"
    TRUST = "conclusion", "how far off predictions are"
    TO_DO = "conclusion", "a warning, and what to do about it"
    ALL_CLEAR = "conclusion", "that no warning needs action"
    CAVEAT = "conclusion", "what the model does not show"
    VARIATION = "fit", "R²"
    OVERALL_TEST = "fit", "whether it beats the average"
    ERROR_SIZE = "fit", "the size of its residuals"
    PENALTY = "fit", "the penalty chosen"
    EQUATION = "equation", "the equation"
    KEY = "equation", "how to read it"
    EFFECT = "effect", "one comparison"
    READING_NOTE = "effect", "how to read the comparisons"
    NOT_IDENTIFIED = "effect", "a comparison that the rows cannot make"
    INTERCEPT = "effect", "the intercept"
    EXAMPLE = "example", "one prediction"
    WARNING = "checks", "a check that failed"
    REMARK = "checks", "a finding that is no fault"
    PASSED = "checks", "the checks that passed"
    UNCHECKED = "checks", "what was not checked"
    METHOD = "caution", "standard errors, weights and logs"

    @property
    def topic(self) -> str:
        return self.value[0]


class Sentence(NamedTuple):
    """The numbers are those that the words round."""

    tag: Tag
    text: str
    term: str | None = None  # the predictor whose coefficients it reads
    estimate: float = math.nan
    conf_low: float = math.nan
    conf_high: float = math.nan
    subject: str | None = None  # in a conclusion or a check: the predictor or the assumption
