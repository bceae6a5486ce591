"""Measure how soon the prompt is there, and what checkpoints add to a turn."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from codeact import Agent
from codeact.testing import ScriptedModel, call

from .figures import Figure, times_of

_ROUNDS = 7
_FILES = 20_000


def _until_prompt(workspace: str) -> float:
    master, slave = os.openpty()
    command = [sys.executable, "-m", "codeact", "--model", "openai/none"]
    started = time.perf_counter()
    with subprocess.Popen(
        command, stdin=slave, stdout=slave, stderr=slave, cwd=workspace, env=os.environ | {"TERM": "xterm"}
    ):
        while b">" not in os.read(master, 4096):
            pass
        seconds = time.perf_counter() - started
        os.write(master, b"\x04")
    os.close(master)
    os.close(slave)
    return seconds


def measure(workspace: str) -> Iterator[Figure]:
    yield Figure("launch to the prompt", statistics.median(_until_prompt(workspace) for _ in range(_ROUNDS)), "s", 0.5)
    for number in range(_FILES):
        path = Path(workspace, str(number // 1000), str(number // 20), f"{number}.py")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 100)
    model = ScriptedModel(*(call("execute_bash", command="date +%N | tee 0/0/*"), "Done.") * (_ROUNDS + 1))
    with Agent(model=model, workspace=workspace) as agent:
        first, *later = times_of(lambda: agent.run("Edit twenty files"), _ROUNDS + 1)
    yield Figure("the first turn on 20,000 files", first, "s")
    yield Figure("a later turn on 20,000 files, with both its checkpoints", statistics.median(later), "s", 0.5)
