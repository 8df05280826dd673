"""Summaries of batches, computed in threads and merged in a fixed order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any, TypeVar

import numpy as np

from betahat.progress import checkpoint

S = TypeVar("S")
T = TypeVar("T")
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
THREADS = min(_CORES or 1, 8)  # more would only wait for memory
# Once glibc has freed one large block, it reuses smaller ones instead of mapping each anew.
np.empty(31 << 20, np.uint8)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (its own BLAS must be loaded, to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


_lock = Lock()
_limits: list[Any] = []  # one for each open context; only the first holds what to restore


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """A context in which the number of cores changes no digit, and threads of our own can work.

    BLAS has one setting for the whole process, so the last context to end restores it.
    """
    with _lock:
        _limits.append(None if _limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _lock:
            if limit := _limits.pop():
                limit.restore_original_limits()


_idle: dict[tuple[int, int], list[ThreadPoolExecutor]] = {}  # by process, as a fork has no threads


@contextmanager
def _pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """One that nobody else is using. Pools are kept because glibc may give each new thread another
    heap, and each heap holds on to the most memory that it ever needed."""
    with _lock:
        idle = _idle.setdefault((os.getpid(), threads), [])
        pool = idle.pop() if idle else ThreadPoolExecutor(threads)
    try:
        yield pool
    finally:
        idle.append(pool)


def in_threads(function: Callable[[S], T], items: Iterable[S], threads: int = 0) -> Iterator[T]:
    """Like `map`, reading only a little ahead. BLAS keeps to one thread meanwhile."""
    pending: deque[Future[T]] = deque()
    with one_blas_thread(), _pool(threads or THREADS) as pool:
        try:
            for item in items:
                checkpoint()
                pending.append(pool.submit(function, item))
                if len(pending) > 2 * THREADS:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            wait(pending)


def merge_present(a: T | None, b: T | None, merge: Callable[[T, T], T]) -> T | None:
    return b if a is None else a if b is None else merge(a, b)


def merged(summaries: Iterable[T | None], merge: Callable[[T, T], T]) -> T | None:
    """Neighbours are merged pairwise, so rounding error grows with the log of their number."""
    stack: list[T | None] = []
    for done, summary in enumerate(summaries, 1):
        while done % 2 == 0:
            summary, done = merge_present(stack.pop(), summary, merge), done // 2
        stack.append(summary)
    total = None
    while stack:
        total = merge_present(stack.pop(), total, merge)
    return total
