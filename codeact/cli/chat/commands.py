"""The terminal's slash commands: the shared ones, and those that open or leave a conversation."""

import re

from rich.table import Table

from codeact.cli.chat import going_back
from codeact.cli.chat.state import Chat
from codeact.cli.display import plain
from codeact.cli.flags import Earlier
from codeact.cli.slash.commands import SHARED_COMMANDS, SlashCommand, always
from codeact.errors import ConfigError

_KEYS = {
    "!COMMAND": "Run it in the agent's shell",
    "@PATH": "Attach a file or an image; or drag one in",
    "Enter": "Send; during a turn, that steers the agent",
    "Alt-Enter": "Start a new line; \\ and Enter does too",
    "Esc": "Stop the agent; twice, go back to an earlier turn",
    "Ctrl-O": "Open folded output; again for the one before",
    "Ctrl-D": "Leave",
}


async def _help(chat: Chat, _: str) -> None:
    table = Table.grid(padding=(0, 1))
    table.add_column(style="bold", no_wrap=True)
    table.add_column()
    for name, each in COMMANDS.items():
        table.add_row(plain(name), plain(each.description) + plain(f" {each.arguments}".rstrip(), "dim"))
    table.add_row()
    for key, meaning in _KEYS.items():
        table.add_row(plain(key), plain(meaning))
    chat.console.print(table, soft_wrap=False)
    chat.console.print()


async def _fork(chat: Chat, argument: str) -> None:
    first_word, _, rest = argument.partition(" ")
    turn = int(first_word) if re.fullmatch(r"[-+]?[0-9]{1,9}", first_word) else None
    folder = (argument if turn is None else rest).strip().strip("'\"")
    if folder.startswith("-"):
        raise ConfigError("Write /fork, with a turn's number, a new folder, or both, as in /fork 2 ../other.")
    if await chat.may_stop_jobs("Leave this conversation"):
        await chat.fork(folder or None, turn)


async def _clear(chat: Chat, _: str) -> None:
    if await chat.may_stop_jobs("Leave this conversation"):
        await chat.open(Earlier())


async def _exit(chat: Chat, _: str) -> None:
    if await chat.may_stop_jobs("Leave"):
        chat.has_ended = True


COMMANDS: dict[str, SlashCommand[Chat]] = {
    "/help": SlashCommand(_help, "This list", runs_in_mid_turn=always),
    **SHARED_COMMANDS,
    "/rewind": SlashCommand(going_back.rewind, "Pick an earlier turn, to undo or fork from"),
    "/fork": SlashCommand(_fork, "Go on in a new conversation, from turn N, in a copy", "[N] [DIR]"),
    "/resume": SlashCommand(going_back.resume, "Pick one of this folder's conversations", "[ID|last]"),
    "/clear": SlashCommand(_clear, "Start a new conversation and sandbox"),
    "/exit": SlashCommand(_exit, "Leave"),
}
