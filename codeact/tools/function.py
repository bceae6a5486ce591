"""`@tool`: a typed function as a tool. Its schema is derived from it, so the two cannot disagree."""

import dataclasses
import functools
import inspect
import re
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar, overload

import docstring_parser
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo

from codeact.errors import DefinitionError
from codeact.portal import call_users_code
from codeact.tools.dependency import Dependency
from codeact.tools.modules import files_of
from codeact.tools.schema import Opaque
from codeact.tools.tool import REQUIRED, Handler, Input, Tool

F = TypeVar("F", bound=Callable[..., Any])
_MARK = "__codeact_tool__"
_NAME = re.compile(r"[^\W\d]\w{0,63}")


class _Mark(NamedTuple):
    """What `@tool` attaches to a function. `scope` has the local names that its annotations may use."""

    function: Callable[..., Any]
    tool: Tool
    scope: Mapping[str, Any]


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, can_use_prior_results: bool = False) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, *, can_use_prior_results: bool = False) -> F | Callable[[F], F]:
    """Make a sync or async typed function a tool. It stays callable as written.

    With `can_use_prior_results`, a plan may pass it the results of earlier steps.
    Raises `DefinitionError`, with the reason, for a function that cannot be a tool.
    """
    scope = callers_names()

    def decorate(function: F) -> F:
        if is_marked(function):
            return marked(function, dataclasses.replace(tool_of(function), can_use_prior_results=can_use_prior_results))
        return marked(function, from_function(function, scope, can_use_prior_results=can_use_prior_results), scope)

    return decorate if function is None else decorate(function)


def callers_names() -> Mapping[str, Any]:
    """Return the local names of the code that applies a decorator, since postponed annotations may use them."""
    frame = sys._getframe(2)
    return {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)


def marked(function: F, made: Tool, scope: Mapping[str, Any] | None = None) -> F:
    if not (inspect.ismethod(function) or inspect.isbuiltin(function)):
        target: Any = function
    else:  # An attribute cannot be set on a bound method.
        target = functools.wraps(function)(functools.partial(function))
    setattr(target, _MARK, _Mark(target, made, scope or {}))
    return typing.cast(F, target)


def is_marked(thing: Any) -> bool:
    return isinstance(inspect.getattr_static(getattr(thing, "__func__", thing), _MARK, None), _Mark)


def tool_of(function: Callable[..., Any]) -> Tool:
    """Return the tool for a function, reusing the one that `@tool` attached to it.

    A method, or a wrapper that copied the mark, is not the function that was marked. It gets a tool of its own, so that
    a call does not bypass it.
    """
    mark = getattr(function, _MARK, None)
    if not isinstance(mark, _Mark):
        return from_function(function)
    if mark.function is function or mark.tool.has_own_timeout:
        return mark.tool
    return from_function(function, mark.scope, can_use_prior_results=mark.tool.can_use_prior_results)


def from_function(function: Callable[..., Any], scope: Mapping[str, Any] | None = None, **traits: Any) -> Tool:
    name, description, inputs, output_type = describe(function, scope)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise DefinitionError(f"{name} cannot be a tool: it is a generator. Return a list.")
    return checked(Tool(name, description, inputs, output_type, _handler(function), files=files_of(function), **traits))


def describe(
    function: Callable[..., Any], scope: Mapping[str, Any] | None = None
) -> tuple[str, str, dict[str, Input], Any]:
    """Return the name, description, inputs and output type that a function's signature and docstring give."""
    inner = function.func if isinstance(function, functools.partial) else function
    if not inspect.isroutine(inner) or not _NAME.fullmatch(inner.__name__):
        raise DefinitionError(f"{function!r} cannot be a tool. Use a def with a name of up to 64 characters.")
    name = inner.__name__
    try:
        hints = typing.get_type_hints(inner, localns=dict(scope) if scope else None, include_extras=True)
    except (NameError, AttributeError, SyntaxError, TypeError) as error:
        raise DefinitionError(f"{name} cannot be a tool: {error}. Define or import the type above it.") from None
    docstring = docstring_parser.parse(inspect.getdoc(inner) or "")
    described = {parameter.arg_name: unwrapped(parameter.description) for parameter in docstring.params}
    bound = function.keywords if isinstance(function, functools.partial) else {}
    inputs = {}
    for key, parameter in inspect.signature(function).parameters.items():
        if key in bound or isinstance(parameter.default, Dependency) or (key in ("self", "cls") and key not in hints):
            continue
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise DefinitionError(f"{name} cannot be a tool: it takes {parameter}. Name each argument, or take a list.")
        if key not in hints:
            raise DefinitionError(f"{name} cannot be a tool: its argument {key} has no type. Write it as `{key}: str`.")
        inputs[key] = _input(hints[key], parameter.default, described.get(key, ""))
    returns = f" Returns: {unwrapped(docstring.returns.description)}" if docstring.returns else ""
    return name, (unwrapped(docstring.description) + returns).strip(), inputs, hints.get("return", Any)


def checked(made: Tool) -> Tool:
    """Return the tool, or raise `DefinitionError` if a model could not write one of its arguments.

    An argument with no JSON form is allowed only if a plan can pass it from one step to the next.
    """
    if _has_json_form(lambda: made.parameters):
        return made
    opaque = {
        name: each
        for name, each in made.inputs.items()
        if not _has_json_form(lambda each=each: TypeAdapter(each.annotation).json_schema())  # type: ignore[misc]
    }
    if opaque and made.can_use_prior_results:
        unchecked = {
            name: each._replace(annotation=Annotated[each.annotation, Opaque()]) for name, each in opaque.items()
        }
        return dataclasses.replace(made, inputs={**made.inputs, **unchecked})
    which = ", ".join(f"{name}: {each.annotation!r}" for name, each in opaque.items()) or "an argument"
    raise DefinitionError(
        f"{made.name} cannot be a tool: a model cannot write {which}. "
        "Use a Pydantic model, a dataclass or a plain type, or make its default a Dependency()."
    )


def unwrapped(text: str | None) -> str:
    return " ".join((text or "").split())


def _handler(function: Callable[..., Any]) -> Handler:
    parameters = inspect.signature(function).parameters.values()
    positional = [each for each in parameters if each.kind is each.POSITIONAL_ONLY]
    bound = function.keywords if isinstance(function, functools.partial) else {}
    dependencies = {each.name: each.default for each in parameters if isinstance(each.default, Dependency)}

    async def handle(**arguments: Any) -> Any:
        arguments |= {name: dependency._pinned() for name, dependency in dependencies.items() if name not in bound}
        first = [arguments.pop(each.name, each.default) for each in positional]
        return await call_users_code(function, *first, **arguments)

    return handle


def _input(annotation: Any, default: Any, description: str) -> Input:
    if not isinstance(default, FieldInfo):
        return Input(annotation, default, description)
    value = REQUIRED if default.is_required() else default.get_default(call_default_factory=True, validated_data={})
    constrained: Any = Annotated[(annotation, *default.metadata)] if default.metadata else annotation
    return Input(constrained, value, default.description or description)


def _has_json_form(make_schema: Callable[[], object]) -> bool:
    try:
        make_schema()
    except (PydanticUserError, PydanticUndefinedAnnotation):
        return False
    return True
