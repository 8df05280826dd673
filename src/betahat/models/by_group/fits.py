"""The result of `lm_by`."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from betahat.display import Heading, Printable, Section, note_sections
from betahat.errors import BetahatError, count, listing, require_choice
from betahat.formula.design import Design
from betahat.models.by_group.grouped import Grouped
from betahat.models.by_group.prediction import predictions
from betahat.models.by_group.printing import GROUP, estimate_sections, group_notes
from betahat.models.by_group.separately import Outcome
from betahat.models.by_group.together import Together
from betahat.models.fit import Scale
from betahat.models.linear.lm import LeastSquares, LinearFit
from betahat.models.prediction import Interval
from betahat.models.tables import checked_level, coefficient_columns, frame
from betahat.numerics.block import Array


@dataclass(frozen=True, repr=False, eq=False)
class GroupFits(Printable):
    """The result of `lm_by`. `fits["north"]`, or `fits["north", 2024]`, is one group's ordinary
    fit. Like a dict, it has `keys()`, `values()` and `items()`, of the groups that were fitted."""

    grouped: Grouped
    estimator: LeastSquares
    together: Together | None
    outcomes: dict[int, Outcome]  # of the groups that were fitted separately
    failures: dict[int, str]
    used: Array  # the rows of each group

    @property
    def design(self) -> Design:
        """With every level that any group has."""
        return self.grouped.rows.design

    @property
    def formula(self) -> str:
        return self.design.formula

    @property
    def has_confidence_interval(self) -> bool:
        return not self.design.absorbed

    @property
    def has_prediction_interval(self) -> bool:
        return self.design.is_plain and not self.design.weights

    @property
    def inputs(self) -> tuple[str, ...]:
        """The files that the rows were read from."""
        return self.grouped.rows.inputs

    @property
    def summary(self) -> str:
        """How many groups there are, of what sizes, and the kind of standard errors."""
        least, most = int(self.used.min()), int(self.used.max())
        sizes = count(most, "row") if least == most else f"{least:,} to {count(most, 'row')}"
        kind = self.estimator.vcov
        return f"{count(len(self.used), 'group')} of {sizes}, with {kind} standard errors."

    @property
    def by(self) -> list[str]:
        """The columns that label the groups."""
        return list(self.grouped.by.values())

    @cached_property
    def notes(self) -> list[str]:
        noted = [group for group, outcome in self.outcomes.items() if outcome.has_own_notes]
        failed = {group: self.why_not(group) for group in self.failures}
        return group_notes(self.grouped, self._coefficients, failed, noted)

    def why_not(self, group: int) -> str:
        return (
            f"Where {self.grouped.labels.condition(group, self.grouped.by)}: {self.failures[group]}"
        )

    def tidy(self, level: float = 0.95) -> pl.DataFrame:
        """The groups' columns, and then those of each fit's `tidy`."""
        table = self._coefficients
        estimates, errors, df = (table[n].to_numpy() for n in ("estimate", "std_error", "df"))
        columns = frame(
            {"term": table["term"], **coefficient_columns(estimates, errors, df, level)}
        )
        return self._labelled(columns.with_columns(table[GROUP]))

    def glance(self) -> pl.DataFrame:
        """The groups' columns, and then those of each fit's `glance`."""
        return self._labelled(self._statistics(with_mae=True))

    def predict(
        self,
        new: Any = None,
        *,
        interval: Interval | None = None,
        level: float = 0.95,
        scale: Scale = "model",
    ) -> pl.DataFrame:
        """As a fit's `predict`, with each row's own group's fit. A row is null where its group
        has no fit, or lacks its level of a factor."""
        require_choice("interval", interval, (None, "confidence", "prediction"))
        require_choice("scale", scale, ("model", "response"))
        checked_level(level)
        return predictions(self.grouped, self.estimator, self.together, new, interval, level, scale)

    def sections(self) -> list[Section]:
        weighted = f", weighted by {self.design.weights}" if self.design.weights else ""
        return [
            Heading(f"Linear models by {listing(self.by)}: {self.formula}{weighted}"),
            self.summary,
            *estimate_sections(self.grouped, self._coefficients, self._statistics(with_mae=False)),
            *note_sections(self.notes),
        ]

    @cached_property
    def _coefficients(self) -> pl.DataFrame:
        design, names = self.design, ("estimate", "std_error", "df")
        terms = design.without_instruments().names[design.columns.start :]
        nothing = Outcome(list(terms), np.full((3, len(terms)), np.nan), {}, False)
        apart = self.outcomes | dict.fromkeys(self.failures, nothing)
        tables = []
        if together := self.together:
            order, solutions = self.grouped.labels.order, together.solutions
            ranks, places = np.nonzero((together.wanted & together.settled).T[order])
            groups = order[ranks]
            numbers = solutions.estimates[places, groups], together.std_errors[places, groups]
            own = dict(zip(names, (*numbers, 1.0 * solutions.df_residual[groups])))
            tables += [frame({GROUP: groups, "term": pl.Series(design.names)[places], **own})]
        if apart:
            groups = np.repeat(list(apart), [len(each.terms) for each in apart.values()])
            labels = pl.Series([t for each in apart.values() for t in each.terms], dtype=pl.String)
            own = dict(zip(names, np.hstack([each.coefficients for each in apart.values()])))
            tables += [frame({GROUP: groups, "term": labels, **own})]
        return self._in_order(pl.concat(tables)) if apart else tables[0]

    def _statistics(self, with_mae: bool) -> pl.DataFrame:
        """The mean absolute errors take another pass."""
        tables = [frame({GROUP: np.array(list(self.failures), int)})]
        if (together := self.together) and together.settled.any():
            kinds = pl.Series(["classical", together.vcov])[1 * (together.solutions.rss > 0)]
            mae = {"mae": together.residual_means[0]} if with_mae else {}
            own = {**together.statistics(), **mae, "nobs": self.used, "vcov": kinds}
            tables += [frame({GROUP: np.arange(len(kinds)), **own}).filter(together.settled)]
        if rows := [{GROUP: g, **each.statistics} for g, each in self.outcomes.items()]:
            tables += [frame({name: [row[name] for row in rows] for name in rows[0]})]
        table = self._in_order(pl.concat(tables, how="diagonal_relaxed"))
        return table.with_columns(pl.col("nobs").fill_null(pl.Series(self.used[table[GROUP]])))

    def _in_order(self, table: pl.DataFrame) -> pl.DataFrame:
        ranks = self.grouped.labels.order.argsort()
        return table[ranks[table[GROUP].to_numpy()].argsort(kind="stable")]

    def _labelled(self, table: pl.DataFrame) -> pl.DataFrame:
        """A column of labels that has the name of a result, such as `term`, gains `_group`."""
        labels = self.grouped.labels.table[table[GROUP]]
        labels.columns = [f"{name}_group" if name in table else name for name in self.by]
        return labels.hstack(table.drop(GROUP))

    @cached_property
    def _places(self) -> dict[Any, int]:
        """Of the groups, in order, by their keys."""
        labels = self.grouped.labels
        table = labels.table[labels.order]
        keys = table.rows() if table.width > 1 else table.to_series().to_list()
        return dict(zip(keys, labels.order.tolist()))

    @cached_property
    def _places_by_text(self) -> dict[tuple[str, ...], int]:
        table = self.grouped.labels.table.cast(pl.String)
        return {row: group for group, row in enumerate(table.rows())}

    def _place(self, key: Any) -> int | None:
        """A key may also be given as it prints, as a date or a categorical number may be."""
        parts = tuple(key) if isinstance(key, tuple | list) else (key,)
        key = parts[0] if len(parts) == 1 else parts
        if all(isinstance(part, Hashable) for part in parts) and key in self._places:
            return self._places[key]
        return self._places_by_text.get(tuple(map(str, parts)))

    def __getitem__(self, key: Any) -> LinearFit:
        labels = self.grouped.labels
        if (group := self._place(key)) is None:
            raise BetahatError(
                f"There is no group {key!r:.60} of {listing(self.by)}. The groups are "
                f"{labels.listing(labels.order)}."
            )
        if group in self.failures:
            raise BetahatError(f"This group cannot be fitted. {self.why_not(group)}")
        ((_, source),) = self.grouped.sources(np.array([group]))
        return self.estimator.fit(self.grouped.rows_of(group, source))

    def __contains__(self, key: Any) -> bool:
        return (group := self._place(key)) is not None and group not in self.failures

    def __len__(self) -> int:
        return len(self.used) - len(self.failures)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def keys(self) -> list[Any]:
        return [key for key, group in self._places.items() if group not in self.failures]

    def values(self) -> Iterator[LinearFit]:
        return map(self.__getitem__, self)

    def items(self) -> Iterator[tuple[Any, LinearFit]]:
        return zip(self, self.values())
