import subprocess
import sys

import pytest

from codeact import ConfigError, Sandbox
from tests.support.commands import ROOT, wait_until
from tests.support.web import free_port, is_listening

SERVER = str(ROOT / "tests" / "support" / "mcp_server.py")


def box_with(**server):
    return Sandbox(backend="none", settings={"mcp.servers": {"sums": server}})


def test_stdio_server_is_imported_validated_and_restarted(workspace, monkeypatch):
    monkeypatch.setenv("UNLISTED", "secret")
    with box_with(command=sys.executable, args=[SERVER], env={"LISTED": "yes"}) as box:
        assert box.python("add(2), read_variable('LISTED')['value'], read_variable('UNLISTED')").output == (
            "(3, 'yes', {'value': 'unset'})\n"
        )
        assert "a: 'x' is not of type 'integer'" in box.python("add('x')").output
        assert "The next call restarts it" in box.call("crash").text
        assert box.call("add", a=1, b=5).output == "6"


def test_http_server(workspace):
    port = free_port()
    with subprocess.Popen([sys.executable, SERVER, str(port)]) as server:
        try:
            wait_until(lambda: is_listening(port))
            with box_with(url=f"http://127.0.0.1:{port}/mcp") as box:
                assert box.call("add", a=1).output == "2"
        finally:
            server.kill()


def test_server_that_does_not_start_is_named_with_its_stderr_tail(workspace):
    with pytest.raises(ConfigError, match="sums did not start: No token"):
        box_with(command=sys.executable, args=["-c", "exit('No token')"]).call("add", a=1)
