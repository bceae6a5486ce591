"""Plans what happens to a repository's refs and its stash.

What a turn deleted or rewound comes back. What it added stays, unless the user asks with `--git`.
"""

import re
from collections.abc import Iterator

from codeact.store.undo.changes import Change
from codeact.store.undo.git_state import (
    STASH,
    STASH_ENTRY,
    SYMBOLIC,
    GitState,
    as_bytes,
    is_ancestor,
    label_of,
    resolve,
)
from codeact.store.undo.plan import Plan
from codeact.store.undo.ref_tally import RefOutcome, RefTally

_BRANCHES = "refs/heads/"
_KINDS = {_BRANCHES: "branch ", "refs/tags/": "tag ", "refs/remotes/": ""}
_SHORT_ID_CHARS = 7
_COMMITTER = "codeact <codeact@localhost>"


class RefPlanner:
    """This planner works out `refs`, the values that the refs are to have, and plans the files that store them."""

    def __init__(self, plan: Plan, now: GitState, with_git: bool) -> None:
        self.refs = dict(now.refs)
        self.logs: dict[str, str] = {}
        """The new text of each reflog that is to change, by its path in the git folder."""
        self._plan = plan
        self._folder = now.folder
        self._own = now.own
        self._now = now
        self._label = label_of(plan.now.extent, now.folder)
        self._with_git = with_git
        self._stash = dict(now.stash)
        self._folders = {folder for name in now.refs for folder in _folders_of(name)}
        """Each folder that holds a ref, or did so earlier in the plan."""
        self._tally = RefTally(())

    def take_back(self, changes: dict[str, Change[str]], before: GitState) -> None:
        changes = {name: change for name, change in changes.items() if self._now.values.get(name) != change.old}
        stash = {name.removeprefix(STASH_ENTRY): each for name, each in changes.items() if name.startswith(STASH_ENTRY)}
        self._take_back_stash(stash, before)
        if self._stash:
            changes.pop(STASH, None)
        if "HEAD" in changes:
            self._take_back_ref("HEAD", changes["HEAD"])
        refs = [name for name in changes if name.startswith("refs/")]
        self._tally = RefTally(refs)
        # New refs are handled first, because one of them may be in the way of a ref that comes back.
        for name in sorted(refs, key=lambda name: changes[name].old is not None):
            self._take_back_ref(name, changes[name])
        for sentence in self._tally.sentences(RefOutcome.RESTORED, RefOutcome.REMOVED):
            self._note_restored(sentence)
        for sentence in self._tally.sentences(RefOutcome.KEPT_NEW, RefOutcome.KEPT_MOVED):
            self._plan.git_kept.append(f"{self._label}{sentence}")

    def add_steps(self, time: int) -> None:
        """Plan the files. Each move is logged, so that git keeps the commits that it leaves behind."""
        now = self._now.refs
        moves = [(resolve(now, "HEAD"), resolve(self.refs, "HEAD"))]
        changed = [name for name in sorted(now.keys() | self.refs.keys()) if now.get(name) != self.refs.get(name)]
        for name in changed:
            file = f"{self._own}HEAD" if name == "HEAD" else name
            if name in self.refs:
                self._write(file, f"{self.refs[name]}\n")
            else:
                self._remove(name)
            if name.startswith(_BRANCHES) and name in self.refs:
                self._log(f"logs/{name}", resolve(now, name), resolve(self.refs, name), time)
            elif name.startswith(_BRANCHES) and resolve(now, name) != moves[-1][0]:
                moves.insert(0, (resolve(now, name), moves[-1][0]))
        for old, new in moves:
            self._log(f"{self._own}logs/HEAD", old, new, time)
        if deleted := {name for name in changed if name not in self.refs and name in self._now.packed_refs}:
            entries = re.findall(r"[^\n]*\n(?:\^[^\n]*\n)?", self._now.text("packed-refs"))
            kept = (entry for entry in entries if entry.partition(" ")[2].partition("\n")[0] not in deleted)
            self._write("packed-refs", "".join(kept))
        if list(self._stash) != list(self._now.stash) and STASH in self.refs:
            self.logs[f"logs/{STASH}"] = _stash_log(self._stash)
        for name, text in self.logs.items():
            if self._can_write_reflog(name):
                self._write(name, text)

    def _take_back_ref(self, name: str, change: Change[str]) -> None:
        current = self._now.values.get(name)
        if reason := self._why_it_must_stay(name, change, current):
            self._plan.git_kept.append(f"{self._label}{describe_ref(name)} stays as it is: {reason}.")
            return
        if not self._with_git and not self._was_destroyed(name, change):
            self._note_staying(name, change)
            return
        if change.old is not None and (other := self._clashing_ref(name)):
            branch = self._keep_on_branch("restored", name, resolve({name: change.old}, name))
            self._note_restored(
                f"{describe_ref(name)} cannot exist beside {describe_ref(other)}, so it is back as {branch}."
            )
            return
        is_conflict = change.was_edited_between or current != change.new
        if is_conflict:
            self._plan.conflicts.append(f"{self._label}{describe_ref(name)}")
        if change.old is None:
            self.refs.pop(name, None)
            if not self._tally.count_if_many(name, RefOutcome.REMOVED):
                self._note_restored(f"{describe_ref(name)} is removed; it was at {short(current)}.")
            return
        self.refs[name] = change.old
        self._folders.update(_folders_of(name))
        if not self._tally.count_if_many(name, RefOutcome.RESTORED):
            origin = f", from {short(current)}" if current else ""
            self._note_restored(f"{describe_ref(name)} is back at {short(change.old)}{origin}.")
        if (is_conflict or not self._with_git) and self._would_be_lost(name, current, change.old):
            self._note_restored(f"The newer commits stay, on {self._keep_on_branch('undone', name, current)}.")

    def _why_it_must_stay(self, name: str, change: Change[str], current: str | None) -> str | None:
        if current is None:
            return None
        if name in self._now.checked_out_elsewhere:
            return "another worktree has it checked out"
        if change.old is None and name == "HEAD":
            return "it was missing before"
        if change.old is None and self._with_git and self.refs.get("HEAD") == f"{SYMBOLIC}{name}":
            return "it is checked out"
        return None

    def _was_destroyed(self, name: str, change: Change[str]) -> bool:
        """Tell whether the turn took something away from the ref, rather than made it or added to it."""
        if change.old is None or change.new is None:
            return change.new is None
        if name == "HEAD" and resolve(self._now.refs, name) is None:  # It is on a branch with no commit to keep.
            return True
        if change.old.startswith(SYMBOLIC) or change.new.startswith(SYMBOLIC) or name.startswith("refs/remotes/"):
            return False
        return name.startswith("refs/tags/") or not is_ancestor(self._plan.now.store, change.old, change.new)

    def _note_staying(self, name: str, change: Change[str]) -> None:
        if name not in self.refs:
            return
        self._plan.has_more_for_git = True
        if name == "HEAD" or self.refs.get("HEAD") == f"{SYMBOLIC}{name}":
            return  # The sentence on HEAD covers it.
        if self._tally.count_if_many(name, RefOutcome.KEPT_MOVED if change.old else RefOutcome.KEPT_NEW):
            return
        what = f"moved from {short(change.old)} to" if change.old else "is new, and stays at"
        self._plan.git_kept.append(f"{self._label}{describe_ref(name)} {what} {short(self.refs[name])}.")

    def _would_be_lost(self, name: str, current: str | None, restored: str) -> bool:
        if current is None or current.startswith(SYMBOLIC) or not (name == "HEAD" or name.startswith(_BRANCHES)):
            return False
        if any(value == current and other.startswith(_BRANCHES) for other, value in self.refs.items()):
            return False
        tip = resolve(self.refs | {name: restored}, name)
        return tip is None or not is_ancestor(self._plan.now.store, current, tip)

    def _keep_on_branch(self, prefix: str, name: str, commit: str | None) -> str:
        branch = f"{_BRANCHES}codeact-{prefix}-{name.rpartition('/')[2][:100]}-{short(commit)}"
        if commit:
            self.refs[branch] = commit
        return describe_ref(branch)

    def _clashing_ref(self, name: str) -> str | None:
        """Return a ref that keeps this one from existing, since git cannot have both `a` and `a/b`."""
        if name in self.refs:
            return None
        inside = [other for other in self.refs if other.startswith(f"{name}/")] if name in self._folders else []
        return next((other for other in (*_folders_of(name), *inside) if other in self.refs), None)

    def _take_back_stash(self, changes: dict[str, Change[str]], before: GitState) -> None:
        dropped = [commit for commit, change in changes.items() if change.old]
        added = [commit for commit, change in changes.items() if not change.old]
        if added and not self._with_git:
            self._plan.has_more_for_git = True
            self._plan.git_kept.append(f"{self._label}The stash keeps {_count_of_entries(added)} that the turn added.")
            added = []
        if not (dropped or added):
            return
        unknown = f"{_COMMITTER} 0 +0000\tstash"
        wanted = {*self._stash, *dropped}.difference(added)
        lines = dict.fromkeys([*before.stash, *dropped], unknown) | before.stash | self._stash
        self._stash = {commit: line for commit, line in lines.items() if commit in wanted}
        self.refs.pop(STASH, None)
        if self._stash:
            self.refs[STASH] = list(self._stash)[-1]
        if dropped:
            self._note_restored(f"The stash has {_count_of_entries(dropped)} back.")
        if added:
            self._note_restored(f"The stash loses {_count_of_entries(added)}: {', '.join(map(short, added))}.")

    def _log(self, file: str, old: str | None, new: str | None, time: int) -> None:
        if old == new or not (new or old):
            return
        zero = "0" * len(new or old or "")
        earlier = self.logs.get(file, self._now.text(file))
        self.logs[file] = f"{earlier}{old or zero} {new or zero} {_COMMITTER} {time} +0000\tcodeact undo\n"

    def _can_write_reflog(self, name: str) -> bool:
        """Tell whether a reflog can be written without replacing a folder, another ref's log or an uncovered file."""
        path = f"{self._folder}/{name}"
        existing = self._plan.final_entry(path)
        parents = (self._plan.final_entry(each) for each in self._plan.parents(path))
        is_free = existing is None or (not existing.is_folder and existing.is_covered)
        return is_free and all(each is None or each.is_folder for each in parents)

    def _remove(self, name: str) -> None:
        for file in (name, f"logs/{name}"):
            self.logs.pop(file, None)
            entry = self._plan.now.entry(f"{self._folder}/{file}")
            if entry is not None and not entry.is_folder:
                self._plan.put(f"{self._folder}/{file}", None, self._folder)

    def _write(self, name: str, text: str) -> None:
        self._plan.write(f"{self._folder}/{name}", as_bytes(text), self._folder)

    def _note_restored(self, sentence: str) -> None:
        self._plan.git_restored.append(f"{self._label}{sentence}")


def describe_head(refs: dict[str, str]) -> str:
    """Return where HEAD is, such as `main (1a2b3c4)`."""
    commit = resolve(refs, "HEAD")
    if not refs.get("HEAD", "").startswith(SYMBOLIC):
        return short(commit)
    return f"{short(refs['HEAD'])} ({short(commit) if commit else 'no commit'})"


def describe_ref(name: str) -> str:
    for prefix, kind in _KINDS.items():
        if name.startswith(prefix):
            return f"{kind}{name.removeprefix(prefix)}"
    return name


def short(value: str | None) -> str:
    if value is not None and value.startswith(SYMBOLIC):
        return value.removeprefix(SYMBOLIC).removeprefix(_BRANCHES)
    return (value or "nothing")[:_SHORT_ID_CHARS]


def _folders_of(name: str) -> Iterator[str]:
    return (name[: slash.start()] for slash in re.finditer("/", name))


def _count_of_entries(commits: list[str]) -> str:
    return "1 entry" if len(commits) == 1 else f"{len(commits)} entries"


def _stash_log(stash: dict[str, str]) -> str:
    """Return the text of the stash's reflog. Each line begins with the commit of the line before."""
    commits = list(stash)
    earlier = [*("0" * len(first) for first in commits[:1]), *commits]
    return "".join(f"{old} {new} {stash[new]}\n" for old, new in zip(earlier, commits, strict=False))
