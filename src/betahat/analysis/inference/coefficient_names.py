"""Finding the coefficients' names in what a user typed."""

import re
from collections.abc import Collection, Iterator

from betahat.formula.design import Design
from betahat.formula.syntax import name_node


def with_names_quoted(design: Design, names: Collection[str], text: str) -> str:
    """The text with each of these names in backticks, since they may hold brackets and signs. A
    name may be typed with other spacing, and an interaction's parts in any order."""
    typed = _squeezed(text)
    meant = dict(_reordered(design, names, typed)) | {_squeezed(name): name for name in names}
    present = sorted((short for short in meant if short in typed), key=len, reverse=True)
    spelt = "|".join(r"\s*".join(map(re.escape, short)) for short in present)

    def quote(match: re.Match[str]) -> str:
        for found in (match[0], match[0][1:-1]) if match[0][0] == "`" else (match[0],):
            if name := found if found in names else meant.get(_squeezed(found)):
                return name_node(name).label
        return match[0]

    return re.sub(rf"(?<![\w.`])(?:{spelt or '(?!)'})(?![\w.`])|`(?:[^`\\]|\\.)*`", quote, text)


def _squeezed(text: str) -> str:
    return "".join(text.split())


def _reordered(design: Design, names: Collection[str], typed: str) -> Iterator[tuple[str, str]]:
    """Each order of an interaction's parts that was typed, and the name that it stands for."""
    for term in design.terms:
        if not term.variables[1:] or not all(_squeezed(v) in typed for v in term.variables):
            continue
        parts_of = re.compile(":".join(f"({re.escape(v)}.*?)" for v in term.variables), re.DOTALL)
        for name in (term.label, *design.names[term.start : term.stop]):
            if name in names and (match := parts_of.fullmatch(name)):
                parts, orders = list(map(_squeezed, match.groups())), list[list[str]]([[]])
                for _ in parts:
                    longer = ([*order, p] for order in orders for p in parts if p not in order)
                    orders = [order for order in longer if ":".join(order) in typed]
                yield from ((":".join(order), name) for order in orders)
