"""The one path of every call, whether a model or sandbox code made it: record, validate, run, record."""

import asyncio
from collections.abc import Sequence

from codeact.errors import CodeactError
from codeact.events import Call, Listener, Observation, ToolCall, ToolResult
from codeact.tools.arguments import BadCall, validated
from codeact.tools.tool import Tool


class Dispatcher:
    def __init__(self, tools: Sequence[Tool], record: Listener) -> None:
        self._names = [tool.name for tool in tools]
        self._tools = {name: tool for tool in tools for name in (tool.name, *tool.aliases)}
        self._record = record

    async def dispatch(self, call: Call, parent: str | None = None) -> ToolResult:
        """Whatever is wrong with the call or the tool is a result that the model can act on."""
        self._record(ToolCall(**vars(call), parent=parent))
        try:
            result = await self._run(call)
        except asyncio.CancelledError:
            self.conclude(call, ToolResult(notes=("Interrupted before it finished",), is_error=True), parent)
            raise
        self.conclude(call, result, parent)
        return result

    def conclude(self, call: Call, result: ToolResult, parent: str | None = None) -> None:
        self._record(Observation(**vars(result), id=call.id, name=call.name, parent=parent))

    async def _run(self, call: Call) -> ToolResult:
        try:
            if (tool := self._tools.get(call.name)) is None:
                raise BadCall(f"The tool {call.name!r} is not available. The tools are: {', '.join(self._names)}.")
            value = await tool.handler(**validated(tool, call.arguments))
        except BadCall as error:
            return ToolResult(output=str(error), is_error=True)
        except CodeactError:  # Only the user can mend these.
            raise
        except Exception as error:
            return ToolResult(output=f"{type(error).__name__}: {error}", is_error=True)
        return value if isinstance(value, ToolResult) else ToolResult(output=str(value))
