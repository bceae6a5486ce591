"""The one path of every call, be it a model's, a plan's or sandbox code's.

A call is validated, shown to `before_call`, recorded, approved and run. Its result is shown to `after_call`,
and then recorded.
"""

import asyncio
import contextlib
import logging
import secrets
from collections.abc import Collection, Iterable, Mapping
from typing import Any, NamedTuple

from codeact.deadlines import awake_timeout
from codeact.errors import Denied, SandboxError, Stopped, StorageError, ToolError
from codeact.events import Call, Notice, Observation, ToolCall, ToolResult
from codeact.hooks import WITHHELD
from codeact.masking import Masker, has_mask
from codeact.portal import in_thread
from codeact.text import is_plain
from codeact.tools.arguments import normalised, validated, validated_in_thread
from codeact.tools.arrivals import Arrivals
from codeact.tools.fitting import fitted
from codeact.tools.iterators import collected
from codeact.tools.paths import PathRules, SharedFolders
from codeact.tools.results import (
    as_result,
    as_result_for_model,
    can_be_made_from_text,
    json_values,
    recordable,
    shortened,
    value_from,
)
from codeact.tools.scope import Scope
from codeact.tools.tool import Tool
from codeact.tracing.spans import span
from codeact_worker.protocol.values.parts import CannotTravel

NOT_RUN = ToolResult(notes=("Not run",), is_error=True, state="interrupted")
_CANNOT_BE_CHANGED = ToolResult(
    output="The result is withheld: a hook changed its text, and a frame, an array, an image or large data cannot be "
    "made from that. Ask for other data.",
    is_error=True,
)

# The model never reads a nested call's result, and a loop can make thousands.
_NESTED_CHARS = 2000
_APPROVED_CHARS = 1_000_000
_LISTED_NAMES = 30
_REVIEW_SECONDS = 5
_RESULT_FIELDS = tuple(ToolResult.model_fields)

_logger = logging.getLogger("codeact.tools")
_logger.addHandler(logging.NullHandler())  # A traceback is printed only for a program that has set up logging.


class Outcome(NamedTuple):
    """How a call ended: the result for the model, and the value or the error for code."""

    result: ToolResult
    value: Any = None
    error: Exception | None = None


class SandboxOrigin(NamedTuple):
    """Says that a call's paths are those of a sandbox, as when its code or the agent's model makes the call."""

    folders: SharedFolders
    directory: str = ""
    """Where a relative path starts, if not in the workspace."""
    is_json: bool = True
    """Whether the arguments are known to have only JSON's types."""


class Dispatcher:
    """Runs calls of a set of tools. Whatever is wrong with a call or its tool is an outcome, and not an exception."""

    def __init__(self, tools: Iterable[Tool]) -> None:
        self._tools = {name: tool for tool in tools for name in (tool.name, *tool.aliases)}
        self._warned: set[str] = set()

    def get(self, name: str) -> Tool | None:
        return self._tools.get(name)

    def find(self, name: str) -> Tool:
        if name not in self._tools:
            names = ", ".join(list(dict.fromkeys(each.name for each in self._tools.values()))[:_LISTED_NAMES])
            raise ToolError(f"The tool {name!r} is not available. The tools are: {names}.")
        return self._tools[name]

    def warn_once(self, warnings: Iterable[str], scope: Scope) -> None:
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                scope.record(Notice(text=warning))

    async def dispatch(self, call: Call, scope: Scope, origin: SandboxOrigin | None = None) -> Outcome:
        """Run a model's call."""
        return await _Dispatch(self, call, call.arguments, scope, origin).run()

    async def invoke(
        self,
        name: str,
        arguments: Mapping[str, Any],
        scope: Scope,
        is_trusted: bool = False,
        origin: SandboxOrigin | None = None,
    ) -> Outcome:
        """Run a call that code or a plan makes, with any Python values. A trusted one skips hooks and approval."""
        if origin is None and not all(map(is_plain, arguments.values())):
            arguments = await in_thread(collected, arguments)
        call = Call(id=f"code-{secrets.token_hex(5)}", name=name, arguments=await _recordable(arguments, _NESTED_CHARS))
        return await _Dispatch(self, call, arguments, scope, origin, is_from_code=True, is_trusted=is_trusted).run()


class _Dispatch:
    """One call on its way."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        call: Call,
        arguments: Mapping[str, Any] | str,
        scope: Scope,
        origin: SandboxOrigin | None,
        is_from_code: bool = False,
        is_trusted: bool = False,
    ) -> None:
        self._dispatcher = dispatcher
        self._recorded = call
        """The call as the log has it."""
        self._arguments = arguments
        self._scope = scope
        self._origin = origin
        self._is_from_code = is_from_code
        self._is_trusted = is_trusted
        self._is_read = is_trusted or not is_from_code
        """Whether a model or the user reads the result. Code takes the value instead."""
        self._shown: Call | None = None
        """The call as hooks see it. It stays None if none is to see it."""
        self._started_tool: Tool | None = None
        self._has_ended = False

    async def run(self) -> Outcome:
        try:
            outcome = await self._attempt()
            self._has_ended = True
            outcome = await self._reviewed(outcome)
        except asyncio.CancelledError as cancellation:
            result = NOT_RUN
            try:
                result = await self._interrupted(cancellation)
            finally:
                conclude(self._recorded, result, self._scope)
            raise
        except (SandboxError, Stopped) as error:  # Only the user can mend these.
            conclude(self._recorded, ToolResult(output=str(error), is_error=True), self._scope)
            raise
        conclude(self._recorded, outcome.result, self._scope)
        return outcome

    async def _attempt(self) -> Outcome:
        try:
            with span(self._recorded.name, {"arguments": self._recorded.arguments}) as traced:
                tool, values = await self._admit()
                outcome = await self._execute(tool, values)
                traced.output = outcome.value
            return outcome
        except asyncio.CancelledError:
            task = asyncio.current_task()
            if task is None or task.cancelling():
                raise
            return _failure(ToolError("The tool cancelled itself."))
        except (SandboxError, StorageError, Stopped):
            raise
        except Exception as error:
            if not isinstance(error, ToolError):
                _logger.error("The tool %s raised an exception.", self._recorded.name, exc_info=error)
            return _failure(error)

    async def _admit(self) -> tuple[Tool, dict[str, Any]]:
        """Return the tool to run and its validated arguments, once nothing stands in the way."""
        scope = self._scope
        try:
            tool, values = await self._validate(self._recorded.name)
            if scope.hooks.before_call and not self._is_trusted:
                tool, values = await self._ask_hook(tool, values)
        finally:
            scope.record(ToolCall(**vars(self._recorded), parent=scope.parent))
        if self._is_trusted:
            return tool, values
        if not self._is_from_code and not tool.is_harmless(values):
            _refuse_masks(self._recorded, scope)
        if scope.hooks.after_call and self._shown is None:
            self._shown = await self._for_hook(tool, values)
        if scope.parent is not None:
            scope.models.check_budget()
        if scope.approver and not tool.is_harmless(values):
            arguments = await _recordable(values, _APPROVED_CHARS)
            await scope.approve(Call(id=self._recorded.id, name=tool.name, arguments=arguments))
        await scope.hooks.delivered()
        if scope.hooks.failure is not None:
            raise Denied("Not run: a hook has failed, so the run is ending.")
        return tool, values

    async def _validate(self, name: str, from_hook: Collection[str] = ()) -> tuple[Tool, dict[str, Any]]:
        """`from_hook` names the arguments that `before_call` has set, whose paths are the host's already."""
        tool = self._dispatcher.find(name)
        origin = self._origin
        if origin and not tool.has_own_client and (tool.takes_paths or tool.takes_secrets or not origin.is_json):
            arrivals = Arrivals()
            values = await in_thread(_validated_from_sandbox, tool, self._arguments, origin, from_hook, arrivals)
            self._dispatcher.warn_once(arrivals.warnings, self._scope)
            return tool, values
        if tool.is_built_in:
            return tool, validated(tool, self._arguments)
        return tool, await validated_in_thread(tool, self._arguments)

    async def _ask_hook(self, tool: Tool, values: dict[str, Any]) -> tuple[Tool, dict[str, Any]]:
        """Return what `before_call` wants to run, which is then also what the log gets."""
        shown = await self._for_hook(tool, values)
        call = await self._scope.hooks.before(shown.model_copy(deep=True))  # It may change that one in place.
        if call == shown:
            self._shown = shown
            return tool, values
        given = normalised(tool, self._arguments)
        self._arguments = call.arguments
        if isinstance(call.arguments, dict) and isinstance(shown.arguments, dict):
            recorded = await _recordable(call.arguments, _NESTED_CHARS if self._is_from_code else _APPROVED_CHARS)
            self._recorded = Call(id=call.id, name=call.name, arguments=recorded)
            if call.name == tool.name:
                kept = _left_alone(given, shown.arguments, call.arguments)
                self._arguments = call.arguments | kept
                return await self._validate(call.name, call.arguments.keys() - kept.keys())
        return await self._validate(call.name)

    async def _for_hook(self, tool: Tool, values: dict[str, Any]) -> Call:
        """Return the call with the names and values that the tool gets, so that no other spelling slips past a hook."""
        if tool.is_built_in:
            given = normalised(tool, self._arguments)
            values = {name: value for name, value in values.items() if name in given}
        arguments = values if all(map(is_plain, values.values())) else await in_thread(json_values, values)
        return Call(id=self._recorded.id, name=tool.name, arguments=arguments)

    async def _execute(self, tool: Tool, values: dict[str, Any]) -> Outcome:
        inner = self._scope.under(self._recorded.id)
        self._started_tool = tool
        with inner.entered(), contextlib.nullcontext() if tool.is_built_in else inner.running_users_tool():
            if tool.has_own_timeout:
                return await self._call(tool, values)
            seconds = inner.settings.tools.timeout
            try:
                async with awake_timeout(seconds) as limit:
                    return await self._call(tool, values)
            except TimeoutError:
                if limit.expired():
                    raise _GivenUp(f"{tool.name} was given up after {seconds:g} s (tools.timeout).") from None
                raise

    async def _call(self, tool: Tool, values: dict[str, Any]) -> Outcome:
        """Turning a value into text may run the user's code, such as a property."""
        value = await tool.handler(**values)
        if isinstance(value, ToolResult):
            return Outcome(value, value)
        if is_plain(value):
            return Outcome(as_result(value), value)
        return Outcome(await in_thread(as_result_for_model if self._is_read else as_result, value), value)

    async def _reviewed(self, outcome: Outcome) -> Outcome:
        """Let `after_call` see the whole result, and only then cut it to size."""
        tool = self._started_tool
        result = await self._after_hook(outcome.result)
        if tool is not None and result is not outcome.result and result != outcome.result:
            if self._is_from_code and not can_be_made_from_text(outcome.value):
                result = _CANNOT_BE_CHANGED
            if result.is_error:
                outcome = Outcome(result, error=ToolError(result.text))
            else:
                outcome = Outcome(result, await in_thread(value_from, result, outcome.value, tool.output_type))
        elif tool is not None and tool.is_built_in and isinstance(outcome.value, ToolResult):
            return outcome  # It has kept to its own limit.
        is_unread = not self._is_read and not isinstance(outcome.value, ToolResult)
        max_chars = _NESTED_CHARS if is_unread else self._scope.models.max_message_chars
        return outcome._replace(result=shortened(result, max_chars))

    async def _after_hook(self, result: ToolResult) -> ToolResult:
        if self._shown is None or self._started_tool is None or result.state == "denied":
            return result
        return await self._scope.hooks.after(self._shown, result)

    async def _interrupted(self, cancellation: asyncio.CancelledError) -> ToolResult:
        """A cancelled tool may pass on what it had produced, as the argument of its `CancelledError`."""
        if self._started_tool is None:
            return NOT_RUN
        if self._has_ended:  # The model must not take it for a call to repeat.
            return WITHHELD
        partial = ToolResult()
        if cancellation.args and isinstance(cancellation.args[0], ToolResult):
            partial = cancellation.args[0]
            cancellation.args = ()  # It is not also the result of an enclosing call.
        notes = (*partial.notes, "Interrupted before it finished")
        result = partial.model_copy(update={"notes": notes, "is_error": True, "state": "interrupted"})
        if not (result.output or result.images):
            return result
        try:
            async with asyncio.timeout(_REVIEW_SECONDS):
                return await self._after_hook(result)
        except (TimeoutError, asyncio.CancelledError):
            return WITHHELD


class _GivenUp(ToolError):
    """A call that ran past `tools.timeout`."""


def conclude(call: Call, result: ToolResult, scope: Scope) -> None:
    """Record the call's result."""
    fields = {name: getattr(result, name) for name in _RESULT_FIELDS}
    scope.record(Observation(**fields, id=call.id, name=call.name, parent=scope.parent))


def _refuse_masks(call: Call, scope: Scope) -> None:
    """Refuse a model's call that has copied a secret's mask, which would then be written over the secret itself."""
    text = repr(call.arguments)
    if has_mask(text) and (mask := Masker(scope.settings).mask_in(text)):
        raise ToolError(
            f"Nothing ran: {mask} only stands for a secret that you are not shown, and is not its value. "
            "Leave the secret where it is: edit around it, or have your code read it from its file or variable."
        )


def _validated_from_sandbox(
    tool: Tool,
    arguments: Mapping[str, Any] | str,
    origin: SandboxOrigin,
    from_hook: Collection[str],
    arrivals: Arrivals,
) -> dict[str, Any]:
    paths = PathRules(origin.folders, origin.directory, translates_text=tool.takes_paths)
    given = normalised(tool, arguments)
    untrusted = {name: value for name, value in given.items() if name not in from_hook}
    try:
        ready = fitted(untrusted, tool.adapter, [tool.parameters, tool.python_schemas[0]], paths, arrivals)
        values = validated(tool, given | ready)
        arrivals.check(ready, values)
        if tool.takes_paths:
            paths.check([values.get(name) for name in untrusted])
    except CannotTravel as problem:
        raise ToolError(f"Nothing ran: {problem}.") from None
    return values


async def _recordable(arguments: Mapping[str, Any], max_chars: int) -> dict[str, Any]:
    if all(map(is_plain, arguments.values())):
        return recordable(arguments, max_chars)
    return await in_thread(recordable, arguments, max_chars)


def _left_alone(given: dict[str, Any], shown: dict[str, Any], changed: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments that a hook has not changed as they were given, to be neither JSON nor validated twice."""
    return {
        name: given[name]
        for name, value in changed.items()
        if name in given and name in shown and type(value) is type(shown[name]) and value == shown[name]
    }


def _failure(error: Exception) -> Outcome:
    text = str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"
    result = as_result(text).model_copy(update={"is_error": True})
    if isinstance(error, Denied):
        result = result.model_copy(update={"state": "denied"})
    elif isinstance(error, _GivenUp):
        result = result.model_copy(update={"state": "interrupted"})
    return Outcome(result, error=error)
