"""Decorators for loops that Numba compiles. This module loads Numba, so import it late."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable)
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},
    "no_cfunc_wrapper": True,  # one less function to compile
}


def compiled(function: F) -> F:
    """Compile `function` at its first call, and cache it on disk if any cache folder is writable.

    It runs without the GIL, divides by zero as NumPy does, and may reorder a sum. Each call of a
    NumPy function or slice assignment inside it adds to the compile time; plain loops add least.
    """
    return _cached(function, _OPTIONS)


def compiled_in_place(function: F) -> F:
    """As `compiled`, for a function that creates and returns no array.

    Without reference counts it compiles sooner, and each call costs less.
    """
    return _cached(function, _OPTIONS | {"_nrt": False})


def _cached(function: F, options: dict[str, Any]) -> F:
    kernel = njit(function, **options)
    with suppress(RuntimeError):  # Numba found no folder
        kernel.enable_caching()
    return cast(F, kernel)
