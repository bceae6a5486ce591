"""Measure calls of the user's tools from a cell, and large values on their way in and out."""

import itertools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from codeact import Agent
from codeact.testing import ScriptedModel, call

from .figures import Figure
from .server import ModelServer, cell

_ROUNDS = 5
_FRAME_PROGRAM = Path(__file__).with_name("programs") / "large_frame.py"
_PROMPTS = 1000
_REPLY_SECONDS = 0.1


def add_one(n: int) -> int:
    return n + 1


def text_of(size: int) -> str:
    return "x" * size


def imported_tools(workspace: str) -> Iterator[Figure]:
    """The cells run in a conversation, so that every call is logged."""
    cells = {
        "1,000 tool calls from one cell": ("assert sum(map(add_one, range(1000))) == 500500", 1),
        "a 10 MB result of a tool": ("assert len(text_of(10_000_000)) == 10_000_000", 0.5),
    }
    for name, (code, target) in cells.items():
        model = ScriptedModel(*(call("execute_ipython_cell", code=f"{code}  # {n}") for n in range(_ROUNDS)), "Done.")
        with Agent(model=model, tools=[add_one, text_of], workspace=workspace) as agent:
            results = [each for each in agent.stream("Go") if each.type == "tool_result" and not each.parent]
        assert not any(each.is_error for each in results)
        yield Figure(name, statistics.median(b.time - a.time for a, b in itertools.pairwise(results)), "s", target)


def large_frame(workspace: str) -> Iterator[Figure]:
    """Each round is a process of its own, since memory that was freed would hide the next round's growth."""
    command = [sys.executable, str(_FRAME_PROGRAM), workspace]
    rounds = [json.loads(subprocess.check_output(command)) for _ in range(3)]
    figures = [
        ("a 100 MB frame into the kernel", "seconds_in", "s", 1.5),
        ("the same back as the answer", "seconds_out", "s", 1.5),
        ("the host's peak growth over both", "growth", "MB", 300),
        ("the first request, with its preview", "tokens", "tokens", 2500),
    ]
    for name, key, unit, target in figures:
        yield Figure(name, statistics.median(each[key] for each in rounds), unit, target)


def many_prompts(workspace: str) -> Iterator[Figure]:
    steps = iter([cell("pass"), cell(f"assert all(ask_model(['Is it?'] * {_PROMPTS}, bool))"), "Done."])

    def answer(request: dict[str, object]) -> object:
        if "tools" in request:
            return next(steps)
        time.sleep(_REPLY_SECONDS)
        return "true"

    server = ModelServer()
    server.always(answer)
    settings = {"llm.base_url": server.url, "llm.api_key": "unused"}
    with server, Agent(model="openai/scripted", workspace=workspace, settings=settings) as agent:
        first, second = (each for each in agent.stream("Go") if each.type == "tool_result" and not each.parent)
    assert not second.is_error
    yield Figure("ask_model on 1,000 prompts of 0.1 s, 8 at once", second.time - first.time, "s")


def measure(workspace: str) -> Iterator[Figure]:
    for figures in (imported_tools, large_frame, many_prompts):
        yield from figures(workspace)
