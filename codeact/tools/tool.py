"""A tool, derived from its handler so that schema and behaviour cannot disagree."""

import functools
import inspect
import typing
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, create_model

from codeact.tools.schema import compact_schema

Handler = Callable[..., Awaitable[Any]]


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    input_model: type[BaseModel]
    output_type: Any
    handler: Handler
    aliases: tuple[str, ...] = ()

    @classmethod
    def from_function(cls, function: Handler, *bound: Any, aliases: tuple[str, ...] = ()) -> "Tool":
        """The docstring describes the tool and its arguments. `bound` fills the first ones, unseen by the model."""
        handler = functools.partial(function, *bound)
        hints = typing.get_type_hints(function, include_extras=True)
        docstring = docstring_parser.parse(inspect.getdoc(function) or "")
        described = {parameter.arg_name: _unwrapped(parameter.description) for parameter in docstring.params}
        fields: dict[str, Any] = {
            name: (hints[name], Field(... if p.default is p.empty else p.default, description=described.get(name)))
            for name, p in inspect.signature(handler).parameters.items()
        }
        config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, defer_build=True)
        input_model = create_model(function.__name__, __config__=config, **fields)
        description = _unwrapped(docstring.description)
        return cls(function.__name__, description, input_model, hints.get("return", Any), handler, aliases)

    @functools.cached_property
    def parameters(self) -> Mapping[str, Any]:
        """The JSON Schema of the arguments."""
        return compact_schema(self.input_model)


def _unwrapped(text: str | None) -> str:
    return " ".join((text or "").split())
