"""The parts of the report on several models."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import polars as pl

from betahat.analysis.selection.compare import compare
from betahat.analysis.wording.names import unquoted
from betahat.analysis.wording.numbers import rounded
from betahat.display import Note, Result
from betahat.errors import BetahatError, count
from betahat.models.fit import Model, as_fit
from betahat.reporting.coefficients import model_name, readable_notes
from betahat.reporting.document import Block, Part
from betahat.reporting.paper.table import table
from betahat.reporting.readable import HEADERS, readable
from betahat.reporting.result_parts import chart_of

_CRITERIA = {
    "loo_rmse": "best predicts rows that it was not fitted to",
    "aic": "is expected to predict best",
    "rmse": "is closest to the rows fitted, which need not mean that it predicts best",
}
_SHOWN = ("r_squared", "adj_r_squared", "rmse", "mae", "loo_rmse")


class ComparisonParts:
    title = "Comparison of models"

    def __init__(self, models: Sequence[Model], level: float) -> None:
        self.models, self.level = models, level
        self.subtitle = f"{count(len(models), 'model')}, side by side."

    def parts(self) -> list[Part]:
        return [
            Part("conclusion", "Conclusion", self.conclusion),
            Part("coefficients", "Coefficients", self.coefficients),
            Part("models", "The models", self.formulas),
        ]

    @cached_property
    def compared(self) -> Result | str:
        """Or why they cannot be."""
        try:
            return compare([as_fit(model, "A ranking") for model in self.models])
        except BetahatError as error:
            return unquoted(f"These models are not ranked. {error}")

    def conclusion(self) -> Iterator[Block]:
        if isinstance(self.compared, str):
            yield self.compared
            return
        found = self.compared.tidy()
        yield _best(found)
        numbers = pl.Series("model", [f"({j + 1})" for j in range(len(found))])
        shown = [name for name in _SHOWN if found[name].null_count() < len(found)]
        yield from readable(found.select(numbers, *shown))
        yield Note(
            f"These figures are of the {count(found['nobs'][0], 'row')} that every model can use. "
            "RMSE and MAE are typical errors, so lower is better. They and R² favour larger "
            "models; an error of rows left out does not."
        )

    def coefficients(self) -> Iterator[Block]:
        yield from table(self.models).sections()
        fits = [model.regression for model in self.models if model.regression]
        if len(fits) == len(self.models) and len({fit.design.response for fit in fits}) == 1:
            yield chart_of(fits, "The coefficients side by side.", "coefficients", self.level)
            if len({name for fit in fits for name in fit.design.predictors}) == 1:
                yield chart_of(fits, "The data, and each model's prediction.", "line", self.level)

    def formulas(self) -> Iterator[Block]:
        for j, model in enumerate(self.models, 1):
            yield f"({j}) {model_name(model)}."
            yield from map(Note, readable_notes(model))


def _best(found: pl.DataFrame) -> str:
    for name, words in _CRITERIA.items():
        if not found[name].null_count():
            (j, least), (k, then) = sorted(enumerate(found[name], 1), key=lambda pair: pair[1])[:2]
            least, then = rounded(least, 4), rounded(then, 4)
            if least == then:
                return f"Models ({j}) and ({k}) do equally well ({HEADERS[name]}: {least})."
            return (
                f"Model ({j}) {words} ({HEADERS[name]}: {least}, against {then} for the next). A "
                "small gap may be chance."
            )
    return "These models have no statistic in common to rank them by."
