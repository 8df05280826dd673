"""The Shiny app: one input for the page's actions, and an output for each region of the page.

The regions belong to the server and not to a session, so a reload or a second tab shows the same.
"""

import asyncio
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from shiny import App, Inputs, Outputs, Session, reactive, render

from betahat.app import downloads
from betahat.app.jobs import Job
from betahat.app.screens import REGIONS, drawn
from betahat.app.screens.page import explained, rendered
from betahat.app.state import Refusal
from betahat.app.workspace import Workspace

_HERE = Path(__file__).parent


class Live:
    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.regions = {name: reactive.Value("") for name in (*REGIONS, "status")}
        self.drawing: Job | None = None
        self.jobs: list[Job] = []
        self.is_stale = False  # whether the numbers on the page are of an earlier analysis
        self.settled = workspace.history, workspace.view  # what Cancel goes back to
        self.app = App(_HERE / "templates/page.html", self._session)
        # Shiny's one inline script turns on its own spinners, and the page's policy forbids it.
        page: Any = self.app.ui
        page["html"] = re.sub("<script>.*?</script>", "", page["html"])

    def _session(self, input: Inputs, output: Outputs, session: Session) -> None:
        for name, region in self.regions.items():
            output(id=name, suspend_when_hidden=False)(_showing(region))

        @reactive.effect
        @reactive.event(input.action)
        async def _() -> None:
            name, *values = input.action()
            if name == "download":
                self._download(values[0], session)
                return
            if name == "cancel":
                self.stop()
                self.workspace.history, self.workspace.view = self.settled
            else:
                await asyncio.to_thread(self.workspace.act, name, *values)
            self.redraw()

    def redraw(self) -> None:
        if self.drawing:
            self.drawing.stop()
        state = history, view = self.workspace.history, self.workspace.view

        async def show(regions: dict[str, str]) -> None:
            self.is_stale &= "main" not in regions
            self.settled = self.settled if regions else state
            await self._show(regions)

        def stages() -> Iterator[dict[str, str]]:
            yield from drawn(history, view, self.workspace.pictures)
            yield {}

        self.is_stale = True
        self.drawing = self._start(Job("Working", stages(), show))

    def stop(self) -> None:
        for job in self.jobs:
            job.stop()

    def _download(self, name: str, session: Session) -> None:
        workspace, analysis = self.workspace, self.workspace.history.now

        def made() -> Iterator[Any]:
            try:
                yield downloads.make(analysis, name, workspace.new_folder())
            except Exception as error:
                yield explained(error)

        async def offer(result: Path | str) -> None:
            if isinstance(result, str):
                workspace.refuse(Refusal(result, "download"))
                self.redraw()
            else:
                address = f"download/{workspace.keep(result)}"
                await session.send_custom_message("download", {"address": address})

        self._start(Job(f"Writing {name}", made(), offer))

    def _start(self, job: Job) -> Job:
        self.jobs = [*(other for other in self.jobs if other.is_running), job]
        self._ticker = asyncio.create_task(self._tell_progress(job))
        return job

    async def _tell_progress(self, job: Job) -> None:
        while job.is_running:
            await self._show({})
            await asyncio.wait([job.task], timeout=0.25)
        await self._show({})

    async def _show(self, regions: dict[str, str]) -> None:
        async with reactive.lock():
            job = next((job for job in self.jobs if job.is_running), None)
            status = rendered("status", job=job, is_stale=self.is_stale)
            for name, html in (regions | {"status": status}).items():
                with reactive.isolate():
                    if self.regions[name].get() != html:
                        self.regions[name].set(html)
            await reactive.flush()


def _showing(region: reactive.Value[str]) -> render.text:
    """As text, since app.js puts the markup into the page in its own way."""

    @render.text
    def html() -> str:
        return region.get()

    return html
