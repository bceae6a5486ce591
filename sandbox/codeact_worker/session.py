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
    def __init__(self, workspace: str, scratch: Path, max_chars: int, tools_module: str) -> None:
        self.workspace = workspace
        self.scratch = scratch
        self.max_chars = max_chars
        self.location = Location(workspace)
        self.archive = Archive(scratch)
        self.modules = scratch / "modules"
        self._tools_module = tools_module

    def install_tools_module(self) -> None:
        """Again for each new kernel, since a command may have deleted it."""
        self.modules.mkdir(parents=True, exist_ok=True)
        if not (module := self.modules / "codeact_tools.py").exists():
            module.write_text(self._tools_module, encoding="utf-8")
        if not (link := self.modules / __package__).exists():
            link.symlink_to(Path(__file__).parent)

    def usable_directory(self) -> str:
        """Where a new process starts: the shell's directory, unless that was deleted."""
        return self.location.directory if os.access(self.location.directory, os.X_OK) else self.workspace
