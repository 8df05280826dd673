"""The chance that a row of data would agree as well as it does with the statistics of other rows.

A block of rows is known by its moments: each column's count, sum and sum of squares. The chances
are rough, and serve only to be compared with the limits in `totals`.
"""

from collections.abc import Sequence

import numpy as np

SUM_TOLERANCE = 1e-3  # a published total is often the sum of unrounded parts
_LARGEST_RATING = 10  # whole numbers up to this agree too often to be evidence
_TELLING = 0.1  # a statistic counts if at most this share of the data would round to it
_FINER = 0.004  # the chance that data has more decimals than the rest of its column
_MISS = 30  # how much a column that matches nothing counts against the row


def running(values: np.ndarray) -> np.ndarray:
    """The moments of the first 0, 1, 2... rows."""
    filled = np.isfinite(values)
    values, moments = np.where(filled, values, 0), np.zeros((len(values) + 1, 3, values.shape[1]))
    np.cumsum(np.stack([filled, values, values**2], axis=1), axis=0, out=moments[1:])
    return moments


def last_place(values: np.ndarray) -> np.ndarray:
    """The worth of each number's last digit: 100 for 2,500, and 0.01 for 1.25."""
    units = 10.0 ** np.arange(6, -13, -1)
    steps = values[..., None] / units
    whole = abs(steps - np.rint(steps)) < 1e-13 * abs(steps)
    return np.where(values == 0, 1, units[np.where(whole.any(-1), whole.argmax(-1), -1)])


def usual_place(values: np.ndarray) -> np.ndarray:
    """The worth of each column's last digit. Some numbers end in 0, so it is below the median."""
    units = (np.sort(last_place(column[abs(column) > 0][:50])) for column in values.T)
    return np.array([own[len(own) // 3] if len(own) else 1 for own in units])


def is_near(values: np.ndarray, blocks: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """A quick screen: whether half of each row's numbers are near their block's sums or means."""
    count, total, squares = blocks.swapaxes(0, 1)
    sums = abs(values - total) <= usual * np.sqrt(count) + SUM_TOLERANCE * abs(total)
    means = abs(values - total / count) <= np.sqrt((squares - total**2 / count) / count) / 10
    return 2 * (sums | means).sum(1) >= np.isfinite(values).sum(1).clip(1)


def chance(
    values: np.ndarray,
    blocks: np.ndarray,
    usual: np.ndarray,
    others: Sequence[np.ndarray] = (),
    is_named: bool = False,
) -> np.ndarray:
    """For each block, the chance that data would match its statistics as well as `values` do.

    `usual` is from `usual_place`. `others` are statistics that the moments do not give, such as
    the median. A row that `is_named` a total may be a little off, or as small as a rating.
    """
    count, total, squares = blocks.swapaxes(0, 1)
    mean, unit = total / count, last_place(values)
    spread = np.sqrt(np.maximum(squares - total * mean, 0) / (count - 1))
    rounding = 0.51 * np.minimum(unit, 1) + 1e-13 * abs(values)

    bulk = abs(total) / np.sqrt(squares)  # above 2, no one row is likely to reach the sum
    is_lone = np.isclose(bulk, 1)  # one number among zeros
    off, allowed = abs(values - total), rounding * np.where(bulk > 2, np.sqrt(count), 1)
    is_sum = off <= (np.maximum(allowed, SUM_TOLERANCE * abs(total)) if is_named else allowed)
    as_sum = (np.maximum(unit, off) / abs(total) / bulk**6).clip(np.where(bulk < 2, 1e-4, 0), 1)
    is_rating = (unit >= 1) & (abs(values) <= _LARGEST_RATING) & (not is_named)
    as_sum[~is_sum | is_lone | is_rating] = 1

    statistics = [total, mean, spread, spread**2, spread / np.sqrt(count), *others]
    agrees = np.any(np.broadcast_arrays(*(abs(values - s) <= rounding for s in statistics)), 0)
    share = unit / (np.sqrt(2 * np.pi) * spread) * np.where(unit < usual, _FINER, 1)
    is_telling = agrees & (share < _TELLING) & ~is_lone & (values != 0)
    # Data is often near one of these statistics, so they count for half as much as a sum.
    as_other = np.where(is_telling, np.sqrt(share.clip(1e-6)), 1)

    chances = np.where(agrees | is_sum, np.fmin(as_sum, as_other), _MISS)
    return np.where(np.isfinite(values) & (count > 1), chances, 1).prod(1)
