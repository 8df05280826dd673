"""Ridge paths: one eigendecomposition serves every lambda, and leave-one-out errors too."""

from collections.abc import Callable, Iterator
from functools import reduce
from operator import iadd

import numpy as np
from scipy.linalg import lapack

from betahat.errors import BetahatError
from betahat.numerics.block import Array
from betahat.numerics.parallel import in_threads
from betahat.numerics.penalised.training import ALL, MatrixProblem, Problem, Steps, slices
from betahat.numerics.root import EPSILON

LARGEST = 5000  # the largest matrix worth decomposing
LARGEST_SPARSE = 1500


def spectrum(problem: Problem, exact: bool = False) -> "ColumnRidge | RowRidge | None":
    """The decomposition that suits the problem's shape, if it is a ridge and not too large.

    Iterating on sparse data is the quicker much sooner, unless only an `exact` one will do.
    """
    if problem.penalty.alpha > 0:
        return None
    if not isinstance(problem, MatrixProblem):
        return ColumnRidge(problem)
    rows, columns = len(problem.y), len(problem.l2)
    uneven = columns <= 2000 and _very_uneven(problem)
    if min(rows, columns) > (LARGEST if exact or problem.data.dense else LARGEST_SPARSE):
        return None
    return ColumnRidge(problem) if columns <= rows or uneven else RowRidge(problem)


def _very_uneven(problem: Problem) -> bool:
    """The kernel mixes the columns' penalties, so very unequal ones cost it digits."""
    penalties = problem.l2[problem.l2 > 0]
    return penalties.max() > 1e6 * penalties.min()


def _shifted_solutions(gram: Array, cross: Array, shifts: Array) -> Array:
    """(gram + shift I)⁻¹ cross for each shift. Tridiagonal form takes a third of an
    eigendecomposition's time, but cannot tell zero eigenvalues, so the shifts must not be tiny."""
    room = 64 * max(len(gram), len(shifts)) + 5000
    packed, diagonal, beside, scales, _ = lapack.dsytrd(gram.T, lower=1, lwork=room)
    reflections = np.asfortranarray(packed[1:, :-1])

    def rotated(columns: Array, transpose: str) -> Array:
        rest = lapack.dormqr("L", transpose, reflections, scales, columns[1:], room)[0]
        return np.vstack([columns[:1], rest])

    right = rotated(cross[:, None], "T")
    solved = [lapack.dptsv(diagonal + shift, beside, right)[2] for shift in shifts]
    return rotated(np.hstack(solved), "N").T


class ColumnRidge:
    """Works on the p-by-p Gram matrix."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.columns = problem, np.arange(len(problem.l2))
        self.gram = problem.gram(ALL, ALL)[:-1, :-1]
        self.even = self.least_norm = np.ptp(problem.l2) <= 4 * EPSILON * problem.l2[0]

    def bases(self, lambdas: Array) -> Iterator[tuple[Array, Array]]:
        """For each run of lambdas: V, and for each lambda an f with (G + lam l2)⁻¹ = V f V'."""
        gram, l2 = self.gram, self.problem.l2
        if self.even:
            values, vectors = np.linalg.eigh(gram)
            yield vectors, _filters(values, lambdas * l2[0])
            return
        # Decomposing against the system at a middling lambda allows zero penalties, and ones of
        # any size, but is accurate only for so many powers of ten on either side of it.
        while len(lambdas):
            run = lambdas[lambdas >= 1e-9 * lambdas[0]]
            middle = np.sqrt(run[0]) * np.sqrt(run[-1])
            system = gram + np.diag(middle * l2 + 8 * EPSILON * len(l2))
            unit = 1 / np.sqrt(system.diagonal())
            whiten = np.linalg.inv(np.linalg.cholesky(system * unit * unit[:, None])) * unit
            values, vectors = np.linalg.eigh(whiten * l2 @ whiten.T)
            yield whiten.T @ vectors, 1 / (1 + (run[:, None] - middle) * values)
            lambdas = lambdas[len(run) :]

    def path(self, lambdas: Array) -> Steps:
        cross, l2 = self.problem.cross, self.problem.l2
        if self.even and len(l2) > 100 and lambdas[-1] * l2[0] > 1e-9 * self.gram.trace():
            yield self.columns, _shifted_solutions(self.gram, cross, lambdas * l2[0])
            return
        for vectors, filters in self.bases(lambdas):
            coef = filters * (cross @ vectors) @ vectors.T
            run, lambdas = np.split(lambdas, [len(coef)])
            if not self.even:  # a heavily penalised coefficient gets its digits from a second step
                left = cross - coef @ self.gram - run[:, None] * l2 * coef
                coef += filters * (left @ vectors) @ vectors.T
            yield self.columns, coef

    def errors(self, lambdas: Array) -> Array:
        return np.concatenate([self.problem.test_error(*step) for step in self.path(lambdas)])

    def leave_one_out(self, lambdas: Array) -> Array:
        problem, data = self.problem, self.problem.data
        bases, total, cross = list(self.bases(lambdas)), data.fold_weights.sum(), problem.cross
        shift, centre, unit = data.shift, problem.centre, problem.unit
        intercept = problem.penalty.intercept

        def summarise(z: Array, weights: Array) -> Array:
            z = (z - shift - centre) * unit
            x, shares, sums = z[:, :-1], weights / total, []
            for vectors, filters in bases:
                scores = x @ vectors
                residuals = z[:, -1] - filters * (cross @ vectors) @ scores.T
                leverage = (filters @ (scores**2).T + intercept) * shares
                if (leverage > 1 - 1e-9).any():
                    raise _no_closed_form()
                sums.append(_power_sums(residuals / (1 - leverage), shares))
            return np.hstack(sums)

        return data.scan(summarise)


class RowRidge:
    """Works on the n-by-n kernel of the penalised columns, with the others projected out."""

    least_norm = True  # dependent columns share a coefficient rightly, however small lambda is

    def __init__(self, problem: MatrixProblem) -> None:
        self.problem, self.columns = problem, np.arange(len(problem.l2))
        self.inverse = np.divide(1, problem.l2, where=problem.l2 > 0, out=np.zeros(len(problem.l2)))
        self.train = train = ~problem.test
        self.root = root = np.sqrt(problem.weights[train])
        ones = np.ones((int(problem.penalty.intercept), len(train)))
        self.fixed = np.vstack([problem.standardised(problem.free), ones]).T
        self.q, self.r = np.linalg.qr(self.fixed[train] * root[:, None])
        self.kernel = self._kernel()[train] * root[:, None]
        # In a basis for what the fixed columns leave, no eigenvalue is zero on their account.
        rest = np.linalg.qr(self.q, "complete")[0][:, self.q.shape[1] :]
        values, vectors = np.linalg.eigh(rest.T @ (self.kernel[:, train] * root) @ rest)
        self.noise = 32 * EPSILON * values.max(initial=0)
        self.values, self.vectors = np.maximum(values, 0), rest @ vectors
        self.y = problem.y[train] * root

    def _by_part(self, function: Callable[[slice], Array]) -> Iterator[Array]:
        """Over blocks of columns; in threads, unless this is a fold and so in one already."""
        parts = slices(len(self.columns), 1000 if self.problem.data.dense else 10**5)
        return in_threads(function, parts) if self.problem.fold is None else map(function, parts)

    def _kernel(self) -> Array:
        problem, z, scale = self.problem, self.problem.data.z, np.sqrt(self.inverse)
        if problem.data.dense:

            def piece(part: slice) -> Array:
                block = problem.standardised(part)
                block *= scale[part, None]
                return block.T @ block

            return reduce(iadd, self._by_part(piece))
        scale = scale * problem.unit[:-1]
        block, centre = z[:-1] * scale[:, None], problem.centre[:-1] * scale
        middle = block.T @ centre - centre @ centre / 2
        return (block.T @ block).toarray() - middle - middle[:, None]

    def _dual(self, lambdas: Array) -> tuple[Array, Array]:
        """A multiplier for each training row, and the fixed columns' coefficients."""
        self._require_digits(lambdas)
        dual = _filters(self.values, lambdas) * (self.y @ self.vectors) @ self.vectors.T
        left = self.y - dual @ self.kernel[:, self.train] * self.root
        return dual, np.linalg.solve(self.r, (left @ self.q).T).T

    def _require_digits(self, lambdas: Array) -> None:
        least = self.values.min(initial=np.inf) + lambdas[-1]
        if _very_uneven(self.problem) and self.noise > 1e-5 * least:
            raise BetahatError(
                "The columns' scales or penalty factors are too far apart for a ridge fit with so "
                "many columns. Use standardize=True, or put the largest columns in other units."
            )

    def path(self, lambdas: Array) -> Steps:
        problem, (dual, fixed) = self.problem, self._dual(lambdas)
        spread = np.zeros((len(lambdas), len(self.train)))
        spread[:, self.train] = dual * self.root

        def piece(part: slice) -> Array:
            return problem.products(spread, part, problem.data.z[part]) * self.inverse[part]

        coef = np.hstack(list(self._by_part(piece)))
        coef[:, problem.free] = fixed[:, : len(problem.free)]
        yield self.columns, coef

    def errors(self, lambdas: Array) -> Array:
        (dual, fixed), test = self._dual(lambdas), self.problem.test
        return self.problem.error_of(dual @ self.kernel[:, test] + fixed @ self.fixed[test].T)

    def leave_one_out(self, lambdas: Array) -> Array:
        self._require_digits(lambdas)
        if (np.vecdot(self.vectors, self.vectors) < 1e-9).any():
            raise _no_closed_form()
        filters = 1 / (self.values + np.maximum(lambdas, self.noise)[:, None])
        residuals = filters * (self.y @ self.vectors) @ self.vectors.T / self.root
        residuals /= filters @ (self.vectors**2).T
        return _power_sums(residuals, self.problem.weights)


def _filters(values: Array, lambdas: Array) -> Array:
    """1 / (value + lambda). A tiny lambda must not magnify an eigenvalue that is only rounding."""
    noise, sums = 128 * EPSILON * values.max(initial=0), values + lambdas[:, None]
    real = (values > noise) | (lambdas[:, None] > 1e5 * noise)
    return np.divide(1, sums, where=real, out=np.zeros(sums.shape))


def _power_sums(residuals: Array, shares: Array) -> Array:
    """The weighted sums of the squared errors and of their squares."""
    squares = residuals**2
    return np.array([squares @ shares, squares**2 @ shares])


def _no_closed_form() -> BetahatError:
    return BetahatError(
        "Leave-one-out errors do not exist here: a row alone decides a term that is penalised "
        "too little or not at all. Penalise that term, or give a number of folds."
    )
