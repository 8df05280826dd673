"""Fits as versioned JSON. Loading builds only the plain classes listed here, and runs no code."""

import dataclasses
import hashlib
import json
from importlib import import_module
from typing import Any

import numpy as np

from betahat.errors import BetahatError
from betahat.files import PathLike, as_path, replacing
from betahat.models.fit import Fit

FORMAT = "betahat model"
VERSION = 1
_CLASSES = {
    "LinearFit": "models.linear.lm",
    "NormalFit": "models.likelihood.normal",
    "QuantileFit": "models.quantile",
    "ResidualSummary": "models.linear.residuals",
    "Design": "formula.design",
    "Term": "formula.design",
    "Levels": "formula.levels",
    "Root": "numerics.root",
    "Solution": "numerics.solution",
    "Covariance": "numerics.covariance",
    "Test": "numerics.covariance",
    "PenalisedFit": "models.penalised.fit",
    "Penalty": "numerics.penalised.training",
    "Path": "numerics.penalised.tuning",
}
_DTYPES = {"f": "float64", "i": "int64", "b": "bool"}


def save(fit: Fit, path: PathLike) -> None:
    """Write a fit from `lm`, `lasso`, `ridge`, `elastic_net`, `lm_mle` or `lad` as JSON.

    The file holds none of the training rows. It is written whole or not at all.
    """
    if not isinstance(fit, Fit):
        raise BetahatError(
            f"save() takes a fit from a formula or arrays, not {type(fit).__name__}."
        )
    model = _encode(fit)
    document = {"format": FORMAT, "version": VERSION, "sha256": _digest(model), "model": model}
    with replacing(path, fit.rows.inputs if fit.rows else ()) as scratch:
        scratch.write_text(json.dumps(document, allow_nan=False) + "\n", "utf-8")


def load(path: PathLike) -> Any:
    """Read a fit that `save` wrote. It prints and predicts exactly as it did."""
    file = as_path(path)
    try:
        document = json.loads(file.read_bytes())
    except OSError as error:
        raise BetahatError(f"Cannot read '{path}': {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise BetahatError(f"'{path}' is not a saved model, or is damaged: {error}.") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BetahatError(f"'{path}' is not a saved model. Make one with save() or --save.")
    version = document.get("version")
    if isinstance(version, int) and version > VERSION:
        raise BetahatError(
            f"'{path}' has format version {version}, which is newer than this betahat reads "
            f"({VERSION}). Upgrade betahat."
        )
    try:
        if version != VERSION or _digest(document["model"]) != document["sha256"]:
            raise ValueError("it has changed since it was saved")
        if not isinstance(fit := _decode(document["model"]), Fit):
            raise ValueError("it holds no fit")
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise BetahatError(f"The saved model '{path}' is damaged: {error}.") from None
    return fit


def _digest(model: Any) -> str:
    return hashlib.sha256(json.dumps(model).encode()).hexdigest()


def _encode(value: Any) -> Any:
    name = type(value).__name__
    if dataclasses.is_dataclass(value) or hasattr(value, "_fields"):
        assert name in _CLASSES, f"{name} is not listed for saving"
        names = (*_fields(type(value)), *getattr(value, "SAVED", ()))
        return {"type": name, "value": {key: _encode(getattr(value, key)) for key in names}}
    if isinstance(value, np.ndarray):
        # The memory order is kept, since it decides the order in which products are summed.
        order = "F" if np.isfortran(value) else "C"
        flat = value.ravel(order).tolist()  # type: ignore[arg-type]
        cells = flat if np.isfinite(value).all() else _encode(flat)
        dtype = _DTYPES[value.dtype.kind]
        return {"type": dtype, "shape": list(value.shape), "order": order, "value": cells}
    if isinstance(value, dict):
        return {"type": "dict", "value": {key: _encode(item) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        items = [_encode(item) for item in value]
        return items if isinstance(value, list) else {"type": "tuple", "value": items}
    if isinstance(value, float) and not np.isfinite(value):
        return {"type": "float", "value": str(value)}
    return value.item() if isinstance(value, np.generic) else value


def _fields(cls: Any) -> list[str]:
    if not dataclasses.is_dataclass(cls):
        return cls._fields
    return [field.name for field in dataclasses.fields(cls) if field.metadata.get("saved", True)]


def _decode(value: Any) -> Any:
    if isinstance(value, list):
        return [_decode(item) if isinstance(item, dict | list) else item for item in value]
    if not isinstance(value, dict):
        return value
    kind, content = value["type"], value["value"]
    if kind in _DTYPES.values():
        return np.array(_decode(content), kind).reshape(value["shape"], order=value["order"])
    if kind in ("float", "tuple"):
        return float(content) if kind == "float" else tuple(_decode(content))
    members = {key: _decode(item) for key, item in content.items()}
    if kind == "dict":
        return members
    cls = getattr(import_module(f"betahat.{_CLASSES[kind]}"), kind)
    made = cls(**{name: members[name] for name in _fields(cls)})
    for name in getattr(cls, "SAVED", ()):
        vars(made)[name] = members[name]
    return made
