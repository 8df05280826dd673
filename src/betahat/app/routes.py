"""The addresses beside Shiny's own: uploads, pictures, downloads and the page's files.

Shiny's file input is not used: its files go with the session, which a reload ends, and their paths
arrive as an input, which the page could set to any other.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from betahat.app.guard import Guard
from betahat.app.live import Live
from betahat.app.state import MOST_GIGABYTES
from betahat.app.workspace import Workspace

_HERE = Path(__file__).parent
_PICTURE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def application(live: Live, token: str, port: int) -> Guard:
    workspace: Workspace = live.workspace
    painter = asyncio.Lock()  # Matplotlib draws one figure at a time

    async def upload(request: Request) -> Response:
        size = request.headers.get("content-length", "")
        if not size.isdecimal() or int(size) > MOST_GIGABYTES * 10**9:
            return PlainTextResponse(f"A file can have up to {MOST_GIGABYTES} GB.", 413)
        path = workspace.new_path(request.query_params.get("name", ""))
        try:
            with path.open("xb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
        except (ClientDisconnect, OSError) as error:
            path.unlink(missing_ok=True)
            return PlainTextResponse(f"The file could not be copied. {error}", 507)
        return PlainTextResponse(workspace.keep(path))

    async def picture(request: Request) -> Response:
        async with painter:
            if await request.is_disconnected():  # the page has moved on to another model
                return Response(status_code=204)
            svg = await asyncio.to_thread(workspace.pictures.drawn, request.path_params["key"])
        headers = {"content-security-policy": _PICTURE_POLICY}
        return Response(svg, 200 if svg else 404, headers, "image/svg+xml")

    async def download(request: Request) -> Response:
        path = workspace.files.get(request.path_params["key"])
        return FileResponse(path, filename=path.name) if path else Response(status_code=404)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        live.redraw()
        yield
        live.stop()

    report_style = _HERE.parent / "reporting/html/page.css"
    routes = [
        Route("/upload", upload, methods=["POST"]),
        Route("/picture/{key:int}", picture),
        Route("/download/{key}", download),
        Route("/report.css", lambda _: FileResponse(report_style)),
        Mount("/static", StaticFiles(directory=_HERE / "static")),
        Mount("/", live.app),
    ]
    return Guard(
        Starlette(routes=[Mount(f"/{token}", routes=routes)], lifespan=lifespan), token, port
    )
