"""Undo of a workspace's files. git's history and the store have test files of their own."""

import os
import random
import subprocess
from pathlib import Path

import pytest

from tests.support.commands import codeact
from tests.support.needs import need_root
from tests.support.terminal import Terminal
from tests.support.undoing import Fault, run, saved_contents, shell, state, succeed, talking, turn


def contents(folder):
    return {name: content for name, (_, content) in state(folder, with_git=False).items() if content is not None}


def test_bytes_modes_and_links_come_back_and_go_again(workspace):
    shell(r"""
        printf 'a\r\n\377' > text; echo '* text=auto' > .gitattributes; echo secret > .env; echo .env > .gitignore
        chmod 640 text; ln -s text link; mkdir -p d/e empty f; echo 1 > d/e/x; echo 2 > f/y; echo 3 > g; touch $'\377\n'
        echo 4 > 文件.txt
    """)
    before = state(workspace)
    turn(
        "echo b > text; chmod 755 text; chmod 700 empty; rm -r d f g .env 文件.txt $'\\377\\n'; "
        "ln -sf .. link; ln -s /tmp f; mkdir -p g/h; touch g/h/i"
    )
    after = state(workspace)
    assert "+b" in codeact("diff").stdout.split("\n")
    assert codeact("undo").returncode == 0
    assert state(workspace) == before
    succeed("undo", "--redo")
    assert state(workspace) == after


def test_files_that_the_turn_left_alone_are_not_written(workspace):
    shell("echo 1 | tee changed untouched")
    status = os.stat("untouched")
    turn("echo 2 > changed")
    succeed("undo")
    assert (os.stat("untouched").st_ino, os.stat("untouched").st_ctime_ns) == (status.st_ino, status.st_ctime_ns)


def test_conversation_goes_back_with_the_files(workspace):
    turn("touch a", "touch b", "touch c")
    succeed("undo")
    succeed("undo")
    with talking(resume="last") as take_turn:
        take_turn("touch d")
    said = [each["content"] for each in take_turn.model.requests[0]["messages"] if each["role"] == "user"]
    assert [text.partition("\n")[0] for text in said if text.startswith("touch")] == ["touch a", "touch d"]
    assert sorted(state(workspace)) == ["a", "d"]
    assert "nothing to redo" in run("undo", "--redo").output


def test_one_command_rewinds_to_an_earlier_turn_and_keeps_the_users_work_between(workspace):
    with talking() as take_turn:
        take_turn("echo 1 > a")
        take_turn("echo 2 > a; echo 2 > b")
        shell("echo mine > mine")
        take_turn("echo 3 > a; echo 3 > c")
    after = state(workspace)
    assert "2. echo 2 > a" in succeed("undo", "--list")
    diff = succeed("diff", "--all").split("\n")
    assert ("+3" in diff, "+2" in diff, "+1" in diff, "+mine" in diff) == (True, True, False, False)
    assert "There is no turn 4" in run("undo", "--to", 4).output
    assert "The last 2 turns were taken back." in succeed("undo", "--to", 2)
    assert contents(workspace) == {"a": b"1\n", "mine": b"mine\n"}
    succeed("undo", "--redo")
    assert state(workspace) == after


def test_users_later_edits_are_never_lost(workspace):
    turn("mkdir d; echo agent | tee a d/b")
    shell("echo mine | tee a d/new other")
    mine = state(workspace)
    refused = run("undo")
    assert (refused.status, "a changed again" in refused.output, state(workspace)) == (1, True, mine)
    assert "d (directory not empty)" in succeed("undo", "--force")
    assert sorted(state(workspace)) == ["d", "d/new", "other"]
    succeed("undo", "--redo")
    assert state(workspace) == mine


def test_edit_made_during_the_turn_is_listed_first_and_can_be_had_back_after_further_turns(workspace, home):
    shell("echo old > notes")
    turn(lambda: (shell("echo agent > a"), turn("echo theirs > notes")))
    first = min(home.glob("conversations/*"), key=lambda folder: (folder / "events.jsonl").read_text().count("notes"))
    assert "  Restore notes\n  Delete a\n" in succeed("undo", first.name, "--dry-run")
    assert contents(workspace) == {"a": b"agent\n", "notes": b"theirs\n"}
    saved_in = Path(succeed("undo", first.name).rpartition("is saved in ")[2].strip())
    turn("touch later", resume=first.name)
    assert contents(saved_in) == {"a": b"agent\n", "notes": b"theirs\n"}
    assert str(saved_in) in succeed("undo", "--list")
    succeed("clean", "--checkpoints")
    assert saved_in.exists()
    succeed("clean", "--replaced")
    assert not saved_in.exists()


def test_file_that_an_ignore_rule_lets_back_in_is_covered(workspace):
    shell(r"printf '.vscode/*\n!.vscode/settings.json\n' > .gitignore; mkdir .vscode; echo 1 > .vscode/settings.json")
    turn("echo 2 > .vscode/settings.json")
    assert "Restored: .vscode/settings.json" in succeed("undo")
    assert Path(".vscode/settings.json").read_text() == "1\n"


@pytest.mark.parametrize("folder", ["build", "node_modules", "__pycache__"])
def test_tracked_file_is_covered_wherever_it_is(workspace, folder):
    shell(f"git init -q .; echo build/ > .gitignore; mkdir {folder}; echo 1 > {folder}/kept; git add -f .")
    turn(f"rm -r {folder}")
    succeed("undo")
    assert Path(folder, "kept").read_text() == "1\n"


@pytest.mark.parametrize("seed", range(3))
def test_covered_folders_are_those_that_git_does_not_ignore(workspace, seed):
    chance = random.Random(seed)
    names = ["a", "ab", "B", "a b", "é", "[a]", "#a", "!a", "a.b"]
    parts = [*names, "*", "**", "?", "a*", "*b", "[a-b]", "[!a]*", "[[:upper:]]", r"\[a]", r"\#a", r"\!a"]
    for case in range(25):
        for _ in range(12):
            os.makedirs(folder := Path(str(case), *chance.choices(names, k=chance.randint(1, 3))), exist_ok=True)
            (folder / "file").write_text("1")
        lines = [
            chance.choice(["", "", "!", "/"])
            + "/".join(chance.choices(parts, k=chance.randint(1, 3)))
            + chance.choice(["", "/", " "])
            for _ in range(5)
        ]
        ending = chance.choice(["\n", "\r\n"])
        Path(str(case), ".gitignore").write_text(ending.join(lines), encoding=chance.choice(["utf-8", "utf-8-sig"]))
    folders = [path.parent for path in Path().rglob("file")]
    shell("git init -q .")
    question = "".join(f"{folder}\0" for folder in folders).encode()
    answer = subprocess.run(["git", "check-ignore", "-z", "--stdin"], input=question, capture_output=True, check=True)
    turn("find . -name file -delete")
    succeed("undo")
    ignored = set(answer.stdout.decode().split("\0")[:-1])
    assert {str(folder) for folder in folders if not (folder / "file").exists()} == ignored


def test_patterns_and_diffs_that_invite_backtracking_come_to_an_end(workspace):
    shell(f"echo '{'*a' * 40}*b' > .gitignore; echo '{'**/a/' * 30}b' >> .gitignore; mkdir -p {'a' * 200} {'a/' * 60}")
    Path("lines").write_text("a\nb\n" * 5000)
    turn(lambda: Path("lines").write_text("b\nb\na\n" * 3333))
    diff = succeed("diff").split("\n")
    assert (diff.count("+b") - diff.count("-b"), diff.count("+a") - diff.count("-a")) == (1666, -1667)


@pytest.mark.parametrize(
    "command",
    ["mv data/raw.csv .", "mv data moved", "mv data/raw.csv a", "mv big data/", "mv data moved; echo 2 > data"],
)
def test_what_was_moved_across_the_edge_of_what_is_covered_is_moved_back(workspace, command):
    shell("echo data/ > .gitignore; mkdir data; echo only > data/raw.csv; echo 1 > a; truncate -s 21M big")
    before = state(workspace)
    turn(command)
    assert "Moved back: " in succeed("undo")
    assert state(workspace) == before


@pytest.mark.parametrize(
    ("edit", "reason"),
    [("echo mine > data/raw.csv", "that place is taken"), ("echo mine >> raw.csv", "it has changed")],
)
def test_move_that_cannot_go_back_is_named_as_a_move(workspace, edit, reason):
    shell("echo data/ > .gitignore; mkdir data; echo only > data/raw.csv")
    turn("mv data/raw.csv .")
    shell(edit)
    edited = state(workspace)
    output = succeed("undo")
    assert f"raw.csv (it was moved from data/raw.csv, and cannot go back: {reason}" in output
    assert ("deleted" in output, state(workspace)) == (False, edited)


def test_file_that_the_turn_changed_and_ignored_comes_back(workspace):
    shell("mkdir out; echo old > out/a")
    turn("echo out/ > .gitignore; echo new > out/a")
    assert "Not covered" not in succeed("diff")
    assert "Restored: out/a" in succeed("undo")


def test_likely_copy_of_a_deleted_file_without_a_checkpoint_stays(workspace):
    shell("echo data/ > .gitignore; mkdir data; echo only > data/raw.csv")
    turn("cp data/raw.csv .; rm data/raw.csv")
    assert "raw.csv (it may be the only copy of data/raw.csv" in succeed("undo")
    assert Path("raw.csv").read_text() == "only\n"


def test_folder_that_the_user_ignores_after_the_turn_is_still_guarded(workspace, home):
    shell("mkdir out; echo old > out/a")
    turn("echo agent > out/a")
    shell("echo out/ > .gitignore; echo mine > out/a")
    refused = run("undo")
    assert (refused.status, "out/a changed again" in refused.output, Path("out/a").read_text()) == (1, True, "mine\n")
    succeed("undo", "--force")
    assert (Path("out/a").read_text(), b"mine\n" in saved_contents(home)) == ("old\n", True)


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("rm data/*", "data/kept (not covered) was deleted"),
        ("echo 2 > data/kept", "data/kept (not covered) was changed"),
        ("echo 1 | dd of=big conv=notrunc", "big (not covered) was changed"),
        ("truncate -s 1 big", "big (not covered) was changed"),
        ("mkdir node_modules; touch node_modules/{1..30}", "node_modules/ (not covered) has many changes: 31 paths"),
    ],
)
def test_change_that_is_not_covered_is_named_and_stays(workspace, command, named):
    shell("echo data/ > .gitignore; mkdir data; echo 1 > data/kept; truncate -s 22M big")
    turn(command)
    after = state(workspace)
    assert named.replace("(not covered) ", "") in succeed("diff")
    output = succeed("undo")
    assert ("in the conversation only" in output, named in output, state(workspace)) == (True, True, after)


def test_ignored_folder_outlives_the_undo_of_its_rules_removal(workspace):
    shell("echo build/ > .gitignore; mkdir build; touch build/kept")
    before = state(workspace)
    turn("rm .gitignore")
    succeed("undo")
    assert state(workspace) == before


@pytest.mark.parametrize("obstacle", ["read-only folder", "full disk"])
def test_partial_undo_fails_and_a_retry_finishes_the_same_undo(workspace, obstacle):
    shell("mkdir d; echo 1 > a; head -c 3M /dev/zero > d/b")
    with talking() as take_turn:
        take_turn("touch first")
        before = state(workspace)
        take_turn("echo 2 | tee a d/b")
    if obstacle == "read-only folder":
        shell("chmod 555 d")
    partial = run("undo", fault=Fault("full", 2**20) if obstacle == "full disk" else None)
    assert (partial.status, "only partly" in partial.output, "Failed:\n  d/b (" in partial.output) == (1, True, True)
    assert ("Restored: a\n" in partial.output, Path("d/b").read_text()) == (True, "2\n")
    shell("chmod 755 d")
    succeed("undo")
    assert state(workspace) == before


def test_cache_in_the_way_is_removed_with_its_folder(workspace):
    shell("echo 1 > module")
    before = state(workspace)
    turn("rm module; mkdir module new; touch module/__init__.py new/a.py")
    shell("mkdir {module,new}/__pycache__; touch {module,new}/__pycache__/a.pyc")
    succeed("undo")
    assert state(workspace) == before


def test_forced_undo_that_is_interrupted_can_be_redone(workspace):
    shell("for name in {1..30}; do echo old > $name; done")
    turn("echo agent | tee {1..30}")
    shell("echo mine | tee {1..30}")
    mine = state(workspace)
    interrupted = run("undo", "--force", fault=Fault("interrupt", 80))
    assert (interrupted.status, "An undo is unfinished" in interrupted.output) == (130, True)
    assert set(contents(workspace).values()) == {b"old\n", b"mine\n"}
    succeed("undo", "--redo")
    assert state(workspace) == mine


def test_edit_during_an_unfinished_undo_is_saved_and_named(workspace, home):
    shell("for name in {1..30}; do echo old > $name; done")
    turn("echo agent | tee {1..30}")
    run("undo", fault=Fault("kill", 80))
    shell("echo mine > 1")
    assert run("undo").status == 1
    assert "Your changes to 1 came while it was unfinished" in succeed("undo", "--force")
    assert b"mine\n" in saved_contents(home)


def test_workspace_that_was_renamed_is_the_named_cause(workspace, tmp_path, monkeypatch):
    shell("echo 1 > a")
    turn("echo 2 > a")
    monkeypatch.chdir(workspace.rename(tmp_path / "renamed"))
    assert f"the workspace {workspace} is gone" in run("undo", "last").output


def test_hard_links_attributes_and_owners_are_kept(workspace, tmp_path):
    need_root()
    shell(f"echo 1 | tee a owned shared; ln a b; ln shared {tmp_path}/outside; chown 1234:5678 owned")
    os.setxattr("owned", "user.origin", b"here")
    turn("rm a b owned; echo 2 | tee a owned shared")
    succeed("undo")
    assert (os.path.samefile("a", "b"), os.path.samefile("shared", tmp_path / "outside")) == (True, True)
    assert set(contents(workspace).values()) == {b"1\n"}
    status = os.stat("owned")
    assert (status.st_uid, status.st_gid, os.getxattr("owned", "user.origin")) == (1234, 5678, b"here")


def test_diff_masks_a_listed_secret(workspace, monkeypatch):
    monkeypatch.setenv("DEPLOY_TOKEN", "correct-horse-battery")
    turn(lambda: shell("echo token=$DEPLOY_TOKEN > .env"), settings={"sandbox.secrets": ["DEPLOY_TOKEN"]})
    diff = succeed("diff")
    assert ("+token=" in diff, "correct-horse" in diff) == (True, False)


def test_turn_whose_end_was_not_saved_needs_force(workspace, home):
    turn("touch a")
    log = next(home.rglob("events.jsonl"))
    log.write_text("".join(log.read_text().splitlines(keepends=True)[:-2]))
    shell("touch mine")
    assert "--force" in run("undo").output
    assert sorted(state(workspace)) == ["a", "mine"]


def test_undo_never_reaches_for_another_folders_conversation(workspace, tmp_path):
    turn("touch a")
    assert codeact("undo", cwd=tmp_path).returncode == 2
    assert (workspace / "a").exists()


def test_terminal_lists_what_will_change_and_asks(workspace, model):
    shell("git init -qb main .; git commit -qm first --allow-empty")
    turn("touch made; git add made; git commit -qm second")
    with Terminal("--resume", "last") as terminal:
        terminal.see(">")
        terminal.send("/undo", "Undo?  [y] yes  [n] no  [g] with --git")
        terminal.see("Delete made")
        terminal.send("n", "Nothing was changed.")
        assert Path("made").exists()
        terminal.send("/undo --git", "Undo?  [y] yes  [n] no\n")
        terminal.send("y", "Deleted: made")
    assert (contents(workspace), shell("git log --format=%s")) == ({}, "first\n")


def test_terminal_that_was_only_opened_does_not_become_the_last_conversation(workspace, model, monkeypatch):
    turn("touch a")
    monkeypatch.setenv("SANDBOX_BASE_CONTAINER_IMAGE", "unused")
    with Terminal() as terminal:
        terminal.see("Warning: The sandbox is none")
        terminal.see(">")
        terminal.type("\x04")
        terminal.process.wait()
    assert "Deleted: a" in succeed("undo")
