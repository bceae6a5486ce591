import importlib.util
import json
import subprocess
import sys

import nbclient
import nbformat
import pytest
from markdown_it import MarkdownIt

from codeact import Agent
from codeact.testing import ScriptedModel, call
from tests.conformance.test_kernel import PIXEL
from tests.support.commands import codeact, events_of
from tests.support.needs import chromium_page, need

HOSTILE = "[/tmp/x] <b & [red] </pre><script>document.title='run'</script> ``` \x1b[2J"


@pytest.fixture
def conversation(workspace, monkeypatch):
    monkeypatch.setenv("SANDBOX_BACKEND", "none")
    model = ScriptedModel(
        [HOSTILE, call("execute_bash", command=f"mkdir d; cd d; echo {PIXEL} | base64 -d > a.png"), call("absent")],
        call("str_replace_editor", command="create", path="n", file_text="6"),
        call("execute_ipython_cell", code="think('hm'); open('made', 'w').write(str(int(open('n').read()) * 7))"),
        call("str_replace_editor", command="view", path="a.png"),
        call("finish", message="It is 42."),
    )
    with Agent(model=model) as agent:
        return agent.run(HOSTILE).conversation


def exported(conversation, format):
    done = codeact("export", conversation, "--format", format)
    assert done.returncode == 0, done.stderr
    assert "\x1b" not in done.stdout
    return done.stdout


def test_history(conversation, home):
    (home / "conversations" / "junk").mkdir()
    (home / "conversations" / "junk" / "events.jsonl").write_text("junk\n")
    junk, ours = codeact("history").stdout.splitlines()
    assert "unreadable" in junk
    assert ours.startswith(conversation)
    assert "finished       5 steps   $0.00  [/tmp/x] <b & [red]" in ours
    assert events_of(codeact("history", "--json").stdout)[1]["task"] == HOSTILE
    assert codeact("export", "absent").returncode == 2


def test_page_shows_text_as_text_in_chromium(conversation, tmp_path):
    codeact("export", conversation, "--output", tmp_path / "page.html")
    with chromium_page() as tab:
        tab.goto((tmp_path / "page.html").as_uri())
        page = tab.content()
    assert "<script" not in page
    assert page.count("&lt;b &amp; [red] &lt;/pre&gt;") == 4
    assert f'src="data:image/png;base64,{PIXEL}"' in page
    assert "It is 42." in page


def test_markdown_shows_text_as_text(conversation):
    page = MarkdownIt().render(exported(conversation[-6:], "md"))
    assert "<script" not in page
    assert page.count("<h2>Agent</h2>") == 5
    assert '<code class="language-bash">mkdir d;' in page


def test_notebook_repeats_the_work_in_another_folder(conversation, tmp_path):
    notebook = nbformat.reads(exported("last", "ipynb"), as_version=4)
    nbformat.validate(notebook)
    nbclient.execute(notebook, cwd=tmp_path, timeout=120)
    assert (tmp_path / "d" / "made").read_text() == "42"


def test_trajectory_passes_harbors_validator(conversation, tmp_path):
    (tmp_path / "atif.json").write_text(exported(conversation, "atif"))
    trajectory = json.loads((tmp_path / "atif.json").read_text())
    steps = trajectory["steps"]
    assert [step["source"] for step in steps] == ["system", "user", *["agent"] * 6]
    assert len(steps[2]["observation"]["results"]) == 2
    assert [step["llm_call_count"] for step in steps[2:]] == [1, 1, 1, 1, 1, 0]
    need(importlib.util.find_spec("harbor"), "the package harbor is not installed")
    subprocess.run([sys.executable, "-m", "harbor.utils.trajectory_validator", tmp_path / "atif.json"], check=True)
    current = importlib.import_module("harbor.models.trajectories").Trajectory.model_fields["schema_version"].default
    assert trajectory["schema_version"] == current
