"""Likelihood-ratio tests of nested maximum likelihood fits."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import chdtrc

from betahat.analysis.inference.nesting import require_nested
from betahat.display import Result
from betahat.errors import BetahatError, count, listing
from betahat.models.fit import frame
from betahat.models.likelihood.fit import Likelihood
from betahat.models.likelihood.mle import CustomFit
from betahat.models.likelihood.normal import NormalFit


def likelihood_ratio(fits: Sequence[Any]) -> Result:
    """Test each fit from `mle` or `lm_mle` against the next smaller; give them in any order."""
    if len(fits) < 2 or not all(isinstance(fit, Likelihood) for fit in fits):
        raise BetahatError(
            "anova() compares fits that are all from lm(), or all from mle() and lm_mle(), not "
            f"{listing(type(fit).__name__ for fit in fits)}. For other fits, use compare()."
        )
    fits = sorted(fits, key=lambda fit: fit.parameters)
    _require_comparable(fits)
    log_lik, sizes = np.array([fit.log_lik for fit in fits]), [fit.parameters for fit in fits]
    statistics, df = np.maximum(2 * np.diff(log_lik), 0), np.diff(sizes)
    table = {
        "parameters": sizes,
        "log_lik": log_lik,
        "df": [None, *df.tolist()],
        "statistic": np.append(np.nan, statistics),
        "p_value": np.append(np.nan, chdtrc(df, statistics)),
        "model": [_label(fit) for fit in fits],
    }
    notes = list(dict.fromkeys(note for fit in fits for note in fit.notes))
    if any(isinstance(fit, CustomFit) for fit in fits):
        notes.append(
            "The chi-squared test takes it that each model is a special case of the next, away "
            "from any bound, with the same data and the same constants in the likelihood."
        )
    return Result("Likelihood-ratio tests, each model against the one before", frame(table), notes)


def _label(fit: Likelihood) -> str:
    return fit.formula if isinstance(fit, NormalFit) else listing(fit.coef) or "all fixed"


def _require_comparable(fits: Sequence[Likelihood]) -> None:
    if len(sizes := {fit.nobs for fit in fits if fit.nobs}) > 1:
        raise BetahatError(
            f"The models were fitted to different rows ({listing(sorted(sizes))} of them). If "
            "missing values are the cause, drop those rows first."
        )
    if len(linear := [fit for fit in fits if isinstance(fit, NormalFit)]) > 1:
        require_nested(linear)
    for fit in fits:
        if np.isnan(fit.log_lik) or (isinstance(fit, CustomFit) and fit.optimum.undetermined.any()):
            raise BetahatError(
                f"The likelihood of '{_label(fit)}' has no single maximum, so the test does not "
                "apply. Its notes say why."
            )
    for small, large in pairwise(fits):
        pair = f"'{_label(small)}' is not nested in '{_label(large)}'"
        if small.parameters == large.parameters:
            raise BetahatError(
                f"{pair}: each has {count(small.parameters, 'parameter')}. Compare their AIC."
            )
        if large.log_lik < small.log_lik - 1e-6 - 1e-12 * abs(small.log_lik):
            raise BetahatError(
                f"{pair}, whose likelihood is lower; or else that fit is only a local maximum, "
                "and needs another start."
            )
