"""What changed between two snapshots, and over several turns together."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from codeact.store.checkpoints.entries import Entry, is_same
from codeact.store.checkpoints.snapshot import Snapshot
from codeact.store.checkpoints.store import Store

T = TypeVar("T")


class Span(NamedTuple):
    """A span is the pair of snapshots from before and after one turn, or one undo."""

    before: Snapshot
    after: Snapshot


@dataclass
class Change(Generic[T]):
    """A change holds the old and the new state of a path or a ref. None means that it did not exist."""

    old: T | None
    new: T | None
    repository: str | None = None
    """The git folder that the path is, or lies in."""
    was_edited_between: bool = False
    """Whether someone else changed it between two of the turns."""


def changed_paths(spans: Iterable[Span]) -> dict[str, Change[Entry]]:
    """Return what the spans changed, with each folder before what it holds. What changed between them is left out."""
    return combine((change for span in spans for change in compare(span)), is_same)


def moves_refs(spans: Iterable[Span]) -> bool:
    """Tell whether the spans changed a file in which git keeps HEAD or refs."""
    in_git = [os.path.relpath(path, each.repository) for path, each in changed_paths(spans).items() if each.repository]
    return any(name in ("HEAD", "packed-refs") or name.startswith(("refs/", "reftable/")) for name in in_git)


def combine(
    changes: Iterable[tuple[str, Change[T]]], is_equal: Callable[[T | None, T | None], bool]
) -> dict[str, Change[T]]:
    """Merge successive changes to each name into one, from its first state to its last."""
    combined: dict[str, Change[T]] = {}
    for name, change in changes:
        if earlier := combined.get(name):
            if not is_equal(earlier.new, change.old):
                earlier.was_edited_between = True
            earlier.new = change.new
        else:
            combined[name] = change
    return {name: combined[name] for name in sorted(combined) if not is_equal(combined[name].old, combined[name].new)}


def compare(span: Span) -> Iterator[tuple[str, Change[Entry]]]:
    """Yield each path that differs within the span, with each folder before what it holds."""
    is_undo = span.after.manifest.written is not None
    written = span.after.written
    for root in span.before.extent.roots:
        if root not in span.after.extent.roots:
            continue
        for path, change in _compare(span.before.store, root, span.before.entry(root), span.after.entry(root), None):
            if not is_undo or path in written or change.repository in written:
                yield path, change


def unwatched_folders(snapshots: Iterable[Snapshot]) -> dict[str, str]:
    """Return each folder in which one of the snapshots could not have seen a change, with the reason."""
    return {path: reason for snapshot in snapshots for path, reason in snapshot.manifest.unwatched.items()}


def _compare(
    store: Store, path: str, old: Entry | None, new: Entry | None, repository: str | None
) -> Iterator[tuple[str, Change[Entry]]]:
    if old == new:
        return
    present = [each for each in (old, new) if each is not None]
    if any(each.coverage == "repository" for each in present):
        repository = path
    if not is_same(old, new):
        yield path, Change(old, new, repository)
    if any(each.is_opaque for each in present):
        return
    old_listing = store.listing(old)
    new_listing = store.listing(new)
    for name in sorted(old_listing.keys() | new_listing.keys()):
        if old_listing.get(name) != new_listing.get(name):
            inner = os.path.join(path, name)
            yield from _compare(store, inner, old_listing.get(name), new_listing.get(name), repository)
