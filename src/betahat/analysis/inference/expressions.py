"""Functions of the coefficients, typed as text, for the delta method and the bootstrap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from betahat.analysis.arguments import flattened
from betahat.analysis.inference.coefficient_names import with_names_quoted
from betahat.errors import BetahatError, listing
from betahat.formula.quantities import value_and_gradient
from betahat.models.fit import Model
from betahat.numerics.block import Array


@dataclass(frozen=True)
class Expression:
    """`value` and `gradient` are at the estimates."""

    text: str
    quoted: str
    value: float
    gradient: Mapping[str, float]  # in each coefficient that it uses

    def at(self, coefficients: Mapping[str, Any]) -> Array:
        return value_and_gradient(self.quoted, coefficients)[0]


def expressions_of(model: Model, given: Sequence[str | Sequence[str]]) -> list[Expression]:
    """Refuses one that does not have a value at the model's estimates."""
    texts, coef = flattened(given), model.coef
    if not all(isinstance(text, str) for text in texts):
        raise BetahatError(
            "Give each expression as text, as in 'wt / hp', and each option with its name."
        )
    found = []
    for text in dict.fromkeys(texts):
        quoted = _quoted(model, text)
        value, slopes = value_and_gradient(quoted, coef)
        if aliased := [name for name in slopes if np.isnan(coef[name])]:
            raise BetahatError(f"'{text}' has no value, because {listing(aliased)} is aliased.")
        if not np.isfinite(value):
            at = listing(f"{name} = {coef[name]:.4g}" for name in slopes)
            raise BetahatError(f"'{text}' has no finite value at the estimates, {at}.")
        found.append(
            Expression(text, quoted, float(value), {k: float(v) for k, v in slopes.items()})
        )
    return found


def _quoted(model: Model, text: str) -> str:
    if (fit := model.regression) is None:
        return text
    # Beside a coefficient hp, log(hp) could be a coefficient or a function of one.
    names = {*model.coef}
    doubtful = {k for k, node in fit.design.nodes.items() if node.args and {*node.names()} <= names}
    return with_names_quoted(fit.design, names - doubtful, text)
