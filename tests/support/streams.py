"""Streams in each provider's own shape, written piece by piece."""

import binascii
import json
import struct

from evaluation.speed.server import Raw
from tests.support.recordings import anthropic_events, responses_events

CLAUDE = "anthropic/claude-haiku-4-5"
GEMINI = "gemini/gemini-3.1-pro-preview"
TOUCH = {"command": "touch made"}


def notices(events):
    return [event.text for event in events if event.type == "notice" and "ignores" not in event.text]


def chunk(delta, **choice):
    choices = [{"index": 0, "delta": delta, **choice}]
    return f"data: {json.dumps({'id': 'r', 'created': 1, 'model': 'm', 'choices': choices}, ensure_ascii=False)}\n\n"


def chat(*deltas, finish="stop", usage=None, **choice):
    """OpenAI's chat stream. With `finish` None it has no finish reason, but still ends properly."""
    parts = [chunk(delta) for delta in deltas]
    if finish:
        parts.append(chunk({}, finish_reason=finish, **choice))
    counts = {"prompt_tokens": 1000, "completion_tokens": 10, "total_tokens": 1010, **(usage or {})}
    parts.append(f"data: {json.dumps({'id': 'r', 'created': 1, 'model': 'm', 'choices': [], 'usage': counts})}\n\n")
    return Raw("".join(parts) + "data: [DONE]\n\n")


def piece(name=None, arguments="", **fields):
    """A delta with one piece of a call."""
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


def _named_events(events):
    return Raw("".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events))


def claude(*blocks, stop="end_turn", **usage):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    message = {"id": "msg", "type": "message", "role": "assistant", "model": "claude", "content": content}
    usage = {"input_tokens": 100, "output_tokens": 10, **usage}
    return _named_events(anthropic_events(message | {"stop_reason": stop, "usage": usage}))


def tool_use(command, call_id="toolu_1"):
    return {"type": "tool_use", "id": call_id, "name": "execute_bash", "input": {"command": command}}


def gemini(*parts, finish="STOP"):
    candidate = {"content": {"role": "model", "parts": list(parts)}, "finishReason": finish}
    usage = {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}
    return Raw(f"data: {json.dumps({'candidates': [candidate], 'usageMetadata': usage})}\n\n")


def responses(*items):
    """The Responses API's stream. A string stands for a message."""
    output = [
        {"type": "message", "id": "msg", "role": "assistant", "content": [{"type": "output_text", "text": item}]}
        if isinstance(item, str)
        else item
        for item in items
    ]
    usage = {"input_tokens": 1000, "output_tokens": 10, "total_tokens": 1010}
    response = {"id": "resp", "object": "response", "created_at": 1, "model": "gpt", "status": "completed"}
    return _named_events(responses_events(response | {"output": output, "usage": usage}))


def ollama(text, **message):
    last = {"model": "m", "message": {"role": "assistant", "content": text, **message}, "done": True}
    counts = {"done_reason": "stop", "prompt_eval_count": 100, "eval_count": 10}
    return Raw(json.dumps(last | counts) + "\n", headers={"Content-Type": "application/x-ndjson"})


def bedrock(text, stop="end_turn"):
    events = {
        "messageStart": {"role": "assistant"},
        "contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": text}},
        "contentBlockStop": {"contentBlockIndex": 0},
        "messageStop": {"stopReason": stop},
        "metadata": {"usage": {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}, "metrics": {}},
    }
    frames = [_aws_frame(kind, body) for kind, body in events.items()]
    return Raw(frames, headers={"Content-Type": "application/vnd.amazon.eventstream"})


def _aws_frame(kind, body):
    fields = {":event-type": kind, ":message-type": "event", ":content-type": "application/json"}
    headers = b"".join(
        bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
        for name, value in fields.items()
    )
    payload = json.dumps(body).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", binascii.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", binascii.crc32(frame))
