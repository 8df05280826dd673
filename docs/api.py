"""Writes api.md from the docstrings: `python docs/api.py`."""

import inspect
from functools import cached_property
from pathlib import Path

import betahat as bh

MEMBERS = {
    bh.LinearFit: ("coef", "vcov", "tidy", "glance", "augment", "predict"),
    bh.PenalisedFit: (
        "lambdas",
        "lambda_min",
        "lambda_1se",
        "cv",
        "path",
        "tidy",
        "glance",
        "predict",
    ),
    bh.GroupFits: ("by", "tidy", "glance", "predict"),
    bh.Subsets: ("best", "best_size"),
    bh.Means: ("differences", "contrast"),
    bh.Slopes: ("differences",),
}


def fenced(text):
    """With the example, which ends a docstring, set as code."""
    words, prompt, example = text.partition(">>> ")
    return f"{words}```pycon\n{prompt}{example}\n```" if prompt else words


def entry(name, thing):
    if not isinstance(thing, property | cached_property):
        empty, signature = inspect.Parameter.empty, inspect.signature(thing)
        bare = [
            p.replace(annotation=empty) for p in signature.parameters.values() if p.name != "self"
        ]
        name += str(inspect.Signature(bare))
    return f"### `{name}`\n\n{fenced(inspect.getdoc(thing))}\n"


def page():
    parts = [
        "# API reference\n\nWritten from the docstrings by `python docs/api.py`.\n",
        "## Functions\n",
    ]
    parts += [entry(name, getattr(bh, name)) for name in bh.__all__ if name.islower()]
    for cls, names in MEMBERS.items():
        parts += [f"## {cls.__name__}\n\n{inspect.getdoc(cls)}\n"]
        parts += [entry(name, getattr(cls, name)) for name in names]
    return "\n".join([*parts, f"## BetahatError\n\nA `ValueError`. {bh.BetahatError.__doc__}\n"])


if __name__ == "__main__":
    Path(__file__).with_suffix(".md").write_text(page(), "utf-8")
