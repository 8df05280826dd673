"""The decorator for loops that Numba compiles. Importing it loads Numba, so import it late."""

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
    kernel = njit(function, **_OPTIONS)
    with suppress(RuntimeError):  # Numba found no folder
        kernel.enable_caching()
    return cast(F, kernel)
