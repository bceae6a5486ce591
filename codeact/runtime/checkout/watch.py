"""Notices what the user does on the host that a running sandbox's mounts no longer fit."""

import contextlib
import os
import threading
from pathlib import Path

from codeact.runtime.checkout.covers import Covers
from codeact.runtime.checkout.folders import Folder
from codeact.runtime.checkout.git_access import GitAccess


class Watch:
    """The watch notices changes on the host that call for a new sandbox.

    A mount stays on the file that it was made on, so it does not guard a file that is new or replaces that one.
    """

    def __init__(self) -> None:
        self.covers: list[Covers] = []
        self._git: GitAccess | None = None
        self._guarded: dict[Path, int | None] = {}
        self._dot_gits: dict[Path, int | None] = {}
        self._worktree_lists: list[int | None] = []
        self._descriptors: list[int] = []
        self._new_venv: Path | None = None
        self._scanning = threading.Lock()

    def follow(self, git: GitAccess, guarded: list[Path], folders: list[Folder]) -> None:
        self._git = git
        self._worktree_lists = [_changed_at(each) for each in git.worktree_lists()]
        self._guarded = {path: _inode(path) for path in guarded}
        self._dot_gits = {each.source / ".git": _inode(each.source / ".git") for each in folders}
        for path in guarded:
            with contextlib.suppress(OSError):  # While it is open, no other file can be given its inode.
                self._descriptors.append(os.open(path, os.O_RDONLY | os.O_NONBLOCK))

    def unguarded(self) -> Path | None:
        """Return a path that the sandbox could now change, though it must not."""
        for path, inode in (self._guarded | self._dot_gits).items():
            if _inode(path) != inode:
                return path
        return next(filter(None, (each.replaced() for each in self.covers)), self._new_venv)

    def note_action(self) -> None:
        """Accept each `.git` that appeared or vanished during an action.

        Such a repository is the agent's own, and is no reason to restart the sandbox and end the agent's shell.
        """
        for path, inode in self._dot_gits.items():
            if inode is None or _inode(path) is None:
                self._dot_gits[path] = _inode(path)

    def needs_rescan(self) -> bool:
        return not self._scanning.locked() and any(each.needs_rescan() for each in self.covers)

    def rescan(self) -> None:
        """Look for new environments. This may block."""
        with self._scanning:
            for each in self.covers:
                self._new_venv = each.rescan() or self._new_venv

    def new_links(self) -> dict[str, str]:
        """Return the links that git needs, if the user has added a worktree since the last call."""
        if self._git is None:
            return {}
        now = [_changed_at(each) for each in self._git.worktree_lists()]
        before = self._worktree_lists
        self._worktree_lists = now
        return {} if now == before else self._git.links()

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())


def _inode(path: Path) -> int | None:
    try:
        return os.lstat(path).st_ino
    except OSError:
        return None


def _changed_at(worktree_list: Path) -> int | None:
    """Return when an entry was last added or moved. git writes an entry's `gitdir` a moment after the entry."""
    times = []
    for path in worktree_list.glob("*/gitdir"):
        with contextlib.suppress(OSError):
            times.append(os.lstat(path).st_ctime_ns)
    return max(times, default=None)
