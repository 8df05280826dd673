"""Whether each linear model is a special case of the next, judged from their columns' values."""

from collections.abc import Sequence
from itertools import pairwise
from operator import add

import numpy as np

from betahat.analysis.same_rows import require_same_rows
from betahat.errors import BetahatError
from betahat.formula.chunk import Chunk
from betahat.models.fit import Fit
from betahat.numerics.block import Array
from betahat.numerics.sampling import scramble
from betahat.numerics.solution import Whitening


def require_nested(fits: Sequence[Fit]) -> list[Array]:
    """Refuse fits, smallest first, that are not nested. Returns a sketch of each: the same few
    combinations of the rows of its [whitened X, y]."""
    if len({frozenset(map(frozenset, fit.design.absorbed)) for fit in fits}) > 1:
        raise BetahatError(
            "These models absorb different factors, so anova() cannot compare them. To test a "
            "factor, make it a term, as in factor(year)."
        )
    sketches = [sketch for fit in fits if (sketch := _within(fit, fits[-1])) is not None]
    if len(sketches) < len(fits):
        require_same_rows([fit.require_rows("anova() of these models") for fit in fits])
        sketches = [_sketch(fit, 2 * len(_whitening(fits[-1]).kept) + 50) for fit in fits]
    for (small, a), (large, b) in pairwise(zip(fits, sketches)):
        # The models' offsets may differ, by something that the larger one can fit.
        wanted = np.column_stack([a[:, :-1], a[:, -1] - b[:, -1]])
        missed = wanted - b[:, :-1] @ np.linalg.lstsq(b[:, :-1], wanted)[0]
        if (np.linalg.norm(missed, axis=0) > 1e-6 * np.linalg.norm(a, axis=0)).any():
            raise BetahatError(
                f"'{small.formula}' is not nested in '{large.formula}', which cannot give every "
                "fit that it gives. Use compare() for models that are not nested."
            )
    return sketches


def _whitening(fit: Fit) -> Whitening:
    return fit.require_inference("anova()").whitening


def _within(fit: Fit, largest: Fit) -> Array | None:
    """A sketch from the largest model's root, with no pass, if that has all this one's columns."""
    known = {name: j for j, name in enumerate(largest.design.names)}
    if fit.nobs != largest.nobs or not known.keys() >= set(fit.design.names):
        return None
    whitening, root = _whitening(fit), _whitening(largest).root
    own = whitening.root
    places = [*(known[name] for name in fit.design.names), -1]
    columns = root.matrix[:, places] + np.outer(root.matrix[:, 0], root.center[places] - own.center)
    # The same name may stand for other values, so the cross-products must agree too.
    products = own.matrix.T @ own.matrix
    lengths = np.sqrt(products.diagonal())
    if (abs(columns.T @ columns - products) > 1e-13 * np.outer(lengths, lengths)).any():
        return None
    return np.column_stack([columns @ whitening.widened(whitening.inverse), columns[:, -1]])


def _sketch(fit: Fit, size: int) -> Array:
    """Random sums of the rows of [whitened X, y], the same sums for every model. They keep the
    linear relations between two models' columns, which are never in memory together."""
    whitening = _whitening(fit)

    def sums(chunk: Chunk) -> Array:
        block, parts = chunk.block.centred(whitening.root.center), []
        for seed in (1, 2, 3):
            keys = scramble(chunk.rows, seed)
            factors = keys.view(np.int64) / 2.0**63
            factors *= 1 if chunk.weights is None else np.sqrt(chunk.weights)
            parts.append(block.group_sums((keys % np.uint64(size)).astype(int), size, factors))
        return np.concatenate(parts)

    total = fit.require_rows("anova()").in_order().fold(sums, add)
    return np.column_stack([total @ whitening.widened(whitening.inverse), total[:, -1]])
