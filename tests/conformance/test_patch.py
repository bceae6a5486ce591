"""The command `apply_patch`, in every kind of sandbox. tests/test_patch.py covers the format."""

import os

from codeact import Sandbox

PATCH = "*** Begin Patch\n*** Update File: a\n@@\n-old $x\n+né\n*** Add File: new/b\n+b\n*** End Patch"


def test_command_takes_a_heredoc_or_an_argument_and_needs_no_python_on_path(box, folder):
    for name in ("one", "two"):
        (folder / name).mkdir()
        (folder / name / "a").write_bytes(b"old $x\r\n")
    done = box.bash(f"cd one && apply_patch <<'EOF'\n{PATCH}\nEOF")
    assert (done.exit_code, done.output) == (0, "Success. Updated the following files:\nM a\nA new/b\n")
    bare = 'PYTHONHOME=/absent LC_ALL=C PATH=$(dirname "$(command -v apply_patch)")'
    assert box.bash(f"(cd ../two && {bare} apply_patch '{PATCH}')").exit_code == 0
    assert [(folder / name / "a").read_bytes() for name in ("one", "two")] == ["né\r\n".encode()] * 2

    failed = box.bash(f"apply_patch '{PATCH}'")
    assert (failed.exit_code, failed.output[:26]) == (1, "Nothing changed: a: hunk 1")
    assert box.bash("apply_patch").exit_code == 1
    box.editor("undo_edit", "a")
    assert (folder / "one/a").read_bytes() == b"old $x\r\n"


def test_read_only_workspace_refuses_and_what_was_done_elsewhere_is_taken_back(isolating, tmp_path):
    (tmp_path / "a").write_text("a\n")
    elsewhere = "*** Update File: ~/x\n*** Move to: ~/deep/y\n-x\n+y\n*** Delete File: ~/z\n*** Add File: ~/n/n\n+n"
    with Sandbox(tmp_path, backend=isolating, settings={"sandbox.read_only": True}) as box:
        look = "(cd; stat -c '%n %a %y' x z; cat x z; ls -A)"
        before = box.bash(f"echo x > ~/x; echo z > ~/z; chmod 751 ~/x ~/z; {look}").output
        for last in ("Update File: a\n-a\n+b", "Delete File: a", "Add File: d/b", "Update File: a\n*** Move to: ~/a"):
            done = box.bash(f"apply_patch '*** Begin Patch\n{elsewhere}\n*** {last}\n*** End Patch'")
            assert (done.exit_code, done.output[:26]) == (1, "Nothing changed: could not")
            assert box.bash(look).output == before
    assert os.listdir(tmp_path) == ["a"]
