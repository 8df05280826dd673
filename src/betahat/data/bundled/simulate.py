"""Writes houses.csv and sales.csv beside this file. No real house or firm is in them."""

import datetime as dt
from pathlib import Path

import numpy as np
import polars as pl

DISTRICTS = {"Harbour": 0, "North Hills": 62_000, "Old Town": 28_000, "Riverside": -24_000}
SEASON = [-38, -30, -8, 0, 6, 12, 4, -6, -4, 8, 34, 92]  # January to December


def houses(n: int = 240) -> pl.DataFrame:
    """Prices add up from the other columns. Nine values are missing, and one price is wrong."""
    rng = np.random.default_rng(3)
    district = rng.choice(list(DISTRICTS), n, p=[0.3, 0.2, 0.27, 0.23])
    size = np.round(rng.lognormal(7.35, 0.27, n), -1)
    bedrooms = np.clip(np.round(size / 520 + rng.normal(0, 0.6, n)), 1, 6)
    age = np.round(rng.gamma(3, 8, n) + 25 * (district == "Old Town"))
    garage = rng.random(n) < 0.6
    price = 70_000 + 145 * size + 4_000 * bedrooms - 650 * age + 15_000 * garage
    price += np.array([DISTRICTS[name] for name in district]) + rng.normal(0, 24_000, n)
    price[57] += 200_000  # a slip in the first digit
    gaps = rng.choice(np.arange(60, n), 9, replace=False)
    return pl.DataFrame(
        {
            "Listing": [f"H-{1001 + row}" for row in range(n)],
            "District": district,
            "Size (sq ft)": pl.Series(size.astype(int)).scatter(gaps[:3], None),
            "Bedrooms": bedrooms.astype(int),
            "Age (years)": pl.Series(age.astype(int)).scatter(gaps[3:], None),
            "Garage": np.where(garage, "yes", "no"),
            "Price ($)": np.round(price, -2).astype(int),
        }
    )


def sales(n: int = 84) -> pl.DataFrame:
    """A straight trend, a season that peaks in December, and advertising."""
    rng = np.random.default_rng(3)
    months = np.arange(n)
    advertising = np.round(rng.gamma(9, 2.2, n), 1)
    sold = 320 + 1.6 * months + np.take(SEASON, months % 12) + 2.4 * advertising
    return pl.DataFrame(
        {
            "date": [dt.date(2018 + month // 12, month % 12 + 1, 1) for month in range(n)],
            "advertising": advertising,
            "sales": np.round(sold + rng.normal(0, 10, n), 1),
        }
    )


if __name__ == "__main__":
    for make in (houses, sales):
        make().write_csv(Path(__file__).with_name(f"{make.__name__}.csv"))
