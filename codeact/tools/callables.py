"""Looks inside anything that can be called: functions, built-ins, partials, wrappers and objects with `__call__`."""

import functools
import inspect
import sys
from collections.abc import Callable
from inspect import Parameter
from typing import Any

from codeact.tools.names import NAMELESS, name_after_class

_MAX_LAYERS = 50
_TAKES_ANYTHING = inspect.Signature(
    [Parameter("args", Parameter.VAR_POSITIONAL), Parameter("kwargs", Parameter.VAR_KEYWORD)]
)
_SIGNATURE_OPTIONS: dict[str, Any] = {}
if sys.version_info >= (3, 14):
    import annotationlib

    _SIGNATURE_OPTIONS["annotation_format"] = annotationlib.Format.FORWARDREF  # Else an unknown name raises.


def layers_of(function: Callable[..., Any]) -> list[Any]:
    """Return the callable, then what it wraps, and so on down to the one that does the work."""
    layers: list[Any] = [function]
    while len(layers) < _MAX_LAYERS:
        last = layers[-1]
        if isinstance(last, functools.partial):
            layers.append(last.func)
        elif has_attribute(last.__func__ if inspect.ismethod(last) else last, "__wrapped__"):
            layers.append(last.__wrapped__)
        else:
            break
    return layers


def name_of(function: Callable[..., Any]) -> str:
    """Return the function's name. An object that has none is named after its class."""
    inner = _without_partial(function)
    if inspect.isroutine(inner) or has_attribute(inner, "__name__"):
        name = getattr(inner, "__name__", NAMELESS)
    else:
        name = name_after_class(inner)
    return str(getattr(function, "__name__", name) if name == NAMELESS else name)


def docstring_of(function: Callable[..., Any]) -> str:
    inner = _without_partial(function)
    if inspect.isroutine(inner) or has_attribute(inner, "__name__"):
        return inspect.getdoc(inner) or ""
    method = type(inner).__call__
    own = method.__doc__ if inspect.isfunction(method) else None
    return inspect.cleandoc(own or inner.__doc__ or "")


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Return the signature. A built-in such as `max` has none, so it is taken to accept anything."""
    if isinstance(function, functools.partial):  # If `update_wrapper` was used on it, it would hide what is bound.
        function = functools.partial(function.func, *function.args, **function.keywords)
    try:
        return inspect.signature(function, **_SIGNATURE_OPTIONS)
    except ValueError:
        return _TAKES_ANYTHING


def bound_keywords(function: Callable[..., Any]) -> set[str]:
    """Return the names of the arguments that a `functools.partial` has fixed."""
    return {key for layer in layers_of(function) if isinstance(layer, functools.partial) for key in layer.keywords}


def globals_of(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the names of the module in which the function's annotations were written."""
    inner = layers_of(function)[-1]
    if not inspect.isroutine(inner):
        inner = inspect.unwrap(type(inner).__call__)
    return getattr(inner, "__globals__", {})


def forwarding(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a new function that calls this one and looks like it."""

    def forward(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    async def forward_async(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    wrapper = forward_async if inspect.iscoroutinefunction(function) else forward
    functools.update_wrapper(wrapper, function, updated=())
    wrapper.__name__ = name_of(function)
    wrapper.__doc__ = docstring_of(function)
    return wrapper


def has_attribute(thing: object, name: str) -> bool:
    """Do what `hasattr` does, but run no property and no `__getattr__`."""
    missing = object()
    return inspect.getattr_static(thing, name, missing) is not missing


def _without_partial(function: Callable[..., Any]) -> Callable[..., Any]:
    while isinstance(function, functools.partial):
        function = function.func
    return function
