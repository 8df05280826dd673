"""Example data that comes with the package."""

from pathlib import Path

import polars as pl

from betahat.errors import require_choice

CREDITS = {
    "mtcars": "Motor Trend US magazine (1974), by way of Henderson and Velleman (1981)",
    "houses": "Simulated data: these are not real houses",
    "sales": "Simulated data: this is not a real firm",
}


def dataset(name: str) -> pl.DataFrame:
    """A bundled data set.

    - `name`: one of these.
      - `"mtcars"`: fuel use (`mpg`) and ten aspects of 32 cars of 1973-74, from Motor Trend US
        magazine (1974), by way of Henderson and Velleman (1981), Biometrics 37, 391-411.
      - `"houses"` (simulated): the prices of 240 houses in four districts. Its columns' names
        have spaces and signs, nine values are missing, and one price is wrong.
      - `"sales"` (simulated): 84 months of `sales`, with a trend, a season and `advertising`.

    Returns a Polars DataFrame.

    >>> bh.dataset("sales").columns
    ['date', 'advertising', 'sales']
    """
    require_choice("The data set", name, CREDITS)
    return pl.read_csv(Path(__file__).with_name("bundled") / f"{name}.csv", try_parse_dates=True)
