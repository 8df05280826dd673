"""`step`, `compare` and `cross_validate`, against refitting every candidate and every fold."""

from dataclasses import replace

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


def stepwise(case, cost, direction):
    """The terms that R's search keeps."""
    terms, case = case.formula.terms, on_rows(case, case.design.rows)

    def score(chosen):
        if not chosen and not case.formula.intercept:
            return case.twin.n * np.log(length(case.twin.centred[:, -1]) ** 2), 0
        twin = case.with_terms([term for term in terms if term in chosen]).twin
        require(twin.tolerance < 1e-6)
        return twin.n * np.log(twin.rss) + cost * twin.rank, twin.rank

    chosen = set() if direction == "forward" else set(terms)
    while True:
        drops = [a for a in terms if a in chosen and not any({*a} < {*b} for b in chosen)]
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
    terms = stepwise(case, 2 if criterion == "aic" else np.log(case.twin.n), direction)
    chosen = on_rows(case, case.design.rows).with_terms(terms)
    want = chosen.covariance.table(chosen.twin.coefficients)
    got = bh.step(case.fit(), criterion, direction).tidy()
    agree(got, chosen.twin.tolerance, term=chosen.design.names, **want)


def two_models(case):
    """Their fits, and their twins on the rows that both can use."""
    small = case.with_terms([term for term in case.formula.terms if case.rng.random() < 0.6])
    require(case.covariance and small.covariance)
    return [case.fit(), small.fit()], [case.twin, on_rows(small, case.design.rows).twin]


def held_out_errors(twin, ids):
    """Each fold's mean squared error, and its sensitivity. NaN if it alone determines a term."""
    x, errors, sensitivity = twin.q / twin.root[:, None], [], 1
    for fold in np.unique(ids):
        out = ids == fold
        sizes = np.linalg.svd(twin.q[~out], compute_uv=False)
        least = sizes[-1] if len(sizes) == twin.rank else 0
        require(not 1e-7 < least < 1e-3)
        if least < 1e-3:
            errors.append(np.nan)
            continue
        fit = LeastSquares(x[~out], twin.resid[~out], twin.weights[~out], False)
        missed = twin.resid[out] - fit.estimates(x[out])
        errors.append(np.average(missed**2, weights=twin.weights[out]))
        sensitivity = max(sensitivity, 1 / least)
    return np.array(errors), sensitivity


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
    used = ids[case.design.rows]
    require(len(set(used)) > 1)
    got = bh.cross_validate(*fits, folds=ids).tidy()
    for j, twin in enumerate(twins):
        errors, sensitivity = held_out_errors(twin, used)
        weights = [twin.weights[used == fold].sum() for fold in np.unique(used)]
        mean = np.average(errors, weights=weights)
        spread = np.sqrt(np.average((errors - mean) ** 2, weights=weights) / (len(errors) - 1))
        scale = sensitivity * mean
        want = {"mean_error": About(mean, scale), "std_error": About(spread, scale)}
        agree(got[j], twin.tolerance, nobs=[twin.n], **want)
