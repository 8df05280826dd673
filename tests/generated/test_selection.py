"""Model choice, against refitting every candidate and every fold."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import polars as pl

import betahat as bh

from .agreement import About, agree, require
from .cases import generated
from .tables import pick
from .twin.least_squares import LeastSquares, length


def on_rows(case, rows):
    """The case without its other rows, which still count towards the constants."""
    kept = pl.int_range(pl.len()).is_in(rows.tolist())
    return replace(case, table=case.table.with_columns(y=pl.when(kept).then("y")))


def to_keep(case):
    """The labels to give as `keep`, and the terms that they bring."""
    terms = case.formula.terms
    given = [term for term in terms if case.rng.random() < 0.15]
    return list(map(":".join, given)), {a for a in terms if any({*a} <= {*b} for b in given)}


def stepwise(case, cost, direction, kept):
    """The terms that R's search keeps."""
    terms, case = case.formula.terms, on_rows(case, case.design.rows)

    def score(chosen):
        if not chosen and not case.formula.intercept:
            return case.twin.n * np.log(length(case.twin.centred[:, -1]) ** 2), 0
        twin = case.with_terms([term for term in terms if term in chosen]).twin
        require(twin.tolerance < 1e-6)
        return twin.n * np.log(twin.rss) + cost * twin.rank, twin.rank

    chosen = set(kept) if direction == "forward" else set(terms)
    while True:
        drops = [a for a in terms if a in chosen - kept and not any({*a} < {*b} for b in chosen)]
        others = [term for term in terms if term not in chosen]
        adds = [b for b in others if not any({*a} < {*b} for a in others)]
        moves = {"both": drops + adds, "backward": drops, "forward": adds}[direction]
        (now, rank), after = score(chosen), {term: score(chosen ^ {term}) for term in moves}
        if idle := [term for term in moves if term in chosen and after[term][1] == rank]:
            chosen.remove(idle[-1])
            continue
        changes = {term: value - now for term, (value, k) in after.items() if k != rank}
        best = sorted([0, *changes.values()])
        require(len(best) == 1 or best[1] - best[0] > 1e-3)
        if best[0] == 0:
            return [term for term in terms if term in chosen]
        chosen ^= {min(changes, key=changes.get)}


@generated(0.1, errors="classical")
def test_step(case):
    require(case.formula.is_hierarchical and len(case.formula.terms) > 1 and case.covariance)
    criterion, direction = (
        pick(case.rng, "aic", "bic"),
        pick(case.rng, "both", "backward", "forward"),
    )
    keep, kept = to_keep(case)
    terms = stepwise(case, 2 if criterion == "aic" else np.log(case.twin.n), direction, kept)
    chosen = on_rows(case, case.design.rows)
    chosen = chosen if len(terms) == len(case.formula.terms) else chosen.with_terms(terms)
    want = chosen.covariance.table(chosen.twin.coefficients)
    got = bh.step(case.fit(), criterion, direction, keep=keep).tidy()
    agree(got, chosen.twin.tolerance, term=chosen.design.names, **want)


@generated(0.1, errors="classical")
def test_subsets(case):
    terms, full = case.formula.terms, case.twin
    require(case.formula.is_hierarchical and 1 < len(terms) < 9 and full.tolerance < 1e-5)
    (keep, kept), same_rows = to_keep(case), on_rows(case, case.design.rows)
    most = case.rng.integers(max(len(kept), 1), len(terms) + 2)

    def allowed(chosen):
        inside = {a for a in terms for b in chosen if {*a} < {*b}}
        return kept | inside <= {*chosen}

    result = bh.subsets(case.fit(), most, keep)
    sizes = range(max(len(kept), 1), min(most, len(terms)) + 1)
    assert result.tidy()["size"].to_list() == list(sizes)
    for j, size in enumerate(sizes):
        twins = {c: same_rows.with_terms(c).twin for c in combinations(terms, size) if allowed(c)}
        tolerance = max(twin.tolerance for twin in twins.values())
        found = twins[tuple(t for t, has in zip(terms, result.included.row(j)) if has)]
        n, k, rss = found.n, found.rank, found.rss
        # Where a Float32 column is aliased, subsets that differ only by its rounding are equals.
        rounding = 1e-4 if np.delete(full.single, full.kept).any() else 0
        least = min(twin.rss for twin in twins.values())
        assert rss <= least * (1 + tolerance + full.tolerance + rounding)
        deviance = n * np.log(2 * np.pi * np.e * rss / n) - np.log(found.weights).sum()
        unexplained = rss / length(found.centred[:, -1]) ** 2 * (n - found.intercept) / (n - k)
        agree(
            result.tidy()[j],
            tolerance + full.tolerance,
            rss=rss,
            adj_r_squared=About(1 - unexplained, 1),
            cp=About(rss / full.sigma**2 + 2 * k - n, n),
            bic=About(deviance + np.log(n) * (k + 1), n),
        )
        agree(result.best(size).glance(), tolerance, aic=About(deviance + 2 * (k + 1), n))


def two_models(case):
    """Their fits, and their twins on the rows that both can use."""
    small = case.with_terms([term for term in case.formula.terms if case.rng.random() < 0.6])
    require(case.covariance and small.covariance)
    return [case.fit(), small.fit()], [case.twin, on_rows(small, case.design.rows).twin]


def held_out_errors(twin, ids):
    """Each row's squared error, and their sensitivity. NaN if only its fold determines it."""
    x, errors, sensitivity = twin.q / twin.root[:, None], np.empty(twin.n), 1
    for fold in np.unique(ids):
        out = ids == fold
        _, sizes, directions = np.linalg.svd(np.pad(twin.q[~out], ((0, twin.rank), (0, 0))), False)
        require(sizes[0] > 1e-3 and not ((sizes > 1e-7) & (sizes < 1e-3)).any())
        known, unknown = directions[sizes > 1e-3].T, directions[sizes < 1e-3].T
        fit = LeastSquares(x[~out] @ known, twin.resid[~out], twin.weights[~out], False)
        missed = twin.resid[out] - fit.estimates(x[out] @ known)
        exposure = length(x[out] @ unknown, 1) * twin.weights.mean() ** 0.5
        require(not ((exposure > 1e-6) & (exposure < 1e-4)).any())
        errors[out] = np.where(exposure < 1e-5, missed**2, np.nan)
        sensitivity = max(sensitivity, 1 / sizes[known.shape[1] - 1])
    return errors, sensitivity


@generated(0.05, errors="classical")
def test_compare(case):
    require(case.twin.n < 100)
    fits, twins = two_models(case)
    got = bh.compare(*fits).tidy()
    for j, twin in enumerate(twins):
        errors, sensitivity = held_out_errors(twin, np.arange(twin.n))
        loo, n = np.sqrt(np.average(errors, weights=twin.weights)), twin.n
        deviance = n * np.log(2 * np.pi * np.e * twin.rss / n) - np.log(twin.weights).sum()
        agree(
            got[j],
            twin.tolerance,
            nobs=[n],
            r_squared=About(1 - twin.rss / length(twin.centred[:, -1]) ** 2, 1),
            rmse=np.sqrt(twin.rss / twin.weights.sum()),
            mae=np.average(abs(twin.resid), weights=twin.weights),
            aic=About(deviance + 2 * (twin.rank + 1), n),
            bic=About(deviance + np.log(n) * (twin.rank + 1), n),
            loo_rmse=About(loo, sensitivity * loo),
        )


@generated(0.1, errors="classical")
def test_cross_validate(case):
    fits, twins = two_models(case)
    ids = case.rng.integers(pick(case.rng, 2, 5, 10), size=case.table.height)
    if case.twin.n < 40 and case.rng.random() < 0.3:
        ids = np.arange(case.table.height)
    held_out = [held_out_errors(twin, ids[case.design.rows]) for twin in twins]
    scored = ~np.isnan([errors for errors, _ in held_out]).any(axis=0)
    used, w = ids[case.design.rows][scored], case.twin.weights[scored]
    require(len(set(used)) > 1)
    got = bh.cross_validate(*fits, folds=ids).tidy()
    for j, (twin, (errors, sensitivity)) in enumerate(zip(twins, held_out)):
        folds = [used == fold for fold in np.unique(used)]
        errors = np.array([np.average(errors[scored][own], weights=w[own]) for own in folds])
        weights = [w[own].sum() for own in folds]
        mean = np.average(errors, weights=weights)
        spread = np.sqrt(np.average((errors - mean) ** 2, weights=weights) / (len(errors) - 1))
        scale = sensitivity * mean
        want = {"mean_error": About(mean, scale), "std_error": About(spread, scale)}
        agree(got[j], twin.tolerance, nobs=[scored.sum()], **want)
