"""Each row's error when its fold is left out: in closed form for least squares, or by refitting."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from betahat.errors import BetahatError
from betahat.formula.chunk import Chunk
from betahat.formula.rows import Rows
from betahat.memory import require_memory
from betahat.models.fit import Fit
from betahat.models.folds import Folds
from betahat.numerics.block import Array, Projection
from betahat.numerics.parallel import THREADS
from betahat.numerics.solution import Solution
from betahat.progress import progress

_UNDETERMINED = 1e-10  # of a whitened direction's squares: less, outside a fold, is nothing


def refitted_errors(fit: Fit, ids: Array) -> Array:
    """Of a fit that is made again for each fold, with any penalty tuned again. `ids` has the fold
    of each row used. NaN where the other folds do not determine a row."""
    fitted = fit.augment()
    places, observed = fitted["row"].to_numpy(), (fitted["fitted"] + fitted["resid"]).to_numpy()
    errors, filled = np.empty(len(ids)), np.unique(ids)
    with progress("Cross-validation", len(filled), "folds") as advance:
        for number, fold in enumerate(filled, 1):
            held = ids == fold
            try:
                errors[held] = observed[held] - fit.predict_held_out(places[held])
            except BetahatError as error:
                raise BetahatError(
                    f"'{fit.formula}' cannot be fitted by {fit.method} without fold {number} of "
                    f"{len(filled)}. {error}"
                ) from None
            advance(1)
    return errors


@dataclass(frozen=True)
class ClosedForm:
    """A fold's training rows have the cross-products of all the rows, less its own. Whitened,
    those are close to the identity, so no digits are lost."""

    solution: Solution
    rows: Rows
    folds: Folds
    grams: Array  # for each fold, of its whitened rows and last their residuals
    weights: Array  # of each fold

    @classmethod
    def of(cls, solution: Solution, rows: Rows, folds: Folds) -> "ClosedForm":
        matrix, predictor = _to_whitened(solution), solution.predictor
        width = matrix.shape[1]
        copies = 4 if rows.only_chunk else 4 + 2 * THREADS
        way_out = "Use fewer folds, or folds='loo', which needs no such memory."
        require_memory(copies * folds.count * width**2, f"{folds.count:,} folds", way_out)

        def by_fold(chunk: Chunk) -> tuple[Array, Array]:
            block, ids = predictor.centred(chunk.block), folds.of(chunk.rows)
            weights, grams = chunk.weights_or_ones, np.zeros((folds.count, width, width))
            for own in _by_fold(ids):
                grams[ids[own[0]]] = Projection(block.take(own), matrix).gram(weights[own])
            return grams, np.bincount(ids, weights, folds.count)

        sums = rows.fold(by_fold, lambda a, b: (a[0] + b[0], a[1] + b[1]))
        return cls(solution, rows, folds, *sums)

    @property
    def _negligible(self) -> float:
        return _UNDETERMINED + self.solution.error**2

    @cached_property
    def _solved(self) -> tuple[Array, Array]:
        """For each fold: the combination of a whitened row that is its held-out error, and the
        directions that the other folds leave open."""
        training = self.grams.sum(axis=0) - self.grams
        values, vectors = np.linalg.eigh(training[:, :-1, :-1])
        is_open = values < self._negligible
        values[is_open] = np.inf
        moves = -vectors @ (training[:, -1:, :-1] @ vectors / values[:, None]).mT
        combinations = np.pad(moves[..., 0], ((0, 0), (0, 1)), constant_values=1)
        most = is_open.sum(axis=1).max()
        return combinations, (vectors * is_open[:, None])[..., :most]

    @property
    def determines_every_row(self) -> bool:
        return not self._solved[1].size

    def sums(self) -> Array:
        """Each fold's weighted sum of squared errors."""
        combinations = self._solved[0]
        return np.einsum("fi,fij,fj->f", combinations, self.grams, combinations)

    def errors(self) -> Array:
        """Of each row used; NaN where the other folds do not determine it."""
        (combinations, directions), matrix = self._solved, _to_whitened(self.solution)
        predictor, folds = self.solution.predictor, self.folds
        least = self._negligible / self.solution.root.weight * self.solution.root.count

        def errors(chunk: Chunk) -> Array:
            block, ids = predictor.centred(chunk.block), folds.of(chunk.rows)
            found = np.empty(len(ids))
            for own in _by_fold(ids):
                fold, part = ids[own[0]], block.take(own)
                exposure = np.sum(part.times(matrix[:, :-1] @ directions[fold]) ** 2, axis=1)
                missed = part.times(matrix @ combinations[fold])
                found[own] = np.where(exposure > least, np.nan, missed)
            return found

        return self.rows.gather(errors)


def _by_fold(ids: Array) -> list[Array]:
    """The places of each fold's rows."""
    order = ids.astype(np.min_scalar_type(ids.max())).argsort(kind="stable")
    return np.split(order, np.flatnonzero(np.diff(ids[order])) + 1)


def _to_whitened(solution: Solution) -> Array:
    """A centred row of Z times this is the whitened row, and last its residual."""
    matrix = np.column_stack([solution.widened(solution.inverse), -solution.predictor.slopes])
    matrix[-1, -1] = 1
    return matrix
