"""Each benchmark is a module with `load(data)`, which gives its tasks, and `attempt(task, trial)`, which grades one."""

import importlib
from collections.abc import Awaitable
from pathlib import Path
from typing import Protocol, cast

from codeact.errors import ConfigError

from ..records import Task
from ..trial import Trial, Verdict

NAMES = ("swebench", "tasks", "humaneval", "gsm8k", "miniwob", "tooluse")


class Benchmark(Protocol):
    """The functions that a benchmark's module defines."""

    def load(self, data: Path | None) -> list[Task]: ...

    def attempt(self, task: Task, trial: Trial) -> Awaitable[Verdict]: ...


def benchmark_named(name: str) -> Benchmark:
    if name not in NAMES:
        raise ConfigError(f"There is no benchmark {name!r}. There are: {', '.join(NAMES)}.")
    return cast(Benchmark, importlib.import_module(f"{__name__}.{name}"))
