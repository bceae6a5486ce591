"""Finds the files that a turn moved across the edge of what is covered, so that undo does not take them for new."""

import os
from collections.abc import Callable, Iterator

from codeact.store.checkpoints.entries import UNKNOWN, Entry, has_same_content, has_same_size_and_time
from codeact.store.undo.changes import Change
from codeact.store.undo.plan import Plan
from codeact.store.undo.replaced import SavedFiles
from codeact.store.undo.uncovered import ChangeKind


def plan_moves(
    plan: Plan, changes: dict[str, Change[Entry]], saved: SavedFiles | None, is_as_left: Callable[[str], bool]
) -> set[str]:
    """Plan to move back each file that a turn moved. Return the paths that need no further step."""
    shown = plan.now.extent.shown
    arrivals = {path: change.new for path, change in changes.items() if change.new and _is_file(change.new)}
    by_identity = {_identity(entry): path for path, entry in arrivals.items()}
    settled: set[str] = set()
    lost: dict[str, Entry] = {}
    for path, change in changes.items():
        old = change.old
        if old is None or not _is_file(old) or old.coverage == "cache" or has_same_content(old, plan.now.entry(path)):
            continue
        source = by_identity.get(_identity(old), path)
        if source == path or source in settled:
            if not (old.is_covered or (saved and saved.find(path, old))):
                lost[path] = old
            continue
        moved = plan.now.entry(source)
        is_new = changes[source].old is None
        if moved is None or moved.is_folder:
            continue
        if old.is_covered:  # The copy is restored, and that cannot have been altered meanwhile.
            if is_new and is_as_left(source) and not change.repository:
                plan.put(source, None)
                settled.add(source)
        elif is_as_left(source) and _is_free(plan, path, changes, is_as_left):
            plan.put(path, moved).moved_from = source
            settled |= {path, source} if is_new else {path}
            del by_identity[_identity(old)]
            if moved.mode != old.mode:
                plan.add_uncovered(path, ChangeKind.MODE_CHANGED)
        elif is_new:
            obstacle = "that place is taken" if is_as_left(source) else "it has changed since"
            plan.kept[source] = f"it was moved from {shown(path)}, and cannot go back: {obstacle}"
            settled.add(source)
            if change.new is None:
                plan.add_uncovered(path, ChangeKind.MOVED, f"it is now {shown(source)}")
                settled.add(path)
    new_files = {path: entry for path, entry in arrivals.items() if changes[path].old is None and path not in settled}
    for source, path in _likely_copies(lost, new_files):
        if plan.now.entry(source):
            plan.kept[source] = f"it may be the only copy of {shown(path)}, which has no checkpoint"
            settled.add(source)
    return settled


def _likely_copies(lost: dict[str, Entry], new_files: dict[str, Entry]) -> Iterator[tuple[str, str]]:
    """Yield each new file that looks like a copy of a lost file, with the path of that lost file.

    A file that was moved and then edited counts too.
    """
    origins = {key: path for path, entry in lost.items() if entry.size for key in _match_keys(path, entry)}
    for path, entry in new_files.items():
        origin = next((origins[key] for key in _match_keys(path, entry) if key in origins), None)
        if origin and entry.coverage in ("copied", "over-budget"):
            yield path, origin


def _match_keys(path: str, entry: Entry) -> list[tuple[object, ...]]:
    """Return the keys by which a new file is matched to a lost one. One key in common is enough."""
    name = os.path.basename(path)
    return [(name, "inode", entry.inode), (name, "size", entry.size), (entry.size, entry.mtime)]


def _is_free(plan: Plan, path: str, changes: dict[str, Change[Entry]], is_as_left: Callable[[str], bool]) -> bool:
    """Tell whether a file can be moved to the path, once the files that the turn put in its way are gone."""
    for place in (path, *plan.parents(path)):
        current = plan.now.entry(place)
        if current is None or (current.is_folder and place != path):
            continue
        # What the turn put there may itself have been moved, or may be the user's by now.
        others = (change.old for change in changes.values() if change.old)
        if current.is_folder or not is_as_left(place):
            return False
        if any(each.inode == current.inode and has_same_size_and_time(each, current) for each in others):
            return False
    return True


def _is_file(entry: Entry) -> bool:
    return not entry.is_folder and entry.inode != UNKNOWN


def _identity(entry: Entry) -> tuple[int, int, int]:
    """Return what a file keeps when it is moved. The inode alone is not enough, since a new file may reuse it."""
    return entry.inode, entry.size, entry.mtime
