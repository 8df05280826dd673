"""Work in a thread, which tells its progress and can be stopped."""

import asyncio
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from typing import Any

from betahat.progress import watcher


class _Stopped(BaseException):
    """Not an `Exception`, so that no handler on the way takes it for a fault."""


def any_at_work() -> bool:
    return any(thread.name == __name__ for thread in threading.enumerate())


class Job:
    """A stopped job's results are dropped at once. Its thread ends at the library's next
    checkpoint, and does not hold up the program's exit."""

    def __init__(
        self, label: str, results: Iterator[Any], deliver: Callable[[Any], Awaitable[None]]
    ) -> None:
        self.label, self.is_running = label, True
        self.share: float | None = None
        self._loop = asyncio.get_running_loop()
        self._queue: asyncio.Queue[Any] = asyncio.Queue()
        threading.Thread(target=self._work, args=[results], name=__name__, daemon=True).start()
        self.task = asyncio.create_task(self._deliver(deliver))

    def stop(self) -> None:
        self.is_running = False
        self._queue.put_nowait(None)

    def check(self) -> None:
        if not self.is_running:
            raise _Stopped

    def report(self, label: str, share: float | None) -> None:
        self.check()
        self.label, self.share = label, share

    def _work(self, results: Iterator[Any]) -> None:
        watcher.set(self)
        try:
            for result in results:
                self.check()
                self._post(result)
        except _Stopped:
            pass
        except BaseException:
            traceback.print_exc()
        self._post(None)

    def _post(self, result: Any) -> None:
        with suppress(RuntimeError):  # the server has shut down
            self._loop.call_soon_threadsafe(self._queue.put_nowait, result)

    async def _deliver(self, deliver: Callable[[Any], Awaitable[None]]) -> None:
        while (result := await self._queue.get()) is not None and self.is_running:
            await deliver(result)
        self.is_running = False
