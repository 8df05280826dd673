"""Linear regression with R's numbers: the fit, its tests, checks, plots and plain words."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from betahat.errors import BetahatError

__version__ = "0.1.0"

# Each name is imported on first use, so that `import betahat` loads nothing heavy.
_HOMES = {
    "read": "data.reading.read",
    "dataset": "data.datasets",
    "model_matrix": "formula.rows",
    "lm": "models.linear",
    "lasso": "models.penalised",
    "ridge": "models.penalised",
    "elastic_net": "models.penalised",
    "mle": "models.mle",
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
    from betahat.analysis.anova import anova as anova
    from betahat.analysis.check import check as check
    from betahat.analysis.compare import compare as compare
    from betahat.analysis.compare import cross_validate as cross_validate
    from betahat.analysis.describe import describe as describe
    from betahat.analysis.effects import means as means
    from betahat.analysis.effects import slopes as slopes
    from betahat.analysis.explain import explain as explain
    from betahat.analysis.hypothesis import hypothesis as hypothesis
    from betahat.analysis.importance import importance as importance
    from betahat.analysis.importance import vif as vif
    from betahat.analysis.influence import hat_matrix as hat_matrix
    from betahat.analysis.influence import influence as influence
    from betahat.analysis.step import step as step
    from betahat.analysis.working import working as working
    from betahat.data.datasets import dataset as dataset
    from betahat.data.reading.read import read as read
    from betahat.formula.rows import model_matrix as model_matrix
    from betahat.models.linear import lm as lm
    from betahat.models.mle import mle as mle
    from betahat.models.normal import lm_mle as lm_mle
    from betahat.models.penalised import elastic_net as elastic_net
    from betahat.models.penalised import lasso as lasso
    from betahat.models.penalised import ridge as ridge
    from betahat.models.quantile import lad as lad
    from betahat.models.storage import load as load
    from betahat.models.storage import save as save
    from betahat.reporting.plot import plot as plot
    from betahat.reporting.report import report as report


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'betahat' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"betahat.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
