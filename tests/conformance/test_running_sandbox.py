"""Changing a sandbox that is running: publishing a port, and adding a folder."""

import json
import re
import socket
import threading
import urllib.request

import pytest

from codeact import Agent, ConfigError, Sandbox, SandboxError
from codeact.testing import ScriptedModel, call
from evaluation.speed.server import bash
from tests.support.commands import wait_until
from tests.support.terminal import CTRL_D, Terminal

SERVE = "python -m http.server 8000 &>/dev/null & until (: </dev/tcp/127.0.0.1/8000) 2>&-; do sleep 0.1; done"


def fetch(port):
    return urllib.request.urlopen(f"http://127.0.0.1:{port}/page").read()


def is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def test_terminal_points_a_server_out_and_publishes_it(isolating, model, workspace):
    (workspace / "page").write_text("From inside")
    model.script(bash(SERVE), "Serving.")
    with Terminal("Go", "--sandbox", isolating, "--no-persist") as terminal:
        terminal.see("Something listens on the sandbox's port 8000. /publish 8000")
        terminal.send("/publish 8000", until="is open at http://127.0.0.1:")
        assert fetch(re.search(r"open at http://127.0.0.1:(\d+)", terminal.text)[1]) == b"From inside"
        terminal.type(CTRL_D)
        terminal.see("http.server 8000\nLeave, and stop it?")
        terminal.type(CTRL_D)
        assert terminal.process.wait(60) == 0
        assert terminal.text.count("Something listens") == 1


def test_taken_port_is_replaced_unless_it_was_named(isolating, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, Sandbox(tmp_path, backend=isolating) as box:
        port = taken.getsockname()[1]
        box.python("import socket")
        assert (box.jobs(), box.ports()) == ([], {})
        box.python(f"server = socket.create_server(('', {port}))")
        with pytest.raises(SandboxError, match="already in use"):
            box.publish(port, port)
        host_port = box.publish(port)
        assert host_port != port
        assert (box.publish(port), box.ports()) == (host_port, {port: host_port})


def test_added_folder_keeps_the_conversation_its_variables_installs_and_ports(isolating, workspace, tmp_path):
    shared = tmp_path / "shared things"
    shared.mkdir()
    (shared / "f").write_text("Shared.\n")
    (workspace / "page").write_text("From inside")
    (workspace / "link").symlink_to(shared)
    install = "import site; open(site.getsitepackages()[0] + '/mine.py', 'w').write('n = 1'); kept = 41"
    model = ScriptedModel(
        call("execute_ipython_cell", code=install),
        "Set.",
        call("execute_ipython_cell", code=f"import mine; print(kept + mine.n, open('{shared}/f').read())"),
        "Read.",
    )
    results = []
    with Agent(model=model, sandbox=isolating, on_event=lambda event: results.append(event.type)) as agent:
        box = agent.sandbox
        agent.run("Set it")
        host_port = box.publish(8000)
        with pytest.raises(ConfigError, match="is not a folder"):
            agent.add_dir(tmp_path / "nowhere")
        with pytest.raises(SandboxError, match="a link out of the workspace"):
            agent.add_dir("link")
        assert box.bash(f"cat '{shared}/f'").exit_code == 1
        adding = threading.Thread(target=agent.add_dir, args=[shared], kwargs={"read_only": True})
        adding.start()
        wait_until(lambda: not adding.is_alive() or not is_open(host_port))
        agent.interrupt()  # The old sandbox is ending, so it is too late to stop.
        adding.join()
        agent.run("Read it")
        assert "42 Shared." in json.dumps(model.requests[-1])
        assert f"added the folder {shared}, which is read-only" in json.dumps(model.requests[-1])
        assert "Read-only" in box.bash(f"touch '{shared}/g'").output
        box.bash(SERVE)
        assert fetch(host_port) == b"From inside"
        assert agent.turns == ["Set it", "Read it"]
    assert results.count("result") == 2
