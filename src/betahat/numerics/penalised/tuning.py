"""The grid of lambdas, the path along it, and its cross-validated errors."""

from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from threading import Event
from typing import Any, Literal

import numpy as np

from betahat.errors import BetahatError
from betahat.numerics import parallel
from betahat.numerics.block import Array
from betahat.numerics.parallel import one_blas_thread
from betahat.numerics.penalised import ridge
from betahat.numerics.penalised.accuracy import require_accuracy
from betahat.numerics.penalised.early_stop import EarlyStop
from betahat.numerics.penalised.training import (
    Checkpoint,
    Matrix,
    Penalty,
    Problem,
    Steps,
    Summaries,
    Undetermined,
    carry_on,
)
from betahat.progress import progress

GRID = 100
FURTHER = (25, 100, 200)  # how many values past a default grid are tried, in turn
FEW = 100  # with fewer columns, threads cost the folds more than they save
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
    stopped_early: bool = False  # far past the best lambda, but before the grid's end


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
        self.validation = validation

    def on_grid(self, lambdas: Array) -> Tuned:
        path = self.path(lambdas)
        return Tuned(path, self.errors(lambdas) if self.validation else None, 0, self.whole)

    def on_default_grid(self) -> Tuned:
        whole, alpha, factors = self.whole, self.penalty.alpha, self.penalty.factors
        pull = np.abs(whole.null_gradient)[factors > 0]
        top = np.max(pull / whole.sizes[factors > 0] / factors[factors > 0]) / max(alpha, 1e-3)
        if pull.max() < 1e-12:  # nothing is left to explain, so every lambda gives the same fit
            return self.on_grid(np.zeros(1))
        span = 1e-2 if len(factors) > self.data.count else 1e-4
        grid = top * whole.y_scale * span ** (np.arange(GRID + FURTHER[-1]) / (GRID - 1))
        if not self.validation:
            return Tuned(self.path(grid[:GRID], default=True), None, 0, whole)
        stop = EarlyStop.where_safe(whole, whole.scaled(grid[:GRID]))
        path = self.path(grid[:GRID], default=True, stop=stop)
        # With a decomposition in hand, more lambdas cost far less than a second visit.
        errors = self.errors(grid[: len(path.lambdas) + FURTHER[1] * bool(self.spectrum)])
        if stop and stop.reached:
            if stop.confirmed(errors[0]):
                return Tuned(path, errors, 0, whole, stopped_early=True)
            path = self.path(grid[:GRID], default=True)
            errors = self.errors(path.lambdas)
        return self.extended(path, errors, grid)

    def extended(self, path: Path, errors: Array, grid: Array) -> Tuned:
        """Take the path further down the grid, if that gains over a standard error."""
        whole, end = self.whole, len(path.lambdas)
        floor, sizes = 1e-12 * whole.y_scale**2, [end]  # errors under the floor are rounding
        with suppress(Undetermined):  # then the grid goes no further
            for further in FURTHER:
                mean = errors[0, : sizes[-1]]
                if mean.argmin() < len(mean) - 1 or mean[-1] < floor:
                    break
                if len(more := grid[errors.shape[1] : end + further]):
                    errors = np.hstack([errors, self.errors(more)])
                sizes.append(end + further)
        mean, std_error = errors
        perfect = int(np.append(mean < floor, True).argmax()) + 1
        for size in np.minimum(sizes[::-1], perfect).tolist():
            if size > end and mean[:size].min() < mean[end - 1] - std_error[end - 1]:
                with suppress(Undetermined):
                    return Tuned(self.path(grid[:size]), errors[:, :size], size - end, whole)
        return Tuned(path, errors[:, :end], 0, whole)

    def path(self, lambdas: Array, default: bool = False, stop: EarlyStop | None = None) -> Path:
        """A `default` grid ends where glmnet's does, or sooner if `stop` says so."""
        whole, steps, explained = self.whole, [], np.empty(0)
        scaled = whole.scaled(lambdas)
        for columns, coef in self.spectrum.path(scaled) if self.spectrum else _lasso(whole, scaled):
            lam = scaled[len(explained) :][: len(coef)]
            explained = np.append(explained, whole.r_squared(lam, columns, coef))
            steps.append((columns, coef))
            self.advance(len(coef))
            # As in glmnet: from the fifth lambda on, R² is nearly 1 or has stopped rising.
            later = explained[4:]
            ended = (later > 0.999) | (later - explained[3:-1] < 1e-5 * later)
            if default and ended.any():
                explained = explained[: 5 + ended.argmax()]
                break
            if stop and stop.after(columns, coef):
                break
        columns, coef = _stacked(steps)
        coef, least_norm = coef[: len(explained)], bool(self.spectrum and self.spectrum.least_norm)
        if len(impossible := np.flatnonzero(~(np.abs(explained - 0.5) < 0.5 + 1e-6))):
            raise whole.undetermined(scaled[impossible[0]])
        require_accuracy(whole, scaled[: len(coef)], columns, coef, least_norm)
        slopes = whole.slopes(columns, coef)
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
            each = self._each_fold(lambdas)
            mean = np.average(each / scale, axis=0, weights=weights)
            spread = np.average((each / scale - mean) ** 2, axis=0, weights=weights)
        return scale * np.array([mean, np.sqrt(spread / (count - 1))])

    def _each_fold(self, lambdas: Array) -> Array:
        folds, ended = range(len(self.data.fold_weights)), Event()

        def checkpoint() -> None:
            if ended.is_set():
                raise CancelledError

        errors = partial(self._fold_errors, lambdas=lambdas, checkpoint=checkpoint)
        if isinstance(self.data, Summaries) and len(self.penalty.factors) < FEW:
            return np.array(list(map(errors, folds)))
        pool = ThreadPoolExecutor(parallel.THREADS)
        try:
            return np.array(list(pool.map(errors, folds)))
        finally:
            ended.set()  # Ctrl-C, or a failure in one fold, ends the others
            pool.shutdown(wait=False, cancel_futures=True)

    def _fold_errors(self, fold: int, lambdas: Array, checkpoint: Checkpoint) -> Array:
        problem = self.data.problem(self.penalty, fold)
        scaled, steps = problem.scaled(lambdas), []
        if spectrum := ridge.spectrum(problem):
            self.advance(min(len(lambdas), GRID))
            return spectrum.errors(scaled)
        for columns, coef in _lasso(problem, scaled, checkpoint):
            steps.append((columns, coef))
            self.advance(len(coef))
        return problem.test_error(*_stacked(steps))


def _lasso(problem: Problem, lambdas: Array, checkpoint: Checkpoint = carry_on) -> Steps:
    from betahat.numerics.penalised.lasso import lasso_path  # ridge has no need of Numba

    return lasso_path(problem, lambdas, checkpoint)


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
