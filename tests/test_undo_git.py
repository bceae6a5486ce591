"""Undo of what a turn did to git's history."""

import os
import time
from pathlib import Path

import pytest

from tests.support.undoing import git_state, run, shell, state, succeed, turn

HISTORY = """
    git init -qb main {options} .
    for number in 1 2 3 4; do echo $number > file; git add file; git commit -qm $number; done
    git tag v1 HEAD~; git branch side HEAD~2
    echo stashed > file; git stash -q; echo staged > new; git add new
"""
PRUNE = "git reflog expire --expire=now --all; git gc -q --prune=now"


@pytest.fixture
def repository(workspace):
    shell(HISTORY.format(options=""))
    return workspace


@pytest.mark.parametrize(
    ("command", "named"),
    [
        ("rm -rf .git", "The repository .git was deleted."),
        ("git reset -q --hard HEAD~3", "main"),
        (f"git tag -d v1; git branch -D side; git stash clear; git reset -q --hard HEAD~3; {PRUNE}", "side"),
        ("git stash clear", "stash"),
        ("git rm -q --cached new", "index"),
        ("git config user.name Other; rm .git/HEAD", "config"),
    ],
)
def test_destroyed_history_is_named_and_comes_back(repository, command, named):
    before = (git_state(), state(repository, with_git=False))
    turn(command)
    assert any(line.startswith("git: ") and named in line for line in succeed("diff").split("\n"))
    assert succeed("undo").startswith("The last turn was taken back. ")
    assert (git_state(), state(repository, with_git=False)) == before
    shell("git fsck --full; git stash show -p")


def test_many_tags_are_counted_and_each_branch_is_named(repository):
    shell("for number in {1..40}; do git tag old/$number; done")
    before = git_state()
    turn("git tag -d $(git tag); git branch -D side; for number in {1..25}; do git tag new/$number; done")
    output = succeed("undo")
    assert "41 of the tags were put back." in output
    assert "25 of the tags were made by the turn, and kept." in output
    assert "branch side is back" in output
    assert "old/" not in output
    assert "25 of the tags were removed." in succeed("undo", "--git")
    assert git_state() == before


def test_history_comes_back_in_a_repository_of_sha_256(workspace):
    shell(HISTORY.format(options="--object-format=sha256") + "git gc -q")
    before = git_state()
    turn(f"git stash clear; git tag -d v1; git reset -q --hard HEAD~2; {PRUNE}")
    succeed("undo")
    assert git_state() == before
    shell("git fsck --full")


def test_new_commits_stay_until_the_user_asks_with_git(repository):
    before = git_state()
    turn("git checkout -qb feature; echo 5 > file; git commit -qam 5")
    after = git_state()
    output = succeed("undo")
    assert ("HEAD moved from main" in output, "`codeact undo --git`" in output) == (True, True)
    assert git_state() == after
    succeed("undo", "--git")
    assert (git_state(), shell("git diff")) == (before, "")
    succeed("undo", "--redo")
    assert (git_state(), shell("git status --short")) == (after, "")


def test_rewritten_branch_comes_back_and_its_new_commit_gets_a_branch(repository):
    old = shell("git rev-parse main")
    turn("git commit -q --amend -m amended")
    new = shell("git rev-parse main")
    assert "codeact-undone-" in succeed("undo")
    assert shell("git rev-parse main --branches='codeact-undone-*'") == old + new


def test_users_later_commit_is_not_taken_off_its_branch_without_force(repository):
    turn("git commit -qm agent")
    shell("git commit -qm mine --allow-empty")
    mine = git_state()
    assert (run("undo", "--git").status, git_state()) == (1, mine)


def test_linked_worktree_gets_its_branch_back_and_the_main_checkout_keeps_its_work(repository, tmp_path, monkeypatch):
    shell(f"git worktree add -qb task {tmp_path}/linked")
    monkeypatch.chdir(tmp_path / "linked")
    turn(f"git reset -q --hard HEAD~2; cd '{repository}'; git commit -qm meanwhile")
    succeed("undo", "--git")
    assert shell("git log -1 --format=%s task; git log -1 --format=%s main; git status --short") == "4\nmeanwhile\n"


def test_submodule_and_a_nested_repository_without_a_commit_come_back(repository, tmp_path):
    shell(f"""
        git clone -q . {tmp_path}/library; git -c protocol.file.allow=always submodule -q add {tmp_path}/library
        git init -q empty; echo 1 > empty/file
    """)
    before = state(repository, with_git=False)
    turn("git -C library reset -q --hard HEAD~2; rm -rf library empty")
    succeed("undo")
    assert state(repository, with_git=False) == before
    assert shell("git -C library log -1 --format=%s; git -C empty status --short") == "4\n?? file\n"


def test_no_hook_filter_or_config_of_the_workspace_runs(workspace, tmp_path):
    shell(f"""
        git init -q .; git init -q inner; echo 1 | tee {{1..1100}} inner/b; git add [0-9]*; git commit -qm first
        printf '#!/bin/sh\\ntouch {tmp_path}/ran' > program; chmod +x program; echo '* filter=x' > .gitattributes
        for key in filter.x.clean filter.x.smudge core.fsmonitor core.pager; do git config $key "'$PWD/program'"; done
        for hook in reference-transaction post-checkout post-index-change; do cp program .git/hooks/$hook; done
    """)
    before = state(workspace)
    turn("echo 2 | tee 1 inner/b; rm .git/refs/heads/* .git/index")
    succeed("diff")
    succeed("undo")
    assert {name: each for name, each in state(workspace).items() if "/logs/" not in name} == {
        name: each for name, each in before.items() if "/logs/" not in name
    }
    assert not (tmp_path / "ran").exists()


def test_large_checkout_comes_back_byte_for_byte_where_gits_blobs_differ_from_the_files(workspace):
    shell("""
        git init -q .; git config filter.upper.clean 'tr a-z A-Z'
        printf '*.crlf text\\n*.upper filter=upper\\n' > .gitattributes
        for number in {1..1100}; do echo $number > $number.txt; done
        printf 'a\\r\\n' > a.crlf; echo lower > a.upper; echo old > edited.txt
    """)
    time.sleep(0.05)  # A blob stands in only for a file that is older than the index.
    shell("git add .; git commit -qm first; git gc -q")
    status = os.stat("edited.txt")
    Path("edited.txt").write_text("new\n")
    os.utime("edited.txt", ns=(status.st_atime_ns, status.st_mtime_ns))
    before = state(workspace)
    turn("rm -rf .git *")
    succeed("undo")
    assert state(workspace) == before


@pytest.mark.parametrize("undos", [["undo", "undo", "undo --git"], ["undo", "undo --git --to 1"]])
def test_git_also_takes_back_what_earlier_undos_left(repository, undos):
    before = git_state()
    turn("echo a > a; git add a; git commit -qm a", "echo b > b; git add b; git commit -qm b")
    after = git_state()
    for command in undos:
        succeed(*command.split())
    assert git_state() == before
    succeed("undo", "--redo")
    succeed("undo", "--redo")
    assert (git_state(), shell("git status --short")) == (after, "")


@pytest.mark.parametrize("lock", [".git/index.lock", ".git/refs/heads/main.lock"])
def test_undo_waits_for_a_git_that_is_running(repository, lock):
    turn("echo 5 > file; git commit -qam 5")
    Path(lock).touch()
    refused = run("undo", "--git")
    assert (refused.status, lock in refused.output, Path("file").read_text()) == (1, True, "5\n")
    Path(lock).unlink()
    succeed("undo", "--git")


def test_switch_of_branch_after_the_turn_is_pointed_out(repository):
    turn("touch made")
    shell("git checkout -q side")
    assert "side has been checked out since, in place of main" in succeed("undo", "--dry-run")
    assert "side has been checked out since, in place of main" in succeed("undo")


def test_rebase_that_stays_under_way_is_named(repository):
    shell("git commit -qm new; git checkout -q side; echo other > file; git commit -qam other")
    turn("git rebase main || true")
    assert "A rebase is still under way." in succeed("undo")


def test_push_is_named(repository, tmp_path):
    shell(f"git clone -q --bare . {tmp_path}/remote; git remote add origin {tmp_path}/remote; git fetch -q")
    turn("git commit -qm new; git push -q origin main")
    assert "The push to origin/main stays" in succeed("undo", "--git")


@pytest.mark.parametrize("earlier", ["git reset -q --hard HEAD~2", "rm -rf .git; git init -q ."])
def test_rewind_past_the_repositorys_removal_also_takes_back_earlier_turns(repository, earlier):
    before = git_state()
    turn(earlier, "rm -rf .git")
    succeed("undo", "--to", 1)
    assert git_state() == before


def test_commit_from_before_the_repositorys_removal_stays_and_is_named(repository):
    before = git_state()
    turn("git commit -qm new", "rm -rf .git")
    assert "HEAD moved from main" in succeed("undo", "--to", 1)
    succeed("undo", "--git")
    assert git_state() == before
