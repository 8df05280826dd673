"""The delta method: the standard error of a function of the estimates, from its gradient."""

import math
from collections.abc import Sequence

import numpy as np

from betahat.analysis.arguments import covariance_notes
from betahat.analysis.inference.expressions import expressions_of
from betahat.display import Result
from betahat.errors import BetahatError
from betahat.models.fit import Fit, Model, as_model
from betahat.models.tables import coefficient_table
from betahat.numerics.block import Array


def delta_method(fit: Model, *expressions: str | Sequence[str], level: float = 0.95) -> Result:
    """Estimate functions of the coefficients, with standard errors from the fit's covariance.

    - `fit`: any fit that has standard errors, also one from `mle`.
    - `expressions`: in the names that `tidy` prints and the functions of a formula. A name such
      as `I(hp^2)` goes in backticks.
    - `level`: of the intervals.

    Returns a `Result` with a row for each expression, and the columns of `fit.tidy()`.

    >>> fit = bh.lm("mpg ~ hp + I(hp^2)", cars)
    >>> round(bh.delta_method(fit, "-hp / (2 * `I(hp^2)`)").tidy()["std_error"][0], 1)
    21.2
    """
    model = as_model(fit, "delta_method()")
    if regression := model.regression:
        regression.require_inference("delta_method()")
    if not (found := expressions_of(model, expressions)):
        raise BetahatError("Give a function of the coefficients, as in delta_method(fit, 'a / b').")
    gradients = np.array([[each.gradient.get(name, 0) for name in model.coef] for each in found])
    smooth = np.isfinite(gradients).all(axis=1) & gradients.any(axis=1)
    gradients[~smooth] = 0
    if regression:
        errors, df = _regression_errors(regression, gradients)
    else:
        assert model.likelihood
        errors, df = _likelihood_errors(model.likelihood.vcov, gradients), math.inf
    notes = covariance_notes(regression) if regression else list(model.notes)
    if not smooth.all():
        notes.insert(0, "An expression that is flat, or has no slope, has no standard error.")
    names, values = [each.text for each in found], np.array([each.value for each in found])
    table = coefficient_table(names, values, np.where(smooth, errors, np.nan), df, level)
    return Result("Functions of the coefficients, by the delta method", table, notes)


def _regression_errors(fit: Fit, gradients: Array) -> tuple[Array, Array | float]:
    """Whitened, since g'Vg from the raw covariance cancels where a predictor is far from zero."""
    inference = fit.require_inference("delta_method()")
    whitening, covariance = inference.whitening, inference.covariance
    gradients, in_sigma = np.hsplit(gradients, [len(fit.terms)])
    contrasts = gradients @ fit.by_term(whitening.widened(whitening.whitened_coefficients))
    variances = covariance.variances(contrasts)
    if in_sigma.any():  # a normal likelihood's, which is independent of the coefficients
        variances += (in_sigma[:, 0] * fit.tidy()["std_error"].to_numpy()[-1]) ** 2
    return np.sqrt(variances), covariance.degrees(contrasts)


def _likelihood_errors(vcov: Array, gradients: Array) -> Array:
    used = (np.flatnonzero(gradient) for gradient in gradients)
    return np.sqrt([g[j] @ vcov[np.ix_(j, j)] @ g[j] for g, j in zip(gradients, used)])
