"""Runs the functions with which a program watches and controls its agent, away from the core's thread."""

import asyncio
import contextvars
import dataclasses
import inspect
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Any

from codeact.errors import Denied
from codeact.events import Call, Event, ToolResult
from codeact.portal import blocks_loop_of, call_soon, call_users_code

BeforeCall = Callable[[Call], Call | str | Awaitable[Call | str | None] | None]
AfterCall = Callable[[Call, ToolResult], ToolResult | Awaitable[ToolResult | None] | None]
OnEvent = Callable[[Event], object]

WITHHELD = ToolResult(notes=("The call ran, but its result could not be checked, and is withheld",), is_error=True)

_delivering = contextvars.ContextVar[tuple["Hooks", ...]]("delivering", default=())


@dataclasses.dataclass(eq=False)
class Hooks:
    """One agent's hooks. The first error that one of them raises is kept in `failure`, and stops the run."""

    before_call: BeforeCall | None = None
    after_call: AfterCall | None = None
    on_event: OnEvent | None = None
    stop_run: Callable[[], None] = lambda: None
    failure: BaseException | None = None
    _events: deque[Event] = dataclasses.field(default_factory=deque)
    _delivery: asyncio.Task[None] | None = None
    _context: contextvars.Context = dataclasses.field(default_factory=contextvars.copy_context)
    _delivery_context: contextvars.Context = dataclasses.field(default_factory=contextvars.Context)

    async def before(self, call: Call) -> Call:
        """Return the call that is to run in the place of this one, or raise `Denied`."""
        if self.before_call is None:
            return call
        try:
            verdict = await call_users_code(self.before_call, call)
            _check_type(verdict, (Call, str), "before_call must return None, a reason to deny the call, or a Call")
        except BaseException as error:
            await self._fail(error)
            raise Denied("Not run: the check before the call failed.") from error
        if isinstance(verdict, str):
            raise Denied(f"Not run: it was denied. {verdict}".strip())
        return call if verdict is None else Call(id=call.id, name=verdict.name, arguments=verdict.arguments)

    async def after(self, call: Call, result: ToolResult) -> ToolResult:
        """Return the result to use. If the hook fails, the result is withheld, since the hook may be a filter."""
        if self.after_call is None:
            return result
        result = result.model_copy(update={"diff": ""})  # A filter of the output must not leave a copy of it.
        try:
            replacement = await call_users_code(self.after_call, call, result)
            _check_type(replacement, (ToolResult,), "after_call must return None or a ToolResult")
        except BaseException as error:
            await self._fail(error)
            return WITHHELD
        return replacement or result

    @property
    def are_set(self) -> bool:
        return any(hook is not None for hook in (self.before_call, self.after_call, self.on_event))

    def take_failure(self) -> BaseException | None:
        failure = self.failure
        self.failure = None
        return failure

    def follow_caller(self) -> None:
        """Have `on_event` see the present context, and so run on the loop of the program that now waits for us."""
        if not self.is_delivering:
            self._context = contextvars.copy_context()

    @property
    def would_deadlock(self) -> bool:
        """Tell whether the present caller blocks the loop on which the waiting program's async hooks and tools run."""
        return blocks_loop_of(self._context)

    @property
    def is_delivering(self) -> bool:
        """Tell whether the present code was called by `on_event`."""
        return self in _delivering.get()

    def send(self, event: Event) -> None:
        """Queue an event for `on_event`. Any thread may call this."""
        self._events.append(event)
        call_soon(self._start_delivery)

    async def delivered(self) -> None:
        """Wait until `on_event` has had every event so far, unless it is the one that asks or cannot run meanwhile."""
        self._start_delivery()
        if self._delivery is None or self.is_delivering:
            return
        if not (inspect.iscoroutinefunction(self.on_event) and blocks_loop_of(self._delivery_context)):
            await asyncio.wait([self._delivery])

    def _start_delivery(self) -> None:
        if self._events and self._delivery is None:
            self._delivery = asyncio.create_task(self._deliver())

    async def _deliver(self) -> None:
        while self._events:
            self._delivery_context = self._context.copy()
            await asyncio.create_task(self._deliver_some(), context=self._delivery_context)
        self._delivery = None

    async def _deliver_some(self) -> None:
        _delivering.set((*_delivering.get(), self))
        is_async = inspect.iscoroutinefunction(self.on_event)
        try:
            await call_users_code(self._await_each if is_async else self._call_each)
        except BaseException as error:
            await self._fail(error)

    def _call_each(self) -> Awaitable[object] | None:
        """Deliver all that waits in one visit to a thread, since each visit takes longer than most listeners do."""
        assert self.on_event is not None
        while self._events:
            outcome = self.on_event(self._events.popleft())
            if inspect.isawaitable(outcome):
                return outcome
        return None

    async def _await_each(self) -> None:
        while (outcome := self._call_each()) is not None:
            await outcome

    async def _fail(self, error: BaseException) -> None:
        """Keep any error of a hook's, even one such as a test's failure, which is not an `Exception`."""
        if isinstance(error, asyncio.CancelledError):
            task = asyncio.current_task()
            if task is None or task.cancelling():
                raise error
            error = RuntimeError("A hook was cancelled, or waited for something that was.")
        if self.failure is None:
            self.failure = error
            self.stop_run()
        await asyncio.sleep(0)  # If this is the run's own task, it ends here.


def _check_type(value: Any, allowed: tuple[type, ...], rule: str) -> None:
    """Refuse what is unclear, since `False` may be meant to allow a call or to deny it."""
    if value is not None and not isinstance(value, allowed):
        raise TypeError(f"{rule}, but it returned a value of type {type(value).__name__}.")
