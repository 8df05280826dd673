"""Whether a solution's coefficients are accurate, where the penalty is too small to make them so.

A solution that misses the optimality conditions by d is within about d / s of the true one, where
s is the objective's least curvature. Rounding alone makes d a few times 1e-16, and nearly collinear
columns make s tiny. Exactly dependent ones make it zero, which is harmless if the penalty still
chooses among the equal fits, or if there is no penalty and any of them will do.
"""

import numpy as np

from betahat.numerics.block import Array
from betahat.numerics.penalised.training import TINY, MatrixProblem, Problem
from betahat.numerics.root import EPSILON

ACCURACY = 1e-6  # as a share of the largest standardised coefficient
DEPENDENT = 1e-12  # columns that agree to this are exactly dependent, but for rounding
TIED = 1e-9  # and to this, the lasso may choose any of them
LARGEST = 2000  # the most columns of a matrix whose curvature comes from eigenvalues


def require_accuracy(
    problem: Problem, lambdas: Array, columns: Array, coef: Array, least_norm: bool
) -> None:
    """Check each row of `coef`, which covers `columns`, whose lambda leaves a column nearly free.

    `least_norm` says that the solver shares a coefficient among dependent columns by construction.
    """
    covered = np.zeros(len(problem.l1), bool)  # by a check at a smaller lambda
    for lam, values in zip(lambdas[::-1], coef[::-1]):
        light = (lam * (problem.l1 + problem.l2) < TINY) & (problem.unit[:-1] > 0)
        if not light.any():
            return
        if covered.any() and (covered | ~light)[columns[values != 0]].all():
            continue
        b = np.zeros(len(light))
        b[columns] = values
        l1, l2 = lam * problem.l1, lam * problem.l2
        pull = problem.gradient(b) - l2 * b
        breach = np.where(b == 0, np.abs(pull) - l1, np.abs(pull - l1 * np.sign(b)))
        doubt = max(breach[light].max(), 0) + 2 * EPSILON * (1 + np.linalg.norm(b))
        # A zero coefficient is in play if its column is too near to coming in to tell.
        playing = np.flatnonzero(light & (breach > -10 * doubt))
        # The curvature that the coefficients need, or that the fitted values do.
        needed = max(doubt / (ACCURACY * max(np.abs(b).max(), 1e-2)), (doubt / ACCURACY) ** 2)
        if problem.penalty.alpha == 1 and l1[problem.l1 > 0].min() > 1e3 * doubt:
            harmless = TIED
        else:
            harmless = DEPENDENT if lam == 0 or least_norm else 0
        slopes = (l1 * np.sign(pull))[playing]
        if not _curved(problem, playing, slopes, l2[playing], needed, harmless):
            raise problem.undetermined(lam)
        covered[playing] = lam > 0


def _curved(
    problem: Problem, columns: Array, slopes: Array, l2: Array, needed: float, harmless: float
) -> bool:
    """Whether the curvature is as `needed`, but where the columns cancel to within `harmless`.

    The lasso's penalty, which has these `slopes`, must cancel there too. Otherwise it prefers one
    of the equal fits, by too little for the solver to have noticed.
    """
    if l2.min(initial=np.inf) >= needed:
        return True
    if isinstance(problem, MatrixProblem) and len(columns) > LARGEST:
        if not harmless or (slopes.any() and len(columns) >= problem.data.count):
            return False
        return _least_singular_value(problem, columns) ** 2 >= needed
    gram = problem.gram(columns, columns)
    if np.linalg.eigvalsh(gram + np.diag(l2))[0] >= needed:
        return True
    values, vectors = np.linalg.eigh(gram)
    weak = values < needed
    if not harmless or weak.all():
        return False
    if np.abs(slopes @ vectors[:, weak]).max(initial=0) > TIED * np.abs(slopes).max():
        return False
    # G cannot tell a dependency from columns that differ in the eighth digit, but the rows can.
    blur = 8 * EPSILON * values[-1] / np.sqrt(values[~weak][0])  # from the vectors' own errors
    return bool((problem.lengths(columns, vectors.T[weak]) <= harmless + blur).all())


def _least_singular_value(problem: MatrixProblem, columns: Array) -> float:
    """Roughly, of those above zero: least squares on noise magnifies that direction most."""
    from scipy.sparse.linalg import LinearOperator, lsqr

    z, root = problem.data.z[columns], np.sqrt(problem.weights)
    x = LinearOperator(
        (len(root), len(columns)),
        matvec=lambda b: root * problem.fitted(b, columns, z),
        rmatvec=lambda r: problem.products(root * r, columns, z),
        dtype=float,
    )
    vector = np.random.default_rng(0).normal(size=len(root))
    for matrix in (x, x.T):
        unit = vector / np.linalg.norm(vector)
        vector, ending, *_ = lsqr(matrix, unit, atol=1e-14, btol=1e-14, conlim=0, iter_lim=10_000)
        if ending == 7:  # out of iterations
            return 0.0
    return float(1 / np.linalg.norm(vector))
