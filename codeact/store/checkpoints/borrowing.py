"""Spares a large checkout's first checkpoint from reading its files: git's own blobs stand in for their copies.

A blob stands in only if the file still has the status that the index recorded, the pool has the blob, the two have
the same size, and no attribute names a conversion that could keep the size. Converting line ends never does.
"""

import contextlib
import os
import re
import stat
from typing import NamedTuple

from codeact.store.checkpoints import attributes
from codeact.store.checkpoints.checkout import Checkout, read_git_file
from codeact.store.checkpoints.entries import Entry, content_id
from codeact.store.checkpoints.git_index import blob_if_unchanged
from codeact.store.checkpoints.patterns import Patterns, lines_of
from codeact.store.checkpoints.pool import Pool
from codeact.store.checkpoints.scanner import MAX_FILE_BYTES, ScannedFolder
from codeact.store.checkpoints.snapshot import Extent
from codeact.store.reading import reading

_MIN_FILES = 1000
_MAX_SAMPLES = 200
_CONVERSION = re.compile(rb"\s(filter|ident|working-tree-encoding)\b")


class _Candidate(NamedTuple):
    """A candidate is a file that looks unchanged since git recorded it, with the id of the blob that git has for it."""

    folder: ScannedFolder
    name: str
    blob: str


def borrow_blobs(folders: list[ScannedFolder], extent: Extent, pool: Pool, git: str) -> None:
    """Mark each file for which a blob can stand in as copied, and take it off its folder's list of files to copy."""
    if sum(len(folder.to_copy) for folder in folders) < _MIN_FILES:
        return
    converted = _conversion_patterns(folders, extent)
    candidates = [
        candidate
        for folder in folders
        if folder.checkout and folder.to_copy
        for candidate in _unchanged_files(folder, folder.checkout, converted)
    ]
    sizes = pool.blob_sizes((each.blob for each in candidates), git) if candidates else {}
    candidates = [each for each in candidates if sizes.get(each.blob) == each.folder.listing[each.name].size]
    if not _samples_agree(candidates, extent):
        return
    for folder, name, blob in candidates:
        status = folder.listing[name][:8]
        folder.listing[name] = Entry._make((*status, "copied", blob, attributes.read(f"{folder.path}/{name}")))
    for folder in folders:
        folder.to_copy = [name for name in folder.to_copy if not folder.listing[name].content]


def _unchanged_files(folder: ScannedFolder, checkout: Checkout, converted: list[Patterns]) -> list[_Candidate]:
    prefix = os.path.join(folder.path, "")
    relative = prefix.removeprefix(checkout.prefix)
    converted = [patterns for patterns in converted if patterns.applies_in(prefix)]
    candidates = []
    for name in folder.to_copy:
        entry = folder.listing[name]
        record = checkout.records.get(relative + name)
        # A file as young as the index may have changed again within the same tick of the clock.
        if record is None or entry.ctime >= checkout.index_time or not stat.S_ISREG(entry.mode):
            continue
        blob = blob_if_unchanged(record, entry.size, entry.mtime, entry.ctime, entry.inode)
        if blob and not (converted and any(patterns.verdict(prefix + name) for patterns in converted)):
            candidates.append(_Candidate(folder, name, blob))
    return candidates


def _conversion_patterns(folders: list[ScannedFolder], extent: Extent) -> list[Patterns]:
    files = [(each.path, _read(each, ".gitattributes", extent)) for each in folders if ".gitattributes" in each.listing]
    for checkout in {folder.checkout for folder in folders if folder.checkout}:
        files.append((checkout.prefix, read_git_file(checkout.repository.common_dir / "info" / "attributes")))
    found = []
    for folder, data in files:
        patterns = [line.split()[0] for line in lines_of(data) if _CONVERSION.search(line)]
        if any(each.startswith((b"[attr]", b'"')) for each in patterns):  # A macro or a quoted name may mean any file.
            patterns = [b"*"]
        if patterns:
            found.append(Patterns(folder, patterns))
    return found


def _samples_agree(candidates: list[_Candidate], extent: Extent) -> bool:
    """Compare one file of each extension with its blob, to catch a conversion in the user's global attributes."""
    samples = {each.name.rpartition(".")[2]: each for each in candidates if "." in each.name}
    chosen = list(samples.values())[:_MAX_SAMPLES]
    return all(content_id(_read(each.folder, each.name, extent)) == each.blob for each in chosen)


def _read(folder: ScannedFolder, name: str, extent: Extent) -> bytes:
    with contextlib.suppress(OSError), extent.opened(folder.path) as descriptor, reading(name, descriptor) as file:
        return file.read(min(os.fstat(file.fileno()).st_size, MAX_FILE_BYTES)) or b""
    return b""
