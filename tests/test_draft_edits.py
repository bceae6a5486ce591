import pytest

from codeact import Agent, Sandbox
from evaluation.speed.server import call

OLD = "def one():\n    return 1\n\n\ndef two():\n    return 2\n\n\ndef three():\n    return 3\n"
DRAFT = "def one():\n    return 11\n\n# rest as before\n"
NEW = OLD.replace("return 1", "return 11")


def merged(text):
    return f"<merged>\n{text}</merged>"


@pytest.fixture
def box(model, workspace):
    (workspace / "a.py").write_text(OLD)
    with Sandbox(settings={"agent.enable_llm_editor": True}) as box:
        yield box


def test_creating_and_appending_need_no_model(box, model, workspace):
    box.call("edit_file", path="d/new.txt", content="a\r\nb")
    box.call("edit_file", path="d/new.txt", new_content_draft="c\n", start=-1, end=-1)
    assert (workspace / "d" / "new.txt").read_bytes() == b"a\r\nb\r\nc\r\n"
    assert not model.requests
    assert "not available" in box.editor("view", "a.py").text


def test_merge_changes_only_its_lines_and_answers_with_a_diff(box, model, workspace):
    (workspace / "b").write_bytes(b"caf\xe9\r\n\tkeep\nold\r\nlast")
    model.script(merged("\tkeep\nnew\nlast\n"))
    assert "-old\n+new\n" in box.call("edit_file", path="b", content="# unchanged\nnew\nlast", start=2).output
    assert (workspace / "b").read_bytes() == b"caf\xe9\r\n\tkeep\nnew\nlast"


@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (merged(DRAFT), "still has the placeholder"),
        (merged("def one():\n    return 11\n"), "drops `def two():`"),
        (merged(NEW.replace("    return 3\n", "    pass\n")), "drops `return 3`"),
        (merged(OLD), "lacks the draft's line"),
        ("I cannot.", "not between"),
    ],
)
def test_bad_merge_is_retried_and_then_refused(box, model, workspace, bad, complaint):
    model.script(bad, bad, bad, merged(NEW))
    assert complaint in box.call("edit_file", path="a.py", content=DRAFT).text
    assert (workspace / "a.py").read_text() == OLD
    assert not box.call("edit_file", path="a.py", content=DRAFT).is_error
    assert (workspace / "a.py").read_text() == NEW


def test_renaming_beside_a_placeholder_is_no_loss(box, model):
    model.script(merged(OLD.replace("one():\n    return 1", "once():\n    return 0")))
    assert not box.call("edit_file", path="a.py", content="def once():\n    return 0\n# ...").is_error


def test_methods_count_under_a_placeholder_at_the_margin_and_a_comment_is_no_placeholder(box, model, workspace):
    head, tail = "class A:\n    def a(self):\n", "    def b(self):\n        return 2\n"
    (workspace / "a.py").write_text(f"{head}        return 1\n{tail}")
    new = f"{head}        # Negative values are returned unchanged\n        return 0\n"
    model.script(merged(new), merged(new + tail))
    box.call("edit_file", path="a.py", content=f"{new}# ... rest unchanged")
    assert (workspace / "a.py").read_text() == new + tail


def test_long_range_suggests_where_the_draft_belongs(box, workspace):
    (workspace / "long").write_text("".join(f"line {n}\n" for n in range(1, 1001)))
    assert "start=680, end=722" in box.call("edit_file", path="long", content="line 700\nnew\nline 702").text


def test_draft_editor_merges_on_the_same_ledger(model, workspace):
    (workspace / "a.py").write_text(OLD)
    model.script(call("edit_file", path="a.py", content=DRAFT), merged(NEW), "Done.")
    settings = {
        "agent.enable_llm_editor": True,
        "llm.draft_editor.model": "openai/small",
        "llm.output_cost_per_token": 1,
    }
    with Agent(settings=settings) as agent:
        assert agent.run("Go").cost == 30
    assert [each["model"] for each in model.requests] == ["scripted", "small", "scripted"]


@pytest.mark.parametrize("tool", ["edit_file", "str_replace_editor"])
def test_only_new_lint_is_reported(model, workspace, tool):
    (workspace / "a.py").write_text("import os\n")
    with Sandbox(settings={"sandbox.enable_auto_lint": True, "agent.enable_llm_editor": tool == "edit_file"}) as box:
        if tool == "edit_file":
            result = box.call(tool, path="a.py", content="print(x)", start=-1)
        else:
            result = box.editor("insert", "a.py", insert_line=1, new_str="print(x)")
    assert result.notes == ("New lint error at line 2: undefined name 'x'",)
