"""The rows to predict for: a file, or values typed after --set."""

from argparse import Namespace
from collections.abc import Sequence

import polars as pl

from betahat.cli.usage import given
from betahat.data.sources.frames import Names
from betahat.errors import BetahatError, listing
from betahat.request import bundled


def new_data(
    options: Namespace, path: str | None, needed: Sequence[str], optional: Sequence[str] = ()
) -> pl.DataFrame | str | None:
    """Typed values must name every column in `needed`, and may name those in `optional`."""
    if path is not None:
        return path if (example := bundled(path)) is None else example
    if not given(options, "set"):
        return None
    values: dict[str, list[str]] = {}
    predictors = Names([*needed, *optional], "predictor")
    for setting in options.set:
        name, sign, value = (part.strip() for part in setting.partition("="))
        if not sign:
            raise BetahatError(f"--set takes NAME=VALUE, as in --set wt=3, not '{setting}'.")
        if (name := predictors.find(name)) in values:
            raise BetahatError(f"--set gives '{name}' twice. For several rows, use a file.")
        values[name] = [value]
    if absent := [name for name in needed if name not in values]:
        raise BetahatError(f"The model also needs --set for {listing(map(repr, absent))}.")
    return pl.DataFrame(values)
