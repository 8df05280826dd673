"""The `betahat` command: results to stdout, errors to stderr, and an exit code."""

import gc
import io
import os
import signal
import sys
from collections.abc import Sequence

from betahat.cli.usage import parsed
from betahat.display import printable
from betahat.errors import Ambiguous, BetahatError

_TYPING = "After --set, type a number as 1500.5 and a date as 2025-01-31."


def script() -> int:
    """The installed command. It spares a short run the garbage collector's sweeps."""
    gc.set_threshold(200_000)
    code = main()
    gc.freeze()
    return code


def main(arguments: Sequence[str] | None = None) -> int:
    """0 on success, 1 on bad data or a bad formula, 2 on bad usage."""
    options = parsed(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so scratch files go too
    try:
        from betahat.cli.commands import run

        run(options)
        sys.stdout.flush()
    except BetahatError as error:
        is_typed = isinstance(error, Ambiguous) and getattr(options, "set", None)
        return _fail(f"{error} {_TYPING}" if is_typed else str(error))
    except MemoryError:
        return _fail(
            "There is not enough memory. Use fewer terms, or a Parquet file, which streams."
        )
    except KeyboardInterrupt:
        return 130
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python would fail to flush it again
        return 141 if isinstance(error, BrokenPipeError) else _fail(str(error))
    finally:
        signal.signal(signal.SIGTERM, before)
    return 0


def _fail(message: str) -> int:
    print(f"betahat: {printable(message)}", file=sys.stderr)
    return 1
