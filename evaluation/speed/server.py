"""This serves a scripted model over HTTP on loopback, so that litellm really runs. The tests use it too."""

import itertools
import json
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

_ids = itertools.count(1)
_HEAD = {"id": "reply", "created": 1, "model": "scripted"}


@dataclass
class Raw:
    """A raw response is sent exactly as given. If its body is in parts, each is sent as it comes."""

    body: str | Iterable[str | bytes]
    status: int = 200
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": "text/event-stream"})


def call(name: str, arguments: str | None = None, /, **keywords: Any) -> Json:
    text = arguments if isinstance(arguments, str) else json.dumps(keywords)
    return {"id": f"call_{next(_ids)}", "type": "function", "function": {"name": name, "arguments": text}}


def bash(command: str, **options: Any) -> Json:
    return call("execute_bash", command=command, **options)


def cell(code: str) -> Json:
    return call("execute_ipython_cell", code=code)


def reply(*parts: str | Json, finish: str | None = None, usage: tuple[int, int] = (100, 10), **fields: Any) -> Raw:
    """Return a streamed reply in OpenAI's shape, from text and calls."""
    text = "".join(part for part in parts if isinstance(part, str))
    calls = [{**part, "index": index} for index, part in enumerate(p for p in parts if isinstance(p, dict))]
    half = len(text) // 2
    deltas: list[Json] = [{"role": "assistant", "content": text[:half], **fields}, {"content": text[half:]}]
    deltas += [{"tool_calls": [each]} for each in calls]
    return Raw("".join(_events(deltas, finish or ("tool_calls" if calls else "stop"), usage)))


def trickle(pieces: Iterable[str]) -> Raw:
    """Return a streamed text, each piece of which is sent when `pieces` gives it."""
    return Raw(_events(({"role": "assistant", "content": piece} for piece in pieces), "stop", (100, 10)))


def _events(deltas: Iterable[Json], finish: str, usage: tuple[int, int]) -> Iterator[str]:
    def event(choices: list[Json], **more: Any) -> str:
        return f"data: {json.dumps({**_HEAD, 'object': 'chat.completion.chunk', 'choices': choices, **more})}\n\n"

    yield from (event([{"index": 0, "delta": delta}]) for delta in deltas)
    yield event([{"index": 0, "delta": {}, "finish_reason": finish}]) + event([], usage=_usage(*usage))
    yield "data: [DONE]\n\n"


def whole(*parts: str | Json, usage: tuple[int, int] = (100, 10)) -> Raw:
    """Return a reply in one piece, for the peers that do not stream."""
    message: Json = {"role": "assistant", "content": "".join(part for part in parts if isinstance(part, str)) or None}
    if calls := [part for part in parts if isinstance(part, dict)]:
        message["tool_calls"] = calls
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
    body = {**_HEAD, "object": "chat.completion", "choices": [choice], "usage": _usage(*usage)}
    return Raw(json.dumps(body), headers={"Content-Type": "application/json"})


def _usage(read: int, written: int) -> Json:
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}


def error(status: int, message: str, headers: dict[str, str] | None = None, **fields: Any) -> Raw:
    body = json.dumps({"error": {"message": message, **fields}})
    return Raw(body, status, {"Content-Type": "application/json", **(headers or {})})


class ModelServer(ThreadingHTTPServer):
    """The server answers each request from its script, and records the requests.

    Each scripted answer is a `Raw`, text, a call, or a function from the request to one of those.
    """

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Json] = []
        self.times: list[float] = []
        self.keys: list[str] = []
        self.paths: list[str] = []
        self.headers: list[dict[str, str]] = []
        self.name = "scripted"
        self.properties: Json = {}
        self.answers: Iterator[Any] = iter(())
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *answers: Any) -> None:
        self.answers = iter(answers)

    def always(self, answer: Any) -> None:
        self.answers = itertools.repeat(answer)

    def results(self) -> list[str]:
        """Return the tool results in the last request."""
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        pass  # Clients are interrupted and killed on purpose.


class _Handler(BaseHTTPRequestHandler):
    """The handler answers a POST from the script, and a GET with the server's properties."""

    server: ModelServer
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.server.times.append(time.time())
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.paths.append(self.path)
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        self.server.keys.append(self.headers.get("Authorization", "").removeprefix("Bearer "))
        answer = next(self.server.answers, error(400, "the script has ended"))
        if callable(answer):
            answer = answer(request)
        if not isinstance(answer, Raw):
            answer = reply(answer) if request.get("stream") else whole(answer)
        self.send_response(answer.status)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        self.end_headers()
        parts = [answer.body] if isinstance(answer.body, str) else answer.body
        for part in parts:
            self.wfile.write(part if isinstance(part, bytes) else part.encode())

    def do_GET(self) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.properties).encode())

    def version_string(self) -> str:
        return self.server.name

    def log_message(self, *_: Any) -> None:
        pass
