"""What each control does. A public method takes the control's values, and gives a new analysis."""

import datetime as dt
import math
from dataclasses import replace
from typing import Any

import polars as pl

from betahat.app import tables
from betahat.app.choices import Choices
from betahat.app.columns import Column, columns
from betahat.app.state import Analysis, Data, DataFile, Model, updated
from betahat.data.datasets import CREDITS
from betahat.data.reading.options import Options
from betahat.data.sources.kinds import DATE, LOGICAL, NUMBER
from betahat.data.sources.months import first_days
from betahat.errors import BetahatError, require_choice
from betahat.formula.syntax import parse, quoted

METHODS = {
    "lm": "Least squares",
    "lad": "Absolute loss (the median)",
    "ridge": "Ridge penalty",
    "lasso": "Lasso penalty",
    "elastic_net": "Elastic net penalty",
}
OPTIONS = dict.fromkeys(METHODS, ("weights",)) | {"lm": ("weights", "vcov", "cluster"), "lad": ()}
COMPARISONS = {
    "==": "is",
    "!=": "is not",
    ">": "is above",
    ">=": "is at least",
    "<": "is below",
    "<=": "is at most",
}
_MOVING_ROWS = ("sheet", "cells", "header", "separator")


class Edits:
    def __init__(self, analysis: Analysis) -> None:
        self._now = analysis

    # The data

    def example(self, name: str) -> Analysis:
        require_choice("The example", name, CREDITS)
        return Analysis(Data(DataFile(name)))

    def reading(self, option: str, value: Any) -> Analysis:
        data = replace(self._data, file=_reread(self._data.file, option, value))
        if option in _MOVING_ROWS:
            data = replace(data, excluded=(), sort_by=None)
        return replace(self._now, data=data, typed=())

    def kind(self, name: str, kind: str) -> Analysis:
        if not (old := self._columns[name]).can_switch or kind == old.kind:
            return self._now
        new, choices = replace(old, is_switched=not old.is_switched), self._choices
        if shape := choices.shape_of(old):
            choices = choices.replacing(shape, new.plain)
        if choices.response_column == name:
            choices = replace(choices, response=new.plain if kind == NUMBER else "")
        return replace(self._with_choices(choices), switched=self._now.switched ^ {name})

    def filter(self, name: str, comparison: str, value: str) -> Analysis:
        require_choice("The comparison", comparison, COMPARISONS)
        column = self._columns[name]
        label = column.plain if column.kind == NUMBER else column.label
        if column.is_months:
            label, value = f"as.Date({column.label})", _first_day(value)
        if column.stored == LOGICAL:
            require_choice(name, constant := value.strip().upper(), ("TRUE", "FALSE"))
        elif NUMBER in (column.kind, column.stored):
            constant = repr(_number(name, value)).removesuffix(".0")
        else:
            constant = quoted(value.strip(), '"')
        return self.condition(f"{label} {comparison} {constant}")

    def condition(self, text: str) -> Analysis:
        data = self._data
        filters = tuple(dict.fromkeys([*data.filters, text.strip()]))
        for each in filters[-1:], filters:  # alone first, so that an error points into the text
            tables.numbers_meeting(data.file, data.sort_by, each)
        return self._with_data(filters=filters)

    def drop_filter(self, text: str) -> Analysis:
        return self._with_data(filters=tuple(each for each in self._data.filters if each != text))

    def use_row(self, number: int, is_used: bool) -> Analysis:
        excluded = {*self._data.excluded} - {number} | (set() if is_used else {int(number)})
        return self._with_data(excluded=tuple(sorted(excluded)))

    def use_all_rows(self) -> Analysis:
        return self._with_data(excluded=())

    def unsort(self) -> Analysis:
        return self._with_data(sort_by=None)

    # The model

    def response(self, name: str) -> Analysis:
        response = self._columns[name].plain if name else ""
        return self._with_choices(replace(self._choices.without(name), response=response))

    def response_shape(self, variable: str) -> Analysis:
        return self._with_choices(replace(self._choices, response=variable))

    def predictor(self, name: str, is_used: bool) -> Analysis:
        others, term = self._choices.without(name), (self._columns[name].plain,)
        return self._with_choices(others.adding(term) if is_used else others)

    def all_predictors(self) -> Analysis:
        choices = self._choices
        taken = {*choices.variables, choices.response_column, *dict(self._model.options).values()}
        usable = (c for c in self._columns.values() if c.stored and (c.is_months or not c.is_label))
        free = (c for c in usable if c.name not in taken and c.label not in choices.absorbed)
        return self._with_choices(choices.adding(*((column.plain,) for column in free)))

    def no_predictors(self) -> Analysis:
        return self._with_choices(replace(self._choices, terms=()))

    def shape(self, name: str, variable: str) -> Analysis:
        old = self._choices.shape_of(self._columns[name])
        return self._with_choices(self._choices.replacing(old, variable))

    def season(self, name: str, variable: str) -> Analysis:
        old = self._choices.season_of(self._columns[name])
        return self._with_choices(self._choices.replacing(old, variable))

    def interaction(self, first: str, second: str) -> Analysis:
        if first == second:
            raise BetahatError("Choose two different predictors.")
        choices = self._choices
        a, b = (choices.variables.get(n) or [self._columns[n].plain] for n in (first, second))
        return self._with_choices(choices.adding(*((x, y) for x in a for y in b)))

    def drop_term(self, term: list[str]) -> Analysis:
        return self._with_choices(self._choices.dropping(tuple(term)))

    def intercept(self, is_used: bool) -> Analysis:
        return self._with_choices(replace(self._choices, intercept=is_used))

    def absorb(self, name: str) -> Analysis:
        if not name:
            return self._now
        choices = self._choices.without(name)
        absorbed = tuple(dict.fromkeys([*choices.absorbed, self._columns[name].label]))
        return self._with_choices(replace(choices, absorbed=absorbed))

    def drop_absorbed(self, factor: str) -> Analysis:
        absorbed = tuple(each for each in self._choices.absorbed if each != factor)
        return self._with_choices(replace(self._choices, absorbed=absorbed))

    def formula(self, text: str) -> Analysis:
        """It stays as it was typed, unless it has a '.' or a switched column to spell out."""
        typed = Choices.of(text := " ".join(text.strip().splitlines()), tuple(self._columns))
        meant = typed.with_kinds(self._columns)
        has_dot = text and any(node.kind == "dot" for node in parse(text, str).walk())
        return self._with_model(formula=meant.formula if has_dot or meant != typed else text)

    def method(self, name: str) -> Analysis:
        require_choice("The method", name, METHODS)
        options = tuple(pair for pair in self._model.options if pair[0] in OPTIONS[name])
        return self._with_model(method=name, options=options)

    def option(self, name: str, value: str | None) -> Analysis:
        """A kind of standard error takes the place of a cluster, and the other way round."""
        require_choice("The option", name, OPTIONS[self._model.method])
        cleared = {"vcov": None, "cluster": None} if value and name != "weights" else {}
        now = self._with_model(options=updated(self._model.options, cleared | {name: value}))
        dates = [each for each in self._choices.variables if self._columns[each].kind == DATE]
        if (name, value) == ("vcov", "HAC") and dates:  # which go by the order of the rows
            return Edits(now)._with_data(sort_by=self._data.sort_by or dates[0])
        return now

    def level(self, level: str) -> Analysis:
        return replace(self._now, level=_number("The level", level))

    def remedy(self, remedy: dict[str, Any]) -> Analysis:
        """With the fields of a check's `Remedy`."""
        now = self.formula(remedy["formula"]) if remedy["formula"] else self._now
        now = Edits(now).method(remedy["method"] or now.model.method)
        for name, value in remedy["options"].items():
            if name in OPTIONS[now.model.method]:
                now = Edits(now).option(name, value)
        for number in tables.numbers_at(self._data, remedy["left_out"]):
            now = Edits(now).use_row(number, False)
        return Edits(now)._with_data(sort_by=remedy["sort_by"]) if remedy["sort_by"] else now

    # Comparing and predicting

    def keep(self) -> Analysis:
        return replace(self._now, kept=tuple(dict.fromkeys([*self._now.kept, self._model])))

    def use_kept(self, place: int) -> Analysis:
        return replace(self._now, model=self._now.kept[place])

    def drop_kept(self, place: int) -> Analysis:
        return replace(self._now, kept=self._now.kept[:place] + self._now.kept[place + 1 :])

    def value(self, name: str, text: str) -> Analysis:
        column = self._columns[name]
        if column.kind == DATE:
            text = _first_day(text)
        if text and {column.kind, column.stored} & {DATE, NUMBER}:
            (_date if column.kind == DATE else _number)(name, text)
        return replace(self._now, typed=updated(self._now.typed, {name: text}))

    def new_reading(self, option: str, value: Any) -> Analysis:
        file = self._now.new_file
        return replace(self._now, new_file=file and _reread(file, option, value))

    def forecast(self, option: str, value: str) -> Analysis:
        require_choice("The option", option, ("periods", "time", "step"))
        if option == "periods" and not (value.isdecimal() and int(value) > 0):
            raise BetahatError("Give the number of periods as a whole number, 1 or more.")
        given = int(value) if option == "periods" else value
        return replace(self._now, forecast=updated(self._now.forecast, {option: given}))

    @property
    def _data(self) -> Data:
        if self._now.data is None:
            raise BetahatError("Open some data first.")
        return self._now.data

    @property
    def _model(self) -> Model:
        return self._now.model

    @property
    def _columns(self) -> dict[str, Column]:
        return columns(self._data.file, self._now.switched)

    @property
    def _choices(self) -> Choices:
        return choices_of(self._now)

    def _with_data(self, **changes: Any) -> Analysis:
        return replace(self._now, data=replace(self._data, **changes))

    def _with_model(self, **changes: Any) -> Analysis:
        return replace(self._now, model=replace(self._model, **changes))

    def _with_choices(self, choices: Choices) -> Analysis:
        return self._with_model(formula=choices.formula)


def choices_of(analysis: Analysis) -> Choices:
    """None are made where the formula does not suit the table, as after a change of sheet."""
    try:
        data, formula = analysis.data, analysis.model.formula
        return Choices.of(formula, tables.names(data.file)) if data and formula else Choices()
    except BetahatError:
        return Choices()


def _reread(file: DataFile, option: str, value: Any) -> DataFile:
    if option == "missing":
        value = tuple(filter(None, map(str.strip, value.split(";")))) or None
    cleared = {"cells": None, "header": None} if option == "sheet" else {}
    reading = updated(file.reading, cleared | {option: value})
    Options(**dict(reading))  # refuses a bad value
    return replace(file, reading=reading)


def _number(name: str, text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise BetahatError(f"{name} needs a number, written as in 1234.5, not '{text}'.")


def _first_day(text: str) -> str:
    """Of a month or a quarter. Other text stays as it is."""
    return str(first_days(pl.Series([text]))[0] or text)


def _date(name: str, text: str) -> dt.datetime:
    try:
        return dt.datetime.fromisoformat(text)
    except ValueError:
        raise BetahatError(f"{name} needs a date, as in 2025-01-31, not '{text}'.") from None
