"""Writes the system prompt. Nothing in it changes from run to run, since providers cache by exact prefix."""

from typing import NamedTuple

from codeact.builtin import ask_model, search_history
from codeact.builtin.toolbox import Toolbox
from codeact.prompts import render
from codeact.tool_names import CELL, EDITOR, FINISH, SHELL


class SandboxFacts(NamedTuple):
    """What the model is told of the running sandbox."""

    workspace: str
    is_offline: bool
    has_writable_system: bool


def system_prompts(toolbox: Toolbox, sandbox: SandboxFacts, guidance: str) -> tuple[str, str]:
    """Return the usual prompt, and the one for the `code` call format."""
    settings = toolbox.scope.settings
    names = toolbox.names
    facts = {
        **sandbox._asdict(),
        "is_isolated": settings.sandbox.is_isolated,
        "allowed_hosts": settings.sandbox.allow_hosts,
        "has_shell": SHELL in names,
        "has_python": CELL in names,
        "has_editor": EDITOR in names,
        "has_finish": FINISH in names,
        "can_search": toolbox.has(search_history.TOOL),
        "can_ask": CELL in names and toolbox.has(ask_model.TOOL),
        "users_tools": toolbox.overview,
        "guidance": guidance,
        "system_prompt": settings.agent.system_prompt.strip(),
        "instructions": settings.agent.instructions.strip(),
    }
    return render("system", **facts), render("system_code", **facts)
