"""Says what some turns changed in one git folder."""

import operator
from collections.abc import Iterator, Sequence

from codeact.store.checkpoints.entries import Entry
from codeact.store.undo.changes import Change, Span, combine
from codeact.store.undo.git_object_files import restore_lost_objects
from codeact.store.undo.git_planner import SETTINGS
from codeact.store.undo.git_refs import describe_head, describe_ref, short
from codeact.store.undo.git_state import INDEX, STASH_ENTRY, GitState, changed_values, label_of
from codeact.store.undo.plan import Plan


def describe_changes(folder: str, changes: dict[str, Change[Entry]], spans: Sequence[Span]) -> Iterator[str]:
    before = GitState(spans[0].before, folder)
    after = GitState(spans[-1].after, folder)
    extent = after.snapshot.extent
    top = changes.get(folder)
    if top and not (top.old and top.old.is_folder and top.new and top.new.is_folder):
        verb = "deleted" if top.old and top.old.is_folder else "made"
        yield f"The repository {extent.shown(folder)} was {verb}."
        return
    label = label_of(extent, folder)
    values = combine(changed_values(spans, folder), operator.eq)
    head = after.refs.get("HEAD", "").removeprefix("ref: ")
    if "HEAD" in values or head in values:
        yield f"{label}HEAD moved from {describe_head(before.refs)} to {describe_head(after.refs)}."
    for name, change in values.items():
        if name == INDEX:
            yield f"{label}The index changed."
        elif name.startswith(STASH_ENTRY):
            yield f"{label}The stash {'lost' if change.old else 'gained'} the entry {short(change.old or change.new)}."
        elif name != "HEAD":
            yield f"{label}{describe_ref(name)} {_what_happened_to_ref(change)}."
    if restore_lost_objects(Plan(after.snapshot), folder, [before.snapshot]):
        yield f"{label}Objects were deleted or damaged."
    for path, file in changes.items():
        name = path.removeprefix(f"{folder}/")
        if file.repository == folder and (SETTINGS.fullmatch(name) or name in ("shallow", "reftable/tables.list")):
            yield f"{extent.shown(path)} {_what_happened_to_file(file)}."


def _what_happened_to_file(change: Change[Entry]) -> str:
    if change.new is None:
        return "was deleted"
    return "was changed" if change.old else "was made"


def _what_happened_to_ref(change: Change[str]) -> str:
    if change.old is None:
        return f"was made at {short(change.new)}"
    if change.new is None:
        return f"was deleted from {short(change.old)}"
    return f"moved from {short(change.old)} to {short(change.new)}"
