"""The commands that start with a slash."""

import os
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple

from codeact.cli import conversations
from codeact.cli.chat import undo
from codeact.cli.chat.state import Chat
from codeact.cli.flags import Earlier
from codeact.errors import ConfigError
from codeact.portal import in_thread
from codeact.text import dollars

_LISTED_CONVERSATIONS = 10
_SUFFIXES = {"html": ".html", "md": ".md", "ipynb": ".ipynb", "atif": ".json"}
_KEYS = """
!cmd runs in the agent's shell. @ completes a path.
Alt-Enter, or \\ and Enter, starts a new line.
Type while the agent works to steer it.
Ctrl-C stops it. Ctrl-D leaves.
"""


class SlashCommand(NamedTuple):
    """A command's function, which takes the rest of the line, and its line in `/help`."""

    run: Callable[[Chat, str], Awaitable[None]]
    help: str


async def _help(chat: Chat, _: str) -> None:
    chat.say("\n".join(f"{name:<9}{command.help}" for name, command in COMMANDS.items()) + "\n" + _KEYS)


async def _model(chat: Chat, name: str) -> None:
    if name:
        await chat.agent.aset_model(name)
    profiles = chat.agent.settings.profiles
    listed = f" Profiles: {', '.join(profiles)}." if profiles else ""
    chat.say(f"The model is {chat.agent.model}.{listed}")


async def _tools(chat: Chat, _: str) -> None:
    chat.say(await chat.agent.adescribe_tools())


async def _cost(chat: Chat, _: str) -> None:
    usage = chat.agent.usage
    tokens = f"{usage.input_tokens:,} tokens in ({usage.cache_read_tokens:,} cached), {usage.output_tokens:,} out"
    chat.say(f"{tokens}; {dollars(chat.agent.cost)}")


async def _compact(chat: Chat, _: str) -> None:
    if not await chat.agent.acompact():
        chat.say("There is too little to summarise.")


async def _resume(chat: Chat, name: str) -> None:
    if name:
        await chat.open(Earlier(resume=name))
    else:
        await in_thread(conversations.show_history, _LISTED_CONVERSATIONS, False)


async def _check(chat: Chat, command: str) -> None:
    if quoted := re.fullmatch(r"\"([^\"]*)\"|'([^']*)'", command):  # That is how --check takes it.
        command = quoted[1] or quoted[2] or "off"
    if command:
        chat.check = "" if command.lower() == "off" else command
    check = chat.agent.settings.agent.check if chat.check is None else chat.check
    if check:
        chat.say(f"A turn is finished only once this passes: {check}")
    else:
        chat.say("There is no check. Set one with /check COMMAND.")


async def _fork(chat: Chat, argument: str) -> None:
    first_word, _, rest = argument.partition(" ")
    turn = int(first_word) if re.fullmatch(r"[-+]?[0-9]{1,9}", first_word) else None
    folder = (argument if turn is None else rest).strip().strip("'\"")
    if folder.startswith("-"):
        raise ConfigError("Write /fork, with a turn's number, a new folder, or both, as in /fork 2 ../other.")
    await chat.switch_to(await chat.agent.afork(folder or None, turn=turn))
    chat.say(f"This is now the fork {chat.agent.conversation}, in {chat.agent.workspace}.")


async def _export(chat: Chat, argument: str) -> None:
    format, file = _format_and_file(argument)
    text = await chat.agent.aexport(format)
    path = Path(os.path.expanduser(file.strip() or chat.agent.conversation + _SUFFIXES[format]))
    if path.is_symlink() or path.exists():
        raise ConfigError(f"{path} exists. Name another file.")
    await in_thread(conversations.write_export, text, str(path))
    chat.say(f"Wrote {path}")


def _format_and_file(argument: str) -> tuple[Any, str]:
    """Either may be left out. A file's suffix then tells the format."""
    first_word, _, rest = (argument or "html").partition(" ")
    if first_word in _SUFFIXES:
        return first_word, rest
    for format, suffix in _SUFFIXES.items():
        if Path(argument).suffix == suffix:
            return format, argument
    raise ConfigError("Write /export html, md, ipynb or atif.")


async def _clear(chat: Chat, _: str) -> None:
    await chat.open(Earlier())


async def _ask(chat: Chat, question: str) -> None:
    agent = chat.agent
    was_read_only = agent.is_read_only
    if not question:
        await agent.aset_read_only(not was_read_only)
        chat.say("The workspace can be changed again." if was_read_only else "The workspace is read-only until /ask.")
        return
    await agent.aset_read_only(True)
    try:
        await chat.take_turn(question)
    finally:
        await agent.aset_read_only(was_read_only)


async def _exit(chat: Chat, _: str) -> None:
    chat.has_ended = True


COMMANDS = {
    "/help": SlashCommand(_help, "This list"),
    "/model": SlashCommand(_model, "[NAME] Show or switch the model"),
    "/tools": SlashCommand(_tools, "The tools, as the model sees them"),
    "/cost": SlashCommand(_cost, "Tokens and money so far"),
    "/compact": SlashCommand(_compact, "Summarise the steps so far"),
    "/diff": SlashCommand(undo.show_diff, "[--all] What the last turn changed, or all turns"),
    "/undo": SlashCommand(undo.undo, "[--list|--to N] [--git] [--force] [--dry-run] Take back turns and their files"),
    "/redo": SlashCommand(undo.redo, "[--force] [--dry-run] Take back an undo"),
    "/check": SlashCommand(_check, "[COMMAND|off] Finish each turn only once this passes"),
    "/fork": SlashCommand(_fork, "[N] [DIR] Go on in a new conversation, from turn N, in a copy"),
    "/resume": SlashCommand(_resume, "[ID|last] List conversations, or open one"),
    "/export": SlashCommand(_export, "[html|md|ipynb|atif] [FILE] Write this one out"),
    "/clear": SlashCommand(_clear, "Start a new conversation and sandbox"),
    "/ask": SlashCommand(_ask, "[QUESTION] Read-only mode, on or off, or for one"),
    "/exit": SlashCommand(_exit, "Leave"),
}
