"""Traces to OpenTelemetry."""

import contextlib
from types import SimpleNamespace
from typing import Any

from codeact.extras import import_extra
from codeact.text import as_text
from codeact.tracing.tracer import TracedCall, Tracer

_MAX_CHARS = 100_000


class OpenTelemetryTracer(Tracer):
    """This tracer sends spans to OpenTelemetry, and needs the `otel` extra.

    The spans go to `tracer_provider` if one is given, and otherwise to the global provider.
    """

    def __init__(self, tracer_provider: Any = None) -> None:
        self._api = import_extra("opentelemetry.trace", "otel")
        self._tracer = self._api.get_tracer("codeact", tracer_provider=tracer_provider)

    def create_call(self, name: str, inputs: dict[str, Any]) -> TracedCall:
        stack = contextlib.ExitStack()
        attributes = {"input.value": as_text(inputs, _MAX_CHARS)}
        span = stack.enter_context(self._tracer.start_as_current_span(name, attributes=attributes))

        def end(output: Any) -> None:
            with stack:
                if isinstance(output, BaseException):
                    span.record_exception(output)
                    span.set_status(self._api.StatusCode.ERROR, str(output))
                else:
                    span.set_attribute("output.value", as_text(output, _MAX_CHARS))

        return SimpleNamespace(end=end)
