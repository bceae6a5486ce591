"""The contract of `apply_patch`, for the tool and the shell command alike."""

from __future__ import annotations

import asyncio

from codeact_worker.editor.changes import change_of, deletion_of
from codeact_worker.editor.history import History
from codeact_worker.editor.syntax import problem_notes
from codeact_worker.patch.plan import Plan
from codeact_worker.patch.transaction import PartlyApplied, commit
from codeact_worker.protocol.encoding import printable
from codeact_worker.protocol.patch_format import parse
from codeact_worker.protocol.result import MAX_CHANGE_CHARS, FileChange, Refusal, Result
from codeact_worker.session import Session

_MAX_NOTES = 40


class Patcher:
    """Applies patches, and records them in the editor's history."""

    def __init__(self, session: Session, history: History) -> None:
        self._session = session
        self._history = history

    async def execute(self, patch: str, directory: str | None = None) -> Result:
        """Apply a patch. Relative paths start from `directory`, or else from the shell's directory."""
        try:
            return await asyncio.to_thread(self._apply, patch, directory or self._session.location.directory)
        except Refusal as refusal:
            raise Refusal(printable(f"Nothing changed: {refusal}")) from None
        except PartlyApplied as error:
            raise Refusal(printable(str(error))) from None

    def _apply(self, patch: str, directory: str) -> Result:
        sections = parse(patch)
        with self._history.lock:
            plan = Plan(directory, sections)
            if not plan.steps:
                raise Refusal("the patch leaves every file as it is. Mark the lines to change with - and +.")
            notes = commit(plan.steps)
            self._record(plan)
        for path, file in plan.after.items():
            if file.data is not None:
                problems = problem_notes(path, file.original, file.data, self._session.config.lints)
                notes += [f"{file.name}: {problem}" for problem in problems]
        notes += dict.fromkeys(plan.notes)
        if len(notes) > _MAX_NOTES:
            notes[_MAX_NOTES:] = [f"{len(notes) - _MAX_NOTES} more notes are left out. Check the changes with a diff"]
        output = "\n".join(["Success. Updated the following files:", *dict.fromkeys(plan.summary), ""])
        return Result(
            output=printable(output)[: self._session.max_chars + 1],
            notes=list(map(printable, notes)),
            changes=_changes(plan),
        )

    def _record(self, plan: Plan) -> None:
        """Give each path one entry in the history, unless a file's content is not known."""
        for path, after in plan.after.items():
            before = plan.before[path]
            is_known = all(file.data is not None or not file.exists for file in (before, after))
            if is_known and before.data != after.data:
                self._history.record(path, before.data, after.data, None if before.mode == after.mode else before.mode)


def _changes(plan: Plan) -> list[FileChange]:
    """Return the change to each file, or nothing unless all of them can be shown."""
    changes = []
    moved = {file.moved_from for file in plan.after.values()}
    for path, file in plan.after.items():
        before = plan.before[path]
        if file.exists:
            change = (
                None
                if file.data is None
                else change_of(file.name, file.original, file.data, None, plan.rewrites_a_file)
            )
            if change is None:
                return []
            if file.moved_from is not None:
                change["old_name"] = printable(file.moved_from)
            changes.append(change)
        elif before.exists and before.name not in moved:
            changes.append(deletion_of(before.name))
    return changes if sum(len(each["old"]) + len(each["new"]) for each in changes) <= MAX_CHANGE_CHARS else []
