"""`score`: how well models predict rows that were kept back from them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from betahat.analysis.arguments import flattened
from betahat.analysis.selection.compare import model_columns
from betahat.data.sources.alignment import aligned, index_of
from betahat.data.sources.frames import Names, as_column
from betahat.data.sources.input_table import Data
from betahat.data.sources.kinds import NUMBER, as_kind
from betahat.data.sources.source import common_height
from betahat.display import Result
from betahat.errors import BetahatError, count, require_choice, row_name
from betahat.formula.chunk import variable_value
from betahat.formula.new_rows import new_rows, new_table
from betahat.formula.response import response_scale
from betahat.models.fit import Fit, Scale, as_fit
from betahat.models.tables import frame
from betahat.numerics.block import Array


class _Test(NamedTuple):
    """For one model, a value for each test row."""

    observed: Array
    predicted: Array
    weights: Array | None = None


def score(
    fits: Fit | Sequence[Fit],
    test: Data | None = None,
    *,
    x: Any = None,
    y: Any = None,
    scale: Scale = "model",
) -> Result:
    """Each model's errors in predicting test data.

    - `fits`: a fit of any kind, or a list of them with the same response. They may be saved ones.
    - `test`: rows with the predictors and the response. If they have the column that the models
      were weighted by, the means are weighted.
    - `x`, `y`: arrays in place of `test`, for fits of arrays.
    - `scale`: `"response"` undoes a transformation, as `predict` does, so that models of `y` and
      of `log(y)` can be compared.

    Returns a `Result` with `rmse, mae, r_squared, nobs` for each model, on the rows that all of
    them can predict. `r_squared` is 1 - SSE / SST, about the test rows' own mean.

    >>> round(bh.score(bh.lm("mpg ~ wt", cars[:20]), cars[20:]).tidy()["rmse"][0], 3)
    3.449
    """
    models = [as_fit(fit, "score()") for fit in flattened([fits]) or [None]]
    require_choice("scale", scale, ("model", "response"))
    if (x is None) != (y is None) or (x is None) == (test is None):
        raise BetahatError("score() takes test data, or else both x= and y=.")
    tests = [_of_table(f, test, scale) if x is None else _of_arrays(f, x, y) for f in models]
    observed, weights, notes = _common_response(models, tests), tests[0].weights, []
    if weights is not None and len({fit.design.weights for fit in models}) == 1:
        notes.append(f"The means are weighted by {models[0].design.weights}.")
    else:
        weights = np.ones(len(observed))
        notes += ["The test rows count equally."] if any(f.design.weights for f in models) else []

    errors = observed - np.array([each.predicted for each in tests])
    used = ~np.isnan(errors).any(axis=0) & (weights > 0)
    if not (n := int(used.sum())):
        raise BetahatError("No test row has a response and a prediction from every model.")
    if n < len(used):
        notes.append(
            f"{len(used) - n:,} of {count(len(used), 'test row')} left out, for every model: a "
            "value is missing, a weight is zero, or a model does not determine the row."
        )
    errors, observed, weights = errors[:, used], observed[used], weights[used]
    mse, mae = np.average([errors**2, abs(errors)], axis=2, weights=weights)
    moved = observed - observed[0]  # a constant response comes out as exact zeros
    variance = np.average((moved - np.average(moved, weights=weights)) ** 2, weights=weights)
    table = {"rmse": mse**0.5, "mae": mae, "r_squared": 1 - mse / (variance or np.nan)}
    table = model_columns(models) | table | {"nobs": [n] * len(models)}
    return Result(f"Errors in predicting {_response(models[0], scale)}", frame(table), notes)


def _response(fit: Fit, scale: Scale) -> str:
    return str(fit.design.response) if scale == "model" else response_scale(fit.design).inner.label


def _of_table(fit: Fit, test: Any, scale: Scale) -> _Test:
    design, response = fit.design, str(fit.design.response)
    table = new_table(design, test)
    weighted = [w for w in [design.weights] if w and Names(table.names).has_all([w])]
    needed = [*design.nodes[response].names(), *weighted]
    if design.from_arrays and not Names(table.names).has_all(needed):
        raise BetahatError("This is a fit of arrays, so give the test data as x= and y=.")
    source = new_rows(design, test, needed).collected()
    if not source.height:
        raise BetahatError("The test data has no rows.")
    predicted = fit.predict(source, scale=scale)["fit"].to_numpy()
    columns = {name: as_kind(source.columns[name], design.kinds[name], name) for name in needed}
    if scale == "response":
        observed = np.asarray(columns[needed[0]])
    else:
        with np.errstate(all="ignore"):
            observed = variable_value(design, response, columns, source.height)
    weights = np.asarray(columns[weighted[0]]) if weighted else None
    if weights is not None and (wrong := (weights < 0) | np.isinf(weights)).any():
        place = row_name(int(wrong.argmax()))
        raise BetahatError(f"The weight '{design.weights}' is negative or infinite in {place}.")
    return _Test(observed, predicted, weights)


def _of_arrays(fit: Fit, x: Any, y: Any) -> _Test:
    if not fit.design.from_arrays:
        raise BetahatError("This is a fit of a formula, so give the test data as one table.")
    observed = np.asarray(as_kind(as_column(aligned(y, index_of(x), "y"), "y"), NUMBER, "y"))
    predicted = fit.predict(x)["fit"].to_numpy()
    common_height({"x": predicted, "y": observed})
    return _Test(observed, predicted)


def _common_response(models: Sequence[Fit], tests: Sequence[_Test]) -> Array:
    observed = tests[0].observed
    for fit, each in zip(models, tests):
        if np.array_equal(each.observed, observed, equal_nan=True):
            continue
        if fit.design.response == models[0].design.response:
            raise BetahatError(
                f"The test data gives {fit.design.response} other values for '{fit.formula}' than "
                f"for '{models[0].formula}'. Collect it first, if it is a query; and score on "
                "scale='response', if the response is scaled."
            )
        raise BetahatError(
            f"'{models[0].formula}' and '{fit.formula}' have different responses. If they are "
            "transformations of one column, give scale='response'."
        )
    if np.isinf(observed).any():
        place = row_name(int(np.isinf(observed).argmax()))
        raise BetahatError(f"{models[0].design.response} is infinite in {place}.")
    return observed
