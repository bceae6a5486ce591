"""The files in which a conversation keeps its kernel's variables. To the host they are only bytes."""

import contextlib
import os
import shutil
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import IO

FORMAT_VERSION = 1
FOLDER_NAME = f"variables.v{FORMAT_VERSION}"


class VariableFiles:
    """Holds the parts of each turn's variables by their digests, so that what has not changed is stored once."""

    def __init__(self, conversation_folder: Path) -> None:
        self.folder = conversation_folder / FOLDER_NAME

    def path(self, part: str) -> Path:
        return self.folder / os.path.basename(part)

    def reuse(self, part: str) -> bool:
        """Tell whether the part is stored. If so, it now counts as new."""
        with contextlib.suppress(FileNotFoundError):
            os.utime(self.path(part))
            return True
        return False

    @contextlib.contextmanager
    def adding(self, part: str) -> Iterator[IO[bytes]]:
        """Yield a file to write, which becomes the part only if the block succeeds."""
        self.folder.mkdir(mode=0o700, exist_ok=True)
        draft = self.folder / "draft"
        try:
            with draft.open("wb") as file:
                yield file
            draft.replace(self.path(part))
        finally:
            draft.unlink(missing_ok=True)

    def take_from(self, other: "VariableFiles", parts: Iterable[str]) -> None:
        """Get those of the parts that another conversation still has."""
        for part in parts:
            if other.path(part).exists() and not self.reuse(part):
                self.folder.mkdir(mode=0o700, exist_ok=True)
                link_or_copy(other.path(part), self.path(part))

    def remove(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def drop_oldest(self, max_bytes: int, needed: Collection[str]) -> None:
        statuses = {path: path.stat() for path in self.folder.iterdir()}
        size = sum(status.st_size for status in statuses.values())
        for path in sorted(statuses, key=lambda path: statuses[path].st_mtime_ns):
            if size > max_bytes and path.name not in needed:
                path.unlink()
                size -= statuses[path].st_size


def link_or_copy(source: Path, target: Path) -> None:
    """Give a file that never changes a second name."""
    try:
        os.link(source, target)
    except OSError:  # Some disks have no hard links.
        shutil.copy(source, target)
