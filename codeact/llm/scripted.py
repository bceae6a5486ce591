"""A stand-in for a model, for tests of programs that use the agent."""

import json
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from codeact.config.schema import ModelSettings
from codeact.errors import ModelError
from codeact.events import Call, Listener, Usage
from codeact.llm.endpoint import Endpoint, Listeners
from codeact.llm.formats.base import new_call_id
from codeact.llm.prompt import Completion, Stop
from codeact.portal import call_users_code

Answer = str | Call | Sequence[str | Call]
Request = dict[str, Any]


def call(tool: str, /, **arguments: Any) -> Call:
    """Return a tool call for a `ScriptedModel` to make."""
    return Call(id=new_call_id(), name=tool, arguments=arguments)


class ScriptedModel:
    """A model that gives these replies in order, with no network. The sandbox and the tools really run.

    A reply is text, a `call(...)`, a list of both, or a function from the request to one of those.
    `requests` holds what it was sent: each has `messages` and `tools`, in OpenAI's shape.
    """

    def __init__(self, *replies: Answer | Callable[[Request], Answer]) -> None:
        self.requests: list[Request] = []
        self._replies = deque(replies)

    async def _answer(self, request: Request) -> list[str | Call]:
        self.requests.append(request)
        if not self._replies:
            raise ModelError("The scripted model has no reply left. Add one to its script.")
        reply = self._replies.popleft()
        try:
            answer = await call_users_code(reply, request) if callable(reply) else reply
        except Exception as error:  # A failed assertion is no outage, and must not be retried.
            raise ModelError(f"The script raised {error!r}.") from error
        return [answer] if isinstance(answer, str | Call) else list(answer)


class ScriptedEndpoint(Endpoint):
    """An endpoint that takes its replies from a script."""

    def __init__(self, script: ScriptedModel, settings: ModelSettings, emit: Listener) -> None:
        super().__init__("scripted", settings, emit)
        self._script = script

    async def load(self) -> None:
        pass

    async def complete(self, request: Request, listeners: Listeners) -> Completion:
        parts = await self._script._answer(request)
        if text := "".join(part for part in parts if isinstance(part, str)):
            listeners.on_text(text)
        calls = [
            {"id": part.id, "function": {"name": part.name, "arguments": json.dumps(part.arguments)}}
            for part in parts
            if isinstance(part, Call)
        ]
        return Completion({"content": text, "tool_calls": calls}, Stop(["stop"]), Usage(), 0.0)
