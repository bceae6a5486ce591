"""Finds what an attempt changed in its copy of a folder, and whether the user has changed the same paths meanwhile."""

import os
import re
import stat
from pathlib import Path

from codeact.store.checkpoints import git_index
from codeact.store.checkpoints.scanner import CACHES
from codeact.store.copies.landing import Change, stamp_of
from codeact.store.reading import reading

_BLOCK_BYTES = 1024 * 1024
_IN_GIT_FOLDER = re.compile(r"(?:.*/)?\.git/(?:(?:modules|worktrees)/.+?/)?(index|objects/.+|.+\.lock)")

Status = os.stat_result | None


class Comparison:
    """Compares three states of one folder: as the attempts began, as the winner left it, and as the user has it now."""

    def __init__(self, base: Path, winner: Path, current: Path, copied_at: int, is_git_folder: bool) -> None:
        """`copied_at` lies after the time of every file that was copied for the winner, and before its work."""
        self.changes: list[Change] = []
        self.conflicts: list[Path] = []
        self._base = base
        self._winner = winner
        self._current = current
        self._copied_at = copied_at
        self._prefix = ".git/" if is_git_folder else ""
        self._visit_folder("", has_base=True)

    def _visit_folder(self, folder: str, has_base: bool) -> None:
        old = _listing(self._base / folder) if has_base else {}
        new = _listing(self._winner / folder)
        for name in sorted(old.keys() | new.keys()):
            self._visit(os.path.join(folder, name), old.get(name), new.get(name))

    def _visit(self, name: str, old: Status, new: Status) -> None:
        if old and new and _is_untouched(old, new, self._copied_at):
            return
        current = self._status_now(name)
        if _is_folder(new) and (_is_folder(old) or (old is None and _is_folder(current))):
            self._visit_folder(name, has_base=old is not None)
            if old and new and old.st_mode != new.st_mode:
                self._add(name, "mode", None, is_conflict=not _is_folder(current))
            return
        in_git_folder = _IN_GIT_FOLDER.fullmatch(self._prefix + name)
        if in_git_folder and in_git_folder[1].endswith(".lock"):
            return
        # The user's own commits may need an object that the winner pruned, and one name always has one content.
        if in_git_folder and in_git_folder[1].startswith("objects/") and (new is None or current is not None):
            return
        is_index = bool(in_git_folder and in_git_folder[1] == "index")
        before = (self._base / name, old)
        after = (self._winner / name, new)
        now = (self._current / name, current)
        if not (_is_same(before, after, is_index) or _is_same(now, after, is_index)):
            stamp = stamp_of(str(self._current / name)) if current else None
            has_parent = _is_folder(self._status_now(os.path.dirname(name)))
            is_conflict = not (has_parent and _is_same(before, now, is_index))
            self._add(name, "delete" if new is None else "put", stamp, is_conflict)

    def _status_now(self, name: str) -> Status:
        """Return the status of the user's path. One that lies behind a link is not there."""
        path = self._current / name
        if os.path.realpath(path.parent) != str(path.parent) and name:
            return None
        try:
            return os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def _add(self, name: str, kind: str, stamp: str | None, is_conflict: bool) -> None:
        if is_conflict:
            self.conflicts.append(self._current / name)
        else:
            self.changes.append(Change(str(self._current), name, kind, str(self._winner), stamp))


def _listing(folder: Path) -> dict[str, os.stat_result]:
    """Return the status of each file, folder and link, without caches."""
    with os.scandir(folder) as entries:
        statuses = {entry.name: entry.stat(follow_symlinks=False) for entry in entries}
    kinds = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
    return {name: each for name, each in statuses.items() if stat.S_IFMT(each.st_mode) in kinds and name not in CACHES}


def _is_untouched(old: os.stat_result, new: os.stat_result, copied_at: int) -> bool:
    """An edit can keep a file's size and its time of modification, but not its ctime."""
    has_same_status = (old.st_mode, old.st_size, old.st_mtime_ns) == (new.st_mode, new.st_size, new.st_mtime_ns)
    return stat.S_ISREG(new.st_mode) and has_same_status and new.st_ctime_ns < copied_at


def _is_folder(status: Status) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode)


def _is_same(one: tuple[Path, Status], other: tuple[Path, Status], is_index: bool = False) -> bool:
    path, status = one
    other_path, other_status = other
    if status is None or other_status is None:
        return status is other_status
    if status.st_mode != other_status.st_mode:
        return False
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(path) == os.readlink(other_path)
    if stat.S_ISDIR(status.st_mode):
        inside = _listing(path)
        others = _listing(other_path)
        names = inside.keys() | others.keys()
        return all(_is_same((path / name, inside.get(name)), (other_path / name, others.get(name))) for name in names)
    if is_index:  # `git status` rewrites the index, even if nothing is staged.
        return git_index.digest(path.read_bytes()) == git_index.digest(other_path.read_bytes())
    return status.st_size == other_status.st_size and _has_same_bytes(path, other_path)


def _has_same_bytes(path: Path, other_path: Path) -> bool:
    """`filecmp` is of no use here, since it remembers its verdict for as long as the sizes and times stay."""
    with reading(path) as file, reading(other_path) as other:
        while block := file.read(_BLOCK_BYTES):
            if block != other.read(_BLOCK_BYTES):
                return False
    return True
