import contextlib
import hashlib
import json
import os
import socket
import threading
from pathlib import Path

import docker
import pytest

from codeact import Agent, Sandbox, SandboxError
from codeact.runtime.container import _relay
from codeact.runtime.engine import endpoint
from evaluation.speed.server import bash
from tests.support.needs import containers_of, need_backend


class Relay:
    """The engine behind a TCP port, as a remote one is. Cutting it is what a restart looks like."""

    def __init__(self):
        self._engine, self._open, self.refusals = endpoint().removeprefix("unix://"), [], 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._serve, daemon=True).start()

    def cut(self):
        self.refusals = 3
        for each in self._open:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _serve(self):
        while client := self._listener.accept()[0]:
            if (refusals := self.refusals) > 0:
                self.refusals = refusals - 1
                client.close()
                continue
            (engine := socket.socket(socket.AF_UNIX)).connect(self._engine)
            self._open += [client, engine]
            for pair in ((client, engine), (engine, client)):
                threading.Thread(target=_relay, args=pair, daemon=True).start()


@pytest.fixture(autouse=True)
def _docker(workspace, monkeypatch):
    need_backend("docker")
    monkeypatch.setenv("SANDBOX_BACKEND", "docker")


@pytest.fixture
def remote(monkeypatch):
    relay = Relay()
    monkeypatch.setenv("DOCKER_HOST", relay.url)
    return relay


def test_remote_engine_gets_a_copy_and_gives_the_changes_back(remote, workspace):
    big = os.urandom(9_000_000)
    (workspace / ".git").mkdir()
    for name, data in {"big": big, "old": b"", "both": b"first"}.items():
        (workspace / name).write_bytes(data)

    def edit_meanwhile() -> None:
        (workspace / "both").write_text("mine")

    def shout(path: Path) -> Path:
        path.with_suffix(".loud").write_text(path.read_text().upper())
        return path.with_suffix(".loud")

    with Sandbox(tools=[edit_meanwhile, shout]) as box:
        assert box.python("open('quiet', 'w').write('hi'); shout('quiet').read_text()").text == "'HI'"
        box.bash("rm old; mkdir d; cp big d/copy; chmod 750 d/copy; ln -s /tmp link; touch .git/hooks/post-merge")
        assert containers_of(workspace)[0]["Mounts"] == []
        (workspace / "later").write_text("from the host")
        assert box.bash("cat later").output == "from the host"
        box.python("open('both', 'w').write('theirs'); edit_meanwhile()")
    assert ((workspace / "d/copy").read_bytes() == big, (workspace / "d/copy").stat().st_mode & 0o777) == (True, 0o750)
    assert [(workspace / name).read_text() for name in ("both", "both.from-sandbox")] == ["mine", "theirs"]
    assert (os.readlink(workspace / "link"), (workspace / "old").exists()) == ("/tmp", False)
    assert not os.listdir(workspace / ".git/hooks")


def test_edit_that_keeps_a_files_size_and_time_is_copied(workspace):
    (workspace / "a").write_text("old")
    with Sandbox(settings={"sandbox.copy_workspace": True}) as box:
        box.bash("cp -p a /tmp/was; printf new > a; touch -r /tmp/was a")
        assert (workspace / "a").read_text() == "new"
        status = (workspace / "a").stat()
        (workspace / "a").write_text("own")
        os.utime(workspace / "a", ns=(status.st_atime_ns, status.st_mtime_ns))
        assert box.bash("cat a").output == "own"


def test_conversation_goes_on_after_the_engine_was_away(model, remote):
    model.script(bash("echo kept > file"), lambda _: remote.cut() or bash("sleep 0.5"), bash("cat file"), "Done.")
    with Agent(sandbox="docker") as agent:
        assert agent.run("Go").answer == "Done."
    assert "new one" in model.results()[1]
    assert model.results()[2].startswith("kept")


def test_killed_container_is_reported_and_replaced(workspace):
    with Sandbox() as box:
        docker.from_env().api.remove_container(containers_of(workspace)[0]["Id"], force=True)
        assert "new one" in box.bash("true").text
        assert box.bash("echo alive").output == "alive\n"


def test_settings_reach_the_engine(workspace):
    with Sandbox(settings={"sandbox.cpus": 0.5}):
        config = docker.from_env().api.inspect_container(containers_of(workspace)[0]["Id"])["HostConfig"]
    assert (config["NanoCpus"], config["Memory"], config["PidsLimit"]) == (5 * 10**8, 8 * 2**30, 4096)
    with pytest.raises(SandboxError, match="absent"):
        Sandbox(settings={"sandbox.runtime": "absent"}).bash("true")


def test_context_is_followed(tmp_path, monkeypatch):
    folder = tmp_path / "contexts" / "meta" / hashlib.sha256(b"mine").hexdigest()
    folder.mkdir(parents=True)
    meta = {"Name": "mine", "Metadata": {}, "Endpoints": {"docker": {"Host": Relay().url, "SkipTLSVerify": False}}}
    (folder / "meta.json").write_text(json.dumps(meta))
    (tmp_path / "config.json").write_text('{"currentContext": "mine"}')
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    with Sandbox(tmp_path / "contexts") as box:
        assert box.bash("ls").output.strip() == "meta"
        assert containers_of(tmp_path / "contexts")[0]["Mounts"] == []
