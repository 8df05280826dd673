"""When two numbers are the same, and when a case cannot tell."""

from typing import NamedTuple

import numpy as np

EPSILON = np.finfo(float).eps


class Unsuitable(Exception):
    """The case has no clear answer, or is not of the kind that a test wants. Another is drawn."""


def require(condition):
    if not condition:
        raise Unsuitable


class About(NamedTuple):
    """Values that may be off by the tolerance times (their size + `scale`).

    NaN stands for a result that must be absent. An infinite scale accepts anything.
    """

    value: np.ndarray | float
    scale: np.ndarray | float = 0.0


def chance(p, sensitivity=1.0):
    """A p-value. Its logarithm has the relative error of the statistic, so tiny ones count."""
    size = np.maximum(p, 1e-280)
    return About(p, 10 * sensitivity * np.nan_to_num(size * (1 - np.log(size)), nan=1))


def agree(table, tolerance, **expected):
    """The table's columns are those expected: lists exactly, and numbers within the tolerance."""
    for name, want in expected.items():
        if isinstance(want, list):
            assert list(table[name]) == want, f"{name}: {list(table[name])}, not {want}"
            continue
        value, scale = want if isinstance(want, About) else About(want)
        got = np.array(table[name], float)
        assert got.shape == np.shape(value) or got.shape == (1,) == np.shape([value]), name
        got, value, scale = np.broadcast_arrays(got, value, scale)
        allowed = tolerance * (abs(value) + scale)
        with np.errstate(invalid="ignore"):
            right = (abs(got - value) <= allowed) | (got == value) | np.isinf(scale)
        wrong = ~(right | (np.isnan(got) & np.isnan(value)))
        assert not wrong.any(), (
            f"{name}{np.argwhere(wrong)[0].tolist()} is {got[wrong][0]}, not {value[wrong][0]} "
            f"± {allowed[wrong][0]:.1e}; {wrong.sum()} of {wrong.size} differ"
        )
