"""`lm` under every covariance, and every question about its fit."""

import numpy as np
import pytest

import betahat as bh

from . import questions
from .agreement import About, agree, require
from .cases import draw, generated
from .twin.least_squares import length


@generated(1)
def test_the_fit(case):
    require(case.covariance)
    fit = case.fit()
    questions.tidy(case, fit)
    questions.glance(case, fit)


@pytest.mark.parametrize("question", questions.QUESTIONS[2:])
@generated(0.06)
def test_a_question(case, question):
    require(case.covariance)
    question(case, case.fit())


@generated(0.1)
def test_the_model_matrix(case):
    require("weights" not in case.options and not case.clusters)
    got, x = bh.model_matrix(case.formula.text, case.table), case.design.x
    assert got.columns == case.design.names
    agree({"x": got.to_numpy()}, 1e-11, x=About(x, abs(x).max(axis=0)))


@generated(0.1, noisy=False)
def test_a_perfect_fit_has_its_estimates_and_no_tests(case):
    twin = case.twin
    require(twin.condition < 1e6 and length(twin.weighted_resid) < 1e-15 * twin.size[-1])
    require(all(len(set(case.design.used[name])) > 1 for name in case.clusters))
    got, rows = case.fit().tidy(), twin.coefficients
    scale = np.nan_to_num(length(twin.contrasts(rows), 1)) * (twin.parts + twin.size[-1])
    agree(got, 1e-11, estimate=About(twin.estimates(rows), scale))
    assert got["p_value"].null_count() == got.height


@pytest.mark.parametrize("seed", [(2587745567, 4347, 0), (4114712909, 6007, 0)])
def test_a_direction_nearly_within_one_cluster_hides_no_error(seed):
    case = draw(seed)
    questions.tidy(case, case.fit())
