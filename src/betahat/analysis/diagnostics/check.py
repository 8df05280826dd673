"""`check`: a verdict on each of a linear model's assumptions, and what to do about it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from betahat.analysis.diagnostics.distribution import equal_variance, normality
from betahat.analysis.diagnostics.evidence import Evidence
from betahat.analysis.diagnostics.independence import independence
from betahat.analysis.diagnostics.linearity import linearity, zero_mean
from betahat.analysis.diagnostics.outliers import far_rows, outliers
from betahat.analysis.diagnostics.predictors import collinearity, identifiers
from betahat.analysis.diagnostics.verdict import CAUTION, OK, Check
from betahat.analysis.wording.numbers import p_text
from betahat.display import Heading, Result, Section, Table, note_sections, number
from betahat.models.fit import Fit, as_fit
from betahat.models.tables import frame

_ORDER = (
    "linearity",
    "independence",
    "equal_variance",
    "normality",
    "collinearity",
    "zero_mean",
    "identifiers",
    "outliers",
)


@dataclass(frozen=True, repr=False, eq=False)
class Checks(Result):
    """The result of `check`. `checks` has each finding, and its remedies, as plain data."""

    checks: tuple[Check, ...] = ()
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
            *note_sections(self.notes),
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

    - `fit`: a fit from `lm` or `lm_mle`, with its rows.

    Returns `Checks`, with a row for each assumption. `test`, `statistic` and `p_value` are of R's
    usual test, and `decided_by` and `decided_p` of the one behind the `verdict`.

    >>> bh.check(bh.lm("mpg ~ wt", cars)).warnings[0].remedies[0].formula
    'mpg ~ poly(wt, 2)'
    """
    fit = as_fit(fit, "check()")
    fit.require_leverage("check()")
    fit.require_rows("check()")
    found = [*_of_errors(fit), collinearity(fit), *filter(None, [identifiers(fit)])]
    found.sort(key=lambda one: _ORDER.index(one.assumption))
    table = {
        "assumption": [one.assumption for one in found],
        "test": [one.usual.name for one in found],
        "statistic": [float(one.usual.statistic) for one in found],
        "p_value": [float(one.usual.p_value) for one in found],
        "verdict": [one.verdict for one in found],
        "advice": [_advice(one) for one in found],
        "decided_by": [one.decided.name for one in found],
        "decided_p": [float(one.decided.p_value) for one in found],
    }
    return Checks(f"Checks of {fit.formula}", frame(table), fit.notes, tuple(found))


def _of_errors(fit: Fit) -> Iterator[Check]:
    if fit.is_exact or fit.require_leverage("check()").df_residual <= 2:
        cause = "the model gives every row exactly" if fit.is_exact else "there are too few rows"
        for name in _ORDER:
            if name not in ("collinearity", "identifiers"):
                yield Check(name, CAUTION, f"The errors cannot be checked, because {cause}.")
        return
    evidence = Evidence(fit)
    yield (spread := equal_variance(evidence))
    yield (extremes := outliers(evidence))
    yield normality(evidence, far_rows(evidence))
    yield linearity(evidence, is_uneven=(spread.verdict, extremes.verdict) != (OK, OK))
    yield independence(evidence)
    yield zero_mean(evidence)
