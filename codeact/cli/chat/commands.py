"""The terminal's slash commands: the shared ones, and those that open or leave a conversation."""

import re

from codeact.cli import conversations
from codeact.cli.chat.state import Chat
from codeact.cli.flags import Earlier
from codeact.cli.slash.commands import SHARED_COMMANDS, SlashCommand
from codeact.errors import ConfigError
from codeact.portal import in_thread

_LISTED_CONVERSATIONS = 10
_KEYS = """
!cmd runs in the agent's shell. @ completes a path.
Alt-Enter, or \\ and Enter, starts a new line.
Type while the agent works to steer it.
Ctrl-C stops it. Ctrl-D leaves.
"""


async def _help(chat: Chat, _: str) -> None:
    lines = [f"{name:<9}{f'{each.arguments} {each.description}'.strip()}" for name, each in COMMANDS.items()]
    chat.say("\n".join([*lines, _KEYS]))


async def _resume(chat: Chat, name: str) -> None:
    if name:
        await chat.open(Earlier(resume=name))
    else:
        await in_thread(conversations.show_history, _LISTED_CONVERSATIONS, False)


async def _fork(chat: Chat, argument: str) -> None:
    first_word, _, rest = argument.partition(" ")
    turn = int(first_word) if re.fullmatch(r"[-+]?[0-9]{1,9}", first_word) else None
    folder = (argument if turn is None else rest).strip().strip("'\"")
    if folder.startswith("-"):
        raise ConfigError("Write /fork, with a turn's number, a new folder, or both, as in /fork 2 ../other.")
    await chat.switch_to(await chat.agent.afork(folder or None, turn=turn))
    chat.say(f"This is now the fork {chat.agent.conversation}, in {chat.agent.workspace}.")


async def _clear(chat: Chat, _: str) -> None:
    await chat.open(Earlier())


async def _exit(chat: Chat, _: str) -> None:
    chat.has_ended = True


COMMANDS: dict[str, SlashCommand[Chat]] = {
    "/help": SlashCommand(_help, "This list"),
    **SHARED_COMMANDS,
    "/fork": SlashCommand(_fork, "Go on in a new conversation, from turn N, in a copy", "[N] [DIR]"),
    "/resume": SlashCommand(_resume, "List conversations, or open one", "[ID|last]"),
    "/clear": SlashCommand(_clear, "Start a new conversation and sandbox"),
    "/exit": SlashCommand(_exit, "Leave"),
}
