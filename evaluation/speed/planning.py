"""Compare our planned apps with autoplan's. The same program runs on both, against the same server."""

import itertools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from typing import Any

from .environments import program, python_of, variables
from .figures import Figure
from .server import Json, ModelServer, trickle

_ROUNDS = 5
_STEP_SECONDS = 0.02
_CHAIN = 20
_STREAMED_STEPS = 10
_SECONDS_TO_WRITE = 0.1
_SECONDS_TO_RUN = 0.15


def _pieces(count: int, seconds: float) -> list[str]:
    def step(index: int) -> str:
        after = {"step_index_zero_indexed": index - 1} if index else ""
        separator = ", " if index else ""
        return separator + json.dumps({"tool_call": {"type": "wait", "seconds": seconds, "after": after}})

    return ['{"rationale": "", "steps": [', *map(step, range(count)), "]}"]


def _runs(python: str, library: str, pieces: list[str], pause: float = 0) -> list[tuple[float, float, float]]:
    """For each run but the first, return when the plan was asked for, its first step began, and its last ended."""

    def slowly() -> Iterator[str]:
        for index, piece in enumerate(pieces):
            time.sleep(max(0, server.times[-1] + pause * min(index, len(pieces) - 2) - time.time()))
            yield piece

    def plan(request: Json) -> Any:
        return trickle(slowly()) if request.get("stream") else "".join(slowly())

    with ModelServer() as server:
        server.answers = itertools.cycle([plan, '{"text": ""}'])
        command = [python, program("planned_app"), library]
        lines = "\n" * (_ROUNDS + 1)
        output = subprocess.check_output(command, input=lines, text=True, env=variables(server.url), timeout=300)
    runs = [json.loads(line.removeprefix("times")) for line in output.splitlines() if line.startswith("times")]
    assert all(len(steps) == len(pieces) - 2 for steps in runs)
    return [(asked, steps[0][0], steps[-1][1]) for asked, steps in zip(server.times[::2], runs, strict=True)][1:]


def measure(workspace: str) -> Iterator[Figure]:
    for library, python in (("codeact", sys.executable), ("autoplan", python_of("autoplan"))):
        is_ours = library == "codeact"
        runs = _runs(python, library, _pieces(_CHAIN, _STEP_SECONDS))
        ratio = statistics.median(end - start for _, start, end in runs) / (_CHAIN * _STEP_SECONDS)
        yield Figure(f"{library}: a chain, over its critical path", ratio, "x", 1.1 if is_ours else None)
        runs = _runs(python, library, _pieces(_STREAMED_STEPS, _SECONDS_TO_RUN), _SECONDS_TO_WRITE)
        earliest = _SECONDS_TO_WRITE + _STREAMED_STEPS * _SECONDS_TO_RUN
        ratio = statistics.median(end - asked for asked, _, end in runs) / earliest
        yield Figure(f"{library}: a streamed plan, over its earliest end", ratio, "x", 1.05 if is_ours else None)
    for count in (250, 1000, 4000):
        runs = _runs(sys.executable, "codeact", _pieces(count, 0))
        each = 1000 * statistics.median(end - asked for asked, _, end in runs) / count
        yield Figure(f"codeact: each step of a plan of {count:,}", each, "ms")
