"""Names the tools of servers. The user cannot rename them, so a clash must not stop the run."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

from codeact.tools.signatures import python_name

_MAX_CHARS = 64


class Origin(NamedTuple):
    """A tool's server, and what that calls it."""

    server: str
    name: str


class Names:
    """Gives each tool a name that providers and Python accept. It never changes, whatever tools come later."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self._names: dict[Origin, str] = {}
        self._warn = warn

    def __getitem__(self, origin: Origin) -> str:
        return self._names[origin]

    def add(self, origins: list[Origin], reserved: Collection[str]) -> None:
        """Name the new tools. Where a name is not one server's alone, the server's name goes in front."""
        new = [origin for origin in origins if origin not in self._names]
        taken: dict[str, str | None] = dict.fromkeys(map(python_name, reserved))
        taken |= {python_name(name): origin.server for origin, name in self._names.items()}
        claims = {(origin.server, python_name(_allowed(origin.name))) for origin in new}
        servers_with = Counter(name for _, name in claims)
        # Of `a.b` and `a_b`, the one that needs no change keeps its name.
        for origin in sorted(new, key=lambda each: python_name(each.name) != each.name):
            wanted = _allowed(origin.name)
            owner = taken.get(python_name(wanted), origin.server)
            if servers_with[python_name(wanted)] > 1 or owner != origin.server:
                wanted = _allowed(python_name(f"{origin.server}_{wanted}"))
            numbered = (f"{wanted[: _MAX_CHARS - 4]}_{number}" for number in itertools.count(2))
            name = next(each for each in itertools.chain([wanted], numbered) if python_name(each) not in taken)
            if name != wanted:
                self._warn(
                    f"The tool {origin.name} of the MCP server {origin.server} is called {python_name(name)} here, "
                    f"because another is called {python_name(wanted)}."
                )
            self._names[origin] = name
            taken[python_name(name)] = origin.server


def _allowed(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:_MAX_CHARS] or "tool"
