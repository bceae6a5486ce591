"""Makes a new conversation from the history of another, and on request a copy of its workspace."""

import threading
from dataclasses import dataclass
from pathlib import Path

from codeact.agent.conversation import Conversation
from codeact.agent.timeline import turn_starts
from codeact.agent.undo import Undoer, UndoRequest, advice_on
from codeact.config.options import StrPath
from codeact.errors import ConfigError, StorageError
from codeact.events import Feedback, Fork, Notice
from codeact.prompts import render
from codeact.store.checkpoints.recorder import Recorder
from codeact.store.checkpoints.store import Store
from codeact.store.copies.forks import ForkCopy
from codeact.store.log import Log
from codeact.store.undo.report import listed, make_report

_FILES_STAY = "The fork shares the workspace, whose files stay as they are now. With a new folder, they go back too."


@dataclass(frozen=True)
class ForkRequest:
    """Where a fork begins, and where it works."""

    turn: int | None = None
    """The last turn that it takes over, counted from 1. By default it takes all."""
    folder: StrPath | None = None
    """A new folder to copy the workspace to. By default it shares the workspace."""


@dataclass
class Forked:
    """A conversation that has just been forked, with what the user should know of that."""

    conversation: Conversation
    workspace: Path
    notices: list[Notice]


def fork(source: Log, workspace: Path, request: ForkRequest, log_folder: Path | None, stop: threading.Event) -> Forked:
    """Fork a conversation as it is stored, even while another process has it. This blocks."""
    starts = turn_starts(source.read()) if source.path.exists() else []
    turns = len(starts) if request.turn is None else request.turn
    if request.turn is not None and not (type(turns) is int and 1 <= turns <= len(starts)):
        numbers = f"they go from 1 to {len(starts)}. `undo --list` shows them" if starts else "it has none yet"
        raise ConfigError(f"The conversation has no turn {request.turn!r}: {numbers}.")
    is_earlier = turns < len(starts)
    notices = [Notice(level="info", text=_FILES_STAY)] if is_earlier and request.folder is None else []
    if request.folder is not None:
        copy = ForkCopy(workspace, request.folder)
        notices += _fill(copy, source, workspace, turns + 1 if is_earlier else None, stop)
        workspace = copy.folder
    log = Log(workspace=workspace, parent=log_folder)
    if not source.path.exists():
        return Forked(Conversation(log), workspace, notices)
    is_elsewhere = str(workspace) != source.header().workspace
    event = Fork(source=source.id, turns=turns, is_in_other_folder=is_elsewhere)
    conversation = continued(source, log, event, starts[turns] if is_earlier else None)
    if is_earlier and request.folder is None:
        conversation.record(Feedback(reason="fork", text=render("fork")))
    return Forked(conversation, workspace, notices)


def continued(source: Log, log: Log, event: Fork, count: int | None = None) -> Conversation:
    """Return a conversation in the new log, which begins with this many of the source's events, or with all."""
    try:
        log.copy_from(source, count)
        log.append(event)
        return Conversation.read_only(log)
    except BaseException:
        log.close()
        raise


def _fill(
    copy: ForkCopy, source: Log, workspace: Path, first_undone: int | None, stop: threading.Event
) -> list[Notice]:
    """Copy the files, and take this turn and the later ones back in the copy. After a failure there is no copy."""
    warnings = []
    try:
        if unreadable := copy.copy([source.folder.parent.resolve()], stop):
            warnings.append(f"The fork's folder lacks what could not be read: {listed(unreadable)}.")
        if first_undone is not None and (later := _take_back(copy, source, workspace, first_undone, stop)):
            warnings.append(f"In the fork's folder, these later changes could not be taken back: {listed(later)}.")
        if names := copy.detach_repositories():
            warnings.append(f"In the fork, git is off in {listed(names)}, where it would change another repository.")
    except BaseException as error:
        copy.discard()
        if isinstance(error, OSError):
            advice = "Free some space, or check the permissions."
            raise StorageError(
                f"The workspace could not be copied to {copy.folder}: {error.strerror}. {advice}"
            ) from None
        raise
    return [Notice(text=warning) for warning in warnings]


def _take_back(copy: ForkCopy, source: Log, workspace: Path, first_undone: int, stop: threading.Event) -> list[str]:
    conversation = Conversation.read_only(source)
    if unfinished := conversation.timeline.unfinished:
        raise StorageError(advice_on(unfinished))
    undoer = Undoer(conversation, Recorder(Store(workspace)), stop)
    with undoer.planned(UndoRequest(force=True, with_git=True, to_turn=first_undone)) as plan:
        return [] if plan is None else [*copy.take_back(plan), *make_report(plan, {}).left]
