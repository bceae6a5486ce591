"""An agent whose calls the program's own model makes."""

import asyncio
import io

import PIL.Image
import pytest

from codeact import Agent, ConfigError, Sandbox, StorageError
from evaluation.speed.server import bash
from tests.support.commands import codeact, wait_until
from tests.support.needs import need_backend


@pytest.fixture
def driven(unisolated):
    with Agent(external_model=True) as agent:
        yield agent


def shell(agent, command, **options):
    return agent.call("execute_bash", {"command": command, **options})


def test_undo_reaches_back_to_the_last_call_that_changed_a_file_and_spares_edits_between_calls(driven, workspace):
    assert "Turn 1 changed a.txt" in shell(driven, "echo one > a.txt").notes
    (workspace / "mine.txt").write_text("by the client's own editor")
    assert "Turn 2 changed a.txt" in shell(driven, "echo two > a.txt").notes
    assert shell(driven, "cat a.txt").output == "two\n"
    assert "+two" in driven.diff()
    driven.undo()
    assert (workspace / "a.txt").read_text() == "one\n"
    driven.close()
    assert codeact("undo").returncode == 0
    assert [path.name for path in workspace.iterdir()] == ["mine.txt"]


@pytest.mark.parametrize("is_waited_for", [True, False])
def test_what_a_running_command_does_between_calls_is_undone_but_only_by_force(
    driven, workspace, tmp_path, is_waited_for
):
    (workspace / "data").write_text("precious")
    command = f"touch first; until [ -e {tmp_path}/go ]; do sleep 0.05; done; rm data; touch second"
    assert shell(driven, command, timeout=0.2).is_unfinished
    assert shell(driven, "ls").is_error
    driven.call("str_replace_editor", {"command": "view", "path": "data"})
    (tmp_path / "go").touch()
    wait_until((workspace / "second").exists)
    if is_waited_for:
        assert "Turn 1 changed data, first and second" in shell(driven, "", timeout=30).notes
        assert "Turn 2 changed later" in shell(driven, "touch later").notes
        assert driven.undo().deleted == ["later"]
    with pytest.raises(StorageError, match="ran on between calls"):
        driven.undo()
    driven.undo(force=True)
    assert [path.name for path in workspace.iterdir()] == ["data"]


def test_undo_does_not_reach_past_a_commit_to_the_edit_before_it(driven, workspace):
    commit = "git -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m"
    shell(driven, f"git init -q; {commit} first")
    shell(driven, "echo work > a")
    shell(driven, f"git add a; {commit} second")
    shell(driven, "git status")
    assert driven.undo().has_more_for_git
    driven.undo(git=True)
    assert shell(driven, "git log --format=%s; cat a").output == "first\nwork\n"


def test_result_carries_what_a_model_of_ours_would_be_told_and_no_secret(unisolated, workspace, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "tok-1234567890")
    (workspace / ".codeact").mkdir()
    (workspace / ".codeact/setup.sh").write_text("echo no compiler; false")
    with Agent(external_model=True, settings={"sandbox.secrets": ["DEPLOY_TOKEN"]}) as agent:
        first = shell(agent, "echo token=$DEPLOY_TOKEN; touch $DEPLOY_TOKEN").text
        assert "no compiler" in first
        assert "token=" in first
        assert "tok-1234567890" not in first
        assert "no compiler" not in shell(agent, "true").text


def test_warning_from_an_early_start_reaches_the_first_result(unisolated):
    with Agent(external_model=True, settings={"sandbox.secrets": ["NEVER_SET"]}) as agent:
        agent.start()
        assert "NEVER_SET, which is not set" in shell(agent, "true").text


def test_result_is_the_cells_own_even_if_a_tool_that_it_called_ends_later(unisolated, tmp_path):
    async def hang() -> None:
        """Never end."""
        (tmp_path / "called").touch()
        await asyncio.Event().wait()

    code = f"""
import os, threading, time
threading.Thread(target=hang).start()
while not os.path.exists("{tmp_path}/called"):
    time.sleep(0.01)
6 * 7"""
    with Agent(external_model=True, tools=[hang]) as agent:
        assert agent.call("execute_ipython_cell", {"code": code}).output.startswith("42")


def test_image_that_a_provider_would_refuse_is_scaled(driven, workspace):
    PIL.Image.new("RGB", (9000, 90)).save(workspace / "wide.png")
    result = driven.call("str_replace_editor", {"command": "view", "path": "wide.png"})
    assert PIL.Image.open(io.BytesIO(result.images[0].read_bytes())).width <= 2000


def test_conversation_goes_from_our_model_to_an_external_one_and_back(model, monkeypatch):
    model.script(bash("echo ours"), "Done.", "Again.")
    with Agent(model="openai/chosen") as agent:
        agent.run("Begin")
    with Agent(resume="last", external_model=True) as agent:
        assert "new sandbox" in shell(agent, "echo theirs").text
    monkeypatch.delenv("LLM_MODEL")
    with Agent(resume="last") as agent:
        assert agent.run("Go on").answer == "Again."
        assert "echo theirs" in agent.export("md")
    assert model.requests[-1]["model"] == "chosen"
    assert "theirs" in model.results()[-1]


def test_misuse_is_named(driven, model):
    with pytest.raises(ConfigError, match="Use its method call"):
        driven.run("Do it")
    with pytest.raises(ConfigError, match="JSON values"):
        driven.call("execute_bash", {"command": object()})
    assert "is not available" in driven.call("finish", {}).text
    with Agent() as usual, pytest.raises(ConfigError, match="external_model=True"):
        usual.call("execute_bash", {"command": "true"})


def test_host_path_follows_the_shell_and_never_leads_out_of_the_workspace(workspace):
    need_backend("docker")
    with Sandbox(backend="docker") as sandbox:
        sandbox.bash("mkdir src; ln -s /etc/passwd src/out; cd src")
        assert sandbox.host_path("new.py") == workspace / "src/new.py"
        assert sandbox.host_path("/workspace/src") == workspace / "src"
        assert [sandbox.host_path(path) for path in ("/etc/passwd", "out", "../../etc", "~/x", "")] == [None] * 5
