"""The grid of lambdas, the path along it, and its cross-validated errors."""

from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from threading import Event
from typing import Any, Literal

import numpy as np

from betahat.errors import BetahatError
from betahat.numerics import parallel
from betahat.numerics.block import Array
from betahat.numerics.parallel import one_blas_thread
from betahat.numerics.penalised import ridge
from betahat.numerics.penalised.training import Matrix, Penalty, Problem, Steps, Summaries
from betahat.progress import progress

GRID = 100
FURTHER = (25, 100, 200)  # how many values past a default grid are tried, in turn
Validation = Literal["folds", "loo"] | None


@dataclass(frozen=True)
class Path:
    """A row for each lambda. A prediction is `level + (x[columns] - origin) @ slopes`."""

    lambdas: Array
    columns: Array  # those whose slope is ever non-zero
    origin: Array
    level: Array
    slopes: Array
    r_squared: Array

    def at(self, place: int) -> "Path":
        """The path of one lambda."""
        lambdas, level, slopes, r_squared = (
            part[[place]] for part in (self.lambdas, self.level, self.slopes, self.r_squared)
        )
        return Path(lambdas, self.columns, self.origin, level, slopes, r_squared)

    @property
    def intercept(self) -> float:
        """At the first lambda."""
        return self.level[0] - self.origin @ self.slopes[0]

    def fitted(self, x: Any) -> Array:
        """At the first lambda, for a sparse x, which centring would fill."""
        return x[:, self.columns] @ self.slopes[0] + self.intercept


@dataclass(frozen=True)
class Tuned:
    path: Path
    errors: Array | None  # two rows: the mean error at each lambda, and its standard error
    extended: int  # how many lambdas lie past the default grid
    problem: Problem


def tune(
    data: Summaries | Matrix, penalty: Penalty, lambdas: Array | None, validation: Validation
) -> Tuned:
    """Solve at the falling `lambdas`, or on glmnet's grid if there are none, and cross-validate."""
    folds = len(data.fold_weights) if validation == "folds" else 0
    size = GRID if lambdas is None else len(lambdas)
    with (
        one_blas_thread(),
        progress("Fitting", size * (1 + folds), "fits") as advance,
    ):
        run = _Run(data, penalty, validation, advance)
        return run.on_default_grid() if lambdas is None else run.on_grid(lambdas)


class _Run:
    def __init__(
        self,
        data: Summaries | Matrix,
        penalty: Penalty,
        validation: Validation,
        advance: Callable[[int], object],
    ) -> None:
        self.data, self.penalty, self.advance = data, penalty, advance
        self.whole = data.problem(penalty, None)
        self.spectrum = ridge.spectrum(self.whole, exact=validation == "loo")
        self.validation, self.stopped = validation, Event()

    def on_grid(self, lambdas: Array) -> Tuned:
        path = self.path(lambdas)
        return Tuned(path, self.errors(lambdas) if self.validation else None, 0, self.whole)

    def on_default_grid(self) -> Tuned:
        whole, alpha, factors = self.whole, self.penalty.alpha, self.penalty.factors
        pull = np.abs(whole.null_gradient())[factors > 0]
        top = np.max(pull / whole.sizes[factors > 0] / factors[factors > 0]) / max(alpha, 1e-3)
        if pull.max() < 1e-12:  # nothing is left to explain, so every lambda gives the same fit
            return self.on_grid(np.zeros(1))
        span = 1e-2 if len(factors) > self.data.count else 1e-4
        grid = top * whole.y_scale * span ** (np.arange(GRID + FURTHER[-1]) / (GRID - 1))
        path = self.path(grid[:GRID], stop_early=True)
        if not self.validation:
            return Tuned(path, None, 0, whole)
        return self.validated(path, grid)

    def validated(self, path: Path, grid: Array) -> Tuned:
        """Score the path, and take it further down the grid if that gains over a standard error."""
        whole, end = self.whole, len(path.lambdas)
        # With a decomposition in hand, more lambdas cost far less than a second visit.
        errors = self.errors(grid[: end + FURTHER[1] * bool(self.spectrum)])
        floor, size = 1e-12 * whole.y_scale**2, end  # errors under the floor are rounding
        for further in FURTHER:
            if errors[0, :size].argmin() < size - 1 or errors[0, size - 1] < floor:
                break
            size = end + further
            if len(more := grid[errors.shape[1] : size]):
                errors = np.hstack([errors, self.errors(more)])
        mean, std_error = errors
        if (mean < floor).any():
            size = min(size, int((mean < floor).argmax()) + 1)
        if size <= end or mean[:size].min() >= mean[end - 1] - std_error[end - 1]:
            return Tuned(path, errors[:, :end], 0, whole)
        return Tuned(self.path(grid[:size]), errors[:, :size], size - end, whole)

    def path(self, lambdas: Array, stop_early: bool = False) -> Path:
        whole, steps, explained = self.whole, [], np.empty(0)
        scaled = whole.scaled(lambdas)
        for columns, coef in self.spectrum.path(scaled) if self.spectrum else _lasso(whole, scaled):
            # At the optimum b'Gb follows from the penalty, so R² needs no product with G.
            shrinkage = np.abs(coef) @ whole.l1[columns] + coef**2 @ whole.l2[columns]
            lam = scaled[len(explained) :][: len(coef)]
            explained = np.append(explained, coef @ whole.cross[columns] + lam * shrinkage)
            steps.append((columns, coef))
            self.advance(len(coef))
            # As in glmnet: from the fifth lambda on, R² is nearly 1 or has stopped rising.
            ended = ((explained > 0.999) | (np.diff(explained, prepend=0) < 1e-5 * explained))[4:]
            if stop_early and ended.any():
                explained = explained[: 5 + ended.argmax()]
                break
        columns, coef = _stacked(steps)
        slopes = whole.slopes(columns, coef[: len(explained)])
        origin = whole.shift + whole.centre
        level = origin[-1] + slopes @ (origin - whole.shift - whole.centre)[columns]
        explained = explained.clip(0, 1) + (np.nan if whole.constant[-1] else 0)
        return Path(lambdas[: len(slopes)], columns, origin[columns], level, slopes, explained)

    def errors(self, lambdas: Array) -> Array:
        scale = self.whole.y_scale**2  # in its own units, an error's square could overflow
        if self.validation == "loo":
            if self.spectrum is None:
                raise BetahatError(
                    f"folds='loo' needs at most {ridge.LARGEST:,} rows or {ridge.LARGEST:,} "
                    "columns. Give a number of folds."
                )
            mean, square = self.spectrum.leave_one_out(self.whole.scaled(lambdas))
            spread, count = np.maximum(square - mean**2, 0), self.data.count
        else:
            weights, count = self.data.fold_weights, len(self.data.fold_weights)
            pool = ThreadPoolExecutor(parallel.THREADS)
            try:
                each = np.array(list(pool.map(self._fold_errors, range(count), [lambdas] * count)))
            except BaseException:  # Ctrl-C, or a failure in one fold, ends the others
                self.stopped.set()
                raise
            finally:
                pool.shutdown(wait=False, cancel_futures=True)
            mean = np.average(each / scale, axis=0, weights=weights)
            spread = np.average((each / scale - mean) ** 2, axis=0, weights=weights)
        return scale * np.array([mean, np.sqrt(spread / (count - 1))])

    def _fold_errors(self, fold: int, lambdas: Array) -> Array:
        problem = self.data.problem(self.penalty, fold)
        scaled, steps = problem.scaled(lambdas), []
        if spectrum := ridge.spectrum(problem):
            self.advance(min(len(lambdas), GRID))
            return spectrum.errors(scaled)
        for columns, coef in _lasso(problem, scaled):
            if self.stopped.is_set():
                raise CancelledError
            steps.append((columns, coef))
            self.advance(len(coef))
        return problem.test_error(*_stacked(steps))


def _lasso(problem: Problem, lambdas: Array) -> Steps:
    from betahat.numerics.penalised.lasso import lasso_path  # ridge has no need of Numba

    return lasso_path(problem, lambdas)


def _stacked(steps: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    """A path's steps as one, over the columns that are ever non-zero."""
    steps = [(columns, coef) for columns, coef in steps if len(coef)]
    nonzero = [coef.any(axis=0) for _, coef in steps]
    kept = np.unique(np.concatenate([step[0][used] for step, used in zip(steps, nonzero)]))
    blocks = []
    for (columns, coef), used in zip(steps, nonzero):
        if not np.array_equal(columns, kept):
            known, coef = coef[:, used], np.zeros((len(coef), len(kept)))
            coef[:, kept.searchsorted(columns[used])] = known
        blocks.append(coef)
    return kept, np.vstack(blocks)
