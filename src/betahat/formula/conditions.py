"""A condition on rows, such as `year >= 2020 & region != "west"`, in the formula's language."""

from dataclasses import dataclass

import numpy as np

from betahat.data.sources.input_table import InputTable
from betahat.data.sources.kinds import LOGICAL, as_kind
from betahat.data.sources.source import Batch, Source
from betahat.errors import BetahatError
from betahat.formula.design import Design
from betahat.formula.functions import check, evaluate
from betahat.formula.learn import learn
from betahat.formula.syntax import Mistake
from betahat.formula.terms import Outline, parse_with_columns, with_backticks
from betahat.numerics.block import Array


@dataclass(frozen=True)
class Condition:
    """`design` has the condition as its one variable, with the constants, such as a median, that
    it took from all the rows. `source` has its columns, under the names that it gives them."""

    design: Design
    source: Source
    columns: dict[str, str]  # the condition's name for each column, to the table's

    def holds(self, batch: Batch) -> Array:
        """For each row of a batch that has those columns. False where it is missing, as in R."""
        kinds, (node,) = self.design.kinds, self.design.nodes.values()
        columns = {n: as_kind(batch.columns[n], kinds[n], n, batch.start) for n in self.columns}
        with np.errstate(all="ignore"):
            return evaluate(node, columns, self.design.constants, kinds) == 1


def row_condition(text: str, table: InputTable) -> Condition:
    """Parse a condition over a table's columns, and learn what it needs from their values."""
    if not isinstance(text, str):
        raise BetahatError("Give the condition as text, as in 'year >= 2020 & region != \"west\"'.")
    try:
        node, own = parse_with_columns(text, table.names)
    except Mistake as mistake:
        raise with_backticks(mistake, text, table.names).shown(text) from None
    columns = {name: own[name] for name in node.names()}
    outline = Outline(text, {node.label: node}, None, (), (node.label,), True, columns, ())
    source = table.source(columns)
    design, source, _ = learn(outline, source, source.head(), None, False, table.notations(columns))
    if not columns or check(node, design.kinds) != LOGICAL:
        message = "A condition must be TRUE or FALSE for each row, as year >= 2020 is."
        raise Mistake(message, node.at).shown(text)
    return Condition(design, source, columns)
