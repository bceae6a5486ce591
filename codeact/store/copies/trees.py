"""Copies and removes whole folders. A copy follows no link, since a job in the sandbox may plant one at any time."""

import contextlib
import os
import shutil
import stat
import threading
from collections.abc import Callable, Collection
from pathlib import Path

from codeact.errors import StorageError
from codeact.paths import relocated
from codeact.store import reading
from codeact_worker.protocol.safe_folder import FOLDER

MAX_PATHS = 500_000
MAX_BYTES = 10 * 1024**3
_MAX_DEPTH = 100
_BLOCK_BYTES = 1024 * 1024
_ADVICE = "Move large data out of it and give that with --add-dir DIR:ro, or work in a smaller folder."


class TreeCopier:
    """Copies files, folders and links with their modes, and as root with their owners. It skips sockets and pipes."""

    def __init__(
        self,
        emptied: Collection[Path] = (),
        stop: threading.Event | None = None,
        new_time: Callable[[int], int] = int,
        moves: Collection[tuple[Path, Path]] = (),
    ) -> None:
        """The folders in `emptied` are copied without their contents. Links follow the folders in `moves`.

        `new_time` gives a copy's time of modification from that of its original.
        """
        self.git_pointers: list[Path] = []
        """Each `.git` that is a file or a link, and so names a repository somewhere else."""
        self._moves = moves
        self.unreadable: list[str] = []
        """The paths that were left out, because we may not read them."""
        self._emptied = set(map(str, emptied))
        self._stop = stop or threading.Event()
        self._new_time = new_time
        self._is_root = os.getuid() == 0

    def check_size(self, sources: Collection[Path], place: Path, copies: int) -> None:
        """Raise `StorageError` if the folders are over the limits, or so many copies would not fit at `place`."""
        paths = 0
        size = 0
        folders = [str(source) for source in sources]
        while folders:
            with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    status = entry.stat(follow_symlinks=False)
                    paths += 1
                    size += status.st_size
                    if stat.S_ISDIR(status.st_mode) and entry.path not in self._emptied:
                        folders.append(entry.path)
            if paths > MAX_PATHS or size > MAX_BYTES:
                limits = f"{MAX_PATHS:,} files and {MAX_BYTES >> 30} GiB"
                raise StorageError(f"The workspace is too large to copy: the limits are {limits}. {_ADVICE}")
        if size * copies > shutil.disk_usage(place).free:
            raise StorageError(f"Copying the workspace needs {size * copies >> 20:,} MiB in {place}. Free some space.")

    def copy(self, source: Path, target: Path) -> None:
        """Copy one path. The target's parent must exist, and the target must not, unless it is an empty folder."""
        with contextlib.ExitStack() as cleanup:
            parents = [os.open(path.parent, os.O_RDONLY | os.O_DIRECTORY) for path in (source, target)]
            for parent in parents:
                cleanup.callback(os.close, parent)
            self._copy(parents[0], source.name, parents[1], target.name, str(source), 0)

    def _copy(self, source: int, name: str, target: int, new_name: str, path: str, depth: int) -> None:
        try:
            status = os.lstat(name, dir_fd=source)
            if name == ".git" and not stat.S_ISDIR(status.st_mode):
                self.git_pointers.append(Path(path))
            if stat.S_ISLNK(status.st_mode):
                os.symlink(self._moved(os.readlink(name, dir_fd=source)), new_name, dir_fd=target)
                if self._is_root:
                    os.chown(new_name, status.st_uid, status.st_gid, dir_fd=target, follow_symlinks=False)
                return
            if not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)):
                return
            original = reading.acquire(name, source)
        except FileNotFoundError:  # It has just been deleted.
            return
        except PermissionError:
            self.unreadable.append(path)
            return
        try:
            if stat.S_ISDIR(status.st_mode):
                self._copy_folder(original, status, target, new_name, path, depth)
            else:
                self._copy_file(original, status, target, new_name)
        finally:
            reading.release(original)

    def _moved(self, target: str) -> str:
        moved = relocated(Path(target), self._moves)
        return target if moved == Path(target) else str(moved)

    def _copy_folder(
        self, original: int, status: os.stat_result, parent: int, name: str, path: str, depth: int
    ) -> None:
        if depth > _MAX_DEPTH:
            raise StorageError(f"The workspace cannot be copied: {path[:200]} is over {_MAX_DEPTH} folders deep.")
        with contextlib.suppress(FileExistsError):
            os.mkdir(name, 0o700, dir_fd=parent)
        folder = os.open(name, FOLDER, dir_fd=parent)
        try:
            for each in () if depth and path in self._emptied else os.listdir(original):
                if self._stop.is_set():
                    raise StorageError("It was interrupted.")
                self._copy(original, each, folder, each, f"{path}/{each}", depth + 1)
            self._set_metadata(folder, status)
        finally:
            os.close(folder)

    def _copy_file(self, original: int, status: os.stat_result, parent: int, name: str) -> None:
        file = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent)
        try:
            unread = status.st_size
            while unread > 0 and (data := os.read(original, min(unread, _BLOCK_BYTES))):
                unread -= len(data)
                while data:
                    data = data[os.write(file, data) :]
            self._set_metadata(file, status)
        finally:
            os.close(file)

    def _set_metadata(self, descriptor: int, status: os.stat_result) -> None:
        if self._is_root and (status.st_uid or status.st_gid):
            os.fchown(descriptor, status.st_uid, status.st_gid)
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
        os.utime(descriptor, ns=(status.st_atime_ns, self._new_time(status.st_mtime_ns)))


def remove_tree(folder: Path) -> None:
    """Remove a folder. Go and others make their caches read-only, so each subfolder is first made writable."""
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
    try:
        shutil.rmtree(folder)
    except OSError as error:
        raise StorageError(f"{error.strerror}. Remove it with: sudo rm -rf '{folder}'") from None
