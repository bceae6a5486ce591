"""The folder that a project's Dockerfile is built from: what is sent to the engine, and what calls for a new build."""

import fnmatch
import glob
import hashlib
import os
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from docker.utils.build import PatternMatcher

from codeact.errors import SandboxError
from codeact.paths import is_file_inside

_MAX_BYTES = 4 * 1024**3
_DEPENDENCY_FILES = """
    *requirements*.txt *constraints*.txt pyproject.toml setup.py setup.cfg Pipfile environment.y*ml *.lock *-lock.*
    package.json go.mod go.sum Cargo.toml Gemfile composer.json pom.xml build.gradle* *.csproj mix.exs *.sh
""".split()  # noqa: SIM905


@dataclass(frozen=True)
class BuildContext:
    """A build context is the folder that a Dockerfile is built from, with the patterns of its .dockerignore."""

    folder: Path
    ignored: list[str]

    def fingerprint(self, sources: list[str]) -> str:
        """Return a hash of the copied files that decide what is installed.

        The workspace is mounted, so the copy of its code in the image need not follow each edit.
        """
        matcher = PatternMatcher(self.ignored)
        digest = hashlib.sha256()
        for path in sorted({path for source in sources for path in self._dependency_files(source)}):
            name = os.path.relpath(path, self.folder)
            if is_file_inside(path, self.folder) and not matcher.matches(name):  # type: ignore[arg-type]
                with path.open("rb") as file:
                    digest.update(os.fsencode(name) + b"\0" + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    def write_archive(self, archive: IO[bytes]) -> None:
        """Write the folder as a tar archive. A link is sent as a link, so nothing outside the folder is read."""
        with tarfile.open(fileobj=archive, mode="w") as tar:
            size = 0
            for name in sorted(PatternMatcher(self.ignored).walk(str(self.folder))):
                size += (self.folder / name).lstat().st_size
                if size > _MAX_BYTES:
                    raise SandboxError(
                        f"The build context {self.folder} is over the limit of {_MAX_BYTES >> 30} GiB. "
                        "List its large folders in .dockerignore."
                    )
                tar.add(self.folder / name, name, recursive=False, filter=_owned_by_root)

    def _dependency_files(self, source: str) -> Iterator[Path]:
        for path in matching(self.folder, source):
            if ".devcontainer" in path.parts:
                yield from (path, *path.rglob("*"))
            elif path.is_dir():
                names = os.listdir(path)
                yield from (path / name for pattern in _DEPENDENCY_FILES for name in fnmatch.filter(names, pattern))
            else:
                yield path


def matching(folder: Path, source: str) -> list[Path]:
    """Return the paths that a source of `COPY` names. As in Docker, `..` cannot climb out of the folder."""
    pattern = os.path.normpath(f"/{source}").lstrip("/") or "."
    paths = [folder / name for name in glob.glob(pattern, root_dir=folder, include_hidden=True)]
    return [path for path in paths if Path(os.path.realpath(path)).is_relative_to(folder)]


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = 0
    member.gid = 0
    member.uname = ""
    member.gname = ""
    return member
