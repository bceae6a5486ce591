"""A git checkout in the workspace, as far as a checkpoint needs to know it: which paths its index tracks."""

import contextlib
import functools
import os
from pathlib import Path

from codeact.runtime.checkout.repository import Repository
from codeact.store.checkpoints import git_index

_MAX_INDEX_BYTES = 512 * 1024 * 1024


class Checkout:
    """This is one git checkout, whose index is read when it is first needed.

    A later scan can use the same object again while `status`, which describes the index file, stays the same.
    """

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.prefix = os.path.join(repository.top, "")
        self.status: tuple[int, ...] = ()
        self.index_time = 0
        with contextlib.suppress(OSError):
            status = os.stat(repository.git_dir / "index")
            self.status = (status.st_ino, status.st_size, status.st_ctime_ns)
            self.index_time = status.st_mtime_ns

    @functools.cached_property
    def records(self) -> dict[str, bytes]:
        """Return the index's record of each tracked path, relative to the checkout's top."""
        git_folder = self.repository.git_dir
        records: dict[str, bytes] = {}
        for path in (*git_folder.glob("sharedindex.*"), git_folder / "index"):
            records |= git_index.records(read_git_file(path))
        return records

    @functools.cached_property
    def _tracked_folders(self) -> set[str]:
        return git_index.folders_of(self.records)

    def tracks(self, path: str) -> bool:
        """Tell whether the path is a tracked file or a submodule."""
        return path.removeprefix(self.prefix) in self.records

    def tracks_inside(self, folder: str) -> bool:
        return folder.removeprefix(self.prefix) in self._tracked_folders


def read_git_file(path: Path) -> bytes:
    """Return the file's bytes, or no bytes if it is unreadable or too large.

    The file is opened without blocking, because the agent may have put a pipe there.
    """
    with contextlib.suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size <= _MAX_INDEX_BYTES:
            return file.read(size) or b""
    return b""
