import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from codeact import Agent, ConfigError, StorageError
from codeact.testing import ScriptedModel, call
from evaluation.speed.server import bash
from tests.support.commands import COMMAND, ROOT, codeact, events_of, wait_until
from tests.support.histories import assert_valid
from tests.support.needs import containers_of, need_backend, need_root

OPTIONS = {"sandbox": "none", "settings": {"agent.enable_jupyter": False}}


def append(word):
    return call("execute_bash", command=f"echo {word} >> ran")


def log_of(home):
    return next(home.rglob("events.jsonl"))


def resume(*replies, task=None):
    model = ScriptedModel(*replies)
    with Agent(model=model, resume="last", **OPTIONS) as agent:
        result = agent.run(task)
    for request in model.requests:
        assert_valid(request)
    return result, json.dumps(model.requests)


@pytest.fixture
def stored(workspace, home):
    with Agent(model=ScriptedModel([append("a"), append("b")], "Done."), **OPTIONS) as agent:
        agent.run("Gö")
    return log_of(home)


def test_log_is_private(stored):
    assert [path.stat().st_mode & 0o777 for path in (stored, *stored.parents[:2])] == [0o600, 0o700, 0o700]


def test_log_cut_after_any_event_or_inside_one(stored, workspace):
    lines = stored.read_bytes().splitlines(keepends=True)
    for count in range(len(lines)):
        kept = b"".join(lines[:count])
        stored.write_bytes(kept + lines[count][: len(lines[count]) // 2 * (count % 2)])
        result, sent = resume("Fine.", task="Go on")
        assert result.answer == "Fine."
        assert ("Outcome unknown" in sent) == (kept.count(b'"tool_call"') > kept.count(b'"tool_result"'))
        assert ("new sandbox" in sent) == (b'"tool_call"' in kept)
        assert stored.read_bytes().startswith(kept)
        assert events_of(stored.read_text())[-1]["status"] == "finished"
    assert (workspace / "ran").read_text() == "a\nb\n"


@pytest.mark.parametrize("events_seen", range(1, 15))
def test_real_kill_at_each_event_runs_nothing_twice(workspace, events_seen):
    program = f"""
from codeact import Agent
from codeact.testing import ScriptedModel, call
a, b, c = (call("execute_bash", command=f"echo {{word}} >> ran; sleep 0.02") for word in "abc")
for event in Agent(model=ScriptedModel([a, b], c, "Done."), **{OPTIONS}).stream("Go"):
    print(event.type, flush=True)
"""
    (workspace / "ran").touch()
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as host:
        for _ in range(events_seen):
            host.stdout.readline()
        host.kill()
    result, sent = resume(append("z"), "Done.", task="Go on")
    ran = (workspace / "ran").read_text().split()
    assert result.answer == "Done."
    assert len(ran) == len(set(ran))
    assert all(f"echo {word} " in sent for word in ran)


def test_command_resumes_after_kill_9_in_docker(model, workspace, tmp_path):
    need_backend("docker")
    model.script(bash("x=1; echo once >> ran; sleep 900"), bash("echo ${x-gone}; cat ran"), "Done.")
    with subprocess.Popen([*COMMAND, "run", "Go", "--sandbox", "docker"]) as host:
        wait_until((workspace / "ran").exists)
        refused = codeact("run", "--resume", "last")
        host.send_signal(signal.SIGKILL)
    assert (refused.returncode, "in use by another process" in refused.stderr) == (1, True)
    assert codeact("run", "--resume", "last", "--sandbox", "docker", cwd=tmp_path).stdout == "Done.\n"
    assert model.results()[0].startswith("[Outcome unknown")
    assert model.results()[1].startswith("gone\nonce\n[")
    assert "variables and anything installed are gone" in model.requests[1]["messages"][-1]["content"]
    wait_until(lambda: not containers_of(workspace))


def test_full_disk_stops_before_the_call_and_loses_nothing(workspace, home):
    need_root()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", home], check=True)
    try:
        (home / "ballast").write_bytes(bytes(40_000))
        steps = [call("execute_bash", command=f"echo {n} >> ran # {'x' * 2000}") for n in range(20)]
        with Agent(model=ScriptedModel(*steps), **OPTIONS) as agent:
            assert "No space left" in agent.run("Go").error
        calls = [event for event in events_of(log_of(home).read_text()) if event.get("type") == "tool_call"]
        assert len(calls) == len((workspace / "ran").read_text().split()) > 0
        (home / "ballast").unlink()
        assert resume("Done.")[0].answer == "Done."
    finally:
        subprocess.run(["umount", "--lazy", home], check=True)


def test_finished_conversation_gives_its_answer_again(stored):
    assert resume()[0].answer == "Done."


def test_damaged_or_later_log_is_refused_and_left_alone(stored):
    whole = stored.read_text()
    for text, message in (
        (whole.replace('"user"', "oops"), "damaged at line 2"),
        (whole.replace(":1,", ":2,", 1) + "x", "later version"),
    ):
        stored.write_text(text)
        with pytest.raises(StorageError, match=message):
            resume()
        assert stored.read_text() == text


def test_unknown_conversation(stored):
    with pytest.raises(ConfigError, match="codeact history"):
        Agent(resume="../absent")


def test_format_1_opens_whole(workspace, home):
    shutil.copytree(ROOT / "tests" / "stored" / "format-1", home / "conversations" / "format-1")
    model = ScriptedModel("Fine.")
    with Agent(
        model=model, resume="format-1", workspace=workspace, sandbox="none", settings={"llm.supports_vision": True}
    ) as agent:
        result = agent.run("And now?")
    sent = json.dumps(model.requests)
    assert all(
        part in sent for part in ("Draw a dot", "Notes on your work", "image/png;base64,iVBOR", "There is the dot.")
    )
    assert result.usage.input_tokens == 300
    assert os.path.getsize(log_of(home)) > os.path.getsize(ROOT / "tests" / "stored" / "format-1" / "events.jsonl")


@pytest.mark.parametrize("by_profile", [True, False])
def test_resume_keeps_the_model_and_its_endpoint(model, home, monkeypatch, by_profile):
    for name in ("LLM_MODEL", "LLM_BASE_URL"):
        monkeypatch.delenv(name)
    (home / "config.toml").write_text(
        f'[llm]\nmodel = "openai/usual"\nbase_url = "{model.url}/usual"\n'
        f'[llm.own]\nmodel = "openai/own"\nbase_url = "{model.url}"'
    )
    model.script("One.", "Two.")
    choice = {"model": "own"} if by_profile else {"model": "openai/own", "settings": {"llm.base_url": model.url}}
    for options in (choice, {"resume": "last"}):
        with Agent(**options) as agent:
            agent.run("Go")
    assert [request["model"] for request in model.requests] == ["own", "own"]
    assert model.paths == ["/chat/completions"] * 2


def test_crash_between_the_answer_and_its_result(workspace, home):
    with Agent(model=ScriptedModel("Done."), **OPTIONS) as agent:
        agent.run("Go")
    log_of(home).write_bytes(log_of(home).read_bytes()[:-1])
    assert resume("Done, as I said.")[0].status == "finished"
