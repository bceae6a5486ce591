"""What single providers need of a request. Only the request's own copy is changed."""

import hashlib
from collections.abc import Iterator

from codeact.llm.formats.base import FILLER
from codeact.llm.prompt import Message

_CACHE_MARKER = {"cache_control": {"type": "ephemeral"}}


def adapted(messages: list[Message], model: str, use_cache: bool) -> list[Message]:
    if model.startswith(("mistral/", "codestral/")):
        return list(_for_mistral(messages))
    if use_cache and "claude" in model.lower():
        # The end writes the cache. The end of the request before reads it, however much came between.
        replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
        marked = {0, len(messages) - 1, *(index - 1 for index in replies[-1:])}
        return [message | _CACHE_MARKER if index in marked else message for index, message in enumerate(messages)]
    return messages


def _for_mistral(messages: list[Message]) -> Iterator[Message]:
    previous_role = None
    for message in messages:
        if (previous_role, message["role"]) == ("tool", "user"):
            yield {"role": "assistant", "content": FILLER}
        previous_role = message["role"]
        if "tool_call_id" in message:
            message["tool_call_id"] = _nine_characters(message["tool_call_id"])
        if "tool_calls" in message:
            message["tool_calls"] = [call | {"id": _nine_characters(call["id"])} for call in message["tool_calls"]]
        yield message


def _nine_characters(call_id: str) -> str:
    """Its own ids stay. Those of a model that spoke earlier would be refused."""
    return call_id if len(call_id) == 9 and call_id.isalnum() else hashlib.sha256(call_id.encode()).hexdigest()[:9]
