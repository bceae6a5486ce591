"""What checkpoints cost in a clean clone of 100,000 files, and how long a diff takes."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from codeact import Agent

from .figures import Figure, times_of
from .server import ModelServer, bash

_FILES = 100_000
_WORDS_IN_A_FILE = 400
_ROUNDS = 5
_CODEACT = [sys.executable, "-m", "codeact"]
_ACTION = "date +%s.%N | tee 0/0/0.py"


class _Times(NamedTuple):
    """The seconds from a turn's start to its first request, and to its first action."""

    request: float
    action: float


def measure(workspace: str) -> Iterator[Figure]:
    _make_clone(workspace)
    with ModelServer() as server:
        os.environ.update(LLM_MODEL="openai/scripted", LLM_BASE_URL=server.url, LLM_API_KEY="unused")
        _command(server, workspace, has_checkpoints=False)  # This builds the image and fills the disk's cache.
        without = [_command(server, workspace, has_checkpoints=False) for _ in range(3)]
        request, action = map(statistics.median, zip(*without, strict=True))
        first = _command(server, workspace, has_checkpoints=True)
        yield Figure("the first checkpoint's delay of the first action", first.action - action, "s", 3)
        yield Figure("its delay of the first request", first.request - request, "s")
        yield Figure("the store after it", _megabytes_in(Path(os.environ["CODEACT_HOME"], "checkpoints")), "MB")
        later = statistics.median(_command(server, workspace, has_checkpoints=True).action for _ in range(3))
        yield Figure("a later one's delay, in a new process", later - action, "s", 1)
        baseline = _later_turns(server, workspace, has_checkpoints=False)
        delay = _later_turns(server, workspace, has_checkpoints=True) - baseline
        yield Figure("a later one's delay, in the same conversation", delay, "s", 1)
        yield Figure("`codeact undo` there", _seconds_of("undo", workspace), "s")
        with tempfile.TemporaryDirectory() as small:
            short = _diff_seconds(server, small, lines=2)
            long = _diff_seconds(server, small, lines=10_000)
        yield Figure("`codeact diff` of two lines", short, "s")
        yield Figure("one of 10,000 alternating lines, over that", long - short, "s", 0.5)


def _make_clone(workspace: str) -> None:
    chance = random.Random(0)
    words = [chance.randbytes(3).hex() for _ in range(2000)]
    stream = ["commit refs/heads/main\ncommitter a <a@b.c> 0 +0000\ndata 0\n"]
    for number in range(_FILES):
        text = " ".join(chance.choices(words, k=_WORDS_IN_A_FILE))
        stream.append(f"M 644 inline {number // 1000}/{number // 20}/{number}.py\ndata {len(text)}\n{text}\n")
    with tempfile.TemporaryDirectory() as origin:
        _run(["git", "init", "--bare", "--initial-branch=main"], origin)
        _run(["git", "fast-import"], origin, "".join(stream))
        _run(["git", "clone", "--no-hardlinks", origin, "."], workspace)
    os.sync()


def _command(server: ModelServer, workspace: str, has_checkpoints: bool) -> _Times:
    os.environ["CHECKPOINTS"] = str(has_checkpoints)
    server.script(bash(_ACTION), "Done.")
    started = time.time()
    _run([*_CODEACT, "run", "Write the time"], workspace)
    return _times_since(started, server, workspace)


def _later_turns(server: ModelServer, workspace: str, has_checkpoints: bool) -> float:
    """Return the median time to the first action, over the turns that follow a conversation's first."""
    seconds = []
    settings = {"core.checkpoints": has_checkpoints, "security.confirmation_mode": False}
    with Agent(workspace=workspace, settings=settings) as agent:
        for _ in range(_ROUNDS + 1):
            server.script(bash(_ACTION), "Done.")
            started = time.time()
            agent.run("Write the time")
            seconds.append(_times_since(started, server, workspace).action)
    return statistics.median(seconds[1:])


def _diff_seconds(server: ModelServer, workspace: str, lines: int) -> float:
    Path(workspace, "lines").write_text("a\nb\n" * (lines // 2))
    server.script(bash(f"yes $'b\\nc\\na' | head -{lines} > lines"), "Done.")
    _run([*_CODEACT, "run", "Rewrite the lines"], workspace)
    return statistics.median(_seconds_of("diff", workspace) for _ in range(_ROUNDS))


def _seconds_of(subcommand: str, workspace: str) -> float:
    return times_of(lambda: _run([*_CODEACT, subcommand], workspace), 1)[0]


def _times_since(started: float, server: ModelServer, workspace: str) -> _Times:
    return _Times(server.times[-2] - started, float(Path(workspace, "0/0/0.py").read_text()) - started)


def _run(command: list[str], folder: str, text: str = "") -> None:
    subprocess.run(command, cwd=folder, input=text, text=True, capture_output=True, check=True)


def _megabytes_in(folder: Path) -> float:
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*")) / 1e6
