"""All that an undo would do, and all that it would leave. Nothing here touches the disk."""

import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from codeact.store.checkpoints import git_index
from codeact.store.checkpoints.entries import Entry, content_id, has_same_content, has_same_size_and_time
from codeact.store.checkpoints.snapshot import Snapshot
from codeact.store.checkpoints.store import Store
from codeact.store.undo.uncovered import ChangeKind, UncoveredChange

PLAIN_FOLDER = Entry(stat.S_IFDIR | 0o755)


@dataclass
class Step:
    """A step turns what is at a path into what is wanted there. None means that nothing is at the path."""

    path: str
    current: Entry | None
    wanted: Entry | None
    repository: str | None = None
    data: bytes | None = None
    """The wanted bytes, if the plan composed them."""
    saved_file: Path | None = None
    """Where an earlier undo saved the wanted file, if the store has no copy."""
    moved_from: str | None = None
    """Where the turn moved the wanted file to."""
    is_in_place: bool = False
    """Whether to write into the present file, which has other hard links."""
    linked_to: str | None = None
    """The file of which the wanted one was a hard link."""

    def is_done(self, now: Snapshot) -> bool:
        found = now.entry(self.path)
        if found is None or self.wanted is None:
            return found is self.wanted
        if self.moved_from:
            return found.inode == self.wanted.inode
        if self.saved_file:
            return found.mode == self.wanted.mode and has_same_size_and_time(found, self.wanted)
        if self.data is not None and found.content == self.wanted.content:
            return True
        return is_equivalent(now.store, self, found, self.wanted)


def is_equivalent(store: Store, step: Step, one: Entry | None, other: Entry | None) -> bool:
    """Tell whether both have the same content.

    git rewrites its index by itself, so two indexes count as the same if they stage the same files.
    """
    if has_same_content(one, other):
        return True
    if one is None or other is None or not step.repository or os.path.basename(step.path) != "index":
        return False
    if not all(each.coverage == "copied" and stat.S_ISREG(each.mode) for each in (one, other)):
        return False
    return git_index.digest(store.read(one.content)) == git_index.digest(store.read(other.content))


@dataclass
class Plan:
    """A plan says what an undo is to do to the workspace, whose present state is the snapshot `now`."""

    now: Snapshot
    steps: dict[str, Step] = field(default_factory=dict)
    done: list[Step] = field(default_factory=list)
    """The steps that an earlier run of the same undo has taken."""
    conflicts: list[str] = field(default_factory=list)
    """What it would replace although that is not as the turn left it, by the names that the user knows."""
    uncovered: dict[str, UncoveredChange] = field(default_factory=dict)
    """The paths whose change cannot be taken back, each with what happened to it."""
    kept: dict[str, str] = field(default_factory=dict)
    """The other paths that stay, each with the reason."""
    git_restored: list[str] = field(default_factory=list)
    git_kept: list[str] = field(default_factory=list)
    git_locks: list[str] = field(default_factory=list)
    """The lock files that git has made since the turn, in the repositories that the plan changes."""
    warnings: list[str] = field(default_factory=list)
    has_more_for_git: bool = False
    """Whether `--git` would take back more."""

    @property
    def paths(self) -> set[str]:
        """Return every path that the steps change, and the git folders in which they do."""
        steps = self.steps.values()
        return {path for step in steps for path in (step.path, step.moved_from, step.repository) if path}

    def put(self, path: str, wanted: Entry | None, repository: str | None = None) -> Step:
        self.steps[path] = Step(path, self.now.entry(path), wanted, repository)
        return self.steps[path]

    def write(self, path: str, data: bytes, repository: str) -> None:
        """Plan a file of git's with these bytes, unless it has them already."""
        current = self.now.entry(path)
        is_file = current is not None and stat.S_ISREG(current.mode)
        template = current if current and is_file else Entry(stat.S_IFREG | 0o644)
        wanted = template._replace(coverage="copied", content=content_id(data), links=1)
        if not has_same_content(current, wanted):
            self.put(path, wanted, repository).data = data

    def remove_all(self, path: str, repository: str | None) -> None:
        for each, _ in self.now.walk(path):
            self.put(each, None, repository)
        self.put(path, None, repository)

    def add_conflict(self, path: str) -> None:
        self.conflicts.append(self.now.extent.shown(path))

    def add_uncovered(self, path: str, kind: ChangeKind, detail: str = "") -> None:
        self.uncovered[path] = UncoveredChange(kind, detail)

    def final_entry(self, path: str) -> Entry | None:
        return self.steps[path].wanted if path in self.steps else self.now.entry(path)

    def parents(self, path: str) -> Iterator[str]:
        """Yield the folders that hold the path, from the nearest up to its root."""
        roots = self.now.extent.roots
        while path not in roots and path != os.sep:
            path = os.path.dirname(path)
            yield path
