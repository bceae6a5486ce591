"""The current tracer, and the spans that report to it."""

import contextlib
import functools
import inspect
import logging
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])


class TracedCall(Protocol):
    def end(self, output: Any) -> None:
        """For a call that failed, `output` is the exception."""


class Tracer:
    """Define `create_call`. A call ends in the task that created it, so context variables can nest them."""

    def create_call(self, name: str, inputs: dict[str, Any]) -> TracedCall:
        raise NotImplementedError

    def trace(self, f: F) -> F:
        def around(*args: Any, **kwargs: Any) -> contextlib.AbstractContextManager[Span]:
            return _span_of(self, f.__name__, dict(inspect.signature(f).bind(*args, **kwargs).arguments))

        def run(*args: Any, **kwargs: Any) -> Any:
            with around(*args, **kwargs) as traced:
                traced.output = f(*args, **kwargs)
            return traced.output

        async def arun(*args: Any, **kwargs: Any) -> Any:
            with around(*args, **kwargs) as traced:
                traced.output = await f(*args, **kwargs)
            return traced.output

        return cast(F, functools.wraps(f)(arun if inspect.iscoroutinefunction(f) else run))


@dataclass
class Span:
    output: Any = None


_chosen: list[Tracer | None] = []


def set_tracer(tracer: Tracer | None) -> None:
    """For the whole process. None turns tracing off."""
    _chosen[:] = [tracer]


def trace(f: F) -> F:
    """Report each call of a sync or async function to whichever tracer is set at that time."""
    traced = functools.lru_cache(maxsize=1)(lambda tracer: tracer.trace(f) if tracer else f)

    def run(*args: Any, **kwargs: Any) -> Any:
        return traced(_tracer())(*args, **kwargs)

    async def arun(*args: Any, **kwargs: Any) -> Any:
        return await run(*args, **kwargs)

    return cast(F, functools.wraps(f)(arun if inspect.iscoroutinefunction(f) else run))


def span(name: str, inputs: dict[str, Any]) -> contextlib.AbstractContextManager[Span]:
    return _span_of(tracer, name, inputs) if (tracer := _tracer()) else contextlib.nullcontext(Span())


def _tracer() -> Tracer | None:
    if not _chosen:
        set_tracer(None)
        if project := os.environ.get("WEAVE_PROJECT_ID"):
            from codeact.tracing.weave import WeaveTracer

            with _never_failing():
                set_tracer(WeaveTracer(project))
    return _chosen[0]


@contextlib.contextmanager
def _span_of(tracer: Tracer, name: str, inputs: dict[str, Any]) -> Iterator[Span]:
    call, traced = None, Span()
    with _never_failing():
        call = tracer.create_call(name, inputs)
    try:
        yield traced
    except BaseException as error:
        traced.output = error
        raise
    finally:
        if call is not None:
            with _never_failing():
                call.end(traced.output)


@contextlib.contextmanager
def _never_failing() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logging.getLogger("codeact").warning("Tracing failed, and the run goes on without it: %s", error)
