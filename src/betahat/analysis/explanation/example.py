"""One prediction, for a row in the middle of the data."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from betahat.analysis.diagnostics.row_sample import RowSample
from betahat.analysis.explanation.inputs import Inputs
from betahat.analysis.explanation.response import Response
from betahat.analysis.explanation.sentences import Sentence, Tag
from betahat.analysis.wording.names import absorbed_names
from betahat.errors import BetahatError, listing
from betahat.models.prediction import Interval

_MOST_LISTED = 8


def example(inputs: Inputs, y: Response) -> Iterator[Sentence]:
    """A real row, as medians need not go together; a saved model has only its ranges."""
    fit, sample, names = inputs.fit, inputs.sample, inputs.design.predictors
    if not names or (sample is None and len(names) > _MOST_LISTED):
        return
    row: dict[str, Any]
    if sample is None:
        start, row = "a row", {name: inputs.typical(name)[0] for name in names}
    else:
        j = _most_typical(sample)
        start, row = "a typical row,", {name: sample.columns[name][j] for name in names}
    if sample is not None and len(names) > _MOST_LISTED:
        (named,) = fit.require_rows("explain()").names([sample["row"][j]])
        start = f"{named.phrase}, which is typical"
    else:
        start += f" where {listing(f'{k} is {inputs.say(k, v)}' for k, v in row.items())}"

    is_single = fit.has_prediction_interval and not y.is_share
    interval: Interval | None = "prediction" if is_single else "confidence"
    if not fit.has_confidence_interval or fit.is_exact:
        interval = None
    try:
        new = inputs.grid({name: [value] for name, value in row.items()})
        found = fit.predict(new, interval=interval, level=y.level).drop("outside_range")
    except BetahatError:  # a saved model's middle values make a level that it has not seen
        return
    values = [*found.to_numpy()[0].tolist(), math.nan, math.nan][:3]
    if math.isnan(values[0]):
        return
    what = y.name if is_single else y.subject
    if y.bent:
        low, high = y.bent.limits(*np.array(values[1:])[:, None])
        values = [float(y.bent.undo(np.array(values[0]))), float(low[0]), float(high[0])]
        what = y.bent.inner.text if is_single else f"the typical value of {y.bent.inner.text}"
    else:
        values = y.value(values)
    possible = _possible(inputs, y, values)
    said = y.say_value(possible, "range for a single row" if is_single else "interval")
    model = "The model"
    if fit.absorbed:
        model = f"At the average effect of {listing(absorbed_names(fit.design))}, the model"
    text = f"Take {start}. {model} puts {what} at {said}."
    if not np.array_equal(possible, values, equal_nan=True):
        text += " That is kept within the values that are possible."
    yield Sentence(Tag.EXAMPLE, text, None, possible[0], possible[1], possible[2])


def _most_typical(sample: RowSample) -> int:
    """The row nearest to the median of each number, and to the commonest of each text."""
    distance = np.where(sample["drawn"], 0.0, np.inf)
    for x in sample.columns.values():
        if x.dtype == float:
            gaps = np.nan_to_num(abs(x - np.nanmedian(x[sample["drawn"]])), nan=np.inf)
            distance += (gaps / (np.mean(gaps[np.isfinite(gaps)]) or 1)) ** 2
        else:
            _, codes, counts = np.unique(x.astype(str), return_inverse=True, return_counts=True)
            distance += 1 - counts[codes] / counts.max()
    return int(distance.argmin())


def _possible(inputs: Inputs, y: Response, values: list[float]) -> list[float]:
    """A share stays within 0 and 100, and what is never negative in the data stays so."""
    if y.is_share:
        return np.clip(values, 0, 100).tolist()
    is_plain = inputs.design.nodes[str(inputs.design.response)].kind == "name"
    if is_plain and inputs.sample and inputs.sample["observed"].min() >= 0:
        return np.clip(values, 0, None).tolist()
    return values
