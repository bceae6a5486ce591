"""Tools as classes: `BaseTool`, with its arguments in an `ArgSchema`."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

from pydantic import BaseModel, ConfigDict, ModelWrapValidatorHandler, field_validator, model_validator
from pydantic._internal._model_construction import ModelMetaclass
from pydantic.fields import FieldInfo

from codeact.errors import DefinitionError
from codeact.portal import run_async, run_sync
from codeact.tools.arg_schema import ArgSchema as ArgSchema
from codeact.tools.arguments import validated
from codeact.tools.callables import docstring_of, name_of
from codeact.tools.function import tool_of
from codeact.tools.hints import Hints
from codeact.tools.iterators import call_and_collect
from codeact.tools.modules import files_of
from codeact.tools.names import NAMELESS
from codeact.tools.parameters import handler_of, unwrapped
from codeact.tools.tool import Tool


class _AcceptsBareOverrides(ModelMetaclass):
    """A metaclass that allows `description = "..."` without an annotation, which Pydantic would refuse."""

    def __new__(mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], **options: Any) -> Any:
        inherited = {key: field for base in bases for key, field in getattr(base, "model_fields", {}).items()}
        bare = {key: namespace.pop(key) for key in inherited if key in namespace and key in BaseTool.model_fields}
        new_class: Any = super().__new__(mcs, name, bases, namespace, **options)
        for key, value in bare.items():
            new_class.model_fields[key] = FieldInfo.from_annotated_attribute(inherited[key].annotation, value)
        if bare:
            new_class.model_rebuild(force=True, raise_errors=False)
        return new_class


class BaseTool(BaseModel, metaclass=_AcceptsBareOverrides):
    """The base class of tools. Set `description` and `args_schema`, and define `_run`, `_arun` or both.

    In place of those methods, an instance may be given a function as `func`.
    Other annotated attributes are the tool's settings, which a manager's list or file can fill.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid", coerce_numbers_to_str=True)

    name: str = ""
    description: str = ""
    args_schema: ArgSchema | None = None
    if TYPE_CHECKING:  # It is not a field, so that a subclass is free to have a setting or a method of this name.
        func: Callable[..., Any] | None = None

    @field_validator("args_schema", mode="before")
    @classmethod
    def _read_args_schema(cls, given: Any) -> Any:
        return ArgSchema(**given) if isinstance(given, Mapping) else given

    @model_validator(mode="wrap")
    @classmethod
    def _is_complete(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        has_methods = hasattr(cls, "_run") or hasattr(cls, "_arun")
        function = None
        if isinstance(given, dict) and "func" not in cls.model_fields and not has_methods:
            given = dict(given)
            function = given.pop("func", None)
        made = validate(given)
        if function is not None:
            vars(made)["func"] = function
        if callable(function) and cls is BaseTool and name_of(function) != NAMELESS:
            made.name = made.name or name_of(function)
        made.name = made.name or cls.__name__
        if not (hasattr(made, "_run") or hasattr(made, "_arun") or callable(getattr(made, "func", None))):
            raise DefinitionError(f"{made.name} cannot be a tool: it has no _run, no _arun and no function as func.")
        return made

    def run(self, args: Mapping[str, Any] | None = None) -> Any:
        """Validate the arguments, and return the tool's own value. Bad ones raise `ToolError`."""
        tool = self._as_tool()
        values = validated(tool, args or {})
        return self._run(**values) if hasattr(self, "_run") else run_sync(tool.handler(**values))

    async def arun(self, args: Mapping[str, Any] | None = None) -> Any:
        tool = self._as_tool()
        return await run_async(tool.handler(**validated(tool, args or {})))

    def _as_tool(self) -> Tool:
        method: Any = getattr(self, "_arun", None) or getattr(self, "_run", None)
        if method is None:
            return self._tool_of_func()

        async def handle(**arguments: Any) -> Any:
            return await call_and_collect(method, **arguments)

        description = unwrapped(self.description or type(self).__doc__)
        inputs = self.args_schema._inputs if self.args_schema else {}
        return Tool(self.name, description, inputs, Hints(method)["return"], handle, files=files_of(self))

    def _tool_of_func(self) -> Tool:
        """Without an `args_schema`, the function's own signature says what it takes."""
        function: Any = self.func
        description = unwrapped(self.description or docstring_of(function))
        files = files_of(self) | files_of(function)
        if self.args_schema is None:
            return dataclasses.replace(tool_of(function), name=self.name, description=description, files=files)
        inputs = self.args_schema._inputs
        return Tool(self.name, description, inputs, Hints(function)["return"], handler_of(function), files=files)
