"""Both servers, through clients that others wrote. `.ci/clients-up` installs those."""

import json
import os
import shlex
import subprocess

import pytest

from evaluation.speed.server import bash, call, reply
from tests.support.commands import COMMAND
from tests.support.needs import need


@pytest.fixture
def client(tmp_path):
    folder = os.environ.get("CODEACT_TEST_CLIENTS")
    need(folder, "CODEACT_TEST_CLIENTS names no folder with node, acpx and mcp-inspector")
    env = {"PATH": f"{folder}:{os.environ['PATH']}", "HOME": str(tmp_path)}

    def run(*arguments):
        done = subprocess.run(arguments, env=os.environ | env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_inspector_finds_the_schemas_portable_and_calls_a_tool(client, workspace, home, tmp_path):
    env = {"CODEACT_HOME": str(home), "SANDBOX_BACKEND": "none", "SECURITY_CONFIRMATION_MODE": "false"}
    server = {"command": COMMAND[0], "args": [*COMMAND[1:], "mcp", "--workspace", str(workspace)], "env": env}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"codeact": server}}))
    inspector = ["mcp-inspector", "--cli", "--config", tmp_path / "mcp.json", "--server", "codeact", "--method"]
    tools = json.loads(client(*inspector, "tools/list", "--strict"))["tools"]
    assert "execute_ipython_cell" in [tool["name"] for tool in tools]
    result = client(*inspector, "tools/call", "--tool-name", "execute_bash", "--tool-arg", "command=expr 6 + 7 | tee n")
    assert json.loads(result)["content"][0]["text"].startswith("13\n")
    assert (workspace / "n").read_text() == "13\n"


def test_acpx_approves_calls_and_shows_their_paths(client, model, workspace):
    create = call("str_replace_editor", command="create", path="made.txt", file_text="hello\n")
    model.script(reply(create, bash("tr a-z A-Z < made.txt"), reasoning_content="A plan."), "All done.")
    agent = shlex.join([*COMMAND, "acp", "--set", "security.confirmation_mode=true"])
    shown = client("acpx", "--agent", agent, "--approve-all", "exec", "Make a file")
    assert shown.count("session/request_permission") == 2
    for expected in ("A plan.", str(workspace / "made.txt"), "HELLO", "All done.", "end_turn"):
        assert expected in shown
