"""Real providers' replies, from a data folder beside the checkout. Those recorded whole are cut into streams."""

import json

import pytest

from evaluation.speed.server import Raw, reply
from tests.support.commands import ROOT

FOLDER = ROOT.parent / "shared" / "data" / "provider-replies"


def recorded(name):
    if not FOLDER.is_dir():
        pytest.skip(f"there are no recordings in {FOLDER}")
    return json.loads((FOLDER / f"{name}.json").read_text())


def body_of(exchange):
    return json.loads(exchange["body"]) if isinstance(exchange["body"], str) else exchange["body"]


def served(exchange):
    if "event-stream" in exchange["headers"]["content-type"]:
        return Raw(exchange["body"])
    body = body_of(exchange)
    if exchange["status"] != 200:
        return Raw(json.dumps(body), exchange["status"], exchange["headers"])
    if "choices" in body:
        return reply(*body["choices"][0]["message"]["tool_calls"])
    events = anthropic_events(body) if "content" in body else responses_events(body)
    return Raw("".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events))


def anthropic_events(message):
    yield {"type": "message_start", "message": {**message, "content": [], "stop_reason": None}}
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            start, deltas = (
                {**block, "input": {}},
                [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}],
            )
        else:
            keys = ["thinking", "signature"] if block["type"] == "thinking" else ["text"]
            start, deltas = block | dict.fromkeys(keys, ""), [{"type": f"{key}_delta", key: block[key]} for key in keys]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": message["stop_reason"]}, "usage": message["usage"]}
    yield {"type": "message_stop"}


def responses_events(response):
    yield {"type": "response.created", "response": {**response, "output": [], "status": "in_progress"}}
    for index, item in enumerate(response["output"]):
        at = {"output_index": index, "item_id": item["id"]}
        is_call = item["type"] == "function_call"
        yield {"type": "response.output_item.added", **at, "item": item | ({"arguments": ""} if is_call else {})}
        if is_call:
            yield {"type": "response.function_call_arguments.delta", **at, "delta": item["arguments"]}
        elif item["type"] == "message":
            yield {"type": "response.output_text.delta", **at, "content_index": 0, "delta": item["content"][0]["text"]}
        yield {"type": "response.output_item.done", **at, "item": item}
    yield {"type": "response.completed", "response": response}
