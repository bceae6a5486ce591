"""The one `Tool` type. Every way of defining a tool makes one of these."""

import functools
import inspect
from collections.abc import Callable, Coroutine, Generator, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple, NotRequired, cast, get_origin

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter
from typing_extensions import TypedDict

from codeact.tools.iterators import Items
from codeact.tools.paths import mentions_paths
from codeact.tools.schema import SECRET_FORMAT, Schema, as_list_type, input_schema, mentions_format, output_schema

Handler = Callable[..., Coroutine[Any, Any, Any]]
REQUIRED: Any = inspect.Parameter.empty
OMITTED: Any = ...
"""The default of an argument that is not passed to the handler when the call leaves it out."""


class Input(NamedTuple):
    """One parameter of a tool."""

    annotation: Any
    default: Any = REQUIRED
    description: str = ""

    @property
    def declaration(self) -> Any:
        annotation: Any = self.annotation
        if (get_origin(annotation) or annotation) in (Iterator, Generator):
            annotation = Annotated[as_list_type(annotation), AfterValidator(Items)]
        if self.description:
            annotation = Annotated[annotation, Field(description=self.description)]
        if self.default is REQUIRED:
            return annotation
        return NotRequired[annotation if self.default is OMITTED else Annotated[annotation, Field(self.default)]]


@dataclass(frozen=True, eq=False)
class Tool:
    """Something that a model, a plan or code can call: its name, its typed arguments and its handler."""

    name: str
    description: str
    inputs: Mapping[str, Input]
    output_type: Any
    handler: Handler
    """It takes the validated arguments by name, on the core's loop."""
    aliases: tuple[str, ...] = ()
    argument_aliases: Mapping[str, str] = field(default_factory=dict)
    can_use_prior_results: bool = False
    has_own_timeout: bool = False
    """Whether it has limits of its own, so that `tools.timeout` does not apply."""
    is_harmless: Callable[[Mapping[str, Any]], bool] = lambda arguments: False
    """Whether a call changes nothing, and so needs no approval."""
    given_schemas: tuple[Schema, Schema] | None = field(default=None, repr=False)
    """The schemas of the arguments and the result, for a tool that has no Python types."""
    has_python_types: bool = False
    """Whether those schemas were made from Python types after all, so that a path in them is one of the host."""
    ignored_arguments: frozenset[str] = frozenset()
    """Arguments that are accepted and dropped, because models learnt them from another agent's tool."""
    is_built_in: bool = False
    """Whether it is ours, so that it runs no code of the user's and limits the size of its own result."""
    files: frozenset[Path] = frozenset()
    """The files that it was loaded from. The host may load them again, so no sandbox may change them."""
    variadic_input: str | None = None
    """The name of the input, a list, that code passes as `*name`."""
    other_inputs: Input | None = None
    """What an argument of any other name must be, for a tool that takes `**kwargs`."""
    has_own_client: bool = False
    """Whether the sandbox has its own function for it, in the place of a generated one. Its values stay packed."""

    @functools.cached_property
    def adapter(self) -> TypeAdapter[dict[str, Any]]:
        """Return the validator of the arguments. It is a TypedDict, since that takes any name as a field's."""
        fields = {name: each.declaration for name, each in self.inputs.items()}
        others = {} if self.other_inputs is None else {"extra_items": self.other_inputs.annotation}
        arguments = cast(Any, TypedDict)(f"{self.name}_arguments", fields, **others)
        arguments.__pydantic_config__ = ConfigDict(
            extra="allow" if others else "forbid", coerce_numbers_to_str=True, arbitrary_types_allowed=True
        )
        return TypeAdapter(arguments)

    @functools.cached_property
    def parameters(self) -> Schema:
        """Return the JSON Schema of the arguments."""
        return self.given_schemas[0] if self.given_schemas else input_schema(self.adapter)

    @functools.cached_property
    def python_schemas(self) -> tuple[Schema, Schema]:
        """Return the schemas of the arguments and the result as code sees them, with names in place of aliases."""
        return self.given_schemas or (input_schema(self.adapter, by_alias=False), output_schema(self.output_type))

    @functools.cached_property
    def takes_paths(self) -> bool:
        """Tell whether an argument is declared to be or to hold a `Path`."""
        return (self.given_schemas is None or self.has_python_types) and mentions_paths(self.parameters)

    @functools.cached_property
    def takes_secrets(self) -> bool:
        """Tell whether an argument is declared to be or to hold a secret, of which a model knows only the stars."""
        return mentions_format(self.parameters, [SECRET_FORMAT])
