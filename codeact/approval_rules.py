"""The rules of `security.allow`: which calls one covers, and which rule would cover a call."""

import re
import shlex
from collections.abc import Collection

from codeact.events import Call
from codeact.tool_names import SHELL

# Whatever makes the shell do more than run the words that it is given.
_MORE_THAN_WORDS = re.compile(r"[$`<>(){}\\#!\x00-\x08\x0b-\x1f]")
_PART = re.compile(r"""(?:'[^']*'|"[^"]*"|[^;&|\n])+""")


def covers(rules: Collection[str], call: Call) -> bool:
    """Tell whether the rules let the call run without approval."""
    if call.name in rules:
        return True
    prefix = f"{SHELL}:"
    patterns = [words for rule in rules if rule.startswith(prefix) and (words := _words(rule.removeprefix(prefix)))]
    commands = _commands(call)
    return bool(commands) and all(any(_fits(command, each) for each in patterns) for command in commands)


def rules_for(call: Call) -> list[str]:
    """Return what "always" means for the call: its exact commands, or any call of another tool.

    The list is empty if no rule is safe.
    """
    if call.name != SHELL:
        return [call.name]
    commands = _commands(call)
    return [] if any(each[-1] == "*" for each in commands) else [f"{SHELL}: {shlex.join(each)}" for each in commands]


def _commands(call: Call) -> list[list[str]]:
    """Return the words of each command in a chain, or nothing if the call is more than such a chain."""
    arguments = call.arguments if call.name == SHELL and isinstance(call.arguments, dict) else {}
    text = str(arguments.get("command", ""))
    if arguments.get("is_input") or arguments.get("reset") or _MORE_THAN_WORDS.search(text):
        return []
    commands = [_words(part) for part in _PART.findall(text) if part.strip()]
    return commands if all(commands) else []


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return []


def _fits(command: list[str], pattern: list[str]) -> bool:
    return command[: len(pattern) - 1] == pattern[:-1] if pattern[-1] == "*" else command == pattern
