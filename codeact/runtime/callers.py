"""Serves the tool calls that code in the sandbox makes, each under the call that started that code."""

import asyncio
import contextvars
from collections import defaultdict
from collections.abc import Callable, Coroutine
from typing import Any

from codeact.runtime.variables import Variables
from codeact_worker.protocol.clock import Clock
from codeact_worker.protocol.result import Refusal
from codeact_worker.protocol.values.parts import Parcel

ToolHandler = Callable[[str, Parcel, str], Coroutine[Any, Any, Parcel]]
"""From a tool's name, its arguments and the calling code's directory, to its result."""

_MAX_OPEN_CALLS = 256


async def _no_tool(name: str, arguments: Parcel, directory: str) -> Parcel:
    raise Refusal("This sandbox has no tools.")


class Callers:
    """The code in one session that may call tools now.

    A caller is the worker's method that started the code: `bash`, `cell` or `process`.
    """

    def __init__(self) -> None:
        self.clocks: defaultdict[str, Clock] = defaultdict(Clock)
        self.variables = Variables()
        self.handler: ToolHandler = _no_tool
        self._contexts: dict[str, contextvars.Context] = {}
        self._calls: dict[asyncio.Task[Parcel], str] = {}

    def admit(self, caller: str) -> None:
        """Let it call tools. Its calls see the present context: the scope, and the values of dependencies."""
        self._contexts[caller] = contextvars.copy_context()

    async def dismiss(self, caller: str | None = None) -> None:
        """Cancel the calls of one caller or of all, and refuse more until it is admitted again."""
        self._contexts = {each: context for each, context in self._contexts.items() if caller not in (None, each)}
        if calls := [call for call, each in self._calls.items() if caller in (None, each) and call.cancel()]:
            await asyncio.wait(calls)

    async def serve(self, caller: str, name: str, arguments: Parcel, directory: str) -> Parcel:
        is_well_formed = all(isinstance(each, str) for each in (caller, name, arguments.text, directory))
        if not is_well_formed or caller not in self._contexts:
            raise Refusal("Tools cannot be called now: they work only while the agent does.")
        if len(self._calls) >= _MAX_OPEN_CALLS:
            raise Refusal(f"Nothing ran: {_MAX_OPEN_CALLS} calls may run at once. Use fewer threads.")
        call = asyncio.create_task(self.handler(name, arguments, directory), context=self._contexts[caller].copy())
        self._calls[call] = caller
        call.add_done_callback(self._calls.pop)
        try:
            with self.clocks[caller].paused():
                return await call
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task is None or task.cancelling():
                raise
            raise Refusal(f"{name} was interrupted.") from None
