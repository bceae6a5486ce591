"""Walks a workspace, decides what is covered, and finds the files that have changed since the last snapshot."""

import contextlib
import os
import stat
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from codeact.errors import StorageError
from codeact.paths import repository_root, state_folder
from codeact.runtime.checkout.claims import STRAY_MARK, is_mount_point
from codeact.runtime.checkout.environments import is_only_a_venv
from codeact.runtime.checkout.repository import find_repository
from codeact.store.checkpoints import attributes
from codeact.store.checkpoints.checkout import Checkout
from codeact.store.checkpoints.entries import Coverage, Entry, Listing, file_entry, status_of
from codeact.store.checkpoints.patterns import Patterns, lines_of
from codeact.store.checkpoints.pool import is_object_file
from codeact.store.checkpoints.snapshot import Extent
from codeact.store.checkpoints.store import Store
from codeact_worker.protocol.safe_folder import FOLDER, content

MAX_FILE_BYTES = 20 * 1024 * 1024
MAX_COVERED_PATHS = 500_000
MAX_WATCHED_PATHS = 300_000
DRAFT_NAME = ".codeact-undo.tmp"
"""The name under which undo writes a file, before it moves that into place."""

_MAX_DEPTH = 100
_MAX_GITIGNORE_BYTES = 256 * 1024
_MAX_GIT_FILE_BYTES = 512 * 1024 * 1024
_LARGE_GIT_FILES = ("index", "packed-refs", "sharedindex.")
_ONLY_WATCHED = {".hg", ".svn", "node_modules", ".venv", ".tox"}
CACHES = {"__pycache__", ".mypy_cache", ".pytest_cache", ".ruff_cache"}
# A file this young may change again without its times showing it. Some disks keep only whole seconds.
_CLOCK_GRAIN_NS = 30_000_000
_COARSE_CLOCK_GRAIN_NS = 2_000_000_000


class TooManyFiles(StorageError):
    """The workspace is over the limit, and trying again would only take time."""


class _TooManyToWatch(Exception):
    """A folder that is not covered has too many files to watch."""


class _Context(NamedTuple):
    """The context of a folder holds the rules that apply in it, which its subfolders inherit."""

    zone: Literal["copied", "watched", "cache", "git"]
    depth: int = 0
    ignore_files: tuple[Patterns, ...] = ()
    """The .gitignore files that apply here, with the nearest first."""
    checkout: Checkout | None = None
    objects_prefix: str | None = None
    """The `objects` folder of the git folder that this is in, with a slash at its end."""


@dataclass
class ScannedFolder:
    """This is a folder as a scan found it. Its new files are listed as only watched until the recorder stores them."""

    path: str
    entry: Entry
    known: Entry | None = None
    """Its entry in the last snapshot."""
    checkout: Checkout | None = None
    listing: Listing = field(default_factory=dict)
    subfolders: dict[str, "ScannedFolder"] = field(default_factory=dict)
    to_copy: list[str] = field(default_factory=list)
    """The names of the files to copy, if the budget allows."""
    required: list[str] = field(default_factory=list)
    """The names of the files to copy in any case."""
    to_pool: list[str] = field(default_factory=list)
    """git's object files, each by its path in `objects`."""


class Scanner:
    """A scanner makes one walk over an extent. It reads no file other than a .gitignore, and follows no link."""

    def __init__(
        self, store: Store, extent: Extent, last_time: int, also_cover: Collection[str], checkouts: dict[str, Checkout]
    ) -> None:
        """Prepare one scan. `last_time` is when the last snapshot began, and `checkouts` is kept between scans."""
        self._store = store
        self._extent = extent
        self._last_time = last_time
        self._checkouts = checkouts
        self._also_cover: dict[str, set[str]] = {}
        for folder, name in map(os.path.split, also_cover):
            self._also_cover.setdefault(folder, set()).add(name)
        self._skipped = {os.path.realpath(state_folder()), *extent.roots}
        if extent.worktree:  # Those submodules belong to the main checkout, and no sandbox can write to them.
            self._skipped.add(f"{extent.git_folder}/modules")
        self._covered_count = 0
        self._watched_count = 0

    def scan(self, root: str, known: Entry | None) -> ScannedFolder | None:
        """Return the root as it is now, or None if it is gone."""
        if not os.path.isdir(root):
            return None
        if root == self._extent.workspace:
            top = repository_root(Path(root))
            outer = _Context("copied", checkout=self._checkout_at(top) if top else None)
            context = outer
        else:
            outer = _Context("copied")
            context = _Context("git" if root == self._extent.git_folder else "watched")
        return self._enter(None, root, os.stat(root), known, outer, context)

    def _enter(
        self,
        parent: int | None,
        path: str,
        status: os.stat_result,
        known: Entry | None,
        outer: _Context,
        context: _Context,
    ) -> ScannedFolder:
        """Scan one folder. `outer` is the context of its parent, and `context` is its own."""
        self._store.raise_if_stopped()
        entry = Entry(status.st_mode, uid=status.st_uid, gid=status.st_gid)
        crowded = ScannedFolder(path, entry._replace(coverage="crowded", mtime=status.st_mtime_ns))
        if context.depth >= _MAX_DEPTH or (context.zone != "copied" and known == crowded.entry):
            return crowded
        watched_before = self._watched_count
        with contextlib.ExitStack() as cleanup:
            try:
                descriptor = os.open(path if parent is None else os.path.basename(path), FOLDER, dir_fd=parent)
                cleanup.callback(os.close, descriptor)
                return self._list(descriptor, ScannedFolder(path, entry, known), context)
            except (PermissionError, FileNotFoundError, NotADirectoryError):
                return ScannedFolder(path, entry._replace(coverage="unreadable"))
            except _TooManyToWatch:
                if outer.zone in ("watched", "cache"):
                    raise
                self._watched_count = watched_before
                return crowded

    def _list(self, descriptor: int, folder: ScannedFolder, context: _Context) -> ScannedFolder:
        names = sorted(os.listdir(descriptor))
        context, coverage = self._classify(descriptor, folder.path, set(names), context)
        self._count(len(names), context)
        folder.checkout = context.checkout
        folder.entry = folder.entry._replace(coverage=coverage)
        if folder.entry.is_covered:
            folder.entry = folder.entry._replace(attributes=attributes.read(descriptor))
        known_listing = self._store.listing(folder.known)
        is_all_covered = context.zone in ("copied", "git")
        certainly_old = self._last_time - _COARSE_CLOCK_GRAIN_NS
        may_track = not is_all_covered and context.checkout is not None and context.checkout.tracks_inside(folder.path)
        may_need_copy = is_all_covered or may_track or folder.path in self._also_cover
        for name in names:
            try:
                status = os.lstat(name, dir_fd=descriptor)
            except FileNotFoundError:
                continue
            known = known_listing.get(name)
            if known is not None and known[:5] == status_of(status):
                if known.coverage in ("watched", "cache"):
                    is_settled = not may_need_copy
                else:
                    is_settled = known.ctime < certainly_old or not self._may_have_changed_unseen(known)
                if is_settled:
                    folder.listing[name] = known
                    continue
            if stat.S_ISDIR(status.st_mode):
                self._add_subfolder(descriptor, folder, name, status, known, context)
            elif name != DRAFT_NAME:
                self._add_file(folder, name, status, context, may_track)
        return folder

    def _may_have_changed_unseen(self, known: Entry) -> bool:
        """Tell whether the file may have changed, after it was copied, within the same tick of the clock."""
        is_coarse = known.ctime % 10**9 == 0
        return known.coverage == "copied" and (is_coarse or known.ctime >= self._last_time - _CLOCK_GRAIN_NS)

    def _classify(self, descriptor: int, path: str, names: set[str], context: _Context) -> tuple[_Context, Coverage]:
        """Return the context inside this folder, now that its names are known, and the folder's own coverage."""
        if context.zone == "git":
            is_submodule = "HEAD" in names and "objects" in names and "/modules/" in path
            if context.objects_prefix is None or is_submodule:
                return context._replace(objects_prefix=f"{path}/objects/"), "repository"
            return context, "copied"
        if context.zone == "copied" and STRAY_MARK in names and is_only_a_venv(names):
            return context._replace(zone="watched"), "watched"  # It is removed when the sandbox ends.
        if context.zone != "copied":
            return context, "cache" if context.zone == "cache" else "watched"
        if ".git" in names and (checkout := self._checkout_at(Path(path))):
            context = context._replace(checkout=checkout, ignore_files=())
        if ".gitignore" in names:
            with contextlib.suppress(OSError):
                data = content(b".gitignore", descriptor, _MAX_GITIGNORE_BYTES + 1)
                if len(data) <= _MAX_GITIGNORE_BYTES:
                    context = context._replace(ignore_files=(Patterns(path, lines_of(data)), *context.ignore_files))
        return context, "copied"

    def _add_subfolder(
        self,
        parent: int,
        folder: ScannedFolder,
        name: str,
        status: os.stat_result,
        known: Entry | None,
        context: _Context,
    ) -> None:
        path = os.path.join(folder.path, name)
        if path in self._skipped or is_mount_point(status):  # A mount point is there only while a sandbox runs.
            return
        inner = context._replace(depth=context.depth + 1)
        if context.zone == "copied" and name == ".git":
            inner = _Context("git", inner.depth)
        elif context.zone != "git" and name in CACHES:
            inner = inner._replace(zone="cache")
        elif context.zone == "copied" and (name in _ONLY_WATCHED or _is_ignored(path, context)):
            inner = inner._replace(zone="watched")
        if inner.zone == "watched" and _is_tracked(path, context):
            inner = inner._replace(zone="copied")  # It is a submodule.
        folder.subfolders[name] = self._enter(parent, path, status, known, context, inner)

    def _add_file(
        self, folder: ScannedFolder, name: str, status: os.stat_result, context: _Context, may_track: bool
    ) -> None:
        folder.listing[name] = file_entry(status, "cache" if context.zone == "cache" else "watched")
        is_regular = stat.S_ISREG(status.st_mode)
        if is_regular and context.objects_prefix:
            object_name = f"{folder.path}/{name}".removeprefix(context.objects_prefix)
            if is_object_file(object_name):
                folder.to_pool.append(object_name)
                return
            if name.startswith(_LARGE_GIT_FILES) and status.st_size <= _MAX_GIT_FILE_BYTES:
                folder.required.append(name)
                return
        if status.st_size > MAX_FILE_BYTES or not (is_regular or stat.S_ISLNK(status.st_mode)):
            return
        if name in self._also_cover.get(folder.path, ()):
            folder.required.append(name)
        elif context.zone in ("copied", "git") or (may_track and _is_tracked(os.path.join(folder.path, name), context)):
            folder.to_copy.append(name)

    def _count(self, count: int, context: _Context) -> None:
        """Count a folder's paths against the limit of its zone, and raise if they are over it."""
        if context.zone in ("watched", "cache"):
            self._watched_count += count
            if self._watched_count > MAX_WATCHED_PATHS:
                raise _TooManyToWatch
            return
        self._covered_count += count
        if self._covered_count > MAX_COVERED_PATHS:
            raise TooManyFiles(
                f"It has over {MAX_COVERED_PATHS:,} files. Work in a smaller folder, or put large ones in .gitignore."
            )

    def _checkout_at(self, top: Path) -> Checkout | None:
        repository = find_repository(top)
        if repository is None:
            return None
        checkout = Checkout(repository)
        earlier = self._checkouts.get(str(top))
        if earlier is None or earlier.status != checkout.status:
            self._checkouts[str(top)] = checkout
        return self._checkouts[str(top)]


def _is_tracked(path: str, context: _Context) -> bool:
    return context.checkout is not None and context.checkout.tracks(path)


def _is_ignored(folder: str, context: _Context) -> bool:
    for patterns in context.ignore_files:
        if (verdict := patterns.verdict(folder)) is not None:
            return verdict
    return False
