"""Asks the user whether a call may run."""

import dataclasses
from typing import Any

from rich.console import Console
from rich.panel import Panel
from rich.text import Text

from codeact import Agent, Sandbox
from codeact.actions import FileAccess, Patch
from codeact.approval_rules import rules_for
from codeact.builtin.catalog import action_of
from codeact.cli.allowing import allow_always
from codeact.cli.chat.screen import Screen
from codeact.cli.display import action_text, call_text, paths_written_anew, plain
from codeact.errors import ToolError
from codeact.events import Call


async def ask_user(call: Call, agent: Agent[Any], screen: Screen, console: Console) -> bool | str:
    """Return True to allow the call, and else False or the user's reason."""
    rules = rules_for(call)
    exact = await _exact_text(call, agent.sandbox)
    exact.no_wrap = False
    exact.overflow = "fold"
    panel = Panel(exact, title="Needs approval", title_align="left", border_style="yellow")
    question = "Allow? y, n [reason], a (always): " if rules else "Allow? y, n [reason]: "
    answer = await screen.ask(lambda: console.print(panel, soft_wrap=False), question)
    word, _, reason = answer.strip().partition(" ")
    if answer.strip().lower() in ("a", "always") and rules:
        console.print(plain(allow_always(rules, agent), "dim"))
        return True
    if answer.strip().lower() in ("y", "yes"):
        return True
    return reason if word.lower().rstrip(",") in ("n", "no") else answer


async def _exact_text(call: Call, sandbox: Sandbox) -> Text:
    """Return the whole call, with what it would overwrite, since its own text does not show that."""
    action = action_of(call)
    text = call_text(call, highlight=True)
    overwritten = []
    if isinstance(action, FileAccess) and action.replaces_file:
        try:
            old = await sandbox.aread_file(action.path)
            text = action_text(dataclasses.replace(action, old=old or ""), highlight=True)
        except ToolError:
            overwritten = [action.path]
    elif isinstance(action, Patch):
        overwritten = [path for path in paths_written_anew(action.text) if await _exists(path, sandbox)]
    for path in overwritten:
        text.append_text(plain(f"\nThis replaces the existing file {path}.", "bold yellow"))
    return text


async def _exists(path: str, sandbox: Sandbox) -> bool:
    try:
        return await sandbox.aread_file(path) is not None
    except ToolError:  # It is there, but is not text.
        return True
