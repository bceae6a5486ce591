"""What a snapshot records of one path, and how two such records are compared."""

import hashlib
import json
import operator
import os
import stat
from typing import Literal, NamedTuple

Coverage = Literal[
    "copied",  # The store has the file's bytes, or the folder is one whose files are copied.
    "pooled",  # It is one of git's object files, and the store's pool has it.
    "repository",  # It is a git folder.
    "watched",  # Only its status is known, so a change to it can be named but not taken back.
    "over-budget",  # It is watched because the checkpoint had too many new bytes.
    "cache",  # It is watched, and its changes are not worth naming.
    "crowded",  # The folder has too many files to watch.
    "unreadable",  # The folder could not be listed.
    "unknown",  # A version 1 snapshot knew only that something was there.
]
UNKNOWN = -1

status_of = operator.attrgetter("st_mode", "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino")
"""This turns a `stat` result into the first five fields of an entry. While they stay the same, so does the file."""


class Entry(NamedTuple):
    """An entry records one file, link or folder.

    A folder's size, times and inode are left out, since they change with its files.
    """

    mode: int
    size: int = UNKNOWN
    mtime: int = UNKNOWN
    ctime: int = UNKNOWN
    inode: int = UNKNOWN
    links: int = UNKNOWN
    uid: int = UNKNOWN
    gid: int = UNKNOWN
    coverage: Coverage = "copied"
    content: str = ""
    """The id of a file's bytes or of a folder's listing, or a pooled file's path in the pool."""
    attributes: str = ""
    """Its extended attributes, as `attributes.read` gives them."""

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def is_covered(self) -> bool:
        return self.coverage in ("copied", "pooled", "repository")

    @property
    def is_opaque(self) -> bool:
        """Tell whether it may hold files of which the snapshot knows nothing."""
        return self.coverage in ("crowded", "unreadable", "unknown")


Listing = dict[str, Entry]


def file_entry(status: os.stat_result, coverage: Coverage, content: str = "", attributes: str = "") -> Entry:
    return Entry._make(
        (*status_of(status), status.st_nlink, status.st_uid, status.st_gid, coverage, content, attributes)
    )


def content_id(data: bytes) -> str:
    """Return the id that git gives these bytes, so that a blob in the user's repository can stand in for a copy."""
    digest = hashlib.sha1(b"blob %d\0" % len(data), usedforsecurity=False)
    digest.update(data)
    return digest.hexdigest()


def encode_listing(listing: Listing) -> bytes:
    return json.dumps(listing, separators=(",", ":"), check_circular=False).encode()


def decode_listing(data: bytes) -> Listing:
    return {name: Entry._make(fields) for name, fields in json.loads(data).items()}


def has_same_content(one: Entry | None, other: Entry | None) -> bool:
    """Tell whether both have the same kind, mode and bytes. Where there is no copy, their status decides."""
    if one is None or other is None:
        return one is other
    if "unknown" in (one.coverage, other.coverage):
        return "copied" not in (one.coverage, other.coverage)
    if one.mode != other.mode:
        return False
    if one.is_folder:
        return True
    if one.coverage == other.coverage == "copied":
        return one.content == other.content
    if not has_same_size_and_time(one, other):
        return False
    # An edit can keep a file's size and mtime, but not its ctime. A new link to the file also changes that.
    return one.ctime == other.ctime or one.links != other.links or "pooled" in (one.coverage, other.coverage)


def has_same_size_and_time(one: Entry, other: Entry) -> bool:
    return one.size == other.size and one.mtime == other.mtime


def is_same(one: Entry | None, other: Entry | None) -> bool:
    """Tell whether both have the same content, and as far as is known the same owner and attributes."""
    if not has_same_content(one, other):
        return False
    if one is None or other is None or UNKNOWN in (one.uid, other.uid):
        return True
    if (one.uid, one.gid) != (other.uid, other.gid):
        return False
    return one.attributes == other.attributes or not (one.is_covered and other.is_covered)
