"""Turns a model of format version 1 into one of version 2, with the meaning it was fitted with."""

from typing import Any

import numpy as np

from betahat.data.sources.frames import Names
from betahat.data.sources.kinds import DATE, LOGICAL, NUMBER, TEXT
from betahat.formula.functions import check
from betahat.formula.functions.evaluation import operand_of
from betahat.formula.syntax import Node, parse
from betahat.storage.members import packed, packed_triangle, plain

Fields = dict[str, Any]
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


def upgraded(model: Any) -> Fields:
    """A file that is not of version 1's shape raises one of Python's own errors."""
    fit = _untagged(model)
    found = {"nobs": fit["nobs"], "notes": fit["notes"], **_design(fit["design"], fit["ranges"])}
    if model["type"] == "PenalisedFit":
        return plain(found | _penalised(fit))
    found |= _inference(fit)
    rss = fit["solution"]["rss"]
    if model["type"] == "QuantileFit":
        statistics = {name: fit[name] for name in ("quantile", "loss", "mae")}
        statistics["rmse"] = (rss / fit["nobs"]) ** 0.5
        return plain(found | {"method": "quantile", "statistics": statistics})
    found["residuals"] = fit["residual_summary"]
    if not found["response"].startswith(("log(", "log1p(", "log2(", "log10(")):
        found["residuals"]["smearing"] = None  # it was computed for those alone
    if model["type"] == "NormalFit":
        statistics = {"rss": rss, "sigma": fit["sigma"], "iterations": fit["iterations"]}
        statistics["least_squares"] = _widened(fit, fit["least_squares"], np.nan)
        return plain(found | {"method": "maximum likelihood", "statistics": statistics})
    statistics = {"rss": rss, "log_weight": fit["log_weight"], "lags": fit["lags"]}
    return plain(
        found | {"method": {"LinearFit": "least squares"}[model["type"]], "statistics": statistics}
    )


def _untagged(value: Any) -> Any:
    """Version 1 wrote all but JSON's own values as {"type": ..., "value": ...}."""
    if isinstance(value, list):
        return [_untagged(item) if isinstance(item, dict | list) else item for item in value]
    if not isinstance(value, dict):
        return value
    kind, content = value["type"], value["value"]
    if kind in ("float64", "int64", "bool"):
        return np.array(_untagged(content), kind).reshape(value["shape"], order=value["order"])
    if kind in ("float", "tuple"):
        return float(content) if kind == "float" else _untagged(content)
    return {key: _untagged(item) for key, item in content.items()}


def _design(old: Fields, ranges: np.ndarray) -> Fields:
    kinds, find = old["kinds"], Names(list(old["kinds"])).find
    inputs = [*(label for term in old["terms"] for label in term["variables"]), *old["offsets"]]
    nodes = {label: parse(label, find) for label in [*inputs, old["response"]]}
    columns = {name: {"kind": kind} for name, kind in kinds.items()}
    numeric = {n: None for label in inputs for n in nodes[label].names() if kinds[n] != TEXT}
    for name, ends in zip(numeric, ranges.T, strict=True):
        columns[name]["range"] = ends
    variables: Fields = {k: {"expression": _as_fitted(node, kinds)} for k, node in nodes.items()}
    for label, levels in old["levels"].items():
        variables[label]["levels"] = levels | {"labels": []}
    constants = {
        _as_fitted(node, kinds): _named(node.text, old["constants"][node.label].tolist())
        for top in nodes.values()
        for node in top.walk()
        if node.label in old["constants"]
    }
    terms = [{"variables": term["variables"], "all_levels": term["full"]} for term in old["terms"]]
    same = ("formula", "response", "intercept", "offsets", "weights", "from_arrays")
    changed = {"columns": columns, "variables": variables, "constants": constants, "terms": terms}
    return {name: old[name] for name in same} | changed


def _named(function: str, values: list[float]) -> Fields:
    if function == "poly":
        count, center, *rest = values
        alpha, beta = rest[: len(rest) // 2], rest[len(rest) // 2 :]
        return {"count": count, "center": center, "alpha": alpha, "beta": beta}
    if function == "scale":
        return {"center": values[0], "scale": values[1]}
    return {"knots": values} if function == "ns" else {"value": values[0]}


def _widened(fit: Fields, values: np.ndarray, rest: float) -> np.ndarray:
    wide = np.full(len(fit["design"]["names"]), rest)
    wide[fit["solution"]["kept"]] = values
    return wide


def _inference(fit: Fields) -> Fields:
    solution, old, root = fit["solution"], fit["covariance"], fit["solution"]["root"]
    signs = np.sign(solution["inverse"].diagonal())  # version 2's triangle has a positive diagonal
    own = old["kind"] == "CR2"
    return {
        "coefficients": {
            "names": fit["design"]["names"],
            "estimates": _widened(fit, solution["estimates"], np.nan),
            "center": root["center"][:-1],
            "slopes": _widened(fit, solution["centred"], 0.0),
            "base": root["center"][-1],
            "dependencies": packed(solution["nulls"][:-1].T),
            "tolerances": solution["slack"],
        },
        "cross_products": {
            "center": root["center"],
            "triangle": packed_triangle(root["matrix"]),
            "spreads": root["spread"],
            "sizes": root["size"],
            "total_weight": root["weight"],
        },
        "covariance": {
            **{name: old[name] for name in ("kind", "label", "df")},
            "residual_variance": old["variance"],
            "effects": solution["effects"] * signs,
            "meat": None
            if old["meat"] is None
            else packed_triangle(old["meat"] * np.outer(signs, signs)),
            "blind": None if old["blind"] is None else packed(old["blind"] * signs),
            "coefficient_df": _widened(fit, fit["coefficient_df"], np.nan) if own else None,
            "overall_test": fit["overall_test"] if own else None,
        },
    }


def _penalised(fit: Fields) -> Fields:
    solved, errors, validation = fit["solved"], fit["errors"], None
    if errors is not None:
        validation = {"folds": fit["folds"], "mean_error": errors[0], "std_error": errors[1]}
    unknown = {"quartiles": None, "approximate": False, "smearing": None}
    sizes = fit["residual_sizes"].items()
    return {
        "method": "elastic net",
        "coefficients": None,
        "penalty": fit["penalty"],
        "path": {
            "lambdas": solved["lambdas"],
            "columns": solved["columns"] + 1,
            "center": solved["origin"],
            "bases": solved["level"],
            "slopes": packed(solved["slopes"]),
            "r_squared": solved["r_squared"],
        },
        "cross_validation": validation,
        "statistics": {"least_squares": fit["least_squares"]},
        "residuals": {at: {"rmse": rmse, "mae": mae, **unknown} for at, (rmse, mae) in sizes},
    }


def _as_fitted(node: Node, kinds: dict[str, str]) -> str:
    """A version 1 expression, as text that has the same meaning in today's grammar."""

    def kind(text: str) -> str:
        return check(parse(text, str), kinds)

    parts = [_as_fitted(arg, kinds) for arg in node.args]
    if not parts or not node.names():
        return node.label
    if node.kind != "chain":
        inside = ", ".join(f"{k} = {part}" if k else part for k, part in zip(node.words, parts))
        text = {"group": f"({parts[0]})", "prefix": node.text + parts[0]}.get(node.kind)
        text = parse(text or f"{node.text}({inside})", str).label
        # ifelse always gave a number.
        return f"as.numeric({text})" if node.text == "ifelse" and kind(text) == LOGICAL else text
    text = parts[0]
    for j, (sign, right) in enumerate(zip(node.words, parts[1:])):
        if sign in _COMPARISONS:
            text = f"({text})" if j else text  # a < b < c was (a < b) < c
            if {kind(text), kind(right)} == {DATE, NUMBER}:  # any number was a count of days
                text, right = (f"as.numeric({x})" if kind(x) == DATE else x for x in (text, right))
        decimals = _decimals(node.args[j + 1]) or (not j and _decimals(node.args[0]))
        if sign in _COMPARISONS and decimals:  # a Float32 0.1 was not 0.1
            text = f"{text} - ({right}) {sign} 0"
        elif sign == "%in%" and decimals:
            text = f"({' | '.join(f'{text} - ({value!r}) == 0' for value in decimals)})"
        elif sign == "%in%":  # it was missing for a missing value
            x = f"as.numeric({text})" if kind(text) == DATE else text
            text = f"ifelse(is.na({x}), NA, {x} %in% {right})"
        else:
            text = f"{text} {sign} {right}"
    return parse(text, str).label


def _decimals(node: Node) -> list[float]:
    """A constant's numbers, if Float32 cannot hold one of those that are not whole."""
    if node.names() or (found := operand_of(node, {})).kind != NUMBER:
        return []
    values = np.ravel(found.value).tolist()
    return values if any(v % 1 and float(np.float32(v)) != v for v in values) else []
