"""Each command, as calls to the library."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import ExitStack
from inspect import signature
from typing import Any

import polars as pl

import betahat as bh
from betahat.cli.arguments import READ_OPTIONS
from betahat.data.sources.frames import Names
from betahat.display import as_text, printable
from betahat.files import refuse_overwriting
from betahat.formula.new_rows import new_table, with_inputs
from betahat.request import Call, Request, bundled, open_data, records

_PREDICTED_AT_ONCE = 250_000
_CALLS_AS_OPTIONS = (
    "On the command line, vcov='HC3' is --vcov HC3, cluster= is --cluster, lad() is --method lad, "
    "and --report OUT.html has the plots."
)


def run(options: Namespace) -> None:
    outputs = [*_given(options, "save", "output").values(), *(vars(options).get("report") or ())]
    if len({os.path.realpath(path) for path in outputs}) < len(outputs):
        raise bh.BetahatError("Two outputs name the same file.")
    for path in outputs:
        refuse_overwriting(path, _given(options, "data", "model").values())
    if "~" in options.data[1:] and "~" not in vars(options).get("formula", "~"):
        raise bh.BetahatError("Give the data first, then the formula.")
    if options.command == "predict":
        _predict(options)
        return
    with ExitStack() as stack:
        reading = _given(options, *READ_OPTIONS)
        formulas = vars(options).get("formulas") or list(_given(options, "formula").values())
        if getattr(options, "scheduler", None) and bundled(options.data) is None:
            from betahat.data.sources.cluster import connected, read_on_cluster

            stack.enter_context(connected(options.scheduler))
            data = read_on_cluster(options.data, reading)
        else:
            data = open_data(options.data, reading, formulas)
        commands = {"compare": _compare, "describe": _describe}
        commands.get(options.command, _fit)(options, data)


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _request(options: Namespace, formula: str) -> Request:
    methods = {"ls": "lm", "mle": "lm_mle", "compare": "lm", "elastic-net": "elastic_net"}
    method = getattr(options, "method", options.command)
    settings = ("weights", "vcov", "cluster", "lags", "quantile", "alpha", "folds", "seed")
    given = vars(options)
    questions = {
        "anova": Call("anova", options={"type": given.get("anova")}),
        "test": Call("hypothesis", tuple(given.get("test") or ())),
        **{name: Call(name) for name in ("check", "working", "explain")},
    }
    asked = {name: call for name, call in questions.items() if given.get(name)}
    return Request(formula, methods.get(method, method), _given(options, *settings), asked)


def _fit(options: Namespace, data: Any) -> None:
    results = _request(options, options.formula).run(data)
    if options.json:
        text = _json(results.records(), results.fit.notes)
    else:
        advice = [_CALLS_AS_OPTIONS] if "check" in results.answers else []
        text = as_text([*results.sections(), *advice])
    _finish(options, results.fit, text)


def _compare(options: Namespace, data: Any) -> None:
    fits = [_request(options, formula).fit(data) for formula in options.formulas]
    result = bh.compare(fits)
    text = _json({"models": records(result.tidy())}, result.notes) if options.json else str(result)
    _finish(options, fits, text)


def _describe(options: Namespace, data: Any) -> None:
    result = bh.describe(data)
    text = str(result)
    if options.json:
        found = {"columns": records(result.tidy()), "correlations": records(result.correlations)}
        levels = {name: records(counts) for name, counts in result.levels.items()}
        text = _json(found | {"levels": levels}, result.notes)
    _finish(options, result, text)


def _finish(options: Namespace, result: Any, text: str) -> None:
    for path in options.report or ():
        bh.report(result, path)
    if getattr(options, "save", None):
        bh.save(result, options.save)
    print(text)


def _predict(options: Namespace) -> None:
    from betahat.data.writing import write
    from betahat.formula.response import response_scale

    fit, example = bh.load(options.model), bundled(options.data)
    data = options.data if example is None else example
    table = new_table(fit.design, data, **_given(options, *READ_OPTIONS))
    settings = _given(options, "interval", "level", "scale", "at")
    known = signature(fit.predict).parameters.keys()
    if unknown := settings.keys() - known:
        raise bh.BetahatError(f"--{min(unknown)} does not apply to a model by {fit.method}.")

    def predicted() -> Iterator[pl.DataFrame]:
        weights = fit.design.weights if options.interval == "prediction" else None
        also = [weights] if weights and Names(table.names).has_all([weights]) else []
        for batch, rows in with_inputs(fit.design, table, _PREDICTED_AT_ONCE, also):
            for column in fit.predict(batch, **settings):
                name = column.name
                while name in rows.columns:
                    name += "_predicted"
                rows = rows.with_columns(column.alias(name))
            yield rows

    response = str(fit.design.response)
    if fit.design.nodes[response].args and options.scale != "response":
        undo = "; --scale response undoes that" if response_scale(fit.design).complete else ""
        print(f"The predictions are of {printable(response)}{undo}.", file=sys.stderr)
    if options.json:
        print(_json({"predictions": [r for rows in predicted() for r in records(rows)]}, fit.notes))
    else:
        write(predicted(), options.output, [options.model, *getattr(table.origin, "paths", ())])


def _json(members: dict[str, Any], notes: Any) -> str:
    return json.dumps(members | {"notes": list(notes)}, allow_nan=False, default=str)
