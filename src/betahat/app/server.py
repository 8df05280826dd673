"""`serve`: print the link, start the server on loopback, and clean up when it stops."""

import os
import secrets
import signal
import socket
import webbrowser
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread
from typing import Any

from betahat.app.jobs import any_at_work
from betahat.app.state import DataFile, updated
from betahat.data.datasets import CREDITS
from betahat.data.reading.options import Options
from betahat.data.reading.paths import find_files
from betahat.errors import BetahatError


def serve(
    data: str | None, *, port: int | None, open_browser: bool, reading: Mapping[str, Any]
) -> None:
    """Run the app until it is interrupted.

    - `data`: a file or a bundled example to start with.
    - `port`: by default, any that is free.
    - `reading`: the options of `read`, for `data`.
    """
    file = None if data is None else _given(data, reading)
    with (
        suppress(KeyboardInterrupt),
        _listening(port or 0) as listener,
        TemporaryDirectory(prefix="betahat-", ignore_cleanup_errors=True) as folder,
    ):
        for name in {"SIGTERM", "SIGHUP"} & vars(signal).keys():  # so that the folder is removed
            signal.signal(getattr(signal, name), signal.default_int_handler)
        port, token = listener.getsockname()[1], secrets.token_hex(16)
        print(link := f"http://127.0.0.1:{port}/{token}/", flush=True)
        print("Keep this window open while you work. Press Ctrl+C to stop.", flush=True)
        if open_browser:  # it starts while the imports run, and its request waits for them
            Thread(target=webbrowser.open, args=[link], daemon=True).start()
        _run(listener, token, Path(folder), file)
    if any_at_work():  # Python's own exit would abort on a thread that is inside Polars
        os._exit(0)


def _given(data: str, reading: Mapping[str, Any]) -> DataFile:
    if data in CREDITS and not os.path.isfile(data):
        return DataFile(data)
    if data == "-":
        raise BetahatError("The app cannot read standard input. Give it a file, or paste the rows.")
    find_files(data)
    path = os.path.abspath(os.path.expanduser(data))
    return DataFile(path, path, updated((), Options(**reading).given()))


def _listening(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        raise BetahatError(f"Cannot use port {port}: {reason}. Choose another.") from None


def _run(listener: socket.socket, token: str, folder: Path, file: DataFile | None) -> None:
    import uvicorn

    from betahat.app.live import Live
    from betahat.app.routes import application
    from betahat.app.workspace import Workspace

    live = Live(Workspace(folder))
    if file:
        live.workspace.open(file)
    app = application(live, token, listener.getsockname()[1])
    config = uvicorn.Config(
        app, log_level="error", timeout_graceful_shutdown=1, ws_per_message_deflate=False
    )
    uvicorn.Server(config).run([listener])
