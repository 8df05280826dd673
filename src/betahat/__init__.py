"""Linear regression with R's numbers: the fit, its tests, checks, plots and plain words."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from betahat.errors import BetahatError

__version__ = "0.1.0"

# Each name is imported on first use, so that `import betahat` loads nothing heavy.
_HOMES = {
    "read": "data.reading.read",
    "dataset": "data.datasets",
    "model_matrix": "formula.model_matrix",
    "lm": "models.linear.lm",
    "lasso": "models.penalised.elastic_net",
    "ridge": "models.penalised.elastic_net",
    "elastic_net": "models.penalised.elastic_net",
    "mle": "models.likelihood.mle",
    "lm_mle": "models.likelihood.normal",
    "lad": "models.quantile",
    "save": "storage.files",
    "load": "storage.files",
    "describe": "analysis.describe",
    "anova": "analysis.inference.anova",
    "hypothesis": "analysis.inference.hypothesis",
    "vif": "analysis.diagnostics.importance",
    "importance": "analysis.diagnostics.importance",
    "influence": "analysis.diagnostics.influence",
    "hat_matrix": "analysis.diagnostics.influence",
    "check": "analysis.diagnostics.check",
    "compare": "analysis.selection.compare",
    "cross_validate": "analysis.selection.compare",
    "step": "analysis.selection.step",
    "slopes": "analysis.inference.effects",
    "means": "analysis.inference.effects",
    "explain": "analysis.explanation.explain",
    "working": "analysis.explanation.working",
    "plot": "reporting.plots.plot",
    "report": "reporting.report",
}
__all__ = ["BetahatError", *_HOMES]

if TYPE_CHECKING:
    from betahat.analysis.describe import describe as describe
    from betahat.analysis.diagnostics.check import check as check
    from betahat.analysis.diagnostics.importance import importance as importance
    from betahat.analysis.diagnostics.importance import vif as vif
    from betahat.analysis.diagnostics.influence import hat_matrix as hat_matrix
    from betahat.analysis.diagnostics.influence import influence as influence
    from betahat.analysis.explanation.explain import explain as explain
    from betahat.analysis.explanation.working import working as working
    from betahat.analysis.inference.anova import anova as anova
    from betahat.analysis.inference.effects import means as means
    from betahat.analysis.inference.effects import slopes as slopes
    from betahat.analysis.inference.hypothesis import hypothesis as hypothesis
    from betahat.analysis.selection.compare import compare as compare
    from betahat.analysis.selection.compare import cross_validate as cross_validate
    from betahat.analysis.selection.step import step as step
    from betahat.data.datasets import dataset as dataset
    from betahat.data.reading.read import read as read
    from betahat.formula.model_matrix import model_matrix as model_matrix
    from betahat.models.likelihood.mle import mle as mle
    from betahat.models.likelihood.normal import lm_mle as lm_mle
    from betahat.models.linear.lm import lm as lm
    from betahat.models.penalised.elastic_net import elastic_net as elastic_net
    from betahat.models.penalised.elastic_net import lasso as lasso
    from betahat.models.penalised.elastic_net import ridge as ridge
    from betahat.models.quantile import lad as lad
    from betahat.reporting.plots.plot import plot as plot
    from betahat.reporting.report import report as report
    from betahat.storage.files import load as load
    from betahat.storage.files import save as save


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'betahat' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"betahat.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
