"""Outputs are written whole or not at all, and never over an input."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from betahat.errors import BetahatError

PathLike = str | os.PathLike[str]
Output = PathLike | BinaryIO


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fspath(path):
        raise BetahatError(f"A file's path is needed, not {path!r:.60}.")
    return Path(os.path.expanduser(path))


def refuse_overwriting(path: PathLike, inputs: Iterable[PathLike]) -> None:
    """Refuse an output path that is one of the inputs, under any name."""
    if os.path.exists(path) and any(
        os.path.exists(p) and os.path.samefile(p, path) for p in inputs
    ):
        raise BetahatError(f"'{path}' is an input, so it was not overwritten. Choose another name.")


@contextmanager
def replacing(path: PathLike, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yields a scratch path beside `path`, which takes its place if the block succeeds."""
    target = Path(os.path.realpath(as_path(path)))
    refuse_overwriting(target, inputs)
    if target.exists() and not target.is_file():
        raise BetahatError(f"Cannot write '{path}': it is not a regular file.")
    scratch = target.with_name(f".{uuid4().hex[:12]}.partial{target.suffix}")
    try:
        scratch.touch(exist_ok=False)
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    except OSError as error:
        raise BetahatError(f"Cannot write '{path}': {error.strerror or error}.") from None
    finally:
        if os.path.exists(scratch):
            scratch.unlink()


@contextmanager
def writing(output: Output, inputs: Iterable[PathLike] = ()) -> Iterator[BinaryIO]:
    """Yields a file for bytes, which reach the path or the open file only if the block succeeds."""
    if hasattr(output, "write"):
        yield (buffer := BytesIO())
        output.write(buffer.getvalue())
    else:
        with replacing(output, inputs) as scratch, scratch.open("wb") as file:
            yield file
