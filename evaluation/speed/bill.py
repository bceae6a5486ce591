"""Measure our input bill and the OpenHands SDK's on real conversations' sizes, with a simulated prefix cache.

Each agent really runs, with its own prompt and condenser. The server plays the model and keeps the bill.
"""

import hashlib
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .environments import program, python_of, run_with_only_loopback, variables
from .figures import Figure
from .server import Json, ModelServer, Raw, call, reply, whole

_SIZES = Path(os.environ.get("CODEACT_SIZES", Path(__file__).parents[3] / "shared/data/conversation-sizes.jsonl"))
_CACHE_READ = 0.1
_CACHE_WRITE = 1.25
_CHARS_A_TOKEN = 4
_SUMMARY_CHARS = 4000
_MAX_RESULT_CHARS = 30_000  # Both agents cut a command's output there.
_AGENTS = {
    "codeact": ("codeact",),
    "OpenHands, 80 events": ("openhands",),
    "OpenHands, 240 events": ("openhands", "240"),
}


class _Replay:
    """A replay plays one conversation, and adds up what its requests would cost, in plain input tokens."""

    def __init__(self, steps: list[Json]) -> None:
        self.messages: list[str] = []
        self.bill = 0.0
        self.fixed_bill = 0.0
        """This is the part of the bill that the system prompt and the tools make."""
        self.replies: list[list[str | Json]] = []
        self._cached: set[bytes] = set()
        self._numbers = itertools.count()
        is_users_turn = True
        for step in steps:
            if "user" in step and not is_users_turn:  # The user broke in, so the turn needs an end.
                self.replies.append(["Stopped."])
            if "user" in step or is_users_turn:
                self.messages.append(self._text(step.get("user", 1)))
            is_users_turn = "user" not in step and not step["calls"]
            if "user" not in step:
                least_size = 1 if is_users_turn else 0  # A reply with no calls needs some text.
                self.replies.append([self._text(step["reply"] or least_size), *map(self._call, step["calls"])])
        if not is_users_turn:
            self.replies.append(["Stopped."])

    def answer(self, request: Json) -> Raw:
        tokens = self._charge(request)
        parts = self.replies.pop(0) if request.get("tools") else [self._text(_SUMMARY_CHARS)]
        respond = reply if request.get("stream") else whole
        return respond(*parts, usage=(tokens, 10))

    def _charge(self, request: Json) -> int:
        """Add a request to the bill, and return its size in tokens.

        A message is read from the cache if any earlier request had it, with all that stands before it.
        """
        prefix = hashlib.sha256()
        total = 0.0
        parts = [json.dumps(request.get("tools", [])), *map(_content, request["messages"])]
        for index, part in enumerate(parts):
            prefix.update(part.encode())
            tokens = len(part) / _CHARS_A_TOKEN
            cost = tokens * (_CACHE_READ if prefix.digest() in self._cached else _CACHE_WRITE)
            self._cached.add(prefix.digest())
            self.bill += cost
            if index < 2 and request.get("tools"):
                self.fixed_bill += cost
            total += tokens
        return round(total)

    def _call(self, sizes: list[int]) -> Json:
        arguments, result = sizes
        return call("work", command=self._text(max(1, arguments - 30)), size=min(result, _MAX_RESULT_CHARS))

    def _text(self, size: int) -> str:
        return (f"word{next(self._numbers)} " * size)[:size]


def _content(message: Json) -> str:
    content: Any = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(part["text"] for part in content)
    calls = (each["function"]["name"] + each["function"]["arguments"] for each in message.get("tool_calls") or ())
    return "".join([message["role"], text, *calls])


def _replayed(steps: list[Json], agent: tuple[str, ...], workspace: str) -> _Replay:
    replay = _Replay(steps)
    python = sys.executable if agent[0] == "codeact" else python_of(agent[0])
    with ModelServer() as server:
        server.always(replay.answer)
        command = [python, program("replay"), *agent]
        ran = subprocess.run(
            command,
            input=json.dumps(replay.messages),
            text=True,
            cwd=workspace,
            env=variables(server.url),
            capture_output=True,
        )
    assert ran.returncode == 0, ran.stderr[-3000:]
    assert not replay.replies, f"{agent} left {len(replay.replies)} replies unasked."
    return replay


def _figures(workspace: str) -> Iterator[Figure]:
    conversations = [json.loads(line) for line in _SIZES.read_text().splitlines()]
    totals = {}
    histories = {}
    for name, agent in _AGENTS.items():
        replays = {each["name"]: _replayed(each["steps"], agent, workspace) for each in conversations}
        yield from (Figure(f"{title}: {name}", replay.bill / 1e6, "M") for title, replay in replays.items())
        totals[name] = sum(replay.bill for replay in replays.values())
        histories[name] = totals[name] - sum(replay.fixed_bill for replay in replays.values())
        yield Figure(f"in all: {name}", totals[name] / 1e6, "M")
        yield Figure(f"less system prompt and tools: {name}", histories[name] / 1e6, "M")
    for name, target in zip(list(_AGENTS)[1:], (0.8, None), strict=True):
        yield Figure(f"ours over {name}", totals["codeact"] / totals[name], "x", target)
        yield Figure("the same, less system prompts and tools", histories["codeact"] / histories[name], "x")


def measure(workspace: str) -> Iterator[Figure]:
    if not _SIZES.is_file():
        raise SystemExit(f"There is no {_SIZES}. Name a file of conversations' sizes in CODEACT_SIZES.")
    python_of("openhands")  # Installing needs the network.
    run_with_only_loopback(__name__, workspace)
    yield from ()


if __name__ == "__main__":
    for figure in _figures(sys.argv[1]):
        print(figure, flush=True)
