"""The error types, and the phrases that their messages share."""

from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class BetahatError(ValueError):
    """Bad input. The message names the cause and the place."""


class MissingColumn(BetahatError):
    """The data has no column `name`. `nearest` is the one that was probably meant."""

    def __init__(self, message: str, name: str = "", nearest: str | None = None) -> None:
        super().__init__(message)
        self.name, self.nearest = name, nearest


class Ambiguous(BetahatError):
    """The input has several readings, and `option` decides. `choices` are its likely values."""

    def __init__(self, message: str, option: str = "", choices: Sequence[object] = ()) -> None:
        super().__init__(message)
        self.option, self.choices = option, tuple(choices)


class NotAvailable(BetahatError):
    """A question that this kind of fit, or a fit without its rows, cannot answer."""


def count(number: int, noun: str) -> str:
    """'1 row', '2,000 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listing(items: Iterable[object], most: int = 8) -> str:
    """'a, b and c'; a long list ends 'and 12 more'."""
    words = [str(item) for item in items]
    if len(words) > most:
        words[most:] = [f"{len(words) - most:,} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def row_name(row: int) -> str:
    """A row's place, said so that it is clear whether one counts from 0 or from 1."""
    place = row + 1
    ending = "th" if 10 < place % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}.get(place % 10, "th")
    return f"row {row} (the {place}{ending} row of data)"


def nearest(word: str, known: Collection[str]) -> str | None:
    """The known word that was probably meant."""
    folded = {name.casefold(): name for name in known}
    return next((folded[close] for close in get_close_matches(word.casefold(), folded, n=1)), None)


def suggestion(word: str, known: Collection[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    if meant := nearest(word, known):
        return f"Did you mean '{meant}'?"
    return f"There are: {listing(map(repr, known), 12)}." if known else ""


def require_choice(option: str, value: object, choices: Collection[object]) -> None:
    """Refuse a value that is not among an option's choices."""
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise BetahatError(
            f"{option} must be one of {', '.join(map(repr, choices))}, not {value!r:.60}."
        )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError:
        raise BetahatError(
            f"This needs {module}, which comes with betahat's '{extra}' extra. "
            f'In betahat\'s source folder, run: pip install ".[{extra}]"'
        ) from None
