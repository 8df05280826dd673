import math

import pytest

import betahat as bh
from betahat.analysis.wording.names import coefficient_names, response_name, term_names
from betahat.analysis.wording.numbers import chance, figures, p_text, rounded, share, with_interval


@pytest.mark.parametrize(
    ("right", "last"),
    [
        ("District", "District: Riverside (against Harbour)"),
        ("0 + District", "District: Riverside"),
        ("relevel(factor(District), ref='Old Town')", "District: Riverside (against Old Town)"),
        ("log(Bedrooms)", "Bedrooms (log)"),
        ("log(`Size (sq ft)`)", "Size (sq ft, log)"),
        ("Bedrooms * District", "Bedrooms × District: Riverside"),
        ("Garage * District", "Garage: yes × District: Riverside"),
        ("I(Bedrooms^2)", "Bedrooms (squared)"),
        ("poly(Bedrooms, 3, raw=TRUE)", "Bedrooms (cubed)"),
        ("ns(`Age (years)`, 3)", "Age (years, spline, part 3 of 3)"),
        ("I(`Size (sq ft)` / Bedrooms)", "Size (sq ft) / Bedrooms"),
        ("I(Garage == 'yes' & Bedrooms >= 3)", "Garage = yes and Bedrooms ≥ 3: yes (against no)"),
        ("scale(Bedrooms, scale=FALSE)", "Bedrooms (centred)"),
        ("pmin(`Age (years)`, 30)", "pmin(Age (years), 30)"),
    ],
)
def test_a_coefficient_has_a_readable_name(right, last):
    fit = bh.lm(f"`Price ($)` ~ {right}", bh.dataset("houses"))
    names = coefficient_names(fit)
    assert list(names) == list(fit.coef)
    assert list(names.values())[-1] == last


def test_names_follow_the_order_of_an_interactions_columns(cars):
    names = coefficient_names(bh.lm("mpg ~ factor(cyl) * poly(wt, 2, raw=TRUE)", cars))
    assert names["factor(cyl)8:poly(wt, 2, raw = TRUE)1"] == "cyl: 8 × wt"


def test_terms_responses_and_names_that_would_clash():
    fit = bh.lm("log(sales) ~ month(date) * advertising + I(advertising)", bh.dataset("sales"))
    assert response_name(fit.design) == "sales (log)"
    assert list(term_names(fit).values()) == [
        "Month",
        "advertising",
        "I(advertising)",
        "Month × advertising",
    ]


def test_numbers_for_a_table():
    assert figures([288202.489, 8847.4, None]) == ["288,202", "8,847", ""]
    assert figures([-3.16697, 0.7406]) == ["-3.167", "0.741"]
    assert figures([1500.0, 0.0234]) == ["1,500.000", "0.023"]
    assert figures([2e-9, 0]) == ["2.000e-09", "0.000e+00"]
    assert [p_text(p) for p in (2.92e-36, 0.0321, 0.04996, 0.05, 1.0, None)] == [
        "< 0.001",
        "0.032",
        "0.04996",
        "0.050",
        "1.000",
        "",
    ]
    assert [chance(1e-9), chance(0.2)] == ["p < 0.001", "p = 0.200"]


def test_an_interval_has_one_notation():
    assert with_interval([-1.44e-6, -2.31e-6, -5.78e-7])[1:] == ["-0.00000231", "-0.000000578"]
    assert with_interval([2e-8, 1e-8, 3e-8]) == ["2e-08", "1e-08", "3e-08"]
    assert with_interval([-1e-17, -1.5, math.inf]) == ["0", "-1.5", "inf"]


def test_numbers_are_rounded_as_a_person_would():
    assert [rounded(v) for v in (12345.6, 0.018038, 2.0, 999.7, -0.0)] == [
        "12,300",
        "0.018",
        "2",
        "1,000",
        "0",
    ]
    assert with_interval([2.00012, 1.99991, 2.00033]) == ["2.0001", "1.9999", "2.0003"]
    assert [share(v) for v in (0.99996, 1, 0.00001)] == [
        "more than 99.9%",
        "100%",
        "less than 0.1%",
    ]
