"""Reads and writes under a folder without ever following a link: the sandbox may plant one at any time."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class SafeFolder:
    """A folder in which no operation follows a symbolic link. Paths are bytes, relative to its root."""

    def __init__(self, root: Path | str, max_bytes: int) -> None:
        self._root = root
        self._max_bytes = max_bytes

    def read(self, path: bytes, mode: int) -> bytes:
        with self.opened(os.path.dirname(path)) as folder:
            name = os.path.basename(path)
            return os.readlink(name, dir_fd=folder) if stat.S_ISLNK(mode) else content(name, folder, self._max_bytes)

    def remove(self, path: bytes, mode: int) -> None:
        with self.opened(os.path.dirname(path)) as folder:
            name = os.path.basename(path)
            if stat.S_ISDIR(mode):
                os.rmdir(name, dir_fd=folder)
            else:
                os.unlink(name, dir_fd=folder)

    def write(self, path: bytes, mode: int, data: bytes) -> None:
        """Write a file or a link atomically, or make a folder if it is missing and leave it writable."""
        name = os.path.basename(path)
        temporary = f".codeact-{os.urandom(6).hex()}".encode()
        with self.opened(os.path.dirname(path)) as folder:
            owner = os.fstat(folder)
            if stat.S_ISDIR(mode):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                    _set_owner(name, folder, owner)
                return
            try:
                if stat.S_ISLNK(mode):
                    os.symlink(data, temporary, dir_fd=folder)
                else:
                    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
                    with open(descriptor, "wb") as file:
                        file.write(data)
                        os.fchmod(file.fileno(), stat.S_IMODE(mode))
                _set_owner(temporary, folder, owner)
                os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(temporary, dir_fd=folder)

    def set_folder_mode(self, path: bytes, mode: int) -> None:
        with self.opened(path) as folder:
            os.fchmod(folder, stat.S_IMODE(mode))

    @contextlib.contextmanager
    def opened(self, path: bytes) -> Iterator[int]:
        """Yield a descriptor of the folder at `path`, opening one part at a time so that no link is followed."""
        folder = os.open(self._root, FOLDER)
        try:
            for name in filter(None, path.split(b"/")):
                parent = folder
                folder = os.open(name, FOLDER, dir_fd=parent)
                os.close(parent)
            yield folder
        finally:
            os.close(folder)


def status_in(folder: int | None, name: str) -> os.stat_result | None:
    """Return the status of a name in an open folder, or None if nothing is there. A link is not followed."""
    try:
        return os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None


def content(name: bytes, folder: int, max_bytes: int) -> bytes:
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
        return file.read(min(os.fstat(file.fileno()).st_size, max_bytes)) or b""


def _set_owner(name: bytes, folder: int, owner: os.stat_result) -> None:
    if os.getuid() == 0:
        os.chown(name, owner.st_uid, owner.st_gid, dir_fd=folder, follow_symlinks=False)
