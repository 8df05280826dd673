"""What a variable does to its columns, for those who put it in words or choose its inputs."""

from collections.abc import Iterable, Mapping

import polars as pl

from betahat.data.sources.frames import Column
from betahat.errors import BetahatError
from betahat.formula.design import Design
from betahat.formula.functions.dates import DATES, TYPED_DATE
from betahat.formula.functions.entry import DEVIATION, PERCENT, Call, Step
from betahat.formula.functions.evaluation import calls, is_learned, unwrapped, with_constants
from betahat.formula.functions.table import FUNCTIONS
from betahat.formula.syntax import Node

__all__ = [
    "DEVIATION",
    "PERCENT",
    "Step",
    "centres",
    "grouping_columns",
    "natural_step",
    "only_relabels",
    "require_no_zone",
    "unwrapped",
    "value_columns",
]


def natural_step(node: Node, design: Design) -> Step | None:
    """The change that a reader would think of, as 1% is for log(x). None if there is none."""
    for call in calls(unwrapped(node)):
        if call.function.step:
            return call.function.step(with_constants(call, design.constants))
    return None


def centres(node: Node, design: Design) -> list[float]:
    """Values from the data at which a variable may be zero, as x - mean(x) is at the mean."""
    learned = (
        with_constants(calls(n)[0], design.constants) for n in filter(is_learned, node.walk())
    )
    found = (call.constants.get("value", call.constants.get("center")) for call in learned)
    return [value for value in found if isinstance(value, float | int)]


def only_relabels(node: Node) -> bool:
    """Whether it is one column under functions such as factor() and tolower(), so that each of
    its levels, given as that column's value, comes out as that level."""
    while node.args and (call := calls(node)[0]).function.relabels:
        node = call.operands[0]
    return node.kind == "name"


def grouping_columns(node: Node) -> list[str]:
    """The columns that a factor takes as groups, even if they hold numbers."""
    return node.names() if any(call.function.groups for call in calls(node)) else []


def value_columns(node: Node) -> list[str]:
    """The columns whose text should be read as the numbers or dates that it spells: all but those
    used only as labels, as in factor(zip), tolower(zip) or zip == "02134"."""
    if node.kind == "name":
        return [node.text]
    labels = [x for call in calls(node)[:1] if _takes_labels(call) for x in call.operands]
    others = (arg for arg in node.args if arg.args or arg not in labels)
    return [name for arg in others for name in value_columns(arg)]


def _takes_labels(call: Call) -> bool:
    if call.function is FUNCTIONS["I"]:
        return False
    if call.node.kind != "chain":
        return call.function.groups or call.function.relabels
    return not all(map(TYPED_DATE.fullmatch, _strings(call.operands)))


def _strings(operands: Iterable[Node]) -> list[str]:
    """Those in the operands that are constants."""
    return [n.text for x in operands if not x.names() for n in x.walk() if n.kind == "string"]


def require_no_zone(variables: Iterable[Node], columns: Mapping[str, Column]) -> None:
    """Dates are held in UTC, whose calendar is not that of a column in another time zone."""
    dtypes = {name: column.dtype for name, column in columns.items()}
    zones = {name: d.time_zone for name, d in dtypes.items() if isinstance(d, pl.Datetime)}
    if not (zoned := {name for name, zone in zones.items() if zone not in (None, "UTC")}):
        return
    for node in (node for variable in variables for node in variable.walk() if node.args):
        if node.text in DATES or any(map(TYPED_DATE.fullmatch, _strings(node.args))):
            for name in zoned.intersection(node.names()):
                raise BetahatError(
                    f"{node.label} needs dates with no time zone, but '{name}' is in "
                    f"{zones[name]}. Keep its local times with .dt.replace_time_zone(None) in "
                    "Polars, or .dt.tz_localize(None) in pandas."
                )
