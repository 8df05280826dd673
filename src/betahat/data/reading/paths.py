"""Which files a path stands for, and what kind each is."""

import glob
import os
import re
import sys
from pathlib import Path

from betahat.data.reading.labelled import READERS
from betahat.errors import BetahatError, suggestion
from betahat.files import PathLike

_KINDS = {b"PAR1": "Parquet", b"PK\x03\x04": "workbook", b"\xd0\xcf\x11\xe0": "workbook"}


def find_files(path: PathLike) -> list[str]:
    """The file itself, those that a glob matches, or a folder's Parquet files."""
    if not isinstance(path, str | os.PathLike):
        raise BetahatError(f"A file's path is needed, not {type(path).__name__}.")
    name = os.path.expanduser(path)
    if re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", name):
        raise BetahatError(f"Only local files are read. Download '{name}' first.")
    if os.path.isdir(name):
        found = glob.glob(os.path.join(glob.escape(name), "**", "*.parquet"), recursive=True)
        hint = "It is a folder with no .parquet files; for others use a glob such as 'data/*.csv'."
    elif name == "-" or os.path.exists(name):
        return [name]
    else:
        found = glob.glob(name, recursive=True) if "\0" not in name else []
        folder, file = os.path.split(name)
        near = suggestion(file, os.listdir(folder or ".") if os.path.isdir(folder or ".") else [])
        hint = f"There is no such file. {near if near.startswith('Did') else ''}".strip()
    if not (found := sorted(filter(os.path.isfile, found))):
        raise BetahatError(f"Cannot read '{name}'. {hint}")
    return found


def content_of(name: str) -> str | bytes:
    """A file's full path, or the bytes of what can be read only once."""
    if name == "-":
        return sys.stdin.buffer.read()
    return os.path.abspath(name) if os.path.isfile(name) else Path(name).read_bytes()


def file_format(name: str, content: str | bytes) -> str:
    """Told by the first bytes, since many an '.xls' is text and standard input has no suffix."""
    if Path(name).suffix.lower() in READERS:
        return "statistics"
    if isinstance(content, str):
        with open(content, "rb") as file:
            content = file.read(4)
    return _KINDS.get(content[:4], "text")
