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
from codeact.cli.chat.screen import Screen
from codeact.cli.display import action_text, call_text, plain
from codeact.config.saving import save
from codeact.errors import ConfigError, ToolError
from codeact.events import Call
from codeact_worker.protocol.patch_format import ADD, DELETE, parse
from codeact_worker.protocol.result import Refusal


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
        console.print(plain(_remember(rules, agent), "dim"))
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
        overwritten = [path for path in _paths_written_anew(action.text) if await _exists(path, sandbox)]
    for path in overwritten:
        text.append_text(plain(f"\nThis replaces the existing file {path}.", "bold yellow"))
    return text


async def _exists(path: str, sandbox: Sandbox) -> bool:
    try:
        return await sandbox.aread_file(path) is not None
    except ToolError:  # It is there, but is not text.
        return True


def _paths_written_anew(patch: str) -> list[str]:
    """Return the paths at which the patch would replace an existing file without showing its deletion."""
    try:
        sections = parse(patch)
    except Refusal:
        return []
    deleted = {section.path for section in sections if section.action == DELETE}
    paths = (section.path if section.action == ADD else section.destination for section in sections)
    return [path for path in dict.fromkeys(paths) if path and path not in deleted]


def _remember(rules: list[str], agent: Agent[Any]) -> str:
    """An exact command is safe to keep. Permission to run any cell is not, so that ends with the conversation."""
    agent.allow(*rules)
    if ":" not in rules[0]:
        return f"{rules[0]} is allowed for the rest of this conversation."
    try:
        return f"Saved in {save('security', {'allow': rules})}: {'; '.join(rules)}"
    except ConfigError as error:
        return str(error)
