"""The rules of `security.allow`: which calls one covers, and which rule would cover a call."""

import re
import shlex
from collections.abc import Collection

from codeact.approval_rules.parsing import Command, Script, parse
from codeact.approval_rules.read_only import is_read_only
from codeact.config.schema import Settings
from codeact.events import Call
from codeact.tool_names import SHELL

# No rule covers these even in quotes, where they are often another program's code: `awk 'BEGIN { system("...") }'`.
_CODE = re.compile(r"[$`<>(){}\\#!]")


def allows_read_only(settings: Settings) -> bool:
    """Tell whether commands that only read need no approval. Words prove little, so a sandbox must hold them."""
    return settings.security.allow_read_only and settings.sandbox.is_isolated


def covers(rules: Collection[str], call: Call, *, allow_read_only: bool = False) -> bool:
    """Tell whether the call may run without approval. With `allow_read_only`, plain reading needs no rule."""
    if call.name in rules:
        return True
    commands = _needing_rules(call, allow_read_only)
    if commands is None:
        return False
    prefix = f"{SHELL}:"
    patterns = [words for rule in rules if rule.startswith(prefix) and (words := _words(rule.removeprefix(prefix)))]
    return all(any(_fits(command, each) for each in patterns) for command in commands)


def rules_for(call: Call, *, allow_read_only: bool = False) -> list[str]:
    """Return what "always" means for the call: its exact commands that need a rule, or any call of another tool.

    The list is empty if no rule is safe.
    """
    if call.name != SHELL:
        return [call.name]
    commands = _needing_rules(call, allow_read_only) or []
    return [] if any(each[-1] == "*" for each in commands) else [f"{SHELL}: {shlex.join(each)}" for each in commands]


def _needing_rules(call: Call, allow_read_only: bool) -> list[list[str]] | None:
    """Return the words of each command that needs a rule, or None if no rules can cover the call."""
    arguments = call.arguments if call.name == SHELL and isinstance(call.arguments, dict) else {}
    text = arguments.get("command")
    if not isinstance(text, str) or arguments.get("is_input") or arguments.get("reset"):
        return None
    script = parse(text)
    if script is None:
        return None
    if not allow_read_only and any(command.is_redirected for command in script.commands):
        return None
    commands = _without_readers(script) if allow_read_only else script.commands
    if any(_CODE.search(word.source) for command in commands for word in command.words):
        return None
    return [[word.text for word in command.words] for command in commands]


def _without_readers(script: Script) -> list[Command]:
    """Leave out the commands that only read.

    One that is piped into any other kind stays, or a rule for `sh` would cover `echo ANYTHING | sh`.
    """
    if not script.is_plain_chain:
        return script.commands
    kept = []
    is_kept = False
    for command in reversed(script.commands):
        is_kept = (is_kept and command.is_piped) or not is_read_only(command.words)
        if is_kept:
            kept.append(command)
    return kept[::-1]


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return []


def _fits(command: list[str], pattern: list[str]) -> bool:
    return command[: len(pattern) - 1] == pattern[:-1] if pattern[-1] == "*" else command == pattern
