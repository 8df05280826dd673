"""The linear predictor: what any fit needs to turn a row of Z = [1, X, y] into a fitted value."""

from dataclasses import dataclass

from betahat.numerics.block import Array, Block


@dataclass(frozen=True)
class LinearPredictor:
    """The fitted value is `center[-1] + (z - center) @ slopes`. Each array follows Z's columns.

    It stays centred because, with a timestamp among the predictors, the intercept about zero
    would cancel most of the digits.
    """

    center: Array
    slopes: Array  # zero for an aliased column, and for y
    estimates: Array  # the same about zero, so only the intercept differs; NaN where aliased
    nulls: Array  # for each aliased column, the combination of Z - center that vanishes
    slack: Array  # and how far from zero it may be in a row that the fit determines

    @property
    def has_aliased(self) -> bool:
        return len(self.slack) > 0

    def centred(self, block: Block) -> Block:
        """The block as the methods below take it."""
        return block.centred(self.center)

    def fitted(self, centred: Block) -> Array:
        return centred.times(self._slopes_for(centred)) + self.center[-1]

    def residuals(self, centred: Block) -> Array:
        combination = -self._slopes_for(centred)
        combination[-1] += 1
        return centred.times(combination)

    def undetermined(self, centred: Block, absorbed: Array | float = 0.0) -> Array:
        """The rows whose prediction would depend on which columns were aliased. `absorbed` is what
        their absorbed effects account for, of each of the `nulls`."""
        return (abs(centred.times(self.nulls) - absorbed) > self.slack).sum(axis=1) > 0

    def _slopes_for(self, centred: Block) -> Array:
        """Sparse columns are never centred, so the column of ones makes up for that."""
        slopes = self.slopes.copy()
        for part in centred.sparse:
            slopes[0] -= self.center[part.at] @ slopes[part.at]
        return slopes
