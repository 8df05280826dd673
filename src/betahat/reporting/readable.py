"""A table of results as a reader should see it: headers in words, and numbers with separators."""

import datetime as dt
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import polars as pl

from betahat.analysis.wording.numbers import p_text, percent
from betahat.display import Cell, Note, Section, Table

MOST_ROWS = 1000
HEADERS = {
    "term": "Term",
    "estimate": "Estimate",
    "std_error": "Standard error",
    "statistic": "Statistic",
    "p_value": "p-value",
    "p_holm": "p (Holm)",
    "p_tukey": "p (Tukey)",
    "conf_low": "Lower",
    "conf_high": "Upper",
    "null_value": "Tested against",
    "fit": "Predicted",
    "lower": "Lower",
    "upper": "Upper",
    "outside_range": "Outside the data",
    "fitted": "Fitted",
    "resid": "Residual",
    "hat": "Leverage",
    "std_resid": "Standardised residual",
    "student_resid": "Studentised residual",
    "dffits": "DFFITS",
    "cov_ratio": "Covariance ratio",
    "row": "Row (from 0)",
    "cooks_d": "Cook's distance",
    "cohens_d": "Cohen's d",
    "df_residual": "Residual df",
    "sum_sq": "Sum of squares",
    "mean_sq": "Mean square",
    "rss": "Residual sum of squares",
    "partial_eta_squared": "Partial η²",
    "partial_omega_squared": "Partial ω²",
    "partial_r_squared": "Partial R²",
    "standardised": "Standardised",
    "model": "Model",
    "method": "Method",
    "terms": "Terms",
    "nobs": "Observations",
    "r_squared": "R²",
    "adj_r_squared": "Adjusted R²",
    "within_r_squared": "Within R²",
    "r_squared_change": "Change in R²",
    "sigma": "Residual standard error",
    "rmse": "RMSE",
    "mae": "MAE",
    "loo_rmse": "Leave-one-out RMSE",
    "cv_error": "Cross-validated MSE",
    "mean_error": "Mean squared error",
    "nonzero": "Terms kept",
    "lambda": "Lambda",
    "log_lik": "Log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "cp": "Mallows' Cp",
    "vif": "VIF",
    **{name: name.capitalize() for name in ("parameters", "size", "change", "factor", "level")},
}
STATISTICS = HEADERS | {  # of a whole fit
    "statistic": "F",
    "p_value": "p-value of F",
    "df": "Model df",
    "vcov": "Standard errors",
    "alpha": "Alpha",
    "lambda_min": "Lambda with the least error",
    "lambda_1se": "Lambda within one standard error",
    "quantile": "Quantile",
    "loss": "Loss",
    "first_stage_f": "First-stage F",
}
_P_VALUES = ("p_value", "p_holm", "p_tukey")
_LIMITS = ("conf_low", "conf_high", "lower", "upper")
_SAME_UNITS = ("estimate", "std_error", "fit", *_LIMITS)
_SHARES = [name for name in HEADERS if "_squared" in name]
_DECIMALS = dict.fromkeys(_SHARES, 3) | dict.fromkeys(["statistic", "cohens_d", "vif"], 2)
_DECIMALS |= dict.fromkeys(["aic", "bic"], 1)


def readable(
    frame: pl.DataFrame,
    headers: Mapping[str, str] = {},
    level: float | None = None,
    most: int | None = MOST_ROWS,
) -> list[Section]:
    """The table, and a note if it has over `most` rows. `level` is that of its intervals."""
    shown = frame if most is None else frame.head(most)
    alike = [name for name in _SAME_UNITS if shown.schema.get(name) == pl.Float64]
    errors = shown["std_error"].to_list() if "std_error" in alike else None
    together = dict(zip(alike, zip(*in_same_units(shown[alike].rows(), errors)))) if alike else {}
    columns = [together.get(column.name) or cells(column) for column in shown]
    names = HEADERS | {name: f"{HEADERS[name]} {percent(level)}" for name in _LIMITS if level}
    header = [headers.get(name) or names.get(name, name) for name in frame.columns]
    left = [j for j, dtype in enumerate(frame.dtypes) if not dtype.is_numeric()]
    table = Table(header, list(zip(*columns)), left)
    if shown.height == frame.height:
        return [table]
    return [table, Note(f"These are the first {shown.height:,} of {frame.height:,} rows.")]


def own_headers(frame: pl.DataFrame) -> dict[str, str]:
    """In a user's table, a short name such as `cp` or `size` is the user's, and stays."""
    ours = ("term", "estimate", "statistic", "fit", "lower", "upper", "fitted", "resid")
    return {name: name for name in frame.columns if "_" not in name and name not in ours}


def in_same_units(
    rows: Sequence[Sequence[float | None]], errors: Sequence[float | None] | None = None
) -> list[list[Cell]]:
    """With the same decimals throughout, or in each row if the rows' sizes are far apart. `errors`
    are the rows' standard errors, which the decimals must show."""
    sizes = [max(map(abs, _finite(row)), default=0.0) for row in rows]
    needs = [error or size / 10 for error, size in zip(errors or [None] * len(rows), sizes)]
    if 0 < max(sizes, default=0) < 30 * min(filter(None, sizes), default=0):
        sizes, needs = [max(sizes)] * len(rows), [min(filter(None, needs))] * len(rows)
    forms = map(number_form, sizes, needs)
    return [list(map(Cell, spelt(row, form), row)) for row, form in zip(rows, forms)]


def number_form(size: float, least: float) -> str:
    """For numbers up to `size`: three decimals, or fewer if they are large, or as many as give
    `least` two digits."""
    if not (size and least):
        return "z.0f"
    if not 1e-6 <= size < 1e15:
        return "z.2e"
    usual = 3 if size < 100 else 1 if size < 1000 else 0
    return f"z,.{max(usual, 1 - math.floor(math.log10(max(least, 1e-12 * size))))}f"


def cells(column: pl.Series) -> list[str]:
    values = column.to_list()
    if not column.dtype.is_numeric() or column.dtype.is_decimal():
        is_day = column.dtype == pl.Datetime and (column.dt.time() == dt.time()).all()
        return [_words(value.date() if value and is_day else value) for value in values]
    present = _finite(values)
    if column.name in _P_VALUES:
        texts = [p_text(value) for value in values]
    elif column.name in _DECIMALS and max(map(abs, present), default=0) < 1e15:
        texts = spelt(values, f"z,.{_DECIMALS[column.name]}f")
    elif (places := _own_decimals(present)) is not None:
        is_label = all(1800 <= v <= 2200 for v in present) or any(v >= 1e9 for v in present)
        texts = spelt(values, f"z{'' if is_label else ','}.{places}f")
        texts = [str(v) if is_label and isinstance(v, int) else t for v, t in zip(values, texts)]
    else:
        return [cell for (cell,) in in_same_units([[value] for value in values])]
    return [Cell(text, value) for text, value in zip(texts, values)]


def _own_decimals(values: Sequence[float]) -> int | None:
    """Those of data as it was typed, which is shown as it is: a year, an ID or a price."""
    if any(isinstance(value, float) and abs(value) >= 1e15 for value in values):
        return None
    return next((n for n in range(4) if all(round(value, n) == value for value in values)), None)


def spelt(values: Iterable[float | None], form: str) -> list[str]:
    return ["" if value is None or math.isnan(value) else format(value, form) for value in values]


def _finite(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None and math.isfinite(value)]


def _words(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, dt.date):
        return Cell(str(value), value)
    return "" if value is None else str(value)
