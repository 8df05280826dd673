"""The lasso and the elastic net by their optimality conditions, and ridge in closed form."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy import sparse

import betahat as bh

from .agreement import EPSILON, About, agree, require
from .cases import generated
from .questions import new_rows
from .tables import pick
from .twin.least_squares import length
from .twin.variables import plain


@dataclass
class Problem:
    """The manual's objective. `z` and `target` are standardised, times the weights' roots."""

    x: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    intercept: bool
    alpha: float
    factors: np.ndarray
    standardize: bool = True

    def __post_init__(self):
        both, w = np.column_stack([self.x, self.y]), self.weights / self.weights.sum()
        means, self.root = w @ (both - both[0]), np.sqrt(w)  # from the first row, to keep digits
        deviations, sizes = np.sqrt(w @ (both - both[0] - means) ** 2), np.sqrt(w @ both**2)
        require(deviations[-1] and not ((deviations > 0) & (deviations < 1e-11 * sizes)).any())
        self.live = deviations[:-1] > 0
        require(self.factors[self.live].any())
        self.first, self.means = both[0] * self.intercept, means * self.intercept
        self.scale = deviations[:-1][self.live] ** self.standardize
        centred = (both - self.first - self.means) * self.root[:, None]
        self.z, self.target = centred[:, :-1][:, self.live] / self.scale, centred[:, -1]
        self.v, self.unit = self.factors[self.live] / self.factors.mean(), length(self.target)
        self.free = (self.z / length(self.z))[:, self.v == 0]
        require(not self.free.size or np.linalg.cond(self.free) < 1e4)

    def on(self, rows):
        return replace(self, x=self.x[rows], y=self.y[rows], weights=self.weights[rows])

    def predict(self, x, slopes):
        return (x - self.first[:-1] - self.means[:-1]) @ slopes + self.means[-1] + self.first[-1]

    def largest_lambda(self):
        rest = self.target - self.free @ np.linalg.lstsq(self.free, self.target)[0]
        pulls = abs(rest @ self.z)[self.v > 0]
        require((pulls > 1e-4 * self.unit * length(self.z)[self.v > 0]).any())
        return np.max(pulls / self.v[self.v > 0]) / max(self.alpha, 0.001)

    def assert_optimal(self, slopes, lam):
        """The gradient of the loss balances the penalty's, to 1e-9 and what rounding adds."""
        assert not slopes[~self.live].any()
        b, sizes = slopes[self.live] * self.scale, length(self.z)
        pull = (self.target - self.z @ b) @ self.z - lam * self.v * (1 - self.alpha) * b / self.unit
        bound = lam * self.v * self.alpha
        nearest = np.where(b == 0, np.clip(pull, -bound, bound), bound * np.sign(b))
        scale = sizes * (self.unit + 1e-3 * abs(b) @ sizes)
        agree({"gradient": pull}, 1e-9, gradient=About(nearest, scale))

    def ridge(self, lam):
        """The slopes, each row's leverage, and the condition number of the cross-products."""
        stacked = np.vstack([self.z, np.diag(np.sqrt(lam * self.v / self.unit))])
        (q, r), slopes = np.linalg.qr(stacked), np.zeros(len(self.live))
        q = q[: len(self.z)]
        slopes[self.live] = np.linalg.solve(r, self.target @ q) / self.scale
        hat = np.sum(q**2, axis=1) + self.root**2 * self.intercept
        return slopes, hat, np.linalg.cond(r / length(r)) ** 2


def problem_of(case, alpha):
    """The twin's problem, and the options that ask the product for the same."""
    design, first, rng = case.design, int(case.formula.intercept), case.rng
    x, y = design.x[:, first:], design.used["y"] - design.offset(design.used)
    factors = pick(rng, np.ones(x.shape[1]), rng.choice([0, 0.5, 1, 1, 1, 3], x.shape[1]))
    require(factors.any() and len(y) > 5)
    options = {"alpha": alpha, "standardize": rng.random() < 0.8}
    problem = Problem(x, y, design.weights, bool(first), factors=factors, **options)
    return problem, case.options | options | {"penalty_factor": factors}


def slopes_at(fit, problem, lam):
    return fit.tidy(at=lam)["estimate"].to_numpy()[int(problem.intercept) :]


def assert_path(fit, problem, rng):
    """At both ends of the grid, on it and off it."""
    agree({"first": fit.lambdas[:1]}, 1e-8, first=problem.largest_lambda())
    for lam in fit.lambdas[0], fit.lambdas[-1], (inside := rng.choice(fit.lambdas)), 0.97 * inside:
        problem.assert_optimal(slopes_at(fit, problem, lam), lam)


@pytest.mark.parametrize("alpha", [1, 0.4, 0])
@generated(0.05, errors="classical")
def test_the_path_is_optimal_and_predicts(case, alpha):
    problem, options = problem_of(case, alpha)
    problem.largest_lambda()
    fit = bh.elastic_net(case.formula.text, case.table, folds=None, **options)
    assert fit.tidy(at=fit.lambdas[0])["term"].to_list() == case.design.names
    assert_path(fit, problem, case.rng)

    lam, new = case.rng.choice(fit.lambdas), new_rows(case)
    slopes, columns = slopes_at(fit, problem, lam), plain(new)
    x = case.design.matrix(columns)[:, int(problem.intercept) :]
    want = problem.predict(x, slopes) + case.design.offset(columns)
    scale = problem.unit + 1e-5 * np.nan_to_num(abs(x)) @ abs(slopes)
    agree(fit.predict(new, at=lam), 1e-9, fit=About(want, scale))


@generated(0.05, errors="classical")
def test_ridge_and_leaving_one_out(case):
    problem, options = problem_of(case, 0)
    lam = problem.unit * 10 ** case.rng.uniform(-6, 2)
    slopes, hat, condition = problem.ridge(lam)
    require((tolerance := 1e-9 + 100 * EPSILON * condition) < 1e-4 and hat.max() < 1 - 1e-4)
    fit = bh.elastic_net(case.formula.text, case.table, lambdas=lam, folds="loo", **options)
    units = length(problem.z) * problem.scale
    got, want = (each[problem.live] * units for each in (slopes_at(fit, problem, lam), slopes))
    agree({"slopes": got}, tolerance, slopes=About(want, length(want) + 1e-3 * problem.unit))
    missed = (problem.y - problem.predict(problem.x, slopes)) / (1 - hat)
    error = np.average(missed**2, weights=problem.weights)
    scale = (error + np.sqrt(error) * problem.unit) / (1 - hat.max())
    agree(fit.cv, tolerance, mean_error=About(error, scale))


@pytest.mark.parametrize("alpha", [1, 0.4, 0])
@generated(0.02, errors="classical")
def test_cross_validation(case, alpha):
    """Each fold is fitted alone, from the twin's matrix, and proved optimal."""
    problem, options = problem_of(case, alpha)
    ids = case.rng.permutation(case.table.height) % 3
    grid, used = (
        problem.largest_lambda() * max(alpha, 0.001) * np.array([1, 0.1, 0.01]),
        ids[case.design.rows],
    )
    errors, weights = [], [problem.weights[used == fold].sum() for fold in range(3)]
    require(min(np.bincount(used, minlength=3)) > 2)
    for fold in range(3):
        train, out = problem.on(used != fold), used == fold
        # Otherwise many solutions are equally good, and they predict differently.
        require(np.linalg.cond(train.z / length(train.z)) < 1e3 and len(train.z) > len(train.v))
        arrays = {
            "x": train.x,
            "y": train.y,
            "weights": train.weights,
            "intercept": train.intercept,
        }
        alone = bh.elastic_net(**options | arrays, lambdas=grid, folds=None)
        errors.append([])
        for lam in grid:
            train.assert_optimal(slopes := slopes_at(alone, train, lam), lam)
            missed = problem.y[out] - train.predict(problem.x[out], slopes)
            errors[-1].append(np.average(missed**2, weights=problem.weights[out]))
    mean = np.average(errors, axis=0, weights=weights)
    spread = np.sqrt(np.average((errors - mean) ** 2, axis=0, weights=weights) / 2)
    fit = bh.elastic_net(case.formula.text, case.table, lambdas=grid, folds=ids, **options)
    scale = mean + problem.unit**2
    agree(fit.cv, 1e-7, mean_error=About(mean, scale), std_error=About(spread, scale))


# Rows and columns: columns enter 32 at a time; they count as many above 50 and above 5,000; and
# a sparse matrix stays sparse above a million cells.
SHAPES = [(60, 32), (60, 33), (30, 50), (30, 51), (40, 5000), (40, 5001), (2000, 500), (2001, 500)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.share(0.002)
def test_arrays_of_each_shape(case, shape):
    rng = np.random.default_rng(case)
    x = rng.normal(size=shape) + rng.normal(size=(shape[0], 1))
    x[:, 1], x[:, 2] = x[:, 0], 3
    x *= rng.random(shape) < (0.05 if shape[1] == 500 else 1)
    y = x[:, :20] @ rng.normal(size=20) + rng.normal(size=shape[0])
    alpha, weights = pick(rng, 1, 1, 0.4, 0), np.exp(rng.normal(size=shape[0]))
    given = sparse.csr_array(x) if shape[1] == 500 else x
    fit = bh.elastic_net(x=given, y=y, weights=weights, alpha=alpha, folds=None)
    assert_path(fit, Problem(x, y, weights, True, alpha, np.ones(shape[1])), rng)
