"""The error in predicting rows that a model was not fitted to."""

from collections.abc import Sequence
from numbers import Integral
from operator import add
from typing import Any

import numpy as np

from betahat.analysis.arguments import flattened
from betahat.analysis.selection.compare import model_columns, on_common_rows
from betahat.analysis.selection.held_out import ClosedForm, refitted_errors
from betahat.display import Result
from betahat.errors import BetahatError, count, listing
from betahat.formula.rows import Rows
from betahat.memory import require_memory
from betahat.models.fit import Fit
from betahat.models.folds import Folds, require_two
from betahat.models.tables import frame
from betahat.numerics.block import Array

_QUESTION = "cross_validate()"


def cross_validate(*fits: Fit | Sequence[Fit], folds: Any = 10, seed: int = 0) -> Result:
    """Each model's error in predicting rows that it was not fitted to.

    - `fits`: of any kind, and of the same data and response. They all get the same rows and
      folds. A penalty is tuned again inside each fold.
    - `folds`: a count, one fold id for each row of the data, or `"loo"` to leave out each row.
    - `seed`: decides which rows fall in which fold.

    Returns a `Result`. `mean_error` is the mean squared error, `std_error` its standard error over
    the folds, and `rmse` its root. `nobs` counts the rows scored: one that some model cannot
    predict from the other folds, such as the only row of a level, is scored for none.

    >>> round(bh.cross_validate(bh.lm("mpg ~ wt", cars), folds="loo").tidy()["rmse"][0], 3)
    3.202
    """
    models, notes = on_common_rows(flattened(fits), "cross_validate")
    rows = models[0].response_rows(_QUESTION).in_order()
    split = _split(folds, seed, rows)
    closed = [_closed_form(fit, split) for fit in models]
    if len(complete := [c for c in closed if c and c.determines_every_row]) == len(models):
        sums, weights = np.array([each.sums() for each in complete]), complete[0].weights
        skipped = np.zeros(0, int)
    else:
        sums, weights, skipped = _row_by_row(models, closed, rows, split)

    require_two(filled := int(np.count_nonzero(weights)))
    errors, weights = sums[:, weights > 0] / weights[weights > 0], weights[weights > 0]
    means = np.average(errors, axis=1, weights=weights)
    spreads = np.average((errors - means[:, None]) ** 2, axis=1, weights=weights) / (filled - 1)
    table = model_columns(models) | {"rmse": means**0.5, "mean_error": means}
    table |= {"std_error": spreads**0.5, "nobs": [rows.census.used - len(skipped)] * len(models)}
    if len(skipped):
        notes.append(_skipped_note(rows, skipped))
    if any(fit.penalty_path and fit.penalty_path.lambda_min is not None for fit in models):
        notes.append(
            "Each fold chose its own lambda_min, by cross-validation of its training rows."
        )
    title = f"{split.count}-fold" if split else "Leave-one-out"
    return Result(f"{title} cross-validation", frame(table), notes)


def _split(folds: Any, seed: int, rows: Rows) -> Folds | None:
    """None where each row is a fold."""
    if isinstance(folds, str | Integral) and folds in ("loo", rows.census.used):
        return None
    split = Folds.chosen(folds, seed).matched(rows)
    split.check(rows.census.read, rows.census.used)
    return None if split.ids is not None and split.count == len(split.ids) else split


def _closed_form(fit: Fit, split: Folds | None) -> ClosedForm | None:
    if split is None or (solution := fit.require_row_values().leverage) is None:
        return None
    return ClosedForm.of(solution, fit.require_rows(_QUESTION).in_order(), split)


def _row_by_row(
    models: Sequence[Fit], closed: Sequence[ClosedForm | None], rows: Rows, split: Folds | None
) -> tuple[Array, Array, Array]:
    """Each model's weighted squared errors by fold, the folds' weights, and the rows not scored."""
    way_out = "Use a sample of the rows, or score() on test data."
    require_memory((len(models) + 12) * rows.census.used, "Scoring each row", way_out)
    places, weights = rows.gather(lambda chunk: np.array([chunk.rows, chunk.weights_or_ones]))
    places = places.astype(int)
    ids = split.of(places) if split else np.arange(len(places))

    def errors(fit: Fit, form: ClosedForm | None) -> Array:
        if form:
            return form.errors()
        if fit.require_row_values().leverage:
            return np.concatenate(fit.fold_rows(_QUESTION, lambda row: [row.resid / row.rest], add))
        return refitted_errors(fit, ids)

    missed = np.array([errors(fit, form) for fit, form in zip(models, closed)])
    if not (scored := np.isfinite(missed).all(axis=0)).any():
        worst = models[np.isnan(missed).sum(axis=1).argmax()]
        raise BetahatError(
            f"'{worst.formula}' cannot predict the rows of any fold from the others: each fold has "
            "levels of its own, or too few rows are left. Use other folds or fewer terms."
        )
    ids, weights = ids[scored], weights[scored]
    sums = np.array([np.bincount(ids, weights * own[scored] ** 2) for own in missed])
    return sums, np.bincount(ids, weights), places[~scored]


def _skipped_note(rows: Rows, skipped: Array) -> str:
    named = [name.phrase for name in rows.names(skipped[:3])]
    more = [f"{len(skipped) - 3:,} more"] if len(skipped) > 3 else []
    return (
        f"{count(len(skipped), 'row')} served for fitting but went unscored, for every model: "
        f"{listing([*named, *more])}. A model cannot predict a row whose level, or combination of "
        "terms, is in no other fold."
    )
