"""What the shell, the kernel and the editor share."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from codeact_worker.output import Archive


@dataclass
class Location:
    """Where the shell is. The kernel and the editor follow it."""

    directory: str
    virtualenv: str = ""


class Session:
    def __init__(self, workspace: str, scratch: Path, max_chars: int) -> None:
        self.workspace = workspace
        self.scratch = scratch
        self.max_chars = max_chars
        self.location = Location(workspace)
        self.archive = Archive(scratch)

    def usable_directory(self) -> str:
        """Where a new process starts: the shell's directory, unless that was deleted."""
        return self.location.directory if os.access(self.location.directory, os.X_OK) else self.workspace
