"""Each benchmark is a module with `load(data)`, which gives its tasks, and `attempt(task, trial)`, which grades one."""

import importlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codeact.errors import ConfigError
from codeact.text import read_text

from ..benchmark_file import benchmark_file
from ..records import Task
from ..trial import Trial, Verdict

NAMES = ("swebench", "tasks", "humaneval", "gsm8k", "miniwob", "tooluse", "everyday")


@dataclass(frozen=True)
class Benchmark:
    """One of our benchmarks, or a user's file. Its `name` and `source` are all that another machine needs of it."""

    name: str
    source: str | None
    load: Callable[[Path | None], list[Task]]
    attempt: Callable[[Task, Trial], Awaitable[Verdict]]
    identity: Callable[[list[Task]], dict[str, Any]]
    """It returns the `data`, and perhaps the `source`, that must be the same for a run to go on."""
    packed: Callable[[Task], Task]
    """It adds what the machine that runs the task may not have."""


def find_benchmark(argument: str) -> Benchmark:
    """Return the benchmark that the command line names."""
    if argument.lower().endswith(".py"):
        path = Path(argument).expanduser()
        return benchmark_of(path.name, read_text(path))
    if argument not in NAMES:
        raise ConfigError(f"There is no benchmark {argument!r}. Give a .py file, or one of: {', '.join(NAMES)}.")
    return benchmark_of(argument, None)


def benchmark_of(name: str, source: str | None) -> Benchmark:
    if source is not None:
        file = benchmark_file(name, source)
        return Benchmark(name, source, file.load, file.attempt, lambda tasks: {"data": tasks, "source": source}, dict)
    module = importlib.import_module(f"{__name__}.{name}")
    identity = getattr(module, "identity", lambda tasks: {"data": tasks})
    return Benchmark(name, None, module.load, module.attempt, identity, getattr(module, "packed", dict))
