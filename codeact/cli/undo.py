"""`codeact diff` and `codeact undo`."""

import contextlib
from pathlib import Path

from codeact.agent import undo_text
from codeact.agent.conversation import Conversation
from codeact.agent.turn_diff import diff_of_turns
from codeact.agent.undo import Undoer, UndoRequest, advice_on
from codeact.cli.diff_display import no_changes, print_diff
from codeact.config.options import Options
from codeact.console import make_console, say_error, say_warning, write_line
from codeact.errors import ConfigError, StorageError
from codeact.store import catalog
from codeact.store.checkpoints.recorder import Recorder
from codeact.store.checkpoints.store import Store
from codeact.store.copies.attempts import finish_landings
from codeact.store.log import Log

_INTERRUPTED = 130


def show_diff(name: str | None, all_turns: bool) -> None:
    log = _find(name)
    recorder = _recorder_for(log)
    workspace = recorder.store.workspace
    settings = Options(named={"workspace": workspace if workspace.is_dir() else None}).configure().settings
    lines = diff_of_turns(Conversation.read_only(log).timeline, recorder, settings, all_turns=all_turns)
    print_diff(make_console(stderr=False), lines or [no_changes(all_turns)])


def list_turns(name: str | None) -> None:
    log = _find(name)
    write_line(undo_text.turns(Conversation.read_only(log).timeline, Path(log.header().workspace)))


def preview_undo(name: str | None, request: UndoRequest) -> None:
    log = _find(name)
    conversation = Conversation.read_only(log)
    try:
        report = Undoer(conversation, _recorder_for(log)).preview(request)
    except StorageError as error:
        raise StorageError(undo_text.with_advice(str(error), conversation.timeline.unfinished)) from None
    write_line(undo_text.preview(report, request))


def undo_turn(name: str | None, request: UndoRequest) -> int:
    """Return the exit status."""
    log = _find(name)
    with contextlib.closing(Conversation.resumed(log)) as conversation:
        try:
            for warning in finish_landings(Path(log.header().workspace)):
                say_warning(warning)
            report = Undoer(conversation, _recorder_for(log)).run(request)
        except (StorageError, KeyboardInterrupt) as error:
            is_interrupted = isinstance(error, KeyboardInterrupt)
            unfinished = conversation.timeline.unfinished
            say_error(undo_text.with_advice("It was interrupted." if is_interrupted else str(error), unfinished))
            return _INTERRUPTED if is_interrupted else 1
        write_line(undo_text.outcome(report, request))
        if unfinished := conversation.timeline.unfinished:
            say_error(advice_on(unfinished))
            return 1
        return 0


def _find(name: str | None) -> Log:
    if name is not None:
        return catalog.find(name, Path.cwd())
    if log := catalog.last_around(Path.cwd()):
        return log
    raise ConfigError(f"No conversation has worked in {Path.cwd()}. Name one from `codeact history`.")


def _recorder_for(log: Log) -> Recorder:
    return Recorder(Store(Path(log.header().workspace)))
