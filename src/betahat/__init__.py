"""Linear regression with R's numbers: the fit, its tests, checks, plots and plain words."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from betahat.errors import BetahatError

__version__ = "0.1.0"

# Each name is imported on first use, so that `import betahat` loads nothing heavy.
_HOMES = {
    "read": "data.read",
    "dataset": "data.datasets",
    "model_matrix": "formula.rows",
    "lm": "models.linear",
    "lasso": "models.penalised",
    "ridge": "models.penalised",
    "elastic_net": "models.penalised",
    "mle": "models.likelihood",
    "lm_mle": "models.normal",
    "lad": "models.quantile",
    "save": "models.storage",
    "load": "models.storage",
    "describe": "analysis.describe",
    "anova": "analysis.anova",
    "hypothesis": "analysis.hypothesis",
    "vif": "analysis.importance",
    "importance": "analysis.importance",
    "influence": "analysis.influence",
    "hat_matrix": "analysis.influence",
    "check": "analysis.check",
    "compare": "analysis.compare",
    "cross_validate": "analysis.compare",
    "step": "analysis.step",
    "slopes": "analysis.effects",
    "means": "analysis.effects",
    "explain": "analysis.explain",
    "working": "analysis.working",
    "plot": "reporting.plot",
    "report": "reporting.report",
}
__all__ = ["BetahatError", *_HOMES]

if TYPE_CHECKING:
    pass


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'betahat' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"betahat.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
