import importlib.util
import json
import re
import subprocess
import sys

import nbclient
import nbformat
import pytest
from markdown_it import MarkdownIt

from codeact import Agent, Call, Observation, Reply, ToolCall, render_markdown
from codeact.store.export import formats
from codeact.store.log import Log
from codeact.testing import ScriptedModel, call
from tests.conformance.test_kernel import PIXEL
from tests.support.commands import codeact, events_of
from tests.support.needs import chromium_page, need

HOSTILE = "[/tmp/x] <b & [red] </pre><script>document.title='run'</script> ``` \x1b[2J"
MARKDOWN = """**Bold** for $1 or $2, ~~not~~ in [the docs](http://127.0.0.1:9/docs).

| n |
|---|
| 1 |

![pixel](http://127.0.0.1:9/a.png) <img src="http://127.0.0.1:9/b.png" onerror="document.title='run'">
[run](javascript:document.title='run') [page](data:text/html,x) <iframe src="http://127.0.0.1:9/c"></iframe>"""
PATCH = "*** Begin Patch\n*** Add File: b.txt\n+patched\n*** End Patch"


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


def edit(command, **arguments):
    return call("str_replace_editor", command=command, path="a.txt", **arguments)


def export_of(tmp_path, *events, format="html"):
    """Return the export of a log with these events. The first is a call of the model's."""
    log = Log(parent=tmp_path / "logs")
    for event in (Reply(calls=(Call(**events[0].model_dump()),)), *events):
        log.append(event)
    log.close()
    return formats.exported(log, format)


def ran(request, parent=None, **result):
    return (
        ToolCall(**request.model_dump(), parent=parent),
        Observation(id=request.id, name=request.name, parent=parent, **result),
    )


def test_history(conversation, home):
    (home / "conversations" / "junk").mkdir()
    (home / "conversations" / "junk" / "events.jsonl").write_text("junk\n")
    junk, ours = codeact("history").stdout.splitlines()
    assert "unreadable" in junk
    assert ours.startswith(conversation)
    assert re.search(r"finished +5 steps +\$0.00 .*\[/tmp/x] <b & \[red]", ours)
    assert events_of(codeact("history", "--json").stdout)[1]["task"] == HOSTILE
    assert codeact("export", "absent").returncode == 2


def test_page_shows_text_as_text_in_chromium(conversation, tmp_path):
    codeact("export", conversation, "--output", tmp_path / "page.html")
    codeact("export", conversation, "--output", tmp_path / "notes.MD")
    assert (tmp_path / "notes.MD").read_text() == exported(conversation, "md")
    with chromium_page() as tab:
        tab.goto((tmp_path / "page.html").as_uri())
        page = tab.content()
    assert "<script" not in page
    assert page.count("&lt;b &amp; [red] &lt;/pre&gt;") == 4
    assert f'src="data:image/png;base64,{PIXEL}"' in page
    assert "It is 42." in page


def test_page_renders_markdown_shows_diffs_and_groups_nested_calls(unisolated, workspace):
    def lookup(n: int) -> str:
        """Look a number up."""
        if n == 2:
            raise ValueError("No such number")
        return MARKDOWN

    (workspace / "AGENTS.md").write_text("Be brief.")
    (workspace / "a.txt").write_text("".join(f"line {n}\n" for n in range(1, 21)))
    model = ScriptedModel(
        [MARKDOWN, edit("str_replace", old_str="line 12", new_str='"new"'), edit("str_replace", old_str="absent")],
        call("execute_ipython_cell", code="for n in range(3): lookup(n)"),
        call("execute_bash", command="", timeout=200),
        call("finish", message="It is *done*."),
    )
    with Agent(model=model, tools=[lookup]) as agent:
        agent.run("Keep *this*\n  as it is")
        page = agent.export("html")
        assert "```diff\n--- a/a.txt\n+++ b/a.txt\n@@ -9,7 +9,7 @@\n line 9\n" in agent.export("md")
    assert "default-src 'none'" in page
    requests = []
    with chromium_page() as tab:
        tab.route("**/*", lambda route: (requests.append(route.request.url), route.abort()))
        tab.set_content(re.sub("<meta http-equiv.*", "", page))  # It must be safe without its policy too.
        shown = tab.inner_text("body")
        assert tab.locator(".markdown :is(strong, s, td, em)").all_inner_texts() == ["Bold", "not", "1", "done"]
        assert tab.locator("script, img, iframe").count() == 0
        assert tab.eval_on_selector_all("a", "all => all.map(each => each.href)") == ["http://127.0.0.1:9/docs"]
        assert tab.locator("del[data-line='12'], ins[data-line='12']").all_inner_texts() == ["line 12", '"new"']
        assert tab.locator(".failed .made").count() == 0
        assert tab.locator(".group .call").count() == 3
        assert tab.locator(".group .call:visible").count() == 0
        assert tab.title() != "run"
    assert requests == []
    for text in (
        "Keep *this*\n  as it is",
        "Read AGENTS.md",
        "for $1 or $2, not in the docs (http://127.0.0.1:9/docs)",
        "![pixel](http://127.0.0.1:9/a.png) <img src=",
        '"new"',
        "Failed · Edit a.txt",
        "3 calls: lookup (3) · 1 failed",
        "lookup (n: 2) ValueError: No such number",
        "Shell Waiting",
        "It is done.",
    ):
        assert shown.count(text) == 1, text
    assert "timeout" not in shown


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[a](JaVaScRiPt:b) <vbscript:c> [d](//127.0.0.1/e)", "a (JaVaScRiPt:b) vbscript:c d (//127.0.0.1/e)"),
        ("[ERROR]: timeout", "[ERROR]: timeout"),
        (">" * 50 + " deep", "&gt;" * 50 + " deep"),
        ("![a ![b](c)](d)", "![a ![b](c)](d)"),
    ],
)
def test_markdown_loses_no_text_and_links_only_to_the_web(text, expected):
    assert re.sub("</?(p|pre|bdi)( class=[^>]*)?>", "", render_markdown(text)).strip() == expected


@pytest.mark.parametrize(
    ("request_", "output", "line"),
    [
        (edit("create", file_text="made\n"), "Created a.txt", "<ins>made</ins>"),
        (call("apply_patch", input=PATCH), "Success.", "<ins>patched</ins>"),
        (call("edit_file", path="a", content="y"), "--- a\n+++ a\n@@ -7 +7 @@\n-x\n+y\n", '<ins data-line="7">y</ins>'),
    ],
)
def test_edit_whose_result_has_no_diff(tmp_path, request_, output, line):
    made = ran(request_, output=output)
    assert line in export_of(tmp_path, *made)
    assert "```diff" in export_of(tmp_path, *made, format="md")
    denied = ran(request_, is_error=True, state="denied")
    for events, word in ((denied, "Denied"), (denied[:1], "No result")):
        assert word in export_of(tmp_path, *events)
        assert "diff made" not in export_of(tmp_path, *events)
        assert "```diff" not in export_of(tmp_path, *events, format="md")


def test_long_group_comes_in_parts_even_if_its_calls_share_an_id(tmp_path):
    start, end = ran(Call(id="0", name="delegate", arguments={}))
    inner = Call(id="0", name="lookup", arguments={})
    page = export_of(tmp_path, start, *(each for n in range(150) for each in ran(inner, "0", is_error=n == 120)), end)
    summaries = re.findall('class="group"><summary>(.*?)(?:<span.*?>(.*?)</span>)?</summary>', page)
    assert summaries == [("150 calls: lookup (150) · ", "1 failed"), ("1 to 100", ""), ("101 to 150 · ", "1 failed")]


def test_typed_answer_is_not_read_as_markdown(unisolated):
    with Agent(model=ScriptedModel('["*a*"]', call("finish", message='["*b*"]'))) as agent:
        agent.run("One", output_type=list[str])
        agent.run("Two", output_type=list[str])
        page = agent.export("html")
    assert (page.count("*a*"), page.count("*b*")) == (1, 1)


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
