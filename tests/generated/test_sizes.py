"""Sizes on both sides of the thresholds in the code, which random sizes would seldom meet."""

from contextlib import suppress
from dataclasses import replace

import polars as pl
import pytest

from . import questions
from .agreement import Unsuitable, require
from .cases import COVARIANCES, generated
from .formulas import additive


# Shapiro-Wilk changes at 6 and 12 rows, Durbin-Watson at 100, and both above 5,000.
@pytest.mark.parametrize("rows", [5, 6, 11, 12, 99, 100, 5000, 5001])
@generated(0.004, errors="classical")
def test_check(case, rows):
    require(case.covariance)
    questions.check(case, case.fit())


# A chunk has 2^19 cells, but at least 6,000 rows.
@pytest.mark.parametrize("rows", [6000, 6001, 40_000])
@generated(0.002)
def test_every_question(case, rows):
    require(2**19 < rows * len(case.design.names) < 2**20 and case.covariance)
    fit = case.fit()
    for question in questions.QUESTIONS:
        with suppress(Unsuitable):
            question(case, fit)


@pytest.mark.parametrize("errors", COVARIANCES)
@generated(
    0.002,
    rows=36_000,
    formula=additive("poly(p, 3)", "a", "b", "c", "of_a", "ns(z, df = 3)", "o", "f1"),
)
def test_each_covariance_in_several_chunks(case, errors):
    require(len(case.design.names) > 15 and case.covariance)
    questions.tidy(case, case.fit())


# Constants and levels are learned from 2^17 rows at a time.
@pytest.mark.parametrize("rows", [2**17, 2**17 + 1])
@generated(
    0.002,
    errors="classical",
    formula=additive("poly(p, 3)", "ns(z, df = 3)", "scale(x)", "factor(k)", "m"),
)
def test_constants_and_levels(case, rows):
    require(case.covariance)
    questions.tidy(case, case.fit())


# Clusters' summaries are compressed once they hold 200,000 rows, or under CR2 2^20 cells.
@pytest.mark.parametrize("vcov, cluster", [("CR2", "g"), ("CR1", "o")])  # o has no two alike
@generated(0.002, rows=270_000, formula=additive("z", "p"), weighted=0)
def test_many_clusters(case, vcov, cluster):
    labels = pl.int_range(pl.len()) % 3000
    table, options = case.table.with_columns(g=labels), {"vcov": vcov, "cluster": cluster}
    case = replace(case, table=table, options=options)
    questions.tidy(case, case.fit())
