"""Undoing the transformation of a response, such as log(y + 1), to get back to its column."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from betahat.errors import BetahatError
from betahat.formula.design import Design
from betahat.formula.functions.entry import LOG, ROOT, STRAIGHT, Inverse
from betahat.formula.functions.evaluation import applied, calls, evaluate, fold, with_constants
from betahat.formula.syntax import Node
from betahat.numerics.block import Array


class Log(NamedTuple):
    """A difference d in the response multiplies `inside` by exp(rate × d). `inside` is a label,
    with no change of units: "y" for log(y/1000), but "y + 1" for log(y + 1)."""

    inside: str
    rate: float


@dataclass(frozen=True)
class ResponseScale:
    """How to go from a response back to `inner`, which is as far as it can be undone."""

    response: Node
    inner: Node
    steps: tuple[Inverse, ...]  # the outermost first
    log: Log | None

    @property
    def complete(self) -> bool:
        """Whether `inner` is a column."""
        return self.inner.kind == "name"

    def require_complete(self) -> None:
        if not self.complete:
            raise BetahatError(
                f"The response {self.response.label} cannot be undone: {self.inner.label} does not "
                "determine the value of one column. Predict on the model's scale, or compute "
                f"{self.inner.label} as a column first."
            )

    @property
    def increasing(self) -> bool:
        """For 1/y it is false, though that holds only on each side of zero."""
        return sum(not step.increasing for step in self.steps) % 2 == 0

    @property
    def gain(self) -> float | None:
        """The units of `inner` in one of the response, if it is only shifted and rescaled."""
        return None if self._bends else prod(step.gain for step in self.steps)

    @property
    def _bends(self) -> list[int]:
        return [j for j, step in enumerate(self.steps) if step.shape != STRAIGHT]

    @property
    def has_mean(self) -> bool:
        """Whether `mean` can be had: for a straight transformation, one log or one square root."""
        return [self.steps[j].shape for j in self._bends] in ([], [LOG], [ROOT])

    def undo(self, values: Array) -> Array:
        """Values of the response as values of `inner`. Right for a quantile, not for a mean."""
        return _undone(self.steps, values)

    def limits(self, low: Array, high: Array) -> tuple[Array, Array]:
        """An interval, undone. Infinite where it spans a break, as one around zero does for 1/y."""
        low, high = self.undo(low), self.undo(high)
        low, high = (low, high) if self.increasing else (high, low)
        return np.where(low > high, -np.inf, low), np.where(low > high, np.inf, high)

    def mean(self, values: Array, *, smearing: float, mse: float) -> Array:
        """The mean of `inner`, from the mean of the response, by Duan's (1983) smearing.

        For residuals e, `smearing` is the mean of exp(log.rate × e), and `mse` that of e².
        """
        if not self.has_mean:
            raise BetahatError(
                f"The mean of {self.response.label} does not give the mean of {self.inner.label}. "
                "Predict on the model's scale."
            )
        if not self._bends:
            return self.undo(values)
        bend = self._bends[0]
        outer, step, rest = self.steps[:bend], self.steps[bend], self.steps[bend + 1 :]
        values = _undone(outer, values)
        if step.shape == LOG:
            return _undone([step, *rest], values + np.log(smearing) / step.gain)
        return _undone(rest, step.value(values) + mse * prod(s.gain for s in outer) ** 2)

    def excel(self, cell: str) -> str:
        """`undo` as an Excel formula, without the '='."""
        for step in self.steps:
            cell = step.excel.format(f"({cell})")
        return cell


def _undone(steps: Sequence[Inverse], values: Array) -> Array:
    values = np.asarray(values, float)
    with np.errstate(all="ignore"):
        for step in steps:
            values = step.value(values)
    return values


def response_scale(design: Design) -> ResponseScale:
    """The way back from a design's response to its column."""
    response = design.nodes[str(design.response)]
    nodes, steps = [response], list[Inverse]()
    with np.errstate(all="ignore"):
        while peeled := _peeled(nodes[-1], design):
            inner, found = peeled
            nodes += [nodes[-1] for _ in found[1:]] + [inner]  # only a chain has several steps
            steps += found
    return ResponseScale(response, nodes[-1], tuple(steps), _log(nodes[1:], steps))


def _peeled(node: Node, design: Design) -> tuple[Node, list[Inverse]] | None:
    """The one operand that varies, and the steps from the node's value back to it."""
    inner, steps, so_far = None, list[Inverse](), None
    if not _varies(node):
        return None
    for call in calls(node):
        values: list[Any] = []
        for operand in call.operands:
            if operand is node:
                values.append(so_far)
            elif not _varies(operand):
                values.append(evaluate(operand, {}, design.constants, design.kinds))
            elif inner is None:
                inner = operand
                values.append(None)
            else:
                return None
        if inner is None:
            so_far = applied(call, values, design.constants, design.kinds)
            continue
        inverse, so_far = call.function.inverse, None
        if not (step := inverse and inverse(with_constants(call, design.constants), *values)):
            return None
        steps.insert(0, step)
    return (inner, steps) if inner else None


def _varies(node: Node) -> bool:
    return fold(node, lambda leaf: leaf.kind == "name", lambda call, operands: any(operands))


def _log(reached: Sequence[Node], steps: Sequence[Inverse]) -> Log | None:
    """If the outermost step that is not straight is a log. `reached` is where each step leads."""
    at = next((j for j, step in enumerate(steps) if step.shape != STRAIGHT), None)
    if at is None or steps[at].shape != LOG:
        return None
    rate = prod(step.gain for step in steps[: at + 1])
    if shift := 1 - float(_undone(steps[at : at + 1], np.zeros(()))):  # log1p has one
        return Log(f"{shift:g} + {reached[at].label}", rate)
    inside = reached[at]
    for step, node in zip(steps[at + 1 :], reached[at + 1 :]):
        if step.shape != STRAIGHT or step.gain < 0 or _undone([step], np.zeros(())):
            break
        inside = node
    return Log(inside.label, rate)
