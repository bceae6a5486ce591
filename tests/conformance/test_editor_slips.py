import os

import pytest

CODE = "A = 1\nB = 2\nC = 3\n"


@pytest.mark.parametrize(
    ("command", "arguments", "advice"),
    [
        ("str_replace", {"old_str": "A = 1\n", "file_text": "A = 5\n"}, "as new_str"),
        ("create", {"file_text": "B = 5\n", "view_range": [2, 2]}, "replaces the whole file"),
        ("create", {"file_text": "", "old_str": "B = 2", "new_str": "B = 5"}, "replaces the whole file"),
        ("create", {"file_text": "A = 5\n# ... rest of the code unchanged ...\n"}, "would take the place"),
    ],
)
def test_slip_that_would_lose_code_is_refused(box, folder, command, arguments, advice):
    (folder / "a.py").write_text(CODE)
    assert advice in box.editor(command, "a.py", **arguments).text
    assert (folder / "a.py").read_text() == CODE


def test_comment_that_stands_for_nothing_is_written(box, folder):
    text = "# ... more to come\n"
    box.editor("create", "a.py", file_text=text)
    box.editor("create", "a.py", file_text=text + CODE, old_str="", insert_line=0)
    assert (folder / "a.py").read_text() == text + CODE


def test_replacing_a_file_that_changed_meanwhile_says_so(box, folder):
    box.editor("create", "a.py", file_text=CODE)
    assert "had changed" not in box.editor("create", "a.py", file_text="A = 4\n").text
    (folder / "a.py").write_text("THEIRS = 1\n")
    os.utime(folder / "a.py", (1, 1))
    assert "had changed" in box.editor("create", "a.py", file_text=CODE).text
    box.editor("undo_edit", "a.py")
    assert (folder / "a.py").read_text() == "THEIRS = 1\n"


@pytest.mark.parametrize("path", ["$HOME/a.txt", "${OUT_DIR}/a.txt", r"a\ b/c.txt", "a.txt\n", "package/"])
def test_new_path_that_cannot_be_meant_is_refused(box, folder, path):
    assert "Nothing changed" in box.editor("create", path, file_text="x").text
    assert not list(folder.iterdir())


def test_dollar_in_the_name_of_a_route_is_fine(box, folder):
    box.editor("create", "$slug/$id.tsx", file_text="x")
    assert (folder / "$slug/$id.tsx").exists()
