"""The progress of long work: told to a watcher, or else a bar on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Protocol


class Watcher(Protocol):
    """Either method may raise an exception, to stop the work."""

    def check(self) -> None: ...

    def report(self, label: str, share: float | None) -> None: ...


watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def checkpoint() -> None:
    """A place where the work can be stopped."""
    if watching := watcher.get():
        watching.check()


@contextmanager
def progress(label: str, total: int | None, unit: str) -> Iterator[Callable[[int], object]]:
    """Yields a function to call with each amount of work done."""
    if watching := watcher.get():
        done = 0

        def advance(amount: int) -> None:
            nonlocal done
            done += amount
            watching.report(label, done / total if total else None)

        yield advance
        return
    if sys.stderr is None or not sys.stderr.isatty():
        yield lambda amount: None
        return
    from tqdm import tqdm

    with tqdm(
        desc=label, total=total, unit=f" {unit}", unit_scale=True, delay=1, leave=False
    ) as bar:
        yield bar.update
