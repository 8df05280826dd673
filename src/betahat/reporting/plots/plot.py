"""`plot`, and the table of which result has which plots."""

from collections.abc import Callable, Sequence
from typing import Any

from matplotlib.figure import Figure

from betahat.analysis.arguments import flattened
from betahat.analysis.describe import Description, describe
from betahat.analysis.forecast.forecast import Forecast
from betahat.analysis.inference.bootstrap import Bootstrap
from betahat.analysis.inference.means import Means
from betahat.analysis.selection.subsets import Subsets
from betahat.display import Printable
from betahat.errors import BetahatError, NotAvailable, listing
from betahat.models.by_group.fits import GroupFits
from betahat.models.fit import Model, as_model
from betahat.models.tables import checked_level
from betahat.reporting.plots.data_plots import DataPlots
from betahat.reporting.plots.drawing import Plots
from betahat.reporting.plots.fit_plots import Curve, FitPlots
from betahat.reporting.plots.group_plots import GroupPlots
from betahat.reporting.plots.model_plots import ModelPlots
from betahat.reporting.plots.result_plots import (
    BootstrapPlots,
    ForecastPlots,
    MeansPlots,
    SubsetPlots,
)

# A result that is entered here has a plot, and a chart in reports.
PLOTS: dict[type, Callable[[Any], Plots]] = {
    Description: DataPlots,
    Forecast: ForecastPlots,
    Means: MeansPlots,
    Subsets: SubsetPlots,
    Bootstrap: BootstrapPlots,
}


def plot(
    thing: Any,
    kind: str | None = None,
    *,
    ax: Any = None,
    terms: str | Sequence[str] = (),
    level: float = 0.95,
    curve: Curve | None = None,
) -> Figure:
    """Draw data, a fit, a list of fits or a result, and return the figure. No window opens.

    - `thing`: a table, a fit, a list of fits, or the result of `describe`, `forecast`, `means`,
      `subsets`, `bootstrap` or `lm_by`.
    - `kind`: for data, `"pairs"` or `"histograms"`. For a fit, `"line"`, `"diagnostics"` (or one
      of `"fitted"`, `"qq"`, `"scale"`, `"leverage"`), `"residuals"`, `"observed"`, `"histogram"`,
      `"time"`, `"component"`, `"added"`, `"coefficients"`, `"effects"`, `"pairs"` or `"sums"`;
      penalised fits add `"cv"` and `"path"`, and likelihood fits `"profile"`. For a list,
      `"line"` or `"coefficients"`.
    - `ax`: axes to draw on: one for each panel, or one subplot to divide among them.
    - `terms`: the predictors, coefficients or columns to show.
    - `level`: of a fit's intervals.
    - `curve`: the line of a fit by `mle` in a list of fits, as a function of the predictor and of
      parameters by name, such as `lambda x, b0, b1: b0 + b1 * x`.

    Returns a Matplotlib `Figure`.

    >>> len(bh.plot(bh.lm("mpg ~ wt", cars), "diagnostics").axes)
    4
    """
    plots = plots_of(thing, checked_level(level), curve)
    if kind is not None and kind not in plots.kinds:
        known = listing(map(repr, plots.kinds), 30)
        raise BetahatError(f"This has no {kind!r} plot. Its kinds are {known}.")
    return plots.drawing([kind or plots.kinds[0]], flattened([terms or ()])).figure(ax)


def plots_of(thing: Any, level: float, curve: Curve | None = None) -> Plots:
    if type(thing) in PLOTS:
        return PLOTS[type(thing)](thing)
    if isinstance(thing, GroupFits):
        return GroupPlots(thing, level)
    if isinstance(thing, Model | list | tuple):
        if not (models := [as_model(one, "plot() of a list") for one in flattened([thing])]):
            raise BetahatError("plot() has nothing to draw in an empty list.")
        if any(model.regression for model in models):
            return FitPlots(models, level, curve)
        return ModelPlots(models, level)
    if isinstance(thing, Printable):
        raise NotAvailable(f"There is no plot of {type(thing).__name__}. Print it, or report it.")
    return DataPlots(describe(thing))
