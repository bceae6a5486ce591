import json
import signal
import subprocess
import sys

import pytest

from evaluation.speed.server import bash, call, cell, error, reply
from tests.support.commands import COMMAND, codeact, events_of, wait_until
from tests.support.needs import containers_of, need_backend


def test_run_in_docker_gives_only_the_answer_on_stdout(model, workspace):
    need_backend("docker")
    noisy = "[/tmp/x] <b & [red] \x1b[2J"
    model.script(
        reply(noisy, bash("test -e /.dockerenv && echo 1 > made"), cell("6 * 7")), call("finish", message=noisy)
    )
    done = codeact("run", "Go", "--sandbox", "auto")
    assert (done.returncode, done.stdout) == (0, "[/tmp/x] <b & [red] \\x1b[2J\n")
    assert done.stdout in done.stderr
    assert ">>> 6 * 7\n42\n" in done.stderr
    assert (workspace / "made").exists()
    assert not containers_of(workspace)


def test_json_with_a_task_file_at_the_step_limit(model, workspace):
    (workspace / "my task").write_bytes("Première\r\nligne\r\n".encode("utf-8-sig"))
    model.always(bash("true"))
    done = codeact("run", "--file", "my task", "--json", "--max-steps", 1)
    last = events_of(done.stdout)[-1]
    assert done.returncode == 3
    assert last.items() >= {"type": "result", "status": "limit", "answer": None, "steps": 1, "cost": None}.items()
    assert last["usage"]["input_tokens"] == 100
    assert model.requests[0]["messages"][1]["content"].startswith("Première\nligne\n\n<environment>")


def test_bubblewrap_stands_in_where_no_engine_answers(model, monkeypatch):
    need_backend("bubblewrap")
    monkeypatch.setenv("DOCKER_HOST", "unix:///absent.sock")
    model.script("Hello.")
    done = codeact("run", "-", "--sandbox", "auto", stdin=b"Say hello")
    assert done.stdout == "Hello.\n"
    assert "sandbox bubblewrap" in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt(model, workspace, number):
    model.script(bash("touch began; sleep 900"))
    with subprocess.Popen([*COMMAND, "run", "Go", "--json"], stdout=subprocess.PIPE) as process:
        wait_until((workspace / "began").exists)
        process.send_signal(number)
        assert events_of(process.stdout.read())[-1]["status"] == "interrupted"
    assert process.returncode == 130


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ([" "], 2, "task is empty"),
        (["-"], 2, "task is empty"),
        (["--file", "absent"], 2, "Cannot read absent"),
        (["Go", "--workspace", "absent"], 2, "absent (from --workspace) does not exist"),
        (["Go", "--max-steps", "many"], 2, "--max-steps: core.max_iterations cannot be 'many'"),
        (["Go", "--set", "llm.modle=x"], 2, "Did you mean llm.model?"),
        (["Go", "--sandbox", "docker"], 1, "unix:///absent.sock: there is no such socket. Install and start Docker"),
        (["Go", "--sandbox", "auto"], 1, "install the package `bubblewrap`"),
    ],
)
def test_bad_input_is_one_message(model, monkeypatch, arguments, status, message):
    monkeypatch.setenv("DOCKER_HOST", "unix:///absent.sock")
    monkeypatch.setenv("PATH", "/absent")
    done = codeact("run", "--json", *arguments)
    assert (done.returncode, done.stderr.count("\n")) == (status, 1)
    assert message in done.stderr
    assert events_of(done.stdout)[-1]["status"] == "error"
    assert not model.requests


def test_bad_key_stops_at_once_and_leaves_no_container(model, workspace):
    need_backend("docker")
    model.always(error(401, "Incorrect API key provided: sk-test-key-1234"))
    done = codeact("run", "Go", "--sandbox", "docker")
    assert (done.returncode, done.stdout, len(model.requests)) == (1, "", 1)
    assert "LLM_API_KEY" in done.stderr
    assert "sk-test-key-1234" not in done.stderr
    assert not containers_of(workspace)


def test_missing_image(model, workspace):
    need_backend("docker")
    done = codeact("run", "Go", "--sandbox", "docker", "--image", "127.0.0.1:9/absent")
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert "127.0.0.1:9/absent" in done.stderr
    assert "--image" in done.stderr
    assert not containers_of(workspace)


def test_tools_are_what_the_model_is_sent(agent, model):
    model.script("ok")
    agent.run("Go")
    assert json.loads(codeact("tools", "--json").stdout) == [tool["function"] for tool in model.requests[0]["tools"]]
    assert "execute_bash(command, timeout?, is_input?, reset?)" in codeact("tools").stdout


def test_doctor(model, monkeypatch):
    done = codeact("doctor")
    assert (done.returncode, done.stdout.count("ok    ")) == (0, 4)
    monkeypatch.setenv("DOCKER_HOST", "unix:///absent.sock")
    done = codeact("doctor", "--sandbox", "docker", "--model", "nameless")
    assert done.returncode == 1
    assert "FAIL  sandbox: No Docker engine answers" in done.stdout
    assert "openai/nameless" in done.stdout


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "codeact", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert "typer" in imports
    assert not {"litellm", "docker", "pydantic", "asyncio"} & set(imports)
