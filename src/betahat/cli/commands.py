"""Each command, as calls to the library."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from inspect import signature
from pathlib import PurePath
from typing import Any

import betahat as bh
from betahat.cli.arguments import READ_OPTIONS
from betahat.cli.new_rows import new_data
from betahat.cli.usage import given
from betahat.display import as_text, printable
from betahat.files import refuse_overwriting, writing
from betahat.formula.new_rows import new_table
from betahat.formula.syntax import name_node
from betahat.models.fit import as_fit
from betahat.request import Call, Request, Results, bundled, open_data, records

_FUNCTIONS = {"ls": "lm", "select": "lm", "compare": "lm", "mle": "lm_mle"}
_FIT_OPTIONS = ("where", "weights", "by", "vcov", "cluster", "lags", "quantile")
_PENALTY_OPTIONS = ("alpha", "folds", "seed")


def run(options: Namespace) -> None:
    _protect_inputs(options)
    reading = given(options, *READ_OPTIONS)
    if options.command == "open":
        from betahat.app.server import serve

        serve(options.data, port=options.port, open_browser=not options.no_browser, reading=reading)
        return
    if options.command == "predict":
        _predict(options, reading)
        return
    formulas = _formulas(options)
    with ExitStack() as stack:
        if options.scheduler and bundled(options.data) is None:
            from betahat.data.sources.cluster import connected, read_on_cluster

            stack.enter_context(connected(options.scheduler))
            data: Any = read_on_cluster(options.data, reading)
        else:
            data = open_data(options.data, reading, formulas)
        commands = {"select": _select, "compare": _compare, "describe": _describe}
        commands.get(options.command, _fit)(options, data, formulas)


def _protect_inputs(options: Namespace) -> None:
    outputs = [*given(options, "save", "output", "plot").values()]
    outputs += getattr(options, "report", None) or ()
    if len({os.path.realpath(path) for path in outputs}) < len(outputs):
        raise bh.BetahatError("Two outputs name the same file.")
    for path in outputs:
        refuse_overwriting(path, given(options, "data", "model", "predict").values())


def _formulas(options: Namespace) -> list[str]:
    if given(options, "y"):
        terms = [name_node(name).label for name in options.x or ()]
        return [f"{name_node(options.y).label} ~ {' + '.join(terms) or '.'}"]
    formulas = getattr(options, "formulas", None) or [*given(options, "formula").values()]
    if formulas and "~" in options.data[1:] and "~" not in formulas[0]:
        raise bh.BetahatError("Give the data first, then the formula.")
    return formulas


def _request(options: Namespace, formula: str) -> Request:
    method = getattr(options, "method", options.command).replace("-", "_")
    function = "lm_by" if given(options, "by") else _FUNCTIONS.get(method, method)
    return Request(formula, function, given(options, *_FIT_OPTIONS, *_PENALTY_OPTIONS))


def _fit(options: Namespace, data: Any, formulas: Sequence[str]) -> None:
    fit = _request(options, formulas[0]).fit(data)
    answers = _answers(options, fit)
    _show(options, Results(fit, answers), answers.get("forecast", answers.get("means", fit)))


def _answers(options: Namespace, fit: Any) -> dict[str, Any]:
    """To the questions that the options ask, by their names in JSON."""
    asked, level = vars(options), given(options, "level")
    questions = {
        "anova": Call("anova", options={"type": asked.get("anova")}),
        "test": Call("hypothesis", tuple(asked.get("test") or ())),
        "means": Call("means", (asked.get("means"),), level),
        **{name: Call(name) for name in ("vif", "check", "working", "explain")},
    }
    answers = {name: call.on(fit) for name, call in questions.items() if asked.get(name)}
    if "check" in answers:
        answers["check"] = answers["check"].on_command_line()
    needed = [*fit.design.needed, *(asked.get("by") or ())]
    if asked.get("forecast") is not None:
        new = new_data(options, options.predict, (), [*needed, *given(options, "weights").values()])
        answers["forecast"] = bh.forecast(fit, options.forecast, new, **level)
    elif (new := new_data(options, options.predict, needed)) is not None:
        from betahat.analysis.predictions import Predictions, usual_settings

        table = new_table(fit.design, new, **given(options, "encoding", "decimal", "dates"))
        answers["predictions"] = Predictions(fit, table, usual_settings(fit, **level)).result()
    return answers


def _select(options: Namespace, data: Any, formulas: Sequence[str]) -> None:
    from betahat.analysis.selection.subsets import MOST_TERMS

    full, keep = _request(options, formulas[0]).fit(data), options.keep or ()
    if options.stepwise or (len(full.design.terms) > MOST_TERMS and options.max_size is None):
        fit = bh.step(full, options.criterion, options.stepwise or "both", keep=keep)
        _show(options, Results(fit, _answers(options, fit)), fit)
    else:
        found = bh.subsets(full, options.max_size, keep)
        fit = found.best(options.criterion)
        _show(options, Results(fit, {"subsets": found, **_answers(options, fit)}), found)


def _show(options: Namespace, results: Results, plotted: Any) -> None:
    level = given(options, "level")
    if options.json:
        text = _json(results.records(**level), results.notes)
    else:
        text = as_text(results.sections(**level))
    _write_files(options, results.to_report(), plotted)
    if options.save:
        bh.save(as_fit(results.fit, "--save"), options.save)
    print(text)


def _compare(options: Namespace, data: Any, formulas: Sequence[str]) -> None:
    from betahat.analysis.selection.compare import on_common_rows

    fits = [_request(options, formula).fit(data) for formula in formulas]
    answers, notes = {"models": bh.compare(fits)}, []
    if len(fits) > 1:
        try:
            answers["anova"] = bh.anova(on_common_rows(fits, "compare")[0])
        except bh.BetahatError:
            notes.append("There is no F test, which needs nested models without instruments.")
    if options.json:
        members = {name: records(answer.tidy()) for name, answer in answers.items()}
        text = _json(members, [*answers["models"].notes, *notes])
    else:
        text = "\n\n".join([*map(str, answers.values()), *notes])
    _write_files(options, [*fits, *list(answers.values())[1:]], fits)
    print(text)


def _describe(options: Namespace, data: Any, _: Sequence[str]) -> None:
    result = bh.describe(data, where=options.where)
    text = str(result)
    if options.json:
        found = {"columns": records(result.tidy()), "correlations": records(result.correlations)}
        levels = {name: records(counts) for name, counts in result.levels.items()}
        text = _json(found | {"levels": levels}, result.notes)
    _write_files(options, [result], result)
    print(text)


def _write_files(options: Namespace, reported: Sequence[Any], plotted: Any) -> None:
    level = given(options, "level")
    if options.plot:
        from betahat.reporting.plots.picture import saved

        suffix: Any = PurePath(options.plot).suffix.lower()[1:]
        with writing(options.plot) as file:
            file.write(saved(bh.plot(plotted, options.kind, **level), suffix))
    for path in options.report or ():
        bh.report(reported, path, **level)


def _predict(options: Namespace, reading: Mapping[str, Any]) -> None:
    from betahat.analysis.predictions import Predictions
    from betahat.data.writing import write

    fit = bh.load(options.model)
    settings = given(options, "interval", "level", "scale", "at")
    if unknown := settings.keys() - signature(fit.predict).parameters.keys():
        raise bh.BetahatError(f"--{min(unknown)} does not apply to a model by {fit.method}.")
    design = fit.design
    new = new_data(options, options.data, design.needed, [design.weights] if design.weights else [])
    predictions = Predictions(fit, table := new_table(design, new, **reading), settings)
    if options.json:
        rows = [row for batch in predictions.batches() for row in records(batch)]
        print(_json({"predictions": rows}, [*fit.notes, *predictions.notes]))
    else:
        inputs = [options.model, *(table.origin.paths if table.origin else ())]
        write(predictions.batches(), options.output, inputs)
    for note in predictions.notes:
        print(printable(note), file=sys.stderr)


def _json(members: dict[str, Any], notes: Sequence[str]) -> str:
    return json.dumps(members | {"notes": list(notes)}, allow_nan=False, default=str)
