"""`save` and `load`: a fit as a versioned JSON file. Loading runs no code."""

import hashlib
import json
from typing import Any

import numpy as np

from betahat.errors import BetahatError
from betahat.files import Output, PathLike, as_path, writing
from betahat.models.fit import Fit, as_fit
from betahat.storage.members import Member
from betahat.storage.schema import read_model, write_model
from betahat.storage.version1 import upgraded

FORMAT = "betahat model"
VERSION = 2


def save(fit: Fit, path: Output) -> None:
    """Write a fit as JSON, whole or not at all. The file holds none of the training rows.

    - `fit`: any fit but one from `mle`.
    - `path`: a file's path, or a file that is open for writing bytes.

    Returns nothing.

    >>> bh.save(bh.lm("mpg ~ wt", cars), "model.json")
    """
    fit = as_fit(fit, "save()")
    model = write_model(fit)
    document = {"format": FORMAT, "version": VERSION, "sha256": _digest(model), "model": model}
    with writing(path, fit.rows.inputs if fit.rows else ()) as file:
        file.write(json.dumps(document, allow_nan=False).encode() + b"\n")


def load(path: PathLike) -> Fit:
    """Read a fit that `save` wrote, in this release or an earlier one.

    - `path`: the file.

    Returns a fit of the kind that was saved, which prints and predicts as it did.

    >>> bh.save(bh.lm("mpg ~ wt", cars), "model.json")
    >>> round(bh.load("model.json").predict({"wt": [3]})["fit"][0], 2)
    21.25
    """
    try:
        document = json.loads(as_path(path).read_bytes())
    except OSError as error:
        raise BetahatError(f"Cannot read '{path}': {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise BetahatError(f"'{path}' is not a saved model, or is damaged: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BetahatError(f"'{path}' is not a saved model. Make one with save() or --save.")
    version, model = document.get("version"), document.get("model")
    if isinstance(version, int) and version > VERSION:
        raise BetahatError(
            f"'{path}' has format version {version}, which is newer than this betahat reads "
            f"({VERSION}). Upgrade betahat."
        )
    try:
        if version not in (1, 2) or _digest(model) != document.get("sha256"):
            raise BetahatError("it has changed since it was saved")
        with np.errstate(all="ignore"):
            return read_model(Member(upgraded(model) if version == 1 else model, "model"))
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        cause = str(error).rstrip(".")
        raise BetahatError(f"The saved model '{path}' is damaged: {cause}.") from None


def _digest(model: Any) -> str:
    return hashlib.sha256(json.dumps(model).encode()).hexdigest()
