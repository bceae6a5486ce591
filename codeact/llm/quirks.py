"""What single providers need of a request's messages. Only the request's own copy is changed."""

import re
from collections.abc import Collection, Iterator
from typing import Literal

from codeact.llm.formats.base import FILLER, call_id_from
from codeact.llm.prompt import Message

Demand = Literal["content", "reasoning_content", "alternating roles"]
"""What a server may turn out to insist on, though others refuse it."""

_CACHE_MARKER = {"cache_control": {"type": "ephemeral"}}
# These models get no `content` beside calls. The others get an empty one, since many chat templates fail without it.
_REFUSES_EMPTY_TEXT = re.compile(r"claude|gemini|^anthropic/|^bedrock/|^vertex_ai/|/responses/", re.IGNORECASE)


def adapted(messages: list[Message], model: str, use_cache: bool, demands: Collection[Demand]) -> list[Message]:
    """Return the messages as this model's server takes them."""
    is_mistral = model.startswith(("mistral/", "codestral/"))
    if is_mistral:
        messages = list(map(_with_short_ids, messages))
    if is_mistral or "alternating roles" in demands:
        roles = ("tool", "user") if "alternating roles" in demands else ("tool",)
        messages = list(_with_fillers(messages, roles))
    no_text = _empty_content(model, demands)
    for message in (each for each in messages if each["role"] == "assistant"):
        message["content"] = message["content"] or no_text
        if "reasoning_content" in demands:
            message.setdefault("reasoning_content", " ")  # Moonshot takes an empty one for none.
    return _with_cache_markers(messages) if use_cache and "claude" in model.lower() else messages


def _empty_content(model: str, demands: Collection[Demand]) -> str | None:
    """Return the `content` to send for a reply that has no text."""
    if "content" in demands:
        return FILLER
    return None if _REFUSES_EMPTY_TEXT.search(model) else ""


def _with_cache_markers(messages: list[Message]) -> list[Message]:
    """Mark the messages up to which the provider is to cache the prompt.

    The marker on the last message writes the cache. The marker where the previous request ended reads it, however
    much came between. What stands before the first reply outlasts condensing, so that is cached too.
    """
    replies = [index for index, message in enumerate(messages) if message["role"] == "assistant"]
    marked = {0, len(messages) - 1, *(index - 1 for index in (*replies[:1], *replies[-1:]))}
    return [message | _CACHE_MARKER if index in marked else message for index, message in enumerate(messages)]


def _with_fillers(messages: list[Message], roles: Collection[str]) -> Iterator[Message]:
    """Put a reply between each message of these roles and a user's message that follows it."""
    previous_role = ""
    for message in messages:
        if previous_role in roles and message["role"] == "user":
            yield {"role": "assistant", "content": FILLER}
        previous_role = message["role"]
        yield message


def _with_short_ids(message: Message) -> Message:
    if "tool_call_id" in message:
        message["tool_call_id"] = _mistral_id(message["tool_call_id"])
    if "tool_calls" in message:
        message["tool_calls"] = [call | {"id": _mistral_id(call["id"])} for call in message["tool_calls"]]
    return message


def _mistral_id(call_id: str) -> str:
    """Return an id that Mistral accepts. Its own ids stay, but those of an earlier model would be refused."""
    return call_id if len(call_id) == 9 and call_id.isalnum() else call_id_from(call_id)
