"""Where a call runs: under which conversation and which other call.

A context variable carries it, because it has to pass through the user's own code: a tool may call a
planned app, whose events and cost still belong to the conversation.
"""

import contextlib
import dataclasses
import logging
import threading
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from codeact.config.loader import load
from codeact.config.schema import Settings
from codeact.errors import ToolError
from codeact.events import Call, Event, Listener, Notice, Progress, ToolResult
from codeact.hooks import Hooks
from codeact.llm.ledger import Ledger
from codeact.llm.models import Models
from codeact.llm.scripted import ScriptedModel

MAX_DEPTH = 8
LOST_SCOPE = (
    "This thread does not know which agent it works for. "
    "Start it with asyncio.to_thread, or as pool.submit(contextvars.copy_context().run, function, ...)."
)


class Programs(Protocol):
    """The part of a sandbox that a registered tool uses."""

    async def run_program(
        self, *argv: str, stdin: str = "", timeout: float | None = None, max_chars: int | None = None
    ) -> ToolResult: ...

    async def call(self, method: str, deadline: float, **params: object) -> ToolResult: ...


@dataclass(frozen=True, eq=False)
class Scope:
    """All that a call needs of the conversation that it belongs to."""

    settings: Settings
    record: Listener
    models: Models
    sandbox: Programs | None = None
    hooks: Hooks = dataclasses.field(default_factory=Hooks)
    approver: Callable[[Call, "Scope"], Awaitable[None]] | None = None
    parent: str | None = None
    """The id of the call that this scope lies inside, or `setup` or `user` for calls that the model does not see."""
    outer: "Scope | None" = None
    """The scope in which that call was made."""
    depth: int = 0
    may_be_stray: bool = False
    """Whether it was made for a thread that may be working for an agent, whose own scope did not reach it."""

    @classmethod
    def alone(cls, settings: Settings, script: ScriptedModel | None = None) -> "Scope":
        """Return a scope outside any conversation. It has its own ledger, and its notices go to a logger."""
        ledger = Ledger()

        def record(event: Event) -> None:
            ledger.apply(event)
            if isinstance(event, Notice | Progress):
                level = logging.WARNING if isinstance(event, Notice) else logging.INFO
                logging.getLogger("codeact").log(level, "%s", event.text)

        return cls(settings, record, Models(settings, record, ledger, script))

    async def approve(self, call: Call) -> None:
        """Ask for the user's approval if the call needs it. Raises `Denied` if it does not get it."""
        if self.approver is not None:
            await self.approver(call, self)

    def under(self, call_id: str) -> "Scope":
        """Return the scope for what happens inside a call."""
        if self.depth >= MAX_DEPTH:
            raise ToolError(f"Nothing ran: calls may nest {MAX_DEPTH} deep, and this one is deeper.")
        return dataclasses.replace(self, parent=call_id, outer=self, depth=self.depth + 1)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextlib.contextmanager
    def running_users_tool(self) -> Iterator[None]:
        """Note that a user's tool runs for a sandbox's owner, since threads that it starts will lack this scope."""
        if self.sandbox is not None:
            _running_users_tools.add(self)
        try:
            yield
        finally:
            _running_users_tools.discard(self)


_current = ContextVar[Scope | None]("scope", default=None)
_running_users_tools: set[Scope] = set()


def current_scope() -> Scope:
    """Return the scope of the running call, or else one that has the user's usual settings.

    A thread pool passes no context variables on, and nothing tells whose work one of its threads does. So while any
    agent's tool is running, a thread without a scope may be one of that tool's.
    """
    if (scope := _current.get()) is not None:
        return scope
    scope = Scope.alone(load([], None).settings)
    if not _running_users_tools or threading.current_thread() is threading.main_thread():
        return scope
    logging.getLogger("codeact").warning("No agent's settings, budget or hooks apply to this call. %s", LOST_SCOPE)
    return dataclasses.replace(scope, may_be_stray=True)
