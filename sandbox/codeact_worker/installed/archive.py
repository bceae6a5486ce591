"""Packs the files that changed in some folders, and lays such an archive over the same folders of another sandbox.

It is a program, so that it can run as root: python archive.py pack|unpack ARCHIVE < REQUEST
A member's name starts with its area's label. A changed folder comes with its names, which tell what was deleted.
"""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import shutil
import stat
import sys
import tarfile
from collections.abc import Iterator
from typing import TypedDict

_NAMES = "codeact.names"
_ROOT = "codeact.root"
_KEPT_DELETIONS = "opt/codeact/deleted"
_MAX_SCRIPT_BYTES = 100_000


class Area(TypedDict):
    """A folder in which things are installed."""

    root: str
    since: float
    """Only what changed after this time is packed."""
    wanted: str
    """The pattern that a path below the root must match, with a slash at its start."""


class _Areas:
    """The areas of this sandbox, by their labels."""

    def __init__(self, areas: dict[str, Area], skipped: list[str], older_than: float) -> None:
        """`skipped` has the sandbox's own mounts and links. Unpacking deletes only what is older than `older_than`."""
        self._areas = areas
        self._skipped = set(skipped)
        self._older_than = older_than

    def pack(self, archive: tarfile.TarFile) -> None:
        for label, area in self._areas.items():
            for path in self._changed(area["root"], area):
                with contextlib.suppress(FileNotFoundError):
                    self._add(archive, label, area, path)

    def unpack(self, archive: tarfile.TarFile) -> None:
        for member in archive:
            is_labelled = _ROOT in member.pax_headers  # Otherwise it is from a kept sandbox's archive of the system.
            label, _, name = member.name.partition("/") if is_labelled else ("system", "", member.name)
            if label not in self._areas:
                continue
            area = self._areas[label]
            path = os.path.normpath(os.path.join(area["root"], name))
            if not is_labelled and name == _KEPT_DELETIONS:
                for deleted in filter(None, os.fsdecode(_content(archive, member)).split("\0")):
                    _remove(f"/{deleted}")
            elif path == area["root"] or self._is_wanted(path, area):
                self._place(archive, member, path, area)

    def _is_wanted(self, path: str, area: Area) -> bool:
        return path not in self._skipped and bool(re.match(area["wanted"], path[len(area["root"].rstrip("/")) :]))

    def _changed(self, path: str, area: Area) -> Iterator[str]:
        with contextlib.suppress(FileNotFoundError):
            status = os.lstat(path)
            if status.st_ctime > area["since"] and path != "/":
                yield path
            if stat.S_ISDIR(status.st_mode):
                for entry in list(os.scandir(path)):
                    if self._is_wanted(entry.path, area):
                        yield from self._changed(entry.path, area)

    def _add(self, archive: tarfile.TarFile, label: str, area: Area, path: str) -> None:
        archive.inodes.clear()  # type: ignore[attr-defined]  # Each hard link must stand on its own.
        member = archive.gettarinfo(path, f"{label}/{os.path.relpath(path, area['root'])}")
        if member is None or not (member.isfile() or member.isdir() or member.issym()):
            return
        names = {_NAMES: json.dumps(os.listdir(path))} if member.isdir() else {}
        member.pax_headers = {_ROOT: area["root"], **names}
        with open(path, "rb") if member.isfile() else io.BytesIO() as file:
            archive.addfile(member, file)

    def _place(self, archive: tarfile.TarFile, member: tarfile.TarInfo, path: str, area: Area) -> None:
        if not (member.isdir() and os.path.isdir(path)):
            _remove(path)
            os.makedirs(path if member.isdir() else os.path.dirname(path), exist_ok=True)
        if member.issym():
            os.symlink(member.linkname, path)
        elif member.isfile():
            _write(archive, member, path, area["root"])
        elif _NAMES in member.pax_headers:
            self._remove_others(path, json.loads(member.pax_headers[_NAMES]), area)
        if path == area["root"]:
            return
        if os.getuid() == 0:
            with contextlib.suppress(PermissionError):  # Under bubblewrap, root may lack that right.
                os.chown(path, member.uid, member.gid, follow_symlinks=False)
        if not member.issym():
            os.chmod(path, member.mode | (stat.S_IRWXU if member.isdir() else 0))
            os.utime(path, (member.mtime, member.mtime))

    def _remove_others(self, folder: str, names: list[str], area: Area) -> None:
        for name in set(os.listdir(folder)).difference(names):
            path = os.path.join(folder, name)
            holds_our_own = any(each.startswith(f"{path}/") for each in self._skipped)
            if self._is_wanted(path, area) and not holds_our_own and os.lstat(path).st_ctime < self._older_than:
                _remove(path)


def _write(archive: tarfile.TarFile, member: tarfile.TarInfo, path: str, root: str) -> None:
    """Write a file. If its area lay elsewhere, a script there must not go on naming the other sandbox's Python."""
    old_root = member.pax_headers.get(_ROOT, root)
    with open(path, "wb") as file:
        if old_root != root and os.path.dirname(path) == f"{root}/bin" and member.size <= _MAX_SCRIPT_BYTES:
            data = _content(archive, member)
            file.write(data if b"\0" in data else data.replace(os.fsencode(old_root), os.fsencode(root)))
        else:
            shutil.copyfileobj(archive.extractfile(member) or io.BytesIO(), file)


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    return (archive.extractfile(member) or io.BytesIO()).read()


def _remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def _main(action: str, path: str) -> None:
    areas = _Areas(**json.load(sys.stdin))
    if action == "pack":
        with tarfile.open(path, "w") as archive:
            areas.pack(archive)
        os.chmod(path, 0o644)
    else:
        with tarfile.open(path) as archive:
            areas.unpack(archive)


if __name__ == "__main__":
    _main(*sys.argv[1:])
