"""What an undo did or would do, by the names that the user knows."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from codeact.store.undo.plan import Plan, Step
from codeact.store.undo.uncovered import ChangeKind, UncoveredChange

_MAX_NAMED_IN_A_FOLDER = 20
_MAX_NAMED_IN_A_SENTENCE = 20


@dataclass
class Report:
    """A report gives the outcome of an undo or a redo, or a preview of one."""

    restored: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    moved_back: list[str] = field(default_factory=list)
    git_restored: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """The changes that it does not take back, each with the reason."""
    git_kept: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    """The paths that it could not restore, each with the cause. While there are any, it is unfinished."""
    overridden: list[str] = field(default_factory=list)
    """What it replaces although that has changed since the turn."""
    edited_meanwhile: list[str] = field(default_factory=list)
    """What it replaces although that changed while the undo was unfinished. No redo brings those versions back."""
    warnings: list[str] = field(default_factory=list)
    refusal: str | None = None
    """Why it would not go ahead without `--force`. Only a preview has this."""
    saved_in: list[Path] = field(default_factory=list)
    turns: int = 1
    """How many turns it takes back. With 0, it only takes back what earlier undos left of git."""
    has_more_for_git: bool = False
    may_hold_only_copies: bool = False
    """Whether it removes files although the turn deleted others that have no checkpoint."""
    is_rollback: bool = False
    """Whether it only puts back what an unfinished undo or redo has changed."""

    @property
    def changes_something(self) -> bool:
        return bool(self.restored or self.deleted or self.moved_back or self.git_restored)

    def has_same_effect(self, other: "Report") -> bool:
        """Tell whether both change the same things. What they leave may differ, as a server's log would make it."""
        fields = ("restored", "deleted", "moved_back", "git_restored")
        return all(getattr(self, name) == getattr(other, name) for name in fields)


def make_report(plan: Plan, failures: dict[str, str]) -> Report:
    shown = plan.now.extent.shown
    steps = sorted([*plan.done, *plan.steps.values()], key=lambda step: step.path)
    done = [step for step in steps if step.path not in failures]
    files = [step for step in done if not step.repository]
    gone = {step.path for step in files if step.wanted is None}
    report = Report(
        restored=[_name(plan, step) for step in files if step.wanted and not step.moved_from],
        deleted=[_name(plan, step) for step in files if step.path in gone and not _is_cache(step)],
        moved_back=[f"{shown(step.moved_from)} to {shown(step.path)}" for step in files if step.moved_from],
        left=[f"{shown(path)} ({reason})" for path, reason in sorted(plan.kept.items())],
        git_kept=plan.git_kept,
        failures=[f"{shown(path)} ({cause})" for path, cause in sorted(failures.items())],
        overridden=plan.conflicts,
        warnings=plan.warnings,
        has_more_for_git=plan.has_more_for_git,
    )
    report.left += [f"{name} (not covered) {what}" for name, what in group_uncovered(plan.uncovered, plan)]
    if not any(plan.steps[path].repository for path in failures if path in plan.steps):
        report.git_restored = plan.git_restored
    removes_files = any(step.current and not step.current.is_folder and step.path in gone for step in files)
    has_deletions = any(change.kind is ChangeKind.DELETED for change in plan.uncovered.values())
    report.may_hold_only_copies = removes_files and has_deletions
    return report


def listed(names: list[str]) -> str:
    """Return the names as part of a sentence, such as `a, b and c`."""
    names = list(dict.fromkeys(names))
    if len(names) > _MAX_NAMED_IN_A_SENTENCE:
        names[_MAX_NAMED_IN_A_SENTENCE:] = [f"{len(names) - _MAX_NAMED_IN_A_SENTENCE:,} more"]
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def group_uncovered(changes: dict[str, UncoveredChange], plan: Plan) -> list[tuple[str, str]]:
    """Return each name with what happened to it. Many changes in one folder that is not covered are only counted."""
    by_folder: dict[str, list[str]] = {}
    for path in sorted(changes):
        by_folder.setdefault(_outermost_uncovered(path, changes, plan), []).append(path)
    lines = []
    for folder, paths in by_folder.items():
        if len(paths) <= _MAX_NAMED_IN_A_FOLDER:
            lines += [(plan.now.extent.shown(path), changes[path].describe()) for path in paths]
        else:
            counts = _describe_counts(changes[path].kind for path in paths)
            lines.append((f"{plan.now.extent.shown(folder)}/", f"has many changes: {counts}"))
    return lines


def _outermost_uncovered(path: str, changes: dict[str, UncoveredChange], plan: Plan) -> str:
    outermost = path
    for parent in plan.parents(path):
        entry = plan.now.entry(parent)
        if parent in changes or (entry is not None and not entry.is_covered):
            outermost = parent
    return outermost


def _describe_counts(kinds: Iterable[ChangeKind]) -> str:
    """Return a text such as `30 paths were made, 1 path was deleted`."""
    return ", ".join(
        f"1 path {kind.singular}" if count == 1 else f"{count:,} paths {kind.plural}"
        for kind, count in Counter(kinds).items()
    )


def _name(plan: Plan, step: Step) -> str:
    entry = step.wanted or step.current
    name = plan.now.extent.shown(step.path)
    return os.path.join(name, "") if entry and entry.is_folder else name


def _is_cache(step: Step) -> bool:
    """Tell whether the step is on a cache. A report lists the folder that held a cache, and not its files."""
    return step.current is not None and step.current.coverage == "cache"
