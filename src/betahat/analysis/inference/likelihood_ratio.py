"""Likelihood-ratio tests of nested maximum likelihood fits."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.special import chdtrc

from betahat.analysis.inference.nesting import require_nested
from betahat.display import Result
from betahat.errors import BetahatError, count, listing
from betahat.models.fit import Model
from betahat.models.parts import Likelihood
from betahat.models.tables import frame


def likelihood_ratio(models: Sequence[Model]) -> Result:
    """Test each fit from `mle` or `lm_mle` against the next smaller; give them in any order."""
    pairs = [(model, model.likelihood) for model in models if model.likelihood]
    if len(pairs) < len(models):
        raise BetahatError(
            "anova() compares fits that are all from lm(), or all from mle() and lm_mle(), not "
            f"fits by {listing(model.method for model in models)}. For others, use compare()."
        )
    models, likelihoods = zip(*sorted(pairs, key=lambda pair: pair[1].parameters))
    _require_comparable(models, likelihoods)
    log_lik = np.array([each.log_lik for each in likelihoods])
    sizes = [each.parameters for each in likelihoods]
    statistics, df = np.maximum(2 * np.diff(log_lik), 0), np.diff(sizes)
    table = {
        "parameters": sizes,
        "log_lik": log_lik,
        "df": [None, *df.tolist()],
        "statistic": np.append(np.nan, statistics),
        "p_value": np.append(np.nan, chdtrc(df, statistics)),
        "model": [_label(model) for model in models],
    }
    notes = list(dict.fromkeys(note for model in models for note in model.notes))
    if not all(model.regression for model in models):
        notes.append(
            "The chi-squared test takes it that each model is a special case of the next, away "
            "from any bound, with the same data and the same constants in the likelihood."
        )
    return Result("Likelihood-ratio tests, each model against the one before", frame(table), notes)


def _label(model: Model) -> str:
    return model.regression.formula if model.regression else listing(model.coef) or "all fixed"


def _require_comparable(models: Sequence[Model], likelihoods: Sequence[Likelihood]) -> None:
    if len(sizes := {model.nobs for model in models if model.nobs}) > 1:
        raise BetahatError(
            f"The models were fitted to different rows ({listing(sorted(sizes))} of them). If "
            "missing values are the cause, drop those rows first."
        )
    if len(fits := [model.regression for model in models if model.regression]) > 1:
        require_nested(fits)
    labelled = list(zip(map(_label, models), likelihoods))
    for label, likelihood in labelled:
        if not likelihood.has_one_maximum:
            raise BetahatError(
                f"The likelihood of '{label}' has no single maximum, so the test does not "
                "apply. Its notes say why."
            )
    for (inner, small), (outer, large) in pairwise(labelled):
        pair = f"'{inner}' is not nested in '{outer}'"
        if small.parameters == large.parameters:
            raise BetahatError(
                f"{pair}: each has {count(small.parameters, 'parameter')}. Compare their AIC."
            )
        if large.log_lik < small.log_lik - 1e-6 - 1e-12 * abs(small.log_lik):
            raise BetahatError(
                f"{pair}, whose likelihood is lower; or else that fit is only a local maximum, "
                "and needs another start."
            )
