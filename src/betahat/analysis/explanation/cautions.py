"""The sentences about what the checks found, what to do about it, and what to keep in mind."""

from collections.abc import Iterator

from betahat.analysis.diagnostics.check import Checks
from betahat.analysis.diagnostics.verdict import OK, VIOLATED, Check
from betahat.analysis.explanation.response import Response
from betahat.analysis.explanation.sentences import Sentence, Tag
from betahat.data.sources.kinds import DATE
from betahat.errors import listing
from betahat.models.fit import Fit

# A fault in the model's own terms often causes the other warnings, so it is dealt with first.
_CAUSES = ("identifiers", "instrument_strength", "zero_mean", "season", "linearity")
_FEW_ROWS = 100  # under which the checks miss most moderate faults


def doubt(checks: Checks) -> Iterator[Sentence]:
    """Where the model has the wrong shape, the reader must know before the effects are told."""
    failed = {found.assumption for found in checks.warnings if found.verdict == VIOLATED}
    if failed & {"linearity", "zero_mean"}:
        text = "It misses a clear pattern in the data, so the figures below may mislead."
        yield Sentence(Tag.CAVEAT, text)


def to_do(fit: Fit, checks: Checks) -> Iterator[Sentence]:
    warnings = {found.headline: found for found in checks.warnings if not found.allowed_for}
    if not warnings:
        text = "The checks of the model found nothing that needs action."
        if fit.nobs < _FEW_ROWS:
            text += f" With only {fit.nobs} rows, they can miss a moderate fault."
        yield Sentence(Tag.ALL_CLEAR, text)
    if len(warnings) > 1:
        text = (
            f"{len(warnings)} warnings need attention, so treat these figures as provisional. "
            "Start with the first, since it may cause the others."
        )
        yield Sentence(Tag.TO_DO, text)
    ordered = sorted(warnings.values(), key=_priority)
    logs = {c.assumption: r for c in ordered for r in c.remedies if r.action == "log_response"}
    for found in ordered:
        advice = found.remedies[0].words if found.remedies else found.harm
        if len(logs) > 1 and found.assumption in logs:  # one change may cure them all
            is_first = found.assumption == next(iter(logs))
            advice = (
                logs[found.assumption].words if is_first else "The logarithm may cure this too."
            )
        text = f"{found.headline} {advice}".strip()
        text = text if len(warnings) > 1 else f"One warning needs attention. {text}"
        yield Sentence(Tag.TO_DO, text, subject=found.assumption)


def _priority(found: Check) -> tuple[int, bool, bool]:
    """A wild row causes other warnings, but a mild outlier is more often their result."""
    keys = {found.assumption, *(remedy.action for remedy in found.remedies)}
    rank = next((rank for rank, cause in enumerate(_CAUSES) if cause in keys), len(_CAUSES))
    return rank, found.verdict != VIOLATED, found.assumption != "outliers"


def findings(fit: Fit, checks: Checks | None) -> Iterator[Sentence]:
    if checks is None:
        text = "A saved model has no rows, so it was not checked."
        if fit.rows:
            text = "Only least squares is checked. Look for curves and outliers in the plots."
        yield Sentence(Tag.UNCHECKED, text)
        return
    alike: dict[str, list[Check]] = {}
    for found in checks.checks:
        if found.verdict != OK or found.remark:
            alike.setdefault(found.finding, []).append(found)
    for found, *others in alike.values():
        title = listing(each.title.lower() for each in (found, *others)).capitalize()
        tag, verdict = (Tag.REMARK, "remark") if found.remark else (Tag.WARNING, found.verdict)
        parts = [f"{title} ({verdict}):", found.finding, found.harm]
        for j, remedy in enumerate(found.remedies):
            parts.append(f"Or {remedy.words[0].lower()}{remedy.words[1:]}" if j else remedy.words)
        yield Sentence(tag, " ".join(filter(None, parts)), subject=found.assumption)
    if passed := [c.title.lower() for c in checks.checks if c.verdict == OK and not c.remark]:
        which = f"{'checks' if passed[1:] else 'check'} of {listing(passed, 12)}"
        yield Sentence(Tag.PASSED, f"The {which} found no clear problem.")
    if checks.omitted:
        yield Sentence(Tag.UNCHECKED, checks.omitted)


def cautions(fit: Fit, y: Response) -> Iterator[Sentence]:
    design = fit.design
    if design.terms and not fit.instruments:
        text = (
            f"A link is not proof of cause: changing a predictor need not change {y.name}. The "
            "model may not hold outside the range of these rows."
        )
        if any(design.kinds[name] == DATE for name in design.predictors):
            text += " A forecast assumes that the pattern so far goes on."
        yield Sentence(Tag.CAVEAT, text)
    if y.log and not fit.estimator.quantile:
        text = f'The model is of the logarithm of {y.name}, so "typical" means the geometric mean.'
        yield Sentence(Tag.METHOD, text)
    if design.weights:
        weights = "their weights" if design.weights == "(weights)" else design.weights
        yield Sentence(Tag.METHOD, f"Rows count in proportion to {weights}.")
    if fit.inference is None:
        text = "The penalty pulls the coefficients towards zero, so they have no intervals."
        yield Sentence(Tag.METHOD, text)
    elif not fit.is_exact:
        text = f"The intervals use these standard errors: {fit.inference.covariance.label}."
        if fit.inference.covariance.kind == "classical":
            spread = "smaller as the weight rises" if design.weights else "evenly spread"
            text = f"The intervals assume that the errors are independent and {spread}."
        yield Sentence(Tag.METHOD, text)
