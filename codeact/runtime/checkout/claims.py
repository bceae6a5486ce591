"""The folders that a sandbox puts into the user's checkout, and takes away again.

There are two kinds. A mount point is an empty folder on which a cover lies, where the user has no
environment yet. A stray is an environment that the agent made elsewhere, and that cannot work on the host.

Each carries a mark, so that the next sandbox can tidy up after a killed one. Every sandbox holds a
shared lock on each mount point that it uses, and on the checkout itself. Only the last to leave removes anything.
"""

import contextlib
import fcntl
import os
import re
import shutil
import stat
from pathlib import Path
from typing import TYPE_CHECKING

from codeact_worker.protocol.safe_folder import FOLDER, SafeFolder, content

if TYPE_CHECKING:  # The process that takes checkpoints starts sooner without it.
    from codeact.runtime.launcher import User

# No archiver or build tool gives a folder this modification time. It changes once the user puts something there.
_MOUNT_POINT_TIME = 315_600_002
STRAY_MARK = ".codeact-made"
_MAX_SCRIPT_BYTES = 100_000


class Claim:
    """A claim is a sandbox's use of one folder.

    The folder is opened without following a link, which the agent could plant.
    """

    def __init__(self, top: Path, path: Path) -> None:
        self.path = path
        self._top = SafeFolder(top, 0)
        self._parent = b"/".join(map(os.fsencode, path.relative_to(top).parts[:-1]))
        with self._top.opened(self._parent) as parent:
            self._descriptor = os.open("." if path == top else path.name, FOLDER, dir_fd=parent)
        self._lock_shared()

    @property
    def is_replaced(self) -> bool:
        """Tell whether the path now names another folder, which the cover does not hide."""
        try:
            return not os.path.samestat(os.lstat(self.path), os.fstat(self._descriptor))
        except OSError:
            return True

    @property
    def is_stray(self) -> bool:
        return os.access(STRAY_MARK, os.F_OK, dir_fd=self._descriptor, follow_symlinks=False)

    def mark_as_stray(self) -> None:
        with contextlib.suppress(OSError):
            os.close(os.open(STRAY_MARK, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=self._descriptor))

    def unmark(self) -> None:
        with contextlib.suppress(OSError):
            os.unlink(STRAY_MARK, dir_fd=self._descriptor)

    def remove_mount_point(self) -> None:
        """Remove the folder if it is an untouched mount point that no other sandbox uses."""
        with contextlib.suppress(OSError), self._top.opened(self._parent) as parent:
            if not self.is_replaced and is_mount_point(os.fstat(self._descriptor)) and self.is_last_user():
                os.rmdir(self.path.name, dir_fd=parent)

    def remove_stray(self, keep_at: Path | None) -> None:
        """Move the folder to `keep_at`, or else delete it."""
        with self._top.opened(self._parent) as parent:
            if not self.is_replaced:
                self._remove(parent, keep_at)

    def is_last_user(self) -> bool:
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        finally:
            self._lock_shared()
        return True

    def close(self) -> None:
        os.close(self._descriptor)

    def _lock_shared(self) -> None:
        with contextlib.suppress(OSError):  # Some network disks have no locks.
            fcntl.flock(self._descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)

    def _remove(self, parent: int, keep_at: Path | None) -> None:
        if keep_at is not None:
            shutil.rmtree(keep_at)
            try:
                os.rename(self.path.name, keep_at, src_dir_fd=parent)
            except OSError:  # It is on another disk.
                shutil.copytree(self.path, keep_at, symlinks=True)
            (keep_at / STRAY_MARK).unlink()
        shutil.rmtree(self.path.name, dir_fd=parent, ignore_errors=True)


def make_mount_point(path: Path, user: "User") -> None:
    """Make an empty folder to mount on, unless something is there.

    Otherwise the engine would make one that belongs to root, and leave it behind.
    """
    with contextlib.suppress(OSError):
        path.mkdir()
        os.utime(path, (_MOUNT_POINT_TIME, _MOUNT_POINT_TIME), follow_symlinks=False)
        os.chown(path, user["uid"], user["gid"], follow_symlinks=False)


def is_mount_point(status: os.stat_result) -> bool:
    return stat.S_ISDIR(status.st_mode) and status.st_mtime == _MOUNT_POINT_TIME


def is_marked_as_stray(path: Path) -> bool:
    return os.path.lexists(path / STRAY_MARK)


def was_made_in_sandbox(venv: Path, inside: str) -> bool | None:
    """Tell whether a new virtual environment works only at its path in the sandbox. None means that it is half made."""
    try:
        with SafeFolder(venv, 0).opened(b"bin") as programs:
            script = content(b"activate", programs, _MAX_SCRIPT_BYTES)
    except OSError:
        return None
    if inside != str(venv) and re.search(rb"[=\"' ]" + re.escape(os.fsencode(inside)) + rb"[\"'\s]", script):
        return True
    is_in_place = os.fsencode(venv) in script or b"realpath" in script  # A relocatable one works out its own path.
    return is_in_place and not os.path.exists(venv / "bin" / "python")
