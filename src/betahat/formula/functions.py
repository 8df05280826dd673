"""The functions and operators of a formula: what each takes, and its value."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import polars as pl

from betahat.data.kinds import DATE, LOGICAL, NUMBER, TEXT
from betahat.data.sources.frames import Column
from betahat.errors import listing, suggestion
from betahat.formula.syntax import Mistake, Node
from betahat.numerics.bases import natural_spline, polynomials
from betahat.numerics.block import Array

FACTOR, MATRIX = "factor", "matrix"  # kinds that can only be a whole variable
MOST_DEGREES = 100

_ELEMENTWISE: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in ("log2", "log10", "log1p", "exp", "sqrt", "abs")},
    **{name: getattr(np, name) for name in ("sin", "cos", "floor")},
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    "pmin": np.minimum,
    "pmax": np.maximum,
    "as.numeric": np.positive,
    "offset": np.positive,
    "ifelse": lambda test, yes, no: np.where(test != test, np.nan, np.where(test, yes, no)),
}
# Arguments before "|" are values, and are needed; those after it are constants, and optional.
_SIGNATURES = dict.fromkeys([*_ELEMENTWISE, "I", "tolower", "trimws", "is.na"], "x|") | {
    "log": "x|base",
    "pmin": "x y|",
    "pmax": "x y|",
    "ifelse": "test yes no|",
    "mean": "x|",
    "sd": "x|",
    "scale": "x|center scale",
    "poly": "x|degree raw",
    "ns": "x|df knots Boundary.knots",
    "factor": "x|levels",
    "as.factor": "x|",
    "relevel": "x|ref",
}
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_ARITHMETIC |= {"%%": np.mod, "%/%": np.floor_divide}
_COMPARISONS = {"<": np.less, ">": np.greater, "<=": np.less_equal, ">=": np.greater_equal}
_COMPARISONS |= {"==": np.equal, "!=": np.not_equal}
FACTOR_CALLS = ("factor", "as.factor", "relevel")


@lru_cache(maxsize=1024)
def arguments(call: Node) -> tuple[list[Node], dict[str, Any]]:
    """A call's value arguments in order, and its constant ones by name."""
    if call.text not in _SIGNATURES:
        hint = "Use factor()." if call.text == "C" else suggestion(call.text, _SIGNATURES)
        raise Mistake(f"There is no function '{call.text}'. {hint}", call.at)
    needed, optional = (part.split() for part in _SIGNATURES[call.text].split("|"))
    given = {word: arg for word, arg in zip(call.words, call.args) if word}
    free = [name for name in needed + optional if name not in given]
    given.update(zip(free, (arg for word, arg in zip(call.words, call.args) if not word)))
    if len(given) < len(call.args) or not {*needed} <= {*given} <= {*needed, *optional}:
        raise Mistake(f"{call.text}() takes {listing(needed + optional)}.", call.at)
    options = {name: constant(given[name]) for name in optional if name in given}
    return [given[name] for name in needed], options


def constant(node: Node) -> Any:
    """A number, a Boolean, a string, or a list of them from c()."""
    if node.kind == "call" and node.text == "c" and node.args:
        values = [constant(arg) for arg in node.args]
        if len({type(value) for value in values}) == 1 and not isinstance(values[0], list):
            return values
    elif node.kind in ("string", "logical"):
        return node.text if node.kind == "string" else node.text == "TRUE"
    elif not node.names() and check(node, {}) == NUMBER:
        with np.errstate(all="ignore"):
            if np.isfinite(value := evaluate(node, {}, {})):
                return float(value)
    raise Mistake('Expected a constant here, such as 2, TRUE, "a" or c(1, 2).', node.at)


def is_learned(node: Node) -> bool:
    """Whether a node needs constants from the data."""
    if node.kind != "call" or node.text not in ("mean", "sd", "scale", "poly", "ns"):
        return False
    return not arguments(node)[1].get("raw")


def check(node: Node, kinds: Mapping[str, str]) -> str:
    """The kind of a node's value, given the kinds of the columns. Refuses what has none."""
    if node.kind == "name":
        return kinds[node.text]
    if node.kind in ("number", "logical", "string"):
        return TEXT if node.kind == "string" else node.kind
    if node.kind == "dot" or node.text in ("~", ":") or (node.text, node.kind) == ("c", "call"):
        raise Mistake(f"'{node.text}' cannot be used here.", node.at)
    if node.kind == "chain":
        return _check_chain(node, kinds)
    values, options = arguments(node) if node.kind == "call" else (list(node.args), {})
    inner = check(values[0], kinds)
    if node.text in ("(", "I"):
        return inner
    if node.text in (*FACTOR_CALLS, "is.na", "tolower", "trimws"):
        allowed = (TEXT,) if node.text[0] == "t" else (TEXT, NUMBER, DATE, LOGICAL, FACTOR)
        if inner not in allowed or not values[0].names():
            raise Mistake(f"{node.text}() cannot take {values[0].label}.", values[0].at)
        if node.text == "relevel" and type(options.get("ref")) in (type(None), list):
            raise Mistake('relevel() needs one level, as in ref = "a".', node.at)
        return FACTOR if node.text in FACTOR_CALLS else LOGICAL if node.text == "is.na" else TEXT
    _require_numeric(values[0], inner)
    for value in values[1:]:
        _require_numeric(value, check(value, kinds))
    _check_options(node, options)
    if node.text in ("mean", "sd", "scale", "poly", "ns") and not values[0].names():
        raise Mistake(f"{node.text}() needs a column.", node.at)
    return MATRIX if width(node) > 1 else LOGICAL if node.text == "!" else NUMBER


def _require_numeric(node: Node, kind: str) -> None:
    if kind not in (NUMBER, DATE, LOGICAL):
        what = "text" if kind == TEXT else f"a {kind}"
        raise Mistake(f"{node.label} is {what}, where a number is needed.", node.at)


def _check_options(call: Node, options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        first = value[0] if isinstance(value, list) and "knots" in name else value
        if name in ("degree", "df"):
            if type(value) is not float or value % 1 or not 1 <= value <= MOST_DEGREES:
                raise Mistake(f"{name} must be a whole number, 1 to {MOST_DEGREES}.", call.at)
        elif not isinstance(first, float | bool):
            raise Mistake(f"{name} must be a number, TRUE or FALSE.", call.at)
        elif name == "Boundary.knots" and np.size(value) != 2:
            raise Mistake("Boundary.knots must be two numbers.", call.at)


def _check_chain(node: Node, kinds: Mapping[str, str]) -> str:
    left, kind = node.args[0], check(node.args[0], kinds)
    for sign, right in zip(node.words, node.args[1:]):
        if sign == "%in%":
            other = TEXT if isinstance(np.ravel(constant(right))[0], str) else NUMBER
        else:
            other = check(right, kinds)
        if not (kind == other == TEXT and sign in ("==", "!=", "%in%") and node.names()):
            _require_numeric(left, kind)
            _require_numeric(right, other)
        kind = NUMBER if sign in _ARITHMETIC or sign == "^" else LOGICAL
    return kind


def width(node: Node) -> int:
    """The number of columns of a variable that is not a factor."""
    while node.kind == "group" or (node.kind, node.text) == ("call", "I"):
        node = node.args[0]
    if node.kind != "call" or node.text not in ("poly", "ns"):
        return 1
    options = arguments(node)[1]
    if "knots" in options:
        return np.size(options["knots"]) + 1
    return int(options.get("degree") or options.get("df") or 1)


def evaluate(node: Node, columns: Mapping[str, Column], constants: Mapping[str, Array]) -> Any:
    """Doubles with NaN for missing (1 and 0 for logic), or text. A factor is its argument."""
    if node.kind == "name":
        return columns[node.text]
    if node.kind == "string":
        return node.text
    if node.kind in ("number", "logical"):
        return np.float64(node.text if node.kind == "number" else node.text == "TRUE")
    if node.kind == "chain":
        value = evaluate(node.args[0], columns, constants)
        for sign, arg in zip(node.words, node.args[1:]):
            right = constant(arg) if sign == "%in%" else evaluate(arg, columns, constants)
            value = operate(value, sign, right)
        return value
    values, options = arguments(node) if node.kind == "call" else (list(node.args), {})
    x, *more = (evaluate(value, columns, constants) for value in values)
    if node.text in _ELEMENTWISE:
        return _ELEMENTWISE[node.text](x, *more, **options)
    match node.text:
        case "-":
            return -x
        case "!":
            return operate(x, "==", 0.0)
        case "is.na":
            return (x.is_null().to_numpy() if isinstance(x, pl.Series) else x != x) * 1.0
        case "tolower":
            return x.cast(pl.String).str.normalize("NFKC").str.to_lowercase()
        case "trimws":
            return x.cast(pl.String).str.strip_chars().str.replace_all(r"\s+", " ")
        case "mean" | "sd":
            return np.full(len(x), constants[node.label][0])
        case "scale":
            return (x - constants[node.label][0]) / constants[node.label][1]
        case "poly" | "ns":
            if options.get("raw"):
                x = np.array([operate(x, "^", d + 1.0) for d in range(width(node))]).T
            else:
                x = (polynomials if node.text == "poly" else natural_spline)(
                    x, constants[node.label]
                )
            return x if x.shape[1] > 1 else x[:, 0]
    return x


def operate(a: Any, sign: str, b: Any) -> Any:
    """One of the signs between two values."""
    if sign in _ARITHMETIC:
        return _ARITHMETIC[sign](a, b)
    if sign == "^":
        return a ** (float(b) if np.ndim(b) == 0 else b)
    if isinstance(a, pl.Series) or isinstance(b, pl.Series):
        a, b = (v.cast(pl.String) if isinstance(v, pl.Series) else v for v in (a, b))
        same = a.is_in(np.ravel(b).tolist()) if sign == "%in%" else a == b
        return (~same if sign == "!=" else same).cast(pl.Float64).to_numpy()
    missing = np.isnan(a) if sign == "%in%" else np.isnan(a) | np.isnan(b)
    if sign == "%in%":
        return np.where(missing, np.nan, np.isin(a, b))
    if sign in _COMPARISONS:
        return np.where(missing, np.nan, _COMPARISONS[sign](a, b))
    # One side can decide the answer although the other is missing.
    decided = (a == 0) | (b == 0) if sign == "&" else (abs(a) > 0) | (abs(b) > 0)
    return np.where(decided, sign == "|", np.where(missing, np.nan, sign == "&"))
