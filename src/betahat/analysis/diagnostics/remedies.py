"""Each remedy in words, in Python, on the command line, and as a change to the model."""

import re
import shlex
from collections.abc import Collection, Sequence
from typing import Any

from betahat.analysis.diagnostics.exclusion import condition_without
from betahat.analysis.diagnostics.verdict import NamedRow, Remedy
from betahat.analysis.wording.names import response_name, term_name
from betahat.data.sources.kinds import NUMBER
from betahat.errors import listing
from betahat.formula.design import Term
from betahat.formula.syntax import Node, name_node, parse
from betahat.models.fit import Fit

_NO_ERRORS = dict.fromkeys(["vcov", "cluster", "lags"])
_SEASONS = {"month": "month", "quarter": "quarter", "weekday": "day of the week"}


def curve(fit: Fit, terms: Sequence[Term], name: str, degree: int) -> Remedy:
    """`terms` are the predictor's main effects."""
    design, label = fit.design, terms[0].label
    columns, width = design.nodes[label].names(), sum(term.stop - term.start for term in terms)
    labels = [term.label for term in terms]
    if width > 1 and len(columns) == 1:
        more = f"ns({name_node(columns[0]).label}, {width + 2})"
    else:
        more = f"poly({label}, {degree})"
    crossed = any({*labels} & {*term.variables} for term in design.terms if term not in terms)
    if crossed or not design.intercept:  # the main effect must stay as it is
        powers = range(width + 1, max(degree, width + 1) + 1)
        base = name_node(columns[0]).label if width > 1 else label
        labels, more = [], " + ".join(f"I({base}^{power})" for power in powers)
    kind = "a more flexible curve" if width > 1 else "a curve"
    formula = _edited(fit, remove=labels, add=more)
    return _refit("curve", f"Add a curve in {name}", f"Allow for {kind} in {name}.", formula)


def interaction(fit: Fit) -> tuple[Remedy, ...]:
    """None unless there is only one to try."""
    terms = fit.design.terms
    if len(fit.design.predictors) != 2 or [len(term.variables) for term in terms] != [1, 1]:
        return ()
    first, second = (term_name(fit.design, term) for term in terms)
    words = f"Let the effect of {first} depend on {second}."
    formula = _edited(fit, add=":".join(term.label for term in terms))
    return (_refit("interaction", "Add an interaction", words, formula),)


def log_predictor(fit: Fit, term: Term) -> tuple[Remedy, ...]:
    """None unless it is a plain column, used once, of positive numbers far apart in size."""
    design, name = fit.design, fit.design.plain_columns.get(term.start)
    if name is None or design.kinds[name] != NUMBER:
        return ()
    low, high = fit.range_of(name)
    uses = [v for each in design.terms for v in each.variables if name in design.nodes[v].names()]
    if not 0 < 10 * low < high or len(uses) > 1:
        return ()
    words = f"Try the logarithm of {name}, so that its effect can level off."
    formula = _edited(fit, remove=[term.label], add=f"log({term.label})")
    return (_refit("log_predictor", f"Use the log of {name}", words, formula),)


def log_response(fit: Fit) -> tuple[Remedy, ...]:
    """None unless the response is a plain column of positive numbers."""
    design, least = fit.design, fit.require_rows("check()").census.least_response
    node, name = design.nodes[str(design.response)], response_name(design)
    if node.kind != "name" or design.kinds[node.text] != NUMBER or design.offsets or least <= 0:
        return ()
    words = f"Try the logarithm of {name}, which works in percentages instead of amounts."
    formula = _edited(fit, response=f"log({node.label})")
    return (_refit("log_response", f"Use the log of {name}", words, formula),)


def season(fit: Fit, function: str, date: str) -> Remedy:
    column, unit = name_node(date).label, _SEASONS[function]
    coarser = {f"quarter({column})"} & {term.label for term in fit.design.terms}
    formula = _edited(
        fit, remove=coarser if function == "month" else (), add=f"{function}({column})"
    )
    return _refit("season", f"Add the {unit}", f"Add the {unit} to the model.", formula)


def drop(fit: Fit, terms: Sequence[Term]) -> Remedy:
    names = listing((term_name(fit.design, term) for term in terms), 4)
    formula = _edited(fit, remove=[term.label for term in terms])
    return _refit("drop_term", f"Leave out {names}", f"Leave {names} out of the model.", formula)


def as_factor(fit: Fit, term: Term) -> Remedy:
    name = term_name(fit.design, term)
    formula = _edited(fit, remove=[term.label], add=f"factor({term.label})")
    words = f"Treat each value of {name} as a group."
    return _refit("as_factor", f"Treat {name} as groups", words, formula)


def intercept(fit: Fit) -> Remedy:
    formula = _edited(fit, remove=["0", "1", "-1"])
    return _refit("intercept", "Add an intercept", "Give the model an intercept.", formula)


def robust(fit: Fit) -> Remedy:
    words = "Use robust standard errors, which allow for an uneven spread."
    kind = "HC3" if fit.design.is_plain else "HC1"
    return _option("hc3", "Use robust standard errors", words, "vcov", kind)


def hac(words: str, sort_by: str | None = None) -> Remedy:
    return _option("hac", "Use time-series standard errors", words, "vcov", "HAC", sort_by)


def cluster(column: str) -> Remedy:
    words = f"Use standard errors that treat the rows of each {column} as a group."
    return _option("cluster", f"Group the errors by {column}", words, "cluster", column)


def lad(fit: Fit) -> tuple[Remedy, ...]:
    """None for a fit that `lad` cannot repeat."""
    if fit.design.weights or not fit.require_row_values().leverage:
        return ()
    words = "Compare with a fit of the median, which extreme rows move much less."
    how: dict[str, Any] = {"method": "lad", "options": _NO_ERRORS}
    return (Remedy("lad", "Fit the median", words, "lad(...)", "--method lad", **how),)


def exclude(fit: Fit, rows: Sequence[NamedRow]) -> Remedy:
    where = condition_without(fit, [row.place for row in rows])
    which, it = ("that row", "it") if len(rows) == 1 else ("those rows", "them")
    return Remedy(
        "exclude_rows",
        f"Leave out {which}",
        f"Look for a mistake in {which}, and see whether the results hold without {it}.",
        f"lm(..., where={where!r})",
        f"--where {_typed(where)}",
        options={"where": where},
        left_out=tuple(row.place for row in rows),
    )


def _refit(action: str, label: str, words: str, formula: str) -> Remedy:
    return Remedy(action, label, words, f"lm({formula!r}, ...)", _typed(formula), formula)


def _option(
    action: str, label: str, words: str, name: str, value: str, sort_by: str | None = None
) -> Remedy:
    code = f"lm(..., {name}={value!r})", f"--{name} {_typed(value)}"
    return Remedy(action, label, words, *code, None, "lm", _NO_ERRORS | {name: value}, sort_by)


def _typed(text: str) -> str:
    """For a shell. Double quotes work in all of them, but do not protect these signs."""
    return shlex.quote(text) if re.search(r"""[`$!"\\]|^\w+$""", text) else f'"{text}"'


def _edited(fit: Fit, response: str = "", remove: Collection[str] = (), add: str = "") -> str:
    """The formula with these changes to its terms, and the rest as the user wrote it."""
    left, *right = parse(fit.formula, str).args
    terms, *absorbed = right[0].args if _is_chain(right[0], "|") else right[:1]
    parts = [("+", terms.label)]
    if _is_chain(terms, "+", "-"):
        parts = list(zip(("+", *terms.words), (arg.label for arg in terms.args)))
    first = next((j for j, (_, label) in enumerate(parts) if label in remove), len(parts))
    # What came in with `.` or `*` cannot be struck out, so it is subtracted.
    written = {label for _, label in parts}
    implied = [term.label for term in fit.design.terms if term.label in {*remove} - written]
    parts = [part for part in parts if part[1] not in remove]
    parts += [("-", label) for label in implied]
    if add:
        parts.insert(len(parts) if implied else first, ("+", add))
    text = " ".join(f"{sign} {label}" for sign, label in parts).removeprefix("+ ") or "1"
    text = " | ".join([text, *(node.label for node in absorbed)])
    return " ~ ".join([response or left.label, text, *(node.label for node in right[1:])])


def _is_chain(node: Node, *signs: str) -> bool:
    return node.kind == "chain" and node.text in signs
