"""Parsing the arguments, and refusing those that make no sense together."""

import re
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from betahat.cli.arguments import parser

_QUOTES = (
    'put quotes around a formula, or anything else that has spaces, as in "price ~ size + age" '
    'or --where "year >= 2020"'
)
_LEAST_SQUARES_ONLY = {"vcov", "cluster", "lags", "check", "anova", "working", "weights", "by"}
_ONE_FIT_ONLY = {"check", "vif", "working", "anova", "test", "means", "forecast", "explain", "save"}
_EITHER = [("json", "output"), ("predict", "set"), ("stepwise", "max_size")]


def parsed(arguments: Sequence[str] | None) -> Namespace:
    """Exits with code 2 on bad usage."""
    top = parser()
    options, extra = top.parse_known_args(arguments)
    if unknown := [word for word in extra if re.match(r"--\w", word)]:
        top.error(f"{options.command} has no option {unknown[0]}")
    # argparse leaves an optional argument empty when an option comes before it.
    last = "data" if options.command in ("predict", "open") else "formula"
    if extra and getattr(options, last, "") is None:
        setattr(options, last, extra.pop(0))
    formulas = getattr(options, "formulas", [])
    if extra or (len(formulas) > 1 and not all("~" in formula for formula in formulas)):
        top.error(f"did not expect '{(extra or formulas)[-1]}': {_QUOTES}")
    if problem := _misuse(options):
        top.error(problem)
    return options


def _misuse(options: Namespace) -> str | None:
    given = {
        name for name, value in vars(options).items() if value is not None and value is not False
    }
    method = getattr(options, "method", "ls")
    if "formula" in options and len(given & {"formula", "y"}) != 1:
        return 'give either a FORMULA, as "price ~ size + age", or --y COLUMN with --x COLUMN'
    if options.command == "predict" and len(given & {"data", "set"}) != 1:
        return "give either NEWDATA or --set NAME=VALUE"
    for option, needed in ("x", "y"), ("kind", "plot"):
        if option in given and needed not in given:
            return f"--{option} needs --{needed}"
    for one, other in _EITHER:
        if {one, other} <= given:
            return f"give --{one} or --{other.replace('_', '-')}, not both"
    if method != "ls" and (refused := given & _LEAST_SQUARES_ONLY):
        return f"--{min(refused)} is for least squares, not --method {method}"
    if "by" in given and (refused := given & _ONE_FIT_ONLY):
        return f"--{min(refused)} is for one fit: choose its group with --where, not --by"
    if "quantile" in given and method != "lad":
        return "--quantile is for --method lad"
    if len(getattr(options, "cluster", None) or ()) > 2:
        return "--cluster may be given at most twice"
    if not 0 <= (getattr(options, "port", None) or 0) < 2**16:
        return "--port is at most 65535"
    return None


def given(options: Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that the command has, and that have a value."""
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}
