"""Finds the virtual environments and node_modules in a folder, and notices those that appear later."""

import contextlib
import os
import re
import sys
import time
from collections import deque
from pathlib import Path

from codeact_worker.protocol.startup import FINGERPRINT, Kind

MAX_FOLDERS = 10_000
_MAX_DEPTH = 6
_CLOCK_GRAIN_NS = 20_000_000  # A folder this young may change again without its time showing it.
_BY_NAME: dict[str, Kind] = {"node_modules": "node_modules", ".tox": "other", ".nox": "other"}
_SKIPPED = {".git", ".hg", ".svn", "__pycache__", ".mypy_cache", ".ruff_cache", ".pytest_cache", ".cache"}
_VENV_NAME = re.compile(r".*(venv|virtualenv).*|\.?env(\d.*|[-_.].*)?", re.IGNORECASE)
_VENV_PARTS = {
    *("bin", "etc", "include", "lib", "lib64", "man", "share"),
    *("pyvenv.cfg", ".gitignore", ".lock", "cachedir.tag", ".ds_store", ".codeact-made", FINGERPRINT),
}
# In the top folder a manifest is enough to expect an environment. Below it a lock file is needed too, because test
# fixtures also have manifests.
_MANIFESTS: dict[str, tuple[Kind, set[str], set[str]]] = {
    ".venv": ("venv", {"pyproject.toml", "setup.py", "requirements.txt"}, {"uv.lock", "poetry.lock", "pdm.lock"}),
    "node_modules": (
        "node_modules",
        {"package.json"},
        {"package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock"},
    ),
}


class Scanner:
    """The scanner finds the environments in one folder.

    It walks the folder once, and after that looks again only where an environment is likely to be made.
    """

    def __init__(self, top: Path, skipped: list[Path]) -> None:
        self.found: dict[Path, Kind] = {}
        self.expected: dict[Path, Kind] = {}
        """The environments that are not there, but that a project's usual commands would make."""
        self.ordinary: set[Path] = set()
        """The folders that were seen with something else in them. A venv that is made in one is mixed with that."""
        self.is_incomplete = False
        self._top = top
        self._seen = set(skipped)
        self._watched: dict[Path, int | None] = {}
        self._is_pnpm_workspace = os.path.isfile(top / "pnpm-workspace.yaml")
        self._walk([top], is_first=True)

    def has_changed(self) -> bool:
        return any(_modified(folder) != modified for folder, modified in list(self._watched.items()))

    def rescan(self) -> None:
        changed = [folder for folder, modified in self._watched.items() if _modified(folder) != modified]
        self._walk(changed, is_first=False)

    def _walk(self, starts: list[Path], is_first: bool) -> None:
        queue = deque(starts)
        for _ in range(MAX_FOLDERS):
            if not queue:
                return
            queue.extend(self._visit(queue.popleft(), is_first))
        self.is_incomplete = True

    def _visit(self, folder: Path, is_first: bool) -> list[Path]:
        """Note what the folder is or holds, and return its subfolders that are yet to be visited."""
        modified = _modified(folder)
        self._watched.pop(folder, None)
        try:
            with os.scandir(folder) as listing:
                entries = {each.name: each for each in listing}
        except OSError:
            self._seen.discard(folder)
            self.ordinary.discard(folder)
            return []
        if folder != self._top and (kind := _kind_of(folder.name, set(entries))):
            self.found[folder] = kind
            self._seen.discard(folder)
            return []
        if entries:
            self.ordinary.add(folder)
        is_project = self._note_project(folder, set(entries), is_first)
        depth = len(folder.parts) - len(self._top.parts)
        if is_project or depth <= 1 or (not is_first and depth <= 3):
            is_young = time.time_ns() - (modified or 0) < _CLOCK_GRAIN_NS
            self._watched[folder] = None if is_young else modified
        subfolders = []
        for name, entry in entries.items():
            if entry.is_symlink():
                self._note_link(folder / name)
            elif not entry.is_dir() or name in _SKIPPED:
                continue
            elif name in _BY_NAME:
                self.found[folder / name] = _BY_NAME[name]
            elif depth < _MAX_DEPTH and folder / name not in self._seen:
                subfolders.append(folder / name)
        self._seen.update(subfolders)
        return subfolders

    def _note_project(self, folder: Path, names: set[str], is_first: bool) -> bool:
        is_project = False
        for name, (kind, manifests, lock_files) in _MANIFESTS.items():
            if names.isdisjoint(manifests):
                continue
            is_project = True
            is_main = folder == self._top or (kind == "node_modules" and self._is_pnpm_workspace)
            if is_first and (is_main or not names.isdisjoint(lock_files)):
                self.expected[folder / name] = kind
        return is_project

    def _note_link(self, link: Path) -> None:
        if link.name == os.path.basename(os.path.realpath(link)) == "node_modules" and os.path.isdir(link):
            self.found[link] = "node_modules"
        elif _VENV_NAME.fullmatch(link.name) and os.path.isfile(link / "pyvenv.cfg"):
            self.found[link] = "venv"


def is_only_a_venv(names: set[str]) -> bool:
    """Tell whether a folder with these entries holds nothing else. `python -m venv .` mixes one with a project."""
    return {name.lower() for name in names} <= _VENV_PARTS


def suits_linux(environment: Path, kind: Kind) -> bool:
    """Tell whether the packages in one of the user's environments may work in a sandbox."""
    if kind == "venv":
        return sys.platform == "linux" and not os.path.isdir(environment / "Scripts")
    return kind == "node_modules" and platforms_of(environment) in (set(), {"linux"}, {"linux", "other"})


def platforms_of(node_modules: Path) -> set[str]:
    """Return `linux`, `other`, both or neither. Compiled packages, such as @esbuild/darwin-arm64, name their system."""
    names = []
    with contextlib.suppress(OSError):
        names = [path.name for pattern in ("*-*", "@*/*-*", ".pnpm/*-*") for path in node_modules.glob(pattern)]
    systems = re.findall(r"\b(linux|darwin|win32|windows)-(?:x64|arm64|64)\b", " ".join(names))
    return {"linux" if system == "linux" else "other" for system in systems}


def _kind_of(name: str, entries: set[str]) -> Kind | None:
    if "pyvenv.cfg" in entries and (_VENV_NAME.fullmatch(name) or is_only_a_venv(entries)):
        return "venv"
    return "other" if "conda-meta" in entries else None


def _modified(folder: Path) -> int:
    try:
        return os.stat(folder).st_mtime_ns
    except OSError:
        return 0
