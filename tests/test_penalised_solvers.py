"""Every solver's answers satisfy the optimality conditions, as checked on the rows themselves."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import betahat as bh
from betahat.models.penalised import elastic_net as penalised
from betahat.numerics.penalised import active_set, descent, early_stop, lasso, ridge, tuning
from betahat.numerics.penalised.training import Undetermined


def worst_breach(fit, x, y, weights, factors, standardize, intercept):
    """Of the KKT conditions at any lambda, on unit-length columns and response."""
    w = weights / weights.sum()
    centred = x - x[0] - w @ (x - x[0])
    sd = np.sqrt(w @ centred**2)
    x, y = (centred, y - w @ y) if intercept else (x, y)
    b = np.array([fit.tidy(at=lam)["estimate"][int(intercept) :] for lam in fit.lambdas[::-7]])
    assert not b[:, sd == 0].any()
    lengths, y_scale, scale = np.sqrt(w @ x**2), np.sqrt(w @ y**2), sd if standardize else 1
    penalty = fit.lambdas[::-7, None] * factors / factors.mean() * scale
    pull = (y - b @ x.T) * w @ x - penalty * (1 - fit.alpha) * scale * b / y_scale
    bound = penalty * fit.alpha
    breach = np.where(b == 0, abs(pull) - bound, abs(pull - bound * np.sign(b)))
    size = y_scale + abs(b) @ lengths
    return (breach[:, sd > 0] / lengths[sd > 0] / size[:, None]).max()


FLAWS = ["correlated", "binary", "repeated", "sum", "constant", "scaled", "weighted", "factors"]


@pytest.mark.parametrize("route", ["dense", "sparse"])
@given(
    seed=st.integers(0, 2**32),
    rows=st.sampled_from([8, 25, 70]),
    columns=st.sampled_from([3, 12, 60, 150]),
    alpha=st.sampled_from([1, 0.5, 0.02, 0]),
    flaws=st.sets(st.sampled_from(FLAWS)),
    standardize=st.booleans(),
    intercept=st.booleans(),
    lambdas=st.sampled_from([None, None, [1e-4]]),
)
def test_optimality(route, seed, rows, columns, alpha, flaws, standardize, intercept, lambdas):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns)) + 20 * ("correlated" in flaws) * rng.normal(size=(rows, 1))
    if "binary" in flaws:
        x[:, 1:] = rng.random((rows, columns - 1)) < 0.2
    if "repeated" in flaws:
        x[:, columns // 2 + 1 :] = -x[:, : (columns - 1) // 2]
    if "sum" in flaws:
        x[:, 2] = x[:, 0] + x[:, 1]
    y = x[:, :3].sum(axis=1) + rng.normal(size=rows)
    if "constant" in flaws:
        x[:, 1] = 0.1
    if "scaled" in flaws:
        x *= 10.0 ** rng.integers(-8, 9, columns) if standardize else rng.lognormal(0, 3, columns)
    weights = rng.exponential(size=rows) if "weighted" in flaws else np.ones(rows)
    factors = np.r_[0, rng.uniform(0.2, 5, columns - 1)] if "factors" in flaws else np.ones(columns)
    options = {"standardize": standardize, "intercept": intercept, "weights": weights}
    try:
        with patch.object(penalised, "SMALL_SPARSE", 0):
            fit = bh.elastic_net(
                x=x if route == "dense" else sparse.csr_array(x),
                y=y,
                alpha=alpha,
                folds=None,
                lambdas=lambdas,
                penalty_factor=factors,
                **options,
            )
    except Undetermined:
        # In these units the ridge term can be too small to share among dependent columns.
        assert lambdas and alpha < 1 and not (standardize and intercept)
        return
    assert worst_breach(fit, x, y, factors=factors, **options) < 1e-9


def wide(rows=40, columns=300):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.3)
    return x, x[:, :4].sum(axis=1) + rng.normal(size=rows) + 1


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("alpha", "intercept"), [(1, True), (0.3, False), (0, True)])
def test_descent_finds_the_exact_answer(monkeypatch, form, alpha, intercept):
    x, y = wide()
    options = {"y": y, "alpha": alpha, "intercept": intercept, "folds": 2}
    options |= {"weights": np.linspace(1, 2, 40), "penalty_factor": {"x2": 0, "x3": 2}}
    exact = bh.elastic_net(x=x, **options)
    monkeypatch.setattr(penalised, "SMALL_SPARSE", 0)
    monkeypatch.setattr(lasso, "ROOM", 20)
    monkeypatch.setattr(ridge, "LARGEST", 0)
    fit = bh.elastic_net(x=form(x), **options)
    np.testing.assert_allclose(fit.cv["mean_error"], exact.cv["mean_error"], rtol=1e-5)
    np.testing.assert_allclose(fit.path["estimate"], exact.path["estimate"], atol=1e-7)


def test_descent_is_quick_on_columns_with_a_common_factor(monkeypatch):
    monkeypatch.setattr(lasso, "ROOM", 0)
    monkeypatch.setattr(descent, "MOST_SWEEPS", 3000)
    rng = np.random.default_rng(0)
    x = 0.1 * rng.normal(size=(40, 600)) + rng.normal(size=(40, 1))
    y = x[:, 0] + rng.normal(size=40)
    fit = bh.elastic_net(x=x, y=y, alpha=0.01, folds=None, lambdas=0.3)
    assert worst_breach(fit, x, y, np.ones(40), np.ones(600), True, True) < 1e-9


@pytest.mark.parametrize("room", [5000, 0])
def test_failing_to_converge_is_an_error(monkeypatch, room):
    monkeypatch.setattr(lasso, "ROOM", room)
    monkeypatch.setattr(active_set, "MOST_ROUNDS", 1)
    monkeypatch.setattr(descent, "MOST_SWEEPS", 2)
    x, y = wide()
    with pytest.raises(bh.BetahatError, match="cannot be computed accurately at lambda"):
        bh.lasso(x=x, y=y, lambdas=[0.01])


def word_counts(rows, columns, length):
    """Most words are in one document or none, so most columns are copies of others."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, columns + 1)
    places = (
        np.repeat(np.arange(rows), length),
        rng.choice(columns, rows * length, p=shares / shares.sum()),
    )
    x = sparse.csr_array((np.ones(rows * length), places), (rows, columns))
    return x, x[:, 5:15].sum(axis=1) + rng.normal(size=rows)


@pytest.mark.parametrize("alpha", [1, 0.5])
def test_word_counts_are_solved_exactly(alpha):
    x, y = word_counts(250, 5000, 30)
    fit = bh.elastic_net(x=x, y=y, alpha=alpha, folds=None)
    assert np.count_nonzero(fit.solved.slopes[-1]) > 200
    assert worst_breach(fit, x.toarray(), y, np.ones(250), np.ones(5000), True, True) < 1e-11


def test_a_wide_sparse_lasso_converges():
    rng = np.random.default_rng(0)
    rng.normal(size=123_251)
    x = sparse.random_array((100, 200_001), density=1e-3, rng=rng).tocsc()[:, :200_000]
    x, y = x[:, np.diff(x.indptr) > 0], rng.normal(size=100)
    fit = bh.lasso(x=x, y=y)
    assert worst_breach(fit, x.toarray(), y, np.ones(100), np.ones(x.shape[1]), True, True) < 1e-11


def tall_sparse(seed, hidden=0.0):
    """`hidden` is the effect of a small difference between the first two columns."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(3000, 1000)) * (rng.random((3000, 1000)) < 0.02)
    difference = rng.normal(size=3000) * (x[:, 0] != 0)
    if hidden:
        x[:, 1] = x[:, 0] + 0.02 * difference
    return sparse.csr_array(x), x[:, 2:22].sum(axis=1) + hidden * difference + rng.normal(size=3000)


@pytest.mark.parametrize(
    ("seed", "alpha", "weighted"), [(0, 1, False), (1, 0.5, False), (2, 1, True)]
)
def test_stopping_early_changes_no_result(monkeypatch, seed, alpha, weighted):
    x, y = tall_sparse(seed)
    weights = np.linspace(1, 2, 3000) if weighted else None
    options = {"x": x, "y": y, "alpha": alpha, "folds": 5, "weights": weights}
    full = bh.elastic_net(**options)
    monkeypatch.setattr(early_stop, "MANY", 100)
    fit = bh.elastic_net(**options)
    assert len(fit.lambdas) < len(full.lambdas) - 20
    assert "The path stops" in fit.notes[0] and not full.notes
    assert (fit.lambda_min, fit.lambda_1se) == (full.lambda_min, full.lambda_1se)
    np.testing.assert_allclose(fit.cv, full.cv.head(len(fit.lambdas)), rtol=1e-9)
    assert fit.coef == pytest.approx(full.coef, rel=1e-9)
    assert len(bh.elastic_net(**options | {"folds": None}).lambdas) == len(full.lambdas)


def test_a_path_whose_error_falls_again_is_not_stopped(monkeypatch):
    monkeypatch.setattr(early_stop, "MANY", 100)
    x, y = tall_sparse(0, hidden=7)
    fit = bh.lasso(x=x, y=y, folds=5)
    errors = fit.cv["mean_error"].to_numpy()
    assert errors[25:55].max() > 1.15 * errors[:25].min() > 1.15 * errors[55:].min()
    assert fit.coef["x2"] > 200


def test_the_folds_can_overrule_an_early_stop(monkeypatch):
    x, y = tall_sparse(0)
    full = bh.lasso(x=x, y=y, folds=2)

    def too_soon(self, columns, coef):
        self.reached = len(columns) >= 5
        return self.reached

    monkeypatch.setattr(early_stop.EarlyStop, "after", too_soon)
    fit = bh.lasso(x=x, y=y, folds=2)
    assert fit.cv.equals(full.cv) and not fit.notes


def test_fits_in_several_threads_at_once():
    x, y = wide()
    inputs = [(x, y), (x[:, :10], y), word_counts(100, 11_000, 20)] * 2
    expected = [bh.lasso(x=x, y=y, folds=3) for x, y in inputs[:3]] * 2
    with ThreadPoolExecutor(6) as pool:
        fits = list(pool.map(lambda given: bh.lasso(x=given[0], y=given[1], folds=3), inputs))
        shared = list(pool.map(fits[0].tidy, [0.123] * 6))
    for fit, alone in zip(fits, expected):
        assert fit.cv.equals(alone.cv) and fit.coef == alone.coef
    assert all(table.equals(expected[0].tidy(0.123)) for table in shared)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_stops_every_fold(monkeypatch):
    calls = []

    def advance(amount):
        if threading.current_thread() is not threading.main_thread():
            calls.append(threading.current_thread())
            first = calls[0] is threading.current_thread() and calls.count(calls[0]) == 1
            time.sleep(0.05)
            if first:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    monkeypatch.setattr(tuning, "progress", lambda *_: nullcontext(advance))
    x, y = wide()
    with pytest.raises(KeyboardInterrupt):
        bh.lasso(x=x, y=y)
    for thread in set(calls):
        thread.join()
    assert len(calls) < 40  # ten folds would make over a hundred


def test_the_lasso_works_where_no_cache_folder_is_writable(tmp_path):
    # A file in a folder's place stops even the superuser.
    package = Path(bh.__file__).parent
    shutil.copytree(package, tmp_path / "betahat", ignore=shutil.ignore_patterns("__pycache__"))
    for source in tmp_path.rglob("__init__.py"):
        source.with_name("__pycache__").touch()
    (tmp_path / "home").touch()
    blocked = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(tmp_path / "home"))
    code = (
        "import numpy as np, betahat as bh; x = np.random.default_rng(0).normal(size=(400, 300));"
    )
    code += "print(bh.lasso(x=x, y=x[:, 0]).coef['x1'], bh.__file__)"
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=os.environ | blocked, text=True
    )
    slope, source = printed.split(maxsplit=1)
    assert float(slope) == pytest.approx(1, abs=1e-4) and source.startswith(str(tmp_path))
    assert not list(tmp_path.rglob("*.nbi"))
