"""`check`: a verdict on each of a linear model's assumptions, and what to do about it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import polars as pl

from betahat.analysis.diagnostics.distribution import equal_variance, normality
from betahat.analysis.diagnostics.evidence import Evidence
from betahat.analysis.diagnostics.extreme_rows import spare_rows
from betahat.analysis.diagnostics.independence import independence
from betahat.analysis.diagnostics.instruments import instrument_checks
from betahat.analysis.diagnostics.linearity import linearity, zero_mean
from betahat.analysis.diagnostics.outliers import far_rows, outliers
from betahat.analysis.diagnostics.predictors import collinearity, identifiers
from betahat.analysis.diagnostics.verdict import CAUTION, OK, QUESTIONS, Check
from betahat.analysis.wording.numbers import p_text
from betahat.display import Heading, Result, Section, Table, note_sections, number
from betahat.models.fit import Fit, as_fit

_SCHEMA = {
    "assumption": pl.String,
    "test": pl.String,
    "statistic": pl.Float64,
    "p_value": pl.Float64,
    "verdict": pl.String,
    "advice": pl.String,
    "decided_by": pl.String,
    "decided_p": pl.Float64,
}
_OF_ERRORS = ("linearity", "independence", "equal_variance", "normality", "zero_mean", "outliers")
_NO_LEVERAGE = (
    "With absorbed effects or instruments, linearity and each row's influence are not checked. "
    "To look for a curve, add it to the model and test it."
)


@dataclass(frozen=True, repr=False, eq=False)
class Checks(Result):
    """The result of `check`. `checks` has each finding, and its remedies, as plain data."""

    checks: tuple[Check, ...] = ()
    omitted: str = ""  # a sentence on what this kind of fit cannot be checked for
    for_shell: bool = False

    @property
    def warnings(self) -> tuple[Check, ...]:
        return tuple(found for found in self.checks if found.verdict != OK)

    def on_command_line(self) -> "Checks":
        """The same, printed with options in place of Python."""
        return replace(self, for_shell=True)

    def sections(self) -> list[Section]:
        cells, paragraphs = [], []
        for found in self.checks:
            name, statistic, p, _ = found.decided
            shown = "" if math.isnan(statistic) else number(statistic)
            cells.append((found.title.lower(), found.verdict, name, shown, p_text(p)))
            paragraphs.append(f"{found.title} ({found.verdict}): {_advice(found, self.for_shell)}")
        return [
            Heading(self.title),
            Table(("assumption", "verdict", "test", "statistic", "p_value"), cells, (0, 1, 2)),
            *paragraphs,
            *note_sections([*self.notes, self.omitted] if self.omitted else self.notes),
        ]


def _advice(found: Check, for_shell: bool = False) -> str:
    lines = [f"{found.finding} {found.harm}".strip()]
    for remedy in found.remedies:
        lines += [f"- {remedy.words}", f"    {remedy.command if for_shell else remedy.python}"]
    return "\n".join(lines)


def check(fit: Fit) -> Checks:
    """Check linearity, independence, equal variance, normality, collinearity, a zero mean and
    outlying rows, and look for an ID among the predictors. A verdict other than `ok` needs a
    departure that is both clear and large enough.

    - `fit`: a fit from `lm` or `lm_mle`, with its rows. Instruments are also checked for
      strength, endogeneity and over-identification.

    Returns `Checks`, with a row for each assumption. `test`, `statistic` and `p_value` are of R's
    usual test, and `decided_by` and `decided_p` of the one behind the `verdict`.

    >>> bh.check(bh.lm("mpg ~ wt", cars)).warnings[0].remedies[0].formula
    'mpg ~ poly(wt, 2)'
    """
    fit = as_fit(fit, "check()")
    if not can_be_checked(fit):
        fit.require_leverage("check()")
    fit.require_rows("check()")
    found = [*_of_errors(fit), collinearity(fit), identifiers(fit)]
    found += instrument_checks(fit, fit.instruments) if fit.instruments else ()
    checks = sorted(filter(None, found), key=lambda one: list(QUESTIONS).index(one.assumption))
    omitted = "" if fit.design.is_plain else _NO_LEVERAGE
    table = pl.DataFrame(list(map(_row, checks)), _SCHEMA, orient="row")
    return Checks(f"Checks of {fit.formula}", table, fit.notes, tuple(checks), omitted)


def _row(found: Check) -> tuple[str | float | None, ...]:
    usual, decided = found.usual, found.decided
    numbers = usual.statistic, usual.p_value, decided.p_value
    statistic, p, decided_p = (None if math.isnan(x) else float(x) for x in numbers)
    verdict = found.verdict, _advice(found), decided.name, decided_p
    return found.assumption, usual.name, statistic, p, *verdict


def can_be_checked(fit: Fit) -> bool:
    """Whether it is by least squares, in one stage or in two."""
    return fit.inference is not None and fit.estimator.quantile is None


def _of_errors(fit: Fit) -> Iterator[Check]:
    if fit.is_exact or spare_rows(fit) <= 2:
        cause = "the model gives every row exactly" if fit.is_exact else "there are too few rows"
        for name in _OF_ERRORS:
            yield Check(name, CAUTION, f"The errors cannot be checked, because {cause}.")
        return
    evidence = Evidence(fit)
    yield (spread := equal_variance(evidence))
    yield (extremes := outliers(evidence))
    yield normality(evidence, far_rows(evidence))
    yield independence(evidence)
    if fit.design.is_plain:
        yield linearity(evidence, is_uneven=(spread.verdict, extremes.verdict) != (OK, OK))
        yield zero_mean(evidence)
