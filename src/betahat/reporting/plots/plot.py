"""`plot`: which kinds of plot a result has, and their panels laid out in a figure."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from betahat.analysis.describe import Description, describe
from betahat.display import Printable
from betahat.errors import BetahatError, count, listing
from betahat.models.fit import Model
from betahat.models.tables import checked_level
from betahat.reporting.contents import fits_in
from betahat.reporting.plots.fit_plots import FitPlots
from betahat.reporting.plots.style import INK, Panel, Picture, Plots, finish, styled
from betahat.reporting.plots.table_plots import DataPlots, ModelPlots

_ONE_PANEL = ("fitted", "qq", "scale", "leverage", "observed", "path", "cv")


def plot(
    thing: Any,
    kind: str | None = None,
    *,
    ax: Any = None,
    terms: str | Sequence[str] = (),
    level: float = 0.95,
) -> Figure:
    """Draw data, a fit or a list of fits, and return the Matplotlib figure. No window opens.

    - `thing`: a table, the result of `describe`, a fit, or a list of fits.
    - `kind`: for data, `"pairs"` or `"histograms"`. For a fit, `"line"`, `"diagnostics"` (or one
      of `"fitted"`, `"qq"`, `"scale"`, `"leverage"`), `"residuals"`, `"observed"`, `"added"`,
      `"coefficients"`, `"effects"` or `"sums"`; penalised fits add `"cv"` and `"path"`, and
      likelihood fits `"profile"`. For a list, `"line"` or `"coefficients"`.
    - `ax`: axes to draw on: one for each panel, or one subplot to divide among them.
    - `terms`: the predictors, coefficients or columns to show.
    - `level`: of the intervals.

    Returns a Matplotlib `Figure`.

    >>> len(bh.plot(bh.lm("mpg ~ wt", cars), "diagnostics").axes)
    4
    """
    checked_level(level)
    terms = [terms] if isinstance(terms, str) else list(terms or ())
    plots: Plots
    if isinstance(thing, Printable | list | tuple) and not isinstance(thing, Description):
        fits = fits_in(thing, "plot() takes data, a fit or a list of fits")
        known = kinds(fits)
        plots = plots_of(fits, level, terms)
    else:
        plots = DataPlots(thing if isinstance(thing, Description) else describe(thing), terms)
        known = ["pairs", "histograms"] if plots.description.values else ["histograms"]
    if kind is not None and kind not in known:
        raise BetahatError(
            f"This has no {kind!r} plot. Its kinds are {listing(map(repr, known), 20)}."
        )
    with styled():
        return figure(plots, panels(plots, kind or known[0]), ax)


def plots_of(models: Sequence[Model], level: float, terms: Sequence[str] = ()) -> Plots:
    fits = [model.regression for model in models if model.regression]
    return (
        FitPlots(fits, level, terms)
        if len(fits) == len(models)
        else ModelPlots(models, level, terms)
    )


def kinds(models: Sequence[Model]) -> list[str]:
    """The default comes first."""
    model, fit = models[0], models[0].regression
    if len(models) > 1:
        return ["line", "coefficients"] if all(m.regression for m in models) else ["coefficients"]
    found = ["profile"] if model.likelihood else []
    if model.penalty_path:
        found = ["path"] if model.penalty_path.cv is None else ["cv", "path"]
        if not model.has_estimates:
            return found
    if fit:
        if len(fit.design.predictors) == 1:
            found.append("line")
        if not fit.rows:
            found.append("coefficients")
        found += ["diagnostics", "fitted", "qq", "residuals", "observed", "line", "effects"]
        if fit.require_row_values().leverage:
            found += ["scale", "leverage", "added", "sums"]
    return list(dict.fromkeys([*found, "coefficients"]))


def panels(plots: Plots, kind: str, most: int = 12) -> list[Panel]:
    plots.start(most)
    method = getattr(plots, kind)
    return [method] if kind in _ONE_PANEL else method()


def figure(plots: Plots, drawings: Sequence[Panel], ax: Any = None) -> Figure:
    """The panels in a grid, with the plots' remarks below them."""
    columns = plots.columns or (2 if len(drawings) == 4 else min(len(drawings), 3))
    shape = math.ceil(len(drawings) / columns), columns
    width, height = plots.size or ((3.9, 3.1) if len(drawings) > 1 else (6.4, 4.3))
    if ax is None:
        picture = Picture((width * shape[1], height * shape[0] + 0.3), layout="constrained")
        grid = picture.add_gridspec(*shape)
        axes = [picture.add_subplot(grid[j]) for j in range(len(drawings))]
    else:
        axes = _given_axes(ax, len(drawings), shape)
    for draw, each in zip(drawings, axes):
        draw(each)
        finish(each)
    whole = axes[0].get_figure(root=True)
    assert whole
    if ax is None and plots.remarks:
        text = textwrap.fill(" ".join(plots.remarks), int(15 * width * columns))
        whole.supxlabel(text, x=0.01, ha="left", size=8, color=INK)
    elif plots.sampled:
        options: Any = {"xycoords": "axes fraction", "ha": "right", "size": 7, "color": INK}
        axes[0].annotate(plots.sampled, (1, 0.01), **options)
    return whole


def _given_axes(ax: Any, wanted: int, shape: tuple[int, int]) -> list[Axes]:
    axes = list(np.ravel(ax))
    if all(isinstance(each, Axes) for each in axes):
        if len(axes) >= wanted:
            return axes
        if len(axes) == 1 and (place := axes[0].get_subplotspec()):
            axes[0].set_axis_off()
            grid = place.subgridspec(*shape, hspace=0.4, wspace=0.3)
            return [axes[0].get_figure().add_subplot(grid[j]) for j in range(wanted)]
    raise BetahatError(
        f"This plot has {count(wanted, 'panel')}: ax must be that many Matplotlib axes, or one "
        "subplot to divide."
    )
