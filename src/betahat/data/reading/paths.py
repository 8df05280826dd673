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
_ARCHIVES = {".zip", ".bz2", ".xz", ".zst", ".7z"}
_NOT_READ = {
    ".json",
    ".jsonl",
    ".pkl",
    ".rds",
    ".rda",
    ".rdata",
    ".feather",
    ".npy",
    ".mat",
    ".pdf",
}
_MARKUP = re.compile(rb"(?i)\s*<(?:!doctype|\?xml|html|table)\b")  # often named .xls
_LOGS = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata/*.metadata.json": "an Iceberg"}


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
    found = [file for file in found if os.path.isfile(file) and not _is_set_aside(file, name)]
    if not found:
        raise BetahatError(f"Cannot read '{name}'. {hint}")
    for parent in {p for f in found if f.endswith(".parquet") for p in Path(f).absolute().parents}:
        for log, kind in _LOGS.items():
            if any(parent.glob(log)):
                raise BetahatError(
                    f"'{parent}' holds {kind} table, whose files include rows that were deleted or "
                    "replaced. Open it with its own library, and give that table or LazyFrame."
                )
    return sorted(found, key=lambda file: re.sub("[0-9]+", lambda n: n[0].zfill(30), file))


def _is_set_aside(file: str, asked: str) -> bool:
    """Spark and Arrow skip names such as _temporary, unless they are asked for."""
    parts = set(Path(file).parts) - set(Path(asked).parts)
    return file.endswith(".parquet") and any(p[0] == "_" and "=" not in p for p in parts)


def content_of(name: str) -> str | bytes:
    """A file's full path, or the bytes of what can be read only once."""
    if name == "-":
        return sys.stdin.buffer.read()
    return os.path.abspath(name) if os.path.isfile(name) else Path(name).read_bytes()


def file_format(name: str, content: str | bytes) -> str:
    """Told by the first bytes, since many an '.xls' is text and standard input has no suffix."""
    if (suffix := Path(name).suffix.lower()) in READERS:
        return "statistics"
    if suffix in _ARCHIVES:
        raise BetahatError(f"'{name}' is compressed, and only gzip is read. Unpack it first.")
    if isinstance(content, str):
        with open(content, "rb") as file:
            content = file.read(20)
    if suffix in _NOT_READ or _MARKUP.match(content):
        kind = suffix if suffix in _NOT_READ else "HTML or XML"
        raise BetahatError(f"Cannot read {kind} files such as '{name}'. Save the table as CSV.")
    return _KINDS.get(content[:4], "text")
