"""Random formulas: their text, and the terms that it stands for."""

from dataclasses import dataclass
from itertools import combinations

from .tables import pick

FACTORS = ["a", "a", "b", "b", "c", "m", "s", "flag", "factor(k)", "I(p > 1)", "I(k %in% c(0, 7))"]
NUMBERS = [
    *["x", "x", "z", "z", "p", "i", "f1", "rare", "of_a", "day", "time", "epoch"],
    *["log(p)", "log(o)", "sqrt(p)", "I(x^2)", "I(i^2)", "I(z/p)", "ifelse(p > 1, z, 0)"],
    *["scale(x)", "scale(log(p))", "poly(z, 2)", "poly(p, 3)", "poly(p, 4, raw = TRUE)"],
    *["ns(z, df = 3)", "ns(o, df = 2)"],
]
# Sets of columns that depend on each other, exactly or nearly.
DEPENDENT = [
    ["x", "z", "total"],
    ["x", "z", "saved"],
    ["x", "z", "I(x - z)", "scale(x)"],
    ["f1", "f2", "f3"],
    ["a", "of_a"],
    ["a", "s"],
    ["fixed"],
    ["x", "near"],
    ["a", "near_a"],
    ["x", "near", "z", "nearer"],
    ["x", "near", "z", "total"],
    ["x", "near", "gap"],
    ["a", "near_a", "of_a", "s"],
]


@dataclass(frozen=True)
class Formula:
    text: str
    terms: tuple[tuple[str, ...], ...]
    intercept: bool = True
    offsets: tuple[str, ...] = ()

    @classmethod
    def of(cls, parts, terms, intercept, offsets):
        """As in R, main effects come first, and variables keep the order of their first use."""
        order = list(dict.fromkeys(label for term in terms for label in term))
        distinct = dict.fromkeys(tuple(sorted(term, key=order.index)) for term in terms)
        text = " + ".join(["1" if intercept else "0", *parts, *offsets]).removeprefix("1 + ")
        return cls(f"y ~ {text}", tuple(sorted(distinct, key=len)), intercept, offsets)

    def with_terms(self, terms):
        return Formula.of([":".join(term) for term in terms], terms, self.intercept, self.offsets)

    @property
    def variables(self):
        return list(dict.fromkeys(label for term in self.terms for label in term))

    @property
    def is_hierarchical(self):
        """Whether every interaction has all the terms inside it."""
        inside = (part for term in self.terms for part in combinations(term, len(term) - 1))
        return all(part in self.terms for part in inside if part)


def additive(*labels, intercept=True):
    return Formula.of(labels, [(label,) for label in labels], intercept, ())


def random_formula(rng):
    parts, terms = [], []
    for _ in range(pick(rng, 1, 1, 2, 2, 3)):
        text, more = _random_part(rng)
        parts.append(text)
        terms += more
    offsets = pick(rng, *[()] * 8, ("offset(o)",), ("offset(log(p))", "offset(o)"))
    return Formula.of(parts, terms, rng.random() < 0.8, offsets)


def _random_part(rng):
    pool = pick(rng, FACTORS, FACTORS + NUMBERS, FACTORS + NUMBERS, NUMBERS)
    u, v, w = list(dict.fromkeys(rng.permutation(pool).tolist()))[:3]
    group = rng.permutation(pick(rng, *DEPENDENT)).tolist()
    singles, pairs = [(u,), (v,), (w,)], [(u, v), (u, w), (v, w)]
    return pick(
        rng,
        (u, singles[:1]),
        (f"{u} + {v}", singles[:2]),
        (f"{u} + {v} + {w}", singles),
        (f"{u} * {v}", [(u,), (v,), (u, v)]),
        (f"{u} * {v} * {w}", [*singles, *pairs, (u, v, w)]),
        (f"({u} + {v} + {w})^2", singles + pairs),
        (f"{u} / {v}", [(u,), (u, v)]),
        (f"{u}:{v}", [(u, v)]),
        *[(" + ".join(group), [(label,) for label in group])] * 2,
    )
