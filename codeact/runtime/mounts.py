"""What a sandbox sees of the host's files."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from codeact.config.schema import Settings
from codeact.errors import SandboxError
from codeact.paths import bundled, config_folder, state_folder
from codeact.runtime.process import WORKER_FOLDER, library_folders
from codeact.tools.modules import LOADED_FILES


class Mount(NamedTuple):
    source: Path
    target: str
    is_read_only: bool


class Guarded(NamedTuple):
    """Paths inside the workspace."""

    read_only: list[Path]
    hidden: list[Path]


def guarded_in(settings: Settings) -> Guarded:
    """What the host would run or trust is read-only, and where it keeps keys and logs is hidden."""
    workspace = settings.core.workspace_base
    ours = [
        Path(__file__).parents[1],
        WORKER_FOLDER,
        *map(bundled, ("prompts", "microagents", "sandbox", "evaluation")),
    ]
    python = [Path(sys.prefix), Path(sys.base_prefix), *library_folders()]
    git = [
        workspace / ".git" / "hooks",
        *([] if settings.sandbox.writable_git_config else [workspace / ".git" / "config"]),
    ]
    caches = [path.with_name("__pycache__") for path in LOADED_FILES if path.suffix == ".py"]  # Python would run those.
    for folder in _inside(workspace, [git[0], *caches, state_folder()], must_exist=False):
        with contextlib.suppress(OSError):
            folder.mkdir(mode=0o700 if folder == state_folder() else 0o777, exist_ok=True)
    link_to_git = [workspace / ".git"] if (workspace / ".git").is_file() else []
    read_only = _inside(workspace, [*ours, *python, *git, *link_to_git, *LOADED_FILES, *caches, *settings.files])
    hidden = _inside(workspace, [config_folder(), state_folder()])
    return Guarded([path for path in read_only if not any(map(path.is_relative_to, hidden))], hidden)


def workspace_mounts(settings: Settings, inside: str) -> Iterator[Mount]:
    """Each after the one that it lies in."""
    workspace, guarded = settings.core.workspace_base, guarded_in(settings)
    yield Mount(workspace, inside, settings.sandbox.read_only)
    # A mount cannot be renamed, so the folders above a guarded path cannot be swapped for others.
    above = {
        folder
        for path in (*guarded.read_only, *guarded.hidden)
        for folder in path.parents
        if workspace in folder.parents
    }
    for path in sorted({*above, *guarded.read_only, *guarded.hidden}):
        target = f"{inside.rstrip('/')}/{path.relative_to(workspace)}"
        yield Mount(
            _empty_folder() if path in guarded.hidden else path, target, settings.sandbox.read_only or path not in above
        )


def volumes(settings: Settings, must_exist: bool = True) -> Iterator[Mount]:
    for volume in settings.sandbox.volumes:
        source, target, *mode = volume.split(":")
        path = Path(os.path.expanduser(source)).absolute()
        if must_exist and not path.exists():
            raise SandboxError(f"sandbox.volumes names {path}, which does not exist. Create it, or leave it out.")
        if path.is_relative_to(workspace := settings.core.workspace_base) and not path.resolve().is_relative_to(
            workspace
        ):
            raise SandboxError(
                f"sandbox.volumes names {path}, a link out of the workspace. Name its target, if you mean it."
            )
        yield Mount(path, target, mode == ["ro"] or settings.sandbox.read_only)


def wide_folders(settings: Settings) -> list[Path]:
    """Those that hold the user's home."""
    sources = [
        settings.core.workspace_base,
        *(each.source for each in volumes(settings, must_exist=False)),
    ]
    return [path for path in sources if Path.home().resolve().is_relative_to(path.resolve())]


def _empty_folder() -> Path:
    """Not a tmpfs, which Podman would fill with a copy of what it covers."""
    (folder := state_folder() / "empty").mkdir(parents=True, exist_ok=True)
    return folder


def _inside(workspace: Path, paths: list[Path], must_exist: bool = True) -> list[Path]:
    """The outermost of those that really lie there, since a mount would follow a link to anywhere."""
    real = {Path(os.path.realpath(path)) for path in paths}
    found = {path for path in real if workspace in path.parents and (path.exists() or not must_exist)}
    return sorted(path for path in found if found.isdisjoint(path.parents))
