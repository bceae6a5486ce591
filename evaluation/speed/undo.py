"""Measure what checkpoints cost in a clean clone of 100,000 files, and how long a diff takes."""

import os
import random
import shutil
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
    """These are the seconds from a turn's start to its first request, and to its first action."""

    request: float
    action: float


def measure(workspace: str) -> Iterator[Figure]:
    _make_clone(workspace)
    store = Path(os.environ["CODEACT_HOME"], "checkpoints")
    with ModelServer() as server:
        os.environ.update(LLM_MODEL="openai/scripted", LLM_BASE_URL=server.url, LLM_API_KEY="unused")
        yield from _as_a_command(server, workspace, store)
        yield Figure("the store", _megabytes_in(store), "MB")
        shutil.rmtree(store)
        yield from _in_a_conversation(server, workspace)
        yield Figure("`codeact undo` there", _seconds_of("undo", workspace), "s")
        with tempfile.TemporaryDirectory() as small:
            short = _diff_seconds(server, small, lines=2)
            long = _diff_seconds(server, small, lines=10_000)
        yield Figure("`codeact diff` of two lines", short, "s")
        yield Figure("one of 10,000 alternating lines, over that", long - short, "s", 0.5)


def _as_a_command(server: ModelServer, workspace: str, store: Path) -> Iterator[Figure]:
    """The runs with and without checkpoints take turns, since the machine's speed drifts."""
    _command(server, workspace, has_checkpoints=True)  # This builds the image and fills the disk's cache.
    delays = []
    for _ in range(_ROUNDS):
        shutil.rmtree(store)
        first = _command(server, workspace, has_checkpoints=True)
        bare = _command(server, workspace, has_checkpoints=False)
        later = _command(server, workspace, has_checkpoints=True)
        delays.append((first.request - bare.request, first.action - bare.action, later.action - bare.action))
    request, first_action, later_action = map(statistics.median, zip(*delays, strict=True))
    yield Figure("`run`: the first checkpoint's delay of the first request", request, "s")
    yield Figure("its delay of the first action", first_action, "s", 3)
    yield Figure("a later run's", later_action, "s", 1)


def _in_a_conversation(server: ModelServer, workspace: str) -> Iterator[Figure]:
    """A command takes most of a checkpoint while litellm loads. Here that is loaded, so nothing hides the delay."""
    _turns(server, workspace, has_checkpoints=False)
    bare_first, *bare_later = _turns(server, workspace, has_checkpoints=False)
    first, *later = _turns(server, workspace, has_checkpoints=True)
    yield Figure("litellm loaded: the first one's delay of the action", first - bare_first, "s", 3)
    yield Figure("a later turn's", statistics.median(later) - statistics.median(bare_later), "s", 1)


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


def _turns(server: ModelServer, workspace: str, has_checkpoints: bool) -> list[float]:
    """Return the time to the first action, for each turn of one conversation."""
    seconds = []
    settings = {"core.checkpoints": has_checkpoints, "security.confirmation_mode": False}
    with Agent(workspace=workspace, settings=settings) as agent:
        for _ in range(_ROUNDS + 1):
            server.script(bash(_ACTION), "Done.")
            started = time.time()
            agent.run("Write the time")
            seconds.append(_times_since(started, server, workspace).action)
    return seconds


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
