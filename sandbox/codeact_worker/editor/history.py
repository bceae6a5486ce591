"""What `undo_edit` goes back to."""

from __future__ import annotations

import hashlib
import threading
from pathlib import Path
from typing import NamedTuple

_MAX_CHANGES_PER_FILE = 10
_MAX_BYTES = 256 * 1024 * 1024


class Change(NamedTuple):
    """One edit of one file, with what is needed to undo it."""

    path: Path
    before: bytes | None  # This is None if the edit created the file.
    digest_after: bytes | None  # This is None if the edit deleted the file.
    mode: int | None  # This is set only if the file itself is gone, and its mode with it.

    def resulted_in(self, content: bytes) -> bool:
        return hashlib.sha256(content).digest() == self.digest_after


class History:
    """One agent's latest edits. Whoever edits holds `lock`, from reading a file to recording its change."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._changes: list[Change] = []

    def record(self, path: Path, before: bytes | None, after: bytes | None, mode: int | None = None) -> None:
        digest = None if after is None else hashlib.sha256(after).digest()
        self._changes.append(Change(path, before, digest, mode))
        changes = self.changes_to(path)
        if len(changes) > _MAX_CHANGES_PER_FILE:
            self.forget(changes[0])
        while sum(len(change.before or b"") for change in self._changes) > _MAX_BYTES:
            del self._changes[0]

    def changes_to(self, path: Path) -> list[Change]:
        return [change for change in self._changes if change.path == path]

    def forget(self, change: Change) -> None:
        self._changes = [other for other in self._changes if other is not change]
