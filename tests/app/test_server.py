"""The real command, and who it lets in."""

import http.client
import signal
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from betahat.app.server import serve
from betahat.errors import BetahatError

from .command import running

HANDSHAKE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}


@pytest.fixture(scope="module")
def link(tmp_path_factory):
    with running(tmp_path_factory.mktemp("server"), "mtcars") as (_, link):
        yield urlsplit(link)


def status(link, path, headers=(), body=None):
    connection = http.client.HTTPConnection(link.netloc, timeout=60)
    connection.request("GET" if body is None else "POST", path, body, dict(headers))
    return connection.getresponse().status


@pytest.mark.parametrize(
    ("path", "headers", "body", "usual"),
    [
        ("", {}, None, 200),
        ("static/app.js", {}, None, 200),
        ("upload?name=a.csv", {}, b"x,y", 200),
        ("websocket/", HANDSHAKE, None, 101),
    ],
)
def test_only_the_page_of_the_link_gets_in(link, path, headers, body, usual):
    own = {"Origin": f"http://{link.netloc}"}
    assert status(link, link.path + path, headers | own, body) == usual
    for start in "/", f"/{'0' * 32}/", link.path[:-2] + "/":
        assert status(link, start + path, headers | own, body) == 403
    for other in (
        {"Origin": "http://example.com"},
        {"Origin": "null"},
        {"Origin": f"http://127.0.0.1:{link.port + 1}"},
        {"Host": f"example.com:{link.port}", "Origin": f"http://example.com:{link.port}"},
    ):
        assert status(link, link.path + path, headers | other, body) == 403


def test_no_other_file_is_served(link):
    for path in (
        "static/../server.py",
        "static/%2e%2e/server.py",
        "download/..%2f..%2fpyproject.toml",
    ):
        assert status(link, link.path + path) == 404


def test_an_upload_past_the_limit_is_refused_before_it_is_read(link):
    assert status(link, link.path + "upload", {"Content-Length": str(5 * 10**9)}, b"") == 413


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_uploads_are_removed_on_exit(tmp_path, ending):
    with running(tmp_path) as (process, link):
        assert status(urlsplit(link), urlsplit(link).path + "upload?name=a.csv", body=b"x") == 200
        assert list(tmp_path.rglob("a.csv"))
        process.send_signal(ending)
        assert process.wait(20) == 0
    assert not list(tmp_path.iterdir())


def test_a_bad_start_is_refused_before_a_link_is_printed(capsys):
    with pytest.raises(BetahatError, match="no such file"):
        serve("absent.csv", port=None, open_browser=False, reading={})
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(BetahatError, match="port"):
        serve(None, port=taken.getsockname()[1], open_browser=False, reading={})
    assert not capsys.readouterr().out


def test_other_commands_do_not_import_the_app():
    code = (
        "import sys; from betahat.cli.main import main; main(['fit', 'mtcars', 'mpg ~ wt']);"
        "assert not {'shiny', 'uvicorn', 'starlette', 'betahat.app'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
