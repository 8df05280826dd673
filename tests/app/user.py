"""The app without a browser or a server: the same actions, and the same markup."""

import html
import json
import re
import runpy
import shutil
from pathlib import Path

from betahat.app import downloads
from betahat.app.screens import drawn
from betahat.app.workspace import Workspace


class User:
    def __init__(self, folder):
        self.workspace = Workspace(folder)
        self.regions = {}

    @property
    def analysis(self):
        return self.workspace.history.now

    @property
    def formula(self):
        return self.analysis.model.formula

    @property
    def markup(self):
        workspace = self.workspace
        for regions in drawn(workspace.history, workspace.view, workspace.pictures):
            self.regions |= regions
        return "".join(map(str, self.regions.values()))

    @property
    def text(self):
        return " ".join(html.unescape(re.sub("<[^>]*>", " ", self.markup)).split())

    def do(self, *action):
        self.workspace.act(*action)
        return self

    def upload(self, name, content, target="data"):
        path = self.workspace.new_path(name)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.do("upload", target, self.workspace.keep(path), name)

    def press(self, label):
        found = re.search(rf"data-action='([^']*)'[^>]*>\s*{re.escape(label)}<", self.markup)
        assert found, f"no button says {label}"
        return self.do(*json.loads(found[1]))

    def download(self, name):
        return downloads.make(self.analysis, name, self.workspace.new_folder())

    def run_script(self):
        """In the working folder, beside the files that were uploaded. Gives its variables."""
        for path in self.workspace.files.values():
            shutil.copy(path, Path.cwd())
        return runpy.run_path(str(self.download("analysis.py")))
