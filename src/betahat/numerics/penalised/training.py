"""The rows that one penalised path is trained on: all of them, or all but one fold.

Tall data is held as each fold's moments and other data as a matrix. Either gives `Problem`s, in
which the columns and the response have unit length and the objective is

    b'Gb/2 - c'b + lam * sum(l1 |b| + l2 b²/2),   lam = lambda / y_scale.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from betahat.errors import BetahatError
from betahat.numerics.block import Array
from betahat.numerics.moments import Moments
from betahat.numerics.root import EPSILON

ALL = slice(None)
TINY = 1e-5  # a penalty under this may not hold nearly collinear columns apart
Columns = Array | slice
RowFunction = Callable[[Array, Array], Array]  # of dense [X y] and the weights
# A path yields the columns in use, and a row of their coefficients for each of the next lambdas.
Steps = Iterator[tuple[Array, Array]]
Checkpoint = Callable[[], None]  # a solver calls it often, and it raises if the work should end


def carry_on() -> None:
    """The checkpoint of the main thread, which Ctrl-C interrupts by itself."""


class Undetermined(BetahatError):
    """A lambda at which the coefficients cannot be computed accurately."""


@dataclass(frozen=True)
class Penalty:
    alpha: float
    factors: Array  # one for each column; they average 1
    standardize: bool
    intercept: bool


class Problem:
    """One training set, standardised by its own means and variances (of [X y], less `shift`)."""

    data: "Summaries | Matrix"
    fold: int | None  # the one held out

    def __init__(self, penalty: Penalty, shift: Array, mean: Array, variance: Array) -> None:
        self.penalty, self.shift, self.mean = penalty, shift, mean
        self.rough = self.fold is not None  # only its error is wanted, so fewer digits will do
        self.centre = mean if penalty.intercept else -shift
        length = np.sqrt(variance + (mean - self.centre) ** 2)
        varies = np.sqrt(variance) > 2 * EPSILON * np.abs(shift + mean)
        varies[-1] |= length[-1] > 0 and not penalty.intercept
        length[~varies] = 1
        self.constant, self.y_scale = ~varies, float(length[-1])
        self.unit = varies / length  # 0 takes a column out of the fit
        size = np.sqrt(variance) if penalty.standardize else 1
        self.sizes = np.where(varies, size / length, 1)[:-1]  # of what is penalised, for b = 1
        self.l1 = penalty.alpha * penalty.factors * self.sizes
        self.l2 = (1 - penalty.alpha) * penalty.factors * self.sizes**2
        self.free = self._independent(np.flatnonzero((penalty.factors == 0) & varies[:-1]))

    def _independent(self, free: Array) -> Array:
        """Take out each unpenalised column that earlier ones span, as least squares does."""
        factor = self.gram(free, free)
        for j, column in enumerate(free):
            left = factor[j:, j] - factor[j:, :j] @ factor[j, :j]
            factor[j:, j] = left / np.sqrt(left[0]) if left[0] > 1e-13 else 0
            self.unit[column] *= left[0] > 1e-13
        return free[self.unit[free] > 0]

    def gram(self, first: Columns, second: Columns) -> Array:
        """A block of G, bordered by c: the response is the last column."""
        raise NotImplementedError

    def gradient(self, coef: Array) -> Array:
        """c - Gb."""
        columns = np.flatnonzero(coef)
        return self.cross - coef[columns] @ self.gram(columns, ALL)[:, :-1]

    def lengths(self, columns: Array, coef: Array) -> Array:
        """The length of the fit from each row of `coef`, measured on all the rows themselves."""
        shift, centre = self.shift[columns], self.centre[columns]
        slopes, total = (coef * self.unit[columns]).T, self.data.fold_weights.sum()

        def squares(z: Array, weights: Array) -> Array:
            return weights @ ((z[:, columns] - shift - centre) @ slopes) ** 2

        return np.sqrt(self.data.scan(squares) / total)

    def test_error(self, columns: Array, coef: Array) -> Array:
        """The held-out fold's mean squared error for each row of `coef`, which covers `columns`."""
        raise NotImplementedError

    @cached_property
    def cross(self) -> Array:
        return self.gram(np.array([-1]), ALL)[0, :-1]

    @cached_property
    def null_gradient(self) -> Array:
        """c - Gb, where b is the least-squares fit of the unpenalised columns."""
        block = self.gram(self.free, ALL)[:, :-1]
        return self.cross - np.linalg.solve(block[:, self.free], self.cross[self.free]) @ block

    def r_squared(self, lambdas: Array, columns: Array, coef: Array) -> Array:
        """At the optimum b'Gb follows from the penalty, so this needs no product with G."""
        shrinkage = np.abs(coef) @ self.l1[columns] + coef**2 @ self.l2[columns]
        return coef @ self.cross[columns] + lambdas * shrinkage

    def scaled(self, lambdas: Array) -> Array:
        return np.minimum(lambdas, 1e60 * self.y_scale) / self.y_scale  # more would only overflow

    def slopes(self, columns: Array, coef: Array) -> Array:
        """Coefficients in the data's own units."""
        return coef * (self.unit[columns] * self.y_scale)

    def undetermined(self, lam: float) -> Undetermined:
        return Undetermined(
            f"The coefficients cannot be computed accurately at lambda = {lam * self.y_scale:.6g}, "
            "because some columns are too nearly collinear for so small a penalty. Use a larger "
            "lambda or penalty factor, remove one of those columns, or use lm() for no penalty."
        )


class Summaries:
    """Data as the moments of [X y] in each fold. `scan` sums a function over the rows."""

    def __init__(self, folds: Sequence[Moments], scan: Callable[[RowFunction], Array]) -> None:
        self.scan, self.count = scan, sum(fold.count for fold in folds)
        self.fold_weights = np.array([fold.weight for fold in folds])
        self.shift = np.median([fold.shift[1:] for fold in folds], axis=0)
        self.means = np.array([fold.shift[1:] - self.shift + fold.delta[1:] for fold in folds])
        self.crosses = np.array([fold.cross[1:, 1:] for fold in folds])

    def problem(self, penalty: Penalty, fold: int | None) -> Problem:
        return MomentProblem(self, penalty, fold)

    def sizes(self) -> Array:
        """Roughly how large each column's values are."""
        squares = self.crosses.diagonal(0, 1, 2).sum(axis=0) / self.fold_weights.sum()
        return np.abs(self.shift) + np.abs(self.means).max(axis=0) + np.sqrt(np.abs(squares))


class MomentProblem(Problem):
    data: Summaries

    def __init__(self, data: Summaries, penalty: Penalty, fold: int | None) -> None:
        self.data, self.fold = data, fold
        # Adding up the other folds, unlike subtracting this one, cannot cancel any digits.
        kept = np.arange(len(data.means)) != fold
        total = data.fold_weights @ kept
        shares = data.fold_weights * kept / total
        anchor = data.means[shares.argmax()]
        mean = anchor + shares @ (data.means - anchor)
        gaps = data.means - (mean if penalty.intercept else -data.shift)
        variance = kept / total @ data.crosses.diagonal(0, 1, 2) + shares @ (data.means - mean) ** 2
        self.products = np.tensordot(kept / total, data.crosses, 1)
        self.products += gaps.T * shares @ gaps
        super().__init__(penalty, data.shift, mean, variance)

    def gram(self, first: Columns, second: Columns) -> Array:
        block = self.products[first][:, second] * self.unit[second]
        block *= self.unit[first, None]
        return block

    def test_error(self, columns: Array, coef: Array) -> Array:
        data, contrast = self.data, np.zeros((len(coef), len(self.unit)))
        contrast[:, columns], contrast[:, -1] = self.slopes(columns, coef), -1
        spread = np.vecdot(contrast @ data.crosses[self.fold], contrast)
        bias = contrast @ (data.means[self.fold] - self.centre)
        return np.maximum(spread, 0) / data.fold_weights[self.fold] + bias**2


class Matrix:
    """Data as [X y], dense or SciPy sparse, with each row's weight and fold.

    It is kept as `z`, which has a row for each column. A dense one is changed in place.
    """

    def __init__(self, xy: Any, weights: Array, folds: Array) -> None:
        self.weights, self.folds, self.count = weights, folds, len(weights)
        self.fold_weights = np.bincount(folds, weights)
        self.dense = isinstance(xy, np.ndarray)
        # A median takes an offset away, ignores an outlier, and leaves a sparse column sparse.
        sample = np.linspace(0, self.count - 1, 7).astype(int)
        self.shift = np.sort(_dense(xy[sample]), axis=0)[3]
        if self.dense:
            self.z: Any = np.ascontiguousarray(xy.T)
            self.z -= self.shift[:, None]
        else:
            from scipy.sparse import csr_array

            ones = csr_array([np.ones(self.count)])
            self.z = csr_array(xy.T) - csr_array(self.shift[:, None]) @ ones

    def problem(self, penalty: Penalty, fold: int | None) -> Problem:
        return MatrixProblem(self, penalty, fold)

    def sizes(self) -> Array:
        """Roughly how large each column's values are."""
        return np.abs(self.shift) + np.sqrt(self.sums[1].sum(axis=1) / self.weights.sum())

    def scan(self, function: RowFunction) -> Array:
        parts = slices(len(self.weights), 2**22 // len(self.shift))
        sums = [function(_dense(self.z[:, s]).T + self.shift, self.weights[s]) for s in parts]
        return np.sum(sums, axis=0)

    @cached_property
    def sums(self) -> Array:
        """Each fold's weighted sums of the columns, and of their squares."""
        z, shape = self.z, (len(self.shift), len(self.fold_weights))
        if not self.dense:
            cells = np.repeat(np.arange(shape[0]) * shape[1], np.diff(z.indptr))
            cells += self.folds[z.indices]
            weighted = z.data * self.weights[z.indices]
            sums = [np.bincount(cells, v, prod(shape)) for v in (weighted, weighted * z.data)]
            return np.reshape(sums, (2, *shape))
        member = np.zeros((self.count, shape[1]))
        member[np.arange(self.count), self.folds] = self.weights
        parts = slices(len(self.shift), 2**16 // self.count)
        return np.hstack([[z[s] @ member, z[s] ** 2 @ member] for s in parts])

    @cached_property
    def single(self) -> tuple[Array, Array]:
        """Dense columns at unit length in single precision, for screening; and their lengths."""
        length = np.sqrt(self.sums[1].sum(axis=1) / self.weights.sum())
        inverse = 1 / np.where(length > 0, length, 1)[:, None]
        single = np.empty(self.z.shape[::-1], np.float32)  # BLAS is the quickest this way round
        for part in slices(len(length), 64):
            single[:, part] = (self.z[part] * inverse[part]).T
        return single, length

    @cached_property
    def by_column(self) -> tuple[Array, Array, Array]:
        return _unsigned(self.z)

    @cached_property
    def by_row(self) -> tuple[Array, Array, Array]:
        return _unsigned(self.z.tocsc())


class MatrixProblem(Problem):
    data: Matrix

    def __init__(self, data: Matrix, penalty: Penalty, fold: int | None) -> None:
        self.data, self.fold, self.test = data, fold, data.folds == fold
        kept = np.arange(len(data.fold_weights)) != fold
        total = data.fold_weights @ kept
        self.weights = data.weights * ~self.test / total
        mean, square = data.sums @ (kept / total)
        variance = square - mean**2
        for j in np.flatnonzero(variance < 1e-3 * square):  # too few digits are left
            column = _dense(data.z[[j]])[0]
            anchor = column[self.weights.argmax()]
            mean[j] = anchor + (column - anchor) @ self.weights
            variance[j] = (column - mean[j]) ** 2 @ self.weights
        super().__init__(penalty, data.shift, mean, variance)
        self.y = self.standardised(np.array([-1]))[0]

    def standardised(self, columns: Columns) -> Array:
        block = _dense(self.data.z[columns]) - self.centre[columns, None]
        block *= self.unit[columns, None]
        return block

    def gram(self, first: Columns, second: Columns) -> Array:
        z, centre = self.data.z, self.centre
        right = z if second is ALL else z[second]  # even a whole sparse slice is a copy
        if self.data.dense or len(self.unit[first]) <= 1:
            return self.products(self.standardised(first) * self.weights, second, right)
        left = z[first] * self.weights
        block = (right @ left.T).toarray().T - np.outer(left.sum(axis=1), centre[second])
        block -= np.outer(centre[first], right @ self.weights - centre[second])
        return block * self.unit[first, None] * self.unit[second]

    def products(self, vectors: Array, columns: Columns, block: Any) -> Array:
        """`vectors` times the standardised `columns`, whose rows of z are `block`."""
        sums = vectors.sum(axis=-1, keepdims=True)
        return ((block @ vectors.T).T - sums * self.centre[columns]) * self.unit[columns]

    def fitted(self, coef: Array, columns: Columns, block: Any) -> Array:
        """`coef` times the standardised `columns`, on the rows of data that `block` of z has."""
        coef = coef * self.unit[columns]
        return (block.T @ coef.T).T - (coef @ self.centre[columns])[..., None]

    def gradient(self, coef: Array) -> Array:
        return self.gradient_from(self.residuals(coef))

    def residuals(self, coef: Array) -> Array:
        """Of every row, held out or not, for a coefficient on every column."""
        return self.y - self.fitted(np.append(coef, 0), ALL, self.data.z)

    def gradient_from(self, residuals: Array) -> Array:
        return self.products(residuals * self.weights, ALL, self.data.z)[:-1]

    def screening_gradients(self, columns: Array, coef: Array) -> tuple[Array, ...]:
        """c - Gb for all the columns and each row of `coef`, and a bound on each column's error."""
        (single, length), unit = self.data.single, self.unit[:-1]
        residuals = self.y - self.fitted(coef, columns, self.data.z[columns])
        weighted = residuals * self.weights
        gradients = (weighted.astype(np.float32) @ single)[:, :-1] * (length[:-1] * unit)
        if not self.penalty.intercept:
            gradients += weighted.sum(axis=1)[:, None] * (self.shift[:-1] * unit)
        return gradients, 1e-5 * np.sqrt(np.vecdot(weighted, residuals).max()) * length[:-1] * unit

    def test_error(self, columns: Array, coef: Array) -> Array:
        return self.error_of(self.fitted(coef, columns, self.data.z[columns][:, self.test]))

    def error_of(self, predicted: Array) -> Array:
        """The mean squared error of standardised predictions for the held-out rows."""
        observed = _dense(self.data.z[[-1]])[0, self.test] - self.centre[-1]
        errors = observed - predicted * self.y_scale
        return np.average(errors**2, axis=1, weights=self.data.weights[self.test])


def _dense(block: Any) -> Array:
    return block if isinstance(block, np.ndarray) else block.toarray()


def _unsigned(matrix: Any) -> tuple[Array, Array, Array]:
    """A compressed sparse matrix's parts, with the unsigned indices that Numba need not check."""
    indices = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return matrix.indptr.astype(np.uint64), indices, matrix.data


def slices(total: int, size: int) -> list[slice]:
    """Consecutive parts of `size` + 1, so that `size` may be 0."""
    return [slice(start, min(total, start + size + 1)) for start in range(0, total, size + 1)]
