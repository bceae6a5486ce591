"""The copies of the workspace in which the attempts of one turn work.

Format 1 is a folder `attempts/NAME.v1` in the state folder:

    about.json      the workspace
    base/           the folders as the attempts began, from which each one gets its copy
    NUMBER/         an attempt's copy of the workspace, and of a worktree's repository as `.repository`
    landing.json    present while the winner's changes are on their way
    landed          present once they have arrived
"""

import contextlib
import fcntl
import json
import os
import stat
import threading
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from codeact.errors import StorageError
from codeact.paths import relocated, state_folder
from codeact.runtime.checkout.repository import find_repository
from codeact.store.checkpoints.store import Store
from codeact.store.copies.changes import Comparison
from codeact.store.copies.landing import ABOUT, JOURNAL, LANDED, finish_landing, land
from codeact.store.copies.trees import TreeCopier, remove_tree
from codeact.store.locks import exclusive
from codeact.store.undo.report import listed
from codeact_worker.protocol.safe_folder import SafeFolder

FORMAT_VERSION = 1
_CLOCK_GRAIN_SECONDS = 0.02

Places = list[tuple[Path, Path]]
"""Each of the user's folders, with its copy. The workspace is the first."""


def attempts_folder() -> Path:
    return state_folder() / "attempts"


class AttemptCopies:
    """Makes the copies, and brings one's changes back. Its methods block, and raise `StorageError`."""

    def __init__(self, name: str, workspace: Path, git_folder: Path | None) -> None:
        self.folder = Path(os.path.realpath(attempts_folder()), f"{name}.v{FORMAT_VERSION}")
        self._workspace = workspace
        self._git_folder = git_folder
        self.emptied: list[Path] = []
        """The folders whose contents no copy has."""
        self._copied_at: dict[int, int] = {}
        self._lock: int | None = None

    def places(self, attempt: int | str) -> Places:
        parent = self.folder / str(attempt)
        repository = [(self._git_folder, parent / ".repository")] if self._git_folder else []
        return [(self._workspace, parent / (self._workspace.name.lstrip(".") or "workspace")), *repository]

    def begin(self, emptied: Collection[Path], at_once: int, stop: threading.Event) -> list[str]:
        """Copy the folders as they are now, and return the paths that could not be read."""
        self.emptied = list(emptied)
        copier = TreeCopier([*emptied, state_folder().resolve()], stop)
        with _explaining("be copied"):
            for folder in (state_folder(), attempts_folder(), self.folder, self.folder / "base"):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = os.open(self.folder, os.O_RDONLY)
            fcntl.flock(self._lock, fcntl.LOCK_SH)  # This keeps `codeact clean` away.
            (self.folder / ABOUT).write_text(json.dumps({"workspace": str(self._workspace)}))
            copier.check_size([original for original, _ in self.places("base")], self.folder, at_once + 1)
            for original, base in self.places("base"):
                copier.copy(original, base)
        return copier.unreadable

    def make(self, attempt: int, stop: threading.Event) -> Places:
        with _explaining("be copied"):
            parent = self.folder / str(attempt)
            parent.mkdir()
            for (_, base), (_, copy) in zip(self.places("base"), self.places(attempt), strict=True):
                TreeCopier(stop=stop).copy(base, copy)
            time.sleep(_CLOCK_GRAIN_SECONDS)  # Only a file from an earlier tick of the clock counts as untouched.
            os.utime(parent)
            self._copied_at[attempt] = parent.stat().st_ctime_ns
        return self.places(attempt)

    def compare(self, attempt: int) -> list[Comparison]:
        pairs = zip(self.places("base"), self.places(attempt), strict=True)
        with _explaining("be compared with the winner's copy"):
            return [
                Comparison(base, copy, original, self._copied_at[attempt], original == self._git_folder)
                for (original, base), (_, copy) in pairs
            ]

    def bring_back(self, comparisons: list[Comparison]) -> None:
        changes = [change for each in comparisons for change in each.changes]
        if changes:
            with _explaining("be changed"):
                # A folder may be losing the right to be written, and a mode is not rolled back.
                land(sorted(changes, key=lambda change: change.kind == "mode"), self.folder)

    def close(self, keeps_copies: bool) -> None:
        """Remove what is no longer needed. What cannot be removed is left to `codeact clean`."""
        if self._lock is None:
            return
        with contextlib.suppress(StorageError, OSError):
            if keeps_copies:
                self._point_git_at_copies()
                remove_tree(self.folder / "base")
            elif not (self.folder / JOURNAL).exists():
                remove_copies(self.folder)
        os.close(self._lock)
        self._lock = None

    def _point_git_at_copies(self) -> None:
        """Outside its sandbox, the copy of a worktree would work on the user's own repository."""
        repository = find_repository(self._workspace) if self._git_folder else None
        if repository is None:
            return
        for attempt in self._copied_at:
            places = self.places(attempt)
            pointer = b"gitdir: %s\n" % bytes(relocated(repository.git_dir, places[1:]))
            SafeFolder(places[0][1], 0).write(b".git", stat.S_IFREG | 0o644, pointer)


def remove_copies(folder: Path) -> None:
    """Remove one turn's copies, and their checkpoints."""
    for copy in folder.resolve().glob("[0-9]*/*"):
        if (checkpoints := Store(copy).folder).exists():
            remove_tree(checkpoints)
    remove_tree(folder)


def has_landed(copy: Path) -> bool:
    """Tell whether the changes of the winner that had this copy have reached the user's folder."""
    return (copy.parents[1] / LANDED).exists()


def workspace_of(folder: Path) -> Path | None:
    with contextlib.suppress(OSError, ValueError, KeyError):
        return Path(json.loads((folder / ABOUT).read_bytes())["workspace"])
    return None


def finish_landings(workspace: Path) -> list[str]:
    """Finish bringing back a winner's changes, if a kill has stopped that. Return what the user should know."""
    warnings = []
    for journal in attempts_folder().glob(f"*.v{FORMAT_VERSION}/{JOURNAL}"):
        if workspace_of(journal.parent) != workspace:
            continue
        with _explaining("be given the rest of a winning attempt's changes"):
            skipped = finish_landing(journal.parent) if _is_abandoned(journal.parent) else None
        if skipped is not None:
            rest = f", apart from {listed(skipped)}, which changed since. See {journal.parent}" if skipped else ""
            warnings.append(f"A kill had stopped a winning attempt's changes half way. They are now all here{rest}.")
    return warnings


def _is_abandoned(folder: Path) -> bool:
    """Tell whether the process whose attempts these are has ended."""
    with contextlib.suppress(FileNotFoundError), exclusive(folder) as is_free:
        return is_free
    return False


@contextlib.contextmanager
def _explaining(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = f" ({os.fsdecode(error.filename)})" if isinstance(error.filename, str | bytes) else ""
        raise StorageError(
            f"The workspace could not {what}: {error.strerror}{place}. Free some space, or check the permissions."
        ) from None
