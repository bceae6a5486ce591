import os
import signal
import subprocess
import sys
import uuid

import pytest

from codeact import Sandbox
from tests.support.commands import ROOT, processes_with, wait_until
from tests.support.needs import containers_of, need_root


def test_only_listed_variables_enter(backend, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_PROVIDER_KEY", "hunter2")
    with Sandbox(tmp_path, backend=backend, settings={"sandbox.env": {"Listed": "yes"}}) as box:
        for seen in (box.bash("env; cat /proc/$PPID/environ").output, box.python("import os; dict(os.environ)").output):
            assert "Listed" in seen
            assert "hunter2" not in seen


def test_nothing_else_of_the_users_is_there(box, isolating, tmp_path):
    (tmp_path / "private").touch()
    for path in (tmp_path / "private", ROOT / "pyproject.toml", "/var/run/docker.sock"):
        assert box.bash(f"test -e {path}").exit_code == 1
    assert box.bash("readlink /proc/self/ns/pid").output.strip() != os.readlink("/proc/self/ns/pid")


def test_network_none_has_only_loopback(isolating, tmp_path):
    with Sandbox(tmp_path, backend=isolating, settings={"sandbox.network": "none"}) as box:
        assert box.bash("readlink /proc/self/ns/net").output.strip() != os.readlink("/proc/self/ns/net")
        assert box.bash("tail -n +2 /proc/net/route").output == ""


@pytest.mark.parametrize("uid", [None, 501, 1000])
def test_files_belong_to_the_user_and_each_tool_can_change_them(isolating, tmp_path, uid):
    if uid:
        need_root()
        os.chown(tmp_path, uid, uid)
    with Sandbox(tmp_path, backend=isolating) as box:
        box.bash("echo s > shell")
        box.python("open('kernel', 'w').write('k\\n')")
        box.editor("create", "editor", file_text="e\n")
        box.bash("echo s | tee -a kernel editor")
        box.python("for name in 'shell', 'editor': print('k', file=open(name, 'a'), flush=True)")
        for name in ("shell", "kernel"):
            box.editor("insert", name, insert_line=0, new_str="e")
        assert box.bash("git init -q /tmp/r && git -C /tmp/r commit -q --allow-empty -m m").exit_code == 0
    found = {path.name: (path.stat().st_uid, sorted(path.read_text().split())) for path in tmp_path.iterdir()}
    assert found == dict.fromkeys(("shell", "kernel", "editor"), (uid or os.getuid(), ["e", "k", "s"]))


def test_worker_that_dies_is_replaced(backend, tmp_path):
    with Sandbox(tmp_path, backend=backend) as box:
        assert box.bash("echo kept > file; kill $PPID; sleep 0.1").exit_code == 0
        assert "sandbox was lost (it exited)" in box.bash("kill -9 $PPID; sleep 5").text
        assert box.bash("cat file").output == "kept\n"


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_host(backend, box, tmp_path, ending):
    marker = uuid.uuid4().hex
    program = f"""
import sys, codeact
with codeact.Sandbox(backend={backend!r}) as box:
    box.bash("(exec -a {marker[:16]}''{marker[16:]} sleep 900) &")
    sys.stdin.read()
"""
    with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, stdin=subprocess.PIPE) as host:
        wait_until(lambda: processes_with(marker))
        if ending:
            host.send_signal(ending)
    wait_until(lambda: not processes_with(marker))
    if backend == "docker":
        wait_until(lambda: not containers_of(tmp_path))
    assert box.bash("echo untouched").text == "untouched\n[Command finished with exit code 0]"


def test_not_even_a_daemon_outlives_a_sandbox(isolating, tmp_path):
    marker = uuid.uuid4().hex
    with Sandbox(tmp_path, backend=isolating) as box:
        box.bash(f"setsid -f bash -c 'exec -a {marker} sleep 900'")
        wait_until(lambda: processes_with(marker))
    wait_until(lambda: not processes_with(marker))


def test_mount_path_may_be_where_we_are_installed(isolating, tmp_path):
    (tmp_path / "file").write_text("found")
    with Sandbox(tmp_path, backend=isolating, settings={"core.workspace_mount_path_in_sandbox": str(ROOT)}) as box:
        assert box.bash("cat file").output == "found"
