"""The commands that start with a slash. Each docstring is its line in `/help`."""

import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

from codeact.agent.startup import model_fields
from codeact.cli import conversations
from codeact.cli.chat import undo
from codeact.cli.inspect import tools_as_text
from codeact.cli.view import dollars
from codeact.errors import ConfigError
from codeact.portal import in_thread, run_async

if TYPE_CHECKING:
    from codeact.cli.chat.session import Session

_KEYS = """
!cmd runs in the agent's shell. @ completes a path.
Alt-Enter, or \\ and Enter, starts a new line.
Type while the agent works to steer it.
Ctrl-C stops it. Ctrl-D leaves.
"""


async def _help(session: "Session", _: str) -> None:
    """This list"""
    session.say("\n".join(f"{name:<9}{command.__doc__}" for name, command in COMMANDS.items()) + "\n" + _KEYS)


async def _model(session: "Session", name: str) -> None:
    """[NAME] Show or switch the model"""
    scope, conversation = session.loop.toolbox.scope, session.loop.conversation
    if name:
        await run_async(scope.models.get(name).load())
        scope.models.main = name
        if start := conversation.history.start:
            conversation.record(type(start)(**start.model_dump(exclude={"time"}) | model_fields(scope)))
    profiles = f" Profiles: {', '.join(scope.settings.profiles)}." if scope.settings.profiles else ""
    session.say(f"The model is {scope.models.get().name}.{profiles}")


async def _tools(session: "Session", _: str) -> None:
    """The tools, as the model sees them"""
    await run_async(session.loop.toolbox.load())
    toolbox = session.loop.toolbox
    session.say(tools_as_text(toolbox, toolbox.scope.models.get().name))


async def _cost(session: "Session", _: str) -> None:
    """Tokens and money so far"""
    usage, cost = (ledger := session.loop.conversation.ledger).usage, dollars(ledger.cost)
    session.say(
        f"{usage.input_tokens:,} tokens in ({usage.cache_read_tokens:,} cached), {usage.output_tokens:,} out; {cost}"
    )


async def _compact(session: "Session", _: str) -> None:
    """Summarise the steps so far"""
    if not await run_async(session.loop.compact()):
        session.say("There is too little to summarise.")


async def _diff(session: "Session", options: str) -> None:
    """[--all] What the last turn changed, or all turns"""
    await undo.show_diff(session, options)


async def _undo(session: "Session", options: str) -> None:
    """[--list|--to N] [--git] [--force] [--dry-run] Take back turns and their files"""
    await undo.undo(session, options)


async def _redo(session: "Session", options: str) -> None:
    """[--force] [--dry-run] Take back an undo"""
    await undo.redo(session, options)


async def _resume(session: "Session", name: str) -> None:
    """[ID|last] List conversations, or open one"""
    await (session.open(name) if name else in_thread(conversations.show_history, 10, False))


async def _export(session: "Session", argument: str) -> None:
    """[html|md|ipynb|atif] [FILE] Write this one out"""
    format, _, file = argument.partition(" ")
    if format not in conversations.SUFFIXES:
        suffixes = {suffix: name for name, suffix in conversations.SUFFIXES.items()}
        format, file = suffixes.get(Path(argument).suffix, "" if argument else "html"), argument
    if not format or not session.loop.conversation.history.start:
        raise ConfigError("Nothing has been said yet." if format else "Write /export html, md, ipynb or atif.")
    name = session.loop.conversation.id
    path = Path(os.path.expanduser(file.strip() or name + conversations.SUFFIXES[format]))
    if path.is_symlink() or path.exists():
        raise ConfigError(f"{path} exists. Name another file.")
    await in_thread(conversations.export_conversation, name, format, str(path))
    session.say(f"Wrote {path}")


async def _clear(session: "Session", _: str) -> None:
    """Start a new conversation and sandbox"""
    await session.open(None)


async def _ask(session: "Session", question: str) -> None:
    """[QUESTION] Read-only mode, on or off, or for one"""
    runtime = session.loop.toolbox.runtime
    was_read_only = runtime.is_read_only

    await run_async(runtime.set_read_only(bool(question) or not was_read_only))
    if not question:
        session.say(
            "The workspace can be changed again." if was_read_only else "The workspace is read-only until /ask."
        )
        return
    try:
        await session.take_turn(question)
    finally:
        await run_async(runtime.set_read_only(was_read_only))


async def _exit(session: "Session", _: str) -> None:
    """Leave"""
    session.has_ended = True


COMMANDS: dict[str, Callable[["Session", str], Awaitable[None]]] = {
    command.__name__.replace("_", "/"): command
    for command in (_help, _model, _tools, _cost, _compact, _diff, _undo, _redo, _resume, _export, _clear, _ask, _exit)
}
