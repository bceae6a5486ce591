"""What `undo_edit` goes back to."""

from __future__ import annotations

import hashlib
import threading
from pathlib import Path
from typing import NamedTuple

_DEPTH = 10
_MAX_BYTES = 256 * 1024 * 1024


class Change(NamedTuple):
    path: Path
    before: bytes | None  # None if the edit created the file.
    digest_after: bytes | None  # None if the edit deleted the file.
    mode: int | None  # Only if the file itself is gone, and its mode with it.

    def led_to(self, content: bytes) -> bool:
        return hashlib.sha256(content).digest() == self.digest_after


class History:
    """One agent's latest edits. Whoever edits holds `lock`, from reading a file to recording its change."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._changes: list[Change] = []

    def record(self, path: Path, before: bytes | None, after: bytes | None, mode: int | None = None) -> None:
        digest = None if after is None else hashlib.sha256(after).digest()
        self._changes.append(Change(path, before, digest, mode))
        if len(of_file := self.of(path)) > _DEPTH:
            self.forget(of_file[0])
        while sum(len(change.before or b"") for change in self._changes) > _MAX_BYTES:
            del self._changes[0]

    def of(self, path: Path) -> list[Change]:
        return [change for change in self._changes if change.path == path]

    def forget(self, change: Change) -> None:
        self._changes = [other for other in self._changes if other is not change]
