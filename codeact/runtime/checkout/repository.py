"""Finds where a checkout keeps its git data, without running git and without believing what the checkout says."""

import contextlib
import io
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The process that takes checkpoints starts sooner without it.
    from codeact.config.schema import SandboxSettings

_MAX_FILE_BYTES = 1024 * 1024
_MAX_WORKTREES = 1000


@dataclass(frozen=True)
class Repository:
    """This locates the git data of an ordinary clone, a linked worktree or a submodule."""

    top: Path
    git_dir: Path
    common_dir: Path
    """This holds the objects, refs, config and hooks. It differs from `git_dir` in a linked worktree."""
    pointer: str | None = None
    """The path that `.git` holds, as it is written there, unless `.git` is the folder itself."""
    points_back: bool = False
    """Whether `git_dir` names `top` as its checkout. Anyone can write a `.git` file that names any repository."""

    def guarded(self, sandbox: "SandboxSettings") -> list[Path]:
        """Return the paths through which a sandbox could make the user's own git run a command."""
        paths = [self.top / ".git"] if (self.top / ".git").is_file() else []
        if self.git_dir != self.common_dir:
            paths += [self.git_dir / "gitdir", self.git_dir / "commondir", self.common_dir / "modules"]
        if not sandbox.writable_git_config:
            paths += [self.common_dir / "config", *self.common_dir.glob("config.worktree")]
            paths += self.common_dir.glob("worktrees/*/config.worktree")
        if not sandbox.writable_git_hooks:
            paths += [self.common_dir / "hooks", *_submodules_hooks(self.git_dir)]
        return paths

    def worktrees(self) -> dict[Path, str]:
        """Return the entry of each linked worktree that exists, with the path of its `.git` as it is written there."""
        found = {}
        for entry in sorted(self.common_dir.glob("worktrees/*"))[:_MAX_WORKTREES]:
            written = _first_line(entry / "gitdir")
            if written.endswith("/.git") and os.path.isfile(entry / written):
                found[entry] = written
        return found

    def borrowed_objects(self) -> list[Path]:
        """Return the other object stores that a clone made with `--reference` or `--shared` depends on."""
        lines = os.fsdecode(_content(self.common_dir / "objects" / "info" / "alternates")).splitlines()
        return [_real(self.common_dir / "objects" / line) for line in lines if line and not line.startswith("#")]

    def tracked(self, folders: list[Path]) -> set[Path]:
        """Return those of the folders in which git tracks a file."""
        inside = {os.fsencode(each.relative_to(self.top)): each for each in folders if self.top in each.parents}
        indexes = [self.git_dir / "index", *self.git_dir.glob("sharedindex.*")] if inside else []
        names = [name for index in indexes if os.path.isfile(index) for name in _tracked(index.read_bytes(), inside)]
        return {inside[name] for name in names}


def _tracked(index: bytes, folders: Collection[bytes]) -> list[bytes]:
    # Parsing a large index takes a second, and hardly any repository tracks such a folder. Version 4 shortens paths.
    mentioned = [name for name in folders if name + b"/" in index]
    if not mentioned and not index.startswith(b"DIRC\0\0\0\4"):
        return []
    from dulwich.index import read_index

    try:
        # A project may track an otherwise empty environment through its .gitignore or .gitkeep.
        paths = [each.name for each in read_index(io.BytesIO(index)) if b"/.git" not in each.name]
    except Exception:  # dulwich has no common error for an index that it cannot read.
        return mentioned
    return [name for name in folders if any(each.startswith(name + b"/") for each in paths)]


def find_repository(top: Path) -> Repository | None:
    """Return the repository whose checkout begins at `top`, if there is one."""
    dot_git = top / ".git"
    if dot_git.is_symlink():
        pointer = os.readlink(dot_git)
    elif dot_git.is_dir():
        return Repository(top, dot_git, dot_git)
    else:
        line = _first_line(dot_git)
        if not line.startswith("gitdir:"):
            return None
        pointer = line.removeprefix("gitdir:").strip()
    git_dir = _real(top / pointer)
    if git_dir.parent.name == "worktrees" and os.path.isfile(git_dir / "commondir"):
        # What `commondir` says is not used: the position of the entry is evidence, and its contents are not.
        common_dir = git_dir.parent.parent
        checkout: Path | None = _real((git_dir / _first_line(git_dir / "gitdir")).parent)
    else:
        common_dir = git_dir
        checkout = _configured_checkout(git_dir)
    is_repository = os.path.isfile(common_dir / "HEAD") and os.path.isdir(common_dir / "objects")
    points_back = is_repository and checkout == top and not git_dir.is_relative_to(top)
    return Repository(top, git_dir, common_dir, pointer, points_back)


def _submodules_hooks(git_dir: Path) -> Iterator[Path]:
    """Yield the hooks folder of each submodule. Its name may hold slashes, and it may have submodules of its own."""
    for parent, folders, files in os.walk(git_dir / "modules"):
        if "HEAD" in files:
            yield Path(parent, "hooks")
            folders[:] = [name for name in folders if name == "modules"]


def _configured_checkout(git_dir: Path) -> Path | None:
    """Return the checkout that a submodule's repository names in `core.worktree`."""
    from dulwich.config import ConfigFile

    for name in ("config.worktree", "config"):
        with contextlib.suppress(KeyError, ValueError):
            config = ConfigFile.from_file(io.BytesIO(_content(git_dir / name)), expand_includes=False)
            return _real(git_dir / os.fsdecode(config.get(b"core", b"worktree")))
    return None


def _content(path: Path) -> bytes:
    with contextlib.suppress(OSError):
        if os.path.isfile(path):  # Opening a pipe would hang.
            with path.open("rb") as file:
                return file.read(_MAX_FILE_BYTES).replace(b"\0", b"")
    return b""


def _first_line(path: Path) -> str:
    return os.fsdecode(_content(path).partition(b"\n")[0].rstrip(b"\r"))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
