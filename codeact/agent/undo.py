"""Takes a conversation's turns back, as a transaction.

An `UndoAttempt` is in the log before any file changes, and the `Undo` only once every step has been checked on disk.
The plan is a function of what the attempt names, so a later run can work it out again, and finish it or roll it back.
"""

import contextlib
import dataclasses
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from codeact.agent.conversation import Conversation
from codeact.agent.timeline import Rewind, Turn
from codeact.errors import ConfigError, StorageError
from codeact.events import Undo, UndoAttempt
from codeact.store.checkpoints.recorder import Recorder, Request, explaining
from codeact.store.checkpoints.snapshot import Extent, Snapshot
from codeact.store.undo import progress
from codeact.store.undo.changes import Span, changed_paths, moves_refs
from codeact.store.undo.open_files import open_file_warnings
from codeact.store.undo.plan import Plan
from codeact.store.undo.planner import Goal, make_plan, make_rollback
from codeact.store.undo.replaced import SavedFiles, new_name
from codeact.store.undo.report import Report, listed, make_report
from codeact.store.undo.writer import Writer

NO_CHECKPOINT = "it could not be saved, or core.checkpoints is off, or the turn ran in another folder before a fork."


@dataclass(frozen=True)
class UndoRequest:
    """What the user asks for."""

    is_redo: bool = False
    force: bool = False
    with_git: bool = False
    to_turn: int | None = None
    """The earliest turn to take back, counted from 1. By default it is the last."""


@dataclass
class _Work:
    """An attempt, and what this run is to do about it."""

    attempt: UndoAttempt
    plan: Plan | None = None
    """It is None if no turn has checkpoints, so that only the conversation goes back."""
    refusal: str | None = None
    is_rollback: bool = False
    paths: set[str] = dataclasses.field(default_factory=set)
    """All that the attempt may write, in this run or in an earlier one."""
    edited_meanwhile: list[str] = dataclasses.field(default_factory=list)
    """The files that the user changed while the attempt was unfinished."""


class Undoer:
    """Undoes and redoes the turns of one conversation. Its methods block, and end soon after `stop` is set."""

    def __init__(self, conversation: Conversation, recorder: Recorder, stop: threading.Event | None = None) -> None:
        self._conversation = conversation
        self._timeline = conversation.timeline
        self._recorder = recorder
        self._store = recorder.store
        self._stop = stop or threading.Event()

    def preview(self, request: UndoRequest) -> Report:
        """Return what `run` would do, and change nothing."""
        with explaining(self._store), self._store.locked(self._stop):
            return self._report(self._prepare_and_warn(request), {})

    @contextlib.contextmanager
    def planned(self, request: UndoRequest) -> Iterator[Plan | None]:
        """Yield the plan of what `run` would do, while the store stays locked."""
        with explaining(self._store), self._store.locked(self._stop):
            yield self._prepare(request).plan

    def run(self, request: UndoRequest, agreed: Report | None = None) -> Report:
        """Do it. If the report has failures, it is unfinished. With `agreed`, it must still match that preview."""
        with explaining(self._store), self._store.locked(self._stop):
            work = self._prepare_and_warn(request)
            if work.refusal:
                raise StorageError(f"Nothing was changed: {work.refusal}")
            if agreed is not None and not agreed.has_same_effect(self._report(work, {})):
                raise StorageError(
                    "Nothing was changed: the workspace has changed since the list was shown. Try again."
                )
            attempt = work.attempt
            if work.plan is None:
                self._conversation.record(Undo(is_redo=attempt.is_redo, before="", after="", turns=attempt.turns))
                return self._report(work, {})
            if self._timeline.unfinished is None:
                self._conversation.record(attempt)
            saved = SavedFiles(self._store.workspace, [attempt.saved_as])
            writer = Writer(self._store, work.plan.now.extent, saved)
            writer.remove_drafts(work.paths)
            writer.apply(list(work.plan.steps.values()))
            after = self._take(work.plan.now.extent, also_cover=work.paths, written=work.paths)
            report = self._report(work, progress.verify(work.plan, after) | writer.failures)
            report.saved_in = saved.folders()
            if not report.failures:
                self._record_end(work, after, report)
            return report

    def _record_end(self, work: _Work, after: Snapshot, report: Report) -> None:
        attempt = work.attempt
        if work.is_rollback:
            fields = attempt.model_dump(exclude={"time"}) | {"state": "rolled_back", "after": after.id}
            self._conversation.record(UndoAttempt.model_validate(fields))
            return
        fields = attempt.model_dump(include={"is_redo", "before", "turns", "saved_as"})
        self._conversation.record(Undo(**fields, after=after.id, has_more_for_git=report.has_more_for_git))

    def _report(self, work: _Work, failures: dict[str, str]) -> Report:
        report = make_report(work.plan, failures) if work.plan else Report()
        report.refusal = work.refusal
        report.turns = work.attempt.turns
        report.is_rollback = work.is_rollback
        report.edited_meanwhile = work.edited_meanwhile
        return report

    def _prepare_and_warn(self, request: UndoRequest) -> _Work:
        work = self._prepare(request)
        if work.plan is not None:
            work.plan.warnings += open_file_warnings(work.plan)
        return work

    def _prepare(self, request: UndoRequest) -> _Work:
        if unfinished := self._timeline.unfinished:
            return self._prepare_unfinished(unfinished, request)
        attempt = UndoAttempt(
            is_redo=request.is_redo,
            turns=self._count_turns(request),
            before="",
            with_git=request.with_git,
            force=request.force,
            saved_as=new_name(),
        )
        turns = self._turns_of(attempt)
        for turn in turns:
            if turn.before is None and turn.has_acted and attempt.turns and not request.is_redo:
                which = "The last turn" if turn is turns[-1] else "One of those turns"
                raise StorageError(f"{which} has no checkpoint: {NO_CHECKPOINT}")
        if not any(turn.before for turn in turns):
            return _Work(attempt)
        now = self._take_for(attempt)
        attempt = attempt.model_copy(update={"before": now.id})
        plan = make_plan(self._goal(attempt, now), now)
        work = _Work(attempt, plan, paths=plan.paths)
        if not request.force:
            work.refusal = _refusal(plan, [] if request.is_redo else turns)
        return work

    def _prepare_unfinished(self, attempt: UndoAttempt, request: UndoRequest) -> _Work:
        if request.to_turn is not None and (attempt.is_redo or self._count_turns(request) != attempt.turns):
            raise StorageError("Nothing was changed.")
        start = Snapshot(self._store, attempt.before)
        whole = make_plan(self._goal(attempt, start), start)
        now = self._take(start.extent, also_cover=whole.paths)
        is_rollback = request.is_redo != attempt.is_redo
        if is_rollback:
            plan = make_rollback(Span(start, now), whole, SavedFiles(self._store.workspace, [attempt.saved_as]))
        else:
            plan = progress.remainder(whole, now)
        edited = progress.edited_meanwhile(whole, now)
        refusal = None
        if edited and not request.force:
            refusal = f"{_changed_again(edited)} Add --force to go on; your version is then kept as a saved file."
        return _Work(attempt, plan, refusal, is_rollback, whole.paths, edited)

    def _count_turns(self, request: UndoRequest) -> int:
        """Return how many turns the request concerns. With 0, `--git` completes the undos so far."""
        turns = self._timeline.turns
        rewinds = self._timeline.rewinds
        if request.is_redo:
            if not rewinds:
                raise StorageError("There is nothing to redo.")
            return len(rewinds[-1].turns)
        if request.with_git and request.to_turn is None and self._timeline.left_for_git():
            return 0
        if not turns:
            raise StorageError(
                "There is nothing to undo. To undo an earlier conversation, name one from `codeact history`."
            )
        if request.to_turn is None:
            return self._count_last_turns()
        if not 1 <= request.to_turn <= len(turns):
            raise ConfigError(f"There is no turn {request.to_turn}: they go from 1 to {len(turns)}. --list shows them.")
        return len(turns) - request.to_turn + 1

    def _count_last_turns(self) -> int:
        """A call that only made a commit or moved a branch has changed no file, but undo must not reach past it."""
        turns = self._timeline.last_turns()
        for count, turn in enumerate(reversed(turns[1:]), 1):
            if turn.before and turn.after and moves_refs(self._spans([(turn.before, turn.after)])):
                return count
        return len(turns)

    def _turns_of(self, attempt: UndoAttempt) -> list[Turn]:
        if attempt.is_redo:
            return self._timeline.rewinds[-1].turns
        if attempt.turns == 0:
            return _turns_in(self._timeline.left_for_git())
        return self._timeline.turns[-attempt.turns :]

    def _goal(self, attempt: UndoAttempt, now: Snapshot | None) -> Goal:
        """Without `now`, a last turn whose end was not saved counts as having changed nothing."""
        if attempt.is_redo:
            rewind = self._timeline.rewinds[-1]
            return Goal(
                self._spans((undo.before, undo.after) for undo in rewind.undos if undo.before),
                with_git=True,
                force=attempt.force,
                round_trips=self._spans(self._timeline.round_trips[rewind.first_round_trip :]),
                saved=SavedFiles(self._store.workspace, [undo.saved_as for undo in rewind.undos if undo.saved_as]),
            )
        turns = self._turns_of(attempt)
        rewinds = self._timeline.left_for_git() if attempt.with_git else []
        later_spans = spans_of_turns(_turns_in(rewinds), self._recorder, now) if attempt.turns else []
        later_spans += self._spans((rewind.undos[0].before, rewind.undos[0].after) for rewind in rewinds)
        return Goal(
            spans_of_turns(turns, self._recorder, now),
            with_git=attempt.with_git,
            force=attempt.force,
            round_trips=self._spans(self._timeline.round_trips[turns[0].first_round_trip :]),
            is_only_git=attempt.turns == 0,
            later_git_spans=later_spans,
        )

    def _spans(self, snapshots: Iterable[tuple[str, str]]) -> list[Span]:
        return [Span(Snapshot(self._store, before), Snapshot(self._store, after)) for before, after in snapshots]

    def _take_for(self, attempt: UndoAttempt) -> Snapshot:
        """Take a snapshot that covers all which the attempt concerns, even what the user has ignored since."""
        spans = self._goal(attempt, None).spans
        extent = spans[-1].after.extent
        for span in spans:
            extent = extent.including(span.before.extent)
        changes = changed_paths(spans).items()
        covered = [path for path, each in changes if any(entry and entry.is_covered for entry in (each.old, each.new))]
        return self._take(extent, also_cover=covered)

    def _take(self, extent: Extent, also_cover: Iterable[str], written: Iterable[str] | None = None) -> Snapshot:
        paths = None if written is None else tuple(sorted(written))
        return self._recorder.take(Request(extent, also_cover=set(also_cover), written=paths))


def spans_of_turns(turns: list[Turn], recorder: Recorder, now: Snapshot | None) -> list[Span]:
    """Return a span for each turn that has a checkpoint. One with no saved end reaches to the next, or to `now`."""
    saved = [(Snapshot(recorder.store, turn.before), turn.after) for turn in turns if turn.before]
    spans = []
    for place, (before, after) in enumerate(saved, 1):
        following = saved[place][0] if place < len(saved) else now or before
        spans.append(Span(before, Snapshot(recorder.store, after) if after else following))
    return spans


def advice_on(unfinished: UndoAttempt) -> str:
    if unfinished.is_redo:
        return "A redo is unfinished. Run it again to finish it, or undo to roll it back."
    return "An undo is unfinished. Run it again to finish it, or redo to roll it back."


def _turns_in(rewinds: list[Rewind]) -> list[Turn]:
    """Return their turns, the oldest first. A later rewind took back earlier turns."""
    return [turn for rewind in reversed(rewinds) for turn in rewind.turns]


def _refusal(plan: Plan, turns: list[Turn]) -> str | None:
    workspace = plan.now.extent.workspace
    if plan.steps and plan.now.entry(workspace) is None:
        return f"the workspace {workspace} is gone. If you moved it, move it back. Add --force to go on without it."
    if plan.git_locks:
        return (
            f"git seems to be running, since it holds {listed(plan.git_locks)}. Let it end. "
            "If none is running, delete that or add --force."
        )
    if plan.steps and any(
        each.has_running_command or (each.spans_calls and not each.changed_nothing) for each in turns
    ):
        advice = "If it still runs, stop it first. " if turns[-1].has_running_command else ""
        return (
            "a command ran on between calls, so its changes cannot be told from any that were made by other means. "
            f"{advice}A dry run lists them. Add --force to go on; that can be taken back too."
        )
    if plan.steps and any(turn.before and not turn.after for turn in turns):
        return (
            "the turn's end was not saved, so its changes cannot be told from yours. `codeact diff` shows all. "
            "Add --force to go on; that can be taken back too."
        )
    if plan.conflicts:
        return f"{_changed_again(plan.conflicts)} Add --force to go on; that can be taken back too."
    if missing := progress.without_content(plan):
        return f"the checkpoint of {listed(missing)} is missing or damaged. Add --force to restore the rest."
    return None


def _changed_again(names: list[str]) -> str:
    return f"{listed(names)} changed again since."
