"""Reads the workspace's files without taking away the locks that the user's program holds on them.

When a process closes any descriptor of a file, it loses all its POSIX locks on that file. An SQLite database then
loses committed rows. So a locked file stays open here, and its descriptor serves later reads until the locks are gone.
"""

import contextlib
import fcntl
import os
import struct
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_kept: list[int] = []
_guard = threading.Lock()


@contextlib.contextmanager
def reading(name: str | Path, folder: int | None = None) -> Iterator[BinaryIO]:
    """Open a file that is not a link. `folder` is the descriptor of the folder that holds `name`."""
    descriptor = acquire(name, folder)
    try:
        with open(descriptor, "rb", closefd=False) as file:
            yield file
    finally:
        release(descriptor)


def acquire(name: str | Path, folder: int | None = None) -> int:
    """Return a descriptor from which to read a file or a folder. Give it back with `release`."""
    with _guard:
        for descriptor in list(_kept):
            if not _may_be_locked(descriptor):
                _kept.remove(descriptor)
                os.close(descriptor)
            elif os.path.samestat(os.fstat(descriptor), os.lstat(name, dir_fd=folder)):
                _kept.remove(descriptor)
                os.lseek(descriptor, 0, os.SEEK_SET)
                return descriptor
    return os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)


def release(descriptor: int) -> None:
    with _guard:
        if _may_be_locked(descriptor):
            _kept.append(descriptor)
        else:
            os.close(descriptor)


if sys.platform == "linux":
    _FLOCK = struct.Struct("hhqqi4x")  # This is C's `struct flock`: type, whence, start, length and process.

    def _may_be_locked(descriptor: int) -> bool:
        """Ask for any lock on the file. Unlike `F_GETLK`, this query also sees those of our own process."""
        whole_file = _FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, 0, 0, 0)
        try:
            answer = fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, whole_file)
        except OSError:  # The disk has no locks.
            return False
        return bool(_FLOCK.unpack(answer)[0] != fcntl.F_UNLCK)

else:

    def _may_be_locked(descriptor: int) -> bool:
        """Tell whether the user's program has the file open, since only Linux shows a process its own locks."""
        status = os.fstat(descriptor)
        for other in set(map(int, os.listdir("/dev/fd"))) - {descriptor, *_kept}:
            with contextlib.suppress(OSError):
                if os.path.samestat(status, os.fstat(other)):
                    return True
        return False
