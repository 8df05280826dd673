"""`check`: a verdict on each of a linear model's assumptions, and what to do about it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from betahat.analysis.diagnostics.assumption_tests import Evidence, Finding
from betahat.analysis.diagnostics.importance import inflation
from betahat.display import Heading, Result, Section, Table, note_sections, number, p_value
from betahat.errors import listing
from betahat.formula.design import Term
from betahat.models.fit import Fit, as_fit
from betahat.models.tables import frame

OK, CAUTION, VIOLATED = "ok", "caution", "violated"


class Verdict(NamedTuple):
    finding: Finding
    verdict: str
    advice: str


@dataclass(frozen=True, repr=False, eq=False)
class Checks(Result):
    def sections(self) -> list[Section]:
        rows = [(name.replace("_", " "), *rest) for name, *rest in self.table.rows()]
        cells = [
            (name, verdict, test, "" if s is None else number(s), "" if p is None else p_value(p))
            for name, test, s, p, verdict, _ in rows
        ]
        return [
            Heading(self.title),
            Table(("assumption", "verdict", "test", "statistic", "p_value"), cells, (0, 1, 2)),
            *(f"{name.capitalize()} ({verdict}): {advice}" for name, *_, verdict, advice in rows),
            *note_sections(self.notes),
        ]


def check(fit: Fit) -> Checks:
    """Check linearity, independence, equal variance, normality, collinearity, a zero mean and
    outlying rows. A verdict other than `ok` needs a departure both clear and large enough.

    - `fit`: a fit from `lm` or `lm_mle`, with its rows.

    Returns `Checks`, which has a row for each assumption.

    >>> bh.check(bh.lm("mpg ~ wt", cars)).tidy()["assumption"][0]
    'linearity'
    """
    fit = as_fit(fit, "check()")
    solution = fit.require_leverage("check()")
    fit.require_rows("check()")
    evidence = Evidence(fit) if solution.rss and solution.df_residual > 2 else None
    cause = "there are too few rows" if solution.rss else "every residual is zero"
    untested = Verdict(Finding("none"), CAUTION, f"This cannot be checked: {cause}.")
    verdicts = {
        "linearity": _linearity(fit, evidence) if evidence else untested,
        "independence": _independence(fit, evidence) if evidence else untested,
        "equal_variance": _equal_variance(fit, evidence) if evidence else untested,
        "normality": _normality(fit, evidence) if evidence else untested,
        "collinearity": _collinearity(fit),
        "zero_mean": _zero_mean(fit, evidence) if evidence else untested,
        "outliers": _outliers(evidence) if evidence else untested,
    }
    findings, words, advice = zip(*verdicts.values())
    table = {
        "assumption": list(verdicts),
        "test": [finding.test for finding in findings],
        "statistic": [float(finding.statistic) for finding in findings],
        "p_value": [float(finding.p_value) for finding in findings],
        "verdict": list(words),
        "advice": list(advice),
    }
    return Checks(f"Checks of {fit.formula}", frame(table), fit.notes)


def _judge(
    finding: Finding, sizes: tuple[float, float], absent: str, found: str, remedy: str
) -> Verdict:
    """`sizes` are the least departures that are worth a caution, and that are a violation."""
    p, size = finding.p_value, abs(finding.size)
    if not p < 0.01:
        hint = " at the 1% level that these checks use" if p < 0.05 else ""
        return Verdict(finding, OK, f"No clear sign {absent}{hint}.")
    if size < sizes[0]:
        return Verdict(finding, OK, f"{found}: detectable, but too little to matter.")
    verdict = VIOLATED if p < 0.001 and size >= sizes[1] else CAUTION
    return Verdict(finding, verdict, f"{found}. {remedy}")


def _linearity(fit: Fit, evidence: Evidence) -> Verdict:
    finding, design = evidence.reset(), fit.design
    if np.isnan(finding.statistic):
        return Verdict(finding, OK, "The model leaves no room for a curve in its fitted values.")
    # The likeliest to curve is the plain number that moves the fit most.
    coef, spread = fit.coef, fit.require_leverage("check()").root.spread
    strengths = {
        term.label: np.nan_to_num(abs(coef[term.label]) * spread[term.start])
        for term in design.terms
        if (node := design.nodes.get(term.label)) and node.kind == "name"
        if term.label not in design.levels and not _has_two_values(fit, node.text, term.start)
    }
    remedy = "add an interaction"
    if strengths:
        remedy = f"add a curve, such as poly({max(strengths, key=strengths.__getitem__)}, 2)"
    return _judge(
        finding,
        (0.01, 0.05),
        "of a curve that the model misses",
        f"A curve in the fitted values explains {finding.size:.1%} of the residual variance",
        f"See plot(fit, 'residuals'); {remedy}{_or_log(fit)}.",
    )


def _has_two_values(fit: Fit, name: str, column: int) -> bool:
    """Only then is a column's variance as large as its mean and its range allow."""
    root, (low, high) = fit.require_leverage("check()").root, fit.range_of(name)
    mean = root.mean[column]
    return root.spread[column] ** 2 / root.weight > 0.9999 * (high - mean) * (mean - low)


def _or_log(fit: Fit) -> str:
    plain = not fit.design.nodes[str(fit.design.response)].args and not fit.design.offsets
    positive = fit.require_rows("check()").census.least_response > 0
    return ", or take the log of the response" * (plain and positive)


def _independence(fit: Fit, evidence: Evidence) -> Verdict:
    finding, covariance = evidence.durbin_watson(), fit.require_inference("check()").covariance
    remedy = "In a time series, use lm(..., vcov='HAC'); for rows in groups, lm(..., cluster=...)."
    if covariance.kind in ("HAC", "CR1", "CR2"):
        remedy = f"The errors are already {covariance.label}, which allows for dependence."
    found, verdict, advice = _judge(
        finding,
        (0.1, 0.2),
        "that neighbouring residuals are related",
        f"Neighbouring residuals have a correlation of {finding.size:.2g}",
        remedy,
    )
    return Verdict(found, verdict, f"{advice} This check depends on the order of the rows.")


def _equal_variance(fit: Fit, evidence: Evidence) -> Verdict:
    finding, along = evidence.breusch_pagan(), evidence.breusch_pagan(on_fitted=True)
    covariance = fit.require_inference("check()").covariance
    # A spread that follows the fitted values can be lost among many predictors.
    judged = along if 2 * along.p_value < min(finding.p_value, 0.01) else finding
    remedy = "The standard errors may be wrong: use lm(..., vcov='HC3')."
    if covariance.meat is not None:
        remedy = f"The {covariance.kind} errors allow for this; prediction intervals do not."
    cause, size = (
        "fitted values" if judged is along else "predictors",
        max(finding.size, along.size),
    )
    _, verdict, advice = _judge(
        judged._replace(size=size),
        (0.1, 0.3),
        "that the residuals' spread changes",
        f"The residuals' variance changes with the {cause}, typically by {size:.0%}",
        remedy,
    )
    return Verdict(finding, verdict, advice)


def _normality(fit: Fit, evidence: Evidence) -> Verdict:
    skew, kurtosis = evidence.shape()
    harmed = "Tests and intervals" if fit.nobs < 100 else "Prediction intervals, more than tests,"
    return _judge(
        evidence.normality(),
        (0.5, 1),
        "that the residuals are not normal",
        f"The residuals have skewness {skew:z.2f} and excess kurtosis {kurtosis:z.2f}",
        f"{harmed} may be off. See plot(fit, 'qq'); compare with lad(){_or_log(fit)}.",
    )


def _zero_mean(fit: Fit, evidence: Evidence) -> Verdict:
    finding = Finding("none") if fit.design.intercept else evidence.zero_mean()
    if np.isnan(finding.statistic):
        return Verdict(finding, OK, "With an intercept, the residuals always average zero.")
    return _judge(
        finding,
        (0.01, 0.05),
        "that an intercept is missing",
        f"An intercept would explain {finding.size:.1%} of the residual variance",
        "Take the 0 or -1 out of the formula.",
    )


def _collinearity(fit: Fit) -> Verdict:
    design, terms = fit.design, fit.design.terms
    sharing: dict[str, list[Term]] = {}
    used = [{name for v in term.variables for name in design.nodes[v].names()} for term in terms]
    for term, names in zip(terms, used):
        for name in names:
            sharing.setdefault(name, []).append(term)
    own = [
        sorted({other for name in names for other in sharing[name]} - {term})
        for term, names in zip(terms, used)
    ]
    factors, df = inflation(fit.require_leverage("check()"), terms, own)
    factors **= 1 / np.maximum(df, 1)
    finding = Finding("largest VIF", np.fmax.reduce(factors, initial=np.nan))
    if fit.predictor.has_aliased:
        aliased = listing(name for name, value in fit.coef.items() if value != value)
        return Verdict(finding, VIOLATED, f"Determined by other terms: {aliased}. Leave them out.")
    high = [f"{terms[j].label} ({factors[j]:.3g})" for j in np.argsort(-factors) if factors[j] > 5]
    if not high:
        return Verdict(finding, OK, "No predictor is close to a combination of the others.")
    return Verdict(
        finding,
        VIOLATED if finding.statistic > 10 else CAUTION,
        f"The VIF is above 5 for {listing(high)}, so their separate coefficients are imprecise; "
        "predictions are not harmed. See vif(fit); leave one out, or use ridge().",
    )


def _outliers(evidence: Evidence) -> Verdict:
    sums, p = evidence.sums, evidence.outlier_p_values()
    finding = Finding("Bonferroni outlier", sums.outlying[1, 0], p[0])
    # Cook's own rule: leaving the row out moves the fit beyond its 50% confidence region.
    rank = max(evidence.rank, 1)
    limit = max(special.fdtri(rank, evidence.n - rank, 0.5), 0.5)
    far = [f"row {row:.0f} ({t:+.1f} sd)" for (row, t), q in zip(sums.outlying.T, p) if q < 0.01]
    heavy = [
        f"row {row:.0f} (Cook's distance {d:.2g})" for row, d in sums.influential.T if d > limit
    ]
    if not far and not heavy:
        return Verdict(finding, OK, "No row is far out, or moves the fit much on its own.")
    found = [f"Far from the fit: {listing(far)}."] * bool(far)
    found += [f"Moving the fit on their own: {listing(heavy)}."] * bool(heavy)
    return Verdict(
        finding,
        VIOLATED if p[0] < 1e-4 or (far and heavy) else CAUTION,
        f"{' '.join(found)} Rows are counted by position, from 0. Look for errors in them; "
        "see influence(fit), and compare with lad(), which resists them.",
    )
