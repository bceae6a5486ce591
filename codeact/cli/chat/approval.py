"""Asks the user whether a call may run."""

from typing import TYPE_CHECKING

from rich.console import Console
from rich.panel import Panel

from codeact.agent.loop import Loop
from codeact.cli.display import call_text, plain
from codeact.config.saving import save
from codeact.errors import ConfigError
from codeact.events import Call
from codeact.patches import patch_of, paths_written_anew
from codeact.portal import in_callers_loop
from codeact.tools.approval import Approver, Ask, rules_for

if TYPE_CHECKING:
    from codeact.cli.chat.screen import Screen

_READ_SECONDS = 30


def ask_user(loop: Loop, approver: Approver, screen: "Screen", console: Console) -> Ask:
    async def ask(call: Call) -> bool | str:
        rules, exact = rules_for(call), call_text(call, highlight=True, replaced=await _replaced_by(call, loop))
        for path in await _overwritten_by_patch(call, loop):
            exact.append_text(plain(f"\nThis replaces the existing file {path}.", "bold yellow"))
        exact.no_wrap, exact.overflow = False, "fold"
        question = f"Allow? y, n [reason]{', a (always)' * bool(rules)}: "
        panel = Panel(exact, title="Needs approval", title_align="left", border_style="yellow")
        answer = await in_callers_loop(screen.ask(lambda: console.print(panel, soft_wrap=False), question))
        word, _, reason = answer.strip().partition(" ")
        if answer.strip().lower() in ("a", "always") and rules:
            console.print(plain(_remember(rules, approver), "dim"))
            return True
        return answer.strip().lower() in ("y", "yes") or (reason if word.lower().rstrip(",") in ("n", "no") else answer)

    return ask


async def _replaced_by(call: Call, loop: Loop) -> str:
    if not (
        isinstance(call.arguments, dict) and call.name == "str_replace_editor" and call.arguments["command"] == "create"
    ):
        return ""
    file = await loop.toolbox.runtime.call("read_file", _READ_SECONDS, path=call.arguments["path"], may_be_missing=True)
    return file.output


async def _overwritten_by_patch(call: Call, loop: Loop) -> list[str]:
    """Return the existing files that a patch would add anew or move another onto, since its text does not show that."""
    existing = []
    for path in paths_written_anew(patch_of(call) or ""):
        file = await loop.toolbox.runtime.call("read_file", _READ_SECONDS, path=path, may_be_missing=True)
        if not file.exit_code:
            existing.append(path)
    return existing


def _remember(rules: list[str], approver: Approver) -> str:
    """An exact command is safe to keep. Leave to run any cell is not, so that ends with the conversation."""
    approver.rules.update(rules)
    if ":" not in rules[0]:
        return f"{rules[0]} is allowed for the rest of this conversation."
    try:
        return f"Saved in {save('security', {'allow': rules})}: {'; '.join(rules)}"
    except ConfigError as error:
        return str(error)
