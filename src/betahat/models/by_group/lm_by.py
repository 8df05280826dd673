"""`lm_by`: the same linear model, fitted in each group of rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from betahat.data.sources.frames import Names
from betahat.data.sources.input_table import Data
from betahat.data.sources.kinds import kind_of
from betahat.errors import BetahatError
from betahat.formula.rows import Rows, prepare
from betahat.formula.terms import outline
from betahat.models.by_group.fits import GroupFits
from betahat.models.by_group.grouped import Grouped
from betahat.models.by_group.separately import Outcome, each_fit
from betahat.models.by_group.together import Together, can_be_together
from betahat.models.linear.lm import LeastSquares
from betahat.models.variance import Vcov, choose, cluster_columns


def lm_by(
    formula: str,
    data: Data,
    by: str | Sequence[str],
    *,
    weights: Any = None,
    vcov: Vcov | None = None,
    cluster: Any = None,
    lags: int | None = None,
    where: str | None = None,
) -> GroupFits:
    """Fit a linear model in each group of rows. Each fit is that of `lm` on the group's rows alone.

    - `formula`, `data`: as for `lm`. A `.` leaves out the columns in `by`.
    - `by`: the column that says which group a row is in, or a list of columns.
    - `weights`, `vcov`, `cluster`, `lags`, `where`: as for `lm`.

    Returns `GroupFits`. A group that cannot be fitted has nulls in its tables, and a note.

    >>> round(bh.lm_by("mpg ~ wt", cars, by="cyl")[4].coef["wt"], 3)
    -5.647
    """
    names = [by] if isinstance(by, str) else by
    if not isinstance(names, list | tuple) or {*map(type, names)} != {str}:
        raise BetahatError(f"by takes a column's name, or a list of names, not {by!r:.60}.")
    aliases = {f"(by {j})": name for j, name in enumerate(names, 1)}
    clusters = cluster_columns(cluster)
    rows = prepare(
        formula, data, weights=weights, clusters=clusters, where=where, panel=True, by=aliases
    )
    estimator = LeastSquares(choose(vcov, rows, lags), lags if lags is None else int(lags))

    assert rows.table
    own = {alias: Names(rows.table.names).find(name) for alias, name in aliases.items()}
    if len({*own.values()}) < len(own):
        raise BetahatError("by names the same column twice.")
    parts = outline(formula, rows.table.formula_names(formula, list(own.values())))
    solving = can_be_together(rows.design, estimator.vcov)
    grouped, tally = Grouped.surveyed(rows, parts, own, _kinds(rows, own), solving)
    together = Together.of(grouped, tally, estimator.vcov) if solving else None
    rest = np.flatnonzero(~together.settled) if together else np.arange(len(grouped.labels))
    outcomes, failures = {}, {}
    for group, fit in each_fit(grouped, estimator, rest):
        if isinstance(fit, str):
            failures[group] = fit
        else:
            outcomes[group] = Outcome.of(fit)
    fits = GroupFits(grouped, estimator, together, outcomes, failures, tally.sums["used"])
    if len(failures) == len(grouped.labels):
        raise BetahatError(f"No group can be fitted. {fits.why_not(grouped.labels.order[0])}")
    return fits


def _kinds(rows: Rows, by: dict[str, str]) -> dict[str, str]:
    kinds, head = {}, rows.source.head()
    for alias, name in by.items():
        if (kind := kind_of(head[alias])) is None:
            raise BetahatError(
                f"'{name}' holds {head[alias].dtype} values, which cannot label groups."
            )
        kinds[alias] = kind
    return kinds
