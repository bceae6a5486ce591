"""The current tracer, and the spans that report to it."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

from codeact.tracing.tracer import Span, Tracer, logging_tracer_errors, open_span
from codeact.tracing.weave import WeaveTracer

F = TypeVar("F", bound=Callable[..., Any])

# This list is empty until a tracer is set or first needed. After that it holds the tracer, or None if tracing is off.
_current: list[Tracer | None] = []


def set_tracer(tracer: Tracer | None) -> None:
    """Set the tracer for the whole process. None turns tracing off."""
    _current[:] = [tracer]


def trace(f: F) -> F:
    """Report each call of a sync or async function to whichever tracer is set at that time."""
    traced = functools.lru_cache(maxsize=1)(lambda tracer: tracer.trace(f) if tracer else f)

    def run(*args: Any, **kwargs: Any) -> Any:
        return traced(get_tracer())(*args, **kwargs)

    async def arun(*args: Any, **kwargs: Any) -> Any:
        return await run(*args, **kwargs)

    return cast(F, functools.wraps(f)(arun if inspect.iscoroutinefunction(f) else run))


def span(name: str, inputs: dict[str, Any]) -> contextlib.AbstractContextManager[Span]:
    """Return a context manager that reports its block to the current tracer, if there is one."""
    if tracer := get_tracer():
        return open_span(tracer, name, inputs)
    return contextlib.nullcontext(Span())


def get_tracer() -> Tracer | None:
    """Return the tracer that was set. If none was, `WEAVE_PROJECT_ID` selects Weave."""
    if not _current:
        set_tracer(None)
        if project := os.environ.get("WEAVE_PROJECT_ID"):
            with logging_tracer_errors():
                set_tracer(WeaveTracer(project))
    return _current[0]
