"""A sandbox together with the tools that the settings switch on."""

import asyncio
import itertools
from collections.abc import Collection
from typing import Any

from codeact.builtin.context import Context
from codeact.builtin.execute_bash import execute_bash
from codeact.builtin.execute_ipython_cell import execute_ipython_cell
from codeact.builtin.finish import finish
from codeact.builtin.str_replace_editor import str_replace_editor
from codeact.builtin.think import think
from codeact.config.schema import Settings
from codeact.events import Call, Listener, ToolResult
from codeact.runtime.runtime import Runtime
from codeact.tools.dispatch import Dispatcher
from codeact.tools.tool import Handler, Tool
from codeact_worker.result import Refusal

CELL = execute_ipython_cell.__name__

# Each with the other names that it answers to.
_BUILTINS: dict[Handler, tuple[str, ...]] = {
    execute_bash: ("bash", "terminal"),
    execute_ipython_cell: (),
    str_replace_editor: ("file_editor",),
    think: (),
    finish: (),
}


class Toolbox:
    def __init__(self, settings: Settings, record: Listener) -> None:
        self.runtime = Runtime(settings, record)
        self.context = Context(settings, self.runtime)
        disabled = {*settings.agent.disabled_tools, *([] if settings.agent.codeact_enable_jupyter else [CELL])}
        every = [Tool.from_function(function, self.context, aliases=names) for function, names in _BUILTINS.items()]
        self.tools = [tool for tool in every if disabled.isdisjoint([tool.name, *tool.aliases])]
        self.warnings = _warnings(settings, disabled.difference(*([tool.name, *tool.aliases] for tool in every)))
        self.dispatcher = Dispatcher(self.tools, record)
        self._running: list[Call] = []
        self._inner_calls: set[asyncio.Task[ToolResult]] = set()
        self._numbers = itertools.count(1)
        # A cell that waited for another cell would wait for ever.
        self._functions = {tool.name: tool for tool in self.tools if tool.name != CELL}
        self.runtime.offer([_as_function(tool) for tool in self._functions.values()], self._call_from_code)

    @property
    def names(self) -> list[str]:
        return [tool.name for tool in self.tools]

    async def run(self, call: Call) -> ToolResult:
        self._running.append(call)
        try:
            return await self.dispatcher.dispatch(call)
        finally:
            self._running.remove(call)
            if call.name == CELL and self._inner_calls:  # None may report after its cell, let alone after the run.
                for task in self._inner_calls:
                    task.cancel()
                await asyncio.wait(self._inner_calls)

    async def _call_from_code(self, name: str, arguments: dict[str, Any]) -> str:
        cell = next((call for call in self._running if call.name == CELL), None)
        if cell is None or name not in self._functions:
            raise Refusal(f"{name} cannot be called now: tools work only while a cell runs.")
        call = Call(id=f"code-{next(self._numbers)}", name=name, arguments=arguments)
        task = asyncio.ensure_future(self.dispatcher.dispatch(call, parent=cell.id))
        self._inner_calls.add(task)
        task.add_done_callback(self._inner_calls.discard)
        try:
            await asyncio.wait([task])
        finally:
            task.cancel()
        if task.cancelled():
            raise Refusal(f"{name} was stopped, because its cell ended.")
        if (result := task.result()).is_error:
            raise Refusal(result.text)
        return result.text


def _as_function(tool: Tool) -> dict[str, Any]:
    parameters = {name: field.is_required() for name, field in tool.input_model.model_fields.items()}
    return {"name": tool.name, "description": tool.description, "parameters": parameters}


def _warnings(settings: Settings, unknown: Collection[str]) -> list[str]:
    warnings = [f"agent.disabled_tools names no such tool: {', '.join(sorted(unknown))}."] if unknown else []
    if settings.agent.codeact_enable_llm_editor:
        warnings.append("agent.codeact_enable_llm_editor is on, but this version has only str_replace_editor.")
    return warnings
