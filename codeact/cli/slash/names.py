"""Settles which names are built-in commands, and which are the user's own commands and skills."""

import re
from collections.abc import Collection, Mapping

from codeact import Command

# These keep their meaning whatever a repository holds. Any other built-in gives way to the user's command of its name.
_RESERVED = (
    *("/help", "/model", "/tools", "/cost", "/compact", "/diff", "/undo"),
    *("/redo", "/resume", "/export", "/clear", "/ask", "/exit"),
)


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
        """Tell whether the line is only a word with a slash, which names no command."""
        return bool(re.fullmatch(r"/[\w:-]+", line)) and line.casefold() not in map(str.casefold, self.all)

    def as_message(self, line: str) -> str:
        """Return the line without the second slash of a command such as `//diff`."""
        return line[1:] if line.startswith("//") and line.split()[0] in self.users else line

    def as_line(self, message: str) -> str:
        """Return the message with that second slash again, without which it would run the built-in."""
        return f"/{message}" if message.split()[0] in self.built_in else message
