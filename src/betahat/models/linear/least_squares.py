"""From rows to their least-squares solution: the one way, in memory, streamed or on a cluster."""

from dataclasses import replace

import numpy as np

from betahat.errors import BetahatError, count, listing
from betahat.formula.design import Design, Term
from betahat.formula.meaning import unwrapped
from betahat.formula.rows import Rows
from betahat.memory import require_memory
from betahat.numerics.block import Array
from betahat.numerics.moments import Moments
from betahat.numerics.refine import needs_refining, refine
from betahat.numerics.root import Measurement, Root
from betahat.numerics.solution import Solution, Whitening, solve

MOST_COEFFICIENTS = 10_000
_SMALL = 20_000  # cells of Z: so few can afford every last digit


def least_squares(rows: Rows) -> tuple[Rows, Solution]:
    """Survey the rows and solve."""
    require_room(rows.design)
    rows, moments = surveyed_moments(rows)
    return rows, solve_moments(rows, moments)


def surveyed_moments(rows: Rows) -> tuple[Rows, Moments]:
    return rows.survey(
        lambda chunk: Moments.of(chunk.block, chunk.weights, chunk.is_scratch), Moments.merge
    )


def require_room(design: Design) -> None:
    """Refuse a design whose cross-products would be too large."""
    if (width := len(design.names)) < 1000:
        return
    widest = max(design.terms, key=lambda term: term.stop - term.start)
    way_out = "Use fewer terms, or lasso() or ridge()."
    if widest.stop - widest.start > 100:
        way_out = (
            f"{widest.label} has {widest.stop - widest.start:,}: leave it out, merge levels, or "
            f"absorb it, as in '{design.response} ~ x | {_bare(design, widest)}'."
        )
    if width > MOST_COEFFICIENTS:
        raise BetahatError(
            f"The model has {width:,} columns; the limit is {MOST_COEFFICIENTS:,}. {way_out}"
        )
    require_memory(16 * width**2, f"A model of {width:,} columns", way_out)


def _bare(design: Design, term: Term) -> str:
    return "^".join(unwrapped(design.nodes[label]).label for label in term.variables)


def solve_moments(rows: Rows, moments: Moments) -> Solution:
    """Solve from the moments of surveyed rows."""
    return solve_root(rows, root_of(rows, moments))


def root_of(rows: Rows, moments: Moments) -> Root:
    """The rows are read again only if digits were lost."""
    design, shift = rows.design, moments.shift
    if not rows.within:  # which has checked them as they were
        spreads = np.sqrt(abs(moments.cross.diagonal()) / moments.weight)
        require_ordinary_sizes(design, abs(shift) + spreads)

    def measure(combinations: Array) -> Measurement:
        return rows.fold(
            lambda chunk: Measurement.of(chunk.block.centred(shift), chunk.weights, combinations),
            Measurement.merge,
        )

    tolerance = 1e-13 if moments.count * len(shift) <= _SMALL else 1e-11
    return Root.of(moments, measure, tolerance, design.intercept, rows.rounding().share)


def solve_root(rows: Rows, root: Root) -> Solution:
    design = rows.design
    solution = solve(root, np.arange(design.columns.start, len(design.names)), rows.rounding())
    if solution.predictor.has_aliased or not design.intercept:
        # A saved model finds this from the root, and must get the very same digits.
        solution = replace(solution, inverse=Whitening.of(root, solution.kept).inverse)
    if rows.within:
        solution = replace(solution, absorbed_df=rows.within.df)
    if root.count * len(root.center) <= _SMALL and rows.in_memory and needs_refining(solution):
        chunk = rows.whole()
        return refine(solution, chunk.block.to_dense(), chunk.weights)
    return solution


def require_ordinary_sizes(design: Design, sizes: Array) -> None:
    """Squares must neither overflow nor vanish. `sizes` has one for each column of Z."""
    if len(extreme := np.flatnonzero(~(sizes < 1e140) | ((sizes < 1e-140) & (sizes > 0)))):
        name = (*design.names, design.response)[extreme[0]]
        raise BetahatError(
            f"The values of {name} are too large or too small to compute with. "
            "Change their units, to bring them between 1e-140 and 1e140."
        )


def aliasing_notes(design: Design, solution: Solution, before: Array | None = None) -> list[str]:
    """Which columns have no coefficient, and why; and which barely have one. `before` has their
    spreads before any effects were absorbed."""
    names, root, notes = design.names, solution.root, []
    spreads = root.spread if before is None else before
    if solution.predictor.has_aliased and len(solution.kept) == root.count:
        notes.append(f"With {count(root.count, 'row')}, no more than as many terms can be fitted.")
    if solution.predictor.has_aliased:
        aliased = np.setdiff1d(design.columns, solution.kept)
        causes = []
        for j, null in zip(aliased[:9], solution.predictor.nulls.T):
            used = np.flatnonzero(abs(null) * root.spread > 1e-6 * spreads[j])
            others = listing((names[i] for i in used if i != j), 4)
            constant = not others or root.spread[j] <= 1e-14 * root.size[j]
            cause = "does not vary" if constant else f"is collinear with {others}"
            if before is not None and before[j] > 1e-14 * root.size[j]:
                effects = f"the effects of {listing(map('^'.join, design.absorbed))}"
                cause = f"is absorbed by {effects}" if constant else f"{cause}, given {effects}"
            causes.append(f"{names[j]} {cause}")
        more = f"; and so on, {len(aliased):,} in all" if len(aliased) > len(causes) else ""
        notes.append(f"Aliased, so without a coefficient: {'; '.join(causes)}{more}.")
    if len(fragile := solution.fragile(spreads)):
        earlier = "earlier terms" if before is None else "the effects and earlier terms"
        notes.append(
            f"Very nearly collinear with {earlier}: {listing(names[j] for j in fragile)}. "
            "The smallest change in the data can change the coefficients a great deal."
        )
    return notes
