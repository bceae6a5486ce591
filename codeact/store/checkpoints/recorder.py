"""Takes a snapshot: scans the workspace, stores the files that are new, and then the listings that name them."""

import contextlib
import os
import sqlite3
import stat
import threading
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from codeact.errors import StorageError
from codeact.runtime.checkout.host_git import HostGit
from codeact.runtime.checkout.repository import find_repository
from codeact.store.checkpoints import attributes
from codeact.store.checkpoints.borrowing import borrow_blobs
from codeact.store.checkpoints.checkout import Checkout
from codeact.store.checkpoints.entries import Entry, Listing, encode_listing, file_entry
from codeact.store.checkpoints.generation import Generation
from codeact.store.checkpoints.scanner import MAX_FILE_BYTES, ScannedFolder, Scanner
from codeact.store.checkpoints.snapshot import Extent, Manifest, Snapshot
from codeact.store.checkpoints.store import MissingContent, Store
from codeact.store.reading import reading

MAX_NEW_BYTES = 1024**3
# Past these, git's object files are hard-linked instead. A link is free, but does not survive a write in place.
_MAX_POOL_COPY_BYTES = 512 * 1024 * 1024
_MAX_POOL_COPIES = 7000
_UNWATCHED_REASONS = {"crowded": "it has too many files to watch", "unreadable": "it cannot be read"}
_DAMAGE_CODES = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CANTOPEN)


class Request(NamedTuple):
    """A request says what one snapshot is to hold."""

    extent: Extent
    secrets: tuple[str, ...] = ()
    also_cover: Collection[str] = ()
    """Files to copy even where their folder is only watched."""
    max_store_bytes: int | None = None
    """This is given only as a turn begins. Only then can size start a new generation, or git's index be trusted."""
    written: tuple[str, ...] | None = None
    """The paths that an undo wrote, if the snapshot follows one."""


class Outcome(NamedTuple):
    """An outcome holds the id of a new snapshot, and what the user may need to be told of it."""

    snapshot: str
    over_budget: list[str]
    """The files that it newly left out, because it had too many new bytes."""
    has_dropped_oldest: bool


def extent_of(workspace: Path, added_folders: Collection[Path] = ()) -> Extent:
    """Return the workspace's extent. A repository outside it counts only if it points back to the workspace."""
    added = tuple(str(each) for each in added_folders if not each.is_relative_to(workspace))
    repository = find_repository(workspace)
    if repository is None or not repository.points_back:
        return Extent(str(workspace), added_folders=added)
    worktree = repository.git_dir.name if repository.git_dir != repository.common_dir else None
    return Extent(str(workspace), str(repository.common_dir), worktree, added)


@contextlib.contextmanager
def explaining(store: Store) -> Iterator[None]:
    """Turn a failure of the disk into a `StorageError` that says what to do."""
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        cause = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
        place = getattr(error, "filename", None) or store.folder
        raise StorageError(
            f"{cause[:1].upper()}{cause[1:]} ({place}). Free some space or check the permissions there; "
            "`codeact clean` shows how much space codeact uses."
        ) from None


class Recorder:
    """The recorder takes the snapshots of one workspace."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._over_budget: list[str] = []
        self._checkouts: dict[str, Checkout] = {}

    def checkpoint(self, request: Request, stop: threading.Event) -> Outcome:
        """Lock the store, take a snapshot, and keep the store to the request's limit."""
        limit = request.max_store_bytes
        with explaining(self.store), self.store.locked(stop):
            snapshot = self.take(request)
            has_dropped = limit is not None and self.store.drop_old_generations(limit)
        return Outcome(snapshot.id, self._over_budget, has_dropped)

    def take(self, request: Request) -> Snapshot:
        """Take a snapshot while the store is locked. If that turns out to be damaged, use a new generation."""
        generation = self.store.writable_generation(request.max_store_bytes)
        try:
            return self._take_into(generation, request)
        except MissingContent:
            pass
        except sqlite3.Error as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _DAMAGE_CODES:
                raise
        return self._take_into(self.store.start_generation(), request)

    def _take_into(self, generation: Generation, request: Request) -> Snapshot:
        began = time.time_ns()
        extent = request.extent
        latest = generation.latest()
        known = Snapshot(self.store, latest.snapshot).manifest.roots if latest else {}
        scanner = Scanner(self.store, extent, latest.time if latest else 0, request.also_cover, self._checkouts)
        scanned = [scanner.scan(root, known.get(root)) for root in extent.roots]
        roots = [folder for folder in scanned if folder is not None]
        folders = [folder for root in roots for folder in _deepest_first(root)]
        with generation.writing():
            self._pool_objects(folders, generation, extent)
            if request.max_store_bytes is not None:
                git = HostGit(list(map(Path, extent.roots))).program
                if git:
                    borrow_blobs(folders, extent, generation.pool, git)
            self._over_budget = _leave_out_largest(folders)
            self._copy_files(folders, generation, extent)
            listings = {folder.entry.content: folder.listing for folder in self._store_listings(folders, generation)}
            unwatched = {each.path: _UNWATCHED_REASONS[each.entry.coverage] for each in folders if each.entry.is_opaque}
            entries = {root.path: root.entry for root in roots}
            manifest = Manifest(extent, entries, unwatched, request.secrets, request.written)
            identifier = generation.add(manifest.encode())
            generation.set_latest(identifier, began)
        self.store.listings = listings
        return Snapshot(self.store, identifier)

    def _pool_objects(self, folders: list[ScannedFolder], generation: Generation, extent: Extent) -> None:
        may_copy = sum(len(folder.to_pool) for folder in folders) <= _MAX_POOL_COPIES
        bytes_left = _MAX_POOL_COPY_BYTES
        for folder, descriptor in self._opened([each for each in folders if each.to_pool], extent):
            for object_name in folder.to_pool:
                self.store.raise_if_stopped()
                name = object_name.partition("/")[2]
                entry = folder.listing[name]
                if not generation.has_pooled(object_name):
                    prefers_link = entry.size > bytes_left or not (may_copy or object_name.startswith("pack/"))
                    if prefers_link and generation.pool.link(descriptor, object_name):
                        generation.note_pooled(object_name, entry.size, None)
                    elif copy := generation.pool.copy(descriptor, object_name):
                        generation.note_pooled(object_name, copy.st_size, copy.st_mtime_ns)
                        bytes_left -= copy.st_size
                    else:
                        continue
                folder.listing[name] = Entry._make((*entry[:8], "pooled", object_name, ""))

    def _copy_files(self, folders: list[ScannedFolder], generation: Generation, extent: Extent) -> None:
        for folder, descriptor in self._opened([each for each in folders if each.to_copy or each.required], extent):
            for name in (*folder.required, *folder.to_copy):
                self.store.raise_if_stopped()
                if found := _read(descriptor, name, folder.listing[name]):
                    entry, data = found
                    folder.listing[name] = entry._replace(content=generation.add(data))

    def _store_listings(self, folders: list[ScannedFolder], generation: Generation) -> Iterator[ScannedFolder]:
        """Give each folder the id of its listing, and yield it."""
        for folder in folders:
            if folder.entry.is_opaque:
                continue
            subfolders: Listing = {name: each.entry for name, each in folder.subfolders.items()}
            folder.listing |= subfolders
            known = folder.known
            if known and known.is_folder and known.content and self.store.listing(known) == folder.listing:
                folder.entry = folder.entry._replace(content=known.content)
            else:
                folder.entry = folder.entry._replace(content=generation.add(encode_listing(folder.listing)))
            yield folder

    def _opened(self, folders: list[ScannedFolder], extent: Extent) -> Iterator[tuple[ScannedFolder, int]]:
        """Yield each folder that is still there with its descriptor. The files of any other stay only watched."""
        for folder in folders:
            with contextlib.ExitStack() as cleanup:
                try:
                    descriptor = cleanup.enter_context(extent.opened(folder.path))
                except (FileNotFoundError, NotADirectoryError, PermissionError):
                    continue
                yield folder, descriptor


def _deepest_first(folder: ScannedFolder) -> Iterator[ScannedFolder]:
    for subfolder in folder.subfolders.values():
        yield from _deepest_first(subfolder)
    yield folder


def _leave_out_largest(folders: list[ScannedFolder]) -> list[str]:
    """Take the largest new files off the lists until the rest fit the budget, and return their paths."""
    excess = sum(folder.listing[name].size for folder in folders for name in folder.to_copy) - MAX_NEW_BYTES
    if excess <= 0:
        return []
    files = [(folder, name) for folder in folders for name in folder.to_copy]
    left_out = []
    for folder, name in sorted(files, key=lambda file: file[0].listing[file[1]].size, reverse=True):
        if excess <= 0:
            break
        excess -= folder.listing[name].size
        folder.listing[name] = folder.listing[name]._replace(coverage="over-budget")
        left_out.append(os.path.join(folder.path, name))
    for folder in folders:
        folder.to_copy = [name for name in folder.to_copy if folder.listing[name].coverage != "over-budget"]
    return left_out


def _read(folder: int, name: str, scanned: Entry) -> tuple[Entry, bytes] | None:
    """Return a file's entry and its bytes, or None if it cannot be read or has become something else."""
    try:
        if stat.S_ISLNK(scanned.mode):
            return scanned._replace(coverage="copied"), os.readlink(os.fsencode(name), dir_fd=folder)
        with reading(name, folder) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_size > scanned.size + MAX_FILE_BYTES:
                return None
            return file_entry(status, "copied", attributes=attributes.read(file.fileno())), file.read(status.st_size)
    except OSError:
        return None
