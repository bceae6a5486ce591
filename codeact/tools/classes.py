"""Tools as classes: `BaseTool`, with its arguments in an `ArgSchema`."""

import typing
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic._internal._model_construction import ModelMetaclass
from pydantic.fields import FieldInfo

from codeact.errors import DefinitionError
from codeact.llm.json_reply import problems_of
from codeact.portal import call_users_code, run_async, run_sync
from codeact.tools.arguments import validated
from codeact.tools.function import unwrapped
from codeact.tools.modules import files_of
from codeact.tools.tool import OMITTED, REQUIRED, Input, Tool

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "array": list, "object": dict}


class _Argument(BaseModel):
    """The description of one argument, as it is written in an `ArgSchema`."""

    model_config = ConfigDict(extra="forbid")

    description: str | None = None
    type: Literal["string", "integer", "number", "boolean", "array", "object"] = "string"
    enum: list[str | int | float | bool] | None = None
    required: bool = True


class ArgSchema:
    """The arguments of a `BaseTool`, as in `ArgSchema(city={"type": "string", "description": "..."})`.

    Each argument may also have `enum` and `required`.
    """

    def __init__(self, /, **arguments: Mapping[str, Any]) -> None:
        self._inputs = {name: _input(name, argument) for name, argument in arguments.items()}

    def __deepcopy__(self, memo: object) -> Self:
        return self  # It never changes, and the sentinels in it must keep their identity.


def _input(name: str, given: Mapping[str, Any]) -> Input:
    try:
        argument = _Argument.model_validate(given)
    except ValidationError as error:
        raise DefinitionError(f"ArgSchema's argument {name} is not valid: {problems_of(error.errors())}.") from None
    annotation = Literal[tuple(argument.enum)] if argument.enum else _TYPES[argument.type]
    return Input(annotation, REQUIRED if argument.required else OMITTED, unwrapped(argument.description))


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

    Other annotated attributes are the tool's settings, which a manager's list or file can fill.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid", coerce_numbers_to_str=True)

    name: str = ""
    description: str = ""
    args_schema: ArgSchema | None = None

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        self.name = self.name or type(self).__name__
        if not (hasattr(self, "_run") or hasattr(self, "_arun")):
            raise DefinitionError(f"{self.name} cannot be a tool: it defines neither _run nor _arun.")
        return self

    def run(self, args: Mapping[str, Any] | None = None) -> Any:
        """Validate the arguments, and return the tool's own value. Bad ones raise `ToolError`."""
        tool = self._as_tool()
        values = validated(tool, args or {})
        return self._run(**values) if hasattr(self, "_run") else run_sync(tool.handler(**values))

    async def arun(self, args: Mapping[str, Any] | None = None) -> Any:
        tool = self._as_tool()
        return await run_async(tool.handler(**validated(tool, args or {})))

    def _as_tool(self) -> Tool:
        method: Any = getattr(self, "_arun", None) or getattr(self, "_run")  # noqa: B009

        async def handle(**arguments: Any) -> Any:
            return await call_users_code(method, **arguments)

        try:
            output_type = typing.get_type_hints(method).get("return", Any)
        except NameError:
            output_type = Any
        description = unwrapped(self.description or type(self).__doc__)
        inputs = self.args_schema._inputs if self.args_schema else {}
        return Tool(self.name, description, inputs, output_type, handle, files=files_of(self))
