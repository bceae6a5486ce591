"""Which calls need the user's approval, and how one is remembered."""

import re
import shlex
from collections.abc import Awaitable, Callable

from codeact.config.schema import Settings
from codeact.errors import ToolError
from codeact.events import Call, Listener, Notice

Ask = Callable[[Call], Awaitable[bool | str]]
"""True allows the call. False denies it, and so does text, which is the reason."""

_BASH = "execute_bash"
# Whatever makes the shell do more than run the words that it is given.
_MORE_THAN_WORDS = re.compile(r"[$`<>(){}\\#!\x00-\x08\x0b-\x1f]")
_PART = re.compile(r"""(?:'[^']*'|"[^"]*"|[^;&|\n])+""")


class Approver:
    def __init__(self, settings: Settings, record: Listener, ask: Ask | None = None) -> None:
        chosen = settings.security.confirmation_mode
        self.is_on = (ask is not None or settings.sandbox.backend == "none") if chosen is None else chosen
        self.ask = ask
        self.rules = set(settings.security.allow)
        self._record = record

    async def __call__(self, call: Call) -> None:
        if not self.is_on or self.covers(call):
            return
        if self.ask is None:
            advice = "List it in security.allow, or set security.confirmation_mode=false."
            self._record(Notice(text=f"Denied {call.name}: it needs approval, and nobody can be asked. {advice}"))
            raise ToolError("Not run: this needs the user's approval, and nobody can be asked. Say what you need.")
        if (answer := await self.ask(call)) is not True:
            reason = f" They say: {answer}" if answer and isinstance(answer, str) else ""
            raise ToolError(f"Not run: the user denied it.{reason}")

    def covers(self, call: Call) -> bool:
        if call.name in self.rules:
            return True
        patterns = [
            words for rule in self.rules if rule.startswith(f"{_BASH}:") and (words := _words(rule[len(_BASH) + 1 :]))
        ]
        commands = _commands(call)
        return bool(commands) and all(any(_fits(command, each) for each in patterns) for command in commands)


def rules_for(call: Call) -> list[str]:
    """What "always" means for it: its exact commands, or any call of another tool. Nothing, if no rule is safe."""
    if call.name != _BASH:
        return [call.name]
    commands = _commands(call)
    return [] if any(each[-1] == "*" for each in commands) else [f"{_BASH}: {shlex.join(each)}" for each in commands]


def _commands(call: Call) -> list[list[str]]:
    """The words of each command in a chain. Nothing, unless it is such a chain and no more."""
    arguments = call.arguments if call.name == _BASH and isinstance(call.arguments, dict) else {}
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
