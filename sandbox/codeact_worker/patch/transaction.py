"""Changes several files so that either all of the changes are made, or none."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Union

from codeact_worker.editor import storage
from codeact_worker.protocol.result import Refusal


class Write(NamedTuple):
    """A step that gives a file new content. `before` is None for a new file."""

    path: Path
    before: bytes | None
    after: bytes


class Remove(NamedTuple):
    """A step that deletes a file or a link."""

    path: Path


class Move(NamedTuple):
    """A step that renames a file to a name that is free."""

    path: Path
    destination: Path


Step = Union[Write, Remove, Move]


class PartlyApplied(Exception):
    """The error for a step that failed when an earlier one could not be undone. The message names the files."""


def commit(steps: list[Step]) -> list[str]:
    """Apply the steps, and return notes. If one fails, undo those before it and raise a `Refusal`."""
    transaction = _Transaction()
    for step in steps:
        try:
            transaction.apply(step)
        except Exception as error:
            verb = type(step).__name__.lower()
            cause = f"could not {verb} {step.path}: {_reason(error)}."
            if failures := transaction.roll_back():
                raise PartlyApplied(
                    f"The patch is partly applied: {cause} These could not be put back: {'; '.join(failures)}."
                ) from None
            raise Refusal(cause) from None
    return transaction.finish()


class _Transaction:
    """Applies steps, and remembers how to undo each one."""

    def __init__(self) -> None:
        self._undo_actions: list[tuple[Path, Callable[[], object]]] = []
        self._set_aside: list[Path] = []

    def apply(self, step: Step) -> None:
        if isinstance(step, Write):
            self._write(*step)
        elif isinstance(step, Move):
            self._move(*step)
        else:
            self._remove(step.path)

    def roll_back(self) -> list[str]:
        """Undo the steps, and return each path that could not be restored, with the reason."""
        failures = []
        for path, undo in reversed(self._undo_actions):
            try:
                undo()
            except OSError as error:
                failures.append(f"{path} ({_reason(error)})")
        return failures

    def finish(self) -> list[str]:
        notes = []
        for path in self._set_aside:
            try:
                path.unlink()
            except OSError as error:
                notes.append(f"A deleted file is left as {path}: {_reason(error)}")
        return notes

    def _write(self, path: Path, before: bytes | None, after: bytes) -> None:
        current = storage.read_bytes(path) if os.path.lexists(path) else None
        if current != before:
            raise Refusal("something else changed it meanwhile, or the patch has two names for it")
        if before is None:
            self._make_folders(path.parent)
            storage.write(path, after)
            self._undo_actions.append((path, path.unlink))
        else:
            status = path.stat()
            storage.write(path, after)
            self._undo_actions.append((path, functools.partial(_restore, path, before, status)))

    def _remove(self, path: Path) -> None:
        """Only rename the file for now, so that it can come back with its mode, owner and links."""
        aside = path.with_name(f".codeact-{os.urandom(6).hex()}")
        path.rename(aside)
        self._undo_actions.append((path, functools.partial(aside.rename, path)))
        self._set_aside.append(aside)

    def _move(self, path: Path, destination: Path) -> None:
        self._make_folders(destination.parent)
        if os.path.lexists(destination) and not is_other_case_of(path, destination):
            raise Refusal(f"{destination} is in the way")
        try:
            path.rename(destination)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            self._undo_actions.append((destination, functools.partial(_discard, destination)))
            shutil.copy2(path, destination)
            self._remove(path)
        else:
            self._undo_actions.append((path, functools.partial(destination.rename, path)))

    def _make_folders(self, folder: Path) -> None:
        for each in reversed([folder, *folder.parents]):
            if not each.is_dir():
                each.mkdir()
                self._undo_actions.append((each, each.rmdir))


def is_other_case_of(path: Path, other: Path) -> bool:
    """Tell whether `other` exists only because the file system takes it for `path`, as macOS does."""
    if path.parent != other.parent or path.name.casefold() != other.name.casefold():
        return False
    return other.exists() and other.name not in os.listdir(other.parent)


def _restore(path: Path, data: bytes, status: os.stat_result) -> None:
    storage.write(path, data)
    with contextlib.suppress(OSError):  # Only a file's owner may set its times.
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def _discard(path: Path) -> None:
    if os.path.lexists(path):  # On a read-only mount, even unlinking a missing file fails.
        path.unlink()


def _reason(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error).rstrip(".")
