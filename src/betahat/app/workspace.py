"""All that the server holds: the history, the view, and the files that were given or made."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from betahat.app import tables
from betahat.app.edits import Edits, choices_of
from betahat.app.pictures import Pictures
from betahat.app.predictions import PERIODS
from betahat.app.screens import SCREENS
from betahat.app.screens.page import explained
from betahat.app.state import Analysis, Data, DataFile, History, Refusal, View, updated
from betahat.errors import require_choice


class Workspace:
    """The page names a file only by a key from `new_path`, never by a path."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.history, self.view = History(Analysis()), View()
        self.pictures = Pictures()
        self.files: dict[str, Path] = {}

    def new_folder(self) -> Path:
        (folder := self.folder / uuid4().hex).mkdir()
        return folder

    def new_path(self, name: str) -> Path:
        return self.new_folder() / (
            re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name[-60:]).strip(". ") or "data"
        )

    def keep(self, path: Path) -> str:
        """Gives the file's key."""
        self.files[path.parent.name] = path
        return path.parent.name

    def open(self, file: DataFile) -> None:
        """A file that is given again, as after a correction, keeps the model. Its rows may have
        moved, so it keeps nothing that goes by their places."""
        now = self.history.now
        if now.data and now.data.file.name == file.name and not file.is_pasted:
            file = replace(file, reading=updated(now.data.file.reading, {"cells": None}))
            self._change(replace(now, data=replace(now.data, file=file, excluded=())))
        else:
            self._change(Analysis(Data(file)))

    def act(self, name: str, *values: Any) -> None:
        """Bad input changes nothing, and leaves a message for its control."""
        if (name, self.view.refusal.action) != ("show", "formula"):  # one may look up a name
            self.refuse(Refusal())
        try:
            self._act(name, *values)
        except Exception as error:
            self.refuse(Refusal(explained(error), name, values))

    def refuse(self, refusal: Refusal) -> None:
        self.view = replace(self.view, refusal=refusal)

    def _act(self, *action: Any) -> None:
        now, view = self.history.now, self.view
        match action:
            case ["undo" | "redo" as way]:
                self.history = self.history.undo() if way == "undo" else self.history.redo()
                self._follow(now)
            case ["show", screen] if now.data:
                require_choice("The screen", screen, SCREENS)
                self.view = view.at(screen)
                if screen == "future" and not now.forecast:  # to look at it is to ask for it
                    asked = replace(now, forecast=(("periods", PERIODS),))
                    self.history = replace(self.history, now=asked)
            case ["first_row", int(first)]:
                self.view = replace(view, first_row=first)
            case ["first_column", int(first)]:
                self.view = replace(view, first_column=first)
            case ["point", int(picture), across, down] if now.data:
                place = self.pictures.place_at(picture, across, down)
                row = None if place is None else tables.numbers_at(now.data, [place])[0]
                self.view = replace(view, row=row)
            case ["close_row"]:
                self.view = replace(view, row=None)
            case ["upload", "data", key, name] if key in self.files:
                self.open(DataFile(name, str(self.files[key])))
            case ["upload", "new", key, name] if key in self.files and now.data:
                missing = updated((), {"missing": dict(now.data.file.reading).get("missing")})
                self._change(replace(now, new_file=DataFile(name, str(self.files[key]), missing)))
            case [str(name), *values] if not name.startswith("_") and name in vars(Edits):
                self._change(getattr(Edits(now), name)(*values))

    def _change(self, analysis: Analysis) -> None:
        before, self.history = self.history.now, self.history.then(analysis)
        is_first = analysis.model != before.model and not choices_of(before).response
        if self.view.screen == "open":
            self.view = self.view.at("table")
        self._follow(before)
        if is_first and SCREENS[self.view.screen].tab == "Data" and choices_of(analysis).response:
            self.view = self.view.at("summary")

    def _follow(self, before: Analysis) -> None:
        """The view gives up what a change has outdated."""
        old, new = before.data, self.history.now.data
        if new is None:
            self.view = View()
        elif old is None or old.file != new.file:
            self.view = View("table")
        elif old.filters != new.filters:
            self.view = replace(self.view, first_row=0)
        elif before.model != self.history.now.model:
            self.view = replace(self.view, row=None)
