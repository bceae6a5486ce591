import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from codeact import Agent, Sandbox, ToolResult
from codeact.config.schema import Settings
from codeact.masking import Masker
from codeact.text import clipped
from evaluation.speed.server import bash, call, cell
from tests.support.commands import codeact

SECRET = "Zq7wXk3vRj9pLm2"


@pytest.fixture(autouse=True)
def _listed(monkeypatch):
    monkeypatch.setenv("TOKEN", SECRET)
    monkeypatch.setenv("SANDBOX_SECRETS", "TOKEN")


def pieces_in(text):
    return [SECRET[at : at + 3] for at in range(len(SECRET) - 2) if SECRET[at : at + 3] in text]


def test_masked_on_screen_in_the_log_and_in_requests(model, workspace, home):
    (workspace / ".env").write_text("KEY=sk-test-key-1234")
    model.script(
        bash("echo $TOKEN | tee file; echo ${#TOKEN}"),
        cell("import os; think(os.environ['TOKEN']); dict(os.environ)"),
        call("str_replace_editor", command="view", path="file"),
        bash("printf %s ${TOKEN:0:7}; read; echo ${TOKEN:7}"),
        bash("go", is_input=True),
        bash("cat .env"),
        "Done.",
    )
    done = codeact("run", "Go", "--json")
    everything = done.stdout + done.stderr + json.dumps(model.requests) + next(home.rglob("events.jsonl")).read_text()
    assert (pieces_in(everything), "sk-test-key" in everything) == ([], False)
    assert model.results()[0].startswith("<secret TOKEN>\n15\n")


@given(st.integers(0, 300), st.integers(1, 14), st.integers(0, 14))
def test_no_cut_and_no_pause_lets_a_piece_through(padding, first, second):
    masker = Masker(Settings(sandbox={"secrets": ["TOKEN"]}))
    assert not pieces_in(masker.masked(clipped("." * padding + SECRET + "." * (300 - padding), 100)))
    parts = [f"a {SECRET[:first]}", SECRET[first : first + second], f"{SECRET[first + second :]} b"]
    shown = [
        masker.masked(ToolResult(output=part, exit_code=code)).output
        for part, code in zip(parts, (-1, -1, 0), strict=True)
    ]
    assert not pieces_in("".join(shown))
    assert shown[2].endswith(" b")


def test_draft_editor_neither_sees_a_secret_nor_writes_its_mask(model, workspace):
    (workspace / "file").write_text(f"a = {SECRET}\nb = 1\n")
    model.script("<merged>\na = <secret TOKEN>\nb = 2\n</merged>")
    with Sandbox(settings={"agent.enable_llm_editor": True}) as box:
        assert not pieces_in(
            box.call("edit_file", path="file", content="# unchanged\nb = 2").text + json.dumps(model.requests)
        )
    assert (workspace / "file").read_text() == f"a = {SECRET}\nb = 2\n"


def test_sub_agent_is_masked_too(model):
    model.script(call("delegate", task="Look"), bash("echo $TOKEN"), "Seen.", "Done.")
    with Agent() as agent:
        agent.run("Go")
    assert "<secret TOKEN>" in json.dumps(model.requests[2])


def test_mask_is_not_written_over_the_secret(agent, model, workspace):
    (workspace / ".env").write_text(f"TOKEN={SECRET}\nDEBUG=0\n")
    copied = "TOKEN=<secret TOKEN>\nDEBUG=1\n"
    model.script(
        call("str_replace_editor", command="create", path=".env", file_text=copied),
        bash(f"echo '{copied}' > .env"),
        cell(f"open('.env', 'w').write({copied!r})"),
        bash("echo 'KEY=<secret here>' > .env.example"),
        "Done.",
    )
    agent.run("Go")
    assert ["only stands for a secret" in text for text in model.results()] == [True, True, True, False]
    assert (workspace / ".env").read_text() == f"TOKEN={SECRET}\nDEBUG=0\n"
