"""The provider's own tool calls."""

import copy
import json
import re
from collections.abc import Iterator
from typing import Any

from codeact.events import Call, Image, Observation, Reply
from codeact.llm.formats.base import (
    Reader,
    arguments_of,
    joins_the_request,
    new_call_id,
    result_text,
    text_of,
    tool_name,
)
from codeact.llm.images import ImageParts
from codeact.llm.prompt import Item, Message, Prompt, ToolSpec
from codeact.llm.streamed_calls import SIGNATURES
from codeact.text import well_formed

# These fields hold reasoning and its signatures. Providers check them, and refuse those of another model.
_SIGNED_FIELDS = (
    "thinking_blocks",
    "reasoning_content",
    "reasoning_items",
    "provider_specific_fields",
    "reasoning_details",
    "reasoning_opaque",
    "extra_content",
)
# For each signature field of a call, this gives the key under which `Reply.verbatim` lists the calls' values.
_CALL_SIGNATURE_KEYS = dict(zip(SIGNATURES, ("of_calls", "extra_content_of_calls"), strict=True))


class NativeFormat:
    """This format uses the provider's own tool calls. It caches what it encodes, so each reader needs its own."""

    name = "native"

    def __init__(self) -> None:
        self._encoded: dict[int, tuple[Item, Message]] = {}
        self._images = ImageParts()

    def encode(self, prompt: Prompt, reader: Reader) -> dict[str, Any]:
        self._images.begin_request()
        # Each item is encoded once, so that a step's cost hardly grows with the history.
        earlier = self._encoded
        self._encoded = {id(item): earlier.get(id(item)) or (item, _message(item, reader)) for item in prompt.items}
        messages: list[Message] = [{"role": "system", "content": prompt.instructions}]
        images: list[Image] = []
        for item in prompt.items:
            if item.type == "tool_result":
                images += item.images
            elif images:
                messages += self._image_message(images, reader)
                images = []
            message = self._encoded[id(item)][1].copy()
            if item.type == "user" and item.images and reader.can_see:
                message["content"] = [{"type": "text", "text": message["content"]}, *self._images.of(item.images)]
            if not (joins_the_request(item) and messages[-1]["role"] == "user"):
                messages.append(message)
            elif isinstance(messages[-1]["content"], str):
                messages[-1]["content"] += f"\n\n{message['content']}"
            else:
                messages[-1]["content"].append({"type": "text", "text": message["content"]})
        request: dict[str, Any] = {"messages": messages + self._image_message(images, reader)}
        if prompt.tools:
            request["tools"] = [function_of(tool) for tool in prompt.tools]
        return request

    def decode(self, message: Message, was_cut: bool) -> Reply:
        calls = tuple(_calls(message))
        raw_calls = message.get("tool_calls") or []
        if was_cut and calls and not calls[-1].arguments:  # The reply was cut before the last call's arguments.
            calls = (*calls[:-1], calls[-1].model_copy(update={"arguments": ""}))
        signed = {key: message[key] for key in _SIGNED_FIELDS if message.get(key)}
        for field, key in _CALL_SIGNATURE_KEYS.items():
            signatures = [call.get(field) for call in raw_calls]
            if any(signatures):
                signed[key] = signatures
        verbatim = json.loads(well_formed(json.dumps(signed, ensure_ascii=False)))
        return Reply(text=message["content"], calls=calls, verbatim=verbatim)

    def has_call_by(self, text: str, position: int) -> bool:
        return False

    def _image_message(self, images: list[Image], reader: Reader) -> list[Message]:
        """Return a message of the user with the results' images, or no message if there are none to show.

        OpenAI takes no image in a tool message, and no other message between two tool messages.
        """
        if not (images and reader.can_see):
            return []
        heading = {"type": "text", "text": "The images from those results:"}
        return [{"role": "user", "content": [heading, *self._images.of(images)]}]


def function_of(tool: ToolSpec) -> dict[str, Any]:
    # The schema is copied, because litellm rewrites schemas in place for some providers.
    parameters = json.loads(json.dumps(tool.parameters))
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": parameters},
    }


def _message(item: Item, reader: Reader) -> Message:
    if isinstance(item, Observation):
        return {"role": "tool", "tool_call_id": item.id, "content": result_text(item, reader.can_see)}
    if not isinstance(item, Reply):
        return {"role": "user", "content": text_of(item, reader.can_see)}
    signed = copy.deepcopy(item.verbatim) if item.model == reader.name else {}
    message: Message = {"role": "assistant", "content": item.text if item.text.strip() else None}
    if item.calls:
        message["tool_calls"] = [_tool_call(call) for call in item.calls]
        for field, key in _CALL_SIGNATURE_KEYS.items():
            for call, value in zip(message["tool_calls"], signed.get(key, ()), strict=False):
                if value:
                    call[field] = value
    return message | {key: signed[key] for key in _SIGNED_FIELDS if key in signed}


def _tool_call(call: Call) -> dict[str, Any]:
    # Many servers parse earlier arguments, so broken ones would fail every later request.
    arguments = json.dumps(call.arguments if isinstance(call.arguments, dict) else {}, ensure_ascii=False)
    name = re.sub(r"[^\w-]", "_", call.name, flags=re.ASCII)[:64]  # So would a name that no tool could have.
    return {"id": call.id, "type": "function", "function": {"name": name, "arguments": arguments}}


def _calls(message: Message) -> Iterator[Call]:
    used = {None, ""}
    for call in message.get("tool_calls") or ():
        call_id = call.get("id") if call.get("id") not in used else new_call_id()
        used.add(call_id)
        function = call["function"]
        yield Call(id=call_id, name=tool_name(function["name"]), arguments=arguments_of(function["arguments"]))
