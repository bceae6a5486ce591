"""The saved state of a workspace at one moment, as something to look paths up in."""

import contextlib
import dataclasses
import json
import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from codeact.store.checkpoints.entries import Entry, Listing
from codeact.store.checkpoints.store import Store
from codeact_worker.protocol.safe_folder import SafeFolder


@dataclass(frozen=True)
class Extent:
    """An extent names the folders that a snapshot looks at. Like all paths in a snapshot, theirs are absolute."""

    workspace: str
    git_folder: str | None = None
    """The repository of a linked worktree or a submodule, which lies outside the workspace."""
    worktree: str | None = None
    """The name that a linked worktree has in that repository."""
    added_folders: tuple[str, ...] = ()
    """The folders of `--add-dir` that can be written. They are only watched."""

    @property
    def roots(self) -> list[str]:
        git_folders = [self.git_folder] if self.git_folder else []
        return list(dict.fromkeys([self.workspace, *git_folders, *self.added_folders]))

    def root_of(self, path: str) -> str | None:
        containing = (root for root in self.roots if path == root or path.startswith(os.path.join(root, "")))
        return max(containing, key=len, default=None)

    def including(self, other: "Extent") -> "Extent":
        """Return an extent with the folders of both."""
        with_git = self if self.git_folder else other
        added = tuple(dict.fromkeys([*self.added_folders, *other.added_folders]))
        return Extent(self.workspace, with_git.git_folder, with_git.worktree, added)

    def opened(self, folder: str) -> contextlib.AbstractContextManager[int]:
        """Open a folder without following any link below its root. A root's own parent can be opened too."""
        root = self.root_of(folder) or os.path.realpath(folder)
        return SafeFolder(root, 0).opened(os.fsencode(folder[len(root) :]) if self.root_of(folder) else b"")

    def shown(self, path: str) -> str:
        """Return the path as the user knows it: relative, if it is in the workspace."""
        name = "." if path == self.workspace else path.removeprefix(os.path.join(self.workspace, ""))
        return os.fsencode(name).decode(errors="backslashreplace").replace("\n", "\\n")


@dataclass(frozen=True)
class Manifest:
    """A manifest is the top record of a snapshot. The snapshot's id is that of its manifest."""

    extent: Extent
    roots: dict[str, Entry]
    """Each root of the extent that existed."""
    unwatched: dict[str, str] = field(default_factory=dict)
    """The folders in which a change cannot be seen, each with the reason."""
    secrets: Sequence[str] = ()
    """The names in `sandbox.secrets`, by which a later diff masks their values."""
    written: Sequence[str] | None = None
    """After an undo, the paths and git folders that it wrote. Any other change meanwhile was someone else's."""

    def encode(self) -> bytes:
        return json.dumps(vars(self) | {"extent": dataclasses.asdict(self.extent)}).encode()

    @classmethod
    def decode(cls, data: bytes) -> "Manifest":
        fields = json.loads(data)
        extent = Extent(**fields["extent"] | {"added_folders": tuple(fields["extent"]["added_folders"])})
        roots = {path: Entry._make(entry) for path, entry in fields["roots"].items()}
        return cls(extent, roots, fields["unwatched"], fields["secrets"], fields["written"])


class Snapshot:
    """A snapshot is the saved state of a workspace, in either format version. Use it only while its store is locked."""

    def __init__(self, store: Store, identifier: str) -> None:
        self.id = identifier
        self.store = store
        data = store.read(identifier)
        self.is_version1 = not data.startswith(b"{")
        if not self.is_version1:
            self.manifest = Manifest.decode(data)
        else:  # Version 1 has no manifest, and its id is that of the workspace's listing.
            workspace = str(store.workspace)
            mode = os.stat(workspace).st_mode if os.path.isdir(workspace) else stat.S_IFDIR | 0o755
            self.manifest = Manifest(Extent(workspace), {workspace: Entry(mode, content=identifier)})
        self.extent = self.manifest.extent
        self.written = frozenset(self.manifest.written or ())
        self._listings: dict[str, Listing] = {}

    def entry(self, path: str) -> Entry | None:
        if path in self.manifest.roots:
            return self.manifest.roots[path]
        folder, name = os.path.split(path)
        return self.listing(folder).get(name) if name else None

    def listing(self, folder: str) -> Listing:
        if folder not in self._listings:
            self._listings[folder] = self.store.listing(self.entry(folder))
        return self._listings[folder]

    def walk(self, folder: str) -> Iterator[tuple[str, Entry]]:
        """Yield all that is under the folder, with each folder before what it holds."""
        for name, entry in self.listing(folder).items():
            path = os.path.join(folder, name)
            yield path, entry
            if entry.is_folder:
                yield from self.walk(path)

    def read(self, path: str) -> bytes:
        """Return the bytes of a regular file of which there is a copy, and otherwise no bytes."""
        entry = self.entry(path)
        if entry is None or entry.coverage != "copied" or not stat.S_ISREG(entry.mode):
            return b""
        return self.store.read(entry.content)
