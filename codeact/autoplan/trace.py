"""Tracing, under the names that AutoPlan's programs import."""

from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from codeact.tracing.spans import get_tracer, set_tracer, trace
from codeact.tracing.tracer import Tracer
from codeact.tracing.weave import WeaveTracer

__all__ = ["ManualCall", "Tracer", "WeaveTracer", "get_tracer", "set_tracer", "trace"]


class ManualCall(BaseModel):
    """A call that has begun, as a tracer's `create_call` may return it. `end` is given the call's output."""

    name: str
    inputs: dict[str, Any]
    end: Callable[[Any], None]
