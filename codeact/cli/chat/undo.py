"""`/diff`, `/undo` and `/redo`."""

import re
from collections.abc import Awaitable

from codeact import UndoReport
from codeact.cli.chat.state import Chat
from codeact.cli.display import print_turns_diff
from codeact.errors import ConfigError
from codeact.portal import despite_cancellation

_MAX_PREVIEWED = 40
_OPTION = re.compile(r"--to[ =]+(\d{1,9})(?!\S)|\S+")


async def show_diff(chat: Chat, argument: str) -> None:
    all_turns = "--all" in _options("/diff", argument, ["--all"])
    diff = await chat.agent.adiff(all_turns=all_turns)
    print_turns_diff(chat.console, diff.split("\n")[:-1], all_turns)


async def undo(chat: Chat, argument: str) -> None:
    options = _options("/undo", argument, ["--force", "--git", "--dry-run", "--list", "--to N"])
    to = options.get("--to N")
    git = "--git" in options
    force = "--force" in options
    is_dry_run = "--dry-run" in options
    if "--list" in options:
        chat.say(chat.agent.describe_turns())
    elif is_dry_run or chat.screen is None:
        await _report(chat, chat.agent.aundo(to=to, git=git, force=force, dry_run=is_dry_run))
    else:
        await _ask_and_undo(chat, to, git, force)


async def redo(chat: Chat, argument: str) -> None:
    options = _options("/redo", argument, ["--force", "--dry-run"])
    await _report(chat, chat.agent.aredo(force="--force" in options, dry_run="--dry-run" in options))


async def _ask_and_undo(chat: Chat, to: int | None, git: bool, force: bool) -> None:
    assert chat.screen is not None
    preview = await chat.agent.aundo(to=to, git=git, force=force, dry_run=True)
    text = preview.describe(_MAX_PREVIEWED)
    if preview.refusal:
        chat.say(text)
        return
    question = "Undo? y, n, g (with --git): " if preview.has_more_for_git else "Undo? y, n: "
    answer = (await chat.screen.ask(lambda: chat.say(text), question)).strip().lower()
    if answer in ("g", "git") and preview.has_more_for_git and not git:
        await _ask_and_undo(chat, to, True, force)
    elif answer in ("y", "yes"):
        await _report(chat, chat.agent.aundo(to=to, git=git, force=force, expected=preview))
    else:
        chat.say("Nothing was changed.")


async def _report(chat: Chat, work: Awaitable[UndoReport]) -> None:
    """Show the outcome. Ctrl-C asks the work to stop, and its own outcome then says how far it came."""
    chat.say(str(await despite_cancellation(work, chat.agent.interrupt)))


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
