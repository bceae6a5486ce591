"""Lists, reads and writes the workspace without ever following a link: the sandbox may plant one at any time."""

import contextlib
import os
import secrets
import stat
from collections.abc import Iterator
from pathlib import Path

from dulwich.ignore import IgnoreFilter

from codeact.errors import StorageError

MAX_FILE_BYTES = 20 * 1024 * 1024
MAX_ENTRIES = 200_000
_MAX_DEPTH = 100
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_NEVER = {
    b".git",
    b".hg",
    b".svn",
    b"node_modules",
    b"__pycache__",
    b".venv",
    b".tox",
    b".mypy_cache",
    b".pytest_cache",
    b".ruff_cache",
}

Listing = dict[bytes, "tuple[os.stat_result, Listing | None] | None"]
"""By name: the status and, for a folder, its listing. None stands for what is not covered."""


class Workspace:
    """Paths are bytes, relative to its root."""

    def __init__(self, root: Path, left_out: Path) -> None:
        self._root = root
        self._left_out = os.fsencode(os.path.relpath(left_out.resolve(), root))
        self._count = 0

    def listing(self) -> Listing:
        self._count = 0
        with self._opened(b"") as folder:
            return self._listed(folder, b"", [])

    def read(self, path: bytes, mode: int) -> bytes:
        with self._opened(os.path.dirname(path)) as folder:
            name = os.path.basename(path)
            return os.readlink(name, dir_fd=folder) if stat.S_ISLNK(mode) else _content(name, folder)

    def remove(self, path: bytes, mode: int) -> None:
        with self._opened(os.path.dirname(path)) as folder:
            (os.rmdir if stat.S_ISDIR(mode) else os.unlink)(os.path.basename(path), dir_fd=folder)

    def write(self, path: bytes, mode: int, data: bytes) -> None:
        """A file or a link appears whole. A folder is made, if need be, and left writable."""
        name, draft = os.path.basename(path), f".codeact-{secrets.token_hex(6)}".encode()
        with self._opened(os.path.dirname(path)) as folder:
            owner = os.fstat(folder)
            if stat.S_ISDIR(mode):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(name, dir_fd=folder)
                    _give(name, folder, owner)
                return
            try:
                if stat.S_ISLNK(mode):
                    os.symlink(data, draft, dir_fd=folder)
                else:
                    with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb") as file:
                        file.write(data)
                        os.fchmod(file.fileno(), stat.S_IMODE(mode))
                _give(draft, folder, owner)
                os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=folder)

    def set_folder_mode(self, path: bytes, mode: int) -> None:
        with self._opened(path) as folder:
            os.fchmod(folder, stat.S_IMODE(mode))

    @contextlib.contextmanager
    def _opened(self, path: bytes) -> Iterator[int]:
        folder = os.open(self._root, _FOLDER)
        try:
            for name in filter(None, path.split(b"/")):
                parent, folder = folder, os.open(name, _FOLDER, dir_fd=folder)
                os.close(parent)
            yield folder
        finally:
            os.close(folder)

    def _listed(self, folder: int, prefix: bytes, filters: list[tuple[bytes, IgnoreFilter]]) -> Listing:
        listing: Listing = dict.fromkeys(map(os.fsencode, os.listdir(folder)))
        self._count += len(listing)
        if self._count > MAX_ENTRIES:
            raise StorageError(f"it has over {MAX_ENTRIES:,} files")
        if b".gitignore" in listing:
            with contextlib.suppress(OSError):
                lines = _content(b".gitignore", folder).removeprefix(b"\xef\xbb\xbf").splitlines()
                filters = [
                    (prefix, IgnoreFilter(line.rstrip() for line in lines if line.strip() and line[:1] != b"#")),
                    *filters,
                ]
        for name in listing:
            try:
                status = os.lstat(name, dir_fd=folder)
                if stat.S_ISDIR(status.st_mode):
                    listing[name] = self._subfolder(folder, name, prefix + name, status, filters)
                elif stat.S_ISLNK(status.st_mode) or (
                    stat.S_ISREG(status.st_mode) and status.st_size <= MAX_FILE_BYTES
                ):
                    listing[name] = (status, None)
            except OSError:
                continue
        return listing

    def _subfolder(
        self, parent: int, name: bytes, path: bytes, status: os.stat_result, filters: list[tuple[bytes, IgnoreFilter]]
    ) -> "tuple[os.stat_result, Listing] | None":
        verdicts = (each.is_ignored(path.removeprefix(prefix) + b"/") for prefix, each in filters)
        is_ignored = next((each for each in verdicts if each is not None), False)
        if name in _NEVER or is_ignored or path == self._left_out or path.count(b"/") >= _MAX_DEPTH:
            return None
        folder = os.open(name, _FOLDER, dir_fd=parent)
        try:
            return status, self._listed(folder, path + b"/", filters)
        finally:
            os.close(folder)


def _content(name: bytes, folder: int) -> bytes:
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
        return file.read(MAX_FILE_BYTES) or b""


def _give(name: bytes, folder: int, owner: os.stat_result) -> None:
    if os.getuid() == 0:
        os.chown(name, owner.st_uid, owner.st_gid, dir_fd=folder, follow_symlinks=False)
