"""What the user should know of a repository before undo changes it, apart from the changes themselves."""

import re
from collections.abc import Iterator

from codeact.store.checkpoints.snapshot import Snapshot
from codeact.store.undo.git_refs import describe_ref, short
from codeact.store.undo.git_state import SYMBOLIC, GitState

_OPERATIONS = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_START": "bisection",
}
_PUSH = re.compile(r"\tupdate by push$", re.MULTILINE)


def new_locks(after: GitState, now: GitState) -> list[str]:
    """Return the locks on the index and the refs that a git has taken since the turn ended."""
    paths = [f"{now.folder}/{name}.lock" for name in (f"{now.own}index", f"{now.own}HEAD", "packed-refs")]
    paths += [path for path, _ in now.snapshot.walk(f"{now.folder}/refs") if path.endswith(".lock")]
    new = (path for path in paths if now.snapshot.entry(path) and not after.snapshot.entry(path))
    return [now.snapshot.extent.shown(path) for path in new]


def was_switched(after: GitState, now: GitState) -> bool:
    """Tell whether another branch has been checked out since the turn ended."""
    heads = [each.refs.get("HEAD") for each in (after, now)]
    return heads[0] != heads[1] and all(heads) and any(str(head).startswith(SYMBOLIC) for head in heads)


def switch_warnings(after: Snapshot, now: Snapshot) -> list[str]:
    """Warn if the files that undo changes are by now those of another branch."""
    folder = now.extent.git_folder or f"{now.extent.workspace}/.git"
    earlier = GitState(after, folder)
    current = GitState(now, folder)
    if not was_switched(earlier, current):
        return []
    old_head = short(earlier.refs["HEAD"])
    new_head = short(current.refs["HEAD"])
    return [f"Note that {new_head} has been checked out since, in place of {old_head}. The files change there."]


def staying_operations(before: GitState, now: GitState) -> Iterator[str]:
    """Yield a sentence on each merge, rebase or the like that is not as it was."""
    for name, operation in _OPERATIONS.items():
        was_under_way = before.has(f"{before.own}{name}")
        is_under_way = now.has(f"{now.own}{name}")
        if is_under_way and not was_under_way:
            yield f"A {operation} is still under way."
        elif was_under_way and not is_under_way:
            yield f"The {operation} that was under way has ended."


def pushes(logs: list[str], before: GitState, after: GitState) -> Iterator[str]:
    """Yield a sentence on each push that one of these changed reflogs tells of."""
    for name in logs:
        if len(_PUSH.findall(after.text(name))) > len(_PUSH.findall(before.text(name))):
            yield f"The push to {describe_ref(name.removeprefix('logs/'))} stays: undo does not reach a remote."
