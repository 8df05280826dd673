"""Influence, variance inflation and the tests of assumptions, from textbook formulas.

A test gives its statistic, its p-value, and how much more sensitive it is than the fit.
"""

import numpy as np
from scipy import integrate, stats
from scipy.linalg import null_space

from ..agreement import About, require
from .least_squares import LeastSquares, length
from .variables import columns_of

ABSENT = np.nan, np.nan, 1


def _left_out(fit):
    """1 - leverage; sigma without each row; and the sensitivity of what divides by those."""
    require(fit.df > 1)
    rest = np.where(fit.hat < 1, 1 - fit.hat, np.nan)
    rss = fit.rss - fit.weighted_resid**2 / rest
    require(not (rss < 1e-6 * fit.rss).any())
    return rest, np.sqrt(rss / (fit.df - 1)), np.nan_to_num(fit.rss / rss / rest, nan=1)


def row_statistics(fit):
    """Belsley, Kuh and Welsch (1980)."""
    rest, sigmas, sensitivity = _left_out(fit)
    standard, student = (fit.weighted_resid / (s * np.sqrt(rest)) for s in (fit.sigma, sigmas))
    found = {
        "std_resid": standard,
        "student_resid": student,
        "cooks_d": standard**2 * fit.hat / rest / fit.rank,
        "dffits": student * np.sqrt(fit.hat / rest),
        "cov_ratio": (sigmas / fit.sigma) ** (2 * fit.rank) / rest,
    }
    return {"hat": About(fit.hat, 1)} | {
        name: About(values, sensitivity * (1 + np.nan_to_num(abs(values))))
        for name, values in found.items()
    }


def dfbetas(fit):
    """For each coefficient. A row of leverage 1 decides some alone, and does not move the rest."""
    rest, sigmas, sensitivity = _left_out(fit)
    for contrast in fit.contrasts(fit.coefficients[fit.kept]):
        pulls, alone = fit.q @ contrast / length(contrast), fit.hat == 1
        values = np.where(
            alone & (abs(pulls) < 1e-11), 0, pulls * fit.weighted_resid / rest / sigmas
        )
        unclear = alone & (abs(pulls) >= 1e-11) & (abs(pulls) < 100 * fit.tolerance)
        yield About(values, np.where(unclear, np.inf, sensitivity))


def inflation(fit, owners, terms, ignored=lambda term: []):
    """The fit with an intercept, and each term's GVIF (Fox and Monette 1992) and column count."""
    kept = [j for j in fit.kept if owners[j]]
    x, single = (
        np.column_stack([np.ones(fit.n), fit.x[:, kept]]),
        np.append(False, fit.single[kept]),
    )
    wide = LeastSquares(x, fit.y, fit.weights, True, single)
    columns, owners = wide.r[1:, 1:], [owners[kept[j - 1]] for j in wide.kept[1:]]

    def log_determinant(chosen):
        part = columns[:, [owner in chosen for owner in owners]]
        return 2 * np.log(abs(np.linalg.qr(part, mode="r").diagonal())).sum()

    factors = []
    for term in terms:
        others = [other for other in terms if other != term and other not in ignored(term)]
        log = log_determinant([term]) + log_determinant(others) - log_determinant([term, *others])
        require(log < 700)
        factors.append(np.exp(log) if term in owners else np.nan)
    return wide, np.array(factors), [owners.count(term) for term in terms]


def largest_inflation(fit, owners, terms):
    """Its tolerance, and the largest GVIF^(1/df) against terms that share no column."""
    uses = {term: {name for label in term for name in columns_of(label)} for term in terms}
    wide, factors, counts = inflation(
        fit, owners, terms, lambda a: [b for b in terms if uses[a] & uses[b]]
    )
    return wide.tolerance, np.fmax.reduce(factors ** (1 / np.maximum(counts, 1)), initial=np.nan)


def _new_directions(q, columns):
    """What the columns add to Q's, and the square of its conditioning."""
    columns = columns / (length(columns) + 1e-300)
    directions, sizes, _ = np.linalg.svd(columns - q @ (q.T @ columns), full_matrices=False)
    require(not ((sizes > 1e-9) & (sizes < 1e-4)).any())
    return directions[:, sizes > 1e-9], sizes[sizes > 1e-9].min(initial=1) ** -2


def added(fit, columns):
    """The F test of adding these columns."""
    directions, sensitivity = _new_directions(fit.q, columns * fit.root[:, None])
    count, gain = directions.shape[1], length(fit.weighted_resid @ directions) ** 2
    if not 0 < count < fit.df:
        return ABSENT
    statistic = gain / count / ((fit.rss - gain) / (fit.df - count))
    sensitivity = max(1, 1e-4 * sensitivity) * fit.rss / (fit.rss - gain)
    return statistic, stats.f.sf(statistic, count, fit.df - count), sensitivity


def reset(fit, fitted):
    if fit.intercept:
        if fit.rank == 1:
            return ABSENT
        fitted = fit.q[:, 1:] @ fit.effects[1:] / fit.root
    return added(fit, np.column_stack([fitted**2, fitted**3]))


def breusch_pagan(fit):
    """Koenker's n R², of the squared weighted residuals on the columns."""
    ones, squares = np.full((fit.n, 1), fit.n**-0.5), fit.weighted_resid**2
    directions, sensitivity = _new_directions(ones, np.linalg.qr(fit.q / fit.root[:, None])[0])
    if not directions.shape[1]:
        return ABSENT
    statistic = length((squares - squares.mean()) @ directions) ** 2 / squares.var()
    return statistic, stats.chi2.sf(statistic, directions.shape[1]), max(1, 1e-4 * sensitivity)


def durbin_watson(fit):
    """Exact below 100 rows (Imhof 1961), then normal, as the manual says."""
    n, df, statistic = fit.n, fit.df, np.sum(np.diff(fit.weighted_resid) ** 2) / fit.rss
    if n < 100:
        steps = np.diff(null_space(fit.q.T), axis=0)
        weights = np.linalg.eigvalsh(steps.T @ steps) - statistic

        def integrand(u):
            angle, log_size = (
                np.arctan(weights * u).sum() / 2,
                np.log1p((weights * u) ** 2).sum() / 4,
            )
            return np.sin(angle) * np.exp(-log_size) / u

        p = 1 - 2 * abs(integrate.quad(integrand, 0, np.inf, epsabs=1e-13, limit=500)[0]) / np.pi
        return (
            statistic,
            max(p, 1e-13),
            1 + 1e-3 / max(p, 1e-13),
        )  # the integral's error is absolute
    mean, variance = 2, 4 / n
    if n <= 5000:
        padded = np.pad(fit.q, ((1, 1), (0, 0)), "edge")
        aq = -np.diff(padded, 2, axis=0)  # A Q, where the statistic is e'Ae / e'e
        mean = (2 * (n - 1) - np.trace(fit.q.T @ aq)) / df
        squares = 6 * n - 8 - 2 * np.sum(aq**2) + np.sum((fit.q.T @ aq) ** 2)
        variance = 2 * (squares - df * mean**2) / (df * (df + 2))
    return statistic, 2 * stats.norm.sf(abs(statistic - mean) / np.sqrt(variance)), np.sqrt(n)


def normality(fit):
    residuals = fit.weighted_resid / fit.sigma
    if fit.n > 5000:
        return *stats.jarque_bera(residuals), 1
    return *stats.shapiro(residuals), 1000  # SciPy's normal scores have seven digits


def outlier(fit):
    student = row_statistics(fit)["student_resid"]
    row = np.nanargmax(abs(student.value))
    size = abs(student.value[row])
    return size, min(1, 2 * fit.n * stats.t.sf(size, fit.df - 1)), student.scale[row]
