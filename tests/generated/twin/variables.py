"""What each variable of a formula means, written out by hand.

A function takes `t`, the columns to evaluate, and `seen`, those that constants are learned from.
Numbers may be complex, which is how slopes are taken. A factor is an array of objects.
"""

import re

import numpy as np
import polars as pl
from scipy.interpolate import BSpline


def plain(table):
    """A table as arrays: doubles with NaN, or objects with None. Dates become days."""
    columns = {}
    for column in table:
        if column.dtype == pl.Datetime:
            columns[column.name] = column.dt.epoch("us").to_numpy() / 86_400e6
        elif column.dtype.is_numeric() or column.dtype == pl.Date:
            columns[column.name] = column.to_physical().to_numpy().astype(float)
        else:
            columns[column.name] = np.array(column.to_list(), object)
    return columns


def columns_of(label):
    """The table's columns that a variable uses."""
    return re.findall(r"(?<![\w%])[a-z]\w*(?![\w(]| = )", label)


def _present(x):
    return x[~np.isnan(x)]


def _scale(x, seen):
    return (x - _present(seen).mean()) / _present(seen).std(ddof=1)


def _poly(x, seen, degree):
    r = np.linalg.qr(np.vander(_scale(_present(seen), seen), degree + 1, True), mode="r")
    r *= np.sign(r.diagonal())[:, None]
    return (np.vander(_scale(x, seen), degree + 1, True) @ np.linalg.inv(r))[:, 1:]


def _ns(x, seen, df):
    """Cubic B-splines, less the first, with no curvature at the ends and straight beyond them."""
    low, *inner, high = np.quantile(_present(seen), np.linspace(0, 1, df + 1))
    splines = BSpline([low] * 4 + inner + [high] * 4, np.eye(df + 3)[:, 1:], 3)
    natural = np.linalg.qr(splines([low, high], 2).T, mode="complete")[0][:, 2:]
    inside = np.clip(x.real, low, high)
    return (splines(inside) + (x - inside)[:, None] * splines(inside, 1)) @ natural


def _factor(values, source):
    """`values` as a factor, which is missing where the numbers in `source` are."""
    return np.where(np.isnan(source), None, values.astype(object))


def _log(x):
    return np.log(np.where(x.real > 0, x, np.nan))


COMPUTED = {
    "log(p)": lambda t, seen: _log(t["p"]),
    "log(o)": lambda t, seen: _log(t["o"]),  # undefined in half the rows
    "sqrt(p)": lambda t, seen: np.sqrt(t["p"]),
    "I(x^2)": lambda t, seen: t["x"] ** 2,
    "I(i^2)": lambda t, seen: t["i"] ** 2,
    "I(z/p)": lambda t, seen: t["z"] / t["p"],
    "I(x - z)": lambda t, seen: t["x"] - t["z"],
    "scale(x)": lambda t, seen: _scale(t["x"], seen["x"]),
    "scale(log(p))": lambda t, seen: _scale(_log(t["p"]), _log(seen["p"])),
    "poly(z, 2)": lambda t, seen: _poly(t["z"], seen["z"], 2),
    "poly(p, 3)": lambda t, seen: _poly(t["p"], seen["p"], 3),
    "poly(p, 4, raw = TRUE)": lambda t, seen: np.vander(t["p"], 5, True)[:, 1:],
    "ns(z, df = 3)": lambda t, seen: _ns(t["z"], seen["z"], 3),
    "ns(o, df = 2)": lambda t, seen: _ns(t["o"], seen["o"], 2),
    "ifelse(p > 1, z, 0)": lambda t, seen: np.where(t["p"].real > 1, t["z"], 0) + 0 * t["p"],
    "I(p > 1)": lambda t, seen: _factor(t["p"].real > 1, t["p"]),
    "I(k %in% c(0, 7))": lambda t, seen: np.isin(t["k"].real, [0, 7]).astype(object),
    "factor(k)": lambda t, seen: _factor(np.nan_to_num(t["k"].real).astype(int), t["k"]),
    "offset(o)": lambda t, seen: t["o"],
    "offset(log(p))": lambda t, seen: _log(t["p"]),
}


def evaluate(label, t, seen):
    with np.errstate(invalid="ignore"):
        return COMPUTED[label](t, seen) if label in COMPUTED else t[label]


def is_missing(values):
    if values.dtype == object:
        return np.equal(values, None)
    return np.isnan(values).reshape(len(values), -1).any(axis=1)
