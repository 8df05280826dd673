"""The JSON values that a saved model is made of: writing them, and reading them with checks."""

import base64
import math
from collections.abc import Collection
from typing import Any, NoReturn

import numpy as np

from betahat.errors import BetahatError, listing
from betahat.numerics.block import Array


def plain(value: Any) -> Any:
    """With lists for arrays, null for NaN, and text for an infinity."""
    if isinstance(value, np.ndarray | np.generic):
        finite = np.isfinite(value).all()
        return value.tolist() if finite else plain(value.tolist())
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def packed(matrix: Array | None) -> str | None:
    """A matrix's cells, row by row, as little-endian doubles in Base64."""
    return None if matrix is None else base64.b64encode(matrix.astype("<f8").tobytes()).decode()


def packed_triangle(matrix: Array | None) -> str | None:
    """The same, of the cells on and above the diagonal."""
    return None if matrix is None else packed(matrix[~np.tri(len(matrix), k=-1, dtype=bool)])


class Member:
    """A value in the file, and its place. Each method gives it as one type, or refuses it."""

    def __init__(self, value: Any, place: str) -> None:
        self.value, self.place = value, place

    def refuse(self, wanted: str) -> NoReturn:
        raise BetahatError(f"{self.place} must be {wanted}")

    def _typed(self, kind: type, wanted: str) -> Any:
        return self.value if type(self.value) is kind else self.refuse(wanted)

    def __bool__(self) -> bool:
        return self.value is not None

    def __getitem__(self, key: str) -> "Member":
        if key not in self._typed(dict, "an object"):
            self.refuse(f"an object that has '{key}'")
        return Member(self.value[key], f"{self.place}.{key}")

    def get(self, key: str) -> "Member":
        """A member that may be absent, which is then null."""
        return Member(self._typed(dict, "an object").get(key), f"{self.place}.{key}")

    def members(self) -> dict[str, "Member"]:
        return {key: self[key] for key in self._typed(dict, "an object")}

    def items(self) -> list["Member"]:
        values = self._typed(list, "a list")
        return [Member(value, f"{self.place}[{j}]") for j, value in enumerate(values)]

    def flag(self) -> bool:
        return self._typed(bool, "true or false")

    def text(self, choices: Collection[str] | None = None) -> str:
        text = self._typed(str, "text")
        if choices is not None and text not in choices:
            self.refuse(f"one of {listing(map(repr, choices))}")
        return text

    def texts(self, choices: Collection[str] | None = None) -> tuple[str, ...]:
        return tuple(item.text(choices) for item in self.items())

    def whole(self, least: int = 0, most: float = 2**53) -> int:
        if not least <= self._typed(int, "a whole number") <= most:
            self.refuse(f"from {least} to {most}")
        return self.value

    def number(self, least: float = -math.inf, most: float = math.inf) -> float:
        """Finite."""
        if not math.isfinite(number := self.any_number(least)) or number > most:
            self.refuse(f"a finite number from {least} to {most}")
        return number

    def any_number(self, least: float = -math.inf) -> float:
        """NaN and the infinities too."""
        number = self.value
        if number is None or number in ("inf", "-inf"):
            number = float(number or "nan")
        elif type(number) is not float and not (type(number) is int and abs(number) < 2**63):
            self.refuse("a number")
        return self.refuse(f"at least {least}") if number < least else number

    def numbers(
        self, length: int | None = None, finite: bool = True, least: float = -math.inf
    ) -> Array:
        values = self._typed(list, "a list")
        if length not in (None, len(values)):
            self.refuse(f"a list of {length:,} numbers")
        if {*map(type, values)} == {float} and np.isfinite(values).all() and min(values) >= least:
            return np.array(values)
        read = Member.number if finite else Member.any_number
        return np.array([read(item, least) for item in self.items()], float)

    def matrix(self, columns: int, rows: int | None = None, finite: bool = True) -> Array:
        """From `packed`."""
        try:
            cells = np.frombuffer(base64.b64decode(self.text(), validate=True), "<f8")
            matrix = cells.astype(float).reshape(-1 if rows is None else rows, columns)
        except ValueError:
            self.refuse(f"doubles in Base64, in rows of {columns:,}")
        return self.refuse("finite") if finite and not np.isfinite(matrix).all() else matrix

    def triangle(self, size: int, finite: bool = True) -> Array:
        """From `packed_triangle`."""
        cells = self.matrix(size * (size + 1) // 2, 1, finite)[0]
        upper = np.zeros((size, size))
        upper[~np.tri(size, k=-1, dtype=bool)] = cells
        return upper
