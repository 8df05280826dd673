"""`check`'s remedies can be applied, and `explain` says nothing raw, whatever the model."""

import re

import numpy as np

import betahat as bh

from .agreement import require
from .cases import generated
from .twin import diagnostics


@generated(0.15)
def test_each_remedy_can_be_applied(case):
    require(case.covariance)
    fit = case.fit()
    for found in bh.check(fit).checks:
        assert found.verdict == "ok" or not found.decided.p_value >= 0.01
        for remedy in found.remedies:
            options = {k: v for k, v in (case.options | remedy.options).items() if v is not None}
            refit = getattr(bh, remedy.method or "lm")
            again = refit(remedy.formula or fit.formula, case.table, **options)
            if remedy.action == "exclude_rows":
                gone = set(fit.augment()["row"]) - set(again.augment()["row"])
                assert gone and gone <= {row.place for row in found.rows}


@generated(0.1, errors="classical")
def test_the_row_that_moves_a_coefficient_most_is_named(case):
    require(case.twin.df > 2 and case.twin.hat.max() < 0.999)
    shifts = np.max([abs(each.value) for each in diagnostics.dfbetas(case.twin)], axis=0)
    require(shifts.max() > 1.01 and np.count_nonzero(shifts > 0.99) <= 5)
    named = {row.place for row in bh.check(case.fit()).checks[-1].rows}
    assert set(np.asarray(case.design.rows)[shifts > 1.01]) <= named


@generated(0.1)
def test_any_fit_is_explained_in_words(case, tmp_path):
    require(case.covariance)
    explain_in_words(case, tmp_path)


@generated(0.03, noisy=False, errors="classical")
def test_a_perfect_fit_is_explained_in_words(case, tmp_path):
    require(case.twin)
    explain_in_words(case, tmp_path)


def explain_in_words(case, tmp_path):
    fit = case.fit()
    bh.save(fit, tmp_path / "m.json")
    for said in map(bh.explain, (fit, bh.load(tmp_path / "m.json"))):
        assert said.about("conclusion")
        assert not re.search(r"`|\bI\(|\b(nan|inf|None)\b|  |\.\.| \.", " ".join(said.sentences))
