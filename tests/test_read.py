import gzip
import io
import json
import re
import subprocess
import sys
import zipfile
from datetime import date, datetime

import numpy as np
import openpyxl
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from betahat.data.reading import delimited, parquet
from betahat.data.reading import read as reading
from betahat.data.reading.read import read, scan, sheet_names
from betahat.errors import Ambiguous, BetahatError

CLEAN = "g,x,y\na,1,2.5\nb,2,-4\na,3,7.25\nc,5,8\nb,8,1\n"
TABLE = {"g": list("abacb"), "x": [1, 2, 3, 5, 8], "y": [2.5, -4, 7.25, 8, 1]}
ROWS = [list(TABLE), *map(list, zip(*TABLE.values()))]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")

    def save(content, name="t.csv"):
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder / name

    return save


def columns(table):
    return table.to_dict(as_series=False)


def notes(table):
    origin = table.betahat_origin
    return " ".join([*origin.notes, *origin.column_notes.values()])


def each_line(change, text=CLEAN):
    return "".join(change(i, line) + "\n" for i, line in enumerate(text.splitlines()))


AS_SAVED = {
    "clean": (CLEAN, ""),
    "tabs": (CLEAN.replace(",", "\t"), ""),
    "bars": (CLEAN.replace(",", "|"), ""),
    "spaces": (CLEAN.replace(",", " "), ""),
    "aligned": (each_line(lambda i, line: " " * i + line.replace(",", " " * (6 - i))), ""),
    "semicolons": (CLEAN.replace(",", ";"), ""),
    "decimal commas": (CLEAN.replace(",", ";").replace(".", ","), "decimal mark"),
    "windows": ("\ufeff" + CLEAN.replace("\n", "\r\n"), ""),
    "old mac": (CLEAN.replace("\n", "\r"), ""),
    "mixed line ends": (CLEAN.replace("\n", "\r", 2), ""),
    "gzip": (gzip.compress(CLEAN.encode()), ""),
    "padded": (CLEAN.replace(",", " , "), ""),
    "padded quotes": (each_line(lambda i, line: '"' + line.replace(",", '" , "') + '"'), ""),
    "trailing separator": (CLEAN.replace("\n", ",\n"), ""),
    "trailing separator in rows": (each_line(lambda i, line: line + "," * bool(i)), ""),
    "trailing separator in header": (CLEAN.replace("\n", ",\n", 1), ""),
    "empty columns": (each_line(lambda i, line: "," + line.replace(",", ",,", 1)), ""),
    "blank lines": ("\n" + CLEAN.replace("\nc", "\n\n  \n,,\nc") + "\n,,\n", ""),
    "title": ("Sales, by region\n\n" + CLEAN, "'Sales, by region'"),
    "wide title": ("one, two, three, four, five\n" + CLEAN, "above"),
    "title over spaces": ("The sales of last year\n" + CLEAN.replace(",", " "), "above"),
    "details": ("Source,Survey,\nRows,5,\n,,\n" + CLEAN, "2 lines above"),
    "comments": ("# a, b, c\n" * 300 + CLEAN, "300 lines above"),
    "group row": ("Who,What,\n" + CLEAN, "above"),
    "units": (CLEAN.replace("\n", "\n,cm,kg\n", 1), "units"),
    "total": (CLEAN + "Total,19,14.75\n", "'Total, 19, 14.75'"),
    "unlabelled total": (CLEAN + ",19,14.75\n", "statistics"),
    "unlabelled mean": (CLEAN + ",3.8,2.95\n", "statistics"),
    **{
        label: (CLEAN + f"{label},19,14.75\n", "statistics")
        for label in ("All shops", "World", "Σ")
    },
    "mean by another name": (CLEAN + "Average score,3.8,2.95\n", "statistics"),
    "deviation": (CLEAN + "Std Dev,2.77,4.9\n", "statistics"),
    "summary block": (CLEAN + "\nMoyenne,3.8,2.95\nKurtosis,0.9,1.05\n", "2 rows of totals"),
    "group totals": (
        CLEAN.replace("\nc", "\na Total,6,5.75\nc") + "b Total,13,9\nGrand Total,19,14.75\n",
        "3 rows of totals",
    ),
    "plain group totals": (CLEAN.replace("\nc", "\nTotal,6,5.75\nc") + "Total,13,9\n", "2 rows"),
    "full-width note": (CLEAN + "Source: ONS, 3, 2021\n", "below"),
    "full-width title": ("Sales, by shop, 2020\n" + CLEAN, "above"),
    "full group row": ("Info,Input,Output\n" + CLEAN, "above"),
    "labelled units": (CLEAN.replace("\n", "\nunit,cm,kg\n", 1), "units"),
    "repeating index": (
        each_line(lambda i, line: f"{(i - 1) % 3 if i else ''},{line}"),
        "row names",
    ),
    "total on top": (CLEAN.replace("\n", "\nTotal,19,14.75\n", 1), "1 row of totals"),
    "subtotals": (CLEAN.replace("\nc", "\nSubtotal,6,5.75\nc") + "Subtotal,13,9\n", "2 rows of"),
    "line of spaces": (CLEAN.replace("\nc", "\n  \nc"), ""),
    "summaries": (CLEAN + "\nMean,3.8,2.95\nSD,2.77,4.9\n", "2 rows of totals"),
    "total and note": (CLEAN + "Grand total,19,\n\nSource: a survey, 2024\n", "1 line"),
    "long note": (CLEAN + "Note: one, two, three, four\n", "below"),
    "padded note": (CLEAN + "* provisional,,\n", "below"),
    "write.csv": (each_line(lambda i, line: f'"{i or ""}",{line}'), "row names"),
    "write.table": (each_line(lambda i, r: (f'"r{i}" ' if i else "") + r.replace(",", " ")), "row"),
    "margin": (each_line(lambda i, line: line + (",check" if i == 2 else ",")), "'check'"),
}


@pytest.mark.parametrize(("content", "note"), AS_SAVED.values(), ids=AS_SAVED)
def test_a_file_as_people_save_it_gives_the_clean_table(saved, content, note):
    table = read(saved(content))
    assert columns(table) == TABLE
    assert note in notes(table) if note else not notes(table)


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("1.5,2\n2.5,4\n", {}, {"V1": [1.5, 2.5], "V2": [2, 4]}),
        ("Title\nc,2019,2020\na,1,2\n", {}, {"c": ["a"], "2019": [1], "2020": [2]}),
        ("x,x,,y\n1,2,3,4\n", {}, {"x": [1], "x.1": [2], "V3": [3], "y": [4]}),
        ("x\n1,5\n2,5\n", {}, {"x": [1.5, 2.5]}),
        ("x\n1\nNA\n3\n", {}, {"x": [1, None, 3]}),
        ("city\nNew York\nSan Jose\n", {}, {"city": ["New York", "San Jose"]}),
        ("a,b\nu,v\nw,x\n", {}, {"a": ["u", "w"], "b": ["v", "x"]}),
        (",0,1\n0,1.5,2\n1,3.5,4\n", {}, {"0": [1.5, 3.5], "1": [2, 4]}),
        ("id,y\n007,1\n120,2\n", {}, {"id": ["007", "120"], "y": [1, 2]}),
        (
            "g\ty\na\t2.525\n1,2\t3.125\nb\t1\n",
            {},
            {"g": ["a", "1,2", "b"], "y": [2.525, 3.125, 1]},
        ),
        ("x\ty\n1\t99.125\n2\t100\n", {}, {"x": [1, 2], "y": [99.125, 100]}),
        ("x,y\n", {}, {"x": [], "y": []}),
        ("x^2,y\n1,2\n", {}, {"x^2": [1], "y": [2]}),
        ('"a\n(kg)",^b$\n1, c\n', {}, {"a (kg)": [1], "^b$_": ["c"]}),
        ("g,y\n,kg\na,1\nb,2\n", {}, {"g": ["a", "b"], "y": [1, 2]}),
        ("g,y\nc,kg\na,1\nb,2\n", {}, {"g": ["a", "b"], "y": [1, 2]}),
        ("g,y\nc,ill\na,1\nb,2\n", {}, {"g": ["c", "a", "b"], "y": ["ill", "1", "2"]}),
        ("#,y\n1,2\n2,5\n", {}, {"#": [1, 2], "y": [2, 5]}),
        ("x,y\n1,2\nNA,NA\n3,4\n", {}, {"x": [1, None, 3], "y": [2, None, 4]}),
        ("x,y\nNA,?\n3,4\n", {}, {"x": [None, 3], "y": [None, 4]}),
        ("g,y\na,1\nZed,\n", {}, {"g": ["a", "Zed"], "y": [1, None]}),
        ("g,y\nGood,9\nBad,1\nAverage,4\n", {}, {"g": ["Good", "Bad", "Average"], "y": [9, 1, 4]}),
        ("g,y\nBP,9\nEni,5\nTotal,8\n", {}, {"g": ["BP", "Eni", "Total"], "y": [9, 5, 8]}),
        ('g,y\n"a\nb, c",1\n5" nail,2\n', {}, {"g": ["a\nb, c", '5" nail'], "y": [1, 2]}),
        ("g,y\na;b|c,1\nd;e|f,2\n", {}, {"g": ["a;b|c", "d;e|f"], "y": [1, 2]}),
        ("x,y\n1,2\noops,3\n4,5\n", {}, {"x": ["1", "oops", "4"], "y": [2, 3, 5]}),
        ('x,y\n"1,234",2\n', {}, {"x": ["1,234"], "y": [2]}),
        ('x,y\n"1,234",2.5\n', {}, {"x": [1234], "y": [2.5]}),
        ("x;y\n1.234;2,5\n", {}, {"x": [1234], "y": [2.5]}),
        ("x;y\n1.234;2\n", {"decimal": ","}, {"x": [1234], "y": [2]}),
        ("x;y\n1.234;2\n", {"decimal": "."}, {"x": [1.234], "y": [2]}),
        ("d,y\n03/04/2024,2\n", {"dates": "dmy"}, {"d": [date(2024, 4, 3)], "y": [2]}),
        ("x:y\n1:2\n", {"separator": ":"}, {"x": [1], "y": [2]}),
        ("x;y\n-99,0;NA\n1,5;2\n", {"missing": -99}, {"x": [None, 1.5], "y": [None, 2]}),
        ("g,y\nNA,dk\nEU,2\n", {"missing": ["dk"]}, {"g": ["NA", "EU"], "y": [None, 2]}),
        ("°C,y\n1,2\n".encode("cp1252"), {"encoding": "cp1252"}, {"°C": [1], "y": [2]}),
        ("°C\ty\n1\t2\n".encode("utf-16"), {"encoding": "utf-16"}, {"°C": [1], "y": [2]}),
        (CLEAN, {"cells": "B1:C3"}, {"x": [1, 2], "y": [2.5, -4]}),
    ],
)
def test_particular_tables(saved, content, options, expected):
    assert columns(read(saved(content), **options)) == expected


LONG = "x,y\n" + "1,2\n" * 30_000


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.replace("b,2,", "b,"), {}, "Line 3 .* 2 fields, but the table has 3"),
        (CLEAN.replace("b,2,", "b,2,5,"), {}, "Line 3 .* 4 fields"),
        (CLEAN + "a,4", {}, "Line 7"),
        (CLEAN + "a,4,5,6\n", {}, "Line 7"),
        ("x,y\n1,5,2\n2,5,3\n", {}, "Line 2"),
        ("x,y\n1.5,2,3\n1.5,4,5\n", {}, "Line 2"),
        pytest.param(LONG + "1\n1,2\n", {}, "Line 30002", id="late short line"),
        pytest.param(LONG.encode() + b"\xe9,2\n", {}, "Line 30002 .*encoding", id="late byte"),
        (CLEAN.replace("c,", '"c,'), {}, "Line 5 .* quote"),
        ("x;y\n1.234;2\n", {}, "may be 1.234 or 1234.*decimal"),
        ("x\ty\n1.200 €\t2\n950 €\t3\n", {}, "may be 1.2 or 1200"),
        ("x\ty\n950\t2\n3.031\t3\n", {}, "may be 3.031 or 3031"),
        (b"x,y\n\xe9,2\n", {}, "Line 2 .* not UTF-8.*encoding"),
        (CLEAN.encode("utf-16"), {}, "encoding"),
        (CLEAN.encode("utf-16-le"), {}, "encoding"),
        (gzip.compress(CLEAN.encode())[:-9], {}, "damaged"),
        (b"PK\x03\x04junk", {}, "as a workbook"),
        (b"PAR1junk", {}, "Cannot read"),
        ("", {}, "is empty"),
        (" \n,,\n", {}, "is empty"),
        (CLEAN, {"encoding": "klingon"}, "not an encoding"),
        (CLEAN, {"separator": ";;"}, "one character"),
        (CLEAN, {"decimal": ";"}, "decimal must be"),
        (CLEAN, {"sheet": 1}, "no sheet"),
        (CLEAN, {"cells": "here"}, "A1:E65"),
    ],
)
def test_faults_are_named(saved, content, options, message):
    with pytest.raises(BetahatError, match=message):
        read(saved(content), **options)


@pytest.mark.parametrize("last", ["Total Recall,65,261", "Total,4,20", "d,4,3"])
def test_a_last_row_that_sums_nothing_is_data(saved, last):
    table = read(saved(f"{CLEAN}{last}\n"))
    assert table.height == 6
    assert ("read as data" in notes(table)) == last.startswith("Total")


def test_a_first_row_without_answers_is_data(saved):
    table = read(saved(CLEAN.replace("\n", "\nz,unknown,unknown\n", 1)), missing="unknown")
    assert table.row(0) == ("z", None, None)


def test_durations_are_days(tmp_path):
    days = [400.25, 1.5, 7000.125, -2.5]
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["x", *days], book.add_format({"num_format": 46}))
    assert columns(read(tmp_path / "t.xlsx")) == {"x": days}


def test_types_come_from_the_whole_column(saved):
    assert read(saved(LONG + "1.5,?\n")).tail(2).rows() == [(1, 2), (1.5, None)]


def test_late_thousands_points_among_decimal_commas(saved):
    assert read(saved("x;y\n" + "1,5;2\n" * 30_000 + "1.234;2\n"))["x"][-1] == 1234


def test_paths(saved, tmp_path, monkeypatch):
    path = saved(CLEAN, "sales [1].csv")
    assert read(path).betahat_origin.paths == (str(path),)
    with pytest.raises(BetahatError, match=r"Did you mean 'sales \[1\].csv'"):
        read(path.with_name("sales 1.csv"))
    with pytest.raises(BetahatError, match="Only local files"):
        read(path.as_uri())
    with pytest.raises(BetahatError, match=r"no \.parquet files"):
        read(tmp_path)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert columns(read("-")) == TABLE


def test_a_glob_is_one_table_typed_together(saved):
    saved("x,y\n1.5,2\n", "part1.csv")
    last = saved('Title\ny,x\n4,"1,234"\n', "part2.csv")
    assert columns(read(last.with_name("part*.csv"))) == {"x": [1.5, 1234], "y": [2, 4]}
    saved("x,z\n1,2\n", "part3.csv")
    with pytest.raises(BetahatError, match="only one has 'y'"):
        read(last.with_name("part*.csv"))


def test_a_folder_of_parquet_files_streams_when_large(tmp_path, monkeypatch):
    pl.DataFrame(TABLE).write_parquet(tmp_path / "d", partition_by="g")
    assert columns(scan(tmp_path / "d").sort("x")) == TABLE
    monkeypatch.setattr(parquet, "STREAM_PARQUET_ABOVE", 100)
    lazy = scan(tmp_path / "d", missing=8)
    assert len(lazy.betahat_origin.paths) == 3
    assert lazy.collect()["x"].sort().to_list() == [None, 1, 2, 3, 5]


def workbook(path, **sheets):
    """Each sheet is a dict from a cell's name to the rows that start there."""
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        for title, blocks in sheets.items():
            sheet = book.add_worksheet(title)
            for corner, rows in blocks.items():
                top, left = xlsxwriter.utility.xl_cell_to_rowcol(corner)
                for i, row in enumerate(rows):
                    sheet.write_row(top + i, left, row)
    return path


OUTPUT = [["SUMMARY OUTPUT"], [], ["R Square", 0.9], ["Observations", 5], [], ["", "df", "SS"]]
OUTPUT += [[f"Row {k}", k, k / 2] for k in range(9)]


@pytest.mark.parametrize(
    "blocks",
    [
        {"A1": ROWS},
        {"A1": [["Report"]], "C4": [*ROWS, ["Total", 19, 14.75], [], ["Source: a survey"]]},
        {"A1": ROWS, "E1": OUTPUT},
        {"A1": ROWS, "E3": [["slope", 2.5], ["intercept", 1]], "D2": [["check this"]]},
        {"A1": [["Notes"], ["Made up"]], "C1": ROWS},
        {"A1": [[str(cell) for cell in row] for row in ROWS]},
    ],
)
def test_the_table_is_found_in_a_sheet(tmp_path, blocks):
    assert columns(read(workbook(tmp_path / "t.xlsx", Data=blocks))) == TABLE


def test_sheet_and_cells(tmp_path):
    path = workbook(tmp_path / "t.xlsx", Notes={"A1": [["Read me"]]}, Data={"C3": ROWS})
    assert "Read the sheet 'Data'" in notes(read(path))
    assert columns(read(path, sheet=2)) == columns(read(path, sheet="data")) == TABLE
    assert columns(read(path, sheet="Data", cells="D3:E5")) == {"x": [1, 2], "y": [2.5, -4]}
    assert columns(read(path, sheet=2, cells="A:C")) == {"g": TABLE["g"]}
    with pytest.raises(BetahatError, match="Did you mean 'Data'"):
        read(path, sheet="Dat")


def test_cells_of_a_sheet_keep_their_values(tmp_path):
    rows = [
        ["small", "mixed", "thousands", "flag", "when", "code"],
        [1.23456789012345e-12, "2,5", "1.234", True, datetime(2024, 1, 2), "a"],
        [1 / 8, 1.234, 7, False, "2024-01-03", "007"],
        [None, "n/a", 8, True, None, "b"],
    ]
    path = tmp_path / "t.xlsx"
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for i, row in enumerate(rows):
            sheet.write_row(i, 0, row)
        sheet.write_formula("A4", "=1/0", None, "#DIV/0!")
    assert columns(read(path)) == {
        "small": [1.23456789012345e-12, 0.125, None],
        "mixed": [2.5, 1.234, None],
        "thousands": [1234, 7, 8],
        "flag": [True, False, True],
        "when": [date(2024, 1, 2), date(2024, 1, 3), None],
        "code": ["a", "007", "b"],
    }


@pytest.mark.parametrize("suffix", ["dta", "sav"])
def test_value_labels(tmp_path, suffix):
    readstat = pytest.importorskip("pyreadstat")
    data = pl.DataFrame({"level": [2.0, 1.0, None], "age": [30.0, 99.0, 41.0]}).to_pandas()
    labels = {"level": {1: "low", 2: "high"}, "age": {99: "refused"}}
    path = tmp_path / f"t.{suffix}"
    getattr(readstat, f"write_{suffix}")(data, str(path), variable_value_labels=labels)
    table = read(path)
    assert columns(table) == {"level": ["high", "low", None], "age": [30, 99, 41]}
    assert table["level"].dtype == pl.Enum(["low", "high"])
    assert "= refused" in notes(table)
    path.write_text("junk")
    with pytest.raises(BetahatError, match="Cannot read"):
        read(path)


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr(reading, "STREAM_TEXT_ABOVE", 0)
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 4000)

    def collect(path, *names):
        lazy = scan(path)
        assert isinstance(lazy, pl.LazyFrame)
        return pl.concat(lazy.select(names or pl.all()).collect_batches())

    return collect


def long_file(late="", end=""):
    lines = [f"{k % 7},{'ab'[k % 2]},${k}.50,2024-01-{k % 28 + 1:02},{k}\n" for k in range(900)]
    return "".join(["A title\n\nx,g,cost,day,y\n", *lines[:600], late, *lines[600:], end])


@pytest.mark.parametrize(
    ("late", "end"),
    [
        ("2.5,c,$1,2024-02-01,7\n", ""),
        ("?, a ,-,NA,#N/A\n", "\n\n"),
        ("\n,,,,\n", "2697,Total,,,404550\nSource: made up\n"),
        ("", "2694,,,,404550\n"),
        ("1795,Suma,,,179700\n", "2.99,Average,,,449.5\n"),
        ("", "\nAnnual\nx,g,cost,day,y\n1,a,$2,2024-01-01,3\n"),
        ('1,"two\nlines, quoted","$1,234",2024-02-01 06:00,\n' * 100, ""),
    ],
)
def test_a_streamed_file_gives_the_whole_file_s_table(saved, streamed, late, end):
    for path in saved(long_file(late, end)), saved(gzip.compress(long_file(late).encode()), "z.gz"):
        whole = read(path)
        assert whole.height == 900 + late.count("2024") + late.count("#")
        parts = streamed(path)
        assert_frame_equal(parts, whole.cast(parts.schema))
        assert_frame_equal(streamed(path, "g", "x"), parts.select("g", "x"))


@pytest.mark.parametrize(
    ("late", "end", "message"),
    [
        ("oops,a,$1,2024-02-01,7\n", "", r"^'x' holds numbers.*'oops' in row 600 "),
        ("1,5,a,$1,2024-02-01,7\n", "", "^Line 604 .* 6 fields"),
        ("1,a,$1,7\n", "", "^Line 604 .* 4 fields"),
    ],
)
def test_a_streamed_file_fails_clearly(saved, streamed, late, end, message):
    with pytest.raises(BetahatError, match=message):
        streamed(saved(long_file(late, end)), "x")


PIECES = ["\n", "\n", "\r", ",", ",", ";", "\t", " ", '"', "1", "2.5", "1,234", "-", "NA", "x", "y"]
PIECES += ["Total", "#", "%", "$", "03/04/2024", "2024-01-01", " 10:30", "true", "1e999", "é", "\0"]
PIECES += ["9" * 25, "^a$", "*", "inf"]
SOUP = st.lists(st.sampled_from(PIECES), max_size=3).map("".join)
GRIDS = st.integers(1, 4).flatmap(lambda n: st.lists(st.lists(SOUP, min_size=n, max_size=n)))
TEXTS = st.one_of(
    st.text(),
    st.lists(st.sampled_from(PIECES), max_size=60).map("".join),
    st.tuples(GRIDS, st.sampled_from(",;\t ")).map(lambda t: "\n".join(map(t[1].join, t[0]))),
)
STARTS = st.sampled_from([b"", b"\x1f\x8b", b"PAR1", b"PK\x03\x04", b"\xd0\xcf\x11\xe0"])
OPTIONS = st.sampled_from([{}, {}, {"decimal": ","}, {"missing": "1"}, {"cells": "A2:C9"}])


@given(TEXTS | TEXTS | st.tuples(STARTS, st.binary()).map(b"".join), OPTIONS)
def test_any_content_gives_a_table_or_a_clear_error(saved, content, options):
    try:
        table = read(saved(content), **options)
    except BetahatError as error:
        assert "Cannot read the data" not in str(error) or content[:4] == b"PAR1"
    else:
        assert table.width > 0


NUMBERS = st.none() | st.integers(-9999, 9999) | st.floats(-1e6, 1e6)
LABELS = st.sampled_from(["a", "b c", "d,e", "f;g", 'h"i', "j\nk", None])


@given(st.lists(st.tuples(LABELS, NUMBERS, NUMBERS), max_size=8), st.sampled_from(",\t|"))
def test_a_clean_table_comes_back_unchanged(saved, rows, separator):
    rows = [("a", 0.5, 1), *(row for row in rows if row != (None,) * 3)]
    schema = {"g": pl.String, "x": pl.Float64, "y": pl.Float64}
    table = pl.DataFrame(rows, schema, orient="row")
    assert read(saved(table.write_csv(separator=separator))).rows() == rows


def test_real_files_give_the_coefficients_of_their_cleaned_copies(shared):
    import betahat as bh

    lists = (shared / "files" / f"{name}.json" for name in ("expected", "refused"))
    for case in (case for path in lists for case in json.loads(path.read_text("utf-8"))):
        fit = bh.lm(case["formula"], read(shared / "files" / case["file"], **case["read_options"]))
        assert fit.glance()["nobs"][0] == case["nobs"]
        assert list(fit.coef) == list(case["coef"])
        np.testing.assert_allclose([*fit.coef.values()], [*case["coef"].values()], rtol=1e-8)


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        ("t.csv.zip", b"PK\x03\x04", "Unpack it"),
        ("t.json", b'[{"x":1,"y":2}]', "Save the table as CSV"),
        ("t.xls", b'<table border="1">\n<tr><td>1', "HTML or XML"),
    ],
)
def test_a_format_that_is_not_read_is_named(tmp_path, name, content, advice):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(BetahatError, match=advice):
        read(tmp_path / name)


def test_the_origin_keeps_the_options_given(saved):
    table = read(saved(CLEAN), missing=-999, decimal=".")
    assert table.betahat_origin.options == {"missing": ("-999",), "decimal": "."}
    assert not hasattr(table.sort("y"), "betahat_origin")


def test_the_sheet_is_the_one_with_the_wanted_columns(tmp_path):
    path = workbook(tmp_path / "t.xlsx", Output={"A1": OUTPUT}, Data={"A1": ROWS})
    assert columns(scan(path, wanted=lambda names: "y" in names)) == TABLE
    assert sheet_names(path) == ["Output", "Data"]
    path = workbook(tmp_path / "t.xlsx", A={"A1": ROWS}, B={"A1": ROWS[:-1]})
    with pytest.raises(Ambiguous, match="--sheet") as caught:
        scan(path, wanted=lambda names: "y" in names)
    assert caught.value.choices == ("A", "B")


def edited(path, pattern, replacement):
    with zipfile.ZipFile(path) as book:
        parts = {name: book.read(name) for name in book.namelist()}
    with zipfile.ZipFile(path, "w") as book:
        for name, xml in parts.items():
            book.writestr(name, re.sub(pattern, replacement, xml))
    return path


@pytest.mark.parametrize("error", [b"#SPILL!", b"#CALC!", b"#GETTING_DATA"])
def test_newer_errors_are_missing(tmp_path, error):
    cell = b'<c r="B3" t="e"><f>A1#</f><v>%b</v></c>' % error
    path = edited(workbook(tmp_path / "t.xlsx", Data={"A1": ROWS}), b'<c r="B3".*?</c>', cell)
    assert read(path)["x"].to_list() == [1, None, 3, 5, 8]


def test_formulas_without_saved_values_are_named(tmp_path):
    rows = [["x", "y", "z"], *([k, k * k, f"=A{k + 1}*2"] for k in range(1, 9))]
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "none.xlsx")
    for path in tmp_path / "none.xlsx", workbook(tmp_path / "zero.xlsx", Data={"A1": rows}):
        with pytest.raises(
            BetahatError, match="'z' has formulas with no saved values, as in row 2"
        ):
            read(path)
        assert scan(path, wanted=lambda names: "y" in names).row(1) == (2, 4, None)
    path = workbook(tmp_path / "t.xlsx", Data={"A1": [*ROWS, ["Total", "=SUM(B2:B6)", "=1"]]})
    assert columns(read(path).drop_nulls()) == TABLE


def test_a_password_is_named(saved):
    locked = (
        b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600) + "EncryptedPackage".encode("utf-16-le")
    )
    with pytest.raises(BetahatError, match="password"):
        read(saved(locked, "t.xlsx"))


@pytest.mark.parametrize("corner", ["A1048576", "AE1048576", "XFD1048576"])
def test_a_stray_cell_far_down_a_sheet_is_skipped(tmp_path, corner):
    table = read(workbook(tmp_path / "t.xlsx", Data={"A1": ROWS, corner: [["oops"]]}))
    assert columns(table) == TABLE
    assert corner in notes(table)


@pytest.mark.skipif(sys.platform != "linux", reason="sets a limit on memory")
def test_input_past_a_limit_is_refused(saved, tmp_path):
    packed = gzip.compress(b"y,x\n") + gzip.compress(b"1,2\n3,5\n4,4\n7,6\n" * 2**20) * 50
    scattered = {"A1": ROWS, "XFD1048000": [[k] for k in range(30)]}
    paths = [saved(packed, "a.gz"), saved(gzip.compress(b"1" * 2**23), "b.gz")]
    paths += [saved("," * 10**6 + "x"), workbook(tmp_path / "t.xlsx", Data=scattered)]
    code = """if 1:
        import resource, sys, betahat as bh
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))
        for path in sys.argv[1:]:
            try: bh.read(path)
            except bh.BetahatError as error: print(error)"""
    done = subprocess.run([sys.executable, "-c", code, *paths], capture_output=True, text=True)
    causes = ["GB of memory", "limit of 4 MB", "100,000 columns", "row 1,048,029 and column 16,384"]
    assert [c in line for c, line in zip(causes, done.stdout.splitlines())] == [True] * 4
