"""`table`: models side by side, as a journal prints them."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import polars as pl

from betahat.analysis.arguments import flattened, require_whole
from betahat.analysis.same_rows import require_same_rows
from betahat.analysis.wording.numbers import p_text
from betahat.display import Cell, Note, Result, Section, Table
from betahat.errors import BetahatError, count, listing, suggestion
from betahat.formula.design import INTERCEPT
from betahat.models.fit import Model, as_fit, as_model
from betahat.reporting.coefficients import ARBITRARY, NOT_ESTIMATED
from betahat.reporting.paper.column import OLS, Column, Key
from betahat.reporting.readable import STATISTICS, number_form, spelt

Names = str | Sequence[str] | None
Row = list[str]
_USUAL = (
    "nobs",
    "r_squared",
    "adj_r_squared",
    "within_r_squared",
    "lambda",
    "aic",
    "first_stage_f",
)
_OF_LIKELIHOOD = ("log_lik", "aic", "bic")


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ModelTable(Result):
    """The result of `table`. `tidy()` has the estimates shown, at full precision."""

    cells: Table

    def sections(self) -> list[Section]:
        return [self.cells, *([Note(" ".join(self.notes))] if self.notes else [])]


def table(
    fits: Model | Sequence[Model] | Mapping[str, Model],
    *,
    names: Sequence[str] | None = None,
    keep: Names = None,
    drop: Names = None,
    labels: Mapping[str, str] | None = None,
    digits: int | None = None,
    stars: bool | Sequence[float] = True,
    statistics: Names = None,
    standardised: bool = False,
) -> ModelTable:
    """Put models side by side, for a paper. `report` writes the table in any format.

    - `fits`: a fit, a list of them, or a dict of them by name.
    - `names`: a heading for each model; by default (1), (2) and so on.
    - `keep`: the only coefficients, terms or columns to show, in this order.
    - `drop`: those to leave out. A factor of over 24 levels is left out unless it is kept.
    - `labels`: your own words for a coefficient, term, column, response or statistic.
    - `digits`: decimal places. By default 3, or what a very large or small estimate needs.
    - `stars`: False for none, or their p-values; by default `(0.05, 0.01, 0.001)`.
    - `statistics`: the columns of `glance()` to show below, or `first_stage_f`. AIC, BIC and the
      log-likelihood are shown only if all the models have the same rows, response and weights.
    - `standardised`: give each coefficient in standard deviations of the response, for one of
      its column.

    Returns a `ModelTable`, with a row for each model and coefficient.

    >>> fits = [bh.lm("mpg ~ wt", cars), bh.lm("mpg ~ wt + hp", cars)]
    >>> bh.table(fits, keep="wt").tidy()["estimate"].round(3).to_list()
    [-5.344, -3.878]
    """
    if isinstance(fits, Mapping):
        names, fits = names or list(fits), list(fits.values())
    models = [as_model(fit, "table()") for fit in flattened([fits]) or [None]]
    headings = [f"({j + 1})" for j in range(len(models))] if names is None else _texts(names)
    if len(headings) != len(models):
        raise BetahatError(
            f"names has {count(len(headings), 'name')} for {count(len(models), 'model')}."
        )
    if not isinstance(labels, Mapping | None):
        raise BetahatError("Give labels as a dict, such as {'wt': 'Weight'}.")
    labels = {str(name): str(label) for name, label in (labels or {}).items()}
    if digits is not None:
        digits = min(require_whole("digits", digits, 0), 20)
    limits = _star_limits(stars)

    columns = [Column(model, labels, standardised) for model in models]
    shown, unlisted = _chosen(columns, keep, drop, labels)
    body = [row for key in shown for row in _coefficient(columns, key, digits, limits)]
    marks = list(_marks(columns, set(shown), unlisted))
    below, about_statistics = _statistics(models, statistics, labels, digits)
    rows, responses = [*body, *marks, *below], ["", *(column.response for column in columns)]
    rules = sorted({0, len(body), len(body) + len(marks)} - {len(rows)})
    above = responses if any(responses) else ()
    cells = Table(["", *headings], rows, above=above, rules=rules, is_centred=True)

    tables = [
        column.table.filter(
            pl.Series([key in shown for key in column.rows], dtype=pl.Boolean)
        ).insert_column(0, pl.lit(heading).alias("model"))
        for heading, column in zip(headings, columns)
    ]
    tidy = pl.concat(tables, how="diagonal_relaxed")
    notes = [*_notes(columns, headings, set(shown), standardised), *about_statistics]
    if limits and "p_value" in tidy.columns:
        notes.append(", ".join(f"{'*' * n} p < {p:g}" for n, p in enumerate(limits, 1)) + ".")
    if tidy["is_arbitrary"].any():
        notes.append(ARBITRARY)
    tidy = tidy.drop("is_arbitrary")
    return ModelTable("Regression results", tidy, notes, cells=cells)


def _texts(given: Names) -> list[str]:
    return [] if given is None else [str(name) for name in flattened([given])]


def _star_limits(stars: Any) -> list[float]:
    """For one star, for two, and so on."""
    if isinstance(stars, bool):
        return [0.05, 0.01, 0.001] if stars else []
    limits = flattened([stars])
    if not all(isinstance(p, Real) and 0 < float(p) < 1 for p in limits):
        raise BetahatError(
            f"stars must be True, False or p-values such as (0.1, 0.05, 0.01), not {stars!r:.60}."
        )
    return sorted(set(limits), reverse=True)


def _require_known(option: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise BetahatError(
                f"{option} has '{name}', which is in none of the models. {suggestion(name, known)}"
            )


def _chosen(
    columns: Sequence[Column], keep: Names, drop: Names, labels: Mapping[str, str]
) -> tuple[dict[Key, None], set[Key]]:
    """The rows to show, in order; and those that are left out by name or for their number."""
    aliases: dict[str, dict[Key, None]] = {}
    for name, keys in (alias for column in columns for alias in column.aliases()):
        aliases.setdefault(name, {}).update(dict.fromkeys(keys))
    others = (name for column in columns for name in column.other_names())
    known = {name: dict[Key, None]() for name in others} | aliases
    _require_known("keep", _texts(keep), aliases)
    _require_known("drop", _texts(drop), known)
    _require_known("labels", labels, {*known, *STATISTICS})
    order = dict.fromkeys(key for column in columns for key in column.rows)
    last = aliases.get(INTERCEPT, {})
    every = sorted(order, key=lambda key: key in last)
    dropped = {key for name in _texts(drop) for key in known[name]}
    wide = {key for column in columns for key in column.wide_keys}
    if keep is None:
        wanted = [key for key in every if key not in wide]
    else:
        wanted = [key for name in _texts(keep) for key in every if key in aliases[name]]
    shown = dict.fromkeys(key for key in wanted if key not in dropped)
    return shown, (dropped | wide) - {*shown}


def _coefficient(
    columns: Sequence[Column], key: Key, digits: int | None, limits: Sequence[float]
) -> list[Row]:
    """Its estimates, over any standard errors."""
    found = [column.rows.get(key) for column in columns]
    estimates, errors = zip(*(_cells(row, digits, limits) if row else ("", "") for row in found))
    first = [next(row["label"] for row in found if row), *estimates]
    return [first, ["", *errors]] if any(errors) else [first]


def _cells(row: Mapping[str, Any], digits: int | None, limits: Sequence[float]) -> tuple[str, str]:
    if (estimate := row["estimate"]) is None:
        return NOT_ESTIMATED, ""
    error, p = row.get("std_error"), row.get("p_value")
    texts = _numbers([estimate, error], digits)
    marks = "*" * sum(p is not None and p < limit for limit in limits)
    above = Cell(texts[0] + ("†" if row["is_arbitrary"] else marks), estimate)
    return above, "" if error is None else Cell(f"({texts[1]})", error)


def _numbers(values: Sequence[float | None], digits: int | None) -> list[str]:
    """An estimate and any standard error."""
    sizes = [abs(value) for value in values if value and math.isfinite(value)] or [1.0]
    return spelt(values, number_form(max(sizes), sizes[-1]) if digits is None else f"z,.{digits}f")


def _marks(columns: Sequence[Column], shown: set[Key], unlisted: set[Key]) -> Iterator[Row]:
    """The rows that say what each model has beside the coefficients shown."""
    effects = [column.effects() for column in columns]
    names = {name: None for found in effects for name in found if unlisted >= {*found[name]}}
    for name in names:
        yield [f"{name} effects", *("Yes" if name in found else "No" for found in effects)]
    controlled = []
    for column, found in zip(columns, effects):
        told = {
            *shown,
            column.keys.get(INTERCEPT),
            *(k for name in names for k in found.get(name, ())),
        }
        controlled.append("Yes" if column.rows.keys() - told else "No")
    if "Yes" in controlled:
        yield ["Other controls", *controlled]
    if len({*(estimators := [column.estimator for column in columns])}) > 1:
        yield ["Estimator", *estimators]


def _statistics(
    models: Sequence[Model], asked: Names, labels: Mapping[str, str], digits: int | None
) -> tuple[list[Row], list[str]]:
    """Their rows, and a note on any that were asked for and cannot be given."""
    glances = [model.glance().row(0, named=True) | _first_stage(model) for model in models]
    known = dict.fromkeys(name for glance in glances for name in glance)
    _require_known("statistics", _texts(asked), known)
    names, notes = list(_USUAL) if asked is None else _texts(asked), []
    if (risky := [name for name in names if name in _OF_LIKELIHOOD]) and not _are_alike(models):
        names = [name for name in names if name not in risky]
        if asked is not None:
            notes.append(
                "Likelihoods and information criteria are left out: the models are not known to "
                "have the same rows, response and weights."
            )
    rows = [
        [labels.get(name) or STATISTICS.get(name, name)]
        + [_statistic(name, glance.get(name), digits) for glance in glances]
        for name in names
    ]
    return [row for row in rows if any(row[1:])], notes


def _first_stage(model: Model) -> dict[str, float]:
    """Of several instrumented terms, the weakest's."""
    fit = model.regression
    tests = fit.instruments.first_stage.values() if fit and fit.instruments else ()
    found = [test.statistic for test in tests if not math.isnan(test.statistic)]
    return {"first_stage_f": min(found)} if found else {}


def _statistic(name: str, value: Any, digits: int | None) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if name == "p_value":
        return Cell(p_text(value), value)
    if isinstance(value, int) or name.endswith("r_squared"):
        digits = 0 if isinstance(value, int) else 3 if digits is None else digits
    return Cell(_numbers([value], digits)[0], value)


def _are_alike(models: Sequence[Model]) -> bool:
    try:
        if len(models) > 1:
            require_same_rows([as_fit(m, "table()").require_rows("table()") for m in models])
    except BetahatError:
        return False
    return True


def _notes(
    columns: Sequence[Column], headings: Sequence[str], shown: set[Key], standardised: bool
) -> Iterator[str]:
    def by_model(texts: Iterable[str | None]) -> list[str]:
        """Each text once, with the models that it is true of unless that is all of them."""
        said: dict[str, list[str]] = {}
        for heading, text in zip(headings, texts):
            if text:
                said.setdefault(text, []).append(heading)
        return [
            text if len(which) == len(columns) else f"{text} in {listing(which, 99)}"
            for text, which in said.items()
        ]

    if standardised:
        yield "Coefficients are standardised."
    if len({column.estimator for column in columns}) == 1 and columns[0].estimator != OLS:
        yield f"Estimator: {columns[0].estimator}."
    if errors := by_model(column.errors for column in columns):
        yield f"Standard errors, in parentheses, are {'; '.join(errors)}."
    for texts in zip(*(column.remarks() for column in columns)):
        yield from (f"{text}." for text in by_model(texts))
    yield from _references(columns, headings, shown)


def _references(
    columns: Sequence[Column], headings: Sequence[str], shown: set[Key]
) -> Iterator[str]:
    each = [column.reference_levels(shown) for column in columns]
    every = dict.fromkeys(pair for levels in each for pair in levels)
    factors = [factor for factor, _ in every]
    texts = []
    for pair in every:
        which = listing([name for name, levels in zip(headings, each) if pair in levels], 99)
        texts.append(" = ".join(pair) + (f" in {which}" if factors.count(pair[0]) > 1 else ""))
    if texts:
        yield f"Reference levels: {'; '.join(texts)}."
