"""The diff that an edit's result carries for the user."""

import random
import subprocess

from codeact import Agent, Sandbox
from codeact.testing import ScriptedModel, call
from tests.support.commands import codeact


def test_diff_of_any_edit_applies_at_its_own_line_numbers(unisolated, workspace, tmp_path):
    chance = random.Random(20)
    words = ["a", "b", "", "--- a/x", "+++ b/x", "@@ -1 +1 @@", "\tü", "x\x0cy", "a a"]
    with Sandbox(".") as box:
        for _ in range(60):
            old = chance.choices(words, k=chance.randrange(1, 30))
            new = list(old)
            for _ in range(chance.randrange(1, 4)):
                place = chance.randrange(len(new) + 1)
                new[place : place + chance.randrange(3)] = chance.choices(words, k=chance.randrange(1, 3))
            before, after = ("".join(f"{line}\n" for line in lines) for lines in (old, new))
            for folder in (workspace, tmp_path):
                (folder / "f").write_text(before)
            diff = box.editor("str_replace", "f", old_str=before, new_str=after).diff
            if before != after:
                command = ["git", "apply", "--verbose", "--unidiff-zero", "--whitespace=nowarn"]
                done = subprocess.run(command, input=diff, cwd=tmp_path, text=True, capture_output=True, check=False)
                assert (done.returncode, "offset" in done.stderr) == (0, False), done.stderr
            assert (tmp_path / "f").read_text() == after


def test_diff_of_a_patch_names_what_happened_to_each_file(unisolated, workspace):
    (workspace / "old.txt").write_bytes("caf\xe9\r\ntwo\r\n".encode("utf-16"))
    (workspace / "gone.env").write_text("unread\n")
    patch = "*** Update File: old.txt\n*** Move to: new.txt\n@@\n-two\n+deux\n*** Delete File: gone.env"
    with Sandbox(".") as box:
        diff = box.call("apply_patch", input=f"*** Begin Patch\n{patch}\n*** End Patch").diff
        assert box.editor("create", "new.txt", file_text="all\nnew\n").diff == ""
        assert box.editor("create", "big", file_text="line\n" * 30_000).diff == ""
    moved = "--- a/old.txt\n+++ b/new.txt\n@@ -1,2 +1,2 @@\n caf\xe9\r\n-two\r\n+deux\r\n"
    assert diff == f"{moved}--- a/gone.env\n+++ /dev/null\n"


def test_diff_reaches_neither_the_model_nor_the_log_past_a_filter(unisolated, workspace):
    for hook, is_logged in ((None, True), (lambda call, result: None, False)):
        (workspace / "f").write_text("same\nearlier\n")
        model = ScriptedModel(
            call("str_replace_editor", command="create", path="f", file_text="same\nlater\n"), "Done."
        )
        with Agent(model=model, after_call=hook) as agent:
            agent.run("Go")
            assert ("-earlier" in agent.export("jsonl")) is is_logged
        assert "earlier" not in str(model.requests[-1]["messages"][1:])


def test_deleted_file_is_called_deleted(unisolated, workspace):
    with Agent(
        model=ScriptedModel(call("execute_bash", command="rm a.bin empty; printf '\\0a' > b.bin"), "Done.")
    ) as agent:
        (workspace / "a.bin").write_bytes(bytes(2155))
        (workspace / "empty").touch()
        agent.run("Go")
    assert codeact("diff").stdout.splitlines() == [
        "Deleted: a.bin (binary or large, 2,155 bytes)",
        "Made: b.bin (binary or large, 2 bytes)",
        "Deleted: empty",
    ]
    assert "Restored: a.bin, empty\nDeleted: b.bin" in codeact("undo").stdout
    assert "Restored: b.bin\nDeleted: a.bin, empty" in codeact("undo", "--redo").stdout
