"""The parts that only some models have. `models.fit` says how a question asks for one."""

from typing import Protocol

import polars as pl

from betahat.numerics.block import Array


class Likelihood(Protocol):
    """A maximised likelihood."""

    @property
    def log_lik(self) -> float: ...

    @property
    def parameters(self) -> int:
        """How many were estimated."""

    @property
    def has_one_maximum(self) -> bool: ...

    @property
    def vcov(self) -> Array: ...

    def profile(self, level: float = ...) -> pl.DataFrame: ...


class PenaltyPath(Protocol):
    """Fits along a grid of penalties."""

    @property
    def alpha(self) -> float: ...

    @property
    def lambdas(self) -> Array: ...

    @property
    def lambda_min(self) -> float | None: ...

    @property
    def lambda_1se(self) -> float | None: ...

    @property
    def cv(self) -> pl.DataFrame | None: ...

    @property
    def path(self) -> pl.DataFrame: ...
