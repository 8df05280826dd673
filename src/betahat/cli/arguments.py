"""The commands and their options."""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from typing import Any

from betahat import __version__

_EXAMPLES = {
    "fit": [
        'fit mtcars "mpg ~ cyl + hp + wt" --check --explain',
        'fit houses.xlsx "log(price) ~ size + district" --vcov HC3 --report houses.html',
    ],
    "lasso": ['lasso mtcars "mpg ~ . - model" --save model.json'],
    "ridge": ['ridge mtcars "mpg ~ . - model" --folds loo'],
    "elastic-net": ['elastic-net mtcars "mpg ~ . - model" --alpha 0.3'],
    "compare": ['compare mtcars "mpg ~ wt" "mpg ~ wt + hp" --report models.docx'],
    "predict": ["predict model.json new.csv --interval prediction --output predictions.csv"],
    "describe": ["describe mtcars"],
}
_DATA = "a file, a glob, a folder of Parquet files, - for standard input, or the example 'mtcars'"
READ_OPTIONS = {
    "sheet": "a workbook's sheet, by name",
    "cells": "the range that holds the table, as A1:E65",
    "header": "the row that holds the names, counted from 1; 0 if none does (default: found)",
    "encoding": "the text's encoding (default: UTF-8)",
    "separator": "the character between fields, or 'tab' or 'space' (default: found)",
    "decimal": "the decimal mark, . or , (default: found)",
    "missing": "a mark or code for a missing value; may be repeated",
    "dates": "the order of a date's parts, dmy or mdy (default: found)",
}


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="betahat",
        description="Linear regression from a table and a formula.",
        **_with_examples([examples[0] for examples in _EXAMPLES.values()]),
    )
    top.add_argument("--version", action="version", version=f"betahat {__version__}")
    commands = top.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, purpose: str) -> ArgumentParser:
        extras = _with_examples(_EXAMPLES[name])
        return commands.add_parser(name, help=purpose, description=f"{purpose}.", **extras)

    fit = command("fit", "Fit a linear model and print its summary")
    _model(fit)
    _errors(fit)
    fit.add_argument(
        "--method",
        choices=["ls", "mle", "lad"],
        default="ls",
        help="least squares (default), maximum likelihood, or least absolute deviations",
    )
    fit.add_argument("--quantile", type=float, metavar="Q", help="for lad (default: 0.5)")
    fit.add_argument("--check", action="store_true", help="check the assumptions")
    fit.add_argument("--working", action="store_true", help="show the calculation step by step")
    fit.add_argument(
        "--anova",
        nargs="?",
        type=int,
        const=1,
        choices=[1, 2, 3],
        help="analysis of variance of this type (default: 1)",
    )
    fit.add_argument(
        "--test", action="append", metavar="EQUATION", help='as "wt = -5"; repeat for a joint test'
    )

    for name in ("lasso", "ridge", "elastic-net"):
        penalised = command(name, f"Fit by {name.replace('-', ' ')}, with cross-validation")
        _model(penalised)
        penalised.add_argument(
            "--folds", type=_folds, default=10, metavar="K", help="default: 10; for ridge, also loo"
        )
        penalised.add_argument("--seed", type=int, default=0, metavar="S", help="for the folds")
        if name == "elastic-net":
            penalised.add_argument(
                "--alpha", type=float, default=0.5, metavar="A", help="the lasso's share, 0 to 1"
            )

    compare = command("compare", "Compare models on the same rows")
    compare.add_argument("data", metavar="DATA", help=_DATA)
    compare.add_argument("formulas", metavar="FORMULA", nargs="+")
    compare.add_argument("--weights", metavar="COLUMN", help="each row's weight")
    _errors(compare)

    predict = command("predict", "Add a saved model's predictions to a table")
    predict.add_argument("model", metavar="MODEL.json", help="from --save")
    predict.add_argument("data", metavar="NEWDATA", help=_DATA)
    predict.add_argument("--interval", choices=["confidence", "prediction"])
    predict.add_argument("--level", type=float, help="of the interval (default: 0.95)")
    predict.add_argument("--scale", choices=["model", "response"], help="'response' undoes a log")
    predict.add_argument("--at", choices=["min", "1se"], help="a penalised model's lambda")
    predict.add_argument("--output", metavar="OUT", help=".csv, .tsv, .parquet or .xlsx")

    describe = command("describe", "Summarise each column of a table")
    describe.add_argument("data", metavar="DATA", help=_DATA)

    for each in commands.choices.values():
        each.add_argument("--json", action="store_true", help="print JSON, at full precision")
        if each is not predict:
            formats = ".html, .xlsx, .docx, .tex or .md; may be repeated"
            each.add_argument("--report", action="append", metavar="OUT", help=formats)
            each.add_argument("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")
        reading = each.add_argument_group("reading the data")
        for option, purpose in READ_OPTIONS.items():
            action = "append" if option == "missing" else "store"
            reading.add_argument(f"--{option}", action=action, help=purpose)
    return top


def _with_examples(examples: list[str]) -> dict[str, Any]:
    epilog = "examples:\n" + "\n".join(f"  betahat {example}" for example in examples)
    return {"epilog": epilog, "formatter_class": RawDescriptionHelpFormatter}


def _model(command: ArgumentParser) -> None:
    command.add_argument("data", metavar="DATA", help=_DATA)
    command.add_argument("formula", metavar="FORMULA", help='as in R: "price ~ size + district"')
    command.add_argument("--weights", metavar="COLUMN", help="each row's weight")
    command.add_argument("--explain", action="store_true", help="say what it means in plain words")
    command.add_argument("--save", metavar="MODEL.json", help="keep the model, for predict")


def _errors(command: ArgumentParser) -> None:
    command.add_argument(
        "--vcov",
        type=lambda text: "classical" if text.lower() == "classical" else text.upper(),
        choices=["classical", "HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "HAC"],
        help="the kind of standard errors",
    )
    command.add_argument(
        "--cluster",
        action="append",
        metavar="COLUMN",
        help="groups of dependent rows; twice for two-way",
    )
    command.add_argument("--lags", type=int, metavar="L", help="for HAC")


def _folds(text: str) -> int | str:
    return text if text == "loo" else int(text)


def misuse(options: Any) -> str | None:
    """What is wrong with options that are each right on their own."""
    given = {
        name for name, value in vars(options).items() if value is not None and value is not False
    }
    method = getattr(options, "method", "ls")
    only_ls = given & {"vcov", "cluster", "lags", "check", "anova", "working", "weights"}
    if method != "ls" and only_ls:
        return f"--{min(only_ls)} is for least squares, not --method {method}"
    if "quantile" in given and method != "lad":
        return "--quantile is for --method lad"
    if len(getattr(options, "cluster", None) or ()) > 2:
        return "--cluster may be given at most twice"
    if {"json", "output"} <= given:
        return "give --json or --output, not both"
    return None
