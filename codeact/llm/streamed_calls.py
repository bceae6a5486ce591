"""Joins the pieces of streamed calls. Servers leave out ids, share indexes, and repeat names and arguments."""

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

SIGNATURES = ("provider_specific_fields", "extra_content")
"""The fields of a call that must go back with it."""


@dataclass
class _Call:
    """A call whose pieces are still arriving."""

    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    signed: dict[str, Any] = field(default_factory=dict)

    def objects(self) -> list[str]:
        """Return the JSON objects in the arguments so far. Some servers send all that came before with each piece."""
        is_cumulative = len(self.pieces) > 1 and all(self.pieces[-1].startswith(piece) for piece in self.pieces)
        return _objects("".join(self.pieces)) or (_objects(self.pieces[-1]) if is_cumulative else [])

    def is_followed_by(self, call_id: str, name: str) -> bool:
        """Tell whether a piece with this id and name begins another call."""
        if not (name and self.name):
            return False
        if self.pieces and self.pieces[-1].rstrip().endswith("}") and self.objects():
            return name != self.name or not call_id or call_id != self.id
        has_new_id = bool(call_id and self.id) and call_id != self.id
        if name != self.name:
            return has_new_id or bool(self.pieces)
        return has_new_id and not self.pieces


def joined(pieces: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return whole calls in OpenAI's shape, from the `tool_calls` of each delta in turn."""
    calls: list[_Call] = []
    at_index: dict[int | None, _Call] = {}
    for piece in pieces:
        function = piece.get("function") or {}
        call_id = piece.get("id") or ""
        name = function.get("name") or ""
        call = at_index.get(piece.get("index"))
        if call is None and calls and not name and call_id in ("", calls[-1].id):
            call = calls[-1]  # This server's index counts pieces, not calls.
        elif call and not name and call_id != call.id:
            call = next((each for each in reversed(calls) if call_id and each.id == call_id), call)
        if call is None or call.is_followed_by(call_id, name):
            call = _Call()
            calls.append(call)
        at_index[piece.get("index")] = call
        call.id = call.id or call_id
        if name != call.name:
            call.name += name
        if arguments := function.get("arguments"):
            call.pieces.append(arguments)
        call.signed |= {key: piece[key] for key in SIGNATURES if piece.get(key)}
    return [
        whole
        for index, call in enumerate(calls)
        if not _is_echo(call, calls[:index])
        for whole in _finished_calls(call)
    ]


def _is_echo(call: _Call, earlier: list[_Call]) -> bool:
    """Tell whether a call is only a last piece that repeats an earlier name and brings nothing else."""
    return not (call.id or call.pieces) and (not call.name or any(each.name == call.name for each in earlier))


def _finished_calls(call: _Call) -> Iterator[dict[str, Any]]:
    """Yield a call for each distinct object. Arguments that are broken stay as they came."""
    text = "".join(call.pieces)
    objects = call.objects()
    distinct = list(dict.fromkeys(each for each in objects if json.loads(each, strict=False)))
    for number, arguments in enumerate(distinct or objects[:1] or [text]):
        own = {} if number else {"id": call.id, **call.signed}
        yield {**own, "function": {"name": call.name, "arguments": arguments}}


def _objects(text: str) -> list[str]:
    """Return the JSON objects that stand side by side in the text, or none if it holds anything else."""
    decoder = json.JSONDecoder(strict=False)
    objects = []
    while text := text.strip():
        try:
            value, end = decoder.raw_decode(text)
        except (ValueError, RecursionError):
            return []
        if not isinstance(value, dict):
            return []
        objects.append(text[:end])
        text = text[end:]
    return objects
