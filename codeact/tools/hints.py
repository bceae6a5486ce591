"""Turns a function's annotations into types that Pydantic can use."""

import functools
import operator
import sys
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, Generic, cast

import typing_extensions
from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter

from codeact.tools.callables import globals_of, layers_of, signature_of

_UNRESOLVED = (NameError, AttributeError, SyntaxError, TypeError)


class Hints:
    """The types of a function's parameters and of its `return`. Each is resolved alone, so none spoils another.

    `scope` has the local names that the annotations may use.
    """

    def __init__(self, function: Callable[..., Any], scope: Mapping[str, Any] | None = None) -> None:
        self.unresolved: dict[str, Exception] = {}
        """Why an annotation could not be resolved, for example because it is imported under `TYPE_CHECKING`."""
        self._types: dict[str, Any] = {}
        self._copies: dict[type, type] = {}
        self._globals = globals_of(function)
        type_parameters = getattr(layers_of(function)[-1], "__type_params__", ())
        self._locals = {**(scope or {}), **{each.__name__: each for each in type_parameters}}
        signature = signature_of(function)
        written = {key: each.annotation for key, each in signature.parameters.items()}
        for key, annotation in (written | {"return": signature.return_annotation}).items():
            if annotation is not signature.empty:
                self._resolve(key, annotation)

    def __getitem__(self, key: str) -> Any:
        return self._types.get(key, Any)

    def _resolve(self, key: str, annotation: Any) -> None:
        holder = types.SimpleNamespace(__annotations__={key: annotation})
        try:
            hints = typing.get_type_hints(holder, self._globals, self._locals, include_extras=True)
            self._types[key] = self._usable(hints[key]) if sys.version_info < (3, 12) else hints[key]
        except _UNRESOLVED as error:
            self.unresolved[key] = error

    def _usable(self, annotation: Any) -> Any:
        """Replace each `typing.TypedDict` with a copy made with `typing_extensions`, as Pydantic needs on 3.11."""
        if typing.is_typeddict(annotation):
            return self._copies.get(annotation) or self._copy(annotation)
        origin = typing.get_origin(annotation)
        arguments = typing.get_args(annotation)
        usable = tuple(map(self._usable, arguments))
        if all(map(operator.is_, usable, arguments)) and not typing.is_typeddict(origin):
            return annotation
        if origin is types.UnionType:
            return functools.reduce(operator.or_, usable)
        return self._usable(origin)[usable[0] if len(usable) == 1 else usable]

    def _copy(self, original: Any) -> type:
        fields = typing.get_type_hints(original, localns=self._locals or None, include_extras=True)
        parameters = getattr(original, "__parameters__", ())
        generic = (cast(Any, Generic)[parameters],) if parameters else ()
        copy: Any = types.new_class(original.__name__, (typing_extensions.TypedDict, *generic))
        for name in ("__module__", "__doc__", "__required_keys__", "__optional_keys__", "__pydantic_config__"):
            if hasattr(original, name):
                setattr(copy, name, getattr(original, name))
        self._copies[original] = copy  # This comes before the fields, since one of them may refer to the class.
        try:
            copy.__annotations__ = {key: self._usable(each) for key, each in fields.items()}
        except _UNRESOLVED:
            del self._copies[original]
            raise
        return cast(type, copy)


def hides_typing_typed_dict(annotation: Any) -> bool:
    """Tell whether Pydantic refuses the type for a `typing.TypedDict` that could not be replaced, as in a dataclass."""
    try:
        TypeAdapter(annotation)
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        return error.code == "typed-dict-version"
    return False
