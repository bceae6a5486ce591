"""Reads git's index. dulwich takes seconds over 100,000 entries, and the agent's first action waits for this."""

import hashlib
import os
import struct
import sys
from collections.abc import Iterator

_HEADER = struct.Struct(">4sII")
_STATUS_BYTES = 40
_MODE = slice(24, 28)
_EXTENDED_FLAG = 0x40
_STATUS = struct.Struct(">IIII4xI12xI20s")
_ID_LENGTHS = (20, 32)


def records(index: bytes) -> dict[str, bytes]:
    """Return the record of each tracked path. An index that cannot be read tracks nothing."""
    encoding = sys.getfilesystemencoding()
    return {name.decode(encoding, "surrogateescape"): record for name, record in _entries(index) or ()}


def blob_if_unchanged(record: bytes, size: int, mtime: int, ctime: int, inode: int) -> str | None:
    """Return the SHA-1 of the record's blob, if the file still has the status with which git recorded it."""
    ctime_s, ctime_ns, mtime_s, mtime_ns, known_inode, known_size, blob = _STATUS.unpack_from(record)
    if ctime != ctime_s * 10**9 + ctime_ns or mtime != mtime_s * 10**9 + mtime_ns:
        return None
    return str(blob.hex()) if size == known_size and inode % 2**32 == known_inode else None


def digest(index: bytes) -> str:
    """Return a digest of what is staged. It stays the same when `git status` only refreshes the files' times."""
    entries = _entries(index)
    if entries is None or any(not name for name, _ in entries):  # A split index has part of its names elsewhere.
        return hashlib.sha256(index).hexdigest()
    staged = (record[_MODE] + record[_STATUS_BYTES:] + name + b"\0" for name, record in entries)
    return hashlib.sha256(b"".join(staged)).hexdigest()


def folders_of(paths: dict[str, bytes]) -> set[str]:
    """Return every folder that holds one of the paths, at any depth."""
    folders: set[str] = set()
    for folder in {path.rpartition("/")[0] for path in paths}:
        while folder and folder not in folders:
            folders.add(folder)
            folder = os.path.dirname(folder) if folder.strip("/") else ""
    return folders


def _entries(index: bytes) -> list[tuple[bytes, bytes]] | None:
    """Return the name and the record of each entry, or None if the index cannot be read.

    The index does not say whether its ids are SHA-1 or SHA-256, but only one of them gives the right lengths.
    """
    for id_length in _ID_LENGTHS:
        try:
            return list(_parse(index, id_length))
        except (ValueError, IndexError, struct.error):
            continue
    return None


def _parse(index: bytes, id_length: int) -> Iterator[tuple[bytes, bytes]]:
    signature, version, count = _HEADER.unpack_from(index)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("This is not an index.")
    start = _HEADER.size
    name = b""
    for _ in range(count):
        flags = start + _STATUS_BYTES + id_length
        position = flags + (4 if index[flags] & _EXTENDED_FLAG else 2)
        record = index[start:position]
        if version == 4:  # Each name is given as a change to the one before.
            dropped, position = _varint(index, position)
            end = index.index(0, position)
            name = name[: len(name) - dropped] + index[position:end]
            start = end + 1
        else:
            end = index.index(0, position)
            name = index[position:end]
            start += (end - start + 8) & ~7  # An entry is padded to a multiple of eight bytes.
        stated_length = (index[flags] & 0x0F) << 8 | index[flags + 1]
        if min(len(name), 0xFFF) != stated_length:
            raise ValueError("A name does not have its stated length.")
        yield name, record


def _varint(data: bytes, position: int) -> tuple[int, int]:
    """Return the variable-length number at this position, and the position after it."""
    value = -1
    for offset, byte in enumerate(data[position : position + 4], 1):
        value = (value + 1) << 7 | byte & 0x7F
        if byte < 0x80:
            return value, position + offset
    raise ValueError("A number is too long.")
