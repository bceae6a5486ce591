"""The provider's own tool calls."""

import contextlib
import itertools
import json
from collections.abc import Iterator
from typing import Any

from codeact.events import Call, Observation, Reply
from codeact.llm.formats.base import image_parts, new_call_id, result_text
from codeact.llm.prompt import Item, Message, Prompt, ToolSpec
from codeact.text import well_formed


class NativeFormat:
    name = "native"

    def encode(self, prompt: Prompt, can_see: bool) -> dict[str, Any]:
        messages: list[Message] = [{"role": "system", "content": prompt.instructions}]
        for are_results, items in itertools.groupby(prompt.items, lambda item: isinstance(item, Observation)):
            group = list(items)
            messages += [_message(item, can_see) for item in group]
            # OpenAI takes no image in a tool message, and nothing else between two of them.
            if (
                are_results
                and can_see
                and (images := [image for item in group for image in getattr(item, "images", ())])
            ):
                caption = {"type": "text", "text": "The images from the results above:"}
                messages.append({"role": "user", "content": [caption, *image_parts(images)]})
        return {"messages": messages} | ({"tools": [_function(tool) for tool in prompt.tools]} if prompt.tools else {})

    def decode(self, message: Message, was_cut: bool) -> Reply:
        return Reply(text=well_formed(message.get("content") or ""), calls=tuple(_calls(message)))


def _function(tool: ToolSpec) -> dict[str, Any]:
    # A copy, because litellm rewrites schemas in place for some providers.
    parameters = json.loads(json.dumps(tool.parameters))
    return {
        "type": "function",
        "function": {"name": tool.name, "description": tool.description, "parameters": parameters},
    }


def _message(item: Item, can_see: bool) -> Message:
    if isinstance(item, Observation):
        return {"role": "tool", "tool_call_id": item.id, "content": result_text(item, can_see)}
    if not isinstance(item, Reply):
        return {"role": "user", "content": item.text}
    message: Message = {"role": "assistant", "content": item.text if item.text.strip() else None}
    if item.calls:
        message["tool_calls"] = [_tool_call(call) for call in item.calls]
    return message


def _tool_call(call: Call) -> dict[str, Any]:
    # Many servers parse earlier arguments, so broken ones would fail every later request.
    arguments = json.dumps(call.arguments if isinstance(call.arguments, dict) else {}, ensure_ascii=False)
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _calls(message: Message) -> Iterator[Call]:
    used = {None, ""}
    for call in message.get("tool_calls") or ():
        call_id = call.get("id") if call.get("id") not in used else new_call_id()
        used.add(call_id)
        function = call.get("function") or {}
        yield Call(
            id=call_id, name=function.get("name") or "unnamed", arguments=_arguments(function.get("arguments") or "")
        )


def _arguments(text: str) -> dict[str, Any] | str:
    with contextlib.suppress(ValueError, RecursionError):
        # Not strict, since models write real line breaks inside strings.
        parsed = json.loads(text.strip() or "{}", strict=False)
        if isinstance(parsed, dict):
            return dict(json.loads(well_formed(json.dumps(parsed, ensure_ascii=False))))
    return well_formed(text)
