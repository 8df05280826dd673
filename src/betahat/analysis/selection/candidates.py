"""The models that a search may choose among: a fit's terms, and the rules for combining them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from betahat.errors import BetahatError, listing, suggestion
from betahat.formula.design import Design, Term
from betahat.formula.rows import Rows
from betahat.models.fit import Fit
from betahat.numerics.block import Array
from betahat.numerics.selection.columns import TermColumns
from betahat.numerics.solution import Solution


@dataclass(frozen=True)
class Candidates:
    """Terms go by their places in the design."""

    fit: Fit
    rows: Rows
    full: Solution
    margins: Array  # two rows: an interaction, and a term inside it
    kept: Array  # for each term, whether every model has it

    @classmethod
    def of(cls, fit: Fit, keep: str | Sequence[str], question: str) -> "Candidates":
        full, terms = fit.require_solution(question), fit.design.terms
        rows = fit.require_rows(question)
        sets = [frozenset(term.variables) for term in terms]
        pairs = [
            (t, u) for t, a in enumerate(sets) if len(a) > 1 for u, b in enumerate(sets) if b < a
        ]
        margins = np.array(pairs, int).reshape(-1, 2).T
        kept = np.zeros(len(terms), bool)
        kept[[_place(terms, name) for name in _names(keep)]] = True
        kept[margins[1, kept[margins[0]]]] = True
        return cls(fit, rows, full, margins, kept)

    def columns(self) -> TermColumns:
        design = self.fit.design
        places = [places_of(design, term) for term in design.terms]
        return TermColumns.of(self.full, self.rows.rounding(), places)

    def fitted(self, chosen: Iterable[int], search: str) -> Fit:
        """The fit of these terms, on the rows of the full model. `search` says how they won."""
        fit, chosen = self.fit, set(chosen)
        rows, terms = self.rows, fit.design.terms
        dropped = listing((term.label for t, term in enumerate(terms) if t not in chosen), 20)
        note = (
            f"{search} left out {dropped or 'no term'}. The same data chose the terms, so their "
            "p-values and intervals are optimistic."
        )
        design = fit.design.reduced([terms[t] for t in sorted(chosen)])
        rows = replace(rows.without(rows.left_out()), design=design, notes=(*rows.notes, note))
        return fit.estimator.fit(rows)


def places_of(design: Design, term: Term) -> list[int]:
    """In Z. Without an intercept, whichever factor comes first would take its place."""
    own = list(range(term.start, term.stop))
    stands_in = not design.has_constant and term.label in design.levels and not term.full
    return [0, *own] if stands_in else own


def _names(keep: object) -> list[str]:
    names = [keep] if isinstance(keep, str) else keep
    if not isinstance(names, list | tuple | set) or not all(isinstance(n, str) for n in names):
        raise BetahatError(f"keep takes a term or a list of terms, not {keep!r:.60}.")
    return list(names)


def _place(terms: Sequence[Term], name: str) -> int:
    """A term may be typed with other spacing, without backticks, and its parts in any order."""
    labels = [term.label for term in terms]
    if name in labels:
        return labels.index(name)
    alike = [t for t, label in enumerate(labels) if _parts(label) == _parts(name)]
    if len(alike) != 1:
        raise BetahatError(
            f"keep names '{name}', which is not a term of the model. {suggestion(name, labels)}"
        )
    return alike[0]


def _parts(label: str) -> list[str]:
    return sorted("".join(label.split()).replace("`", "").split(":"))
