"""`ToolManager`: a set of tools, called by name or picked by a model."""

import functools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import jinja2
from jinja2.sandbox import SandboxedEnvironment

from codeact.errors import ConfigError, ModelError, ToolError
from codeact.events import UserMessage
from codeact.llm.formats.native import function_of
from codeact.llm.models import ModelChoice
from codeact.llm.prompt import Prompt
from codeact.portal import run_async, run_sync
from codeact.prompts import render
from codeact.tools.collect import ToolGroup, collect, with_files
from codeact.tools.dispatch import Dispatcher
from codeact.tools.llm_file import model_arguments
from codeact.tools.registry import registry
from codeact.tools.scope import Scope, current_scope
from codeact.tools.signatures import declarations
from codeact.tools.tool import Tool
from codeact.tools.tool_file import read_tool_file, with_implied_names

_Arguments = Mapping[str, Any] | str | None
TaskResult = tuple[Literal["success"], list[Any]] | tuple[Literal["failed"], str]


class _Names(list[str]):
    """A list of names that may also be called, since OmAgent's programs write `tool_names()`."""

    def __call__(self) -> list[str]:
        return list(self)


class ToolManager(ToolGroup):
    """A set of tools that can be called by name or picked by a model. An `Agent` takes a manager among its `tools`.

    `tools` is a list of registered names, instances, functions or `{"name": ..., **settings}`, or a
    dict from aliases to those; None means all that are registered. `llm` is a model's or a profile's
    name, a dict of `[llm]` keys, or the content of one of OmAgent's LLM files. `prompts` are Jinja
    templates of `task` and `related_info`: the user's message, or the system message and then the user's.
    """

    def __init__(
        self,
        tools: Any = None,
        llm: ModelChoice | Mapping[str, Any] = None,
        prompts: Sequence[str | Mapping[str, str]] | None = None,
    ) -> None:
        self._tools = collect(registry.names() if tools is None else with_implied_names(tools))
        self._llm = llm
        if isinstance(prompts, str):
            prompts = [prompts]
        self._prompts = [_template(prompt) for prompt in prompts or ()]

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Load a manager from YAML or JSON with a top-level `tools`, and optionally `llm` and `prompts`."""
        content, files = read_tool_file(Path(path))
        try:
            manager = cls(content["tools"], content.get("llm"), content.get("prompts"))
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None
        manager._tools = with_files(manager._tools, files)
        return manager

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    @property
    def tool_names(self) -> _Names:
        return _Names(tool.name for tool in self._tools)

    def add_tool(self, tool: Any) -> None:
        self._tools = collect([*self._tools, tool])

    def generate_schema(self, style: Literal["gpt"] = "gpt") -> list[dict[str, Any]]:
        """Return the tools in the form of OpenAI's `tools` parameter, which is the only style."""
        if style != "gpt":
            raise ConfigError(f"There is no schema of the style {style!r}. Leave it out to get OpenAI's.")
        return [function_of(tool) for tool in self._tools]

    def generate_prompt(self) -> str:
        """Return the tools as Python signatures with their descriptions."""
        return declarations(self._tools)

    def execute(self, name: str = "", args: _Arguments = None, *, tool_name: str = "") -> Any:
        """Call a tool, and return its value or raise its exception. A bad name or argument raises `ToolError`.

        `tool_name` is OmAgent's word for `name`.
        """
        return run_sync(self._execute(_one_name(name, tool_name), args, current_scope()))

    async def aexecute(self, name: str = "", args: _Arguments = None, *, tool_name: str = "") -> Any:
        return await run_async(self._execute(_one_name(name, tool_name), args, current_scope()))

    def execute_task(self, task: str, related_info: str = "") -> TaskResult:
        """Let the model pick tools and arguments. Return `("success", results)` or `("failed", why)`."""
        return run_sync(self._execute_task(task, related_info, current_scope()))

    async def aexecute_task(self, task: str, related_info: str = "") -> TaskResult:
        return await run_async(self._execute_task(task, related_info, current_scope()))

    async def _execute(self, name: str, args: _Arguments, scope: Scope) -> Any:
        try:
            arguments = json.loads(args.strip() or "{}") if isinstance(args, str) else args or {}
        except (ValueError, RecursionError) as error:
            raise ToolError(f"The arguments of {name} are not valid JSON: {error}.") from None
        if not isinstance(arguments, Mapping):
            raise ToolError(f"The arguments of {name} must be a dict or a JSON object.")
        outcome = await Dispatcher(self._tools).invoke(name, arguments, scope)
        if outcome.error:
            raise outcome.error
        return outcome.value

    @functools.cached_property
    def _model_choice(self) -> tuple[ModelChoice, dict[str, Any] | None]:
        """Return the model and its arguments. They are worked out once, so that a warning is not repeated."""
        if isinstance(self._llm, Mapping):
            return None, model_arguments(self._llm)
        return self._llm, None

    async def _execute_task(self, task: str, related_info: str, scope: Scope) -> TaskResult:
        values = {"task": task, "related_info": related_info}
        model = scope.models.get(*self._model_choice)
        *system, request = [each.render(values) for each in self._prompts] or [render("pick_tool_request", **values)]
        instructions = "\n\n".join(system) or render("pick_tool")
        try:
            reply = await model.reply(Prompt(instructions, [UserMessage(text=request)], self._tools, purpose="tools"))
        except ModelError as error:
            return "failed", str(error)
        if reply.was_cut:
            return "failed", "The model's reply was cut at its length limit, so nothing ran. Raise max_tokens."
        results = []
        dispatcher = Dispatcher(self._tools)
        for call in reply.calls:
            outcome = await dispatcher.dispatch(call, scope)
            if outcome.result.is_error:
                return "failed", f"{call.name}: {outcome.result.text}"
            results.append(outcome.value)
        return ("success", results) if results else ("failed", reply.text)


def _one_name(name: str, tool_name: str) -> str:
    if bool(name) == bool(tool_name):
        raise ToolError("Nothing ran. Give the tool's name once, as `name` or as `tool_name`.")
    return name or tool_name


def _template(prompt: str | Mapping[str, str]) -> jinja2.Template:
    try:
        return SandboxedEnvironment().from_string(prompt if isinstance(prompt, str) else prompt["template"])
    except (jinja2.TemplateSyntaxError, KeyError, TypeError) as error:
        raise ConfigError(f"A prompt is not a valid template: {error}. Write it as: Do {{{{ task }}}}") from None
