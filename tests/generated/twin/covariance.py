"""Each covariance from its definition, as that of Q'y, and the tests that follow from it."""

import numpy as np
from scipy import sparse, stats

from ..agreement import About, chance, require
from .least_squares import MOST_TOLERANCE, length


class Covariance:
    """`blind` spans the directions that lie within one row or cluster, where residuals are zero.

    `tolerance` is the fit's, and more where the formula divides by a small 1 - leverage.
    """

    def __init__(self, fit, kind="classical", clusters=(), lags=None):
        self.fit, self.kind, self.df, self.tolerance = fit, kind, fit.df, fit.tolerance
        self.blind = np.zeros((0, fit.rank))
        # A weight of less on a blind direction changes no variance by as much as the tolerance.
        self.exposed = max(1e-5, 100 * fit.tolerance)
        self.codes = [np.unique(labels, return_inverse=True)[1] for labels in clusters]
        if kind == "classical":
            self.matrix = fit.sigma**2 * np.eye(fit.rank)
            return
        self.scores = fit.q * fit.weighted_resid[:, None]
        self.blind = fit.q[fit.hat == 1]
        if clusters:
            self.df = min(codes.max() for codes in self.codes)
            require(self.df)
            for codes in self.codes:
                for cluster in np.flatnonzero(np.bincount(codes, fit.hat) > 0.999):
                    self.blind = np.vstack([self.blind, _within(fit.q[codes == cluster])])
            self.matrix = self._cr2() if kind == "CR2" else self._cr1(*self.codes)
        else:
            self.matrix = self._hac(lags) if kind == "HAC" else self._hc()
        require(self.tolerance < MOST_TOLERANCE)

    def _hc(self):
        fit, power = self.fit, {"HC0": 0, "HC1": 0, "HC2": 0.5, "HC3": 1}[self.kind]
        rest = np.where(fit.hat < 1, 1 - fit.hat, 1)
        self.tolerance /= rest.min() ** power
        scores = self.scores / rest[:, None] ** power
        return scores.T @ scores * (fit.n / fit.df if self.kind == "HC1" else 1)

    def _hac(self, lags):
        n, scores = self.fit.n, self.scores
        lags = int(4 * (n / 100) ** (2 / 9)) if lags is None else lags
        require(lags < n)
        meat = scores.T @ scores
        for lag in range(1, lags + 1):
            products = scores[lag:].T @ scores[:-lag]
            meat += (1 - lag / (lags + 1)) * (products + products.T)
        return meat * n / self.fit.df

    def _cr1(self, first, second=None):
        def meat(labels):
            sums = _sums(self.scores, np.unique(labels, return_inverse=True)[1])
            return sums.T @ sums * len(sums) / (len(sums) - 1) * (self.fit.n - 1) / self.fit.df

        if second is None:
            return meat(first)
        both = meat(first) + meat(second) - meat(first * (second.max() + 1) + second)
        if np.linalg.eigvalsh(both)[0] > -1e-14 * both.trace():
            return both
        # The eigenvalues are the coefficients', so that matrix's conditioning counts.
        coefficients = self.fit.contrasts(self.fit.coefficients[self.fit.kept])
        self.tolerance += 1e-14 * np.linalg.cond(coefficients) ** 2
        values, vectors = np.linalg.eigh(coefficients @ both @ coefficients.T)
        roots = np.linalg.solve(coefficients, vectors * np.sqrt(np.maximum(values, 0)))
        return roots @ roots.T

    def _cr2(self):
        """Bell and McCaffrey (2002). With H = P (WP)', A = [(I - H)(I - H)']^(-1/2) by cluster."""
        fit, self.adjusted = self.fit, np.zeros_like(self.fit.q)
        self.p, self.wp = fit.q / fit.root[:, None], fit.q * fit.root[:, None]
        self.squared, least = self.wp.T @ self.wp, 1.0
        for cluster in range(self.df + 1):
            rows = np.flatnonzero(self.codes[0] == cluster)
            require(len(rows) < 700)
            p, wp = self.p[rows], self.wp[rows]
            block = np.eye(len(rows)) - p @ wp.T - wp @ p.T + p @ self.squared @ p.T
            values, vectors = np.linalg.eigh(block)
            values, vectors = (a[..., len(_within(fit.q[rows])) :] for a in (values, vectors))
            least = values.min(initial=least)
            require(least > 1e-7)
            self.adjusted[rows] = vectors / np.sqrt(values) @ vectors.T @ wp
        self.tolerance /= np.sqrt(least)
        sums = _sums(self.adjusted * fit.resid[:, None], self.codes[0])
        return sums.T @ sums

    def _wishart_df(self, contrasts):
        """Pustejovsky and Tipton (2018), equation 13; for one contrast it is Satterthwaite's."""
        clusters, count = self.df + 1, len(contrasts)
        require(clusters * count <= 3000)
        # A column of `a` for each cluster and contrast; `products` is a'(I - H)(I - H)'a.
        rows, columns = np.indices((self.fit.n, count))
        places = rows.ravel(), (columns + count * self.codes[0][:, None]).ravel()
        a = sparse.csc_array(((self.adjusted @ contrasts.T).ravel(), places))
        ap, awp = a.T @ self.p, a.T @ self.wp
        products = (a.T @ a).toarray() - ap @ awp.T - awp @ ap.T + ap @ self.squared @ ap.T
        blocks = products.reshape(clusters, count, clusters, count).transpose(0, 2, 1, 3)
        unit = np.linalg.inv(np.linalg.cholesky(blocks.trace()))
        blocks = unit @ blocks @ unit.T
        total = np.sum(blocks * blocks.mT) + np.sum(blocks.trace(axis1=2, axis2=3) ** 2)
        return count * (count + 1) / total

    def errors(self, contrasts):
        """Standard errors, and the factor by which each is more sensitive than a classical one."""
        lengths = length(contrasts, 1)
        classical = (self.fit.sigma * lengths) ** 2
        variances = np.sum(contrasts @ self.matrix * contrasts, axis=1)
        with np.errstate(all="ignore"):
            exposure = length(contrasts @ self.blind.T, 1) / lengths
            absent = (exposure > self.exposed) | (variances < 1e-14 * classical)
            close = (exposure > 1e-11) | (variances < 1e-9 * classical)
            sensitivity = np.where(close & ~absent, np.inf, np.fmax(1, classical / variances))
            sensitivity[absent] = 1
            return np.sqrt(np.where(absent, np.nan, variances)), sensitivity

    def table(self, rows, level=0.95, shift=0.0, unclear=False):
        """Estimates of these combinations of the coefficients, with their tests and intervals."""
        contrasts, estimate = self.fit.contrasts(rows), self.fit.estimates(rows) + shift
        error, sensitivity = self.errors(contrasts)
        df = self.df
        if self.kind == "CR2":
            pairs = zip(contrasts, error * sensitivity)
            df = [self._wishart_df(c[None]) if 0 < e < np.inf else np.nan for c, e in pairs]
        free = np.where(unclear, np.inf, 1)
        sensitivity, classical = sensitivity * free, self.fit.sigma * length(contrasts, 1)
        with np.errstate(invalid="ignore"):
            t, half = (
                estimate / np.where(error > 0, error, np.nan),
                stats.t.ppf((1 + level) / 2, df) * error,
            )
        reach = np.nan_to_num(classical + abs(half), nan=1) + 1e-300
        return {
            "estimate": About(estimate, free * (np.nan_to_num(classical) + 1e-300)),
            "std_error": About(error, sensitivity * (np.nan_to_num(error) + 1e-300)),
            "statistic": About(t, sensitivity * (1 + np.nan_to_num(abs(t)))),
            "p_value": chance(2 * stats.t.sf(abs(t), df), sensitivity),
            "conf_low": About(estimate - half, sensitivity * reach),
            "conf_high": About(estimate + half, sensitivity * reach),
        }

    def wald(self, contrasts, departure):
        """F, its second degrees of freedom, its p-value and its sensitivity; NaN if absent."""
        count, absent = len(contrasts), (np.nan, np.nan, np.nan)
        if not count or (self.kind == "CR1" and count > self.df):
            return *absent, 1
        basis, r = np.linalg.qr(contrasts.T)
        departure = np.linalg.solve(r.T, departure)
        values, vectors = np.linalg.eigh(basis.T @ self.matrix @ basis)
        share = values[0] / max(self.matrix.trace() / self.fit.rank, self.fit.sigma**2)
        exposure = np.linalg.norm(self.blind @ basis)
        if exposure > self.exposed or share < 1e-14:
            return *absent, 1
        if exposure > 1e-11 or share < 1e-9:
            return *absent, np.inf
        statistic, df = np.sum((departure @ vectors) ** 2 / values) / count, self.df
        if self.kind == "CR2":
            eta = self._wishart_df(basis.T)
            if (df := eta - count + 1) < 1e-3:
                return *absent, 1 if df < -1e-3 else np.inf
            statistic *= df / eta
        return statistic, df, stats.f.sf(statistic, count, df), max(1, 1 / share)


def _sums(rows, codes):
    return np.array([np.bincount(codes, column) for column in rows.T]).T


def _within(q):
    """The directions that have all their length in these rows of Q."""
    _, sizes, directions = np.linalg.svd(q, full_matrices=False)
    require(not ((sizes > 1 - 1e-7) & (sizes < 1 - 1e-13)).any())
    return directions[sizes > 1 - 1e-13]
