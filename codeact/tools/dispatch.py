"""The one path of every call, be it a model's, a plan's or sandbox code's: record, validate, approve, run, record."""

import asyncio
import secrets
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from codeact.deadlines import awake_timeout
from codeact.errors import SandboxError, Stopped, StorageError, ToolError
from codeact.events import Call, Observation, ToolCall, ToolResult
from codeact.text import as_text
from codeact.tools.arguments import validated
from codeact.tools.results import as_result, recordable
from codeact.tools.scope import Scope
from codeact.tools.tool import Tool
from codeact.tracing.spans import span

# The model never reads a nested call's result, and a loop can make thousands.
_NESTED_CHARS = 2000
_LISTED_NAMES = 30


class Outcome(NamedTuple):
    result: ToolResult
    value: Any = None
    error: Exception | None = None


class Dispatcher:
    """Whatever is wrong with a call or its tool is an outcome that the caller can act on."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools = {name: tool for tool in tools for name in (tool.name, *tool.aliases)}

    def find(self, name: str) -> Tool | None:
        return self._tools.get(name)

    async def dispatch(self, call: Call, scope: Scope) -> Outcome:
        """A model's call."""
        return await self._dispatch(call, call.arguments, scope, scope.settings.llm.max_message_chars)

    async def invoke(self, name: str, arguments: Mapping[str, Any], scope: Scope) -> Outcome:
        """A call that code or a plan makes, with any Python values."""
        call = Call(id=f"code-{secrets.token_hex(5)}", name=name, arguments=recordable(arguments, _NESTED_CHARS))
        return await self._dispatch(call, arguments, scope, _NESTED_CHARS)

    async def _dispatch(self, call: Call, arguments: Mapping[str, Any] | str, scope: Scope, max_chars: int) -> Outcome:
        scope.record(ToolCall(**vars(call), parent=scope.parent))
        try:
            with span(call.name, {"arguments": call.arguments}) as traced:
                value = traced.output = await self._run(call, arguments, scope)
            outcome = Outcome(as_result(value, max_chars), value)
        except asyncio.CancelledError as cancellation:
            task = asyncio.current_task()
            if task is None or task.cancelling():
                conclude(call, _interrupted(cancellation), scope)
                raise
            outcome = _failure(ToolError("The tool cancelled itself."), max_chars)
        except (SandboxError, StorageError, Stopped) as error:  # Only the user can mend these.
            if not isinstance(error, StorageError):
                conclude(call, ToolResult(output=str(error), is_error=True), scope)
            raise
        except Exception as error:
            outcome = _failure(error, max_chars)
        conclude(call, outcome.result, scope)
        return outcome

    async def _run(self, call: Call, arguments: Mapping[str, Any] | str, scope: Scope) -> Any:
        if (tool := self.find(call.name)) is None:
            names = ", ".join(list(dict.fromkeys(each.name for each in self._tools.values()))[:_LISTED_NAMES])
            raise ToolError(f"The tool {call.name!r} is not available. The tools are: {names}.")
        values, inner = validated(tool, arguments), scope.under(call.id)
        if scope.parent is not None:
            scope.models.check_budget()
        if scope.approve and not tool.is_harmless(values):
            await scope.approve(Call(id=call.id, name=tool.name, arguments=recordable(values, 1_000_000)))
        with inner.entered():
            if tool.has_own_timeout:
                return await tool.handler(**values)
            try:
                async with awake_timeout(seconds := scope.settings.tools.timeout) as limit:
                    return await tool.handler(**values)
            except TimeoutError:
                if limit.expired():
                    raise ToolError(f"{tool.name} was given up after {seconds:g} s (tools.timeout).") from None
                raise


def conclude(call: Call, result: ToolResult, scope: Scope) -> None:
    scope.record(Observation(**vars(result), id=call.id, name=call.name, parent=scope.parent))


def _interrupted(cancellation: asyncio.CancelledError) -> ToolResult:
    """A cancelled tool may pass on what it had produced, as the argument of its `CancelledError`."""
    partial = ToolResult()
    if cancellation.args and isinstance(cancellation.args[0], ToolResult):
        partial = cancellation.args[0]
        cancellation.args = ()  # It is not also the result of an enclosing call.
    return partial.model_copy(update={"notes": (*partial.notes, "Interrupted before it finished"), "is_error": True})


def _failure(error: Exception, max_chars: int) -> Outcome:
    text = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
    return Outcome(ToolResult(output=as_text(text, max_chars), is_error=True), error=error)
