"""Every function and operator by name, and what to do about those that are not here."""

from difflib import SequenceMatcher

from betahat.formula.functions.arithmetic import ARITHMETIC, LISTS
from betahat.formula.functions.curves import CURVES
from betahat.formula.functions.dates import DATES
from betahat.formula.functions.grouping import GROUPING
from betahat.formula.functions.labels import LABELS
from betahat.formula.functions.logic import LOGIC
from betahat.formula.functions.mathematics import MATHEMATICS
from betahat.formula.functions.summaries import SUMMARIES

FUNCTIONS = (
    ARITHMETIC | LISTS | LOGIC | MATHEMATICS | SUMMARIES | CURVES | LABELS | GROUPING | DATES
)

_INSTEAD = {
    "lag lead diff shift L cumsum cumprod cummax cummin rollmean": (
        "A formula sees one row at a time. Sort the data and add the column first, as in "
        "Polars' pl.col('x').shift(1), .diff() or .cum_sum()."
    ),
    "C as.category": "Use factor().",
    "i": 'For a factor, use factor(x) or relevel(factor(x), "b"). For arithmetic, use I().',
    "Q": "Put the column's name in backticks, as in `sale price`.",
    "ordered as.ordered": (
        "Use factor(x, levels = c(...)), which compares each level with the first, or "
        "poly(x, 2) for the trends in a number."
    ),
    "droplevels": "Levels with no rows are always dropped.",
    "paste paste0": "Use interaction(a, b).",
    "s te lo loess rcs cr spline": "For a smooth curve, use ns(x, df = 4).",
    "polym": "Cross one poly() for each column, as in poly(a, 2) * poly(b, 2).",
    "cbind": "Fit one response at a time.",
    "ln": "The natural logarithm is log().",
    "logit": "Use qlogis().",
    "pow power square": "Write a power as I(x^2).",
    "ceil": "Use ceiling().",
    "center centre standardize standardise zscore": "Use scale().",
    "std stdev": "Use sd().",
    "if if_else where case_when": "Use ifelse().",
    "between": "Write a <= x & x <= b.",
    "wday weekdays dayofweek": "Use weekday().",
    "format strftime": "For part of a date, use year(), quarter(), month() or weekday().",
    "as.double float": "Use as.numeric().",
}
_INSTEAD_OF = {name: advice for names, advice in _INSTEAD.items() for name in names.split()}


def advice(name: str) -> str:
    """For a function that is not in the table. A near name is offered only if this looks like a
    slip in typing it: `lag` and `acosh` are not slips for `log` and `cosh`."""
    name = name.removeprefix("np.").removeprefix("math.")
    if name in _INSTEAD_OF:
        return _INSTEAD_OF[name]
    for known in filter(lambda known: known[0].isalpha() and " " not in known, FUNCTIONS):
        typed, meant = name.lower().replace("_", "."), known.lower()
        alike = len(meant) > 4 and SequenceMatcher(None, typed, meant).ratio() > 0.85
        if sorted(typed) == sorted(meant) or (alike and typed[:4] == meant[:4]):
            return f"Did you mean '{known}'?"
    return "Compute it as a column of the data first."
