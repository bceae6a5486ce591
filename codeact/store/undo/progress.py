"""Compares a plan with the disk: whether it can be carried out, what is left of it, and whether it has been."""

import dataclasses
import os

from codeact.store.checkpoints.entries import has_same_size_and_time, is_same
from codeact.store.checkpoints.snapshot import Snapshot
from codeact.store.checkpoints.store import MissingContent
from codeact.store.undo.plan import Plan, Step, is_equivalent


def without_content(plan: Plan) -> list[str]:
    """Return the names of the files that the plan would restore, but of which the store has no intact copy."""
    store = plan.now.store
    missing = []
    for step in plan.steps.values():
        wanted = step.wanted
        if wanted is None or wanted.is_folder or step.data is not None or step.moved_from or step.saved_file:
            continue
        try:
            if wanted.coverage == "pooled":
                store.pooled_file(wanted.content)
            else:
                store.read(wanted.content)
        except MissingContent:
            missing.append(plan.now.extent.shown(step.path))
            store.distrust_newest_generation()
    return missing


def remainder(whole: Plan, now: Snapshot) -> Plan:
    """Return the part of an interrupted plan that is still to do. Its report still tells of the whole."""
    rest = dataclasses.replace(whole, now=now, steps={}, conflicts=[], kept=dict(whole.kept))
    moved_away = {step.moved_from for step in whole.steps.values()}
    for path, step in sorted(whole.steps.items(), reverse=True):
        is_folder = step.wanted is not None and step.wanted.is_folder  # It may have to be made writable again.
        staying = {os.path.join(path, name) for name in now.listing(path)} - rest.steps.keys() - moved_away
        if step.is_done(now) and not is_folder:
            rest.done.append(step)
        elif step.wanted is None and staying:
            rest.kept[path] = "directory not empty"
        else:
            rest.steps[path] = dataclasses.replace(step, current=now.entry(path))
    return rest


def edited_meanwhile(whole: Plan, now: Snapshot) -> list[str]:
    """Return the names of the files of an interrupted plan that are in no state which the plan could have left."""
    return [now.extent.shown(path) for path, step in sorted(whole.steps.items()) if not _could_have_left(step, now)]


def verify(plan: Plan, after: Snapshot) -> dict[str, str]:
    """Return each path that is not as the plan wanted, with the cause. Note any owner that could not be restored."""
    failures = {}
    for path, step in plan.steps.items():
        if not step.is_done(after):
            failures[path] = "it does not match its checkpoint, so something else may be writing to it"
        elif step.repository or step.moved_from or step.saved_file:
            continue
        elif not is_same(after.entry(path), step.wanted):
            plan.kept[path] = "its content is back, but its owner or extended attributes could not be set"
    return failures


def _could_have_left(step: Step, now: Snapshot) -> bool:
    found = now.entry(step.path)
    if found is None or found.is_folder or step.is_in_place or step.is_done(now):
        return True
    if step.current is not None and step.current.coverage != "copied":
        return has_same_size_and_time(found, step.current)
    return is_equivalent(now.store, step, found, step.current)
