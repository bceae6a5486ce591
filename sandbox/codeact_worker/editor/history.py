"""What `undo_edit` goes back to."""

from __future__ import annotations

import hashlib
from pathlib import Path
from typing import NamedTuple

_DEPTH = 10
_MAX_BYTES = 256 * 1024 * 1024


class Change(NamedTuple):
    path: Path
    before: bytes | None  # None if the edit created the file.
    digest_after: bytes

    def led_to(self, content: bytes) -> bool:
        return hashlib.sha256(content).digest() == self.digest_after


class History:
    def __init__(self) -> None:
        self._changes: list[Change] = []

    def record(self, path: Path, before: bytes | None, after: bytes) -> None:
        self._changes.append(Change(path, before, hashlib.sha256(after).digest()))
        if len(of_file := self.of(path)) > _DEPTH:
            self.forget(of_file[0])
        while sum(len(change.before or b"") for change in self._changes) > _MAX_BYTES:
            del self._changes[0]

    def of(self, path: Path) -> list[Change]:
        return [change for change in self._changes if change.path == path]

    def forget(self, change: Change) -> None:
        self._changes = [other for other in self._changes if other is not change]
