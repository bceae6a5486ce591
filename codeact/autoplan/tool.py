"""A tool as a Pydantic class: an instance holds the arguments of one call, and calling it runs the tool."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, Self, overload

from pydantic import BaseModel, ConfigDict, Field, ModelWrapValidatorHandler, create_model, model_validator

from codeact.errors import DefinitionError
from codeact.planning.models import PlannedCall
from codeact.portal import run_async
from codeact.tools import tool as native
from codeact.tools.collect import as_tool
from codeact.tools.function import callers_names, from_function, marked
from codeact.tracing.spans import span

__all__ = ["PriorToolResult", "Tool", "tool"]


class PriorToolResult(BaseModel):
    """An argument that stands for what an earlier step returned, or for one field of that."""

    step_index_zero_indexed: int
    field: str | None = None


class Tool(PlannedCall):
    """The base of the classes that `@tool` makes. Write `await double(x=1)()` to run one."""

    model_config = ConfigDict(extra="ignore", protected_namespaces=())

    _tool: ClassVar[native.Tool]
    _written: dict[str, Any]

    @model_validator(mode="wrap")
    @classmethod
    def _keep_as_written(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        call = validate(given)
        if isinstance(given, dict):
            call._written = {key: value for key, value in given.items() if key != "type"}
        return call

    def _written_arguments(self) -> dict[str, Any]:
        return self._written

    async def __call__(self) -> Any:
        arguments = {
            name: getattr(self, name)
            for name, each in self._tool.inputs.items()
            if name in self.model_fields_set or each.default is not native.OMITTED
        }
        with span(self._tool.name, arguments) as traced:
            traced.output = await run_async(self._tool.handler(**arguments))
        return traced.output


@overload
def tool(f: Callable[..., Any], *, can_use_prior_results: bool = False) -> type[Tool]: ...
@overload
def tool(f: None = None, *, can_use_prior_results: bool = False) -> Callable[[Callable[..., Any]], type[Tool]]: ...
def tool(
    f: Callable[..., Any] | None = None, *, can_use_prior_results: bool = False
) -> type[Tool] | Callable[[Callable[..., Any]], type[Tool]]:
    """Make a class of a typed function. With `can_use_prior_results`, a plan may pass it earlier results."""
    names = callers_names()

    def decorate(function: Callable[..., Any]) -> type[Tool]:
        return class_of(from_function(function, names, can_use_prior_results=can_use_prior_results))

    return decorate if f is None else decorate(f)


def class_of(thing: Any) -> type[Tool]:
    """Return the class for any tool, an app included. An `Agent` takes that class as a tool too."""
    if isinstance(thing, type) and issubclass(thing, Tool):
        if not hasattr(thing, "_tool"):
            raise DefinitionError(f"{thing.__name__} cannot be a tool. Write it as a function, and put @tool on that.")
        return thing
    made = as_tool(thing)
    if "type" in made.inputs:
        raise DefinitionError(f"{made.name} cannot have an argument `type`, since that names the tool. Rename it.")
    fields: dict[str, Any] = {"type": (Literal[made.name], made.name)}
    fields |= {name: _field(each, made.can_use_prior_results) for name, each in made.inputs.items()}
    class_name = "".join(map(str.capitalize, made.name.split("_")))
    new_class = create_model(class_name, __base__=Tool, __doc__=made.description, **fields)
    new_class._tool = made
    return marked(new_class, made)


def _field(parameter: native.Input, takes_results: bool) -> tuple[Any, Any]:
    """Return the annotation and the declaration of the field for one parameter."""
    annotation = parameter.annotation | PriorToolResult if takes_results else parameter.annotation
    description = parameter.description or None
    if parameter.default is native.REQUIRED:
        return annotation, Field(description=description)
    default = None if parameter.default is native.OMITTED else parameter.default
    return annotation, Field(default, description=description)
