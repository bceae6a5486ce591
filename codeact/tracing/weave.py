"""Traces to Weights & Biases Weave."""

from types import SimpleNamespace
from typing import Any

from codeact.extras import import_extra
from codeact.tracing.tracer import TracedCall, Tracer


class WeaveTracer(Tracer):
    """This tracer sends calls to Weave. It needs the `weave` extra, and a key in `WANDB_API_KEY`."""

    def __init__(self, project_id: str) -> None:
        # Weave's own patch of litellm would report each model call twice, and its links would go to stdout.
        settings = {"implicitly_patch_integrations": False, "print_call_link": False}
        self._client = import_extra("weave", "weave").init(project_id, settings=settings)

    def create_call(self, name: str, inputs: dict[str, Any]) -> TracedCall:
        call = self._client.create_call(name, inputs)

        def end(output: Any) -> None:
            if isinstance(output, BaseException):
                self._client.finish_call(call, exception=output)
            else:
                self._client.finish_call(call, output=output)

        return SimpleNamespace(end=end)
