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
from betahat.data.datasets import CREDITS
from betahat.data.reading.read import scan
from betahat.data.sources.input_table import InputTable
from betahat.data.sources.source import Batch, Memory
from betahat.display import as_text, note_sections, printable
from betahat.files import refuse_overwriting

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
    options.fit = bh.load(options.model) if options.command == "predict" else None
    with ExitStack() as stack:
        reading = _given(options, *READ_OPTIONS)
        if options.data in CREDITS and not os.path.isfile(options.data):
            data: Any = bh.dataset(options.data)
        elif getattr(options, "scheduler", None):
            from betahat.data.sources.cluster import connected, read_on_cluster

            stack.enter_context(connected(options.scheduler))
            data = read_on_cluster(options.data, reading)
        else:
            data = scan(options.data, **reading)
        commands = {"compare": _compare, "predict": _predict, "describe": _describe}
        commands.get(options.command, _fit)(options, data)


def _given(options: Namespace, *names: str) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(options, name, None)) is not None}


def _fitted(options: Namespace, formula: str, data: Any) -> Any:
    methods = {"ls": "lm", "mle": "lm_mle", "compare": "lm", "elastic-net": "elastic_net"}
    method = getattr(options, "method", options.command)
    settings = ("weights", "vcov", "cluster", "lags", "quantile", "alpha", "folds", "seed")
    return getattr(bh, methods.get(method, method))(formula, data, **_given(options, *settings))


def _fit(options: Namespace, data: Any) -> None:
    fit = _fitted(options, options.formula, data)
    questions: dict[str, Any] = {
        "anova": lambda: bh.anova(fit, type=options.anova),
        "test": lambda: bh.hypothesis(fit, *options.test),
        "check": lambda: bh.check(fit),
        "working": lambda: bh.working(fit),
        "explain": lambda: bh.explain(fit),
    }
    answers = {name: ask() for name, ask in questions.items() if getattr(options, name, None)}
    if options.json:
        found = {"coefficients": _rows(fit.tidy()), "model": _rows(fit.glance())[0]}
        found |= {"cv": _rows(fit.cv)} if hasattr(fit, "cv") else {}
        text = _json(found | {k: _rows(v.tidy()) for k, v in answers.items()}, fit.notes)
    else:
        shown = note_sections(fit.notes)  # once is enough
        more = [s for answer in answers.values() for s in answer.sections() if s not in shown]
        text = as_text([*fit.sections(), *more, *[_CALLS_AS_OPTIONS] * ("check" in answers)])
    _finish(options, fit, text)


def _compare(options: Namespace, data: Any) -> None:
    fits = [_fitted(options, formula, data) for formula in options.formulas]
    result = bh.compare(fits)
    text = _json({"models": _rows(result.tidy())}, result.notes) if options.json else str(result)
    _finish(options, fits, text)


def _describe(options: Namespace, data: Any) -> None:
    result = bh.describe(data)
    text = str(result)
    if options.json:
        found = {"columns": _rows(result.tidy()), "correlations": _rows(result.correlations)}
        levels = {name: _rows(counts) for name, counts in result.levels.items()}
        text = _json(found | {"levels": levels}, result.notes)
    _finish(options, result, text)


def _finish(options: Namespace, result: Any, text: str) -> None:
    for path in options.report or ():
        bh.report(result, path)
    if getattr(options, "save", None):
        bh.save(result, options.save)
    print(text)


def _predict(options: Namespace, data: Any) -> None:
    from betahat.data.writing import write
    from betahat.models.linear.residuals import logarithm

    fit, table = options.fit, InputTable(data)
    settings = _given(options, "interval", "level", "scale", "at")
    known = signature(fit.predict).parameters.keys()
    if unknown := settings.keys() - known:
        raise bh.BetahatError(f"--{min(unknown)} does not apply to a model by {fit.method}.")

    def predicted() -> Iterator[pl.DataFrame]:
        source = table.source({name: name for name in table.names})
        batches = source.batches(_PREDICTED_AT_ONCE)
        for batch in [Batch(source.head(), 0, 0)] if source.height == 0 else batches:
            rows = pl.DataFrame(batch.columns)
            for column in fit.predict(Memory(batch.columns, batch.height, batch.start), **settings):
                name = column.name
                while name in rows.columns:
                    name += "_predicted"
                rows = rows.with_columns(column.alias(name))
            yield rows

    if fit.design.nodes[fit.design.response].args and options.scale != "response":
        undo = "; --scale response undoes the log" * (
            "scale" in known and bool(logarithm(fit.design))
        )
        print(f"The predictions are of {printable(fit.design.response)}{undo}.", file=sys.stderr)
    if options.json:
        print(_json({"predictions": [r for rows in predicted() for r in _rows(rows)]}, fit.notes))
    else:
        write(predicted(), options.output, [options.model, *getattr(table.origin, "paths", ())])


def _rows(table: pl.DataFrame) -> list[dict[str, Any]]:
    """JSON has no infinity, so that is null too."""
    floats = pl.selectors.float()
    return table.with_columns(pl.when(floats.is_finite()).then(floats)).to_dicts()


def _json(members: dict[str, Any], notes: Any) -> str:
    return json.dumps(members | {"notes": list(notes)}, allow_nan=False, default=str)
