"""`/diff`, `/undo` and `/redo`."""

import re

from codeact.cli.diff_display import no_changes
from codeact.cli.slash.front_end import FrontEnd
from codeact.errors import ConfigError

_OPTION = re.compile(r"--to[ =]+(\d{1,9})(?!\S)|\S+")


async def show_diff(front_end: FrontEnd, argument: str) -> None:
    all_turns = "--all" in _options("/diff", argument, ["--all"])
    if diff := await front_end.agent.adiff(all_turns=all_turns):
        front_end.show_diff(diff)
    else:
        front_end.say("No file has changed so far." if front_end.agent.is_busy else no_changes(all_turns))


async def undo(front_end: FrontEnd, argument: str) -> None:
    options = _options("/undo", argument, ["--force", "--git", "--dry-run", "--list", "--to N"])
    to = options.get("--to N")
    git = "--git" in options
    force = "--force" in options
    if "--list" in options:
        front_end.say(front_end.agent.describe_turns())
    elif "--dry-run" in options:
        await front_end.report(front_end.agent.aundo(to=to, git=git, force=force, dry_run=True))
    else:
        await front_end.undo(to, git, force)


async def redo(front_end: FrontEnd, argument: str) -> None:
    options = _options("/redo", argument, ["--force", "--dry-run"])
    await front_end.report(front_end.agent.aredo(force="--force" in options, dry_run="--dry-run" in options))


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
