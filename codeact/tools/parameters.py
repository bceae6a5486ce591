"""Reads a tool's inputs from a function's signature and docstring, and passes a call's arguments back to it."""

import contextlib
import inspect
import logging
import typing
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Annotated, Any, NotRequired, Required

import docstring_parser
import typing_extensions
from pydantic.fields import FieldInfo

from codeact.errors import ToolError
from codeact.tools.callables import bound_keywords, docstring_of, layers_of, name_of, signature_of
from codeact.tools.dependency import Dependency
from codeact.tools.hints import Hints
from codeact.tools.iterators import call_and_collect
from codeact.tools.tool import OMITTED, REQUIRED, Handler, Input

_UNPACK = (typing.Unpack, typing_extensions.Unpack)


class Declaration:
    """What a function says about itself, in the terms of a `Tool`."""

    def __init__(self, function: Callable[..., Any], scope: Mapping[str, Any] | None = None) -> None:
        self._hints = Hints(function, scope)
        docstring = _parsed(docstring_of(function))
        returns = f" Returns: {unwrapped(docstring.returns.description)}" if docstring.returns else ""
        described = {each.arg_name.lstrip("\\*"): unwrapped(each.description) for each in docstring.params}
        parameters = open_parameters(function)
        self.name = name_of(function)
        self.description = (unwrapped(docstring.description) + returns).strip()
        self.output_type = self._hints["return"]
        self.inputs: dict[str, Input] = {}
        self.variadic_input: str | None = None
        self.other_inputs: Input | None = None
        self.unresolved = {key: why for key, why in self._hints.unresolved.items() if key in (*parameters, "return")}
        for key, parameter in parameters.items():
            self._add(parameter, described.get(key, ""))

    def warn_of_unchecked_arguments(self) -> None:
        for key, why in self.unresolved.items():
            if key != "return":
                logging.getLogger("codeact").warning(
                    "The argument %s of %s takes any value, because its type is unknown: %s. "
                    "To have it checked and converted, define or import the type above the function.",
                    key,
                    self.name,
                    why,
                )

    def _add(self, parameter: Parameter, description: str) -> None:
        annotation = self._hints[parameter.name]
        if parameter.kind is Parameter.VAR_POSITIONAL:
            self.variadic_input = parameter.name
            self.inputs[parameter.name] = Input(_list_of(annotation), OMITTED, description)
        elif parameter.kind is not Parameter.VAR_KEYWORD:
            self.inputs[parameter.name] = _input(annotation, parameter.default, description)
        elif typing.get_origin(annotation) in _UNPACK:
            self.inputs |= _inputs_of_typed_dict(typing.get_args(annotation)[0])
        else:
            self.other_inputs = Input(Any if isinstance(annotation, typing.ParamSpecKwargs) else annotation)


def open_parameters(function: Callable[..., Any]) -> dict[str, Parameter]:
    """Return the parameters that a call fills: not those that a partial or a `Dependency` does, nor a method's own."""
    parameters = dict(signature_of(function).parameters)
    hidden = bound_keywords(function) | _dependencies(parameters).keys()
    first = next(iter(parameters.values()), None)
    is_method = first is not None and first.name in ("self", "cls") and first.annotation is Parameter.empty
    if first is not None and is_method and inspect.isfunction(layers_of(function)[-1]):
        hidden.add(first.name)
    return {key: each for key, each in parameters.items() if key not in hidden}


def handler_of(function: Callable[..., Any]) -> Handler:
    """Return a handler that passes each argument as the function takes it: by name, by position or as `*args`."""
    parameters = signature_of(function).parameters
    bound = bound_keywords(function)
    dependencies = {key: each for key, each in _dependencies(parameters).items() if key not in bound}
    variadic = next((key for key, each in parameters.items() if each.kind is Parameter.VAR_POSITIONAL), "")
    is_compiled = not hasattr(layers_of(function)[-1], "__code__")

    async def handle(**arguments: Any) -> Any:
        if fixed := sorted(arguments.keys() & {*bound, *dependencies}):  # `**kwargs` would let these through.
            raise ToolError(f"Nothing ran. The program sets {', '.join(fixed)}, so a call may not.")
        arguments |= {key: dependency._pinned() for key, dependency in dependencies.items()}
        rest = arguments.pop(variadic, ()) if variadic else ()
        first = [
            arguments.pop(key, each.default)
            for key, each in parameters.items()
            if each.kind is Parameter.POSITIONAL_ONLY or (rest and each.kind is Parameter.POSITIONAL_OR_KEYWORD)
        ]
        if is_compiled:  # Some, such as NumPy's, refuse to be given the defaults that their signatures show.
            defaults = {key: each.default for key, each in parameters.items()}
            arguments = {key: value for key, value in arguments.items() if value is not defaults.get(key, REQUIRED)}
        return await call_and_collect(function, *first, *rest, **arguments)

    return handle


def unwrapped(text: str | None) -> str:
    return " ".join((text or "").split())


def _parsed(text: str) -> docstring_parser.Docstring:
    with contextlib.suppress(docstring_parser.ParseError, IndexError):
        return docstring_parser.parse(text)
    whole = docstring_parser.Docstring()
    whole.short_description = text
    return whole


def _dependencies(parameters: Mapping[str, Parameter]) -> dict[str, Dependency[Any]]:
    return {key: each.default for key, each in parameters.items() if isinstance(each.default, Dependency)}


def _input(annotation: Any, default: Any, description: str) -> Input:
    if not isinstance(default, FieldInfo):
        return Input(annotation, default, description)
    value = REQUIRED if default.is_required() else default.get_default(call_default_factory=True, validated_data={})
    constrained: Any = Annotated[(annotation, *default.metadata)] if default.metadata else annotation
    return Input(constrained, value, default.description or description)


def _list_of(item: Any) -> Any:
    is_mixed = isinstance(item, typing.ParamSpecArgs) or typing.get_origin(item) in _UNPACK
    return list[Any] if is_mixed else list[item]


def _inputs_of_typed_dict(typed_dict: Any) -> dict[str, Input]:
    """Return the arguments that `**options: Unpack[Options]` stands for."""
    inputs = {}
    for key, annotation in typing.get_type_hints(typed_dict, include_extras=True).items():
        is_required = key in typed_dict.__required_keys__
        if typing.get_origin(annotation) in (Required, NotRequired):
            is_required = typing.get_origin(annotation) is Required
            annotation = typing.get_args(annotation)[0]
        inputs[key] = Input(annotation, REQUIRED if is_required else OMITTED)
    return inputs
