"""`/diff`, `/undo` and `/redo`."""

import asyncio
import dataclasses
import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from codeact.agent.turn_diff import diff_of_turns
from codeact.agent.undo import Undoer, UndoRequest, advice_on
from codeact.cli import undo_text
from codeact.cli.display import print_diff
from codeact.errors import ConfigError, StorageError
from codeact.portal import in_thread
from codeact.store.undo.report import Report

if TYPE_CHECKING:
    from codeact.cli.chat.session import Session

T = TypeVar("T")

_MAX_PREVIEWED = 40
_OPTION = re.compile(r"--to[ =]+(\d{1,9})(?!\S)|\S+")


async def show_diff(session: "Session", argument: str) -> None:
    all_turns = "--all" in _options("/diff", argument, ["--all"])
    loop = session.loop
    timeline = loop.conversation.timeline
    settings = loop.toolbox.scope.settings
    lines = await _stoppable(
        lambda stop: diff_of_turns(timeline, loop.checkpoints.recorder, settings, all_turns=all_turns, stop=stop)
    )
    print_diff(session.console, lines or [undo_text.no_change(all_turns)])


async def undo(session: "Session", argument: str) -> None:
    options = _options("/undo", argument, ["--force", "--git", "--dry-run", "--list", "--to N"])
    request = UndoRequest(force="--force" in options, with_git="--git" in options, to_turn=options.get("--to N"))
    if "--list" in options:
        session.say(undo_text.turns(session.loop.conversation.timeline, session.workspace))
    elif "--dry-run" in options:
        session.say(undo_text.preview(await _preview(session, request), request))
    elif session.screen is None:
        await _run(session, request, None)
    else:
        await _ask_and_run(session, request)


async def redo(session: "Session", argument: str) -> None:
    options = _options("/redo", argument, ["--force", "--dry-run"])
    request = UndoRequest(is_redo=True, force="--force" in options)
    if "--dry-run" in options:
        session.say(undo_text.preview(await _preview(session, request), request))
    else:
        await _run(session, request, None)


async def _ask_and_run(session: "Session", request: UndoRequest) -> None:
    assert session.screen is not None
    report = await _preview(session, request)
    text = undo_text.preview(report, request, _MAX_PREVIEWED)
    if report.refusal:
        session.say(text)
        return
    question = "Undo? y, n, g (with --git): " if report.has_more_for_git else "Undo? y, n: "
    answer = (await session.screen.ask(lambda: session.say(text), question)).strip().lower()
    if answer in ("g", "git") and report.has_more_for_git and not request.with_git:
        await _ask_and_run(session, dataclasses.replace(request, with_git=True))
    elif answer in ("y", "yes"):
        await _run(session, request, report)
    else:
        session.say("Nothing was changed.")


async def _preview(session: "Session", request: UndoRequest) -> Report:
    return await _stoppable(lambda stop: _undoer(session, stop).preview(request))


async def _run(session: "Session", request: UndoRequest, agreed: Report | None) -> None:
    timeline = session.loop.conversation.timeline
    try:
        report = await _stoppable(lambda stop: _undoer(session, stop).run(request, agreed))
    except StorageError as error:
        raise StorageError(undo_text.with_advice(str(error), timeline.unfinished)) from None
    session.say(undo_text.outcome(report, request))
    if timeline.unfinished:
        raise StorageError(advice_on(timeline.unfinished))


def _undoer(session: "Session", stop: threading.Event) -> Undoer:
    return Undoer(session.loop.conversation, session.loop.checkpoints.recorder, stop)


async def _stoppable(work: Callable[[threading.Event], T]) -> T:
    """Run the work in a thread. Ctrl-C asks it to stop, and its own outcome then says how far it came."""
    stop = threading.Event()
    running = asyncio.ensure_future(in_thread(work, stop))
    while not running.done():
        try:
            await asyncio.wait([running])
        except asyncio.CancelledError:
            stop.set()
    return running.result()


def _options(command: str, argument: str, known: list[str]) -> dict[str, int | None]:
    """Return each option that was given, with its number if it takes one."""
    options: dict[str, int | None] = {}
    for match in _OPTION.finditer(argument):
        name = "--to N" if match[1] else match[0]
        if name == "--to" and "--to N" in known:
            raise ConfigError(f"--to needs a turn's number, which {command} --list shows.")
        if name not in known:
            raise ConfigError(f"{command} does not take {match[0]}. It takes {', '.join(known)}.")
        options[name] = int(match[1]) if match[1] else None
    return options
