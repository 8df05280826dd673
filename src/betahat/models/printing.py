"""What the printed summaries of fits share."""

import polars as pl

from betahat.display import Section, Table, aligned, number, p_value, stars
from betahat.numerics.block import Array


def coefficient_sections(tidy: pl.DataFrame, letter: str, df: Array | None = None) -> list[Section]:
    """R's layout, for t or z tests as `letter` says. `df` is shown where each term has its own."""
    terms, estimates, errors, statistics, p = (column.to_list() for column in tidy[:, :5])
    both = aligned(estimates + errors)
    columns = {
        "": terms,
        "Estimate": both[: len(terms)],
        "Std. Error": both[len(terms) :],
        **({} if df is None else {"df": ["NA" if v != v else f"{v:.1f}" for v in df]}),
        f"{letter} value": ["NA" if v is None else f"{v:.3f}" for v in statistics],
        f"Pr(>|{letter}|)": [p_value(v) for v in p],
        " ": [stars(v) for v in p],
    }
    table = Table(list(columns), list(zip(*columns.values())), (0, len(columns) - 1))
    legend = "Significance: *** p < 0.001, ** p < 0.01, * p < 0.05, . p < 0.1"
    return [table, legend] if any(columns[" "]) else [table]


def error_sizes(rmse: float, mae: float) -> str:
    return f"RMSE: {number(rmse)}, MAE: {number(mae)} (these divide by n)"
