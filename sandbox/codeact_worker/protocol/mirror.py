"""One of two copies of a workspace, for an engine that cannot mount it. The host and the worker each have one."""

from __future__ import annotations

import base64
import contextlib
import os
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from codeact_worker.protocol.safe_folder import SafeFolder

MAX_FILE_BYTES = 1024**3
_BATCH_BYTES = 8 * 1024 * 1024
_MAX_DEPTH = 100
# A file's state is (mode, size, mtime, inode, link count, ctime). A folder's is only (mode,), so these are slices.
_SIZE = slice(1, 2)
_LINKS = slice(4, 5)
_CLOCK_TICK_SECONDS = 0.01

Record = tuple[str, int, str, bool]
"""A record holds a path, its mode or 0 if it is gone, a piece of its content in base64, and whether more follow."""


class Mirror:
    """One copy of a workspace. It lists its own changes in batches, and applies those of the other copy."""

    def __init__(self, root: Path, is_hidden: Callable[[bytes], bool] = lambda _: False) -> None:
        self.problems: list[str] = []
        self._folder = SafeFolder(root, MAX_FILE_BYTES)
        self._is_hidden = is_hidden
        self._synced: dict[bytes, tuple[int, ...]] = {}
        """This holds the state that each path had when both copies were last the same."""
        self._uncopied: dict[bytes, tuple[int, ...]] = {}
        self._incoming_data = bytearray()
        self._outgoing: Iterator[Record] | None = None

    def next_batch(self) -> list[Record]:
        """Return the next batch of what has changed here. An empty batch is the last of a round."""
        if self._outgoing is None:
            self._outgoing = self._changes()
        batch = []
        size = 0
        for record in self._outgoing:
            batch.append(record)
            name, _, piece, _ = record
            size += len(name) + len(piece)
            if size > _BATCH_BYTES:
                break
        if not batch:
            self._outgoing = None
        return batch

    def apply(self, batch: list[Any], is_closed: Callable[[bytes], bool] = lambda _: False) -> None:
        """Apply a batch of the other copy's changes, except to the paths that `is_closed` guards."""
        for name, mode, piece, has_more in batch:
            self._incoming_data += base64.b64decode(piece)
            if len(self._incoming_data) > MAX_FILE_BYTES:
                raise ValueError("a file is over the limit")
            if has_more:
                continue
            path = os.fsencode(name)
            data = bytes(self._incoming_data)
            self._incoming_data = bytearray()
            if is_closed(path) and not stat.S_ISDIR(mode):
                self.problems.append(f"{name!a} is guarded, so the sandbox's change to it was not copied back")
            elif {b"", b".", b".."}.isdisjoint(path.split(b"/")) and not (is_closed(path) or self._is_hidden(path)):
                try:
                    self._put(path, mode & ~(stat.S_ISUID | stat.S_ISGID), data)
                except OSError as error:
                    self.problems.append(f"{name!a} could not be copied: {error.strerror}")
        time.sleep(_CLOCK_TICK_SECONDS)  # An edit within the same tick would not show in a file's times.

    def _put(self, path: bytes, mode: int, data: bytes) -> None:
        state = self._state(path)
        if _was_edited(self._synced.get(path), state) and not stat.S_ISDIR(mode):
            if mode:
                self._folder.write(path + b".from-sandbox", mode, data)
            self.problems.append(
                f"{os.fsdecode(path)!a} changed on both sides, so your version was kept. "
                "The sandbox's version, if it has one, was saved beside it with the suffix .from-sandbox"
            )
            return
        if state and (not mode or stat.S_ISDIR(mode) != stat.S_ISDIR(state[0])):
            self._folder.remove(path, state[0])
        self._synced.pop(path, None)
        if mode:
            self._folder.write(path, mode, data)
            if stat.S_ISDIR(mode):
                self._folder.set_folder_mode(path, mode | stat.S_IRWXU)
            self._synced[path] = self._state(path) or ()

    def _changes(self) -> Iterator[Record]:
        now = dict(self._scan(b""))
        for path in sorted(self._synced.keys() - now.keys(), reverse=True):
            del self._synced[path]
            yield os.fsdecode(path), 0, "", False
        for path, state in now.items():
            if state not in (self._synced.get(path), self._uncopied.get(path)):
                yield from self._records(path, state)

    def _records(self, path: bytes, state: tuple[int, ...]) -> Iterator[Record]:
        try:
            if max(state[_SIZE], default=0) > MAX_FILE_BYTES:
                raise OSError(0, f"it is over {MAX_FILE_BYTES >> 30} GiB")
            data = b"" if stat.S_ISDIR(state[0]) else self._folder.read(path, state[0])
        except OSError as error:
            self.problems.append(f"{os.fsdecode(path)!a} could not be copied: {error.strerror}")
            self._uncopied[path] = state
            return
        self._synced[path] = state
        for start in range(0, len(data) or 1, _BATCH_BYTES):
            end = start + _BATCH_BYTES
            yield os.fsdecode(path), state[0], base64.b64encode(data[start:end]).decode(), end < len(data)

    def _scan(self, prefix: bytes) -> Iterator[tuple[bytes, tuple[int, ...]]]:
        try:
            with self._folder.opened(prefix) as folder:
                states = {prefix + name: _state_of(name, folder) for name in map(os.fsencode, os.listdir(folder))}
        except OSError:  # The contents of a folder that cannot be listed must not count as deleted.
            yield from ((path, state) for path, state in self._synced.items() if path.startswith(prefix))
            return
        for path, state in states.items():
            if state and not self._is_hidden(path):
                yield path, state
                if stat.S_ISDIR(state[0]) and path.count(b"/") < _MAX_DEPTH:
                    yield from self._scan(path + b"/")

    def _state(self, path: bytes) -> tuple[int, ...] | None:
        with contextlib.suppress(OSError), self._folder.opened(os.path.dirname(path)) as folder:
            return _state_of(os.path.basename(path), folder)
        return None


def is_under(folders: list[bytes]) -> Callable[[bytes], bool]:
    """Return a test of whether a path is one of these or lies in one. It ignores case, as the host's disk may."""
    prefixes = tuple(folder.lower() + b"/" for folder in folders)
    return lambda path: (path.lower() + b"/").startswith(prefixes)


def _was_edited(earlier: tuple[int, ...] | None, state: tuple[int, ...] | None) -> bool:
    """Tell whether two states of a file differ by an edit.

    An edit can keep a file's size and mtime, but not its ctime. Gaining or losing a hard link also changes the ctime,
    so it is ignored in that case.
    """
    if earlier and state and earlier[_LINKS] != state[_LINKS]:
        return earlier[: _LINKS.start] != state[: _LINKS.start]
    return earlier != state


def _state_of(name: bytes, folder: int) -> tuple[int, ...] | None:
    with contextlib.suppress(FileNotFoundError):
        status = os.lstat(name, dir_fd=folder)
        if stat.S_ISDIR(status.st_mode):
            return (status.st_mode,)
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            return (
                status.st_mode,
                status.st_size,
                status.st_mtime_ns,
                status.st_ino,
                status.st_nlink,
                status.st_ctime_ns,
            )
    return None
