"""Puts the winner's changes into the user's folder: all of them, or none.

No file system can change several paths at once. So the new files are first staged, and then only renamed into place,
by a process of its own, which a kill of codeact does not reach. If that is killed too, its journal lets the next run
finish. Each rename can be seen from the staging folder, so none is made twice.
"""

import contextlib
import errno
import fcntl
import hashlib
import json
import os
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from codeact.errors import StorageError
from codeact.store.copies.trees import TreeCopier, remove_tree
from codeact_worker.protocol.safe_folder import FOLDER, SafeFolder, status_in

JOURNAL = "landing.json"
ABOUT = "about.json"
LANDED = "landed"
_STAGED = "staged"
_TIME_SCALE = 1_000_000


class Change(NamedTuple):
    """One path to put, to delete or to give another mode. A new or deleted folder is one change."""

    root: str
    name: str
    kind: str
    copy: str
    """The winner's copy of the root."""
    stamp: str | None
    """What the user's path was like when the change was planned."""


def stamp_of(name: str, parent: int | None = None) -> str | None:
    """Return a text that changes with the path and with all that it holds, or None if nothing is there."""
    status = status_in(parent, name)
    if status is None:
        return None
    statuses = [status]
    if stat.S_ISDIR(status.st_mode):
        for _, folders, files, folder in os.fwalk(name, dir_fd=parent):
            statuses += filter(None, (status_in(folder, each) for each in (*folders, *files)))
    facts = sorted((each.st_ino, each.st_size, each.st_mtime_ns) for each in statuses)
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def land(changes: list[Change], folder: Path) -> None:
    """Make the changes, with the journal in `folder`. Raises `StorageError` if they were not made."""
    draft = folder / f"{JOURNAL}.draft"
    draft.write_text(json.dumps(changes))
    draft.replace(folder / JOURNAL)
    process = subprocess.run(
        [sys.executable, "-P", "-m", __name__, str(folder)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        cwd="/",
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))},
        start_new_session=True,
        check=False,
    )
    if process.returncode < 0 and (folder / JOURNAL).exists():  # Only that process was killed.
        _Landing(folder).run()
    elif process.returncode > 0:
        raise StorageError(process.stderr.decode(errors="replace").strip().rpartition("\n")[2])


def finish_landing(folder: Path) -> list[str] | None:
    """Finish what a killed run left half done. Return the paths that stay as the user has changed them since.

    Return None if the user's folder has not been touched, or has all the changes already.
    """
    return _Landing(folder).recover()


class _Landing:
    """Carries out the journal in one folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._changes: list[Change] = []
        self._stages: dict[str, Path] = {}

    def run(self) -> None:
        with self._journal() as is_open:
            if not is_open:
                raise StorageError("Its journal has been removed")
            try:
                self._stage()
                for number, change in enumerate(self._changes):
                    self._make(number, change)
            except OSError as error:
                self._roll_back()
                self._end()
                raise StorageError(f"{error.filename}: {error.strerror}") from None
            (self._folder / LANDED).touch()
            self._end()

    def recover(self) -> list[str] | None:
        with self._journal() as is_open:
            if not is_open:
                return None
            skipped = None
            if (self._folder / _STAGED).exists():
                skipped = []
                for number, change in enumerate(self._changes):
                    try:
                        self._make(number, change)
                    except OSError:
                        skipped.append(change.name)
                (self._folder / LANDED).touch()
            self._end()
            return skipped

    @contextlib.contextmanager
    def _journal(self) -> Iterator[bool]:
        """Wait for any process that is at work on it, and tell whether there is still something to do."""
        try:
            file = (self._folder / JOURNAL).open("rb")
        except FileNotFoundError:
            yield False
            return
        with file:
            fcntl.flock(file, fcntl.LOCK_EX)
            self._changes = [Change(*each) for each in json.load(file)]
            for number, root in enumerate(dict.fromkeys(change.root for change in self._changes)):
                inside = Path(root, f".codeact-{self._folder.name}")
                self._stages[root] = self._folder / f"stage-{number}" if _can_rename(inside, self._folder) else inside
            yield (self._folder / JOURNAL).exists()

    def _stage(self) -> None:
        if (self._folder / _STAGED).exists():
            return
        self._remove_stages()
        for stage in self._stages.values():
            stage.mkdir(mode=0o700)
        moves = {Path(change.copy): Path(change.root) for change in self._changes}
        copier = TreeCopier(
            new_time=_as_if_just_now((self._folder / ABOUT).stat().st_mtime_ns), moves=list(moves.items())
        )
        for number, change in enumerate(self._changes):
            if change.kind == "put":
                copier.copy(Path(change.copy, change.name), self._stages[change.root] / f"new-{number}")
        if copier.unreadable:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), copier.unreadable[0])
        (self._folder / _STAGED).touch()

    def _make(self, number: int, change: Change) -> None:
        if change.kind == "mode":
            mode = os.lstat(Path(change.copy, change.name)).st_mode
            SafeFolder(change.root, 0).set_folder_mode(os.fsencode(change.name), mode)
            return
        with self._opened(change) as (stage, parent, name):
            is_placed = change.kind == "put" and status_in(stage, f"new-{number}") is None
            if is_placed:
                return
            current = stamp_of(name, parent)
            is_aside = status_in(stage, f"old-{number}") is not None
            if current != (None if is_aside else change.stamp):
                raise OSError(0, "it has just been changed", change.name)
            if current is not None:
                os.rename(name, f"old-{number}", src_dir_fd=parent, dst_dir_fd=stage)
            if change.kind == "put":
                os.rename(f"new-{number}", name, src_dir_fd=stage, dst_dir_fd=parent)

    def _roll_back(self) -> None:
        if not (self._folder / _STAGED).exists():
            return
        for number, change in reversed(list(enumerate(self._changes))):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError), self._opened(change) as opened:
                stage, parent, name = opened
                if change.kind == "put" and status_in(stage, f"new-{number}") is None:
                    os.rename(name, f"new-{number}", src_dir_fd=parent, dst_dir_fd=stage)
                if status_in(stage, f"old-{number}") is not None:
                    os.rename(f"old-{number}", name, src_dir_fd=stage, dst_dir_fd=parent)

    def _end(self) -> None:
        """Drop the mark first: without their staging folder, all changes would look as if they had been made."""
        (self._folder / _STAGED).unlink(missing_ok=True)
        with contextlib.suppress(StorageError):
            self._remove_stages()
        (self._folder / JOURNAL).unlink()

    def _remove_stages(self) -> None:
        for stage in self._stages.values():
            if stage.exists() and not stage.is_symlink():
                remove_tree(stage)

    @contextlib.contextmanager
    def _opened(self, change: Change) -> Iterator[tuple[int, int, str]]:
        """Yield the staging folder, the folder that the change is in, and its name there."""
        folder, name = os.path.split(change.name)
        stage = os.open(self._stages[change.root], FOLDER)
        try:
            with SafeFolder(change.root, 0).opened(os.fsencode(folder)) as parent:
                yield stage, parent, name
        finally:
            os.close(stage)


def _as_if_just_now(began: int) -> Callable[[int], int]:
    """Return a function that squeezes the times since the attempts began into the last moment, in the same order.

    Build tools then see the winner's files as newer than what the user built meanwhile, and its stale builds as stale.
    """
    now = time.time_ns()
    return lambda modified: now - (now - modified) // _TIME_SCALE if began <= modified <= now else modified


def _can_rename(beside: Path, folder: Path) -> bool:
    """Tell whether both are on one mount. Linux says that they are not before it looks for the file."""
    try:
        os.rename(folder / "missing", beside)
    except OSError as error:
        return (
            error.errno != errno.EXDEV
            and beside.parent.exists()
            and beside.parent.stat().st_dev == folder.stat().st_dev
        )
    return False


if __name__ == "__main__":
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.SIG_IGN)
    try:
        _Landing(Path(sys.argv[1])).run()
    except StorageError as failure:
        sys.exit(str(failure))
