"""Plans to bring back the object files that a repository has lost. One that `git gc` only repacked is not lost."""

import contextlib
import filecmp
import os
import struct
from collections.abc import Iterator

from codeact.store.checkpoints.entries import Entry, has_same_content
from codeact.store.checkpoints.snapshot import Snapshot
from codeact.store.checkpoints.store import MissingContent, Store
from codeact.store.undo.plan import Plan

_INDEX_START = b"\xfftOc\0\0\0\2"
_FAN_OUT = struct.Struct(">256I")


class _PackIndex:
    """A pack's index gives the ids in the pack, by their first byte. An index that cannot be read has none."""

    def __init__(self, store: Store, name: str) -> None:
        self._data = b""
        with contextlib.suppress(MissingContent):
            self._data = store.pooled_file(name).read_bytes()
        self.is_readable = self._data.startswith(_INDEX_START) and len(self._data) > len(_INDEX_START) + _FAN_OUT.size
        self._ends = _FAN_OUT.unpack_from(self._data, len(_INDEX_START)) if self.is_readable else (0,) * 256
        self._id_bytes = len(name.removesuffix(".idx").rpartition("-")[2]) // 2

    def ids(self, first_byte: int) -> Iterator[bytes]:
        table = len(_INDEX_START) + _FAN_OUT.size
        start = table + self._id_bytes * (self._ends[first_byte - 1] if first_byte else 0)
        end = min(table + self._id_bytes * self._ends[first_byte], len(self._data))
        return (self._data[offset : offset + self._id_bytes] for offset in range(start, end, self._id_bytes))


def restore_lost_objects(plan: Plan, folder: str, earlier: list[Snapshot]) -> bool:
    """Plan to restore each object file of the earlier snapshots that holds something lost. Tell whether any does."""
    objects = f"{folder}/objects"
    present = _object_files(plan.now, objects)
    wanted = {name: entry for snapshot in earlier for name, entry in _object_files(snapshot, objects).items()}
    gone = {name for name, entry in wanted.items() if not _is_intact(plan, objects, entry, present.get(name))}
    if not gone:
        return False
    damaged = gone & present.keys()
    stems = {os.path.splitext(name)[0] for name in gone}
    # A pack that is only partly there is made whole, since git cannot use it as it is.
    partial = stems & {os.path.splitext(name)[0] for name in present if name.startswith("pack/")}
    lost = partial | _holding_lost_objects(plan.now.store, stems - partial, present.keys() - gone)
    restored = damaged | {name for name in gone if os.path.splitext(name)[0] in lost}
    for name in restored:
        plan.put(f"{objects}/{name}", wanted[name], folder)
    return bool(restored)


def _object_files(snapshot: Snapshot, objects: str) -> dict[str, Entry]:
    return {entry.content: entry for _, entry in snapshot.walk(objects) if entry.coverage == "pooled"}


def _is_intact(plan: Plan, objects: str, wanted: Entry, present: Entry | None) -> bool:
    if present is None or present.size != wanted.size:
        return False
    if has_same_content(present._replace(mode=wanted.mode), wanted):
        return True
    try:  # git touches the object files that it still needs, so a new time alone proves nothing.
        return filecmp.cmp(plan.now.store.pooled_file(wanted.content), f"{objects}/{wanted.content}", shallow=False)
    except (MissingContent, OSError):
        return False


def _holding_lost_objects(store: Store, gone: set[str], present: set[str]) -> set[str]:
    """Return those of the loose objects and packs that hold an object which no present file has."""
    usable = [name for name in present if name.endswith(".idx") and name.removesuffix(".idx") + ".pack" in present]
    present_packs = [_PackIndex(store, name) for name in usable]
    gone_packs = {stem: _PackIndex(store, f"{stem}.idx") for stem in gone if stem.startswith("pack/")}
    lost = {stem for stem, index in gone_packs.items() if not index.is_readable}
    present_loose = _loose_ids(present)
    gone_loose = _loose_ids(gone)
    for first_byte in range(256):  # A large repository's ids would not fit in memory all at once.
        store.raise_if_stopped()
        ids = set(present_loose.get(first_byte, ())).union(*(index.ids(first_byte) for index in present_packs))
        lost |= {name for identifier, name in gone_loose.get(first_byte, {}).items() if identifier not in ids}
        lost |= {stem for stem, index in gone_packs.items() if not ids.issuperset(index.ids(first_byte))}
    return lost


def _loose_ids(names: set[str]) -> dict[int, dict[bytes, str]]:
    by_first_byte: dict[int, dict[bytes, str]] = {}
    for name in names:
        if not name.startswith("pack/"):
            identifier = bytes.fromhex(name.replace("/", ""))
            by_first_byte.setdefault(identifier[0], {})[identifier] = name
    return by_first_byte
