"""Measure how our own cost grows with a run's length.

Each step runs a real command with 1 kB of output, and the window is the default one, so the run is condensed on its
way. For times the model is scripted in process, so that none is litellm's. For the peak of memory litellm runs too.
"""

import itertools
import math
import random
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import PIL.Image

from codeact import Agent
from codeact.events import Call
from codeact.testing import ScriptedModel, call

from . import server
from .environments import program, variables
from .figures import Figure, megabytes, times_of

_SAMPLE = 50
_EVENTS_A_STEP = 4
_LONG_STEPS = 2000
_STEPS_AN_IMAGE = 20
_IMAGE_SIZE = (700, 500)  # As noise that does not compress, this takes 1 MB.


class _Run:
    """A run takes a given number of steps as it is created, and notes the time and the memory at each."""

    def __init__(self, workspace: str, steps: int) -> None:
        self.times: list[float] = []
        self.memory: list[float] = []
        self._model = ScriptedModel(*[self._reply] * (2 * steps))
        with Agent(
            model=self._model, workspace=workspace, max_steps=steps, settings={"agent.enable_jupyter": False}
        ) as agent:
            result = agent.run("Keep going")
        assert result.steps == steps, result.error

    def _reply(self, request: dict[str, Any]) -> str | Call:
        self._model.requests.clear()
        if "tools" not in request:
            return "A summary."
        self.times.append(time.perf_counter())
        self.memory.append(megabytes(Path("/proc/self/status").read_text(), "VmRSS"))
        return call("execute_bash", command=f"printf '%s: %01000d\\n' {len(self.times)} 0")

    def step_ms(self, last: int) -> float:
        return 1000 * statistics.median(self.times[n] - self.times[n - 1] for n in range(last - _SAMPLE, last))


def long_run(workspace: str) -> Iterator[Figure]:
    run = _Run(workspace, 1000)
    yield Figure("a step, up to step 100", run.step_ms(100), "ms")
    yield Figure("a step, up to step 1,000", run.step_ms(1000), "ms")
    yield Figure("the second over the first", run.step_ms(1000) / run.step_ms(100), "x", 2)
    yield Figure("memory's growth from step 100 to 1,000", run.memory[-1] - run.memory[99], "MB")


def resuming(workspace: str) -> Iterator[Figure]:
    run = _Run(workspace, 10_000 // _EVENTS_A_STEP)
    yield Figure("memory's growth from step 1,000 to 2,500", run.memory[-1] - run.memory[999], "MB")
    times = times_of(lambda: Agent(model=ScriptedModel(), workspace=workspace, resume="last").close(), 5)
    yield Figure("opening a log of 10,000 events", statistics.median(times), "s", 1)


def with_images(workspace: str) -> Iterator[Figure]:
    """Measure the peak memory of a process that takes 2,000 steps, of which 100 each view a new image."""
    steps = itertools.count()
    peaks: list[float] = []

    def answer(request: server.Json) -> object:
        model.requests.clear()
        if "tools" not in request:
            return "A summary."
        step = next(steps)
        if step == _LONG_STEPS:
            peaks.append(megabytes(Path(f"/proc/{process.pid}/status").read_text(), "VmHWM"))
            return "Done."
        if step % _STEPS_AN_IMAGE:
            return server.bash(f"printf '%s: %01000d\\n' {step} 0")
        noise = random.Random(step).randbytes(3 * math.prod(_IMAGE_SIZE))
        PIL.Image.frombytes("RGB", _IMAGE_SIZE, noise).save(Path(workspace, "chart.png"))
        return server.call("str_replace_editor", command="view", path="chart.png")

    with server.ModelServer() as model:
        model.always(answer)
        command = [sys.executable, program("long_run"), str(_LONG_STEPS + 1)]
        process = subprocess.Popen(command, cwd=workspace, env=variables(model.url))
        assert process.wait() == 0
    yield Figure("memory after 2,000 steps with 100 images", peaks[0], "MB", 400)


def measure(workspace: str) -> Iterator[Figure]:
    yield from long_run(workspace)
    yield from resuming(workspace)
    yield from with_images(workspace)
