"""A workspace's store of checkpoints: its lock, its generations, and the rule that bounds them."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from codeact.errors import StorageError
from codeact.paths import state_folder
from codeact.store.checkpoints import version1
from codeact.store.checkpoints.entries import UNKNOWN, Entry, Listing, decode_listing
from codeact.store.checkpoints.generation import Generation
from codeact.store.checkpoints.git_objects import GitObjects

FORMAT_VERSION = 2
_MAX_GENERATIONS = 10
_ALWAYS_KEPT_GENERATIONS = 2
_LOCK_SECONDS = 120
_POLL_SECONDS = 0.02


class MissingContent(StorageError):
    """The store does not have something that a snapshot names."""


class Abandoned(StorageError):
    """The user interrupted the work."""

    def __init__(self) -> None:
        super().__init__("It was interrupted.")


def stores_folder() -> Path:
    return state_folder() / "checkpoints"


def workspace_key(workspace: Path) -> str:
    return hashlib.sha256(os.fsencode(workspace)).hexdigest()[:16]


class Store:
    """The store holds the checkpoints of one workspace.

    It reads from every generation and from a version 1 store, and writes only to the newest generation.
    """

    def __init__(self, workspace: Path) -> None:
        self.workspace = workspace
        self.folder = stores_folder() / f"{workspace_key(workspace)}.v{FORMAT_VERSION}"
        self.listings: dict[str, Listing] = {}
        """The listings that were last read or written, by id."""
        self._version1 = GitObjects(self.folder.with_suffix(".v1"))
        self._generations: list[Generation] = []
        """The generations, with the newest first."""
        self._stop = threading.Event()

    @contextlib.contextmanager
    def locked(self, stop: threading.Event) -> Iterator[None]:
        """Keep other processes out. The lock ends with the process, and no descriptor stays open after the block."""
        with contextlib.ExitStack() as cleanup:
            for folder in (state_folder(), self.folder.parent, self.folder):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.folder, os.O_RDONLY)
            cleanup.callback(os.close, descriptor)
            self._stop = stop
            self._wait_for_lock(descriptor)
            cleanup.callback(self._close)
            numbers = [int(name) for name in os.listdir(descriptor) if name.isdecimal()]
            self._generations = [Generation(self.folder / str(each)) for each in sorted(numbers, reverse=True)]
            yield

    def raise_if_stopped(self) -> None:
        if self._stop.is_set():
            raise Abandoned

    def writable_generation(self, max_bytes: int | None) -> Generation:
        """Return the newest generation, or a new one if that is damaged or has grown by half of `max_bytes`."""
        if not self._generations or not self._generations[0].is_sound(checks_pool=max_bytes is not None):
            return self.start_generation()
        newest = self._generations[0]
        latest = newest.latest()
        if max_bytes is not None and latest and newest.size() - latest.first_size > max_bytes / 2:
            return self.start_generation()
        return newest

    def start_generation(self) -> Generation:
        number = int(self._generations[0].folder.name) + 1 if self._generations else 1
        self._generations.insert(0, Generation(self.folder / str(number)))
        return self._generations[0]

    def drop_old_generations(self, max_bytes: int) -> bool:
        """Drop the oldest while there are too many or they are too large. Tell whether any was dropped."""
        count = len(self._generations)
        while len(self._generations) > _ALWAYS_KEPT_GENERATIONS:
            size = sum(each.size() for each in self._generations)
            if size <= max_bytes and len(self._generations) <= _MAX_GENERATIONS:
                break
            oldest = self._generations.pop()
            oldest.close()
            shutil.rmtree(oldest.folder, ignore_errors=True)
        return len(self._generations) < count

    def read(self, identifier: str) -> bytes:
        """Return the bytes of this id, which have been checked against it."""
        self.raise_if_stopped()
        for generation in self._generations:
            if (data := generation.read(identifier)) is not None:
                return data
        if (data := self.git_object(identifier)) is not None:
            return data
        if (data := self._version1.read(identifier)) is not None:
            return data
        raise self._missing()

    def git_object(self, object_id: str) -> bytes | None:
        """Return the content of an object that one of the workspace's repositories had."""
        for generation in self._generations:
            if (data := generation.pool.objects.read(object_id)) is not None:
                return data
        return None

    def pooled_file(self, name: str) -> Path:
        for generation in self._generations:
            if path := generation.pool.intact_file(name):
                return path
        raise self._missing()

    def distrust_newest_generation(self) -> None:
        """Make the next checkpoint copy everything again, since something that it would rely on is missing."""
        if self._generations:
            self._generations[0].mark_as_damaged()

    def listing(self, folder: Entry | None) -> Listing:
        """Return what is in the folder. Anything else, and a folder that was not listed, holds nothing."""
        if folder is None or not folder.is_folder or not folder.content:
            return {}
        if folder.content not in self.listings:
            decode = version1.decode_tree if folder.uid == UNKNOWN else decode_listing
            self.listings[folder.content] = decode(self.read(folder.content))
        return self.listings[folder.content]

    def _missing(self) -> MissingContent:
        return MissingContent(
            f"The checkpoint is no longer whole in {self.folder.parent}: it was removed, or it is damaged."
        )

    def _wait_for_lock(self, descriptor: int) -> None:
        deadline = time.monotonic() + _LOCK_SECONDS
        while time.monotonic() < deadline:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                self.raise_if_stopped()
                time.sleep(_POLL_SECONDS)
                continue
            except OSError:
                pass  # Some network disks cannot lock a folder. SQLite's own locks still guard the database.
            return
        raise StorageError(f"Another process has held {self.folder} for {_LOCK_SECONDS} s. Let it end, or stop it.")

    def _close(self) -> None:
        self._version1.close()
        while self._generations:
            self._generations.pop().close()
