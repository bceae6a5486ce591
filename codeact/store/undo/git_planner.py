"""Plans what happens to one git folder: to the whole of it, or else to its objects, refs, index and other files."""

import dataclasses
import operator
import re
from collections.abc import Sequence

from codeact.store.checkpoints.entries import Entry, has_same_content, is_same
from codeact.store.checkpoints.snapshot import Snapshot
from codeact.store.undo import git_remarks
from codeact.store.undo.changes import Change, Span, changed_paths, combine
from codeact.store.undo.git_object_files import restore_lost_objects
from codeact.store.undo.git_refs import RefPlanner, describe_head
from codeact.store.undo.git_state import INDEX, STASH, GitState, changed_values, label_of, resolve
from codeact.store.undo.plan import Plan
from codeact.store.undo.uncovered import ChangeKind

SETTINGS = re.compile(r"config(\.worktree)?|description|(hooks|info)/(?!refs$).+|objects/info/alternates")
# These describe a merge, a rebase or a bisection that is under way, and are right only together with the index.
_OPERATION = re.compile(
    r"(MERGE|BISECT|SQUASH)_\w+|(CHERRY_PICK|REVERT|REBASE)_HEAD|AUTO_MERGE|(rebase-\w+|sequencer)(/.+)?|index\.lock"
)
_SHARED = re.compile(r"config|packed-refs|shallow|(hooks|info|objects|refs|logs/refs|reftable|lfs)(/.+)?")
_NEEDED_FOLDERS = {"objects", "objects/info", "objects/pack", "refs", "refs/heads", "refs/tags", "hooks"}
_PLANNED_ELSEWHERE = re.compile(r"HEAD|index|packed-refs|(refs|logs|objects|reftable)/.+|.*\.(lock|pid)")


def plan_repository(
    plan: Plan, folder: str, changes: dict[str, Change[Entry]], spans: Sequence[Span], *, with_git: bool, force: bool
) -> None:
    """Add the steps for the git folder. `changes` holds what the spans changed in it."""
    touching = [span for span in spans if span.before.entry(folder) != span.after.entry(folder)]
    _RepositoryPlanner(plan, folder, changes, touching, with_git, force).run()


class _RepositoryPlanner:
    """This planner adds the steps for one git folder, from the spans that changed something in it."""

    def __init__(
        self, plan: Plan, folder: str, changes: dict[str, Change[Entry]], spans: list[Span], with_git: bool, force: bool
    ) -> None:
        extent = plan.now.extent
        self._plan = plan
        self._folder = folder
        self._changes = {path.removeprefix(f"{folder}/"): each for path, each in changes.items() if path != folder}
        self._spans = spans
        self._with_git = with_git
        self._force = force
        self._shown = extent.shown(folder)
        self._label = label_of(extent, folder)
        self._before = GitState(spans[0].before, folder)
        self._after = GitState(spans[-1].after, folder)
        self._now = GitState(plan.now, folder)
        self._own = self._now.own

    def run(self) -> None:
        earlier = self._before.snapshot.entry(self._folder)
        if earlier is None:
            self._take_back_creation()
        elif not earlier.is_folder:
            return  # It replaced a file, which comes back like any other.
        elif not _is_repository(self._plan.now, self._folder):
            self._take_back_removal()
        else:
            self._take_back_changes()
        if any(step.repository == self._folder for step in self._plan.steps.values()):
            self._plan.git_locks += git_remarks.new_locks(self._after, self._now)

    def _take_back_creation(self) -> None:
        if self._plan.now.entry(self._folder) is None:
            return
        if not self._with_git:
            self._plan.has_more_for_git = True
            self._plan.kept[self._folder] = "it is a new repository"
            return
        if self._now.values != self._after.values:
            self._plan.add_conflict(self._folder)
        self._plan.remove_all(self._folder, self._folder)
        self._plan.git_restored.append(f"The repository {self._shown} is removed.")

    def _take_back_removal(self) -> None:
        if _is_repository(self._after.snapshot, self._folder):
            self._plan.git_kept.append(f"The repository {self._shown} was removed after the turn, and is not restored.")
            return
        if not has_same_content(self._plan.now.entry(self._folder), self._after.snapshot.entry(self._folder)):
            self._plan.add_conflict(self._folder)
        with_repository = [index for index, span in enumerate(self._spans) if _is_repository(span.before, self._folder)]
        source_index = with_repository[0] if self._with_git else with_repository[-1]
        source = self._spans[source_index].before
        self._restore_whole(source, self._folder)
        self._plan.git_restored.append(
            f"The repository {self._shown} is back, with its commits, refs, stash and index."
        )
        if source_index > 0:
            self._take_back_earlier_turns(self._spans[:source_index], source)

    def _take_back_earlier_turns(self, spans: list[Span], restored: Snapshot) -> None:
        """Plan the undo of these turns on the restored repository, and merge that plan into the main one."""
        plan = self._plan
        inner = Plan(restored)
        changes = {path: each for path, each in changed_paths(spans).items() if each.repository == self._folder}
        _RepositoryPlanner(inner, self._folder, changes, spans, self._with_git, self._force).run()
        for path, step in inner.steps.items():
            if step.current and step.current.coverage == "pooled":
                continue  # The same file of the pool is restored already.
            plan.steps.pop(path, None)
            if step.wanted is not None:
                plan.steps[path] = dataclasses.replace(step, current=plan.now.entry(path))
        plan.conflicts += inner.conflicts
        plan.uncovered |= inner.uncovered
        plan.kept |= inner.kept
        plan.git_restored += inner.git_restored
        plan.git_kept += inner.git_kept
        if inner.has_more_for_git:
            plan.has_more_for_git = True

    def _restore_whole(self, source: Snapshot, top: str) -> None:
        for path, entry in [(top, source.entry(top)), *source.walk(top)]:
            if entry is not None and not entry.is_covered:
                self._plan.add_uncovered(path, ChangeKind.DELETED)
            elif not is_same(entry, self._plan.now.entry(path)):
                self._plan.put(path, entry, self._folder)

    def _take_back_changes(self) -> None:
        values = combine(changed_values(self._spans, self._folder), operator.eq)
        if restore_lost_objects(self._plan, self._folder, [span.before for span in self._spans]):
            self._plan.git_restored.append(f"{self._label}The objects that were deleted or damaged are back.")
        refs = RefPlanner(self._plan, self._now, self._with_git)
        refs.take_back(values, self._before)
        refs.logs |= self._repaired_reflogs(refs.refs)
        refs.add_steps(time=self._latest_time())
        has_same_commit = resolve(refs.refs, "HEAD") == resolve(self._before.refs, "HEAD")
        is_reftable_back = self._take_back_reftable()
        is_back = has_same_commit and is_reftable_back
        self._note_what_stays(refs.refs, is_back)
        if INDEX in values and self._now.values.get(INDEX) != values[INDEX].old:
            self._take_back_index(values[INDEX], is_back)
        for name, change in self._changes.items():
            if not is_same(change.old, self._plan.now.entry(f"{self._folder}/{name}")):
                self._take_back_file(name, change, is_back)

    def _note_what_stays(self, refs: dict[str, str], is_head_back: bool) -> None:
        before = describe_head(self._before.refs)
        final = describe_head(refs)
        if before != final and before != describe_head(self._after.refs):
            was_switched_by_user = git_remarks.was_switched(self._after, self._now)
            reason = ": it was switched after the turn" if was_switched_by_user else ""
            self._plan.git_kept.insert(0, f"{self._label}HEAD moved from {before} to {final}, and stays there{reason}.")
        logs = [name for name in self._changes if name.startswith("logs/refs/remotes/")]
        sentences = list(git_remarks.pushes(logs, self._before, self._after))
        if not is_head_back:
            sentences += git_remarks.staying_operations(self._before, self._now)
        self._plan.git_kept += [f"{self._label}{sentence}" for sentence in sentences]

    def _take_back_index(self, change: Change[str], is_head_back: bool) -> None:
        path = f"{self._folder}/{self._own}index"
        if not is_head_back and INDEX in self._now.values:
            self._plan.git_kept.append(f"{self._label}The index stays as it is, to match HEAD.")
            return
        if change.was_edited_between or self._now.values.get(INDEX) != change.new:
            self._plan.conflicts.append(f"{self._label}git's index")
        self._plan.put(path, self._before.snapshot.entry(path), self._folder)
        self._plan.git_restored.append(f"{self._label}The index is as it was.")

    def _take_back_reftable(self) -> bool:
        """Restore refs in the reftable format, either all or none. Tell whether they will be as before."""
        tables = "reftable/tables.list"
        if tables not in self._changes or self._now.text(tables) == self._before.text(tables):
            return True
        if self._now.has(tables) and not self._with_git:
            self._plan.has_more_for_git = True
            self._plan.git_kept.append(f"{self._label}Refs changed. In the reftable format, only --git restores them.")
            return False
        if self._now.text(tables) != self._after.text(tables):
            self._plan.conflicts.append(f"{self._label}git's refs")
        for prefix in {"", self._own}:
            self._restore_whole(self._before.snapshot, f"{self._folder}/{prefix}reftable")
        self._plan.git_restored.append(f"{self._label}All refs are as they were.")
        return True

    def _repaired_reflogs(self, refs: dict[str, str]) -> dict[str, str]:
        """Return each reflog that lost lines, with those put back before the lines that it has gained."""
        logs = {}
        for name, change in self._changes.items():
            is_wanted = name == f"{self._own}logs/HEAD" or (name.startswith("logs/refs/") and name[5:] in refs)
            if is_wanted and name != f"logs/{STASH}" and change.old is not None:
                earlier = self._before.text(name)
                if not self._after.text(name).startswith(earlier):
                    lines = f"{earlier}{self._now.text(name)}".split("\n")
                    logs[name] = "".join(f"{line}\n" for line in dict.fromkeys(lines) if line)
        return logs

    def _take_back_file(self, name: str, change: Change[Entry], is_head_back: bool) -> None:
        path = f"{self._folder}/{name}"
        current = self._plan.now.entry(path)
        own_name = self._own_name(name)
        if change.old is not None and not change.old.is_covered:
            self._plan.add_uncovered(path, ChangeKind.CHANGED if change.new else ChangeKind.DELETED)
        elif own_name is None:
            self._take_back_other_worktrees_file(name, change)
        elif SETTINGS.fullmatch(own_name) or (own_name == "shallow" and (self._with_git or current is None)):
            if self._force or (has_same_content(current, change.new) and not change.was_edited_between):
                self._plan.put(path, change.old, self._folder)
                self._plan.git_restored.append(f"{self._plan.now.extent.shown(path)} is as it was.")
            else:
                self._plan.kept[path] = "it changed again since"
        elif own_name == "shallow":
            self._plan.has_more_for_git = True
            self._plan.kept[path] = "the commits that stay may need it"
        elif _OPERATION.fullmatch(own_name):
            if is_head_back and (self._force or has_same_content(current, change.new)):
                self._plan.put(path, change.old, self._folder)
        elif current is None and change.old is not None and change.new is None:
            is_needed = name in _NEEDED_FOLDERS if change.old.is_folder else not _PLANNED_ELSEWHERE.fullmatch(own_name)
            if is_needed:
                self._plan.put(path, change.old, self._folder)

    def _own_name(self, name: str) -> str | None:
        """Return the name that the file would have in an ordinary clone, or None if it is another worktree's."""
        if name.startswith(self._own) and not name.removeprefix(self._own).startswith("worktrees/"):
            return name.removeprefix(self._own)
        return name if _SHARED.fullmatch(name) else None

    def _take_back_other_worktrees_file(self, name: str, change: Change[Entry]) -> None:
        """Restore a file of another worktree, but only if that worktree was removed altogether.

        The user may have worked there meanwhile.
        """
        prefix = "/".join(name.split("/")[:2]) + "/" if name.startswith("worktrees/") else ""
        if change.old is not None and not self._now.has(f"{prefix}HEAD") and not self._after.has(f"{prefix}HEAD"):
            self._plan.put(f"{self._folder}/{name}", change.old, self._folder)
            if name == f"{prefix}HEAD":
                self._plan.git_restored.append(f"{self._label}git's record of another worktree is back.")
        elif name == f"{prefix}HEAD" and change.old is None:
            advice = "If its folder is gone, run `git worktree prune`."
            self._plan.git_kept.append(f"{self._label}git's record of a new worktree stays. {advice}")

    def _latest_time(self) -> int:
        """Return a time for new reflog lines. It comes from the snapshot, so that a retry plans the same bytes."""
        return max((entry.ctime for _, entry in self._plan.now.walk(self._folder)), default=0) // 10**9


def _is_repository(snapshot: Snapshot, folder: str) -> bool:
    entry = snapshot.entry(folder)
    return entry is not None and entry.is_folder
