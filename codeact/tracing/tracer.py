"""The base class of tracers, and the span through which one call is reported to a tracer."""

import contextlib
import functools
import inspect
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class TracedCall(Protocol):
    """A traced call is a tracer's record of one call that has begun and has yet to end."""

    def end(self, output: Any) -> None:
        """Record the end of the call. If the call failed, `output` is the exception."""


@dataclass
class Span:
    """A span holds the output of a traced block. The block sets `output`, and the tracer gets it at the end."""

    output: Any = None


class Tracer:
    """A tracer sends calls to a tracing service. To write one, subclass this and define `create_call`.

    A call ends in the task that created it, so a tracer can use context variables to nest calls.
    """

    def create_call(self, name: str, inputs: dict[str, Any]) -> TracedCall:
        raise NotImplementedError

    def trace(self, f: F) -> F:
        """Wrap a sync or async function, so that each call of it is reported to this tracer."""

        def span_for(*args: Any, **kwargs: Any) -> contextlib.AbstractContextManager[Span]:
            return open_span(self, f.__name__, dict(inspect.signature(f).bind(*args, **kwargs).arguments))

        def run(*args: Any, **kwargs: Any) -> Any:
            with span_for(*args, **kwargs) as traced:
                traced.output = f(*args, **kwargs)
            return traced.output

        async def arun(*args: Any, **kwargs: Any) -> Any:
            with span_for(*args, **kwargs) as traced:
                traced.output = await f(*args, **kwargs)
            return traced.output

        return cast(F, functools.wraps(f)(arun if inspect.iscoroutinefunction(f) else run))


@contextlib.contextmanager
def open_span(tracer: Tracer, name: str, inputs: dict[str, Any]) -> Iterator[Span]:
    """Report the block to the tracer as one call. If the block raises, the exception is the call's output."""
    call = None
    traced = Span()
    with logging_tracer_errors():
        call = tracer.create_call(name, inputs)
    try:
        yield traced
    except BaseException as error:
        traced.output = error
        raise
    finally:
        if call is not None:
            with logging_tracer_errors():
                call.end(traced.output)


@contextlib.contextmanager
def logging_tracer_errors() -> Iterator[None]:
    """Log an error of the block instead of raising it, so that a broken tracer cannot end a run."""
    try:
        yield
    except Exception as error:
        logging.getLogger("codeact").warning("Tracing failed, and the run goes on without it: %s", error)
