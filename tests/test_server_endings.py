"""What both servers do with a client that misbehaves or goes away."""

import json
import signal

import pytest

from codeact import Agent
from evaluation.speed.server import bash, call
from tests.support.commands import codeact, wait_until
from tests.support.needs import containers_of, need_backend
from tests.support.servers import RawClient

MALFORMED = [
    b"not json",
    b"",
    b"\xff\xfe\x00",
    b"[]",
    b"42",
    b'{"jsonrpc": "2.0"}',
    b'{"jsonrpc": "2.0", "id": [], "result": {}}',
    b'{"jsonrpc": "2.0", "id": 900, "result": {}}',
    b'{"jsonrpc": "2.0", "id": 901, "method": {}}',
    b'{"jsonrpc": "2.0", "id": 902, "method": "tools/call", "params": 3}',
    b'{"jsonrpc": "2.0", "id": 903, "method": "session/prompt", "params": {"prompt": 3}}',
    b'{"jsonrpc": "2.0", "method": "session/cancel", "params": []}',
    b"[" * 100_000,
    b'"' + b"x" * (65 << 20) + b'"',
]


class Mcp(RawClient):
    def __init__(self, model, workspace, *flags):
        super().__init__("mcp", *flags)
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "t", "version": "1"})
        self.notify("notifications/initialized")

    def begin_command(self, command):
        return self.begin("tools/call", name="execute_bash", arguments={"command": command, "timeout": 600})


class Acp(RawClient):
    def __init__(self, model, workspace, *flags):
        super().__init__("acp", *flags)
        self.model = model
        self.ask("initialize", protocolVersion=1)
        self.session = self.ask("session/new", cwd=str(workspace), mcpServers=[])["result"]["sessionId"]

    def begin_command(self, command):
        self.model.script(bash(command, timeout=600), "Done.")
        return self.begin("session/prompt", sessionId=self.session, prompt=[{"type": "text", "text": "Run it"}])


ENDINGS = {
    "vanishes": lambda process: (process.stdin.close(), process.stdout.close()),
    "is terminated": lambda process: process.send_signal(signal.SIGTERM),
    "is killed": lambda process: process.kill(),
}


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("client_class", [Mcp, Acp])
def test_ending_in_mid_call_leaves_no_container_and_a_conversation_that_resumes(
    model, workspace, capfd, client_class, ending
):
    need_backend("docker")
    with client_class(model, workspace, "--sandbox", "docker") as client:
        client.begin_command("touch started; sleep 600")
        wait_until((workspace / "started").exists, 200)
        assert containers_of(workspace)
        ENDINGS[ending](client.process)
        assert client.process.wait(60) == (-signal.SIGKILL if ending == "is killed" else 0)
    wait_until(lambda: not containers_of(workspace))
    assert "Traceback" not in capfd.readouterr().err
    model.script("Resumed.")
    with Agent(resume="last") as agent:
        assert agent.run("Go on").answer == "Resumed."
        assert agent.undo(to=1, force=True).deleted == ["started"]
    assert "sleep 600" in json.dumps(model.requests[-1])


@pytest.mark.parametrize("client_class", [Mcp, Acp])
def test_malformed_messages_end_nothing_and_stdout_has_only_the_protocol(
    model, workspace, tmp_path, capfd, client_class
):
    (tmp_path / "noisy.py").write_text(
        "import os\nfrom codeact import tool\nprint('noise')\nos.system('echo noise; cat')\n"
        "@tool\ndef unused() -> None:\n    '''Do nothing.'''\n"
    )
    with client_class(model, workspace, "--tools", tmp_path / "noisy.py") as client:
        for line in MALFORMED:
            client.write(line)
        assert "result" in client.response_to(client.begin_command("touch ran"))
        errors = [message["error"]["message"] for message in client.received if "error" in message]
        assert len([each for each in errors if "not valid JSON" in each]) == 3
        assert any("limit of 64 MiB" in each for each in errors)
        client.process.stdin.close()
        assert client.process.wait(60) == 0
    assert (workspace / "ran").exists()
    stderr = capfd.readouterr().err
    assert stderr.count("noise\n") == 2
    assert "Traceback" not in stderr


def test_editor_hears_of_commands_only_after_the_session_and_gets_strict_json(model, workspace):
    with Acp(model, workspace) as client:
        assert not [message for message in client.received if "method" in message]
        assert client.read()["params"]["update"]["sessionUpdate"] == "available_commands_update"
        model.script(call("execute_bash", '{"command": "echo \\ud83d", "timeout": NaN}'), "Done.")
        prompt = [{"type": "text", "text": "Half an emoji: \ud83d"}]
        assert client.ask("session/prompt", sessionId=client.session, prompt=prompt)["result"]
        json.dumps(client.received, ensure_ascii=False).encode()


@pytest.mark.parametrize("command", ["mcp", "acp"])
def test_bad_flag_is_refused_on_stderr(workspace, command):
    done = codeact(command, "--max-steps", "many")
    assert (done.returncode, done.stdout) == (2, "")
    assert "--max-steps" in done.stderr
