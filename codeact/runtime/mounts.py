"""What a sandbox may see and change of the folders that it is given."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from codeact.config.schema import Settings
from codeact.errors import SandboxError
from codeact.paths import bundled, config_folder, state_folder
from codeact.runtime.checkout.folders import Folder, refuse_link_out
from codeact.runtime.launcher import Mount
from codeact.runtime.process import WORKER_FOLDER, package_folders


class Guarded(NamedTuple):
    """The paths inside one folder that a sandbox may not change, and those that it may not see."""

    read_only: list[Path]
    hidden: list[Path]


def guarding(settings: Settings, files: Iterable[Path]) -> Settings:
    """Return the settings for a sandbox that may not change these files either."""
    return settings.model_copy(update={"files": (*settings.files, *sorted(files))})


def guarded_in(folder: Path, settings: Settings, also_read_only: list[Path]) -> Guarded:
    """Return the guarded paths in a folder.

    What the host would run or trust is read-only, and the folders where it keeps keys and logs are hidden.
    """
    ours = [
        Path(__file__).parents[1],
        WORKER_FOLDER,
        *map(bundled, ("prompts", "microagents", "sandbox", "evaluation")),
    ]
    python = [Path(sys.prefix), Path(sys.base_prefix), *package_folders()]
    # Python would run cached bytecode in place of a trusted file, so the caches are guarded too.
    caches = [path.with_name("__pycache__") for path in settings.files if path.suffix == ".py"]
    for missing in _inside(folder, [*caches, state_folder()], must_exist=False):
        with contextlib.suppress(OSError):
            missing.mkdir(mode=0o700 if missing == state_folder() else 0o777, exist_ok=True)
    read_only = _inside(folder, [*ours, *python, *also_read_only, *caches, *settings.files])
    hidden = _inside(folder, [config_folder(), state_folder()])
    return Guarded([path for path in read_only if not any(map(path.is_relative_to, hidden))], hidden)


def folder_mounts(folder: Folder, guarded: Guarded) -> Iterator[Mount]:
    yield Mount(*folder)
    # A mount cannot be renamed, so the folders above a guarded path cannot be swapped for others.
    above = {
        parent
        for path in (*guarded.read_only, *guarded.hidden)
        for parent in path.parents
        if folder.source in parent.parents
    }
    for path in {*above, *guarded.read_only, *guarded.hidden}:
        is_writable = not folder.is_read_only and path in above and not any(map(path.is_relative_to, guarded.read_only))
        yield Mount(_empty_folder() if path in guarded.hidden else path, folder.inside(path), not is_writable)


def volumes(settings: Settings, must_exist: bool = True) -> Iterator[Mount]:
    for volume in settings.sandbox.volumes:
        source, target, *mode = volume.split(":")
        path = Path(os.path.expanduser(source)).absolute()
        if must_exist and not path.exists():
            raise SandboxError(f"sandbox.volumes names {path}, which does not exist. Create it, or leave it out.")
        refuse_link_out(path, settings.core.workspace_base, "sandbox.volumes")
        yield Mount(path, target, mode == ["ro"] or settings.sandbox.read_only)


def _empty_folder() -> Path:
    """Return an empty folder to hide a path with. Podman would fill a tmpfs with a copy of what it covers."""
    folder = state_folder() / "empty"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _inside(folder: Path, paths: list[Path], must_exist: bool = True) -> list[Path]:
    """Return the outermost of the paths that are in the folder. Resolve links first, since a mount follows them."""
    real = {Path(os.path.realpath(path)) for path in paths}
    found = {path for path in real if folder in path.parents and (path.exists() or not must_exist)}
    return sorted(path for path in found if found.isdisjoint(path.parents))
