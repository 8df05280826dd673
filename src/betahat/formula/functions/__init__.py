"""The table of a formula's functions and operators, and the values that it gives to expressions.

`entry` says what an entry holds. The entries are in a file for each family, and `table` joins them.
"""

from betahat.formula.functions.entry import FACTOR, Constants
from betahat.formula.functions.evaluation import calls, check, evaluate, is_learned, width

__all__ = [
    "FACTOR",
    "Constants",
    "calls",
    "check",
    "evaluate",
    "is_learned",
    "width",
]
