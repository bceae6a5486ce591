"""Shows or takes back the changes between two snapshots, and leaves every other change alone."""

import difflib
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field

from codeact.errors import StorageError
from codeact.store.snapshots import UNCOVERED, Change, Entry, Snapshots

_MAX_DIFFED_BYTES = 1024 * 1024
_MAX_NAMED = 20
_CACHES = (b"__pycache__", b"_cache")


@dataclass
class Report:
    restored: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """Each with the reason."""


def revert(snapshots: Snapshots, before: str, after: str, now: str, force: bool) -> Report:
    since, report, changes = {each.path: each.new for each in snapshots.changes(after, now)}, Report(), []
    gone = []
    for path, wanted, then in snapshots.changes(before, after):
        current = since.get(path, then)
        if UNCOVERED not in (wanted, then, current):
            changes += [Change(path, current, wanted)] * (current != wanted)
        elif not path.endswith(_CACHES):
            report.left.append(f"{_name(path)} (not covered)")
            gone += [_name(path)] * (wanted == UNCOVERED and then is None)
    if not force and (edited := [_name(each.path) for each in changes if each.path in since]):
        raise refusal(f"{', '.join(edited[:_MAX_NAMED])} changed again since")
    if not force and gone and any(each.old for each in changes):
        raise refusal(
            f"{', '.join(gone[:_MAX_NAMED])} cannot be brought back, and may have been moved into what would go"
        )
    for change in changes:
        snapshots.content(change.new)  # A missing one must stop us before we begin.
    _apply(snapshots, changes, report)
    return report


def refusal(reason: str) -> StorageError:
    return StorageError(f"Nothing was changed: {reason}. Add --force to go on; that can be taken back too.")


def _apply(snapshots: Snapshots, changes: list[Change], report: Report) -> None:
    workspace, failures = snapshots.workspace, dict[bytes, str]()

    def remove(path: bytes, old: Entry | None, new: Entry | None) -> None:
        if old and (new is None or old.is_folder != new.is_folder):
            workspace.remove(path, old.mode)

    def write(path: bytes, old: Entry | None, new: Entry | None) -> None:
        if new:
            workspace.write(path, new.mode, snapshots.content(new))

    def set_mode(path: bytes, old: Entry | None, new: Entry | None) -> None:
        if new and new.is_folder:
            workspace.set_folder_mode(path, new.mode)

    for step, ordered in ((remove, changes[::-1]), (write, changes), (set_mode, changes[::-1])):
        for change in ordered:
            try:
                step(*change)
            except OSError as error:
                failures.setdefault(change.path, str(error.strerror).lower())
    report.restored += [_name(each.path) for each in changes if each.path not in failures]
    report.left += [f"{_name(path)} ({reason})" for path, reason in failures.items()]


def diff(snapshots: Snapshots, before: str, after: str) -> Iterator[str]:
    for path, old, new in snapshots.changes(before, after):
        name = _name(path)
        if UNCOVERED in (old, new):
            yield from [f"Not covered: {name}"] * (not path.endswith(_CACHES))
            continue
        if old and new and old.mode != new.mode:
            yield f"Mode of {name}: {stat.filemode(old.mode)} became {stat.filemode(new.mode)}"
        contents = [snapshots.content(old), snapshots.content(new)]
        if any(b"\0" in each or len(each) > _MAX_DIFFED_BYTES for each in contents):
            yield f"Binary or large: {name}, {len(contents[0]):,} bytes became {len(contents[1]):,}"
        elif any(contents):
            lines = (each.decode(errors="replace").removesuffix("\n").split("\n") if each else [] for each in contents)
            names = (f"a/{name}" if old else "/dev/null", f"b/{name}" if new else "/dev/null")
            shown = list(difflib.unified_diff(next(lines), next(lines), *names, lineterm=""))
            yield from shown or [f"Only the line break at the end: {name}"] * (contents[0] != contents[1])
        elif not (old and new):
            yield f"{'Removed' if old else 'Made'}: {name}"


def _name(path: bytes) -> str:
    return os.fsdecode(path).encode(errors="replace").decode()
