"""The fits of `lm_by` as a report's blocks."""

from collections.abc import Iterator

import polars as pl

from betahat.analysis.wording.names import column_names, unquoted
from betahat.display import Heading, Note, Section
from betahat.models.by_group.fits import GroupFits
from betahat.models.by_group.printing import MOST_GROUPS, spread
from betahat.reporting.document import Block
from betahat.reporting.readable import STATISTICS, readable
from betahat.reporting.result_parts import chart_of, in_reading_order

_ESTIMATES = ("term", "estimate", "std_error", "conf_low", "conf_high", "p_value")
_STATISTICS = ("nobs", "r_squared", "adj_r_squared", "sigma", "statistic", "p_value")


def group_blocks(fits: GroupFits, level: float, most: int | None) -> Iterator[Block]:
    most = most and most // 2  # for each of two tables, which share a workbook's sheet
    estimates, statistics = fits.tidy(level), fits.glance()
    names = column_names(fits.design, False)
    estimates = estimates.with_columns(pl.col("term").replace(names))

    def shown(
        table: pl.DataFrame, columns: tuple[str, ...], headers: dict[str, str]
    ) -> list[Section]:
        by = table.columns[: len(fits.by)]
        table = in_reading_order(table.select(*by, *columns), by)
        return readable(table, headers | dict(zip(by, fits.by)), level, most)

    yield fits.summary
    yield from (Note(unquoted(f"Note: {note}")) for note in fits.notes)
    yield chart_of(fits, "Each coefficient, group by group.", level=level)
    if statistics.height > MOST_GROUPS:
        yield Heading("Estimates across the groups")
        yield spread(estimates)
    yield Heading("Each group's coefficients")
    yield from shown(estimates, _ESTIMATES, {})
    yield Heading("Each group's fit")
    yield from shown(statistics, _STATISTICS, STATISTICS)
