"""A user's own benchmark. It is run from its source text, which can travel to another machine."""

import contextlib
import functools
import hashlib
import inspect
import json
import linecache
import math
import sys
import traceback
import types
from collections.abc import Iterator
from pathlib import Path

from codeact.errors import CodeactError, ConfigError

from .records import Task
from .trial import Trial, Verdict


class BenchmarkFile:
    """The two functions of a user's file. What they return is checked, and what they raise is named by its line."""

    def __init__(self, name: str, source: str) -> None:
        self._name = name
        self._module = types.ModuleType(f"codeact_benchmark_{hashlib.sha256(source.encode()).hexdigest()[:12]}")
        # Dataclasses look their module up by its name, and the docs of tools come from their source.
        sys.modules[self._module.__name__] = self._module
        linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
        with self._explaining():
            exec(compile(source, name, "exec"), vars(self._module))
        load = getattr(self._module, "load", None)
        if not callable(load) or inspect.iscoroutinefunction(load):
            raise ConfigError(f"{name} has no `def load(data)`. Add one that returns the tasks.")
        if not inspect.iscoroutinefunction(getattr(self._module, "attempt", None)):
            raise ConfigError(f"{name} has no `async def attempt(task, trial)`. Add one that returns a Verdict.")

    def load(self, data: Path | None) -> list[Task]:
        with self._explaining():
            tasks = list(self._module.load(data))
        for number, task in enumerate(tasks, 1):
            if not (isinstance(task, dict) and isinstance(task.get("id"), str) and task["id"]):
                raise ConfigError(f'Task {number} of {self._name} is no dict with a text under "id". Give each one.')
        try:
            return list(json.loads(json.dumps(tasks)))
        except (TypeError, ValueError) as error:
            raise ConfigError(f"The tasks of {self._name} must be plain JSON: {error}.") from None

    async def attempt(self, task: Task, trial: Trial) -> Verdict:
        with self._explaining():
            verdict = await self._module.attempt(json.loads(json.dumps(task)), trial)
        if not (isinstance(verdict, Verdict) and _is_well_formed(verdict)):
            raise ConfigError(
                f"attempt() of {self._name} returned {verdict!r:.200}. Return Verdict(is_resolved, reason), "
                "with a bool and a text."
            )
        if trial.mode == "agent" and not trial.has_worked:
            raise ConfigError(f"attempt() of {self._name} never gave the agent the task. Await trial.work() in it.")
        return verdict

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except CodeactError:
            raise
        except (Exception, SystemExit) as error:
            lines = [each.lineno for each in traceback.extract_tb(error.__traceback__) if each.filename == self._name]
            place = f"{self._name}, line {lines[-1]}" if lines else self._name
            advice = "Correct that file."
            if isinstance(error, ImportError):
                advice = "A benchmark is one file, and may import only what is installed."
            raise ConfigError(f"{place}: {type(error).__name__}: {str(error).rstrip('.')}. {advice}") from None


@functools.cache
def benchmark_file(name: str, source: str) -> BenchmarkFile:
    """Return the benchmark with this source, which runs once in each process."""
    return BenchmarkFile(name, source)


def _is_well_formed(verdict: Verdict) -> bool:
    texts = (verdict.reason, verdict.answer, verdict.log)
    has_reward = verdict.reward is None or (isinstance(verdict.reward, int | float) and math.isfinite(verdict.reward))
    return isinstance(verdict.is_resolved, bool) and all(isinstance(text, str) for text in texts) and has_reward
