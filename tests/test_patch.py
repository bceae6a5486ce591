"""The tool `apply_patch`: its format, its care for files, and who is offered it."""

import difflib
import json
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from codeact import Agent, Sandbox
from codeact.builtin.apply_patch import is_trained_on_patches
from evaluation.speed.server import call
from tests.support.commands import codeact
from tests.support.terminal import Terminal

TWINS = b"class A:\n  def f():\n    x\n    y\nclass B:\n  def f():\n    x\n    z\n"


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    root = tmp_path_factory.mktemp("patch")
    with Sandbox(root, backend="none", settings={"security.confirmation_mode": False}) as sandbox:
        yield sandbox, root


@pytest.fixture
def folder(shared):
    return Path(tempfile.mkdtemp(dir=shared[1]))


@pytest.fixture
def box(shared, folder):
    shared[0].bash(f"cd {folder}")
    return shared[0]


def wrapped(body):
    return f"*** Begin Patch\n{body}\n*** End Patch\n"


def apply(box, body):
    return box.call("apply_patch", input=wrapped(body))


def contents(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("before", "hunks", "after", "note"),
    [
        (b"a\r\nb\nc\r\n", " a\n+n\n b\n-c\n+C", b"a\r\nn\r\nb\nC\r\n", ""),
        (b"a\r\nb\r\n", "-a\r\n+a", b"a\nb\r\n", ""),
        (b"\xef\xbb\xbfa\n", "+top\n a", b"\xef\xbb\xbftop\na\n", ""),
        (b"a\r\nb", " b\n+c", b"a\r\nb\r\nc", ""),
        (b"a\nb", "-b\n+b", b"a\nb\n", ""),
        (b"a\nb", "-b\n\\ No newline at end of file\n+c", b"a\nc\n", ""),
        (b"a\nb\n", "-b\n+c\n\\ No newline at end of file", b"a\nc", ""),
        (b"", "@@\n+a", b"a\n", ""),
        (b"a\x0cb\rc\n\xc3\xa9\xff\nd\n", "-d", b"a\x0cb\rc\n\xc3\xa9\xff\n", ""),
        ("é\r\n".encode("utf-16"), " é\n+ü", "é\r\nü\r\n".encode("utf-16"), "utf-16"),
        (
            b"a\n" + "これは設定です".encode("cp932") + b"\x87\x90\nb\n",
            "-a\n+A\n@@\n-b\n+B",
            b"A\n" + "これは設定です".encode("cp932") + b"\x87\x90\nB\n",
            "cp932, which is a guess",
        ),
        (b"a\n\nb\nc\n", "\n@@\n a\n\n-b\n\n", b"a\n\nc\n", ""),
        (b"a\nb\nc\n", "@@ -1,2 +1,1 @@ head\n-a\n b\n@@\n b\n-c", b"b\n", ""),
        (b"*** End Patch\n@@\na\n", " *** End Patch\n @@\n-a", b"*** End Patch\n@@\n", ""),
        (b"a  \nb\n", " a\n-b", b"a  \n", "white space at the ends"),
        (b"\ta\nb\n", "     a\n-b", b"\ta\n", "indentation"),
        ("“a” — b\nc\n".encode(), ' "a" - b\n-c', "“a” — b\n".encode(), "quotes"),
        (b" a\na\n", "-a", b" a\n", ""),
        (b"a\nb\na\n", "-a", b"b\na\n", "applied at line 1, but also fits at line 3"),
        (b"a\nb\na\n", "-a\n+1\n@@\n-a\n+2", b"1\nb\n2\n", ""),
        (b"a\nb\na\n", "-a\n*** End of File", b"a\nb\n", ""),
        (b"a\nb\n", "-a\n*** End of File", b"b\n", "marked as the end"),
        (b"a\nb\na\n", "@@\n b\n@@\n-a", b"a\nb\n", ""),
        (b"f\nx \ng\nx\n", "@@ f\n-x", b"f\nx \ng\n", "also fits at line 2"),
        (b"a\n\nb\n", "@@ b\n+c\n", b"a\n\nb\nc\n", "just below its anchor"),
        (b"f\nx\ny\nx\n", "@@ f\n-y\n@@ f\n-x", b"f\nx\n", ""),
        (b"a\nb\n", "@@ a\n+c", b"a\nc\nb\n", "just below its anchor"),
        (b"a\nb\n", "@@\n+c\n@@\n-a", b"b\nc\n", "added at the end"),
        (TWINS, "@@ class B\n@@ def f():\n-    x", TWINS.replace(b"    x\n    z", b"    z"), ""),
        (TWINS, "@@ class B:\n class B:\n+  n", TWINS.replace(b"B:\n", b"B:\n  n\n"), ""),
        (TWINS, "@@ def f():\n-    x\n@@ def f():\n-    y", TWINS.replace(b"    x\n    y\n", b""), "also fits"),
    ],
)
def test_hunks_change_only_their_lines(box, folder, before, hunks, after, note):
    (folder / "f").write_bytes(before)
    result = apply(box, f"*** Update File: f\n{hunks}")
    assert (folder / "f").read_bytes() == after, result.text
    assert note in result.text if note else not result.notes


@pytest.mark.parametrize(
    "patch",
    [
        wrapped("*** Update File: f\n-a\n+b").replace("\n", "\r\n"),
        "```diff\n" + wrapped("*** Update File: f \n-a\n+b") + "```",
        "apply_patch <<'EOF'\n" + wrapped("*** Update File: f\n-a\n+b") + "EOF\n",
        "\n  *** Begin Patch\n  *** Update File: f\n  -a\n  +b\n  *** End Patch",
        wrapped("*** Update File: f\n-a\n+c") + wrapped("*** Update File: ./f\n*** Move to: f\n-c\n+b"),
    ],
)
def test_ways_to_write_one_patch(box, folder, patch):
    (folder / "f").write_text("a\n")
    assert not box.call("apply_patch", patch=patch).is_error
    assert contents(folder) == {"f": b"b\n"}


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("*** Update File: f\n-one\n@@\n-tree", "f: hunk 2 does not fit"),
        ("*** Update File: f\n-tree", "3\tthree"),
        ("*** Update File: f\n-three\n@@\n-one", "file's order"),
        ("*** Update File: f\n@@ four\n-one", "anchor 'four'"),
        ("*** Update File: f\n@@ three\n-one", "above its anchor"),
        ("*** Update File: f\n-  two", "lines 2, 4"),
        ("*** Update File: f\n@@ -1,0 +2 @@\n+x", "line numbers are not read"),
        ("*** Update File: f\none", "line 5 of the patch, in the section for f,"),
        ("*** Update File: f", "has no hunk"),
        ("*** Add File: g\nx", "with +"),
        ("*** Add File: f/g\n+x", "is a file, not a folder"),
        ("*** Delete File: absent", "does not exist"),
        ("*** Delete File: .", "is a folder"),
        ("*** Delete File: f\n*** Update File: f\n-one", "an earlier section"),
        ("*** Update File: binary\n+x", "binary file"),
        ("*** Update File: pipe\n+x", "not a regular file"),
        ("*** Update File: link\n*** Move to: other", "symbolic link"),
        ("*** Update File: f\n-one\n*** Update File: hard\n-three", "two names"),
        ("*** Update File: latin\n+日本", "encoding"),
        ("*** End Patch\n*** Add File: g\n+x\n*** End Patch\n+y", "Expected"),
    ],
)
def test_refusal_gives_the_cause_and_changes_nothing(box, folder, body, message):
    box.bash(r"printf 'one\ntwo\nthree\ntwo\n' > f; printf '\0' > binary; printf 'caf\xe9\n' > latin")
    box.bash("mkfifo pipe; ln -s f link; ln f hard")
    before = contents(folder)
    result = apply(box, f"*** Add File: new/file\n+x\n{body}")
    assert result.is_error
    assert result.text.startswith("Nothing changed: ")
    assert message in result.text
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("patch", "message"),
    [
        ("--- a/f\n+++ b/f", "git apply"),
        ("*** Begin Patch\n*** Add File: f\n+cut", "cut short"),
        ("cd other && apply_patch <<EOF\n" + wrapped("*** Add File: f") + "EOF", "Send the patch alone"),
        (wrapped(""), "names no file"),
    ],
)
def test_what_is_no_whole_patch_is_refused(box, folder, patch, message):
    assert message in box.call("apply_patch", input=patch).text
    assert contents(folder) == {}


def test_modes_and_links_stay_and_undo_edit_takes_each_path_back(box, folder):
    box.bash(r"for f in run gone taken real again; do printf 'old\r\n' > $f; done; chmod 750 run gone again")
    box.bash("ln -s real link; ln -s real dead; ln real hard")
    before = contents(folder)
    result = apply(
        box,
        "*** Update File: run\n*** Move to: taken\n-old\n+run\n*** Delete File: gone\n*** Update File: link\n-old\n"
        "+new\n*** Delete File: dead\n*** Delete File: again\n*** Add File: again\n+x\n*** Add File: a.py\n+def",
    )
    assert "taken: the file existed, and run replaced it" in result.text
    assert "again: the file existed" in result.text
    assert "a.py: Saved, but the file now has a syntax error: line 1" in result.text
    linked = dict.fromkeys(("real", "link", "hard"), b"new\r\n")
    assert contents(folder) == {"taken": b"run\r\n", "again": b"x\r\n", "a.py": b"def\n", **linked}
    assert box.bash("stat -c %a taken again; readlink link").output.split() == ["750", "750", "real"]
    for name in ("run", "taken", "gone", "link", "again", "a.py"):
        assert not box.editor("undo_edit", name).is_error
    assert contents(folder) == {name: data for name, data in before.items() if name != "dead"}
    assert [os.access(folder / name, os.X_OK) for name in ("run", "gone", "taken")] == [True, True, False]


def test_file_or_link_can_become_a_folder_and_names_match_in_either_form(box, folder):
    box.bash("mkdir real; echo a > a; ln -s real link")
    (folder / "e\u0301").write_text("a\n")
    body = "*** Delete File: a\n*** Add File: a/b\n*** Delete File: link\n*** Add File: link/c\n*** Update File: é\n-a"
    assert not apply(box, body).is_error
    assert contents(folder) == {"real": False, "a": False, "a/b": b"", "link": False, "link/c": b"", "e\u0301": b""}


texts = st.lists(st.sampled_from(["a", " a", "a ", "", "+b", "@@", "*** End Patch", "é"]), max_size=8)


@settings(max_examples=100)
@given(texts, texts, st.sampled_from(["\n", "\r\n"]), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]), st.booleans())
def test_a_diff_turns_one_text_into_the_other_or_nothing_changes(box, folder, old, new, line_break, encoding, fails):
    def stored(lines):
        return "".join(line + line_break for line in lines).encode(encoding)

    old, new = ["top", *old], ["top", *new]
    assume(old != new)
    (folder / "f").write_bytes(stored(old))
    diff = list(difflib.unified_diff(old, new, n=9, lineterm=""))[2:]
    result = apply(box, "\n".join(["*** Update File: f", *diff, *(["*** Delete File: absent"] if fails else [])]))
    assert result.is_error == fails
    assert contents(folder) == {"f": stored(old if fails else new)}


@settings(max_examples=100)
@given(st.lists(st.sampled_from(["@@", "@@ a", " a", "-a", "-b", "+c", "", "*** End of File", "*** Move to: d/g"])))
def test_any_hunks_apply_or_are_refused(box, folder, lines):
    (folder / "f").write_bytes(b"a\r\nb\n\na")
    before = contents(folder)
    result = apply(box, "\n".join(["*** Update File: f", *lines]))
    assert result.text.startswith("Nothing changed: " if result.is_error else "Success")
    assert not result.is_error or contents(folder) == before


def test_which_models_were_trained_on_it():
    trained = "gpt-4.1-mini openai/responses/gpt-5.2 azure/GPT-5 openrouter/openai/o3 o4-mini codex-mini-latest gpt-6"
    trained += " ollama/gpt-oss:20b bedrock/openai.gpt-oss-120b-1:0"
    others = "gpt-4o gpt-4-1106-preview azure/gpt-35-turbo o1 anthropic/claude-opus-4-1 ollama/olmo3 Sao10K/l3"
    assert list(filter(is_trained_on_patches, f"{trained} {others}".split())) == trained.split()


def test_offered_unless_the_editor_is_off_or_the_user_has_the_name(model):
    def offered(**options):
        with Agent(**options) as agent:
            agent.run("Go")
        functions = (tool["function"] for tool in model.requests[-1]["tools"])
        return [each["description"] for each in functions if each["name"] == "apply_patch"]

    def apply_patch(diff: str) -> str:
        """Mine."""

    model.always("Done.")
    assert offered() == []
    [description] = offered(model="openai/gpt-4.1")
    assert "\n*** Begin Patch\n" in description
    assert len(description) < 1024
    assert offered(model="openai/gpt-4.1", settings={"agent.disabled_tools": ["str_replace_editor"]}) == []
    assert offered(model="openai/gpt-4.1", tools=[apply_patch], settings={"tools.as_functions": True}) == ["Mine."]


def test_approval_guidance_and_export(model, workspace, monkeypatch):
    monkeypatch.delenv("SECURITY_CONFIRMATION_MODE")
    (workspace / "my api").mkdir()
    (workspace / "my api/AGENTS.md").write_text("Mind the API.")
    (workspace / "my api/a").write_text("before\n")
    model.script(call("apply_patch", input=wrapped("*** Add File: my api/a\n+after")), "Done.")
    with Terminal("Go") as terminal:
        terminal.see("This replaces the existing file my api/a.\nAllow?")
        terminal.see("\n+after")
        terminal.send("y", until="Done.")
    assert ["Mind the API." in json.dumps(request) for request in model.requests] == [False, True]
    conversation = codeact("history").stdout.split()[0]
    assert "```diff\n*** Begin Patch\n" in codeact("export", conversation, "--format", "md").stdout
