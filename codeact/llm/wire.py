"""Watches a reply's stream as the server sends it, for what litellm drops or turns into an ordinary stop.

This module and `litellm_setup.py` are the only ones that reach below litellm's documented interface. They are why
`pyproject.toml` bounds its version.
"""

import json
import re
from collections.abc import AsyncIterator, Mapping
from typing import Any

import httpx

from codeact.llm.failures import EndlessReply

# These paths lead to the finish reason for OpenAI and its copies, OpenRouter, Anthropic, Gemini and Ollama.
_REASONS: tuple[tuple[str | int, ...], ...] = (
    ("choices", 0, "finish_reason"),
    ("choices", 0, "native_finish_reason"),
    ("delta", "stop_reason"),
    ("candidates", 0, "finishReason"),
    ("promptFeedback", "blockReason"),
    ("done_reason",),
)
_FINISH = {"id": "end", "created": 0, "model": "", "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]}
_SIGNATURES = ("reasoning_opaque", "extra_content")
_LISTED_CONTENT = re.compile(r'^data:.*"content": ?\[')
_MAX_LINE_CHARS = 16_000_000


class Wire:
    """A wire watches one raw stream, and holds what the server has said in it so far."""

    def __init__(self) -> None:
        self.reasons: list[str] = []
        """Why the reply ended, in the server's own words."""
        self.refusal = ""
        self.cost: float | None = None
        """What the server says that it charged, in US dollars."""
        self.signed: dict[str, Any] = {}
        """The fields in which a gateway carries reasoning and its signatures."""
        self.server = ""

    async def tap(self, stream: Any) -> None:
        """Begin to watch a stream of litellm's from which nothing has been read."""
        self.server = (getattr(stream, "_response_headers", None) or {}).get("server", "")
        source = await stream.fetch_stream()
        if hasattr(source, "streaming_response"):
            source.streaming_response = self.watch(source.streaming_response)
        elif hasattr(source, "response"):  # OpenAI's own client reads this one.
            body = _Body(source.response, self)
            source.response = httpx.Response(200, stream=body, request=body.request, extensions=body.extensions)

    def note_end(self, stream: Any) -> None:
        """Use litellm's finish reason if the stream could not be watched, as with Bedrock's binary one."""
        if self.reasons:
            return
        if reason := stream.received_finish_reason or stream.intermittent_finish_reason:
            self.reasons.append(reason)

    async def watch(self, lines: AsyncIterator[Any]) -> AsyncIterator[Any]:
        """Pass on each line of a stream, or each event of the Responses API, and note what it says."""
        async for line in lines:
            if not isinstance(line, str):
                self._read_response_event(line)
                yield line
                continue
            data = line.removeprefix("data:").strip()
            if data.startswith("{"):
                self._read(data)
            elif line.startswith("error:"):  # Older llama.cpp sends this, and then ends the stream properly.
                raise ValueError(line.removeprefix("error:").strip())
            elif data == "[DONE]" and not self.reasons:  # The stream is whole, but litellm insists on a reason.
                self.reasons.append("stop")
                yield f"data: {json.dumps(_FINISH)}"
                yield ""
            yield line

    def _read_response_event(self, event: Any) -> None:
        if getattr(event, "type", None) == "response.refusal.delta":
            self.refusal += event.delta

    def _read(self, data: str) -> None:
        try:
            event = json.loads(data)
        except (ValueError, RecursionError):
            return  # litellm reports it.
        if _at(event, "object") == "error":  # Older vLLM sends this, and then ends the stream properly.
            raise ValueError(data)
        for path in _REASONS:
            if reason := _at(event, *path):
                self.reasons.append(str(reason))
        cost = _at(event, "usage", "cost")
        if isinstance(cost, int | float):
            # With the user's own key for the provider, OpenRouter's cost is only its fee.
            upstream = _at(event, "usage", "is_byok") and _at(event, "usage", "cost_details", "upstream_inference_cost")
            self.cost = cost + (upstream or 0.0)
        delta = _at(event, "choices", 0, "delta")
        if isinstance(delta, dict):
            self.refusal += str(delta.get("refusal") or "")
            self.signed |= {key: delta[key] for key in _SIGNATURES if delta.get(key)}
            for piece in delta.get("reasoning_details") or ():
                _add_detail(self.signed.setdefault("reasoning_details", []), piece)


class _Body(httpx.AsyncByteStream):
    """This passes on a response's body line by line, as the wire watches it."""

    def __init__(self, response: httpx.Response, wire: Wire) -> None:
        self.request = response.request
        self.extensions = response.extensions
        self._response = response
        self._wire = wire

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for line in self._wire.watch(self._lines()):
            yield f"{_with_plain_content(line)}\n".encode()

    async def _lines(self) -> AsyncIterator[str]:
        """Split at line feeds alone. `aiter_lines` would also split at U+2028, which JSON may hold as it is."""
        unfinished = ""
        async for text in self._response.aiter_text():
            *lines, unfinished = (unfinished + text).split("\n")
            if len(unfinished) > _MAX_LINE_CHARS:
                raise EndlessReply(_MAX_LINE_CHARS)
            for line in lines:
                yield line
        yield unfinished

    async def aclose(self) -> None:
        await self._response.aclose()


def _with_plain_content(line: str) -> str:
    """Rewrite a piece whose content is a list of parts, as Mistral's can be. litellm would drop it without a word."""
    if not _LISTED_CONTENT.search(line):
        return line
    event = json.loads(line.removeprefix("data:"))
    delta = _at(event, "choices", 0, "delta")
    if not isinstance(_at(delta, "content"), list):
        return line
    parts = delta["content"]
    delta["content"] = _text_in(parts)
    if thought := "".join(_text_in(_at(part, "thinking") or _at(part, "summary")) for part in parts):
        delta["reasoning_content"] = thought
    return f"data: {json.dumps(event)}"


def _text_in(parts: Any) -> str:
    if not isinstance(parts, list):
        return parts or ""
    return "".join(part if isinstance(part, str) else _at(part, "text") or "" for part in parts)


def _at(value: Any, *path: str | int) -> Any:
    """Return the value at this path of keys and indexes, or None if there is none."""
    try:
        for key in path:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def _add_detail(details: list[dict[str, Any]], piece: Mapping[str, Any]) -> None:
    """Join the pieces of one block of reasoning, since its signature holds only for the whole."""
    key = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
    last = details[-1] if details else {}
    is_same_block = all(last.get(name) == piece.get(name) for name in ("type", "index"))
    if key and is_same_block and not last.get("signature"):
        text = (last.get(key) or "") + (piece.get(key) or "")
        last |= {name: value for name, value in piece.items() if value} | {key: text}
    else:
        details.append(dict(piece))
