"""Numbers as a person would write them."""

import math
from collections.abc import Sequence

from betahat.data.sources.kinds import DATE
from betahat.formula.levels import Levels


def rounded(value: float, digits: int = 3, beside: float = 0.0) -> str:
    """'3.17', '12,300', '0.018'; in the notation of a larger number that it stands `beside`."""
    largest = max(abs(value), beside)
    if not (value and math.isfinite(value) and 1e-6 <= largest < 1e15):
        return f"{value:z.{digits}g}"
    decimals = digits - 1 - math.floor(math.log10(max(abs(value), 1e-6 * largest)))
    text = f"{round(value, decimals):z,.{max(decimals, 0)}f}"
    return text.rstrip("0").rstrip(".") if "." in text else text


def written_out(value: float, digits: int) -> str:
    """For a number to calculate with: a small one has no exponent, unless it is tiny."""
    return rounded(value, digits, 1e-6 if abs(value) >= 1e-12 else 0)


def with_interval(values: Sequence[float]) -> list[str]:
    """For a sentence: an estimate and its limits, with the digits that tell them apart."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0.0)
    for digits in range(3, 16):
        texts = [rounded(value, digits, largest) for value in values]
        if len(set(texts)) == len(set(values)):
            break
    return texts


def figures(values: Sequence[float | None], digits: int = 4) -> list[str]:
    """For a table: numbers in the same units, such as an estimate and its standard error.

    They share their decimals, which give the largest `digits` digits and the smallest two, if it
    is not negligible. No whole digit is rounded away, and what is missing is blank.
    """
    sizes = [abs(value) for value in values if value and math.isfinite(value)] or [1.0]
    form = f"z.{digits - 1}e"
    if 1e-6 <= max(sizes) < 1e15:
        least = min(size for size in sizes if size > 1e-6 * max(sizes))
        first, last = (math.floor(math.log10(size)) for size in (max(sizes), least))
        form = f"z,.{max(digits - 1 - first, 1 - last, 0)}f"
    return ["" if value is None or math.isnan(value) else format(value, form) for value in values]


def p_text(p: float | None) -> str:
    """For a table: '< 0.001', '0.032'. It is never rounded onto a usual limit from below."""
    if p is None or math.isnan(p):
        return ""
    if p < 0.001:
        return "< 0.001"
    decimals = 3
    while round(p, decimals) in (0.01, 0.05, 0.1) and p < round(p, decimals):
        decimals += 1
    return f"{p:.{decimals}f}"


def chance(p: float) -> str:
    """For a sentence: 'p < 0.001', 'p = 0.032'."""
    return f"p {p_text(p)}" if p < 0.001 else f"p = {p_text(p)}"


def percent(level: float) -> str:
    return f"{level * 100:.6g}%"


def share(value: float) -> str:
    """A percentage that is never rounded to all or nothing."""
    if 0 < value < 0.001 or 0.999 < value < 1 - 1e-15:
        return "less than 0.1%" if value < 0.5 else "more than 99.9%"
    return f"{value:z.1%}".replace(".0%", "%")


def day(value: float) -> str:
    """Days since 1970, as a date."""
    return Levels(DATE, ()).name(value)
