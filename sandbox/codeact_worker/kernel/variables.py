"""Fetches the variables that come with a task from the host, inside the kernel."""

from __future__ import annotations

from typing import Any

from codeact_worker.client import bridge
from codeact_worker.client.calls import explained, value_in
from codeact_worker.protocol.values.parts import CannotTravel
from codeact_worker.protocol.values.previews import preview, summary

_MAX_PREVIEW_CHARS = 4000


class NotSet(Exception):
    """The error for a variable that did not arrive. The kernel prints its message alone."""


def fetch(names: list[str], namespace: dict[str, Any]) -> None:
    """Set the variables, all or none, and print what each one is. Once there is much to read, a line has to do."""
    values = {name: _value_of(name) for name in names}
    namespace.update(values)
    room = _MAX_PREVIEW_CHARS
    for name, value in values.items():
        text = preview(value) if room > 0 else summary(value)
        room -= len(text)
        print(f"{name}: {text}", end="\n\n" if "\n" in text else "\n")


def _value_of(name: str) -> Any:
    try:
        return value_in(bridge.call("variable", name=name))
    except CannotTravel as problem:
        reason = f"{explained(problem)}, as a line of .codeact/setup.sh or as sandbox.runtime_extra_deps"
    except Exception as error:  # The reader of each type raises its own kind of exception.
        reason = str(error).rstrip(".")
    raise NotSet(f"The variable {name} did not reach the kernel: {reason}.")
