"""Example data that comes with the package."""

from pathlib import Path

import polars as pl

from betahat.errors import require_choice

CREDITS = {"mtcars": "Motor Trend US magazine (1974), by way of Henderson and Velleman (1981)"}


def dataset(name: str) -> pl.DataFrame:
    """A bundled data set.

    `"mtcars"`: fuel use (`mpg`) and ten aspects of 32 cars of 1973-74, from Motor Trend US
    magazine (1974), by way of Henderson and Velleman (1981), Biometrics 37, 391-411.
    """
    require_choice("The data set", name, CREDITS)
    return pl.read_csv(Path(__file__).with_name("bundled") / f"{name}.csv")
