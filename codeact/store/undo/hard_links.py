"""Restores files that were hard links of one another as hard links again."""

import stat
from collections import defaultdict

from codeact.store.checkpoints.entries import has_same_content, has_same_size_and_time
from codeact.store.checkpoints.snapshot import Snapshot
from codeact.store.undo.plan import Plan, Step


def keep_hard_links(plan: Plan, before: Snapshot) -> None:
    """Make each step that restores a hard-linked file write in place, or else link to one of its other names."""
    steps = [step for step in plan.steps.values() if _restores_a_link(step)]
    if not steps:
        return
    names_before = _names_by_inode(before)
    names_now = _names_by_inode(plan.now)
    restored: dict[int, str] = {}
    for step in steps:
        assert step.wanted is not None
        inode = step.wanted.inode
        # The inode may have been reused. Then some name of it is neither an old one nor about to be replaced.
        has_unrelated_names = bool(names_now[inode] - names_before[inode] - plan.steps.keys())
        if step.path in names_now[inode] and not has_unrelated_names:
            step.is_in_place = True
            restored.setdefault(inode, step.path)
    for step in steps:
        assert step.wanted is not None
        if not step.is_in_place:
            inode = step.wanted.inode
            step.linked_to = restored.get(inode) or _untouched_name(plan, step, names_before[inode])
            restored.setdefault(inode, step.linked_to or step.path)


def _restores_a_link(step: Step) -> bool:
    wanted = step.wanted
    if wanted is None or step.moved_from:
        return False
    return stat.S_ISREG(wanted.mode) and wanted.links > 1 and wanted.coverage == "copied"


def _names_by_inode(snapshot: Snapshot) -> defaultdict[int, set[str]]:
    names = defaultdict(set)
    for path, entry in snapshot.walk(snapshot.extent.workspace):
        if entry.links > 1 and stat.S_ISREG(entry.mode):
            names[entry.inode].add(path)
    return names


def _untouched_name(plan: Plan, step: Step, names: set[str]) -> str | None:
    """Return another name of the file that the plan leaves alone and that still has the wanted content."""
    assert step.wanted is not None
    for name in sorted(names - plan.steps.keys()):
        entry = plan.now.entry(name)
        if entry is None or entry.mode != step.wanted.mode:
            continue
        if entry.coverage == "copied" and has_same_content(entry, step.wanted):
            return name
        if (
            entry.coverage != "copied"
            and entry.inode == step.wanted.inode
            and has_same_size_and_time(entry, step.wanted)
        ):
            return name
    return None
