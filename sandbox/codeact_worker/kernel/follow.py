"""Before each cell, brings the kernel up to date with what happened in the shell."""

from __future__ import annotations

import contextlib
import glob
import importlib
import os
import site
import sys
import sysconfig


class ShellFollower:
    """Follows the shell's directory, its virtual environment, and the packages that it installs."""

    def __init__(self) -> None:
        self._directory = os.getcwd()
        self._changed_at = {
            folder: _changed_at(folder) for folder in (*site.getsitepackages(), site.getusersitepackages())
        }
        self._virtualenv_state: tuple[str, int | None] = ("", None)
        self._virtualenv_entries: list[str] = []

    def follow(self, directory: str, virtualenv: str) -> None:
        if directory != self._directory:  # Otherwise a cell's own `os.chdir` stands.
            self._directory = directory
            with contextlib.suppress(OSError):
                os.chdir(directory)
        for folder, before in self._changed_at.items():
            changed_at = _changed_at(folder)
            if changed_at != before:
                self._changed_at[folder] = changed_at
                _load_packages(folder)
                self._virtualenv_state = ("", 0)  # This forces the virtual environment to be put first again.
        self._follow_virtualenv(virtualenv)

    def _follow_virtualenv(self, virtualenv: str) -> None:
        folder = sysconfig.get_path("purelib", "posix_prefix", {"base": virtualenv}) if virtualenv else ""
        state = (folder, _changed_at(folder))
        if state == self._virtualenv_state:
            return
        self._virtualenv_state = state
        sys.path[:] = [entry for entry in sys.path if entry not in self._virtualenv_entries]
        self._virtualenv_entries = _load_packages(folder) if os.path.isdir(folder) else []
        if virtualenv and not os.path.isdir(folder):
            _warn_of_other_python(virtualenv)


def _load_packages(folder: str) -> list[str]:
    """Put a package folder, and what its `.pth` files add, before other packages. Return the new path entries.

    Python itself reads those files, which editable installs need, only as it starts.
    """
    before = list(sys.path)
    site.addsitedir(folder)
    added = [entry for entry in sys.path if entry not in before]
    first = next((index for index, entry in enumerate(before) if entry.endswith("-packages")), len(before))
    sys.path[:] = before[:first] + added + before[first:]
    importlib.invalidate_caches()
    return added


def _warn_of_other_python(virtualenv: str) -> None:
    folders = glob.glob(os.path.join(glob.escape(virtualenv), "lib", "python3.*"))
    if folders:
        print(
            f"[{virtualenv} is for {os.path.basename(folders[0])}, but cells run on python3.{sys.version_info.minor} "
            "and cannot import its packages. Use the shell for code that needs them]"
        )


def _changed_at(folder: str) -> int | None:
    try:
        return os.stat(folder).st_mtime_ns
    except OSError:
        return None
