"""A repository's refs, stash and index as a snapshot has them. No git runs, so none of its hooks or config does."""

import functools
import heapq
import re
from collections.abc import Iterator, Sequence

from codeact.store.checkpoints import git_index
from codeact.store.checkpoints.snapshot import Extent, Snapshot
from codeact.store.checkpoints.store import Store
from codeact.store.undo.changes import Change, Span

SYMBOLIC = "ref: "
STASH = "refs/stash"
STASH_ENTRY = "stash "
INDEX = "index"

_ID = "[0-9a-f]{40}(?:[0-9a-f]{24})?"
_VALUE = re.compile(rf"{_ID}|{SYMBOLIC}refs/\S+", re.ASCII)
_NAME = re.compile(r"refs(/(?!\.)[^\x00-\x20/]+(?<!\.lock))+")
_PACKED_LINE = re.compile(rf"^({_ID}) (.+)$", re.MULTILINE)
_LOG_LINE = re.compile(rf"^{_ID} ({_ID}) (.*)$", re.MULTILINE)
_PARENT = re.compile(rf"^parent ({_ID})$", re.MULTILINE)
_COMMIT_TIME = re.compile(r"^committer .*> (\d{1,19}) [-+]\d+$", re.MULTILINE)
_MAX_SYMBOLIC_DEPTH = 5
_MAX_COMMITS = 50_000
_CLOCK_SKEW_SECONDS = 7 * 24 * 3600


def as_text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


class GitState:
    """This is the state of the repository in one git folder, as one snapshot recorded it."""

    def __init__(self, snapshot: Snapshot, folder: str) -> None:
        extent = snapshot.extent
        self.snapshot = snapshot
        self.folder = folder
        self.own = f"worktrees/{extent.worktree}/" if extent.worktree and folder == extent.git_folder else ""
        """Where, within the folder, the workspace's own HEAD and index are."""

    def text(self, name: str) -> str:
        return as_text(self.snapshot.read(f"{self.folder}/{name}"))

    def has(self, name: str) -> bool:
        return self.snapshot.entry(f"{self.folder}/{name}") is not None

    @functools.cached_property
    def packed_refs(self) -> dict[str, str]:
        return {name: value for value, name in _PACKED_LINE.findall(self.text("packed-refs"))}

    @functools.cached_property
    def refs(self) -> dict[str, str]:
        """Return the value of HEAD and of every ref. One that git could not read counts as missing."""
        refs = dict(self.packed_refs)
        for path, entry in self.snapshot.walk(f"{self.folder}/refs"):
            if not entry.is_folder:
                name = path.removeprefix(f"{self.folder}/")
                refs[name] = self.text(name).strip()
        refs = {name: value for name, value in refs.items() if _NAME.fullmatch(name)}
        refs["HEAD"] = self.text(f"{self.own}HEAD").strip()
        return {name: value for name, value in refs.items() if _VALUE.fullmatch(value)}

    @functools.cached_property
    def stash(self) -> dict[str, str]:
        """Return each stashed commit, the oldest first, with the rest of its line in the stash's log."""
        return dict(_LOG_LINE.findall(self.text(f"logs/{STASH}"))) if STASH in self.refs else {}

    @functools.cached_property
    def values(self) -> dict[str, str]:
        """Return all that a turn can change, each under a name: the refs, the stash's entries and the index."""
        # Once its log has expired, the stash is a ref like any other.
        values = {name: value for name, value in self.refs.items() if name != STASH or not self.stash}
        values |= {f"{STASH_ENTRY}{commit}": commit for commit in self.stash}
        if self.has(f"{self.own}index"):
            values[INDEX] = git_index.digest(self.snapshot.read(f"{self.folder}/{self.own}index"))
        return values

    @functools.cached_property
    def checked_out_elsewhere(self) -> set[str]:
        """Return the branches that other worktrees have checked out."""
        prefixes = ["", *(f"worktrees/{name}/" for name in self.snapshot.listing(f"{self.folder}/worktrees"))]
        heads = (self.text(f"{prefix}HEAD").strip() for prefix in prefixes if prefix != self.own)
        return {head.removeprefix(SYMBOLIC) for head in heads if head.startswith(SYMBOLIC)}


def changed_values(spans: Sequence[Span], folder: str) -> Iterator[tuple[str, Change[str]]]:
    """Yield, span by span, each of the repository's `values` that changed."""
    for span in spans:
        if span.before.entry(folder) == span.after.entry(folder):
            continue
        old = GitState(span.before, folder).values
        new = GitState(span.after, folder).values
        for name in old.keys() | new.keys():
            if old.get(name) != new.get(name):
                yield name, Change(old.get(name), new.get(name))


def label_of(extent: Extent, folder: str) -> str:
    """Return what begins each sentence about the repository: its name, unless it is the workspace's own."""
    is_main = folder in (extent.git_folder, f"{extent.workspace}/.git")
    return "" if is_main else f"In {extent.shown(folder)}: "


def resolve(refs: dict[str, str], name: str) -> str | None:
    """Return the object that a ref leads to, or None for a branch that has no commit yet."""
    for _ in range(_MAX_SYMBOLIC_DEPTH):
        value = refs.get(name)
        if value is None or not value.startswith(SYMBOLIC):
            return value
        name = value.removeprefix(SYMBOLIC)
    return None


def is_ancestor(store: Store, ancestor: str, commit: str) -> bool:
    """Tell whether `commit` is `ancestor` or is known to descend from it."""
    earliest = _read_commit(store, ancestor)[0] - _CLOCK_SKEW_SECONDS
    queue = [(0, commit)]
    seen = {commit}
    while queue and ancestor not in seen and len(seen) < _MAX_COMMITS:
        store.raise_if_stopped()
        time, parents = _read_commit(store, heapq.heappop(queue)[1])
        # This commit is too old to descend from the ancestor. The count allows for a wrong clock.
        if time < earliest and len(seen) > 1000:
            continue
        for parent in set(parents) - seen:
            seen.add(parent)
            heapq.heappush(queue, (-time, parent))
    return ancestor in seen


def _read_commit(store: Store, commit: str) -> tuple[int, list[str]]:
    """Return the time of a commit and its parents. A commit that is missing has the time 0 and no parents."""
    header = as_text(store.git_object(commit) or b"").partition("\n\n")[0]
    time = _COMMIT_TIME.search(header)
    return int(time[1]) if time else 0, _PARENT.findall(header)
