"""Keeps all that undo replaces or removes as ordinary files, outside the store and until the user deletes them."""

import functools
import os
import secrets
import shutil
import stat
import time
from collections.abc import Sequence
from pathlib import Path

from codeact.paths import state_folder
from codeact.store.checkpoints.entries import Entry
from codeact.store.checkpoints.store import workspace_key
from codeact.store.reading import reading

FORMAT_VERSION = 1
_OUTSIDE = ".outside-the-workspace"


def replaced_folder() -> Path:
    return state_folder() / "replaced"


def replaced_in(workspace: Path) -> Path:
    return replaced_folder() / f"{workspace_key(workspace)}.v{FORMAT_VERSION}"


def new_name() -> str:
    """Return a name for one undo's saved files."""
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


class SavedFiles:
    """These are the files that one or more undos saved before they replaced or removed them.

    Each run of an undo has its own folder: `NAME`, and for a retry `NAME.2` and so on.
    """

    def __init__(self, workspace: Path, names: Sequence[str]) -> None:
        self._workspace = workspace
        self._parent = replaced_in(workspace)
        self._names = names

    def folders(self) -> list[Path]:
        return [folder for name in self._names for folder in sorted(self._parent.glob(f"{name}*"))]

    def find(self, path: str, entry: Entry) -> Path | None:
        """Return the saved file that was at this path, if it still has the entry's mode, size and time."""
        return self._by_status.get((self._relative(path), entry.mode, entry.size, entry.mtime))

    def save(self, folder: int, path: str, status: os.stat_result) -> Path | None:
        """Save the file at `path`, which is in the open `folder` and stays there. Return where, if it has content."""
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            return None
        name = os.path.basename(path)
        target = self._run_folder / self._relative(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        if status.st_nlink == 1:  # A link costs no space, but a write through another name would alter it.
            try:
                os.link(name, target, src_dir_fd=folder, follow_symlinks=False)
            except OSError:
                pass  # The state folder is on another disk.
            else:
                return target
        try:
            _copy(folder, name, status, target)
        except BaseException:
            target.unlink(missing_ok=True)
            raise
        return target

    @functools.cached_property
    def _run_folder(self) -> Path:
        for folder in (self._parent.parent, self._parent):
            folder.mkdir(mode=0o700, exist_ok=True)
        name = self._names[-1]
        earlier = len(list(self._parent.glob(f"{name}*")))
        return self._parent / (f"{name}.{earlier + 1}" if earlier else name)

    @functools.cached_property
    def _by_status(self) -> dict[tuple[str, int, int, int], Path]:
        found = {}
        for folder in self.folders():
            for parent, subfolders, files in os.walk(folder):
                for path in (Path(parent, name) for name in (*subfolders, *files)):
                    status = path.lstat()
                    found[str(path.relative_to(folder)), status.st_mode, status.st_size, status.st_mtime_ns] = path
        return found

    def _relative(self, path: str) -> str:
        inside = path.removeprefix(os.path.join(self._workspace, ""))
        return f"{_OUTSIDE}{path}" if inside == path else inside


def _copy(folder: int, name: str, status: os.stat_result, target: Path) -> None:
    if stat.S_ISLNK(status.st_mode):
        target.symlink_to(os.readlink(name, dir_fd=folder))
    else:
        with reading(name, folder) as source, target.open("xb") as copy:
            shutil.copyfileobj(source, copy)
            copy.flush()
            os.fchmod(copy.fileno(), stat.S_IMODE(status.st_mode) & ~(stat.S_ISUID | stat.S_ISGID))
            os.fsync(copy.fileno())
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
