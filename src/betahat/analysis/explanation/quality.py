"""The sentences about how well a model fits, and how far its predictions can be trusted."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.analysis.explanation.inputs import Inputs
from betahat.analysis.explanation.panels import instrumented_and_instruments
from betahat.analysis.explanation.response import Response
from betahat.analysis.explanation.sentences import Sentence, Tag
from betahat.analysis.wording.names import absorbed_names, modelled
from betahat.analysis.wording.numbers import chance, percent, rounded, share
from betahat.errors import listing
from betahat.models.fit import Fit
from betahat.models.parts import PenaltyPath


def answer(inputs: Inputs, y: Response, has_links: bool) -> Sentence:
    """The conclusion's first sentence. `has_links` if some predictor is clear on its own."""
    fit, found, names = inputs.fit, inputs.fit.statistics(), list(map(inputs.name, inputs.terms))
    r2, adjusted = found.get("r_squared", math.nan), found.get("adj_r_squared", math.nan)
    predictors = names[0] if len(names) == 1 else "the predictors"
    groups = listing(absorbed_names(fit.design))
    kind = "weighted variation" if fit.design.weights else "variation"
    variation = f"the {kind} in {y.name}{' on a log scale' if y.log else ''}"
    if not names:
        each = f" for each {groups}" if groups else ""
        text = f"The model has no predictors, so it only estimates {y.subject}{each}."
    elif fit.is_exact:
        text = f"The model gives {y.name} exactly in every row, so there is no error to measure."
    elif not has_links and fit.inference and fit.inference.overall_test.p_value >= 1 - y.level:
        text = (
            f"The model finds no clear link between {predictors} and {y.name}. That leaves the "
            "question open: a link may be too weak to see here, or of another shape."
        )
    elif fit.instruments:
        instrumented, instruments = instrumented_and_instruments(fit)
        text = (
            f"The model estimates how {y.name} responds to {instrumented}, from only the changes "
            f"that go with {instruments}."
        )
    elif fit.absorbed:
        within = share(found["within_r_squared"])
        text = f"After allowing for {groups}, the model accounts for {within} of the rest of "
        text += f"{variation}."
    elif fit.estimator.quantile:
        text = f"The model follows {y.subject}, so a few extreme rows move it little."
    elif fit.penalty_path and fit.penalty_path.cv is not None and r2 < 1 and not fit.design.offsets:
        held_out = max(1 - (1 - r2) * found["cv_error"] / found["rmse"] ** 2, 0)
        text = f"On rows held out, the model accounts for {share(held_out)} of {variation}."
    elif not fit.design.intercept or fit.design.offsets or math.isnan(r2):
        text = f"The model predicts {y.name} from {predictors}."
    else:
        text = f"The model accounts for {share(r2)} of {variation}"
        if adjusted < r2 - 0.1:
            text += f", or {share(max(adjusted, 0))} after allowing for its number of terms"
        text += "."
    return Sentence(Tag.ANSWER, text)


def trust(inputs: Inputs, y: Response) -> Iterator[Sentence]:
    fit, found = inputs.fit, inputs.fit.statistics()
    if fit.is_exact:
        return
    if fit.instruments:
        yield Sentence(
            Tag.TRUST, "The model is made to estimate an effect, and not to predict new rows."
        )
        return
    if (quantile := fit.estimator.quantile) and quantile != 0.5:
        yield Sentence(Tag.TRUST, f"About {percent(quantile)} of rows lie below its prediction.")
        return
    if y.is_share:
        text = "The model gives the share of a group of rows, and not a yes or a no for one row."
        if inputs.sample and (abs(inputs.sample["fitted"] - 0.5) > 0.5).any():
            text += " For some rows that is below 0% or above 100%, so do not trust the extremes."
        yield Sentence(Tag.TRUST, text)
        return
    error = _error_on_new_rows(fit, found, inputs.sample)
    start = "For a new row like these" if error else "For the rows fitted"
    error = error or found.get("mae") or fit.require_row_values().rmse
    text = f"{start}, the prediction of {y.name} is typically off by {y.say_error(error)}."
    r2 = found.get("r_squared", math.nan)
    if fit.design.has_constant and fit.design.terms and not fit.design.offsets and r2 < 1:
        baseline = fit.require_row_values().rmse / (1 - r2) ** 0.5 * fit.nobs / (fit.nobs - 1)
        if error < 0.98 * baseline:
            text += f" Using the average for every row would be off by {y.say_error(baseline)}."
        else:
            text += " That is no better than using the average for every row."
    yield Sentence(Tag.TRUST, text, None, abs(y.change([error])[0]))


def _error_on_new_rows(fit: Fit, found: dict[str, Any], sample: RowSample | None) -> float | None:
    """The root mean square, by cross-validation or by leaving out each row in turn."""
    if fit.penalty_path and fit.penalty_path.cv is not None:
        return found["cv_error"] ** 0.5
    if fit.absorbed:  # as if every row had the same leverage
        return found["rmse"] * fit.nobs / found["df_residual"]
    if sample is None or "hat" not in sample.found:
        return None
    usable = sample["drawn"] & (sample["hat"] < 1)
    errors, rest = sample["weighted"][usable], 1 - sample["hat"][usable]
    if not errors.any():
        return None
    return float(found["rmse"] * np.sqrt(np.mean((errors / rest) ** 2) / np.mean(errors**2)))


def quality(fit: Fit, y: Response) -> Iterator[Sentence]:
    design, found = fit.design, fit.statistics()
    if fit.estimator.quantile:
        text = (
            f"On average the model misses by {y.say_error(found['mae'])} (the mean absolute error)."
        )
        yield Sentence(Tag.ERROR_SIZE, text)
        return
    if design.terms and not fit.instruments and not math.isnan(found["r_squared"]):
        yield _variation(fit, found["r_squared"], found.get("adj_r_squared", math.nan))
    if fit.penalty_path:
        yield from _tuning(fit, y, fit.penalty_path, found)
        return
    if fit.is_exact:
        return
    baseline = "the average for every row" if design.intercept else "zero for every row"
    if fit.absorbed:
        baseline = f"from {listing(absorbed_names(design))} alone"
    baseline += ", with the offset," if design.offsets else ""
    if not math.isnan(p := fit.require_inference("explain()").overall_test.p_value):
        gain = "is more than chance would explain" if p < 1 - y.level else "could be chance"
        claim = (
            "The link with the predictors"
            if fit.instruments
            else f"The gain over predicting {baseline}"
        )
        text = f"{claim} {gain} ({chance(p)})."
        yield Sentence(Tag.OVERALL_TEST, text)
    if design.weights:
        size, name = found["rmse"], "weighted root mean square error"
    else:
        size = found["sigma"]
        name = "maximum-likelihood sigma" if fit.likelihood else "residual standard error"
    text = f"The typical error in the rows fitted is {y.say_error(size)} (the {name})."
    yield Sentence(Tag.ERROR_SIZE, text)


def _variation(fit: Fit, r2: float, adjusted: float) -> Sentence:
    design = fit.design
    kind = "weighted variation" if design.weights else "variation"
    text = f"R² is {share(r2)}: the share of the {kind} in {modelled(design)} that is explained."
    if design.absorbed:
        text += f" That includes what is due to {listing(absorbed_names(design))}."
    if not design.has_constant:
        text += " With no intercept, that is measured about zero, and is not the usual R²."
    if len(design.names) > 2 and adjusted < 1:
        text += (
            f" Adjusted R² is {share(adjusted)}. Compare models by that, because R² itself never "
            "falls when a term is added."
        )
    return Sentence(Tag.VARIATION, text)


def _tuning(fit: Fit, y: Response, path: PenaltyPath, found: dict[str, Any]) -> Iterator[Sentence]:
    how = "The penalty is" if path.cv is None else "Cross-validation chose a penalty of"
    total = len(fit.design.names) - 1
    kept = f"{found['df']:,} of the {total:,} coefficients" if found["df"] else "no predictor"
    kept = "every coefficient" if found["df"] == total else kept
    text = f"{how} {rounded(found['lambda'])}, which keeps {kept}."
    if found["df"] and path.cv is not None and path.lambda_1se == path.lambdas[0]:
        text += " That is not clearly better than the largest penalty, with the simplest model."
    yield Sentence(Tag.PENALTY, text)
    text = f"The typical error in the rows fitted is {y.say_error(found['rmse'])}."
    yield Sentence(Tag.ERROR_SIZE, text)
