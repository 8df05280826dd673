"""The commands and their options."""

from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from pathlib import PurePath
from typing import Any

from betahat import __version__

_EXAMPLES = {
    "open": ["open houses"],
    "fit": [
        'fit mtcars "mpg ~ cyl + hp + wt" --check --explain',
        'fit houses --y "Price ($)" --x "Size (sq ft)" --x District --report houses.html',
        'fit sales "sales ~ date + month(date)" --forecast 12 --plot forecast.png',
        'fit mtcars "mpg ~ wt" --where "hp < 300" --by cyl',
    ],
    "select": ['select mtcars "mpg ~ . - model" --keep wt'],
    "lasso": ['lasso mtcars "mpg ~ . - model" --save model.json'],
    "ridge": ['ridge mtcars "mpg ~ . - model" --folds loo'],
    "elastic-net": ['elastic-net mtcars "mpg ~ . - model" --alpha 0.3'],
    "compare": ['compare mtcars "mpg ~ wt" "mpg ~ wt + hp" --report models.docx'],
    "predict": [
        "predict model.json new.csv --interval prediction --output predictions.csv",
        "predict model.json --set wt=3 --set hp=110",
    ],
    "describe": ["describe mtcars"],
}
_DATA = (
    "a file, a glob, a folder of Parquet files, - for standard input, "
    "or an example: mtcars, houses or sales"
)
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

    _open(command("open", "Analyse a table by point and click, in your browser"))
    _fit(command("fit", "Fit a linear model and print its summary"))
    _select(command("select", "Choose among a model's terms, by best subsets or stepwise"))
    for name in ("lasso", "ridge", "elastic-net"):
        _penalised(command(name, f"Fit by {name.replace('-', ' ')}, with cross-validation"), name)
    _compare(command("compare", "Compare models on the same rows, with F tests if they are nested"))
    _predict(command("predict", "Add a saved model's predictions to a table"))
    _analysis(command("describe", "Summarise each column of a table"))

    for each in commands.choices.values():
        reading = each.add_argument_group("reading the data")
        for option, purpose in READ_OPTIONS.items():
            action = "append" if option == "missing" else "store"
            reading.add_argument(f"--{option}", action=action, help=purpose)
    return top


def _with_examples(examples: list[str]) -> dict[str, Any]:
    epilog = "examples:\n" + "\n".join(f"  betahat {example}" for example in examples)
    return {"epilog": epilog, "formatter_class": RawDescriptionHelpFormatter}


def _open(command: ArgumentParser) -> None:
    add = command.add_argument
    add("data", metavar="DATA", nargs="?", help="a file, or an example: mtcars, houses or sales")
    add("--port", type=int, metavar="N", help="default: any that is free")
    add("--no-browser", action="store_true", help="only print the link")


def _fit(command: ArgumentParser) -> None:
    _model(command)
    _errors(command)
    add = command.add_argument_group("fitting").add_argument
    add(
        "--method",
        choices=["ls", "mle", "lad"],
        default="ls",
        help="least squares (default), maximum likelihood, or least absolute deviations",
    )
    add("--quantile", type=float, metavar="Q", help="for lad (default: 0.5)")
    add("--by", action="append", metavar="COLUMN", help="a fit for each group; may be repeated")

    add = command.add_argument_group("questions").add_argument
    add("--check", action="store_true", help="check the assumptions")
    add("--vif", action="store_true", help="variance inflation factors")
    add("--working", action="store_true", help="show the calculation step by step")
    add(
        "--anova",
        nargs="?",
        type=int,
        const=1,
        choices=[1, 2, 3],
        help="analysis of variance of this type (default: 1)",
    )
    add("--test", action="append", metavar="EQUATION", help='as "wt = -5"; repeat for a joint test')
    add(
        "--means",
        action="append",
        metavar="FACTOR",
        help="adjusted means, with Tukey's comparisons; repeat for cell means",
    )
    add(
        "--forecast",
        type=int,
        metavar="N",
        help="predict the next N periods; --predict or --set gives any other predictors",
    )


def _select(command: ArgumentParser) -> None:
    _model(command)
    add = command.add_argument_group("the search").add_argument
    add(
        "--criterion",
        type=str.lower,
        choices=["bic", "aic", "cp", "adj_r_squared"],
        default="bic",
        help="which chooses the model (default: bic)",
    )
    add("--keep", action="append", metavar="TERM", help="a term to keep; may be repeated")
    add("--max-size", type=int, metavar="N", help="the most terms in a subset")
    add(
        "--stepwise",
        nargs="?",
        const="both",
        choices=["both", "backward", "forward"],
        help="search by steps in this direction (default: both), as is done beyond 60 terms",
    )


def _penalised(command: ArgumentParser, name: str) -> None:
    _model(command)
    add = command.add_argument_group("the penalty").add_argument
    add("--folds", type=_folds, default=10, metavar="K", help="default: 10; for ridge, also loo")
    add("--seed", type=int, default=0, metavar="S", help="for the folds")
    if name == "elastic-net":
        add("--alpha", type=float, default=0.5, metavar="A", help="the lasso's share, 0 to 1")


def _compare(command: ArgumentParser) -> None:
    _analysis(command)
    command.add_argument("formulas", metavar="FORMULA", nargs="+")
    command.add_argument("--weights", metavar="COLUMN", help="each row's weight")
    _errors(command)


def _predict(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL.json", help="from --save")
    add("data", metavar="NEWDATA", nargs="?", help=_DATA)
    _typed_values(command)
    add("--interval", choices=["confidence", "prediction"])
    add("--level", type=_level, help="of the interval (default: 0.95)")
    add("--scale", choices=["model", "response"], help="'response' undoes a log")
    add("--at", choices=["min", "1se"], help="a penalised model's lambda")
    add("--output", metavar="OUT", help=".csv, .tsv, .parquet or .xlsx")
    add("--json", action="store_true", help="print JSON, at full precision")


def _analysis(command: ArgumentParser) -> None:
    """What every command that analyses a table takes."""
    add = command.add_argument
    add("data", metavar="DATA", help=_DATA)
    add("--where", metavar="CONDITION", help='use only these rows, as "year >= 2020"')
    add("--scheduler", metavar="ADDRESS", help="work on this Dask cluster")
    add = command.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON, at full precision")
    formats = ".html, .xlsx, .docx, .tex or .md; may be repeated"
    add("--report", action="append", metavar="OUT", help=formats)
    add("--plot", type=_picture, metavar="OUT", help=".png, .svg or .pdf")
    add("--kind", help="of the plot, such as diagnostics or coefficients")


def _model(command: ArgumentParser) -> None:
    _analysis(command)
    add = command.add_argument
    add("formula", metavar="FORMULA", nargs="?", help='as in R: "price ~ size + district"')
    add("--y", metavar="COLUMN", help="the response, in place of a formula")
    predictors = "predictors, with --y; may be repeated (default: all other columns)"
    add("--x", action="extend", nargs="+", metavar="COLUMN", help=predictors)
    add("--weights", metavar="COLUMN", help="each row's weight")
    add("--explain", action="store_true", help="say what it means in plain words")
    add("--level", type=_level, metavar="L", help="show intervals at this level, as 0.9")
    add("--predict", metavar="FILE", help="predict for the rows of this file")
    _typed_values(command)
    add("--save", metavar="MODEL.json", help="keep the model, for predict")


def _typed_values(command: ArgumentParser) -> None:
    purpose = "a predictor's value, for one prediction; give one for each"
    command.add_argument("--set", action="append", metavar="NAME=VALUE", help=purpose)


def _errors(command: ArgumentParser) -> None:
    add = command.add_argument_group("standard errors").add_argument
    add(
        "--vcov",
        type=lambda text: "classical" if text.lower() == "classical" else text.upper(),
        choices=["classical", "HC0", "HC1", "HC2", "HC3", "CR1", "CR2", "HAC"],
        help="their kind",
    )
    add("--cluster", action="append", metavar="COLUMN", help="dependent rows; twice for two-way")
    add("--lags", type=int, metavar="L", help="for HAC")


def _folds(text: str) -> int | str:
    return text if text == "loo" else int(text)


def _level(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ArgumentTypeError(f"give a level such as 0.9, not '{text}'") from None


def _picture(path: str) -> str:
    if PurePath(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ArgumentTypeError("a plot's name ends with .png, .svg or .pdf")
    return path
