"""Before each cell, brings the kernel up to date with what happened in the shell."""

from __future__ import annotations

import contextlib
import importlib
import os
import site
import sys
import sysconfig


class ShellFollower:
    def __init__(self) -> None:
        self._directory = os.getcwd()
        self._folders = [*site.getsitepackages(), site.getusersitepackages()]
        self._changed_at = {folder: _changed_at(folder) for folder in self._folders}

    def follow(self, directory: str, virtualenv: str) -> None:
        if directory != self._directory:  # Otherwise a cell's own `os.chdir` stands.
            self._directory = directory
            with contextlib.suppress(OSError):
                os.chdir(directory)
        folders = list(self._folders)
        if virtualenv:
            folders.append(sysconfig.get_path("purelib", "posix_prefix", {"base": virtualenv}))
        for folder in folders:
            changed_at = _changed_at(folder)
            if changed_at != self._changed_at.get(folder):
                self._changed_at[folder] = changed_at
                _load_packages(folder)


def _load_packages(folder: str) -> None:
    """Python reads a package folder's `.pth` files, such as editable installs, only as it starts."""
    if folder not in sys.path:
        others = (index for index, entry in enumerate(sys.path) if entry.endswith("-packages"))
        sys.path.insert(next(others, len(sys.path)), folder)
    site.addsitedir(folder)
    importlib.invalidate_caches()


def _changed_at(folder: str) -> int | None:
    try:
        return os.stat(folder).st_mtime_ns
    except OSError:
        return None
