"""Settles which names are built-in commands, and which are the user's own commands and skills."""

import difflib
import os
import re
from collections.abc import Collection, Mapping

from codeact import Command
from codeact.errors import ConfigError

# These keep their meaning whatever a repository holds. Any other built-in gives way to the user's command of its name.
_RESERVED = (
    *("/help", "/model", "/tools", "/cost", "/compact", "/diff", "/undo"),
    *("/redo", "/resume", "/export", "/clear", "/ask", "/exit"),
)
# What other agents call some of our commands.
_OTHERS_NAMES = {"quit": "exit", "new": "clear", "add-dir": "add", "continue": "resume", "tokens": "cost"}


class CommandNames:
    """The commands that can be typed in one front end."""

    def __init__(self, built_in: Collection[str], users: Mapping[str, Command]) -> None:
        self.users: dict[str, Command] = {}
        """The user's commands by what is typed for each. One that has a reserved name takes a second slash."""
        for name, command in users.items():
            folded = name.casefold()
            is_reserved = folded in _RESERVED and folded in built_in
            self.users[f"/{folded}" if is_reserved else name] = command
        taken = {name.casefold() for name in self.users}
        self.built_in = [name for name in built_in if name not in taken]

    @property
    def all(self) -> list[str]:
        return [*self.built_in, *self.users]

    def is_unknown(self, line: str) -> bool:
        """Tell whether the line is meant as a command that does not exist.

        That holds for a lone word with a slash. With more words it may be a message on a path or a route, so the first
        must then be close to a command, and have no space before it.
        """
        name, *rest = line.split(maxsplit=1) or [""]
        if not re.fullmatch(r"/[\w:-]+", name) or name.casefold() in map(str.casefold, self.users):
            return False
        if name in self.built_in:
            return False
        return not rest or (line.startswith("/") and self._nearest(name) is not None and not os.path.exists(name))

    def refuse_unknown(self, line: str) -> None:
        """Raise `ConfigError` for a command that does not exist, and name the nearest that does."""
        if not self.is_unknown(line):
            return
        name, *rest = line.split(maxsplit=1)
        nearest = self._nearest(name)
        advice = f"Did you mean {nearest}?" if nearest else f"The commands are {', '.join(self.all)}."
        way_out = " To send this as a message, put a space before it." if rest else ""
        raise ConfigError(f"There is no command {name}. {advice}{way_out}")

    def _nearest(self, name: str) -> str | None:
        names = {each[1:].casefold(): each for each in self.all}
        word = _OTHERS_NAMES.get(name[1:].casefold(), name[1:].casefold())
        close = difflib.get_close_matches(word, names, n=1, cutoff=0.72)
        return names[close[0]] if close else None

    def as_message(self, line: str) -> str:
        """Return the line without the second slash of a command such as `//diff`."""
        return line[1:] if line.startswith("//") and line.split()[0] in self.users else line

    def as_line(self, message: str) -> str:
        """Return the message with that second slash again, without which it would run the built-in."""
        return f"/{message}" if message.split()[0] in self.built_in else message
