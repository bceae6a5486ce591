"""Decides, path by path, how to take back what some turns changed while leaving every other change alone."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from codeact.store.checkpoints.entries import Entry, has_same_content, is_same
from codeact.store.checkpoints.snapshot import Snapshot
from codeact.store.undo.changes import Change, Span, changed_paths, unwatched_folders
from codeact.store.undo.git_planner import plan_repository
from codeact.store.undo.git_remarks import switch_warnings
from codeact.store.undo.hard_links import keep_hard_links
from codeact.store.undo.moves import plan_moves
from codeact.store.undo.plan import PLAIN_FOLDER, Plan, Step
from codeact.store.undo.replaced import SavedFiles
from codeact.store.undo.uncovered import ChangeKind, UncoveredChange

_VERSION1_WARNING = (
    "An earlier release of codeact took the checkpoint, which holds nothing of git or of what is in ignored folders. "
    "Changes there are neither taken back nor named."
)


@dataclass(frozen=True)
class Goal:
    """A goal says which turns an undo is to take back, and with which options."""

    spans: Sequence[Span]
    """The spans to take back, with the oldest first."""
    with_git: bool = False
    force: bool = False
    round_trips: Sequence[Span] = ()
    """Each later undo that was redone or rolled back, from its start to the end of that."""
    saved: SavedFiles | None = None
    """The files that an undo saved, if the spans are that undo's."""
    is_only_git: bool = False
    """Whether the files have been taken back already, by an undo without `--git`."""
    later_git_spans: Sequence[Span] = ()
    """The later turns that were undone without `--git`, and those undos. What they left of git goes back too."""


def make_plan(goal: Goal, now: Snapshot) -> Plan:
    changes = changed_paths(goal.spans)
    plan = Plan(now)
    git_spans = [*goal.spans, *goal.later_git_spans]
    git_changes = changed_paths(git_spans) if goal.later_git_spans else changes
    for repository in sorted({change.repository for change in git_changes.values() if change.repository}):
        own = {path: change for path, change in git_changes.items() if change.repository == repository}
        plan_repository(plan, repository, own, git_spans, with_git=goal.with_git, force=goal.force)
    files = {path: change for path, change in changes.items() if not _is_in_git_folder(change, changes)}
    if goal.is_only_git:  # A folder that stayed for the repository in it may go now.
        files = {path: change for path, change in files.items() if change.old is None and _is_folder(change.new)}
    _FilePlanner(plan, goal, files).run()
    if goal.is_only_git:
        plan.kept.clear()
        plan.uncovered.clear()
    else:
        snapshots = [now, *(snapshot for span in goal.spans for snapshot in span)]
        for path, reason in unwatched_folders(snapshots).items():
            plan.uncovered.setdefault(path, UncoveredChange(ChangeKind.UNWATCHED, reason))
        if any(not step.repository for step in plan.steps.values()):
            plan.warnings += switch_warnings(git_spans[-1].after, now)
        if any(span.before.is_version1 for span in goal.spans):
            plan.warnings.append(_VERSION1_WARNING)
    return plan


def make_rollback(span: Span, unfinished: Plan, saved: SavedFiles) -> Plan:
    """Plan to put back exactly what an unfinished plan has changed so far, git's files included."""
    paths = unfinished.steps.keys() | {step.moved_from for step in unfinished.steps.values()}
    changes = {path: change for path, change in changed_paths([span]).items() if path in paths}
    plan = Plan(span.after)
    _FilePlanner(plan, Goal([span], saved=saved), changes).run()
    return plan


class _FilePlanner:
    """This planner adds the steps for ordinary files, and then makes all steps fit the folders that hold them."""

    def __init__(self, plan: Plan, goal: Goal, changes: dict[str, Change[Entry]]) -> None:
        self._plan = plan
        self._goal = goal
        self._changes = changes

    def run(self) -> None:
        settled = plan_moves(self._plan, self._changes, self._goal.saved, self._is_as_left)
        for path, change in self._changes.items():
            if path not in settled and not is_same(self._plan.now.entry(path), change.old):
                self._take_back(path, change)
        for step in list(self._plan.steps.values()):
            if step.wanted is not None:
                self._make_parents(step)
        moved_away = {step.moved_from for step in self._plan.steps.values() if step.moved_from}
        for path in sorted(self._plan.steps, reverse=True):
            step = self._plan.steps[path]
            if _is_folder(step.current) and not _is_folder(step.wanted):
                self._empty_folder(step, moved_away)
        if self._goal.spans:
            keep_hard_links(self._plan, self._goal.spans[0].before)

    def _take_back(self, path: str, change: Change[Entry]) -> None:
        old = change.old
        new = change.new
        current = self._plan.now.entry(path)
        if all(each.coverage == "cache" for each in (old, new) if each):
            return
        if old is None:
            assert new is not None
            if new.is_folder or self._is_removable(new):
                self._replace(path, None)
            else:
                self._plan.add_uncovered(path, ChangeKind.MADE)
        elif old.is_covered or (old.is_folder and _is_folder(current)):
            if new is not None and new.coverage == "unknown":
                self._plan.add_uncovered(path, ChangeKind.CHANGED)
            else:
                self._replace(path, old)
        elif self._goal.saved and (saved_file := self._goal.saved.find(path, old)):
            self._replace(path, old).saved_file = saved_file
        elif old.is_folder and self._goal.saved and not old.is_opaque:
            self._replace(path, old)
        else:
            if new:
                self._plan.add_uncovered(path, ChangeKind.CHANGED)
            elif current is None:
                self._plan.add_uncovered(path, ChangeKind.DELETED)
            else:
                self._plan.add_uncovered(path, ChangeKind.RECREATED)
            if old.is_folder and new is not None and self._is_removable(new):
                self._replace(path, None)

    def _is_removable(self, made: Entry) -> bool:
        """Tell whether undo may remove something that the turn made.

        What was made where nothing is covered stays, since other programs write there too. A redo is exact, so it
        removes that as well.
        """
        return made.is_covered or made.coverage == "over-budget" or self._goal.saved is not None

    def _replace(self, path: str, wanted: Entry | None) -> Step:
        change = self._changes[path]
        if change.was_edited_between or not self._is_as_left(path):
            self._plan.add_conflict(path)
        return self._plan.put(path, wanted, change.repository)

    def _is_as_left(self, path: str) -> bool:
        """Tell whether the path is still as the turn left it.

        A file that has no copy is known only by its status, which changes when it is undone and redone. So its status
        from before each such round trip counts too.
        """
        if path not in self._changes:
            return False
        states = [self._plan.now.entry(path)]
        for before, after in reversed(self._goal.round_trips):
            if path in after.written and any(has_same_content(state, after.entry(path)) for state in states):
                states.append(before.entry(path))
        return any(has_same_content(state, self._changes[path].new) for state in states)

    def _make_parents(self, step: Step) -> None:
        plan = self._plan
        parents = list(plan.parents(step.path))
        wanted_there = (plan.steps[each].wanted for each in parents if each in plan.steps)
        if any(wanted is not None and not wanted.is_folder for wanted in wanted_there):
            del plan.steps[step.path]  # It was put, between two turns, into a folder that becomes a file again.
            return
        for parent in parents:
            current = plan.now.entry(parent)
            if _is_folder(plan.final_entry(parent)):
                continue
            if _is_folder(current):
                del plan.steps[parent]
                continue
            if current is not None and parent not in plan.steps and not self._is_as_left(parent):
                plan.add_conflict(parent)
            plan.put(parent, self._earlier_folder(parent), step.repository)
            uncovered = plan.uncovered.get(parent)
            if uncovered is not None and uncovered.kind in (ChangeKind.DELETED, ChangeKind.CHANGED):
                del plan.uncovered[parent]

    def _earlier_folder(self, path: str) -> Entry:
        entries = (span.before.entry(path) for span in self._goal.spans)
        return next((entry for entry in entries if entry and entry.is_folder), PLAIN_FOLDER)

    def _empty_folder(self, step: Step, moved_away: set[str]) -> None:
        """Empty a folder that is to go, if it holds only caches or is in a file's way. Otherwise it stays."""
        plan = self._plan
        assert step.current is not None
        rest = {
            path: entry
            for path, entry in plan.now.walk(step.path)
            if path not in moved_away and plan.final_entry(path) is not None
        }
        if step.wanted is None and (step.current.is_opaque or any(each.coverage != "cache" for each in rest.values())):
            del plan.steps[step.path]
            if step.current.is_covered:
                plan.kept[step.path] = "directory not empty"
            elif step.path in self._changes:
                plan.add_uncovered(step.path, ChangeKind.MADE)
            return
        for path, entry in rest.items():
            is_git_file = "/.git/" in path[len(step.path) :] + "/"
            if entry.coverage != "cache" and not entry.is_folder and not is_git_file and not self._is_as_left(path):
                plan.add_conflict(path)
            plan.put(path, None, step.repository)
            plan.uncovered.pop(path, None)
            plan.kept.pop(path, None)


def _is_folder(entry: Entry | None) -> bool:
    return entry is not None and entry.is_folder


def _is_in_git_folder(change: Change[Entry], changes: dict[str, Change[Entry]]) -> bool:
    """Tell whether the change is in a git folder, which has a planner of its own.

    A git folder that replaced a `.git` file does not count. It is removed for that file, like any other folder.
    """
    if change.repository is None:
        return False
    top = changes.get(change.repository)
    return top is None or top.old is None or top.old.is_folder or os.path.basename(change.repository) != ".git"
