"""Shows what some turns changed."""

import stat
from collections.abc import Callable, Iterator, Sequence

from codeact.diffs import lines_of, unified_diff
from codeact.store.checkpoints.entries import Entry, has_same_content
from codeact.store.checkpoints.store import Store
from codeact.store.undo.changes import Change, Span, changed_paths, unwatched_folders
from codeact.store.undo.git_diff import describe_changes
from codeact.store.undo.plan import Plan
from codeact.store.undo.report import group_uncovered
from codeact.store.undo.uncovered import ChangeKind, UncoveredChange

_MAX_DIFFED_BYTES = 1024 * 1024


def diff_lines(spans: Sequence[Span], mask: Callable[[str], str]) -> Iterator[str]:
    """Yield a unified diff, and then a line for each change to git and to what is not covered."""
    after = spans[-1].after
    changes = changed_paths(spans)
    uncovered = {}
    for path, change in changes.items():
        entries = [each for each in (change.old, change.new) if each]
        if change.repository or all(each.coverage == "cache" for each in entries):
            continue
        if all(each.is_covered for each in entries):
            yield from _file_diff(after.store, mask(after.extent.shown(path)), change, mask)
        elif change.old and change.old.is_covered:
            yield mask(f"Changed, but now too large or ignored to be shown: {after.extent.shown(path)}")
        elif change.old is None:
            uncovered[path] = UncoveredChange(ChangeKind.MADE)
        else:
            uncovered[path] = UncoveredChange(ChangeKind.CHANGED if change.new else ChangeKind.DELETED)
    for folder in sorted({change.repository for change in changes.values() if change.repository}):
        yield from (f"git: {mask(line)}" for line in describe_changes(folder, changes, spans))
    for path, reason in unwatched_folders(snapshot for span in spans for snapshot in span).items():
        uncovered.setdefault(path, UncoveredChange(ChangeKind.UNWATCHED, reason))
    for name, what_happened in group_uncovered(uncovered, Plan(after)):
        yield mask(f"Not covered: {name} {what_happened}")


def _file_diff(store: Store, name: str, change: Change[Entry], mask: Callable[[str], str]) -> Iterator[str]:
    old = change.old
    new = change.new
    if old and new and old.mode != new.mode:
        yield f"Mode of {name}: {stat.filemode(old.mode)} became {stat.filemode(new.mode)}"
    elif has_same_content(old, new):
        yield f"The owner or the extended attributes of {name} changed"
    old_data = _content_of(store, old)
    new_data = _content_of(store, new)
    if old_data == new_data:
        if not (old and new):
            yield f"{'Deleted' if old else 'Made'}: {name}"
    elif any(b"\0" in each or len(each) > _MAX_DIFFED_BYTES for each in (old_data, new_data)):
        if old and new:
            yield f"Binary or large: {name}, {len(old_data):,} bytes became {len(new_data):,}"
        else:
            yield f"{'Deleted' if old else 'Made'}: {name} (binary or large, {len(old_data or new_data):,} bytes)"
    elif hunks := list(unified_diff(_lines(old_data, mask), _lines(new_data, mask))):
        yield f"--- a/{name}" if old else "--- /dev/null"
        yield f"+++ b/{name}" if new else "+++ /dev/null"
        yield from hunks
    elif old_data.removesuffix(b"\n") == new_data.removesuffix(b"\n"):
        yield f"Only the line break at the end of {name} changed"
    else:
        yield f"Only a masked secret in {name} changed"


def _content_of(store: Store, entry: Entry | None) -> bytes:
    return store.read(entry.content) if entry and not entry.is_folder else b""


def _lines(data: bytes, mask: Callable[[str], str]) -> list[str]:
    """Return the masked lines of a file. A secret may span lines, so the text is masked before it is split."""
    return lines_of(mask(data.decode(errors="backslashreplace")))
