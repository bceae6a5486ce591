"""Reads the listings of a version 1 store: git trees, with each file's whole mode and no other status."""

import os
import re

from codeact.store.checkpoints.entries import Entry, Listing

_TREE_ENTRY = re.compile(rb"([0-7]+) ([^\0]+)\0(.{20})", re.DOTALL)
_NOT_COVERED_MODE = 0o160000
_CACHE_ENDINGS = (b"__pycache__", b"_cache")


def decode_tree(data: bytes) -> Listing:
    listing = {}
    for mode, name, sha in _TREE_ENTRY.findall(data):
        if int(mode, 8) != _NOT_COVERED_MODE:
            listing[os.fsdecode(name)] = Entry(int(mode, 8), content=sha.hex())
        elif not name.endswith(_CACHE_ENDINGS):
            listing[os.fsdecode(name)] = Entry(_NOT_COVERED_MODE, coverage="unknown")
    return listing
