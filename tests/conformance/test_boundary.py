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


def test_what_the_host_would_run_is_read_only(isolating, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEACT_HOME", str(tmp_path / "home"))
    helper = f"helper_{uuid.uuid4().hex}"
    script = f"""
        git init -q .; mkdir -p lib home; touch lib/{helper}.py home/config.toml named.toml
        echo 'import codeact, {helper}; TOOLS = ["Calculator"]' > lib/tools.py
    """
    subprocess.run(script, shell=True, cwd=tmp_path, check=True)
    attempts = [f"echo x >> {path}" for path in (".git/hooks/pre-commit", ".git/config", "named.toml", "lib/tools.py")]
    attempts += [
        f"echo x >> lib/{helper}.py",
        "touch lib/__pycache__/x",
        "mv .git g",
        "mv lib l",
        "cat home/config.toml",
    ]
    with Sandbox(tmp_path, backend=isolating, tools=[tmp_path / "lib/tools.py"], config=tmp_path / "named.toml") as box:
        assert [each for each in attempts if box.bash(each).exit_code == 0] == []
        assert box.bash("touch lib/new && git add lib/new && git commit -qm new").exit_code == 0
        subprocess.run(["git", "config", "user.name", "me"], cwd=tmp_path, check=True)
        assert box.bash("test -w .git/config").exit_code == 1


def test_our_own_install_is_read_only_inside_the_workspace(isolating):
    with Sandbox(ROOT, backend=isolating) as box:
        script = "for each in README.md codeact prompts sandbox/codeact_worker; do test -w $each && echo $each; done"
        assert box.bash(script).output == "README.md\n"


def test_link_in_the_workspace_mounts_nothing_of_the_hosts(isolating, tmp_path):
    subprocess.run(
        "mkdir -p w/.git private; touch private/key; ln -s $PWD/private w/.git/hooks",
        shell=True,
        cwd=tmp_path,
        check=True,
    )
    with Sandbox(tmp_path / "w", backend=isolating) as box:
        assert box.bash("ls .git/hooks/key").exit_code


def test_volumes_and_a_warning_for_a_home_folder(isolating, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "file").write_text("seen")
    with Sandbox(tmp_path, backend=isolating, settings={"sandbox.volumes": ["~:/data:ro", f"{tmp_path}:/out"]}) as box:
        assert box.bash("cat /data/file; ! touch /data/a 2>&- && touch /out/b").text.startswith(
            "seen\n[Command finished with exit code 0"
        )
    assert "holds your home folder" in caplog.text


def test_few_capabilities_and_an_init_process(box, isolating):
    capabilities = int(box.bash("awk '/CapEff/ {print $2}' /proc/self/status").output, 16)
    assert capabilities.bit_count() <= 7
    assert box.bash("cat /proc/1/comm").output.strip() in ("docker-init", "podman-init", "bwrap")


def test_limit_is_an_ordinary_result_that_names_it(isolating, tmp_path):
    if os.getuid() == 0:
        os.chown(tmp_path, 54321, 54321)  # Root is exempt from a resource limit on processes.
    forks = "import os, time\nfor _ in range(200): os.fork() or (time.sleep(2), os._exit(0))"
    with Sandbox(tmp_path, backend=isolating, settings={"sandbox.memory": "400m", "sandbox.pids": 64}) as box:
        assert "sandbox.memory = 400m" in box.bash("python -c 'b\"x\" * 10**9'").text
        assert "sandbox.pids = 64" in box.bash(f"python -c '{forks}'").text
        assert box.bash("echo alive").output == "alive\n"


def test_key_is_nowhere_in_proc(isolating, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-never-inside")
    with Sandbox(tmp_path, backend=isolating) as box:
        box.python("1")
        assert box.bash("cat /proc/*/environ /proc/*/cmdline 2>&- | grep -ac 'sk-never-[i]nside'").output == "0\n"
