"""Copies a workspace into a new folder, which is then a checkout of its own."""

import contextlib
import dataclasses
import os
import re
import shutil
import threading
from collections.abc import Collection
from pathlib import Path

from codeact.errors import ConfigError
from codeact.paths import relocated, state_folder
from codeact.runtime.checkout.repository import find_repository
from codeact.store.checkpoints.recorder import extent_of
from codeact.store.checkpoints.snapshot import Extent
from codeact.store.copies.trees import TreeCopier, remove_tree
from codeact.store.undo.plan import Plan, Step
from codeact.store.undo.replaced import SavedFiles, new_name
from codeact.store.undo.writer import Writer
from codeact.text import well_formed

# In a repository with linked worktrees, these belong to the main checkout alone.
_OF_ONE_CHECKOUT = re.compile(r"[A-Z_]+|index|sharedindex\..*|config\.worktree|rebase-\w+|sequencer|modules")
_WORKTREE_SETTING = re.compile(rb"(?im)^[ \t]*worktree[ \t]*=.*\n?")


class ForkCopy:
    """One copy of a workspace. Its methods block, and may raise `OSError`."""

    def __init__(self, workspace: Path, folder: str | os.PathLike[str]) -> None:
        """Raises `ConfigError` if the folder cannot take the copy."""
        self.folder = Path(folder).expanduser().resolve()
        self._workspace = workspace
        self._extent = extent_of(workspace)
        self._git_pointers: list[Path] = []
        self._was_there = self.folder.exists()
        if self.folder.is_relative_to(workspace):
            raise ConfigError(f"The fork's folder {self.folder} is in the workspace. Name a new folder beside it.")
        if self._was_there and (not self.folder.is_dir() or any(self.folder.iterdir())):
            raise ConfigError(f"The fork's folder {self.folder} exists, and is not an empty folder. Name a new one.")
        if well_formed(str(self.folder)) != str(self.folder):
            raise ConfigError(f"The path {self.folder} is not valid UTF-8. Name another folder for the fork.")

    @property
    def _places(self) -> list[tuple[Path, Path]]:
        repository = [(Path(self._extent.git_folder), self.folder / ".git")] if self._extent.git_folder else []
        return [(self._workspace, self.folder), *repository]

    def copy(self, emptied: Collection[Path], stop: threading.Event) -> list[str]:
        """Copy the files, and return the paths that could not be read."""
        copier = TreeCopier([*emptied, state_folder().resolve()], stop, moves=[(self._workspace, self.folder)])
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        copier.check_size([original for original, _ in self._places], self.folder.parent, 1)
        for original, copy in self._places:
            if original != self._workspace:
                copy.unlink()
            copier.copy(original, copy)
        self._git_pointers = copier.git_pointers
        return copier.unreadable

    def take_back(self, plan: Plan) -> list[str]:
        """Carry out here an undo that was planned for the workspace, and return the paths for which that failed."""
        steps = [self._here(step) for step in plan.steps.values()]
        saved = SavedFiles(self.folder, [new_name()])
        writer = Writer(plan.now.store, Extent(str(self.folder)), saved)
        writer.apply([step for step in steps if Path(step.path).is_relative_to(self.folder)])
        for folder in saved.folders():  # The workspace still has all that was replaced here.
            remove_tree(folder)
        return [os.path.relpath(path, self.folder) for path in writer.failures]

    def detach_repositories(self) -> list[str]:
        """See that git here never reaches the original. Return the checkouts in which it had to be turned off."""
        self._detach_own_repository()
        tops = [pointer.parent for pointer in self._git_pointers if pointer.is_relative_to(self._workspace)]
        return [os.path.relpath(top, self._workspace) for top in tops if not self._repoint(top)]

    def _repoint(self, original: Path) -> bool:
        """Point a checkout's `.git` file at the copy of its repository. If there is none, rename the file."""
        top = relocated(original, self._places)
        copied = find_repository(top) if top.resolve() == top else None
        if copied is None or copied.pointer is None or _is_git_folder_in(copied.git_dir, self.folder):
            return True
        repository = find_repository(original)
        moves = self._places
        if self._extent.git_folder and self._extent.worktree:
            moves.insert(0, (Path(self._extent.git_folder, "worktrees", self._extent.worktree), self.folder / ".git"))
        git_dir = relocated(repository.git_dir, moves) if repository else copied.git_dir
        if not _is_git_folder_in(git_dir, self.folder):
            (top / ".git").rename(top / ".git.disabled")
            return False
        (top / ".git").unlink()
        (top / ".git").write_bytes(b"gitdir: %s\n" % os.fsencode(os.path.relpath(git_dir, top)))
        _forget_checkout(git_dir / "config")
        return True

    def _detach_own_repository(self) -> None:
        git = self.folder / ".git"
        if git.is_symlink() or not git.is_dir():
            return
        worktrees = git / "worktrees"
        has_worktrees = worktrees.is_dir() and not worktrees.is_symlink()
        if self._extent.worktree and has_worktrees:
            for path in git.iterdir():
                if _OF_ONE_CHECKOUT.fullmatch(path.name):
                    _remove(path)
            for path in (worktrees / self._extent.worktree).iterdir():
                if _OF_ONE_CHECKOUT.fullmatch(path.name):
                    path.rename(git / path.name)
        if has_worktrees:
            remove_tree(worktrees)
        if self._extent.git_folder:
            _forget_checkout(git / "config")

    def discard(self) -> None:
        if self.folder.exists():
            remove_tree(self.folder)
        if self._was_there:
            with contextlib.suppress(OSError):
                self.folder.mkdir()

    def _here(self, step: Step) -> Step:
        def moved(path: str) -> str:
            return str(relocated(Path(path), self._places))

        return dataclasses.replace(
            step,
            path=moved(step.path),
            moved_from=step.moved_from and moved(step.moved_from),
            linked_to=step.linked_to and moved(step.linked_to),
        )


def _is_git_folder_in(path: Path, folder: Path) -> bool:
    return path.resolve() == path and path.is_relative_to(folder) and (path / "objects").is_dir()


def _forget_checkout(config: Path) -> None:
    """Have a repository take the folder whose `.git` leads to it for its checkout."""
    if config.is_file() and not config.is_symlink():
        config.write_bytes(_WORKTREE_SETTING.sub(b"", config.read_bytes()) + b"\n[core]\n\tbare = false\n")


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink()
