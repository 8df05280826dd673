"""The table is found in downloads and workbooks as people get them, or the refusal leads to it."""
# ruff: noqa: E501  (a file reads best on one line)

from contextlib import suppress

import numpy as np
import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from betahat.data.reading import delimited
from betahat.data.reading import read as reading
from betahat.data.reading.read import read, scan
from betahat.errors import Ambiguous, BetahatError

X = np.random.default_rng(1).integers(10, 99, 30).tolist()
Y = [round(40 + 0.3 * x + (7 * i) % 11, 1) for i, x in enumerate(X)]
NAMES = [f"{a}{b}" for a in ("Al", "Bo", "Cy", "Di", "Ed") for b in "bcdfgh"]


def rows(pattern, start=0, stop=30):
    return "".join(
        pattern.format(i=i + 1, x=X[i], y=Y[i], name=NAMES[i]) + "\n" for i in range(start, stop)
    )


def statistic(label, function, start=0, stop=30, digits=4):
    x, y = (round(float(function(v[start:stop])), digits) for v in (X, Y))
    return f"{label},{x:.10g},{y:.10g}\n"


def grouped(label, function=np.sum, pattern="{name},{x},{y}", on_top=False):
    parts = []
    for k, group in enumerate(["East", "North", "West"]):
        total = statistic(label.format(group), function, 10 * k, 10 * k + 10)
        data = rows(pattern.replace("GROUP", group), 10 * k, 10 * k + 10)
        parts += [total, data] if on_top else [data, total]
    return "".join(parts)


def sd(values):
    return np.std(values, ddof=1)


BODY, NAMED = "id,x,y\n" + rows("r{i},{x},{y}"), "name,x,y\n" + rows("{name},{x},{y}")
TOOLPAK = (
    "SUMMARY OUTPUT\n\nRegression Statistics\nMultiple R,0.91\nR Square,0.83\nObservations,30\n\n"
    "ANOVA\n,df,SS,MS,F,Significance F\nRegression,1,9.5,9.5,86,0.001\nResidual,28,3.1,0.11\n"
    "Total,29,12.6\n\n,Coefficients,Standard Error,t Stat,P-value\nIntercept,44.1,1.2,36.7,0.001\n"
    "x,0.3,0.02,15,0.001\n\n\nRESIDUAL OUTPUT\n\nObservation,Predicted y,Residuals\n"
) + rows("{i},{y}1,0.{x}")
LAYOUTS = {
    # Downloads
    "climate record": "# Use is free, with \"credit.\n#\n# Since 1958, at 3397 m\n#\nyear,x,y\n" + rows("19{i:02},{x},{y}"),
    "comments and spaces": "# North station\n#\n# x  y (ppm)\n# x y\n" + rows("{x}   {y}"),
    "numpy.savetxt": "# x y\n" + rows("{x} {y}"),
    "numpy.savetxt with commas": "# x,y\n" + rows("{x},{y}"),
    "buoy record": "#YY  x  y\n#yr  degT m/s\n" + rows("20{i:02}  {x}  {y}"),
    "river gauge": "# Retrieved 2024-01-02\n#\nagency\tday\tx\ty\n5s\t20d\t14n\t14n\n" + rows("GS\t2024-01-{i:02}\t{x}\t{y}"),
    "rules": "Index of north station\n-----\n\nid  x     y\n-----------\n" + rows("{i}   {x}    {y}") + "-----------\n",
    "markdown": "| id | x | y |\n|---|--:|---|\n" + rows("| r{i} | {x} | {y} |"),
    "psql": " x | y\n---+---\n" + rows(" {x} | {y}") + "(30 rows)\n",
    "sea ice": "Year, x, y, Source\nYYYY, DD, 10^6 sq km, Source data product web sites: see the guide\n" + rows("19{i:02}, {x}, {y}, a.bin"),
    "tabs and spaces": "x\ty name\n" + rows('{x}   {y}\t"car no {i}"'),
    "tabs to align": "id\tx\ty\n" + rows("r{i}\t\t{x}\t{y}", 0, 15) + rows("row{i}\t{x}\t{y}", 15),
    "factor returns": "This file was made from the 202401 database.\nThe bill return is from A, B and C, Inc.\n\n,x,y\n"
    + rows("1990{i:02},  {x},  {y}")
    + "\n Annual Factors: January-December \n,x,y\n  1990, 5, 900\n  1991, 6, 10\n\nCopyright 2024 A. Author\n",
    "survey export": 'id,x,y\nResponse,How old are you?,How much did you spend?\n"{""ImportId"":""id""}","{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n' + rows("r{i},{x},{y}"),
    "older survey export": "StartDate,Progress,x,y\nStart Date,Progress,Age,What did you spend on your last visit\n" + rows("2024-01-{i:02} 10:00:00,100,{x},{y}"),
    "prices": "Price,x,y\nTicker,ACME,ACME\nDate,,\n" + rows("2024-01-{i:02},{x},{y}"),
    "census": "GEO_ID,NAME,x,y\nGeography,Geographic Area Name,Estimate!!Total,Estimate!!Median income in the past 12 months\n" + rows("04US{i:02},{name},{x},{y}"),
    "time series with details": '"Title","Output","Prices"\n"CDID","x","y"\n"PreUnit","",""\n"Unit","m","%"\n' + rows('"{name}","{x}","{y}"'),
    "details of an export": "Station,Oslo\nLatitude,59.9\nLongitude,10.7\nHeight,94\n\n" + BODY,
    "series notes": "Title: Output\nUnits: Index 2017=100\nDate Range: 2024-01-01 to 2024-01-30\nNotes: A long note, which\n  goes on.\n\nDATE        x    y\n" + rows("2024-01-{i:02}  {x}  {y}"),
    "flags explained below": "Data extracted on 02/01/2024,,\nDataset:,Output,\n,,\n" + NAMED + ",,\nSpecial value,,\n:,not available,\nAvailable flags:,,\np,provisional,\n",
    "column numbers": "id,x,y\n,(1),(2)\n" + rows("r{i},{x},{y}"),
    "years and units": "place,x,y\n,2021,2021\n,[people],%\n" + rows("p{i},{x},{y}"),
    "comment among rows": "id,x,y\n" + rows("r{i},{x},{y}", 0, 9) + "# recalibrated at 10\n" + rows("r{i},{x},{y}", 9),
    "files joined": "id,x,y\n" + rows("r{i},{x},{y}", 0, 9) + "id,x,y\n" + rows("r{i},{x},{y}", 9),
    "double spaced": BODY.replace("\n", "\n\n"),
    "sections": "id,x,y\nNorth\n" + rows("r{i},{x},{y}", 0, 9) + "\nSouth\n" + rows("r{i},{x},{y}", 9),
    # Course work
    "working columns": "id,x,y,,,,\n" + rows("{i},{x},{y},{x}.5,{y}1,{i}{x},-{y}"),
    "regression output below": BODY + "\n" + TOOLPAK,
    "another table right below": BODY + "\nterm,estimate,error\nslope,0.3,0.02\nlevel,44,1.2\n",
    "a table by year below": BODY + "\nregion,2020,2021\nEast,5,900\nWest,6,10\n",
    "unlabelled block": BODY + ",,\n,2020,2021\n" + statistic("", np.median),
    "slope and intercept": BODY + ",,\nslope,0.3,\nintercept,44.1,\n",
    "correlation": BODY + "Correlation,0.91,0.91\n",
    "Spanish": BODY + statistic("Suma", np.sum) + statistic("Promedio", np.mean),
    "Spanish, after names": NAMED + statistic("Promedio", np.mean) + statistic("Desviación", sd),
    "Polish": BODY + statistic("Mediana", np.median) + statistic("Największa", np.max),
    "extremes": NAMED + statistic("Min", np.min) + statistic("Max", np.max),
    "titled statistics": NAMED + "\nSummary statistics\n" + statistic("Mean", np.mean) + "Skew,0.1,0.2\n",
    "quartiles": ",x,y\n" + rows("{i},{x},{y}") + "count,30,30\n" + statistic("mean", np.mean) + "std,26,8\n25%,30,50\n75%,80,67\n",
    "sums and coefficients": "x,y\n" + rows("{x},{y}") + statistic("", np.sum)[1:] + "\nb1,0.31\nb0,44.2\n",
    "bare sums": "x,y\n" + rows("{x},{y}") + statistic("", np.sum)[1:],
    "Finnish subtotals": "name,x,y\n" + grouped("Yhteensä") + statistic("Kaikki", np.sum),
    "group means": "g,x,y\n" + grouped("Moyenne {}", np.mean, "GROUP,{x},{y}"),
    "pivot table": "Row Labels,x,y\n" + grouped("{}", on_top=True) + statistic("Grand Total", np.sum),
    "Spanish pivot table": "Etiquetas,x,y\n" + grouped("{}", on_top=True) + statistic("Total general", np.sum),
    "statistics on top": "name,x,y\n" + statistic("Mean", np.mean) + statistic("SD", sd) + rows("{name},{x},{y}"),
    "a total of more rows on top": "name,x,y\nTotal,9000,8000.5\n" + rows("{name},{x},{y}"),
    "rounded average": NAMED + statistic("League Average", np.mean, digits=0),
    "group counts": "g,x,y\n" + grouped("{} Count", len, "GROUP,{x},{y}") + statistic("Grand Count", len),
    "group maxima": "g,x,y\n" + grouped("{} Max", np.max, "GROUP,{x},{y}"),
    "several statistics to a group": "g,x,y\n" + "".join(rows(g + ",{x},{y}", k, k + 10) + statistic("Mean", np.mean, k, k + 10) + statistic("Median", np.median, k, k + 10) + "n,10,10\n" for g, k in zip("abc", (0, 10, 20))),
    "all columns numbered": "name,x,y\n1,2,3\n" + rows("{name},{x},{y}"),
    "a number among the units": "name,x,y\n,1000,%\n" + rows("{name},{x},{y}"),
    "a site's details right above": "source,site,height\nsurvey,1458,1820\n" + NAMED,
    "a row commented out": "id,x,y\n" + rows("{i},{x},{y}", 0, 9) + "#10,55,900\n" + rows("{i},{x},{y}", 9),
    "a sum and a rate on top": f"name,x,y\nCountry,{sum(X)},{np.average(Y, weights=X):.1f}\n" + rows("{name},{x},{y}"),
    "whole on top": "name,x,y\n" + statistic("Country", np.sum) + rows("{name},{x},{y}"),
}  # fmt: skip


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "t.csv"

    def save(text):
        path.write_text(text, "utf-8")
        return path

    return save


def as_workbook(text, path):
    def typed(cell):
        try:
            return float(cell)
        except ValueError:
            return cell or None

    book = openpyxl.Workbook()
    for line in text.splitlines():
        book.active.append([typed(cell) for cell in line.split(",")])
    book.save(path)
    return path


def points(table):
    return table.select("x", "y").drop_nulls().rows()


CLEAN = list(zip(X, Y))


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_gives_the_clean_table(saved, name):
    assert points(read(saved(LAYOUTS[name]))) == CLEAN


@pytest.mark.parametrize("name", list(LAYOUTS)[list(LAYOUTS).index("column numbers") :])
def test_a_layout_in_a_sheet_gives_the_clean_table(tmp_path, name):
    assert points(read(as_workbook(LAYOUTS[name], tmp_path / "t.xlsx"))) == CLEAN


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0,1\n" + rows("{x},{y}"), ["0", "1"]),
        (rows("{x},{y}"), ["V1", "V2"]),
        ("# Some words on the data\n# and some more\n" + rows("{x} {y}"), ["V1", "V2"]),
        ("Source,WDI,\n\nUpdated,2020-05-28,\n\nname,code,1990,1991,\n" + rows("{name},c,,{y},"), ["name", "code", "1990", "1991"]),
        ("Region,People,,\nname,2019,2020,2021\n" + rows("{name},{x}00,{y},{i}"), ["name", "2019", "2020", "2021"]),
        ("geo\\time\t2020 \t2021 \n" + rows("{name}\t{x} \t{y} "), ["geo\\time", "2020", "2021"]),
        ("place,lat,1/22/20,1/23/20\n" + rows("{name},{y},{x},{i}"), ["place", "lat", "1/22/20", "1/23/20"]),
        ("name,born,died\n" + rows("{name},19{i:02},19{x}"), ["name", "born", "died"]),
        ("Price,Close,Close,Low,Low,Open,Open\nTicker,A,B,A,B,A,B\nDate,,,,,,\n" + rows("2024-01-{i:02}" + ",{x},{y}" * 3), ["Date", *(f"{p} {t}" for p in ("Close", "Low", "Open") for t in "AB")]),
        ("x,y\n13,about 8\n" + rows("{x},{y}", 1), ["x", "y"]),
        (",V1,V2\n" + rows("{i},{x},{y}"), ["V1", "V2"]),
        (",g,h\n" + rows("{i},{name},u"), ["g", "h"]),
        ("g h\n" + rows("{i} {name} u"), ["g", "h"]),
        ("# of rooms,y\n" + rows("{x},{y}"), ["# of rooms", "y"]),
        ("a,b,c\n" + rows("{name},u{i},v", 0, 29) + "Zed,1,2\n", ["a", "b", "c"]),
    ],
)  # fmt: skip
def test_names(saved, text, names):
    table = read(saved(text))
    assert (table.columns, table.height) == (names, 30)


@pytest.mark.parametrize(
    ("text", "option"),
    [
        ("2023\n" + BODY + "\n2024\n" + "id,x,y\n" + rows("s{i},{y},{x}"), "header"),
        ("Men\n" + BODY + "\nWomen\n" + "id,x,y\n" + rows("s{i},{y},{x}") * 5, "header"),
        (BODY + "\nid,x,y\ns1,5,900\n", "header"),
        (BODY + "\nAnnual figures\nall,5,900\nmore,6,10\n", "cells"),
        (BODY + "r,0.91,0.83\n", "cells"),
        (BODY + "\nPendiente,0.3,0.02\n", "cells"),
        (BODY + "term,estimate,error\nslope,0.3,0.02\nlevel,44,1.2\n", "cells"),
        (NAMED + statistic("Suma", np.sum) + "Asimetría,0.1,0.2\n", "cells"),
        ("id,x,y\n" + rows("{i},{x},{y}") + "Forecast,100,91.3\n", "cells"),
        ("day,x,y\n" + rows("2024-01-{i:02},{x},{y}") + "Q1,30.5,41.2\nQ3,70.5,69.1\n", "cells"),
        ("id,x,y\n" + rows("{i},{x},{y}") + "\n0.3012,44.13,0.91\n0.051,2.93,5.83\n", "cells"),
        (NAMED + "\nMax,26,51\nZoe,24,49\n", "cells"),
        ("Men\n" + BODY + "\nWomen\nID,X,Y\n" + rows("s{i},{y},{x}", 0, 5), "header"),
        ("name,x,y\nYear,2019,2020\n" + rows("{name},{x},{y}"), "header"),
    ],
)
def test_where_two_readings_are_plausible_a_choice_gives_the_clean_table(saved, text, option):
    with pytest.raises(Ambiguous, match=f"--{option}") as caught:
        read(saved(text))
    assert caught.value.option == option
    choice = caught.value.choices[0]
    assert str(choice) in str(caught.value)
    assert [row[1:] for row in read(saved(text), **{option: choice}).rows()] == CLEAN


def test_a_label_in_the_margin_sets_a_closing_row_apart(saved):
    path = saved(",x,y\n" + rows(",{x},{y}") + "Range,82,33.4\n")
    with pytest.raises(Ambiguous, match="A1:C31"):
        read(path)
    assert points(read(path, cells="A1:C31")) == CLEAN


@pytest.mark.parametrize("last", ["X", "24b", ">29", "over 29"])
def test_a_last_label_that_goes_with_numbers_is_data(saved, last):
    text = "id,x,y\n" + rows("{i},{x},{y}", 0, 29) + rows(last + ",{x},{y}", 29)
    assert points(read(saved(text))) == CLEAN


@pytest.mark.parametrize(
    "text",
    [
        "x,y\nJahre,Tonnen\n" + rows("{x},{y}"),
        "Table 1\nid,u,v\n" + rows("r{i},{y},{x}") + "\nTable 2\n" + BODY,
    ],
)
def test_the_header_is_the_row_with_the_columns_wanted(saved, tmp_path, text):
    for path in saved(text), as_workbook(text, tmp_path / "t.xlsx"):
        assert points(scan(path, wanted=lambda names: {"x", "y"} <= {*names})) == CLEAN


def test_a_title_is_not_taken_for_the_column_wanted(saved):
    table = scan(saved("Sales\n" + BODY), wanted=lambda names: "Sales" in names)
    assert table.columns == ["id", "x", "y"]


@pytest.mark.parametrize("label", ["Suma", "Suma {}", "{} Max"])
@pytest.mark.parametrize("is_streamed", [False, True])
def test_hundreds_of_groups_lose_only_their_summaries(saved, monkeypatch, is_streamed, label):
    monkeypatch.setattr(reading, "STREAM_TEXT_ABOVE", 0 if is_streamed else 1e9)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 10_000)
    data = np.random.default_rng(0).integers(100, 900, (300, 8, 2))
    lines = ["g,x,y"]
    for k, group in enumerate(data):
        x, y = group.max(0) if "Max" in label else group.sum(0)
        lines += [*(f"g{k},{a},{b}" for a, b in group), f"{label.format(f'g{k}')},{x},{y}"]
    lines.append("Kaikki,{},{}".format(*data.sum((0, 1))))
    table = scan(saved("\n".join(lines))).lazy().collect()
    assert points(table) == list(map(tuple, data.reshape(-1, 2)))


def test_pages_under_one_header_are_joined_by_the_range_advised(saved):
    path = saved(
        "x y\n"
        + rows("{x} {y}", 0, 20)
        + "\nx y\n"
        + rows("{x} {y}", 20)
        + "\nIn tenths of degrees\n"
    )
    with pytest.raises(Ambiguous, match="A1:B33"):
        read(path)
    assert points(read(path, cells="A1:B33")) == CLEAN


def test_a_first_row_of_small_numbers_may_be_names(saved):
    path = saved("0,1\n1,0\n1,1\n0,0\n")
    with pytest.raises(Ambiguous, match="names or data"):
        read(path)
    assert [read(path, header=row).height for row in (0, "1")] == [4, 3]


def test_header_counts_lines(saved, tmp_path):
    text = "note,1\n" * 1500 + "\nid,u,v\na,1,2\n\n" + BODY
    for path in saved(text), as_workbook(text, tmp_path / "t.xlsx"):
        table = read(path, header=1505)
        assert points(table) == CLEAN
        assert table.betahat_origin.line(0) == 1506
    with pytest.raises(BetahatError, match="header must be"):
        read(path, header=-1)


@pytest.mark.parametrize("end", ["", "total"])
def test_a_person_named_max_is_data(saved, end):
    x, y = round(np.mean(X)), round(np.mean(Y), 1) + 0.2
    total = f"Total,{sum(X) + x},{sum(Y) + y:.1f}\n" if end else ""
    assert read(saved(f"{NAMED}Max,{x},{y:.1f}\n{total}"))["name"].to_list() == [*NAMES, "Max"]


def test_the_largest_of_sorted_rows_may_equal_the_rest(saved):
    x = [145, 33, 26, 17, 16, 15, 11, 10, 6, 5, 5, 2]
    assert read(saved("x,y\n" + "".join(f"{v},{4 - v % 5 % 2}\n" for v in x)))["x"].to_list() == x


def test_a_new_label_below_three_rows_is_weak_evidence(saved):
    assert read(saved("g,u,v,w\nr,5,1,0\nr,3,1,5\nr,3,4,10\ns,4,3,15\n")).height == 4


def test_means_above_their_groups_are_refused(saved):
    text = "g,x,y\n" + grouped("{}", np.mean, on_top=True) + statistic("Grand Total", np.mean)
    with pytest.raises(BetahatError, match="mixes totals"):
        read(saved(text))


def test_totals_mixed_with_their_parts_are_refused(saved):
    regions = statistic("North", np.sum, 0, 15) + statistic("South", np.sum, 15, 30)
    text = "name,x,y\n" + statistic("Nation", np.sum) + regions + rows("{name},{x},{y}")
    with pytest.raises(BetahatError, match="mixes totals"):
        read(saved(text))


@pytest.mark.parametrize("is_streamed", [False, True])
@pytest.mark.parametrize(("size", "function"), [(3, np.sum), (1500, np.mean), (40_000, np.sum)])
def test_subtotals_at_any_depth(saved, monkeypatch, is_streamed, size, function):
    monkeypatch.setattr(reading, "STREAM_TEXT_ABOVE", 0 if is_streamed else 1e9)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 10_000)
    rng, lines = np.random.default_rng(0), ["region,y,x"]
    for region in "East", "North", "West":
        y, x = rng.integers(100, 900, (2, size))
        lines += [f"{region},{a},{b}" for a, b in zip(y, x)]
        lines.append(f"Suma {region},{function(y):.10g},{function(x):.10g}")
    table = scan(saved("\n".join(lines)))
    origin = table.betahat_origin
    assert isinstance(table, pl.LazyFrame) == is_streamed
    assert table.lazy().select("x").collect().height == 3 * size
    assert origin.place(2 * size) == f"line {2 * size + 4} of the file"
    assert origin.place(3 * size) is None


def test_a_streamed_table_ends_where_another_begins(saved, monkeypatch):
    monkeypatch.setattr(reading, "STREAM_TEXT_ABOVE", 0)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 2000)
    wide = rows("{i}" + ",{x},{y}" * 5)
    text = (
        "id,x,y,a,b,c,d,e,f,g,h\n" + wide * 20 + "\nResiduals\nn,p,q,r,s,t,u,v,w,j,k\n" + wide * 9
    )
    assert points(scan(saved(text)).select("x", "y").collect()) == CLEAN * 20


def test_no_row_of_a_long_table_is_a_mean_by_chance(saved):
    rng, n = np.random.default_rng(0), 15_000
    for _ in range(10):
        rare = [f"{chr(97 + k % 26)}{chr(97 + k // 26 % 26)}" for k in rng.zipf(1.6, n)]
        table = pl.DataFrame(
            {"g": rare, "x": rng.integers(0, 200, n), "y": rng.integers(0, 200, n)}
        )
        assert read(saved(table.write_csv())).height == n


def test_a_subtotal_that_is_wrong_does_not_hide_the_others(saved):
    blocks = [
        rows("{name},{x},{y}", k, k + 5) + statistic("Suma", np.sum, k, k + 5)
        for k in range(0, 30, 5)
    ]
    blocks[3] = rows("{name},{x},{y}", 15, 20) + "Suma,999,999\n"
    assert points(read(saved("name,x,y\n" + "".join(blocks)))) == CLEAN


def test_each_row_knows_its_line(saved, tmp_path):
    origin = read(saved('Title\n\ng,y\n"a\nb",1\nc,2\n\nd,3\n')).betahat_origin
    assert [origin.line(row) for row in range(4)] == [4, 6, 8, None]
    origin = read(as_workbook("\n\n,g,y\n,a,1\n\n,c,2\n", tmp_path / "t.xlsx")).betahat_origin
    assert (origin.sheet, origin.place(1)) == ("Sheet", "row 6 of the sheet")


ABOVE = ["Sales by shop", "", "# made in 2024, by hand", "Source:,A survey", "Rows,30", "-----"]
UNITS = [",cm,kg", "text,[m],%", "Who?,How old are you?,What did you pay?", "---,---,---"]
STATISTICS = [np.sum, np.mean, sd, np.median, np.max]
BELOW = ["Source: a survey, 2024", "* provisional", "term,estimate\nslope,0.3", TOOLPAK]
BELOW += ["Annual\nid,x,y\nall,5,900", "Annual\nall,5,900\nmore,6,10", "id,x,y\nall,5,900"]


def dressed(rng):
    """A random table with random things around it, and the table's points."""

    def some(options, most):
        return [options[k] for k in rng.integers(len(options), size=rng.integers(most + 1))]

    n, labels = rng.integers(8, 31), rng.integers(3)
    data = np.round(rng.normal([500, 60], [150, 12], (n, 2)), rng.integers(1, 4))
    names = [NAMES, [f"r{i}" for i in range(n)], rng.choice(["p", "q"], n)][labels]
    lines = [*some(ABOVE, 4), "id,x,y", *some(UNITS, 2), *some([""], 1)]
    lines += [f"{name},{x},{y}" for name, (x, y) in zip(names, data)]
    functions = [STATISTICS[rng.integers(2)], *some(STATISTICS, 2)] if rng.integers(2) else []
    lines += some([""], 1)
    for function, label in zip(functions, rng.permutation(["Σ", "Razem", "Toplam", "", "Jumlah"])):
        lines.append(f"{label},{function(data[:, 0]):.6f},{function(data[:, 1]):.6f}")
    lines += ["\n" + block for block in some(BELOW, 2)]
    return "\n".join(lines).replace(",", rng.choice(list(",;\t"))) + "\n", list(map(tuple, data))


@given(st.integers(0, 2**32))
def test_any_dressed_table_is_found_or_refused(saved, seed):
    text, expected = dressed(np.random.default_rng(seed))
    try:
        table = read(saved(text))
    except Ambiguous:
        return
    assert table.select("x", "y").rows() == expected


def test_most_dressed_tables_are_found(saved):
    found = 0
    for seed in range(40):
        text, expected = dressed(np.random.default_rng(seed))
        with suppress(Ambiguous):
            found += points(read(saved(text))) == expected
    assert found >= 24


def small_whole_numbers(rng):
    n, width, top = rng.integers(3, 40), rng.integers(2, 7), rng.choice([2, 5, 7, 10])
    is_count = rng.integers(2)
    data = rng.poisson(top / 4, (n, width)) if is_count else rng.integers(1, top + 1, (n, width))
    table = pl.DataFrame(data)
    labels = [range(1, n + 1), (NAMES + list("abcdefghij"))[:n], rng.choice(list("pqrs"), n)]
    if (kind := rng.integers(4)) < 3:
        table = table.insert_column(0, pl.Series("who", labels[kind]))
    return table


@given(st.integers(0, 2**32))
def test_any_table_of_small_whole_numbers_keeps_its_rows(saved, seed):
    table = small_whole_numbers(np.random.default_rng(seed))
    assert read(saved(table.write_csv())).equals(table)
