"""Files that invite a silent misreading."""

from datetime import date

import pytest

import betahat as bh

X, Y = [1, 2, 3, 4, 5, 6, 7, 9], [2.5, 3.1, 4.7, 4.2, 6.9, 7.3, 9.4, 10.8]
SHOPS = "name,x,y\n" + "".join(f"n{x},{x},{y}\n" for x, y in zip(X, Y))
GROUPS = "g,x,y\na,1,2\na,2,5\na,3,5\na Total,6,12\nb,3,4\nb,5,9\nb,1,1\nb Total,9,14\n"
FILMS = "film,x,y\nAlien,11,105\nBrazil,15,10\nGattaca,36,13\nMoon,5,10\nRoboCop,13,53\n"


@pytest.fixture
def read(tmp_path):
    def reading(text):
        (tmp_path / "t.csv").write_text(text, "utf-8")
        return bh.read(tmp_path / "t.csv")

    return reading


@pytest.mark.parametrize(
    "last",
    [
        *(f"{label},37,48.9" for label in ("All shops", "World", "합계", "Σ")),
        "Average score,4.625,6.1125",
        "Std Dev,2.67,2.99",
        "\nMean,4.625,6.1125\nStd Error,0.94,1.05",
        "Source: ONS, 2020, 3",
    ],
)
def test_a_closing_summary_is_skipped_whatever_its_label(read, last):
    assert read(f"{SHOPS}{last}\n")["y"].to_list() == Y


@pytest.mark.parametrize(
    ("text", "name", "values"),
    [
        (GROUPS + "Grand Total,15,26\n", "y", [2, 5, 5, 4, 9, 1]),
        (FILMS + "Total Recall,65,261\n", "y", [105, 10, 13, 10, 53, 261]),
        (SHOPS + "Total,11,7.2\n", "y", [*Y, 7.2]),
        ("Sales report, 2020\nx,y\n1,2.5\n2,3\n3,4\n", "y", [2.5, 3, 4]),
        (",0,1\n0,0.5,1.5\n1,2.5,3.5\n2,4.5,5.5\n", "1", [1.5, 3.5, 5.5]),
        ("x;y\n1;250,50\n2;310,-\n", "y", [250.5, 310]),
        ("x,age\n1,0-\n2,20-\n3,40-\n", "age", ["0-", "20-", "40-"]),
        ("tags\ty\n1,2\t2.525\nabc\t3.125\nabc\t4.725\n", "y", [2.525, 3.125, 4.725]),
        ("id,y\n007,1\n010,2\n", "id", ["007", "010"]),
        ("x;y\n1;1,5円\n2;11円\n", "y", [1.5, 11]),
        ("d,y\n2021年01月15日,1\n", "d", [date(2021, 1, 15)]),
        ("d,y\n15Jan2021,1\n", "d", [date(2021, 1, 15)]),
        ('d,y\n"Friday, January 15, 2021",1\n', "d", [date(2021, 1, 15)]),
    ],
)
def test_the_right_values(read, text, name, values):
    assert read(text)[name].to_list() == values


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,y\n15-Mar-63,1\n15-Mar-67,2\n15-Mar-71,4\n", "do not show their century"),
        ("x\ty\n950\t1\n3.031\t2\n10.108\t4\n", "may be 3.031 or 3031"),
    ],
)
def test_what_reads_two_ways_is_refused(read, text, message):
    with pytest.raises(bh.BetahatError, match=message):
        bh.lm("y ~ x", read(text))
