"""Readable names: 'Size (log)' and 'District: North Hills (against Old Town)'."""

import re
from collections import Counter
from itertools import product

from betahat.data.sources.kinds import DATE
from betahat.formula.design import INTERCEPT, Design, Term
from betahat.formula.functions import calls, width
from betahat.formula.levels import Levels
from betahat.formula.meaning import unwrapped
from betahat.formula.syntax import Node, parse
from betahat.models.fit import Model

Part = tuple[str, str | None]

_SIGNS = {"*": "×", "-": "−", "==": "=", "!=": "≠", "<=": "≤", ">=": "≥", "&": "and", "|": "or"}
_SIGNS |= {"%in%": "among", "%%": "modulo", ":": "to"}
_UNSAID = ("I", "as.numeric", "as.character", "as.Date")
_QUALIFIERS = {
    "log": "log",
    "log2": "log base 2",
    "log10": "log base 10",
    "sqrt": "square root",
    "exp": "exponential",
    "abs": "absolute value",
    "scale": "standardised",
    "poly": "curve",
    "ns": "spline",
    "bs": "spline",
    "cut": "band",
    "offset": "offset",
}
_POWERS = {"2": "squared", "3": "cubed", "0.5": "square root"}
_CALENDAR = {  # the name, and another for where a column has that one
    "year": ("Year", "Calendar year"),
    "quarter": ("Quarter", "Quarter of the year"),
    "month": ("Month", "Month of the year"),
    "weekday": ("Weekday", "Day of the week"),
}
_QUOTED = re.compile(r"`((?:[^`\\]|\\.)*)`", re.DOTALL)


def expression(node: Node) -> str:
    """As mathematics is written, without the backticks, quotes and I() of a formula."""
    parts = [expression(arg) for arg in node.args]
    if node.kind == "chain":
        signs = ["^" if sign == "^" else f" {_SIGNS.get(sign, sign)} " for sign in node.words]
        return parts[0] + "".join(sign + part for sign, part in zip(signs, parts[1:]))
    if node.kind == "prefix":
        inner = node.args[0].args[0] if node.args[0].kind == "group" else node.args[0]
        if node.text == "!" and inner.kind == "chain" and inner.words == ("%in%",):
            column, values = map(expression, inner.args)
            return f"{column} is not among {values}"
        return {"!": "not ", "-": "−"}.get(node.text, "") + parts[0]
    if node.kind == "group" or (node.kind == "call" and node.text in ("I", "c")):
        return f"({', '.join(parts)})"
    if node.kind == "call":
        parts = [f"{word} = {part}" if word else part for word, part in zip(node.words, parts)]
        return f"{node.text}({', '.join(parts)})"
    return node.text


def condition(where: str) -> str:
    """'Listing ≠ H-1058 and year ≥ 2020'."""
    return expression(parse(where, str))


def variable_name(design: Design, node: Node) -> str:
    """'Size (log)', for log(Size). A function that has no words is written as mathematics."""
    if not node.args or not node.names():
        return expression(node)
    call = calls(node)[0]
    inner = variable_name(design, call.operands[0])
    if node.kind == "group" or node.text in _UNSAID or call.function.relabels:
        return inner
    if node.text == "^" and node.args[1].kind == "number":
        return _powered(inner, node.args[1].label)
    if node.text in _CALENDAR:
        dates = [name for name in design.needed if design.kinds[name] == DATE]
        is_taken = node.text in map(str.casefold, design.kinds)
        name = _CALENDAR[node.text][is_taken]
        return name if len(dates) == 1 else f"{name} ({inner})"
    if node.text == "interaction":
        return " and ".join(variable_name(design, operand) for operand in call.operands)
    if node.text == "log1p":
        return qualified(f"1 + {inner}", "log")
    if node.text == "log" and "base" in call.options:
        return qualified(inner, f"log base {call.options['base']:g}")
    if node.text == "scale" and any(value is not True for value in call.options.values()):
        return qualified(inner, "centred" if call.options.get("scale") is False else "rescaled")
    if node.text in _QUALIFIERS:
        return qualified(inner, _QUALIFIERS[node.text])
    return expression(node)


def qualified(name: str, word: str) -> str:
    """'Size (log)'; or with a bracket already there, 'Size (sq ft, log)'."""
    return f"{name[:-1]}, {word})" if re.search(r"\w \([^()]*\)$", name) else f"{name} ({word})"


def _powered(name: str, power: str) -> str:
    return name if power == "1" else qualified(name, _POWERS.get(power, f"to the power {power}"))


def response_name(design: Design) -> str:
    return variable_name(design, design.nodes[str(design.response)])


def modelled(design: Design) -> str:
    """What the terms account for: 'y', or 'y less z (offset)'."""
    offsets = (variable_name(design, design.nodes[label]) for label in design.offsets)
    return " less ".join([response_name(design), *offsets])


def term_name(design: Design, term: Term) -> str:
    """'Size × District'."""
    return " × ".join(variable_name(design, design.nodes[label]) for label in term.variables)


def term_names(model: Model) -> dict[str, str]:
    """By each term's label, as `anova` and `vif` give it."""
    if (fit := model.regression) is None:
        return {}
    return _distinct({term.label: term_name(fit.design, term) for term in fit.design.terms})


def absorbed_names(design: Design) -> list[str]:
    """'person', 'region × year'."""
    nodes = ([design.nodes[label] for label in factor] for factor in design.absorbed)
    return [" × ".join(variable_name(design, node) for node in factor) for factor in nodes]


def level_names(levels: Levels) -> list[str]:
    return [_yes_no(name) for name in levels.names]


def _yes_no(level: str) -> str:
    return {"TRUE": "yes", "FALSE": "no"}.get(level, level)


def coefficient_names(model: Model, against: bool = True) -> dict[str, str]:
    """By each coefficient's own name. `against` gives a level its reference level."""
    if (fit := model.regression) is None:
        return {name: name for name in model.coef}
    names = column_names(fit.design, against)
    return {name: names.get(name, name) for name in (model.coef if fit.has_estimates else names)}


def column_names(design: Design, against: bool) -> dict[str, str]:
    names = {INTERCEPT: "Intercept"}
    for term in design.terms:
        columns = [
            " × ".join(
                name if level is None else f"{name}: {_yes_no(level)}" for name, level in parts
            )
            for parts in column_parts(design, term)
        ]
        if against and term.label in design.levels and not term.full:
            reference = level_names(design.levels[term.label])[0]
            columns = [f"{name} (against {reference})" for name in columns]
        names.update(zip(design.names[term.start : term.stop], columns))
    return _distinct(names)


def column_parts(design: Design, term: Term) -> list[tuple[Part, ...]]:
    """For each of a term's columns, each variable's name, with its level if it is a factor."""
    parts = [_parts(design, label, label in term.full) for label in term.variables]
    return [each[::-1] for each in product(*reversed(parts))]  # the first varies fastest


def _parts(design: Design, label: str, full: bool) -> list[Part]:
    node = design.nodes[label]
    name = variable_name(design, node)
    if label in design.levels:
        return [(name, level) for level in design.levels[label].names[not full :]]
    if (count := width(node)) == 1:
        return [(name, None)]
    if (call := calls(unwrapped(node))[0]).options.get("raw"):
        inner = variable_name(design, call.operands[0])
        return [(_powered(inner, str(j)), None) for j in range(1, count + 1)]
    return [(qualified(name, f"part {j} of {count}"), None) for j in range(1, count + 1)]


def _distinct(names: dict[str, str]) -> dict[str, str]:
    """Two that would read the same keep the formula's spelling."""
    times = Counter(names.values())
    return {own: name if times[name] == 1 else unquoted(own) for own, name in names.items()}


def unquoted(formula: str) -> str:
    """A formula, or a piece of one, without its backticks."""
    return _QUOTED.sub(lambda found: re.sub(r"\\(.)", r"\1", found[1]), formula)
