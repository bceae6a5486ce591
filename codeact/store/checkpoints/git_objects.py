"""Reads objects from a folder in git's format, with a bounded number of descriptors."""

import contextlib
import hashlib
import zlib
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dulwich.pack import Pack

_MAX_OPEN_PACKS = 2  # Each takes four descriptors.
_MAX_OBJECT_BYTES = 64 * 1024 * 1024
_KINDS = {1: b"commit", 2: b"tree", 3: b"blob", 4: b"tag"}


def hash_for(name: str) -> "hashlib._Hash":
    """Return a new hash of the kind that gave this object or pack its name."""
    return hashlib.new("sha256" if len(name) == 64 else "sha1", usedforsecurity=False)


class GitObjects:
    """This reads the loose objects and packs in one folder, and checks each object against its id."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._open: dict[Path, Pack] = {}

    def read(self, object_id: str) -> bytes | None:
        """Return the object's content, or None if it is missing or damaged."""
        with contextlib.suppress(OSError, zlib.error):
            compressed = (self._folder / object_id[:2] / object_id[2:]).read_bytes()
            stored = zlib.decompressobj().decompress(compressed, _MAX_OBJECT_BYTES)
            if (data := _verified(stored, object_id)) is not None:
                return data
        for path in reversed(list(self._open)):
            if (data := self._from_pack(path, object_id)) is not None:
                return data
        for path in set(self._folder.glob("pack/*.idx")) - self._open.keys():
            if (data := self._from_pack(path, object_id)) is not None:
                return data
        return None

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _from_pack(self, path: Path, object_id: str) -> bytes | None:
        from dulwich.object_format import SHA1, SHA256  # dulwich is slow to import.
        from dulwich.objects import RawObjectID
        from dulwich.pack import Pack

        if len(path.stem.rpartition("-")[2]) != len(object_id):
            return None
        object_format = SHA256 if len(object_id) == 64 else SHA1
        pack = self._open.pop(path, None)  # It is added again below, so the least recently used pack comes first.
        if pack is None:
            pack = Pack(str(path.with_suffix("")), object_format=object_format)
        self._open[path] = pack
        if len(self._open) > _MAX_OPEN_PACKS:
            self._open.pop(next(iter(self._open))).close()
        try:
            kind, data = pack.get_raw(RawObjectID(bytes.fromhex(object_id)))
            return _verified(b"%s %d\0%s" % (_KINDS[kind], len(data), data), object_id)
        except Exception:  # dulwich has no common error for a pack that it cannot read.
            return None


def _verified(stored: bytes, object_id: str) -> bytes | None:
    """Return an object's content without its header, or None if the object does not have this id."""
    digest = hash_for(object_id)
    digest.update(stored)
    return stored.partition(b"\0")[2] if digest.hexdigest() == object_id else None
