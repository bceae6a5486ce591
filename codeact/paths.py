"""The locations of codeact's own files and of the user's."""

import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote, urlsplit

import platformdirs

_PACKAGE = Path(__file__).parent


def bundled(folder: str) -> Path:
    """Return a top-level folder of the project, which is inside the package in a wheel and beside it in a checkout."""
    in_wheel = _PACKAGE / "_data"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parent) / folder


def config_folder() -> Path:
    return _home() or platformdirs.user_config_path("codeact")


def state_folder() -> Path:
    return _home() or platformdirs.user_state_path("codeact")


def is_file_inside(path: Path, folder: Path) -> bool:
    """Tell whether the path leads to a regular file in the folder. The agent can put a link or a pipe anywhere."""
    return os.path.isfile(path) and Path(os.path.realpath(path)).is_relative_to(folder)


def relocated(path: Path, moves: Iterable[tuple[Path, Path]]) -> Path:
    """Return where the path is if each folder is moved to the place beside it. Any other path stays as it is."""
    return next((new / path.relative_to(old) for old, new in moves if path.is_relative_to(old)), path)


def repository_root(folder: Path) -> Path | None:
    """Return the top of the git checkout that holds `folder`, which may be `folder` itself.

    A home folder does not count for the folders below it: people keep their dotfiles in a repository there.
    """
    for candidate in (folder, *folder.parents):
        if candidate != folder and Path.home().resolve().is_relative_to(candidate):
            return None
        if os.path.isfile(candidate / ".git") or os.path.isfile(candidate / ".git" / "HEAD"):
            return candidate
    return None


def _home() -> Path | None:
    home = os.environ.get("CODEACT_HOME")
    return Path(home).expanduser().absolute() if home else None


def path_of_uri(uri: str) -> Path | None:
    """Return the path of a `file:` address on this machine, or None for any other text."""
    is_local_file = uri.lower().startswith(("file:///", "file://localhost/"))
    return Path(unquote(urlsplit(uri).path)) if is_local_file else None
