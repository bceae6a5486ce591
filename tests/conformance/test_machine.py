"""The sandbox fits the user's machine: its paths, its time zone and its certificates."""

import hashlib
import http.server
import json
import os
import shutil
import socket
import ssl
import threading

import httpx
import pytest

from codeact import Agent, ConfigError, Sandbox, SandboxError
from codeact.llm.litellm_setup import load_litellm
from codeact.testing import ScriptedModel, call
from tests.support.checkouts import clone, inside, on_host
from tests.support.needs import need, need_backend


def test_hosts_path_of_the_workspace_resolves(box, folder):
    (folder / "bug.py").write_text("x = 1\n")
    assert box.bash(f"cat {folder}/bug.py").output == "x = 1\n"
    box.editor("str_replace", folder / "bug.py", old_str="1", new_str="2")
    assert box.python(f"open('{folder}/bug.py').read()").output == "'x = 2\\n'\n"


def test_added_folders_lie_at_their_own_paths_and_are_guarded(isolating, tmp_path):
    library = clone(tmp_path)
    on_host("mkdir -p all/app/data data; cd all/app; git init -q; git init -q lib; ln -s ../data ../link", tmp_path)
    app = tmp_path / "all/app"
    added = [library, f"{tmp_path}/all/link:ro", f"{app}/data:ro", app / "lib", tmp_path / "all"]
    with Sandbox(app, backend=isolating, settings={"sandbox.add_dirs": list(map(str, added))}) as box:
        inside(box, f"cd {library}; echo two > file; git commit -qam two; touch {tmp_path}/all/new; ls {tmp_path}/data")
        closed = [library / ".git/hooks/new", app / ".git/hooks/new", app / "data/new", "data/new", "all/link/new"]
        closed[-1:] = [tmp_path / closed[-1], "lib/.git/hooks/new"]
        assert [each for each in closed if box.bash(f"touch {each}").exit_code == 0] == []
        assert box.bash(f"test -e {tmp_path}/origin").exit_code == 1
    assert on_host("git log -1 --format=%s", library) == "two"
    assert (tmp_path / "all/new").exists()


@pytest.mark.parametrize("added", [["../shared", "../../data"], ["../lib"], [".."], ["../data", "../../data"]])
def test_added_folders_resolve_as_the_user_named_them(isolating, tmp_path, added):
    on_host("mkdir -p data all/{app,data,lib,shared}", tmp_path)
    app = tmp_path / "all/app"
    folders = [str((app / each).resolve()) for each in added]
    with Sandbox(app, backend=isolating, settings={"sandbox.add_dirs": folders}) as box:
        for each in added:
            inside(box, f"echo {each} > {each}/from-shell")
            box.editor("create", f"{each}/from-editor", file_text=each)
        inside(box, "touch /workspace/own")
    assert (app / "own").exists()
    for each in added:
        assert on_host(f"cat {each}/from-shell {each}/from-editor", app) == f"{each}\n{each}"


def test_bad_added_folder_is_refused(isolating, tmp_path):
    with pytest.raises(ConfigError, match="absent is not a folder"):
        Sandbox(tmp_path, backend=isolating, settings={"sandbox.add_dirs": "absent"})
    (tmp_path / "link").symlink_to(tmp_path.parent)
    for folder, message in (("/usr", "hide the sandbox's own"), (tmp_path / "link", "a link out of the workspace")):
        with pytest.raises(SandboxError, match=message):
            Sandbox(tmp_path, backend=isolating, settings={"sandbox.add_dirs": str(folder)}).bash("true")


def test_nothing_of_ours_appears_in_a_workspace_under_the_mount_path(isolating, tmp_path):
    main = clone(tmp_path)
    on_host("git worktree add -q ../linked", main)
    settings = {"core.workspace_mount_path_in_sandbox": str(tmp_path)}
    for folder in (tmp_path / "origin", main, tmp_path / "linked"):
        with Sandbox(folder, backend=isolating, settings=settings) as box:
            assert inside(box, "git worktree prune; ls -1A") == ".git\nfile"
    assert on_host("git status --short", tmp_path / "linked") == ""


@pytest.mark.parametrize(("zone", "hour"), [("Asia/Tokyo", "09"), ("EST5", "19")])
def test_time_zone(isolating, tmp_path, monkeypatch, zone, hour):
    monkeypatch.setenv("TZ", zone)
    with Sandbox(tmp_path, backend=isolating) as box:
        assert inside(box, "date -d @0 +%H; python -c 'import time; print(time.ctime(0)[11:13])'") == f"{hour}\n{hour}"


class Greeting(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Length", "7")
        self.end_headers()
        self.wfile.write(b"trusted")


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"])
def test_certificates_hold_and_their_key_stays_outside(isolating, workspace, tmp_path, monkeypatch, variable):
    request = "-x509 -nodes -newkey rsa:2048 -subj /CN=own -addext subjectAltName=DNS:localhost"
    on_host(f"openssl req {request} -keyout key -out certificate; cat key certificate > both", tmp_path)
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Greeting)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "both")
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    address = f"localhost:{server.server_port}"
    with server, Sandbox(backend=isolating, settings={"sandbox.allow_hosts": address}) as without:
        assert without.bash(f"curl -sS https://{address}").exit_code == 60
        trusting = Sandbox(backend=isolating, settings={"sandbox.allow_hosts": address})
        monkeypatch.setenv(variable, str(tmp_path / "both"))
        with trusting as box:
            fetch = f"import urllib.request as web; print(web.urlopen('https://{address}').read().decode())"
            assert inside(box, f'curl -sS https://{address}; python -c "{fetch}"') == "trustedtrusted"
            assert "trusted" in box.call("browser", code=f"goto('https://{address}')").output
            assert inside(box, "grep -l 'PRIVATE KEY' $SSL_CERT_FILE $NODE_EXTRA_CA_CERTS || true") == ""
        server.shutdown()


def test_model_starts_informed_after_the_cached_prefix(isolating, tmp_path, home):
    main = clone(tmp_path)
    model = ScriptedModel(call("execute_bash", command="true"), "Done.", "Done.", "Done.")
    with Agent(model=model, workspace=main, sandbox=isolating) as agent:
        agent.run("Go")
        agent.run("Again")
    on_host("git switch -qc fix/ünï; mkdir node_modules", main)
    for number in range(300):
        (main / hashlib.sha256(bytes(number)).hexdigest()[:20]).touch()
    with Agent(model=model, workspace=main, sandbox=isolating) as agent:
        agent.run("Go")
    first, _, again, crowded = (request["messages"] for request in model.requests)
    assert first[0] == crowded[0]
    assert all(text in first[1]["content"] for text in ("Files: file\n", "main, clean", "python 3.", "localhost"))
    assert str(again).count("<environment>") == 1
    task, briefing = crowded[1]["content"].split("\n\n")
    assert task == "Go"
    assert all(text in briefing for text in ("fix/ünï, uncommitted changes", "freely: node_modules", "(+29"))
    assert load_litellm().token_counter(text=briefing) <= 150


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_setup_script_runs_as_a_script_and_only_its_exports_last(isolating, workspace, ending):
    script = """#!/usr/bin/env bash
set -euo pipefail
IFS=$'\\n\\t'
trap 'echo done > trapped' EXIT
cd "$(dirname "$0")/.."
[[ "${BASH_SOURCE[0]}" == "$0" ]] && export ROOT=$PWD TWO=$'a "b"\\n$c'
private=1
cd .codeact
exit 0
"""
    (workspace / ".codeact").mkdir()
    (workspace / ".codeact/setup.sh").write_bytes(script.replace("\n", ending).encode())
    check = 'false | true; echo "$? $ROOT $PWD $TWO ${private-unset} ${#IFS} $(cat .codeact/trapped)"'
    with Agent(model=ScriptedModel(call("execute_bash", command=check), "Done."), sandbox=isolating) as agent:
        *_, result = (each for each in agent.stream("Go") if each.type == "tool_result")
    assert result.output == '0 /workspace /workspace a "b"\n$c unset 3 done\n'


def test_devcontainer_gives_variables_commands_and_ports(workspace, home, caplog):
    need_backend("docker")
    with socket.create_server(("127.0.0.1", 0)) as free, socket.create_server(("127.0.0.1", 0)) as taken:
        ports = [free.getsockname()[1], taken.getsockname()[1]]
        free.close()
        config = {
            "image": os.environ.get("SANDBOX_BASE_CONTAINER_IMAGE", "python:3.12-slim"),
            "containerEnv": {"ROLE": "dev🚀"},
            "postCreateCommand": "echo created $ROLE >> log",
            "postStartCommand": "echo started >> log; echo no luck; exit 3",
            "forwardPorts": ports,
            "initializeCommand": "touch on-host",
        }
        (workspace / ".devcontainer.json").write_text(json.dumps(config))
        options = {"image": "./.devcontainer.json", "settings": {"sandbox.persist": True}}
        with Sandbox(backend="docker", **options) as box:
            box.bash(f"python -m http.server {ports[0]} >/dev/null 2>&1 &")
            box.bash(f"until curl -s localhost:{ports[0]}; do sleep 0.05; done")
            assert httpx.get(f"http://127.0.0.1:{ports[0]}/log", trust_env=False).text == "created dev🚀\nstarted\n"
    assert all(text in caplog.text for text in ("initializeCommand", f"Port {ports[1]} cannot be", "no luck"))
    with Agent(model=(model := ScriptedModel("Done.")), sandbox="docker", **options) as agent:
        agent.run("Go")
    assert "no luck\\n[exit code 3]" in json.dumps(model.requests[0])
    assert (workspace / "log").read_text() == "created dev🚀\nstarted\nstarted\n"
    assert not (workspace / "on-host").exists()


def test_node_says_nothing_of_our_proxy(isolating, tmp_path, monkeypatch):
    """Only some versions warn, so the warning is also raised the way they raise it."""
    if isolating == "docker":
        monkeypatch.delenv("SANDBOX_BASE_CONTAINER_IMAGE", raising=False)
    else:
        need(shutil.which("node"), "Node is not installed")
    code = "process.emitWarning('proxy', {code: 'UNDICI-EHPA'}); process.emitWarning('their own')"
    with Sandbox(tmp_path, backend=isolating) as box:
        output = inside(box, f'node -e "{code}"')
    assert "their own" in output
    assert "proxy" not in output
