"""Charts by address, so that a screen's text goes first and each picture is drawn when fetched."""

from dataclasses import dataclass, field
from itertools import count
from threading import Lock
from typing import Any

from betahat.reporting.document import Chart, Given

_MOST = 64  # each keeps its fit in memory


@dataclass
class _Entry:
    chart: Chart | Given
    number: int
    figure: Any = field(default=None, compare=False)


class Pictures:
    def __init__(self) -> None:
        self._entries: dict[int, _Entry] = {}  # the one last shown is last
        self._keys = count()
        self._lock = Lock()

    def address(self, chart: Chart | Given, number: int) -> str:
        """The same for the same picture, which the browser then leaves alone."""
        entry = _Entry(chart, number)
        with self._lock:
            known = (key for key, other in self._entries.items() if other == entry)
            key = next(known, next(self._keys))
            self._entries[key] = self._entries.pop(key, entry)
            if len(self._entries) > _MOST:
                del self._entries[next(iter(self._entries))]
        return f"picture/{key}"

    def drawn(self, key: int) -> bytes | None:
        from betahat.reporting.plots.picture import saved

        if (entry := self._entries.get(key)) is None:
            return None
        entry.figure = entry.chart.picture(entry.number)
        return saved(entry.figure, "svg")

    def place_at(self, key: int, across: float, down: float) -> int | None:
        """Of the row whose point was clicked."""
        entry = self._entries.get(key)
        return entry.figure.row_at(across, down) if entry and entry.figure else None
