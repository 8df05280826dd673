import subprocess
import sys
from datetime import date, datetime

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from betahat.data import writing
from betahat.data.reading.read import read
from betahat.data.writing import write
from betahat.errors import BetahatError

SUFFIXES = [".csv", ".tsv", ".parquet", ".xlsx"]
TABLE = pl.DataFrame(
    {
        "g": ["é", 'a,"b"', None],
        "x": [-1.5, None, 1e-12],
        "day": [date(2024, 1, 2)] * 3,
        "flag": [True, False, None],
    }
)
RISKY = pl.DataFrame({"=name": ["=1+1", "@a", "-2+3", "-5", "{=1}"], "x": [-1.0] * 5})


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_batches_come_back_as_one_table(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    write([TABLE.head(0), TABLE.head(1), TABLE.tail(2)], path)
    assert_frame_equal(read(path), TABLE, check_exact=True)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
def test_text_in_csv_is_never_a_formula(capsys, kind):
    write([RISKY.cast({"=name": kind})], None)
    expected = ["'=name,x", "'=1+1,-1.0", "'@a,-1.0", "'-2+3,-1.0", "-5,-1.0", "{=1},-1.0"]
    assert capsys.readouterr().out.splitlines() == expected


def test_text_in_excel_is_never_a_formula(tmp_path):
    write([RISKY], tmp_path / "out.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "out.xlsx").active
    assert [cell.value for cell in sheet["A"]] == ["=name", *RISKY["=name"]]
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    assert sheet["B2"].value == -1


def test_refusals_leave_the_earlier_output(tmp_path, monkeypatch):
    path = tmp_path / "out.xlsx"
    path.write_text("earlier")
    monkeypatch.setattr(writing, "EXCEL_ROWS", 6)
    with pytest.raises(BetahatError, match="holds 5 rows"):
        write([TABLE, TABLE], path)
    with pytest.raises(BetahatError, match="32,767 characters, and a text in row 1 "):
        write([pl.DataFrame({"g": ["a" * 32_767, "a" * 32_768]})], path)
    with pytest.raises(BetahatError, match="is an input"):
        write([TABLE], path, [path])
    with pytest.raises(BetahatError, match="only Parquet"):
        write([pl.DataFrame({"x": [[1]]})], path)
    with pytest.raises(BetahatError, match="must end"):
        write([TABLE], tmp_path / "out.pdf")
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


FULL_DISK = """
import resource, sys
import numpy as np, polars as pl
from betahat.data.writing import write
from betahat.errors import BetahatError

resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
for path in sys.argv[1:]:
    try:
        write([pl.DataFrame({"x": np.random.default_rng(0).random(10_000)})], path)
    except BetahatError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_a_full_disk_is_a_clear_error_and_leaves_the_earlier_output(tmp_path):
    paths = [tmp_path / f"out{suffix}" for suffix in SUFFIXES]
    for path in paths:
        path.write_text("earlier")
    done = subprocess.run([sys.executable, "-c", FULL_DISK, *paths], capture_output=True, text=True)
    assert (done.stdout.count("Cannot write"), done.stderr) == (4, "")
    assert {path.read_text() for path in tmp_path.iterdir()} == {"earlier"}


@pytest.mark.parametrize("format", writing.FORMATS)
def test_a_file_object_gets_the_whole_file_or_nothing(tmp_path, format):
    def failing():
        yield TABLE
        raise BetahatError("no more")

    with (tmp_path / "out").open("wb") as file:
        with pytest.raises(BetahatError, match="no more"):
            write(failing(), file, format=format)
        with pytest.raises(BetahatError, match="format must be one of"):
            write([TABLE], file)
        assert file.tell() == 0
        write([TABLE.head(1), TABLE.tail(2)], file, format=format)
    assert_frame_equal(read(tmp_path / "out"), TABLE, check_exact=True)


def test_what_excel_would_change_is_written_as_text(tmp_path):
    ids = [1234567890123456701, -1234567890123456, 999_999_999_999_999]
    days = [date(1854, 9, 2), date(1900, 2, 28), date(1900, 3, 1)]
    write([pl.DataFrame({"id": ids, "day": days})], tmp_path / "out.xlsx")
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values)[1:] == [
        ("1234567890123456701", "1854-09-02"),
        ("-1234567890123456", "1900-02-28"),
        (999_999_999_999_999, datetime(1900, 3, 1)),
    ]
