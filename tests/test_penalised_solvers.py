"""Every solver's answers satisfy the optimality conditions, as checked on the rows themselves."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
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
from betahat.numerics.penalised import active_set, descent, lasso, ridge, tuning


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
    def going_nowhere(gram, cross, l1, l2, lambdas, accuracy, state, out):
        state.counts[active_set.STEPS] += 1000
        return 0

    monkeypatch.setattr(lasso, "ROOM", room)
    monkeypatch.setattr(active_set, "solve", going_nowhere)
    monkeypatch.setattr(descent, "MOST_SWEEPS", 2)
    x, y = wide()
    with pytest.raises(bh.BetahatError, match="did not converge at lambda"):
        bh.lasso(x=x, y=y, lambdas=[0.01])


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
