"""What a variable does to its columns, for those who put it in words or choose its inputs."""

from betahat.formula.design import Design
from betahat.formula.functions.dates import TYPED_DATE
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
    labels = [x for call in calls(node) if _takes_labels(call) for x in call.operands]
    others = (arg for arg in node.args if arg.args or arg not in labels)
    return [name for arg in others for name in value_columns(arg)]


def _takes_labels(call: Call) -> bool:
    if call.function is FUNCTIONS["I"]:
        return False
    if call.node.kind != "chain":
        return call.function.groups or call.function.relabels
    constants = (x for x in call.operands if x is not call.node and not x.names())
    strings = (n.text for x in constants for n in x.walk() if n.kind == "string")
    return any(not TYPED_DATE.fullmatch(text) for text in strings)
