"""Translates paths between the sandbox and the host, and keeps them inside the folders that both have."""

import collections
import contextlib
import dataclasses
import os
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import BaseModel

from codeact.paths import relocated
from codeact.tools.schema import mentions_format
from codeact_worker.protocol.values.parts import CannotTravel
from codeact_worker.protocol.values.standard import is_default

PATH_FORMATS = ("path", "file-path", "directory-path")


class SandboxPath(str):
    """A `Path` as code in the sandbox gave it. What it becomes depends on the type that the host expects."""


@dataclass(frozen=True)
class SharedFolders:
    """The folders that the host and a sandbox both have."""

    folders: Sequence[tuple[Path, str]] = ()
    """Each folder's real path on the host, and its path in the sandbox. The workspace is the first."""
    guarded: Sequence[Path] = ()
    """What the sandbox may not see or change in them. A tool must not do that for it either."""
    sees_everything: bool = False
    synchronise: Callable[[], Awaitable[None]] | None = None
    """For a workspace that is copied, this brings both copies up to date."""
    stand_ins: Sequence[tuple[Path, Path]] = ()
    """Each folder of the user's for which this sandbox has a copy, with that copy."""

    def in_sandbox(self, path: os.PathLike[str]) -> str:
        """Return where the sandbox finds a path of the host. A relative one that is not there stays as it is."""
        given = self._in_copy(Path(path))
        for spelling in (Path(os.path.abspath(given)), Path(os.path.realpath(given))):
            holders = [(source, target) for source, target in self.folders if spelling.is_relative_to(source)]
            if holders and (given.is_absolute() or given.exists()):
                source, target = max(holders, key=lambda folder: len(folder[0].parts))
                return str(PurePosixPath(target, spelling.relative_to(source)))
        if self.sees_everything or not given.is_absolute():
            return str(given)
        raise CannotTravel(
            f"{given} is outside the workspace, so the sandbox cannot see it. "
            "Put the file in the workspace, or give its content or str(path)"
        )

    def on_host(self, written: str, directory: str = "") -> Path:
        """Return the host's path for one of the sandbox. A relative one starts in `directory` or the workspace."""
        start = directory or next((target for _, target in self.folders), "/")
        path = PurePosixPath(start, written)
        if not any(path.is_relative_to(target) for _, target in self.folders):
            path = PurePosixPath(self._in_copy(Path(path)))
        # The sandbox also finds each folder under the host's own path for it.
        names = [(source, name) for source, target in self.folders for name in (target, str(source))]
        holders = [(source, name) for source, name in names if path.is_relative_to(name)]
        if holders and "\0" not in written and not written.startswith("~/"):
            source, name = max(holders, key=lambda folder: len(folder[1]))
            spelt = source / path.relative_to(name)
            target = Path(os.path.realpath(spelt))
            # A link stays a link, so that a tool which deletes or moves it does not do that to its target.
            own = Path(os.path.realpath(spelt.parent), spelt.name) if os.path.islink(spelt) else target
            if any(each.is_relative_to(guarded) for each in (own, target) for guarded in self.guarded):
                raise CannotTravel(f"{written} is guarded, since the host trusts it, so no tool gets it from here")
            if self._holds(own) and self._holds(target):
                return own
        raise CannotTravel(f"{written} leads out of the workspace, and the host gets only paths in it. Copy it there")

    def _in_copy(self, path: Path) -> Path:
        if not self.stand_ins or not (path.is_absolute() or path.exists()):
            return path
        absolute = Path(os.path.abspath(path))
        if any(absolute.is_relative_to(copy) for _, copy in self.stand_ins):
            return path
        return relocated(absolute, self.stand_ins)

    def _holds(self, path: Path) -> bool:
        return any(path.is_relative_to(source) for source, _ in self.folders)


def mentions_paths(schema: Any) -> bool:
    return mentions_format(schema, PATH_FORMATS)


@dataclass(frozen=True)
class PathRules:
    """How the paths in one call's arguments become the host's. Each method may raise `CannotTravel`."""

    folders: SharedFolders
    directory: str = ""
    """Where a relative path starts, if not in the workspace."""
    translates_text: bool = True
    """Whether text counts as a path where a schema says so. An MCP server's paths may be of another machine."""

    def given(self, path: str) -> Path:
        """Return the host's path for a `Path` from code."""
        return self.folders.on_host(path, self.directory)

    def written(self, text: str, may_be_text: bool) -> Path | str:
        """Return what a tool gets for text, where it takes a path. If it takes text too, only a file's name is one."""
        if not self.translates_text:
            return text
        if not may_be_text:
            return self.given(text)
        with contextlib.suppress(CannotTravel):
            path = self.given(text)
            if text.startswith("/") or (text and os.path.exists(path)):
                return path
        return text

    def check(self, validated: Any) -> None:
        """Refuse a path that validation has made of something that was not known for one, such as an alias's value."""
        for path in _paths_in(validated):
            if not path.is_absolute():
                raise CannotTravel(f"{path} was not recognised as a path. Pass it as a Path")
            self.given(str(path))


class AnswersPathRules(PathRules):
    """A path that is written in an answer may be only a name, so it changes only if it is absolute and shared."""

    def written(self, text: str, may_be_text: bool) -> Path | str:
        return super().written(text, may_be_text=True) if text.startswith("/") else text


def _paths_in(value: Any) -> Iterator[Path]:
    """Yield the paths in a value, apart from the defaults of its classes, which are the user's own."""
    parts: Iterable[Any] = ()
    if isinstance(value, Path):
        yield value
    elif isinstance(value, Mapping):
        parts = [*value, *value.values()]
    elif isinstance(value, list):
        parts = value[:]
    elif isinstance(value, tuple | set | frozenset | collections.deque):
        parts = value
    elif isinstance(value, BaseModel):
        parts = [getattr(value, name, None) for name in value.model_fields_set]
    elif dataclasses.is_dataclass(value):
        fields = [(getattr(value, each.name, None), each) for each in dataclasses.fields(value) if each.init]
        parts = [part for part, field in fields if not is_default(part, field)]
    for part in parts:
        yield from _paths_in(part)
