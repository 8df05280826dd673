"""A design in the saved format: how the columns of a table become the model's columns."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from betahat.data.reading.cells import Notation
from betahat.data.sources.frames import Names
from betahat.data.sources.kinds import DATE, LOGICAL, NUMBER, TEXT
from betahat.formula.constants import validate_constants
from betahat.formula.design import Design
from betahat.formula.functions import FACTOR, check, width
from betahat.formula.levels import Levels
from betahat.formula.syntax import Node, parse
from betahat.numerics.block import Array
from betahat.storage.members import Member

_KINDS = (NUMBER, DATE, LOGICAL, TEXT)


def write_design(design: Design, ranges: Array) -> dict[str, Any]:
    columns: dict[str, dict[str, Any]] = {n: {"kind": kind} for n, kind in design.kinds.items()}
    for name, ends in zip(design.numeric_predictors, ranges.T):
        columns[name]["range"] = ends
    for name in design.notations.keys() & columns:
        columns[name]["notation"] = asdict(design.notations[name])
    labels = [*design.variables, *design.offsets, str(design.response)]
    variables: dict[str, Any] = {k: {"expression": design.nodes[k].label} for k in labels}
    for label, levels in design.levels.items():
        variables[label]["levels"] = asdict(levels)
    return {
        "formula": design.formula,
        "response": design.response,
        "intercept": design.intercept,
        "offsets": design.offsets,
        "weights": design.weights,
        "from_arrays": design.from_arrays,
        "columns": columns,
        "variables": variables,
        "constants": design.constants,
        "terms": [{"variables": t.variables, "all_levels": t.full} for t in design.terms],
    } | _write_panel(design)


def _write_panel(design: Design) -> dict[str, Any]:
    if design.is_plain:
        return {}
    return {
        "absorbed_factors": design.absorbed,
        "instrumented": design.instrumented,
        "instruments": design.instruments,
    }


def read_design(model: Member) -> tuple[Design, Array]:
    """The design, and the ranges of its numeric predictors."""
    columns, variables = model["columns"].members(), model["variables"].members()
    kinds = {name: column["kind"].text(_KINDS) for name, column in columns.items()}
    find = Names(list(kinds)).find
    nodes = {label: parse(each["expression"].text(), find) for label, each in variables.items()}
    levels = {k: _levels(each["levels"]) for k, each in variables.items() if each.get("levels")}
    response, offsets = model["response"].text(nodes), model["offsets"].texts(nodes)
    for label, node in nodes.items():
        _require_kind(
            variables[label], node, kinds, levels.get(label), label in (response, *offsets)
        )
    absorbed = tuple(factor.texts() for factor in _optional(model, "absorbed_factors").items())
    for label in (label for factor in absorbed for label in factor):
        node = nodes.setdefault(label, parse(label, find))
        check(node, kinds)
        if width(node) > 1 or not node.names():
            model["absorbed_factors"].refuse("variables with one label a row")
    constants = {label: each.value for label, each in model["constants"].members().items()}
    validate_constants(nodes.values(), constants)
    terms = [term["variables"].texts(variables) for term in model["terms"].items()]
    if not all(0 < len(term) == len(set(term)) for term in terms):
        model["terms"].refuse("terms of one or more distinct variables")
    weighable = [name for name, kind in kinds.items() if kind in (NUMBER, LOGICAL)]
    design = Design(
        formula=model["formula"].text(),
        response=response,
        intercept=model["intercept"].flag(),
        offsets=offsets,
        weights=model["weights"].text(weighable) if model["weights"] else None,
        kinds=kinds,
        from_arrays=model["from_arrays"].flag(),
        constants=constants,
        nodes=nodes,
        absorbed=absorbed,
        instrumented=_optional(model, "instrumented").texts([":".join(term) for term in terms]),
        notations={n: _notation(c["notation"]) for n, c in columns.items() if c.get("notation")},
    ).with_terms(terms, levels)
    design = replace(design, instruments=_optional(model, "instruments").texts())
    for term, saved in zip(design.terms, model["terms"].items()):
        if saved["all_levels"].texts() != term.full:
            saved["all_levels"].refuse(f"{list(term.full)}, as R codes this term")
    ranges = [columns[name]["range"].numbers(2, finite=False) for name in design.numeric_predictors]
    return design, np.reshape(ranges, (-1, 2)).T


def _optional(model: Member, key: str) -> Member:
    """A list that is empty where it is absent."""
    return model.get(key) or Member([], f"{model.place}.{key}")


def _require_kind(
    saved: Member, node: Node, kinds: dict[str, str], levels: Levels | None, is_number: bool
) -> None:
    kind = check(node, kinds)
    if is_number and (levels or width(node) > 1):
        saved.refuse("one number a row")
    if (kind in (TEXT, FACTOR) and not levels) or (levels and kind not in (FACTOR, levels.kind)):
        saved.refuse(f"a variable whose levels suit its {kind} values")


def _levels(saved: Member) -> Levels:
    kind, labels = saved["kind"].text(_KINDS), saved["labels"].texts()
    values = saved["values"].texts() if kind == TEXT else tuple(saved["values"].numbers().tolist())
    if not 2 <= len(set(values)) == len(values) == len(labels or values):
        saved.refuse("two or more distinct values, with a label for each or for none")
    return Levels(kind, values, labels)


def _notation(saved: Member) -> Notation:
    return Notation(
        saved["decimal"].text((".", ",")) if saved["decimal"] else None,
        saved["dates"].text(("dmy", "mdy", "ym")) if saved["dates"] else None,
        saved["unit"].text() if saved["unit"] else None,
        saved["missing"].texts() if saved["missing"] else None,
    )
