"""One model's column in a table of models, in the user's own words and units."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from betahat.analysis.wording.names import (
    absorbed_names,
    coefficient_names,
    condition,
    response_name,
    term_name,
    unquoted,
)
from betahat.errors import listing
from betahat.formula.design import INTERCEPT, Term
from betahat.formula.functions import width
from betahat.formula.syntax import Node, name_node
from betahat.models.fit import Fit, Model, as_fit
from betahat.numerics.block import Array
from betahat.numerics.moments import Moments
from betahat.reporting.coefficients import (
    kind_of_errors,
    names_in,
    reference_levels,
    shown_estimates,
    wide_terms,
)

OLS = "OLS"
Key = tuple[str, ...]  # of a row of the table, and the same for a:b as for b:a


class Column:
    def __init__(self, model: Model, labels: Mapping[str, str], standardised: bool) -> None:
        self.model, self.fit, self.labels = model, model.regression, labels
        self.worded = _relabelled(self.fit, labels) if self.fit else None
        self.terms = self.fit.design.terms if self.fit else ()
        self.own_names = coefficient_names(model, False)
        self.keys = {
            name: tuple(sorted(text.split(" × "))) for name, text in self.own_names.items()
        }
        table = shown_estimates(model, 0.95)
        if standardised:
            table = _standardised(as_fit(model, "standardised="), table)
        worded = coefficient_names(self.worded or model, False)
        texts = [
            self.own_label(name, text) or worded[name]
            for name, text in table["term", "label"].rows()
        ]
        self.table = table.with_columns(label=pl.Series(texts, dtype=pl.String))
        self.rows: dict[Key, dict[str, Any]] = {
            self.keys[row["term"]]: row for row in self.table.iter_rows(named=True)
        }

    def own_label(self, *names: str) -> str | None:
        return next((self.labels[name] for name in names if name in self.labels), None)

    @property
    def response(self) -> str:
        if not (self.fit and self.worded):
            return ""
        own = self.own_label(response_name(self.fit.design))
        return own or response_name(self.worded.design)

    def keys_of(self, terms: Collection[Term]) -> list[Key]:
        names = names_in(self.fit.design, terms) if self.fit else []
        return [self.keys[name] for name in names]

    @property
    def wide_keys(self) -> list[Key]:
        return self.keys_of(wide_terms(self.fit.design)) if self.fit else []

    def aliases(self) -> Iterator[tuple[str, list[Key]]]:
        """Each name by which a user may ask for some of its coefficients."""
        for name, key in self.keys.items():
            yield from ((each, [key]) for each in (name, unquoted(name), self.own_names[name]))
        if self.fit is None:
            return
        design = self.fit.design
        for term in self.terms:
            keys = self.keys_of([term])
            names = [term.label, unquoted(term.label), term_name(design, term)]
            if len(columns := {n for v in term.variables for n in design.nodes[v].names()}) == 1:
                names += columns
            yield from ((name, keys) for name in names)

    def other_names(self) -> Iterator[str]:
        """Those that can have a label, though they may have no coefficient."""
        if self.fit:
            design = self.fit.design
            yield from (*design.kinds, *design.nodes, *map(unquoted, design.nodes))
            yield from (response_name(design), *absorbed_names(design))

    def effects(self) -> dict[str, list[Key]]:
        """Each factor's coefficients. An absorbed one has none."""
        if self.worded is None:
            return {}
        design = self.worded.design
        found = {
            term_name(design, term): self.keys_of([term])
            for term in self.terms
            if design.levels.keys() >= {*term.variables}
        }
        return found | {name: [] for name in absorbed_names(design)}

    def reference_levels(self, shown: Collection[Key]) -> list[tuple[str, str]]:
        terms = [term for term in self.terms if any(k in shown for k in self.keys_of([term]))]
        return reference_levels(self.worded.design, terms) if self.worded else []

    @property
    def estimator(self) -> str:
        if self.fit and self.fit.instruments:
            return "2SLS"
        return OLS if self.fit and self.fit.solution else self.model.method

    @property
    def errors(self) -> str | None:
        text = kind_of_errors(self.model)
        for name in self.fit.rows.clusters if self.fit and self.fit.rows else ():
            pieces = re.split(rf"(?<=\s){re.escape(name)}(?=\s)", text or "")
            text = self.labels.get(name, name).join(pieces)
        return text

    def remarks(self) -> list[str | None]:
        """What else the table's note must say of it, with None in the place of what is not so."""
        if (fit := self.worded) is None:
            return [None] * 5
        design, where, instruments = fit.design, fit.rows and fit.rows.where, None
        if whole := design.with_instruments:
            instrumented, excluded = (
                listing((term_name(design, t) for t in whole.terms if t.label in labels), 99)
                for labels in (whole.instrumented, whole.instruments)
            )
            instruments = f"Instruments for {instrumented}: {excluded}"
        return [
            instruments,
            design.weights and f"Weighted by {self.labels.get(design.weights, design.weights)}",
            f"Rows where {condition(where)}" if where else None,
            "Coefficients of zero are left out" if fit.penalty_path else None,
            None if design.has_constant else "There is no intercept, so R² is uncentred",
        ]


def _relabelled(fit: Fit, labels: Mapping[str, str]) -> Fit:
    """A copy, good only for naming things, whose columns and variables have the user's labels. So
    a label for `wt` serves `log(wt)` and `wt:hp` too."""
    if not labels:
        return fit
    design = fit.design
    kinds = dict(design.kinds)

    def renamed(node: Node) -> Node:
        own = labels.get(node.label, labels.get(unquoted(node.label)))
        if own is None or not node.names() or width(node) > 1:
            return replace(node, args=tuple(map(renamed, node.args)))
        kinds.setdefault(own, design.kinds[node.names()[0]])
        return name_node(own)

    nodes = {label: renamed(node) for label, node in design.nodes.items()}
    return replace(fit, design=replace(design, nodes=nodes, kinds=kinds))


def _standardised(fit: Fit, table: pl.DataFrame) -> pl.DataFrame:
    spreads = _spreads(fit)
    ratios = dict(zip(fit.design.names, spreads / (spreads[-1] or np.nan)))
    table = table.filter(pl.col("term").is_in(fit.design.names), pl.col("term") != INTERCEPT)
    scaled = pl.col("^(estimate|std_error|conf_low|conf_high)$")
    ratio = pl.Series([ratios[name] for name in table["term"]], dtype=pl.Float64)
    return table.with_columns((scaled * ratio).fill_nan(None))


def _spreads(fit: Fit) -> Array:
    """In proportion to the standard deviations of Z's columns, with any absorbed effects in."""
    if fit.inference and fit.design.is_plain:
        return fit.inference.whitening.root.spread
    rows = fit.require_rows("standardised=")
    if fit.penalty_path and (sds := fit.column_sds()) is not None:  # it may be too wide for X'X
        y, weights = rows.gather(lambda chunk: np.array([chunk.response, chunk.weights_or_ones]))
        return np.r_[0, sds, np.cov(y, aweights=weights, ddof=0) ** 0.5]
    raw = rows.changed(within=None)
    moments = raw.fold(lambda chunk: Moments.of(chunk.block, chunk.weights), Moments.merge)
    return moments.cross.diagonal() ** 0.5
