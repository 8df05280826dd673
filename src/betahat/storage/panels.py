"""Absorbed effects and the tests of instruments, in the saved format."""

from functools import partial
from typing import Any

import polars as pl

from betahat.data.sources.kinds import TEXT, kind_of
from betahat.formula.design import Design
from betahat.formula.groups import Groups, keys_of
from betahat.models.absorbed import Absorbed, Effects
from betahat.models.instruments import Instruments, InstrumentTests
from betahat.numerics.covariance import Test
from betahat.numerics.keys import distinct_keys
from betahat.storage.members import Member, packed
from betahat.storage.parts import read_test


def write_absorbed(absorbed: Absorbed) -> dict[str, Any]:
    factors = [
        {
            "levels": [_write_values(column) for column in each.groups.values],
            "effects": packed(each.estimates),
            "dependencies": packed(each.dependencies),
            "links": packed(each.links),
        }
        for each in absorbed.effects
    ]
    names = "df", "singletons", "average", "spreads"
    return {name: getattr(absorbed, name) for name in names} | {"factors": factors}


def _write_values(column: pl.Series) -> Any:
    """Whole numbers as an array, which is written without a look at each."""
    if kind_of(column) == TEXT:
        return column.cast(pl.String).to_list()
    return column.to_list() if column.dtype == pl.Int128 else column.to_numpy()


def read_absorbed(saved: Member, design: Design, aliased: int) -> Absorbed:
    if len(factors := saved["factors"].items()) != len(design.absorbed):
        saved["factors"].refuse("one for each absorbed factor")
    effects = [_read_effects(*each, aliased) for each in zip(factors, design.absorbed)]
    levels = {each.groups.label: len(each.groups) for each in effects}
    return Absorbed(
        levels,
        saved["df"].whole(1, sum(levels.values())),
        saved["singletons"].whole(),
        saved["average"].number(),
        saved["spreads"].numbers(len(design.names) + 1, least=0),
        partial(list, effects),
    )


def _read_effects(saved: Member, variables: tuple[str, ...], aliased: int) -> Effects:
    values = tuple(map(_read_values, saved["levels"].items()))
    if not 0 < len(values) == len(variables) or len({*map(len, values)}) > 1:
        saved["levels"].refuse("a list for each of the factor's variables, all of one length")
    if len(distinct_keys([keys_of(values)])) < (size := len(values[0])):
        saved["levels"].refuse("distinct")
    return Effects(
        Groups(variables, values),
        saved["effects"].matrix(size, 1)[0],
        saved["dependencies"].matrix(size, aliased),
        saved["links"].matrix(size, 1)[0] if saved["links"] else None,
    )


def _read_values(saved: Member) -> pl.Series:
    types = {*map(type, saved.value)} if isinstance(saved.value, list) else set()
    if types == {int} and max(map(abs, saved.value)) < 2**127:
        return pl.Series(saved.value, dtype=pl.Int128)
    if types == {str}:
        return pl.Series(saved.value, dtype=pl.String)
    if not types:
        saved.refuse("a list of one or more values")
    return pl.Series(saved.numbers(finite=False))


def write_instruments(instruments: Instruments) -> dict[str, Any]:
    def by_name(tests: dict[str, Test]) -> dict[str, Any]:
        return {name: test._asdict() for name, test in tests.items()}

    tests = instruments.tests
    return {
        "first_stage": by_name(instruments.first_stage),
        "conditional": by_name(tests.conditional),
        "endogeneity": tests.endogeneity._asdict(),
        "overidentification_name": instruments.overidentification_name,
        "overidentification": tests.overidentification._asdict(),
        "corrected": tests.corrected._asdict(),
    }


def read_instruments(saved: Member, design: Design) -> Instruments:
    first_stage = {name: read_test(test) for name, test in saved["first_stage"].members().items()}
    if not first_stage.keys() <= {design.names[j] for j in design.places(design.instrumented)}:
        saved["first_stage"].refuse("by the names of instrumented coefficients")
    tests = partial(
        InstrumentTests,
        {name: read_test(saved["conditional"][name]) for name in first_stage},
        *(read_test(saved[name]) for name in InstrumentTests._fields[1:]),
    )
    name = saved["overidentification_name"].text()
    return Instruments(design.instruments, first_stage, name, tests)
