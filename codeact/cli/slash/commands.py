"""The commands that work on one conversation."""

import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from codeact.cli import conversations
from codeact.cli.slash import sandbox, undo
from codeact.cli.slash.front_end import FrontEnd
from codeact.errors import ConfigError
from codeact.portal import in_thread
from codeact.text import dollars

FrontEndT = TypeVar("FrontEndT", bound=FrontEnd, contravariant=True)


@dataclass(frozen=True)
class SlashCommand(Generic[FrontEndT]):
    """A command's function, which takes the rest of the line, and what the user is told of it."""

    run: Callable[[FrontEndT, str], Awaitable[None]]
    description: str
    arguments: str = ""
    runs_in_mid_turn: Callable[[str], bool] = lambda _: False
    """Tells from the rest of the line whether it may run during a turn. Otherwise it waits for that to end."""


def always(_: str) -> bool:
    return True


async def _model(front_end: FrontEnd, name: str) -> None:
    if name and not await _switch_model(front_end, name):
        return
    profiles = front_end.agent.settings.profiles
    listed = f" Profiles: {', '.join(profiles)}." if profiles else ""
    front_end.say(f"The model is {front_end.agent.model}.{listed}")


async def _switch_model(front_end: FrontEnd, name: str) -> bool:
    """Switch to the model, or offer those whose names hold this one. Return False if the user picks none."""
    try:
        await front_end.set_model(name)
    except ConfigError:
        matching = [each for each in await front_end.agent.afind_models(name) if each != name]
        if not matching:
            raise
        picked = await front_end.pick(f"Models that match {name}", matching)
        if picked is None:
            return False
        await front_end.set_model(matching[picked])
    return True


async def _tools(front_end: FrontEnd, _: str) -> None:
    front_end.say(await front_end.agent.adescribe_tools())


async def _cost(front_end: FrontEnd, _: str) -> None:
    usage = front_end.agent.usage
    tokens = f"{usage.input_tokens:,} tokens in ({usage.cache_read_tokens:,} cached), {usage.output_tokens:,} out"
    front_end.say(f"{tokens}; {dollars(front_end.agent.cost)}")


async def _compact(front_end: FrontEnd, _: str) -> None:
    if not await front_end.agent.acompact():
        front_end.say("There is too little to summarise.")


async def _check(front_end: FrontEnd, command: str) -> None:
    if quoted := re.fullmatch(r"\"([^\"]*)\"|'([^']*)'", command):  # That is how --check takes it.
        command = quoted[1] or quoted[2] or "off"
    if command:
        front_end.check = "" if command.lower() == "off" else command
    check = front_end.agent.settings.agent.check if front_end.check is None else front_end.check
    if check:
        front_end.say(f"A turn is finished only once this passes: {check}")
    else:
        front_end.say("There is no check. Set one with /check COMMAND.")


async def _export(front_end: FrontEnd, argument: str) -> None:
    format, file = _format_and_file(argument)
    text = await front_end.agent.aexport(format)
    suffix = conversations.SUFFIXES[format]
    path = front_end.folder / Path(os.path.expanduser(file.strip() or front_end.agent.conversation + suffix))
    if path.is_symlink() or path.exists():
        raise ConfigError(f"{path} exists. Name another file.")
    await in_thread(conversations.write_export, text, str(path))
    front_end.say(f"Wrote {path}")


def _format_and_file(argument: str) -> tuple[Any, str]:
    """Either may be left out. A file's suffix then tells the format."""
    first_word, _, rest = (argument or "html").partition(" ")
    if first_word in conversations.SUFFIXES:
        return first_word, rest
    if format := conversations.format_of(argument):
        return format, argument
    raise ConfigError("Write /export html, md, ipynb or atif.")


async def _ask(front_end: FrontEnd, question: str) -> None:
    agent = front_end.agent
    was_read_only = agent.is_read_only
    if not question:
        await agent.aset_read_only(not was_read_only)
        front_end.say(
            "The workspace can be changed again." if was_read_only else "The workspace is read-only until /ask."
        )
        return
    await agent.aset_read_only(True)
    try:
        await front_end.take_turn(question)
    finally:
        await agent.aset_read_only(was_read_only)


SHARED_COMMANDS: dict[str, SlashCommand[FrontEnd]] = {
    "/model": SlashCommand(_model, "Show or switch the model", "[NAME]", always),
    "/tools": SlashCommand(_tools, "The tools, as the model sees them", "", always),
    "/cost": SlashCommand(_cost, "Tokens and money so far", "", always),
    "/compact": SlashCommand(_compact, "Summarise the steps so far"),
    "/diff": SlashCommand(undo.show_diff, "What the last turn changed, or all turns", "[--all]", always),
    "/undo": SlashCommand(
        undo.undo,
        "Take back turns and their files",
        "[--list|--to N] [--git] [--force] [--dry-run]",
        lambda argument: argument == "--list",
    ),
    "/redo": SlashCommand(undo.redo, "Take back an undo", "[--force] [--dry-run]"),
    "/check": SlashCommand(
        _check, "Finish each turn only once this passes", "[COMMAND|off]", lambda argument: not argument
    ),
    "/export": SlashCommand(_export, "Write the conversation out", "[html|md|ipynb|atif] [FILE]", always),
    "/ask": SlashCommand(_ask, "Read-only mode, on or off, or for one", "[QUESTION]"),
    "/publish": SlashCommand(
        sandbox.publish, "Open a port of the sandbox to this machine", "[[HOST_PORT:]PORT]", always
    ),
    "/add": SlashCommand(
        sandbox.add_folder, "Give the agent one more folder", "DIR[:ro]", lambda argument: not argument
    ),
}
