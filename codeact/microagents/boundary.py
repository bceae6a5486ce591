"""Decides which files the host may read when a link or an import names them.

The host reads guidance with the user's rights and hands it to the model. The agent can write links and imports
anywhere in the workspace, so without these checks it could have any file of the user's read out to it.
"""

import functools
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from codeact.errors import ConfigError
from codeact.paths import config_folder, state_folder
from codeact.text import MAX_TEXT_BYTES, decode_text, well_formed

MARKDOWN_SUFFIXES = (".md", ".mdc", ".markdown")


@dataclass(frozen=True)
class Boundary:
    """A boundary decides which files one source of guidance may reach."""

    workspace: Path
    repository: Path | None
    """The folder that a project's files may not leave. It is None for the user's own files, which may lie anywhere."""

    def label(self, path: Path) -> str:
        """Return the short form of a path, which the user and the model are shown."""
        if self.repository and path.is_relative_to(self.repository):
            return well_formed(os.path.relpath(path, self.workspace))
        home = Path.home()
        if path.is_relative_to(home):
            return well_formed(f"~/{path.relative_to(home)}")
        return well_formed(str(path))

    def resolve(self, path: Path) -> Path:
        """Return where a file or folder really lies, or raise `ConfigError` if that is out of bounds."""
        real = Path(os.path.realpath(path))
        if self.repository and not real.is_relative_to(self.repository):
            raise ConfigError(f"{self.label(path)} leads out of {self.repository}. Copy it into that folder.")
        if ".git" in map(str.casefold, real.relative_to(self.repository or "/").parts):
            raise ConfigError(f"{self.label(path)} leads into git's own folder. Keep guidance among your files.")
        if self._is_private(real):
            raise ConfigError(f"{self.label(path)} leads into codeact's own folder. Keep guidance among your files.")
        return real

    def open(self, path: Path, importer: Path | None = None) -> BinaryIO:
        """Open a regular file. `importer` is the file whose text names it."""
        real = self.resolve(path)
        if self.repository and not real.is_relative_to(self.workspace) and real.suffix.lower() not in MARKDOWN_SUFFIXES:
            # The rest of the repository is not mounted, so the agent must not be able to ask for its `../.env`.
            is_imported_from_workspace = importer and Path(os.path.realpath(importer)).is_relative_to(self.workspace)
            if real != path or is_imported_from_workspace:
                raise ConfigError(
                    f"{self.label(path)} lies outside the workspace, where links and imports reach only Markdown. "
                    "Start in the repository's root."
                )
        try:
            descriptor = _open_without_links(real, self.repository or real.parent)
        except OSError as error:
            raise ConfigError(f"{self.label(path)} cannot be read: {error.strerror}. Check the path.") from None
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise ConfigError(f"{self.label(path)} is not a regular file. Replace it with one.")
        return os.fdopen(descriptor, "rb")

    def read_text(self, path: Path, importer: Path | None = None) -> str:
        with self.open(path, importer) as file:
            return decode_text(file.read(MAX_TEXT_BYTES + 1), self.label(path))

    def _is_private(self, real: Path) -> bool:
        """Tell whether a path is among our keys and logs. Case is ignored, as some disks ignore it."""
        if self.repository is None and real.is_relative_to(os.path.realpath(config_folder() / "microagents")):
            return False
        return f"{real}/".casefold().startswith(self._private_prefixes)

    @functools.cached_property
    def _private_prefixes(self) -> tuple[str, ...]:
        folders = [Path(os.path.realpath(each)) for each in (config_folder(), state_folder())]
        return tuple(f"{folder}/".casefold() for folder in folders if folder not in self.workspace.parents)


def _open_without_links(real: Path, top: Path) -> int:
    """Open a resolved path one part at a time, since a job in the sandbox may have swapped a part for a link."""
    descriptor = os.open(top, os.O_RDONLY)
    for part in real.relative_to(top).parts:
        parent = descriptor
        try:
            descriptor = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        finally:
            os.close(parent)
    return descriptor
