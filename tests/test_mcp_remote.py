"""MCP servers at a URL: both transports, refusals, and logging in."""

import json
import shlex
import stat
import sys

import pytest

from codeact import Sandbox
from tests.support.commands import codeact, wait_until
from tests.support.mcp_web_server import WebServer
from tests.support.web import free_port

BROWSER = "import sys, urllib.request as web; web.build_opener(web.ProxyHandler({})).open(sys.argv[1])"


def box_with(**servers):
    return Sandbox(backend="none", settings={"mcp.servers": servers})


@pytest.fixture
def protected(workspace, monkeypatch):
    monkeypatch.setenv("BROWSER", f"{shlex.join([sys.executable, '-c', BROWSER])} %s")
    with WebServer(is_protected=True).running() as server:
        yield server


def test_http_and_sse(workspace, caplog):
    with WebServer().running() as server:
        servers = {
            "http": {"url": f"{server.url}/mcp"},
            "sse": {"url": f"{server.url}/sse", "type": "sse"},
            "guessed": {"url": f"{server.url}/sse"},
            "mistyped": {"url": f"{server.url}/nowhere"},
            "down": {"url": f"http://127.0.0.1:{free_port()}/mcp"},
        }
        with box_with(**servers) as box:
            assert [box.call(f"{name}_add", a=1).output for name in ("http", "sse", "guessed")] == ["2", "2", "2"]
            assert json.loads(box.call("http_rows").output) == [{"price": 1}, {"price": 2.5}]
            assert "mistyped did not start: it answered with HTTP 404 Not Found." in caplog.text
            assert "down did not start: All connection attempts failed." in caplog.text

            box.call("http_grow")
            wait_until(lambda: "Here." in (box.call("grown").output, box.call("http_grown").output))

            server.fails_with = 503
            assert "http failed: it answered with HTTP 503" in box.call("http_add", a=1).text
            assert "sse failed: it answered with HTTP 503" in box.call("sse_add", a=1).text
            server.fails_with = None
            assert [box.call(f"{name}_add", a=2).output for name in ("http", "sse")] == ["3", "3"]


def test_token_in_a_header_is_filled_in_and_never_shown(protected, monkeypatch, caplog):
    protected.access_tokens.add("the-right-token")
    monkeypatch.setenv("RIGHT", "the-right-token\n")
    monkeypatch.setenv("WRONG", "the-wrong-token")
    monkeypatch.setenv("BROKEN", "the-broken\ntoken")
    url = f"{protected.url}/mcp"
    servers = {
        name: {"url": url, "headers": {"Authorization": f"Bearer ${{{name.upper()}}}"}}
        for name in ("right", "wrong", "broken")
    }
    with box_with(**servers, bare={"url": url}, old={"url": f"{protected.url}/sse", "type": "sse"}) as box:
        assert box.call("add", a=1).output == "2"
        protected.access_tokens.clear()
        assert "right failed: it refused the credentials (HTTP 401)" in box.call("add", a=1).text
    assert "wrong did not start: it refused the credentials (HTTP 401). Check the token in its headers." in caplog.text
    assert "broken did not start: its header Authorization has a line break" in caplog.text
    assert "bare did not start: it needs a login (HTTP 401). Run `codeact login bare`" in caplog.text
    assert "old did not start: it needs a login (HTTP 401). Run `codeact login old`" in caplog.text
    assert "the-" not in caplog.text


def test_login_lasts_and_is_refreshed_until_logout(protected, home):
    server = {"url": f"{protected.url}/mcp"}
    setting = f"mcp.servers={json.dumps({'web': server})}"
    done = codeact("login", "web", "--set", setting)
    assert done.stdout == "Logged in to web, which has 3 tools.\n"
    assert [stat.S_IMODE(each.stat().st_mode) for each in (home / "mcp-logins").iterdir()] == [0o600]

    protected.access_tokens.clear()
    with box_with(web=server) as box:
        assert box.call("add", a=1).output == "2"
        assert protected.grants == ["authorization_code", "refresh_token"]
        assert codeact("logout", "web", "--set", setting).stdout == "Logged out of web.\n"
        assert "Run `codeact login web`" in box.call("add", a=1).text


def test_login_that_is_denied_says_so(protected):
    setting = f"mcp.servers={json.dumps({'web': {'url': f'{protected.url}/sse'}})}"
    protected.denies_login = True
    denied = codeact("login", "web", "--set", setting)
    assert (denied.returncode, "access_denied" in denied.stderr) == (1, True)
