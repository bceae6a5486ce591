"""Where a call runs: under which conversation and which other call.

A context variable carries it, because it has to pass through the user's own code: a tool may call a
planned app, whose events and cost still belong to the conversation.
"""

import contextlib
import dataclasses
import logging
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from codeact.config.loader import load
from codeact.config.schema import Settings
from codeact.errors import ToolError
from codeact.events import Call, Event, Listener, Notice, Progress, ToolResult
from codeact.llm.ledger import Ledger
from codeact.llm.models import Models
from codeact.llm.scripted import ScriptedModel

MAX_DEPTH = 8


class Programs(Protocol):
    async def run_program(
        self, *argv: str, stdin: str = "", timeout: float | None = None, max_chars: int | None = None
    ) -> ToolResult: ...

    async def call(self, method: str, deadline: float, **params: object) -> ToolResult: ...


@dataclass(frozen=True)
class Scope:
    settings: Settings
    record: Listener
    models: Models
    sandbox: Programs | None = None
    approve: Callable[[Call], Awaitable[None]] | None = None
    """Raises `ToolError` to deny the call."""
    parent: str | None = None
    depth: int = 0

    @classmethod
    def alone(cls, settings: Settings, script: ScriptedModel | None = None) -> "Scope":
        """Outside any conversation. It has a ledger of its own, and what the user should know goes to a logger."""
        ledger = Ledger()

        def record(event: Event) -> None:
            ledger.apply(event)
            if isinstance(event, Notice | Progress):
                level = logging.WARNING if isinstance(event, Notice) else logging.INFO
                logging.getLogger("codeact").log(level, "%s", event.text)

        return cls(settings, record, Models(settings, record, ledger, script))

    def under(self, call: str) -> "Scope":
        if self.depth >= MAX_DEPTH:
            raise ToolError(f"Nothing ran: calls may nest {MAX_DEPTH} deep, and this one is deeper.")
        return dataclasses.replace(self, parent=call, depth=self.depth + 1)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current = ContextVar[Scope | None]("scope", default=None)


def enclosing_scope() -> Scope | None:
    return _current.get()


def current_scope() -> Scope:
    return enclosing_scope() or Scope.alone(load([], None).settings)
