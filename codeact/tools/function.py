"""`@tool`: a function as a tool. Its schema is derived from it, so the two cannot disagree."""

import dataclasses
import inspect
import sys
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, NamedTuple, TypeVar, overload

from pydantic import PydanticUndefinedAnnotation, PydanticUserError

from codeact.errors import DefinitionError
from codeact.tools.callables import forwarding, layers_of
from codeact.tools.hints import hides_typing_typed_dict
from codeact.tools.modules import files_of
from codeact.tools.names import renamed
from codeact.tools.parameters import Declaration, handler_of
from codeact.tools.schema import Opaque, adapter_of, python_schema
from codeact.tools.tool import Input, Tool
from codeact.tools.with_schema import with_schema

F = TypeVar("F", bound=Callable[..., Any])
_MARK = "__codeact_tool__"


class _Mark(NamedTuple):
    """What `@tool` attaches to a function. `scope` has the local names that its annotations may use."""

    function: Callable[..., Any]
    tool: Tool
    scope: Mapping[str, Any]
    schema: Mapping[str, Any] | None


@overload
def tool(function: F, /, *, schema: Mapping[str, Any] | None = None, can_use_prior_results: bool = False) -> F: ...
@overload
def tool(*, f: F, schema: Mapping[str, Any] | None = None, can_use_prior_results: bool = False) -> F: ...
@overload
def tool(*, schema: Mapping[str, Any] | None = None, can_use_prior_results: bool = False) -> Callable[[F], F]: ...
def tool(
    function: F | None = None,
    /,
    *,
    f: F | None = None,
    schema: Mapping[str, Any] | None = None,
    can_use_prior_results: bool = False,
) -> F | Callable[[F], F]:
    """Make a sync or async function a tool. It stays callable as written. It may also be passed as `f`.

    `schema` declares the arguments in place of the signature, and the function gets them by name. It is a JSON Schema,
    or a tool's definition as OpenAI, litellm or Anthropic take it.
    With `can_use_prior_results`, a plan may pass it the results of earlier steps.
    Raises `DefinitionError`, with the reason, for a function that cannot be a tool.
    """
    scope = callers_names()

    def decorate(function: F) -> F:
        _require_function(function)
        if schema is not None:
            made = with_schema(function, schema, scope)
            made = dataclasses.replace(made, can_use_prior_results=can_use_prior_results)
            # One handler may serve several schemas, so each gets a function of its own to carry the mark.
            return marked(typing.cast(F, forwarding(function)), made, scope, schema)
        if mark := _mark_of(function):
            made = dataclasses.replace(tool_of(function), can_use_prior_results=can_use_prior_results)
            return marked(function, made, mark.scope, mark.schema)
        made = from_function(function, scope, can_use_prior_results=can_use_prior_results)
        return marked(function, renamed(made, made.name), scope)

    if function is not None and f is not None:
        raise DefinitionError("tool() got a function twice. Pass it either first or as f.")
    given = f if function is None else function
    return decorate if given is None else decorate(given)


def callers_names() -> Mapping[str, Any]:
    """Return the local names of the code that applies a decorator, since postponed annotations may use them."""
    frame = sys._getframe(2)
    return {} if frame.f_locals is frame.f_globals else dict(frame.f_locals)


def marked(
    function: F, made: Tool, scope: Mapping[str, Any] | None = None, schema: Mapping[str, Any] | None = None
) -> F:
    """Attach the tool to the function, or to a wrapper if it takes no attribute, as a built-in or a bound method."""
    try:
        setattr(function, _MARK, _Mark(function, made, scope or {}, schema))
    except (AttributeError, TypeError, ValueError):
        return marked(typing.cast(F, forwarding(function)), made, scope, schema)
    return function


def is_marked(thing: Any) -> bool:
    return _mark_of(thing) is not None


def _mark_of(thing: Any) -> _Mark | None:
    """Return what `@tool` attached to this, or to the function of this method."""
    mark = inspect.getattr_static(thing, _MARK, None)
    if mark is None and inspect.isroutine(thing):
        mark = getattr(getattr(thing, "__func__", thing), _MARK, None)
    return mark if isinstance(mark, _Mark) else None


def tool_of(function: Callable[..., Any]) -> Tool:
    """Return the tool for a function, reusing the one that `@tool` attached to it.

    A method, or a wrapper that copied the mark, is not the function that was marked. It gets a tool of its own, so that
    a call does not bypass it.
    """
    mark = _mark_of(function)
    if mark is None:
        return from_function(function)
    if mark.function is function or mark.tool.has_own_timeout:
        return mark.tool
    takes_results = mark.tool.can_use_prior_results
    if mark.schema is not None:
        return dataclasses.replace(with_schema(function, mark.schema, mark.scope), can_use_prior_results=takes_results)
    return from_function(function, mark.scope, can_use_prior_results=takes_results)


def from_function(function: Callable[..., Any], scope: Mapping[str, Any] | None = None, **traits: Any) -> Tool:
    """Return the tool that a function's signature and docstring describe. Its name is not checked yet."""
    _require_function(function)
    declared = Declaration(function, scope)
    declared.warn_of_unchecked_arguments()
    made = Tool(
        declared.name,
        declared.description,
        declared.inputs,
        declared.output_type,
        handler_of(function),
        files=frozenset().union(*map(files_of, layers_of(function))),
        variadic_input=declared.variadic_input,
        other_inputs=declared.other_inputs,
        **traits,
    )
    try:
        return checked(made)
    except DefinitionError:
        if any(hides_typing_typed_dict(each.annotation) for each in made.inputs.values()):
            raise DefinitionError(
                f"{made.name} cannot be a tool: one of its arguments is a class that holds a typing.TypedDict. "
                "On Python 3.11, import TypedDict from typing_extensions."
            ) from None
        raise


def describe(
    function: Callable[..., Any], scope: Mapping[str, Any] | None = None
) -> tuple[str, str, dict[str, Input], Any]:
    """Return the name, description, inputs and output type of an app or a built-in tool.

    These are held to more than other functions: every type must be known, and every argument must have a name.
    """
    _require_function(function)
    declared = Declaration(function, scope)
    name = declared.name
    if not name.isidentifier() or len(name) > 64:
        raise DefinitionError(f"{function!r} cannot be a tool. Use a def with a name of up to 64 characters.")
    for error in declared.unresolved.values():
        raise DefinitionError(f"{name} cannot be a tool: {error}. Define or import the type above it.")
    if declared.variadic_input or declared.other_inputs:
        raise DefinitionError(f"{name} cannot be an app: it takes *args or **kwargs. Name each argument.")
    return name, declared.description, declared.inputs, declared.output_type


def _require_function(thing: Any) -> None:
    if isinstance(thing, type):
        raise DefinitionError(f"The class {thing.__name__} cannot be a tool. Use an instance of it, or a function.")
    if not callable(thing):
        raise DefinitionError(
            f"A {type(thing).__name__} is not a function. If it is a client or another library's tool, "
            "list it among the tools as it is."
        )


def checked(made: Tool) -> Tool:
    """Return the tool, or raise `DefinitionError` if a model could not write one of its arguments.

    An argument with no JSON form is allowed only if a plan can pass it from one step to the next.
    """
    if _has_json_form(lambda: made.parameters):
        return made
    opaque = {
        name: each
        for name, each in made.inputs.items()
        if not _has_json_form(lambda each=each: python_schema(adapter_of(each.annotation)))  # type: ignore[misc]
    }
    if opaque and made.can_use_prior_results:
        unchecked = {
            name: each._replace(annotation=Annotated[each.annotation, Opaque()]) for name, each in opaque.items()
        }
        return dataclasses.replace(made, inputs={**made.inputs, **unchecked})
    which = ", ".join(f"{name}: {each.annotation!r}" for name, each in opaque.items()) or "an argument"
    raise DefinitionError(
        f"{made.name} cannot be a tool: a model cannot write {which}. "
        "Use a Pydantic model, a dataclass, a plain type, a frame, an array or an image, "
        "or make its default a Dependency()."
    )


def _has_json_form(make_schema: Callable[[], object]) -> bool:
    try:
        make_schema()
    except (PydanticUserError, PydanticUndefinedAnnotation):
        return False
    return True
