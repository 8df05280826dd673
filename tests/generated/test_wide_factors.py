"""Factors of many levels, which the fits keep as codes, against the dense twins."""

from dataclasses import replace

import pytest

from . import questions
from .agreement import require
from .cases import generated
from .formulas import Formula

_TERMS = [("z",), ("m",), ("s",), ("p",), ("m", "p")]
WIDE = Formula.of(["z", "m", "s", "p", "m:p"], _TERMS, True, ())


@pytest.mark.parametrize("cluster", ["g", "m", "a"])  # crossed with m and s, m itself, and over s
@generated(0.02, rows=600, formula=WIDE, errors="CR2", weighted=0.5)
def test_cr2(case, cluster):
    case = replace(case, options=case.options | {"cluster": cluster})
    require(case.covariance)
    questions.tidy(case, case.fit())
