"""Random workspaces, turns, edits and failures, with real git as the oracle.

CODEACT_UNDO_CASES=2000 runs that many seeds.
"""

import contextlib
import json
import os
import random
import re
import shutil
import stat

import pytest

from tests.support.undoing import Fault, git_state, run, saved_contents, shell, state, succeed, talking

CASES = int(os.environ.get("CODEACT_UNDO_CASES", "16"))
NAMES = ["a", "b", "c.txt", "data", "build", "é f", "[x]"]
PATTERNS = [
    *("data/", "/build", "a/*", "!a/b", "b/**", "!b/data/", "*.txt", "**/a/b", "d?t[a-c]", "!data", "*", "!*/"),
    *("\\[x]", "é*", "build/ ", "*/b/", "[!a-c]*/", "a/**/data", "!c.txt", "[[:alpha:]]"),
]
EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
COMMIT = "git add -A; git commit -qm {word}"
GIT_COMMANDS = [
    *(COMMIT, COMMIT, "git add -A", "git add -f .; git commit -qm {word}", "git commit -q --amend -am {word}"),
    *("git reset -q --hard", "git reset -q --hard HEAD~", "git reset -q HEAD~", "git rm -rq --cached ."),
    *("git checkout -qb {word}", "git checkout -q side", "git checkout -q --detach", "git branch -m {word}"),
    *("git branch -D side", "git branch -f side", "git tag -f v1", "git tag -d v1", "git tag -a {word} -m x"),
    *("git stash -u", "git stash pop", "git stash clear", "git stash drop", "git merge side", "git rebase side"),
    *("git gc -q", "git pack-refs --all", "git reflog expire --expire=now --all; git gc -q --prune=now"),
    *("git clean -fdxq", "git status", "rm -rf .git", "rm -rf .git; git init -q .", "rm -rf .git/objects/??"),
]


class Editor:
    """Changes the current folder at random. Each content that it writes is new."""

    def __init__(self, chance):
        self.chance = chance

    def word(self):
        return f"w{self.chance.getrandbits(40):x}"

    def new_path(self):
        return "/".join(self.chance.choices(NAMES, k=self.chance.randint(1, 3)))

    def old_path(self):
        return self.chance.choice(sorted(state(".", with_git=False)) or ["a"])

    def act(self, count, with_git):
        actions = [self.write] * 3 + [self.append, self.remove, self.move, self.move, self.swap, self.chmod]
        actions += [self.symlink, self.hard_link, self.ignore] + [self.git] * (5 if with_git else 0)
        for _ in range(count):
            with contextlib.suppress(OSError):
                self.chance.choice(actions)()

    def place(self, path):
        """Return the path, with its folders made. It never leads through a link."""
        folder = os.path.dirname(path) or "."
        if os.path.realpath(folder) != os.path.abspath(folder) or os.path.islink(path):
            raise OSError
        os.makedirs(folder, exist_ok=True)
        return path

    def write(self, path=None, mode="wb"):
        with open(self.place(path or self.new_path()), mode) as file:
            file.write(self.word().encode() + self.chance.choice([b"\n", b"\r\n", b"\0\xff" * 40_000]))

    def append(self):
        self.write(self.old_path(), "ab")

    def remove(self, path=None):
        path = path or self.old_path()
        shutil.rmtree(path) if stat.S_ISDIR(os.lstat(path).st_mode) else os.unlink(path)

    def move(self):
        os.rename(self.old_path(), self.place(self.new_path()))

    def swap(self):
        path = self.old_path()
        was_folder = stat.S_ISDIR(os.lstat(path).st_mode)
        self.remove(path)
        self.write(path if was_folder else f"{path}/{self.chance.choice(NAMES)}")

    def chmod(self):
        path = self.place(self.old_path())
        os.chmod(path, self.chance.choice([0o700, 0o775] if os.path.isdir(path) else [0o600, 0o755, 0o444]))

    def symlink(self):
        os.symlink(self.chance.choice(["..", "a", self.word()]), self.place(self.new_path()))

    def hard_link(self):
        os.link(self.place(self.old_path()), self.place(self.new_path()))

    def ignore(self):
        folder = self.chance.choice([".", ".", "a", "b"])
        with open(self.place(f"{folder}/.gitignore"), "w", newline=self.chance.choice(["\n", "\r\n"])) as file:
            file.write("".join(f"{each}\n" for each in self.chance.sample(PATTERNS, self.chance.randint(1, 4))))

    def git(self):
        command = self.chance.choice(GIT_COMMANDS).format(word=self.word())
        print(command)
        shell(f"test -d .git; {command}", check=False)

    def make_workspace(self, with_git):
        self.ignore()
        for _ in range(8):
            with contextlib.suppress(OSError):
                self.write()
        if with_git:
            shell("git init -qb main .; git add -A; git commit -qm first --allow-empty; git tag v1; git branch side")
            for command in (COMMIT, COMMIT, self.chance.choice(["git stash -u", "git gc -q", "git add -A"])):
                self.act(3, with_git=False)
                shell(command.format(word=self.word()), check=False)
        self.act(3, with_git=False)


def files_that_git_would_track(scratch):
    """Outside a repository git is asked through an empty one."""
    place = (
        "" if os.path.isdir(".git") else f"git init -q --bare '{scratch}'; export GIT_DIR='{scratch}' GIT_WORK_TREE=.;"
    )
    return set(shell(f"{place} git ls-files -z --cached --others --exclude-standard").split("\0"))


def listed(output, *labels):
    found = re.findall(rf"^  (?:{'|'.join(labels)}) (.+)$", output, re.MULTILINE)
    return {name.removesuffix("/") for each in found for name in each.split(" to ")}


def is_named_as_left(path, output):
    names = re.findall(r"^  (.+?)(/?) \(", output.partition("Not taken back:")[2], re.MULTILINE)
    return any(path == name or (is_group and path.startswith(f"{name}/")) for name, is_group in names)


def changed(one, other):
    return {path for path in one.keys() | other.keys() if one.get(path) != other.get(path)}


def undos_in(home):
    events = [json.loads(line) for line in next(home.rglob("events.jsonl")).read_text().splitlines()]
    return [event for event in events if event.get("type") == "undo"]


def random_fault(chance):
    kind = chance.choice(["kill", "kill", "interrupt", "refuse", "full"])
    return Fault(kind, chance.choice([0, 9000, 50_000, 200_000]) if kind == "full" else chance.randint(1, 70))


def run_through_faults(chance, home, arguments):
    """Run the command until it ends well. No run before that may claim to have."""
    count = len(undos_in(home))
    for _ in range(chance.choice([0, 1, 1, 3])):
        done = run(*arguments, fault=random_fault(chance))
        assert (done.status == 0) == (len(undos_in(home)) > count), done.output
        if done.status == 0:
            return done.output
    output = succeed(*arguments)
    assert len(undos_in(home)) == count + 1
    return output


@pytest.mark.parametrize("seed", range(CASES))
def test_nothing_is_lost_and_the_report_matches_the_disk(seed, workspace, home, tmp_path, record_property):
    chance = random.Random(seed)
    editor = Editor(chance)
    has_git = chance.random() < 0.7
    editor.make_workspace(has_git)
    covered = files_that_git_would_track(tmp_path / "empty.git")
    before, git_before = state(workspace, False), git_state()
    turns = chance.choice([1, 1, 2])
    with talking() as take_turn:
        take_turn("true")
        for _ in range(turns):
            take_turn(lambda: editor.act(chance.randint(1, 7), has_git))
    after = state(workspace, False)
    editor.act(chance.choice([0, 0, 1, 3]), with_git=False)
    edited, git_edited, with_git_files = state(workspace, False), git_state(), state(workspace)
    is_git_whole = has_git and "whole" in shell("git --git-dir .git fsck && echo whole", check=False)
    with_git = chance.random() < 0.4
    arguments = ["undo", *(["--to", 2] if turns > 1 else []), *(["--git"] if with_git else [])]

    run(*arguments, "--dry-run", fault=random_fault(chance))
    preview = succeed(*arguments, "--dry-run")
    is_refused = "It would refuse" in preview
    if is_refused:
        assert changed(after, edited), preview
        assert run(*arguments).status == 1
        arguments.append("--force")
    assert state(workspace) == with_git_files

    if chance.random() < 0.3:
        run(*arguments, fault=Fault("kill", chance.randint(10, 40)))
        if undos_in(home):
            record_property("outcome", "ended before its kill")
            return
        record_property("rolled back", run("undo", "--redo").status == 0)
        assert state(workspace) == with_git_files

    output = run_through_faults(chance, home, arguments)
    undone = state(workspace, False)
    assert {content for _, content in edited.values()} - {content for _, content in undone.values()} - {None} <= (
        saved_contents(home)
    )
    assert {path for path in listed(preview, "Restore") if undone[path] != before[path]} == set()
    assert listed(preview, "Delete").isdisjoint(undone)
    for path in changed(before, after):
        may_stay = is_named_as_left(path, output) and not (path in covered and path in before)
        assert undone.get(path) == before.get(path) or may_stay, path
    # A write in place also shows under the file's other names.
    unlisted = changed(edited, undone) - listed(preview, "Restore", "Delete", "Move back")
    assert {path for path in unlisted if os.lstat(path).st_nlink == 1 or undone[path] != before.get(path)} == set()
    if not is_refused:
        needed_folders = {path for path in undone.keys() - edited.keys() if undone[path][1] is None}
        assert (changed(after, edited) - needed_folders).isdisjoint(changed(edited, undone))
    if has_git:
        check_history(git_before, git_edited, with_git, output)

    run_through_faults(chance, home, ["undo", "--redo"])
    assert state(workspace, False) == edited
    if is_git_whole and git_edited["commits"]:  # A redo does not damage objects again.
        assert git_state() == git_edited
    record_property("outcome", "refused, then forced" if is_refused else "undone")


def check_history(before, edited, with_git, output):
    if with_git or edited["commits"]:  # git's own checkout of an empty index makes fsck miss the empty tree.
        shell(f'faults=$(git fsck --no-dangling --no-reflogs) || test "$faults" = "missing tree {EMPTY_TREE}"')
    undone = git_state()
    if with_git:
        assert undone == before
        return
    if not edited["commits"] and not undone["commits"]:  # A ref stays whose object one turn both made and deleted.
        shell(f"git rev-list --objects {' '.join(before['commits'] + before['stash'])}")
        return
    assert set(before["commits"]) | set(edited["commits"]) <= set(undone["commits"])
    assert set(before["stash"]) | set(edited["stash"]) == set(undone["stash"])
    assert {line.split()[0] for line in before["refs"]} <= {line.split()[0] for line in undone["refs"]}
    assert ("HEAD moved" in output) == (undone["head"] != before["head"])
    if undone["head"][-1:] == before["head"][-1:]:
        assert undone["index"] == before["index"]
