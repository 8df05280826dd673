"""What the formats share: the request, and the table of models side by side."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from betahat.analysis.describe import Description
from betahat.analysis.wording.names import coefficient_names, level_names, unquoted, variable_name
from betahat.display import Section, Table, note_sections, number, stars
from betahat.errors import BetahatError, listing
from betahat.models.fit import Fit, Model

HEADERS = {
    "term": "Term",
    "estimate": "Estimate",
    "std_error": "Std. error",
    "statistic": "Statistic",
    "p_value": "p-value",
    "conf_low": "Lower",
    "conf_high": "Upper",
    "model": "Model",
    "method": "Method",
    "nobs": "N",
    "r_squared": "R²",
    "adj_r_squared": "Adjusted R²",
    "sigma": "Residual std. error",
    "rmse": "RMSE",
    "mae": "MAE",
    "loo_rmse": "Leave-one-out RMSE",
    "lambda": "Lambda",
    "aic": "AIC",
    "bic": "BIC",
}
_LEGEND = "Standard errors are in parentheses. *** p < 0.001, ** p < 0.01, * p < 0.05."
_FOOTER = ("r_squared", "adj_r_squared", "sigma", "rmse", "lambda", "aic")


class Request(NamedTuple):
    """Either `fits` or `description` is what to report."""

    fits: list[Model]
    description: Description | None
    level: float
    all_rows: bool


def fits_in(thing: Any, wanted: str) -> list[Model]:
    fits = list(thing) if isinstance(thing, list | tuple) else [thing]
    for fit in fits or [thing]:
        if not isinstance(fit, Model):
            raise BetahatError(f"{wanted}, not {type(fit).__name__ if fits else 'an empty list'}.")
    return fits


def name_of(model: Model) -> str:
    if (fit := model.regression) is None:
        return "A likelihood, by maximum likelihood"
    weights = f", weighted by {fit.design.weights}" if fit.design.weights else ""
    return unquoted(f"{fit.formula}, by {fit.method.lower()}{weights}")


def _errors_of(fit: Fit | None) -> str:
    if fit is None:
        return "Standard errors: from the observed information."
    if fit.inference is None:
        return "A penalised fit has no standard errors; coefficients of zero are left out."
    return f"Standard errors: {fit.inference.covariance.label}."


def remarks(model: Model) -> list[str]:
    """What a reader of its coefficients must know."""
    said = [_errors_of(fit := model.regression)]
    if fit:
        design = fit.design
        based = {v for term in design.terms for v in term.variables if v not in term.full}
        levels = [
            f"{variable_name(design, design.nodes[label])} = {level_names(levels)[0]}"
            for label, levels in design.levels.items()
            if label in based
        ]
        if levels:
            said.append(f"Reference levels: {listing(levels, len(levels))}.")
        if not design.intercept:
            said.append("There is no intercept, so any R² is uncentred.")
    return [*said, *model.notes]


def without_notes(result: Any) -> list[Section]:
    """For a report that has shown them already."""
    notes = note_sections(result.notes)
    return [section for section in result.sections() if section not in notes]


def side_by_side(fits: Sequence[Model], level: float) -> list[Section]:
    """A blank row parts the coefficients from the statistics of each fit."""
    cells: dict[tuple[str, str], list[tuple[str, str]]] = {}
    for j, fit in enumerate(fits):
        shown_as = coefficient_names(fit, False)
        for row in fit.estimates_table(level).iter_rows(named=True):
            estimate, error = row["estimate"], row.get("std_error")
            key = row["term"], shown_as[row["term"]]
            cells.setdefault(key, [("", "")] * len(fits))[j] = (
                "aliased"
                if estimate is None
                else number(estimate) + stars(row.get("p_value")).strip("."),
                "" if error is None else f"({number(error)})",
            )
    rows = []
    for (_, name), pairs in cells.items():
        estimates, errors = zip(*pairs)
        rows += [[name, *estimates], *[["", *errors]] * any(errors)]
    glances = [fit.glance().row(0, named=True) for fit in fits]
    rows += [
        [""] * (len(fits) + 1),
        ["N", *(f"{g['nobs']:,}" if g["nobs"] else "" for g in glances)],
    ]
    for name in _FOOTER:
        if any(shown := ["" if g.get(name) is None else number(g[name]) for g in glances]):
            rows.append([HEADERS[name], *shown])
    names = [f"({j})" for j in range(1, len(fits) + 1)]
    each = [remarks(fit) for fit in fits]
    common = [text for text in each[0] if all(text in other for other in each)]
    return [
        Table(["", *names], rows),
        *(
            " ".join([name, f"{name_of(fit)}.", *(text for text in said if text not in common)])
            for name, fit, said in zip(names, fits, each)
        ),
        *common,
        *[_LEGEND] * any(error for pairs in cells.values() for _, error in pairs),
    ]
