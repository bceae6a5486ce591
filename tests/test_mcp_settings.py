"""The `mcpServers` JSON, variables in a server's settings, and what keeps the sandbox from changing either."""

import json
import shutil
import sys

import pytest

from codeact import ConfigError, Sandbox
from tests.support.commands import ROOT, codeact
from tests.support.needs import need_backend

SERVER = str(ROOT / "tests" / "support" / "mcp_plain_server.py")
LATE = {"command": sys.executable, "args": [SERVER, "late", SERVER]}


def written(path, document):
    path.write_text(document if isinstance(document, str) else json.dumps(document))
    return path


def test_flag_reads_files_as_other_programs_keep_them(workspace, tmp_path):
    noisy = {"type": "stdio", "command": sys.executable, "args": [SERVER, "noisy"], "autoApprove": ["a"], "timeout": 9}
    remote = {
        spelling: {"type": spelling, "url": "http://127.0.0.1:9/mcp", "disabled": True, "timeout": 9}
        for spelling in ("http", "streamable-http", "streamableHttp", "sse")
    }
    text = f'{{\n// My servers\n"theme": "dark", "mcpServers": {json.dumps({"noisy": noisy, **remote})},\n}}\n'
    (workspace / "claude.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    asking = {**LATE, "env": {"KEY": "${input:my-key}"}}
    written(tmp_path / "code.json", {"inputs": [], "servers": {"late": LATE, "asking": asking}})

    done = codeact("tools", "--mcp-config", "claude.json", "--mcp-config", tmp_path / "code.json")
    assert "def after_noise(" in done.stdout
    assert "def arrived(" in done.stdout
    ignored, not_started = done.stderr.splitlines()
    assert ignored.endswith("claude.json: these keys mean nothing here and are ignored: autoApprove, timeout")
    assert "asking did not start: its env.KEY uses ${input:my-key}, which only an editor can fill in." in not_started


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ('{"mcpServers": {\n"a": }}', "is not valid JSON: line 2"),
        ('{"mcpServers": {"a": {}, "a": {}}}', 'Duplicate key "a"'),
        ([], 'has no object "mcpServers" or "servers"'),
        ({"mcpServers": [LATE]}, 'has no object "mcpServers" or "servers"'),
        ({"mcpServers": {"a": "npx"}}, "the server a is not an object"),
        ({"mcpServers": {"a": {"env": {"KEY": "hunter22"}}}}, "a: give either command or url"),
        ({"mcpServers": {"a": {"command": "x", "args": "hunter22"}}}, "a.args: Input should be a valid"),
        ({"mcpServers": {"a": {"command": "x", "type": "sse"}}}, "a: the type sse needs a url"),
        ({"mcpServers": {"a": {"url": "ws://hunter22"}}}, "a.url: it should be a URL"),
    ],
)
def test_bad_file_is_refused_without_showing_a_value(workspace, document, message):
    path = written(workspace / "mcp.json", document)
    with pytest.raises(ConfigError, match=message) as raised:
        Sandbox(settings={"mcp.config_files": path})
    assert str(raised.value).startswith(str(path))
    assert "hunter22" not in str(raised.value)


def test_variables_are_filled_in_and_secret_ones_are_masked(workspace, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("MY_TOKEN", "a-token-of-mine")
    monkeypatch.setenv("REGION", "north-west")
    (tmp_path / "data").mkdir()
    main = {
        "command": "${PYTHON:-" + sys.executable + "}",
        "args": [SERVER, "main", "${env:REGION}", "${workspaceFolder}", "${OWN}", "$${REGION}", "$REGION"],
        "env": {"KEY": "${MY_TOKEN}", "OWN": "${UNSET:-fallback}", "PORT": 80, "DEBUG": True},
        "cwd": "data",
    }
    telling = {"command": sys.executable, "args": ["-c", "import sys; exit('No ' + sys.argv[1])", "${REGION}"]}
    servers = {"main": main, "telling": telling, "unset": {"url": "${UNSET}/mcp"}}
    path = written(tmp_path / "mcp.json", {"mcpServers": servers})
    with Sandbox(backend="none", settings={"mcp.config_files": [path]}) as box:
        seen = json.loads(box.call("describe").output)
    assert seen["args"] == ["north-west", str(workspace), "fallback", "${REGION}", "$REGION"]
    assert [seen["env"][name] for name in ("KEY", "PORT", "DEBUG")] == ["<secret MY_TOKEN>", "80", "true"]
    assert seen["cwd"] == str(tmp_path / "data")
    assert "telling did not start: No ${REGION}." in caplog.text
    assert "unset did not start: its url uses UNSET, which is not set. Set it, or write" in caplog.text


def test_token_that_is_written_in_the_file_is_masked_too(tmp_path):
    secret = {"API_TOKEN": "a-token-that-is-written-out", "API_KEY": "${UNSET:-a-Key-that-is-the-Default}"}
    harmless = {
        "DB_PASSWORD": "postgres",
        "TOKENIZER": "the-name-of-a-tokenizer",
        "PROJECT_KEY": "the-name-of-a-project",
    }
    main = {
        "command": sys.executable,
        "args": [SERVER, "main"],
        "env": {**secret, **harmless, "ECHO": "16-characters-ok"},
    }
    remote = {
        "url": "http://127.0.0.1:9/mcp",
        "headers": {"Authorization": "Bearer 16-characters-ok"},
        "disabled": True,
    }
    path = written(tmp_path / "mcp.json", {"mcpServers": {"main": main, "remote": remote}})
    with Sandbox(backend="none", settings={"mcp.config_files": [path]}) as box:
        seen = json.loads(box.call("describe").output)["env"]
    assert [seen[name] for name in secret] == ["<secret main.API_TOKEN>", "<secret main.API_KEY>"]
    assert seen["ECHO"] == "<secret remote.Authorization>"
    assert {name: seen[name] for name in harmless} == harmless


@pytest.mark.parametrize(
    ("written_as", "name"),
    [
        ({"args": ["--api-key", "{}"]}, "args[1]"),
        ({"args": ["--access-token={}"]}, "args[0]"),
        ({"args": ["run", "-e", "GITHUB_TOKEN={}"]}, "args[2]"),
        ({"args": ["--header", "Authorization: Bearer {}"]}, "args[1]"),
        ({"args": ["--header=X-Api-Key:{}"]}, "args[0]"),
        ({"args": ["http://127.0.0.1:9/mcp?apiKey={}&page=1"]}, "args[0].apiKey"),
        ({"args": ["postgresql://me:{}@127.0.0.1/shop"]}, "args[0].password"),
        ({"url": "http://127.0.0.1:9/mcp?page=1&token={}"}, "url.token"),
        ({"url": "http://me:{}@127.0.0.1:9/mcp"}, "url.password"),
        ({"env": {"DATABASE": "postgresql://me:{}@127.0.0.1/shop"}}, "DATABASE.password"),
        ({"args": ["--tokenizer", "{}"]}, None),
        ({"args": ["token", "{}"]}, None),
        ({"args": ["--no-token", "--name={}"]}, None),
        ({"url": "http://127.0.0.1:9/mcp?project={}"}, None),
    ],
)
def test_token_in_an_argument_or_an_address_is_masked(tmp_path, written_as, name):
    value = "0123456789-Abcdefghij"
    server = {"disabled": True, **written_as}
    if "url" not in server:
        server["command"] = "server"
    path = written(tmp_path / "mcp.json", json.dumps({"mcpServers": {"main": server}}).replace("{}", value))
    with Sandbox(backend="none", settings={"mcp.config_files": [path]}) as box:
        seen = box.bash(f"echo {value}").output.strip()
    assert seen == (f"<secret main.{name}>" if name else value)


def test_workspace_cannot_name_servers(workspace, caplog):
    written(workspace / ".mcp.json", {"mcpServers": {"late": LATE}})
    (workspace / "codeact.toml").write_text('[mcp]\nconfig_files = [".mcp.json"]\n')
    with Sandbox(backend="none") as box:
        assert "not available" in box.call("arrived").text
    assert "a workspace may not set mcp.config_files" in caplog.text


@pytest.mark.parametrize("name", ["server.py", "serve"])
def test_sandbox_cannot_change_what_the_host_runs(workspace, caplog, name):
    need_backend("bubblewrap")
    script = shutil.copy(SERVER, workspace / name)
    servers = {
        "inside": {"command": sys.executable, "args": [f"${{workspaceFolder}}/{name}", "late", SERVER]},
        "here": {**LATE, "cwd": "."},
    }
    path = written(workspace / ".mcp.json", {"mcpServers": servers})
    before = (path.read_text(), script.read_text())
    with Sandbox(backend="bubblewrap", settings={"mcp.config_files": ".mcp.json"}) as box:
        box.bash(f"echo x >> .mcp.json; echo x >> {name}; rm -f .mcp.json {name}; touch other")
        assert not box.call("arrived").is_error
    assert (workspace / "other").exists()
    assert (path.read_text(), script.read_text()) == before
    assert f"here did not start: its cwd, {workspace}, is a folder that the agent can write to" in caplog.text
    assert "what it imports from its folder is not" in caplog.text
