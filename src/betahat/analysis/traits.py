"""What explanations, plots and reports ask of a fit of any kind."""

from typing import Any

from betahat.models.fit import CoefficientFit
from betahat.models.likelihood.normal import NormalFit
from betahat.models.linear.lm import LinearFit
from betahat.models.penalised.fit import PenalisedFit
from betahat.numerics.penalised.tuning import Path


def has_estimates(fit: Any) -> bool:
    """All but a penalised path on which no lambda was chosen."""
    return not isinstance(fit, PenalisedFit) or fit.cv is not None or len(fit.lambdas) == 1


def has_prediction_interval(fit: Any) -> bool:
    """With weights, one new row's range would depend on its own weight."""
    return isinstance(fit, LinearFit | NormalFit) and not fit.design.weights


def is_exact(fit: Any) -> bool:
    """Whether every residual is zero, so that there is no error to measure."""
    return isinstance(fit, CoefficientFit) and not fit.solution.rss


def chosen_point(fit: PenalisedFit) -> Path:
    """The path at `lambda_min`, or at its only lambda. Unlike `coef`, it is centred."""
    return fit.solved.at(int((fit.lambdas == fit.lambda_min).argmax()))
