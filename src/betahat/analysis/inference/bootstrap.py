"""The bootstrap (Efron 1979): refitting to rows, or clusters, drawn with replacement."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import add

import numpy as np
import polars as pl

from betahat.analysis.arguments import require_whole
from betahat.analysis.inference.expressions import expressions_of
from betahat.display import Result
from betahat.errors import NotAvailable, count, listing
from betahat.formula.chunk import Chunk
from betahat.memory import require_memory
from betahat.models.fit import Fit, as_fit
from betahat.models.tables import checked_level, frame
from betahat.models.variance import cluster_labels
from betahat.numerics.block import Array
from betahat.numerics.parallel import THREADS, one_blas_thread
from betahat.numerics.resampling import Resampler
from betahat.progress import progress

_FEW_UNITS = 30


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Bootstrap(Result):
    """The result of `bootstrap`. `draws` has a column for each term, null where left out."""

    draws: pl.DataFrame
    level: float
    fit: Fit


def bootstrap(
    fit: Fit,
    *expressions: str | Sequence[str],
    draws: int = 2000,
    seed: int = 0,
    level: float = 0.95,
) -> Bootstrap:
    """Standard errors and percentile intervals, from refitting to rows drawn with replacement.

    - `fit`: from `lm` or `lad`. If it has a `cluster`, whole clusters are drawn. Rows keep their
      weights.
    - `expressions`: functions of the coefficients, as for `delta_method`. With none, each
      coefficient.
    - `draws`: how many times to refit.
    - `seed`: the same seed gives the same result, on any number of cores.
    - `level`: of the intervals.

    Returns a `Bootstrap`, with `term`, `estimate`, `std_error`, `conf_low` and `conf_high`. A draw
    that cannot estimate a term is left out for it, and counted in a note.

    >>> bh.bootstrap(bh.lm("mpg ~ wt", cars)).tidy()["std_error"].round(1).to_list()
    [2.4, 0.7]
    """
    fit = as_fit(fit, "bootstrap()")
    _require_resampling(fit)
    wanted, level = expressions_of(fit, expressions), checked_level(level)
    draws, seed = require_whole("draws", draws, 2), require_whole("seed", seed, 0)
    require_memory(4 * draws * (len(fit.terms) + len(wanted)), "The draws", "Ask for fewer.")
    with one_blas_thread():
        resampler = _resampler(fit)
    drawn = _coefficients(fit, resampler, draws, seed)
    estimates = {term: fit.coef[term] for term in drawn} if not wanted else {}
    if wanted:
        estimates = {each.text: each.value for each in wanted}
        drawn = {each.text: each.at(drawn) for each in wanted}
    drawn = {term: np.where(np.isfinite(x), x, np.nan) for term, x in drawn.items()}
    errors, lows, highs = np.array([_summary(x, level) for x in drawn.values()]).T
    table = {
        "term": list(estimates),
        "estimate": np.array(list(estimates.values())),
        "std_error": errors,
        "conf_low": lows,
        "conf_high": highs,
    }
    clusters = fit.require_rows("bootstrap()").clusters
    units = count(resampler.units, "cluster" if clusters else "row")
    title = f"Bootstrap: {draws:,} draws of {units}, with {100 * level:g}% percentile intervals"
    notes = _left_out_notes({k: x for k, x in drawn.items() if not np.isnan(estimates[k])})
    if resampler.units < _FEW_UNITS:
        notes.append(f"With {units}, bootstrap intervals tend to be too short.")
    return Bootstrap(
        title, frame(table), [*notes, *fit.notes], draws=frame(drawn), level=level, fit=fit
    )


def _require_resampling(fit: Fit) -> None:
    is_projection = fit.has_estimates and fit.require_row_values().leverage is not None
    if not is_projection and fit.estimator.quantile is None:
        raise NotAvailable(
            f"bootstrap() is not available for a fit by {fit.method}. Use a plain fit from lm() "
            "or lad()."
        )
    inference = fit.require_inference("bootstrap()")
    if inference.covariance.kind == "HAC":
        raise NotAvailable(
            "bootstrap() draws rows independently, which HAC errors say that they are not. Use "
            "the fit's own errors, with delta_method() for a function of the coefficients."
        )
    if len(fit.require_rows("bootstrap()").clusters) > 1:
        raise NotAvailable(
            "bootstrap() draws whole clusters, and two crossed sets of them cannot both be kept "
            "whole. Cluster by one column, or use the fit's own errors."
        )
    if not 0 < len(inference.effects) < fit.nobs:
        raise NotAvailable("bootstrap() needs a coefficient, and more rows than coefficients.")


def _resampler(fit: Fit) -> Resampler:
    rows, whitening = fit.require_rows("bootstrap()"), fit.require_inference("This").whitening
    height, width = fit.nobs, len(whitening.kept)
    fit.fold_rows("bootstrap()", lambda found: 0, add)  # which refuses data that has changed
    chunk = rows.in_order().whole()
    is_dense = not chunk.block.sparse or fit.estimator.quantile is not None
    cells = height * ((width if is_dense else chunk.block.dense.shape[1]) + 4) + 4 * width**2
    require_memory((3 + THREADS) * cells, "bootstrap()", "Use fewer rows or terms.")
    residuals = np.zeros(height) if fit.is_exact else fit.require_row_values().of(chunk).resid
    return Resampler.of(
        whitening,
        chunk.block.centred(whitening.root.center),
        residuals,
        chunk.weights,
        _cluster_numbers(chunk, rows.clusters[0]) if rows.clusters else None,
        fit.estimator.quantile,
    )


def _cluster_numbers(chunk: Chunk, name: str) -> Array:
    """In the order of their first rows, so that the labels' spelling changes nothing."""
    _, first, numbers = np.unique(
        cluster_labels(chunk, name), return_index=True, return_inverse=True
    )
    return first.argsort().argsort()[numbers]


def _coefficients(fit: Fit, resampler: Resampler, draws: int, seed: int) -> dict[str, Array]:
    batches = []
    with progress("Bootstrap", draws, "draws") as advance:
        for batch in resampler.changes(draws, seed):
            batches.append(batch)
            advance(len(batch))
    changes = resampler.whitening.widened(np.concatenate(batches).T)
    return dict(zip(fit.terms, fit.by_term(fit.predictor.estimates[:, None] + changes)))


def _summary(values: Array, level: float) -> tuple[float, ...]:
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return np.nan, np.nan, np.nan
    return (values - values[0]).std(ddof=1), *np.quantile(
        values, [0.5 - level / 2, 0.5 + level / 2]
    )


def _left_out_notes(drawn: dict[str, Array]) -> list[str]:
    absent = {term: np.count_nonzero(np.isnan(values)) for term, values in drawn.items()}
    if not (counts := [f"{n:,} for {term}" for term, n in absent.items() if n]):
        return []
    return [
        f"Draws that gave no value, as when one misses a rare level, were left out: "
        f"{listing(counts)}. Where they are many, the interval may be much too short."
    ]
