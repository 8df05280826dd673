"""The way through a fit with absorbed effects, instruments or both."""

from dataclasses import replace

from betahat.formula.rows import Rows
from betahat.models.linear.absorbing import absorb
from betahat.models.linear.estimates import Estimates
from betahat.models.linear.grouped_rows import survey_groups
from betahat.models.linear.least_squares import require_room, root_of, solve_root, surveyed_moments
from betahat.models.linear.two_stage import TwoStages
from betahat.numerics.parallel import one_blas_thread
from betahat.numerics.root import Root


@one_blas_thread()  # its idle threads would spin, and slow ours
def estimate_panel(rows: Rows, kind: str, lags: int | None) -> Estimates:
    def estimate(rows: Rows, root: Root) -> Estimates:
        if rows.design.instrumented:
            return TwoStages(rows, root, kind, lags).estimates()
        return Estimates.of(rows, solve_root(rows, root), kind, lags)

    rows = rows.as_prepared()
    require_room(rows.design)
    if not rows.design.absorbed:
        rows, moments = surveyed_moments(survey_groups(rows).rows if rows.clusters else rows)
        return estimate(rows, root_of(rows, moments))
    grouped = survey_groups(rows)
    absorption = absorb(grouped)
    found = estimate(absorption.rows, absorption.root)
    predictor, absorbed = absorption.parts(found.predictor)
    notes = [*grouped.notes, *found.notes]
    return replace(found, predictor=predictor, absorbed=absorbed, notes=notes)
