"""Calls the host with Python values, and turns what comes back into values of the sandbox."""

from __future__ import annotations

import collections
import os
import pathlib
from collections.abc import Callable
from typing import Any

from codeact_worker.client import bridge, classes
from codeact_worker.client.bridge import ToolError
from codeact_worker.protocol.values import codec
from codeact_worker.protocol.values.parts import CannotTravel, MissingLibrary, Parcel

_READERS: codec.Readers = {
    **codec.READERS,
    "record": lambda content: classes.make_record(*content),
    "enum": lambda content: classes.make_member(*content),
    "path": pathlib.Path,
}
finished: collections.Counter[str] = collections.Counter()
"""How often each tool has run to its end. The kernel clears this before each cell."""


def call_tool(name: str, arguments: dict[str, Any], path: Callable[[Any], str] = os.fspath) -> Any:
    """Run a tool on the host, and return its value."""
    try:
        text, data = codec.dumps(arguments, path)
    except CannotTravel as problem:
        raise ToolError(f"Nothing ran, since an argument cannot be sent: {explained(problem)}.") from None
    reply = bridge.call("tool", data, name=name, arguments=text, directory=_directory())
    finished[name] += 1
    try:
        return value_in(reply)
    except CannotTravel as problem:
        raise ToolError(f"{name} ran, but its result did not arrive: {explained(problem)}.") from None


def value_in(reply: dict[str, Any]) -> Any:
    return codec.loads(Parcel(**reply), _READERS)


def explained(problem: CannotTravel) -> str:
    if isinstance(problem, MissingLibrary):
        return f"the sandbox lacks {problem.package}. Add it there with `pip install {problem.package}`"
    return str(problem)


def _directory() -> str:
    try:
        return os.getcwd()
    except OSError:  # It has been deleted.
        return "/"
