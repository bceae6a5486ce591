"""What one agent's shell, kernel, editor and browser share."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from codeact_worker.client.bridge import CALLER_VARIABLE, SOCKET_VARIABLE
from codeact_worker.output.collector import Archive
from codeact_worker.transfers import Transfers


@dataclass
class Location:
    """The shell's directory and virtual environment. The kernel and the editor follow them."""

    directory: str
    virtualenv: str = ""


@dataclass
class WorkerConfig:
    """The settings that are the same for every agent in the sandbox."""

    workspace: str
    scratch: Path
    python: str
    package_folders: list[str]
    max_chars: int
    lints: bool
    tools_module: str
    transfers: Transfers

    def install_tools_module(self) -> None:
        """Write `codeact_tools` if it is missing. Each new kernel calls this, since a command may have deleted it."""
        modules = self.scratch / "modules"
        modules.mkdir(parents=True, exist_ok=True)
        module = modules / "codeact_tools.py"
        if not module.exists():
            module.write_text(self.tools_module, encoding="utf-8")
        link = modules / __package__
        if not link.exists():
            link.symlink_to(Path(__file__).parent)

    def replace_tools_module(self, source: str) -> None:
        """Write `codeact_tools` anew, because an MCP server's tools have changed."""
        self.tools_module = source
        (self.scratch / "modules" / "codeact_tools.py").unlink(missing_ok=True)
        shutil.rmtree(self.scratch / "modules" / "__pycache__", ignore_errors=True)
        self.install_tools_module()


class Session:
    """The state that one agent's tools share: a scratch folder, the shell's location and the archive of output."""

    def __init__(self, config: WorkerConfig, name: str) -> None:
        self.config = config
        self.workspace = config.workspace
        self.max_chars = config.max_chars
        self.scratch = config.scratch / name
        self.scratch.mkdir(parents=True, exist_ok=True)
        self.bridge = self.scratch / "bridge"
        self.exported = self.scratch / "exported"
        """The variables that the workspace's set-up script exported, as a script."""
        self.location = Location(self.workspace)
        self.archive = Archive(self.scratch)

    def variables(self, caller: str) -> dict[str, str]:
        return {**os.environ, SOCKET_VARIABLE: str(self.bridge), CALLER_VARIABLE: caller}

    def usable_directory(self) -> str:
        """Return where a new process starts: the shell's directory, or the workspace if that was deleted."""
        return self.location.directory if os.access(self.location.directory, os.X_OK) else self.workspace
