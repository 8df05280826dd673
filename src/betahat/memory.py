"""Work that cannot fit in memory is refused before it starts."""

import os
import sys
from pathlib import Path

from betahat.errors import BetahatError

_ALWAYS_FITS = 200e6


def require_memory(doubles: float, what: str, way_out: str) -> None:
    """Refuse `what` if this many doubles would not fit."""
    needed = 8 * doubles
    if needed > _ALWAYS_FITS and needed > (allowed := _allowed()):
        raise BetahatError(
            f"{what} would need about {needed / 1e9:,.1f} GB of memory, "
            f"and there is {allowed / 1e9:,.1f} GB. {way_out}"
        )


def _allowed() -> float:
    if sys.platform == "win32":
        return float("inf")
    import resource

    page, usage = os.sysconf("SC_PAGE_SIZE"), Path("/proc/self/statm")
    limits = [os.sysconf("SC_PHYS_PAGES") * page]
    # Libraries and threads count against the process's own caps, and can take half of a small one.
    for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        if (cap := resource.getrlimit(kind)[0]) > 0:
            used = int(usage.read_text().split()[field]) * page if usage.exists() else 0
            limits.append(max(cap - used, 1))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        container = Path("/sys/fs/cgroup", name)
        if container.exists() and (text := container.read_text().strip()).isdigit():
            limits.append(int(text))
    return min(limit for limit in limits if limit > 0)
