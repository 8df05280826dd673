import pytest

from .user import User


@pytest.fixture
def user(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "app").mkdir()
    yield User(folder)
    assert "Traceback" not in capsys.readouterr().err  # which is where the app's own faults go
