"""The values at which a question holds each predictor: its levels, its mean, or those given."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from betahat.analysis.arguments import flattened
from betahat.data.sources.frames import Column, Names, as_column
from betahat.data.sources.kinds import DATE, NUMBER, TEXT, as_kind, is_string, kind_of
from betahat.display import number
from betahat.errors import BetahatError, listing
from betahat.formula.chunk import Chunk, variable_value
from betahat.formula.design import Design
from betahat.formula.functions.entry import CALENDAR
from betahat.formula.levels import UNSEEN, Levels, distinct, in_order
from betahat.formula.meaning import grouping_columns
from betahat.formula.rows import Rows
from betahat.formula.syntax import Node
from betahat.numerics.block import Array


@dataclass(frozen=True)
class Setting:
    """Values of a column; or, where `variable` names one of the design's factors, its codes."""

    levels: Levels
    variable: str | None = None
    is_mean: bool = False

    @classmethod
    def of_codes(cls, design: Design, variable: str, codes: Array) -> "Setting":
        names = tuple(design.levels[variable].names[code] for code in codes)
        return cls(Levels(NUMBER, tuple(codes.astype(float).tolist()), names), variable)

    @property
    def names(self) -> list[str]:
        return self.levels.names

    @property
    def values(self) -> Column:
        values = self.levels.values
        return pl.Series(values) if self.levels.kind == TEXT else np.array(values)

    def places(self, chunk: Chunk, name: str) -> Array:
        """Each row's place among the values; negative where it has none of them."""
        column = chunk.values[self.variable].astype(float) if self.variable else chunk.columns[name]
        return self.levels.codes(chunk.among_kept(column))


def variable_values(
    design: Design,
    labels: Sequence[str],
    settings: Mapping[str, Setting],
    columns: Mapping[str, Column],
    height: int,
) -> dict[str, Array]:
    """Of these variables, from `columns`, which hold a value of each setting for each row."""
    coded = {each.variable: name for name, each in settings.items() if each.variable}
    with np.errstate(all="ignore"):
        return {
            label: np.asarray(columns[coded[label]], np.intp)
            if label in coded
            else variable_value(design, label, columns, height)
            for label in labels
        }


def named(design: Design, by: str | Sequence[str], at: Mapping[str, Setting]) -> list[str]:
    """The predictors that `by` names. A factor made from a number, such as `month(date)`, goes by
    its own label unless `at` gives that number."""
    texts = flattened([by])
    if not texts or not all(isinstance(text, str) for text in texts):
        raise BetahatError("Give by as a column's name, or a list of names.")
    crossings, found = {term.label: term.variables for term in design.terms}, []
    for text in (part for whole in texts for part in crossings.get(whole, [whole])):
        name = _finder(design).find(text)
        node = design.nodes[name] if name not in design.predictors else None
        if node and len(node.names()) == 1:
            column = node.names()[0]
            has_levels = not node.args or _is_grouping(design, column)
            if name not in design.levels or column in at or has_levels:
                name = column
        found.append(name)
    if len(set(found)) < len(found):
        raise BetahatError(f"by names a predictor twice: {listing(found)}.")
    return found


def _finder(design: Design) -> Names:
    """Of the predictors, and of the variables that are factors or come from one column."""
    labels = (
        k for k in design.variables if k in design.levels or len(design.nodes[k].names()) == 1
    )
    return Names([*design.predictors, *labels], "predictor")


def given(design: Design, at: Mapping[str, Any] | None) -> dict[str, Setting]:
    """The settings that `at` asks for."""
    if not isinstance(at, Mapping | None):
        raise BetahatError("Give at as a dict of columns' values, as in at={'size': [1, 2]}.")
    find = Names(design.predictors, "predictor").find
    return {(name := find(str(k))): _given(design, name, v) for k, v in (at or {}).items()}


def _given(design: Design, name: str, asked: Any) -> Setting:
    kind, column, factor = design.kinds[name], as_column(asked, name), _own_factor(design, name)
    if kind_of(column) is None:
        raise BetahatError(f"at needs a value, or a flat list of values, for {name}.")
    names = design.levels[factor].names if factor else []
    if factor and is_string(column) and len(column) and {*column} <= {*names}:
        codes = np.array([names.index(each) for each in dict.fromkeys(column)])
        return Setting.of_codes(design, factor, codes)
    values = tuple(dict.fromkeys(pl.Series(as_kind(column, kind, name, 0)).to_list()))
    if not values or any(v is None or (kind != TEXT and not np.isfinite(v)) for v in values):
        raise BetahatError(f"at needs values for {name}, none of them missing.")
    setting = Setting(Levels(kind, values))
    for label in (label for label in design.levels if design.nodes[label].names() == [name]):
        with np.errstate(all="ignore"):
            codes = variable_value(design, label, {name: setting.values}, len(values))
        if codes.min() < 0:
            raise BetahatError(
                f"'{setting.names[codes.argmin()]}', given in at, is not a level of {label}. "
                f"It has {listing(map(repr, design.levels[label].names), 12)}."
            )
        if label == factor and len(set(codes)) == len(codes):
            return Setting.of_codes(design, label, codes)
    return setting


def _sole_factor(design: Design, name: str) -> str | None:
    """The factor that is made from this column alone, if nothing else uses the column."""
    users = [k for k in (*design.variables, *design.offsets) if name in design.nodes[k].names()]
    alone = len(users) == 1 and users[0] in design.levels
    return users[0] if alone and design.nodes[users[0]].names() == [name] else None


def _own_factor(design: Design, name: str) -> str | None:
    """The same, where the column's values are groups."""
    factor = _sole_factor(design, name)
    return factor if factor and _is_grouping(design, name) else None


def _is_grouping(design: Design, name: str) -> bool:
    nodes = (design.nodes[label] for label in design.levels)
    groups = (name in grouping_columns(node) and not _is_calendar(node) for node in nodes)
    return design.kinds[name] == TEXT or any(groups)


def _is_calendar(node: Node) -> bool:
    return any(inner.args and inner.text in (*CALENDAR, "year") for inner in node.walk())


def usual(rows: Rows, by: Sequence[str], at: Mapping[str, Setting]) -> dict[str, Setting]:
    """The levels of each factor, and of each number that has two values, and the other numbers'
    means. A season, or a factor in `by`, has its levels even if it is made from such a number."""
    design, columns = rows.design, _surveyed(rows)
    keys = {}  # for each factor that is set to its own levels, the name that it goes by
    for label in design.levels:
        node = design.nodes[label]
        name = node.names()[0]
        is_free = all(columns[each].is_mean and each not in at for each in node.names())
        if label in by and label not in columns:
            keys[label] = label
        elif (name in by or not columns[name].is_mean) and _sole_factor(design, name):
            keys[label] = name
        elif is_free and _is_calendar(node):
            keys[label] = label
    for name in by:
        if name not in (*at, *keys.values()) and columns[name].is_mean:
            raise BetahatError(
                f"{name} is numeric. Give its values, as in at={{'{name}': [1, 2]}}, or make it "
                "a factor in the formula."
            )
    others = (design.nodes[k] for k in (*design.variables, *design.offsets) if k not in keys)
    used = {*by, *keys.values(), *(name for node in others for name in node.names())}
    return {name: each for name, each in columns.items() if name in used} | {
        key: Setting.of_codes(design, label, np.flatnonzero(rows.census.level_counts[label]))
        for label, key in keys.items()
    }


def _surveyed(rows: Rows) -> dict[str, Setting]:
    design = rows.design
    grouping = {name for name in design.predictors if _is_grouping(design, name)}
    ends = dict(zip(design.numeric_predictors, rows.census.ranges.T.tolist()))

    def summarise(chunk: Chunk) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for name in design.predictors:
            x: Any = chunk.among_kept(chunk.columns[name])
            if name in grouping:
                found[name] = distinct(x)
            else:
                x = x[x == x]
                between = (x != ends[name][0]) & (x != ends[name][1])
                found[name] = np.array([np.sum(x - ends[name][0]), len(x), between.sum()])
        return found

    def merge(a: dict[str, Any], b: dict[str, Any]) -> dict[str, Any]:
        return {k: v | b[k] if k in grouping else v + b[k] for k, v in a.items()}

    own_order = {design.nodes[k].text: levels.values for k, levels in design.levels.items()}
    settings = {}
    for name, found in rows.fold(summarise, merge).items():
        kind = design.kinds[name]
        if name in grouping or not found[2]:
            values = found if name in grouping else set(ends[name])
            levels = Levels(kind, tuple(in_order(values, kind, own_order.get(name, ()))))
            settings[name] = Setting(levels)
        else:
            mean = ends[name][0] + found[0] / found[1]
            levels = Levels(kind, (mean,))
            label = levels.names[0][:16] if kind == DATE else number(mean)
            settings[name] = Setting(replace(levels, labels=(label,)), is_mean=True)
    return settings


def is_unseen(design: Design, values: Mapping[str, Array]) -> Array | bool:
    """Which rows have a level, such as a cell of `interaction(a, b)`, that the fit has not."""
    return np.any([codes == UNSEEN for k, codes in values.items() if k in design.levels], axis=0)
