"""A scripted model behind HTTP on loopback, so that litellm really runs."""

import itertools
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_ids = itertools.count(1)


@dataclass
class Raw:
    """A response, exactly as given."""

    body: str
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "text/event-stream"})


def call(name, arguments=None, /, **keywords):
    text = arguments if isinstance(arguments, str) else json.dumps(keywords)
    return {"id": f"call_{next(_ids)}", "type": "function", "function": {"name": name, "arguments": text}}


def bash(command, **options):
    return call("execute_bash", command=command, **options)


def cell(code):
    return call("execute_ipython_cell", code=code)


def reply(*parts, finish=None, usage=(100, 10), **fields):
    """A streamed reply in OpenAI's shape, from text and calls."""
    text = "".join(part for part in parts if isinstance(part, str))
    calls = [{**part, "index": index} for index, part in enumerate(p for p in parts if isinstance(p, dict))]
    half = len(text) // 2
    deltas = [{"role": "assistant", "content": text[:half], **fields}, {"content": text[half:]}]
    deltas += [{"tool_calls": [each]} for each in calls]
    head = {"id": "reply", "object": "chat.completion.chunk", "created": 1, "model": "scripted"}
    chunks = [{**head, "choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    end = {"index": 0, "delta": {}, "finish_reason": finish or ("tool_calls" if calls else "stop")}
    counts = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    chunks += [{**head, "choices": [end]}, {**head, "choices": [], "usage": counts}]
    return Raw("".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks) + "data: [DONE]\n\n")


def error(status, message, headers=None, **fields):
    body = json.dumps({"error": {"message": message, **fields}})
    return Raw(body, status, {"Content-Type": "application/json", **(headers or {})})


class ModelServer(ThreadingHTTPServer):
    """Each scripted answer is a `Raw`, text, a call, or a function from the request to one of those."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.keys = []
        self.paths = []
        self.name = "scripted"
        self.properties = {}
        self.answers = iter(())
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *answers):
        self.answers = iter(answers)

    def always(self, answer):
        self.answers = itertools.repeat(answer)

    def results(self):
        """The tool results in the last request."""
        return [message["content"] for message in self.requests[-1]["messages"] if message["role"] == "tool"]

    def handle_error(self, request, client_address):
        pass  # Clients are interrupted and killed on purpose.


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.paths.append(self.path)
        self.server.keys.append(self.headers.get("Authorization", "").removeprefix("Bearer "))
        answer = next(self.server.answers, error(400, "the script has ended"))
        answer = answer(request) if callable(answer) else answer
        answer = answer if isinstance(answer, Raw) else reply(answer)
        self.send_response(answer.status)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body.encode())

    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(self.server.properties).encode())

    def version_string(self):
        return self.server.name

    def log_message(self, *_):
        pass
