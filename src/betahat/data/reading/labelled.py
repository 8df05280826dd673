"""Stata, SPSS and SAS files, with their value labels."""

from pathlib import Path

import polars as pl

from betahat.errors import BetahatError, import_extra

READERS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}


def read_labelled(name: str, encoding: str | None) -> tuple[pl.DataFrame, dict[str, str]]:
    """The table, and notes by column. A column whose codes all have labels becomes a factor."""
    readstat = import_extra("pyreadstat", "stats")
    path = Path(name)
    options = {"output_format": "polars"} | ({"encoding": encoding} if encoding else {})
    try:
        table, about = getattr(readstat, READERS[path.suffix.lower()])(name, **options)
        labelled = about.variable_value_labels
        if path.suffix == ".sas7bdat" and (catalog := path.with_suffix(".sas7bcat")).exists():
            formats = readstat.read_sas7bcat(str(catalog), **options)[1].value_labels
            labelled = {c: formats[f] for c, f in about.variable_to_label.items() if f in formats}
    except (readstat.ReadstatError, readstat.PyreadstatError, ValueError, TypeError) as error:
        raise BetahatError(f"Cannot read '{name}': {error}.") from None
    # Stata's default type has 7 digits, which the rank of a fit must allow for.
    singles = [c for c, kind in about.readstat_variable_types.items() if kind == "float"]
    table = table.cast({c: pl.Float32 for c in singles if table[c].dtype == pl.Float64})
    notes = {}
    for column, labels in labelled.items():
        codes = table[column].drop_nulls().unique().sort().to_list()
        named = [str(labels[code]) for code in codes if code in labels]
        if named and len(set(named)) == len(codes):
            levels = table[column].replace_strict(codes, named, return_dtype=pl.Enum(named))
            table = table.with_columns(levels)
            notes[column] = f"'{column}' has value labels, so it is a factor in the codes' order."
        elif named:
            some = ", ".join([f"{code} = {labels[code]}" for code in codes if code in labels][:5])
            notes[column] = f"'{column}' was read as its codes, as only some have labels ({some})."
    return table, notes
