"""The sentences about what the checks found, what to do about it, and what to keep in mind."""

from collections.abc import Iterator

from betahat.analysis.diagnostics.check import Checks, can_be_checked
from betahat.analysis.diagnostics.verdict import OK, Check
from betahat.analysis.explanation.response import Response
from betahat.analysis.explanation.sentences import Sentence, Tag
from betahat.data.kinds import DATE
from betahat.errors import listing
from betahat.models.fit import Fit

# A fault in the model's own terms often causes the other warnings, so it is dealt with first.
_CAUSES = ("identifiers", "instrument_strength", "zero_mean", "season", "linearity", "outliers")


def to_do(checks: Checks) -> Iterator[Sentence]:
    warnings = {found.headline: found for found in checks.warnings if not found.allowed_for}
    if not warnings:
        yield Sentence(Tag.ALL_CLEAR, "The checks of the model found nothing that needs action.")
    if len(warnings) > 1:
        text = (
            f"The checks raise {len(warnings)} warnings, so treat these figures as provisional. "
            "Start with the first, since it may cause the others."
        )
        yield Sentence(Tag.TO_DO, text)
    advised: set[str] = set()
    for found in sorted(warnings.values(), key=_priority):
        remedies = [remedy for remedy in found.remedies if remedy.action not in advised]
        advised.update(remedy.action for remedy in remedies[:1])
        text = f"{found.headline} {remedies[0].words if remedies else found.harm}".strip()
        text = text if len(warnings) > 1 else f"There is one warning. {text}"
        yield Sentence(Tag.TO_DO, text, subject=found.assumption)


def _priority(found: Check) -> int:
    keys = {found.assumption, *(remedy.action for remedy in found.remedies)}
    return next((rank for rank, cause in enumerate(_CAUSES) if cause in keys), len(_CAUSES))


def findings(fit: Fit, checks: Checks | None) -> Iterator[Sentence]:
    if checks is None:
        if can_be_checked(fit):
            yield Sentence(Tag.UNCHECKED, "A saved model has no rows, so it was not checked.")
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
        yield Sentence(Tag.PASSED, f"The checks of {listing(passed, 12)} found no clear problem.")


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
            text = "The intervals assume that the errors are independent and evenly spread."
        yield Sentence(Tag.METHOD, text)
