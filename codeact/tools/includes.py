"""Finds the file that `${sub|STEM}` names."""

import os
from pathlib import Path

from codeact.errors import ConfigError

_SUFFIXES = (".yml", ".yaml", ".json")
_SKIPPED_FOLDERS = {".git", "__pycache__", "node_modules", "site-packages"}
_MAX_ENTRIES = 100_000


class Includes:
    """The files that a tool file may include.

    They lie under its own folder, or else under the configuration folder right above it. That is OmAgent's layout, in
    which `configs/tools/` includes from `configs/llms/`.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.abspath(folder))
        self._listings: dict[Path, list[Path]] = {}

    def find(self, stem: str) -> Path:
        """Return the one file with this stem, or raise `ConfigError`."""
        root = self.folder
        found = self._matches(root, stem)
        if not found and _is_configuration_folder(root.parent):
            root = root.parent
            found = self._matches(root, stem)
        if not found:
            raise ConfigError(f"There is no {stem}.yml, .yaml or .json under {root}. Add one, or correct the name.")
        if len(found) > 1:
            raise ConfigError(f"Both {found[0]} and {found[1]} have that name. Rename one.")
        return found[0]

    def _matches(self, root: Path, stem: str) -> list[Path]:
        if root not in self._listings:
            self._listings[root] = _files_under(root)
        return [path for path in self._listings[root] if path.stem == stem]


def _is_configuration_folder(folder: Path) -> bool:
    return folder != folder.parent and ("configs" in folder.name or os.path.isdir(folder / "llms"))


def _files_under(root: Path) -> list[Path]:
    """Return the YAML and JSON files under a folder. Links to other folders are not followed."""
    files = []
    entries = 0
    for folder, subfolders, names in os.walk(root):
        entries += len(subfolders) + len(names)
        if entries > _MAX_ENTRIES:
            raise ConfigError(
                f"{root} holds over {_MAX_ENTRIES:,} files, which is too many to search. "
                "Move the tool file and what it includes into a folder of their own."
            )
        subfolders[:] = [name for name in subfolders if name not in _SKIPPED_FOLDERS]
        files += [Path(folder, name) for name in names if name.lower().endswith(_SUFFIXES)]
    return sorted(files)
