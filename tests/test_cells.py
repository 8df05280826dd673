from datetime import date, datetime

import polars as pl
import pytest

from betahat.data.reading.cells import Spelling, read_column
from betahat.errors import BetahatError


def converted(cells, first_row=0, **options):
    rows = range(first_row, first_row + len(cells))
    return read_column(pl.Series("x", cells, pl.String), Spelling(**options), rows).values.to_list()


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " 2 ", None, ""], [1, 2, None, None]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1e3", "-inf", "NaN"], [1000.0, float("-inf"), None]),
        (["1", "NA", "?", ".", "-", "None", "#DIV/0!"], [1, *[None] * 6]),
        (["1,5", "2", "-0,25"], [1.5, 2.0, -0.25]),
        (["1,234", "1,234.5"], [1234.0, 1234.5]),
        (["1,234", "0,125"], [1.234, 0.125]),
        (["1,234", "12,34,567"], [1234.0, 1234567.0]),
        (["1.234", "1.234.567"], [1234.0, 1234567.0]),
        (["1.234,5", "1\xa0000", "2 000,5"], [1234.5, 1000.0, 2000.5]),
        (["1'234.5", "7"], [1234.5, 7.0]),
        (["$5", "-$6.5", "$-7", "($8.00)", "$(9)", "10"], [5.0, -6.5, -7.0, -8.0, -9.0, 10.0]),
        (["5,50 €", "-1,25 €"], [5.5, -1.25]),
        (["(1.5)", "2.5-", "−3", "１２．５"], [-1.5, -2.5, -3.0, 12.5]),
        (["1,5e-3", "2,5E+2"], [0.0015, 250.0]),
        (["26%", "-12.5 %", "0"], [0.26, -0.125, 0.0]),
        ([f"{k} kg" for k in range(11)], [float(k) for k in range(11)]),
        (["1", "***", "#SPILL!", "#CALC!", ":", "(X)"], [1, *[None] * 5]),
        (["950", "12.3K", "1.25M", "2 B"], [950.0, 12_300.0, 1_250_000.0, 2e9]),
        (["$5k", "($7.5k)"], [5000.0, -7500.0]),
        (["1,5K", "2,25M"], [1500.0, 2_250_000.0]),
        ([f"{k}K" for k in range(290, 301)], [float(k) for k in range(290, 301)]),
        (["120", "15-", "7"], [120.0, -15.0, 7.0]),
        (["TRUE", "false", "NA"], [True, False, None]),
        (["310,-", "2,50", "-4,--"], [310.0, 2.5, -4.0]),
        (["310.–", "2.50"], [310.0, 2.5]),
        (["1,100,000円", "5円"], [1100000.0, 5.0]),
        (["11 Kč", "12 Kč"], [11.0, 12.0]),
        (['="1"', '="-2.5"'], [1.0, -2.5]),
        (["2021年01月15日"], [date(2021, 1, 15)]),
        (["15Jan2021"], [date(2021, 1, 15)]),
        (["Friday, January 15, 2021"], [date(2021, 1, 15)]),
        (["T", "F"], [True, False]),
        (["2024-01-31", "2024-2-1", "NA"], [date(2024, 1, 31), date(2024, 2, 1), None]),
        (["03/04/2024", "13/04/2024"], [date(2024, 4, 3), date(2024, 4, 13)]),
        (["3/4/24", "4/13/24"], [date(2024, 3, 4), date(2024, 4, 13)]),
        (["01.01.2024", "02.02.2024"], [date(2024, 1, 1), date(2024, 2, 2)]),
        (["3 Jan 2024", "4 February 2024"], [date(2024, 1, 3), date(2024, 2, 4)]),
        (["Jan 3, 2024", "MAY 14, 2024"], [date(2024, 1, 3), date(2024, 5, 14)]),
        (["03-Jan-99"], [date(1999, 1, 3)]),
        (["2024-01-02", "2024-01-02 06:30"], [datetime(2024, 1, 2), datetime(2024, 1, 2, 6, 30)]),
        (["2024-01-02T06:30:00+02:00"], [datetime(2024, 1, 2, 4, 30)]),
        (["2024-01-02T06:30:00.5Z"], [datetime(2024, 1, 2, 6, 30, 0, 500_000)]),
        (["1/13/2024 3:04 PM"], [datetime(2024, 1, 13, 15, 4)]),
        ([" a", "a ", "NA", "", "None", "-"], ["a", "a", None, None, "None", "-"]),
        (["a", "#SPILL!", "***"], ["a", None, "***"]),
        (["e\u0301", "é"], ["é", "é"]),
    ],
)
def test_cells_become_their_values(cells, expected):
    values = converted(cells)
    assert values == expected
    assert list(map(type, values)) == list(map(type, expected))


@pytest.mark.parametrize(
    "cells",
    [
        ["a01", "a02"],
        ["5+", "5+"],
        ["1", "2", "1", "3+"],
        ["2", "4", "4", "5more"],
        ["18-24", "25-34"],
        ["0-", "20-", "40-"],
        ["5mg", "10mg"],
        ["5K", "10K"],
        ["1", "2+", "2", "2-", "3"],
        ["F", "F"],
        ["1st", "2nd", "3rd"],
        ["a", "b", "7"],
        ["18.00.00", "19.00.00"],
        ["10:30", "11:45"],
        ["Infant", "Infinity pool"],
    ],
)
def test_labels_stay_labels(cells):
    assert converted(cells) == cells


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "oops", "4"], r"'oops' in row 102 \(the 103rd"),
        (["1.5", "2.5", "<0.1"], "'<0.1' in row 102"),
        (["1.5", "2.5", "3,5"], "'3,5' in row 102"),
        (["1.5", "2.5", "10²"], "'10²'"),
        (["$1", "$2", "€3"], "'€3'"),
        (["5%", "6%", "0.07"], "'0.07'"),
        ([*(f"{k} kg" for k in range(11)), "500 g"], "'500 g'"),
        ([*map(str, range(11)), "12k"], "'12k'"),
        (["2024-01-01", "2024-02-30"], "'2024-02-30'"),
        (["13/01/2024", "14/01/2024", "01/15/2024"], "'01/15/2024'"),
        (["13/01/2024", "14/01/24"], "'14/01/24'"),
        (["1", "2", "2-", "3"], "'2-' in row 102 .* a grade or a negative"),
        (["15-Mar-63", "15-Mar-71"], "century"),
        (["1,234", "12"], "may be 1234 or 1.234.*decimal"),
        (["03/04/2024", "05/04/2024"], "'03/04/2024' in row 100.*dates"),
    ],
)
def test_strays_and_ambiguity_are_errors(cells, message):
    with pytest.raises(BetahatError, match=message):
        converted(cells, first_row=100)


def test_options_settle_ambiguity():
    assert converted(["1,234"], decimal=".") == [1234]
    assert converted(["1,234", "1.234"], decimal=",") == [1.234, 1234]
    assert converted(["03/04/2024"], dates="dmy") == [date(2024, 4, 3)]
    assert converted(["03/04/2024"], dates="mdy") == [date(2024, 3, 4)]


def test_the_whole_column_decides():
    assert converted(["1"] * 5000 + ["2.5"])[-2:] == [1.0, 2.5]
    assert converted(["a"] * 5000 + ["a ", "NA"])[-2:] == ["a", None]
    with pytest.raises(BetahatError, match="'x' in row 5000"):
        converted(["1"] * 5000 + ["x"])
    with pytest.raises(BetahatError, match="'x' in row 0"):
        converted(["x"] * 300 + ["1"] * 5000)
