"""Twenty small tasks that a small model can sometimes do: files, a CSV question, a one-line bug, git and typed tools.

A task has an `instruction` and a reference `solution`. It may have `files`, the names of `tools`, and a `setup` script
that makes the history of a git repository. It is graded by a hidden `check` script, or by a number as its `answer`.
"""

import shlex
import tomllib
from pathlib import Path

from codeact.errors import ConfigError

from ..everyday import tools
from ..records import Task
from ..trial import Box, Trial, Verdict
from .gsm8k import judged

SETS = ("tuning", "test")
_NEW_REPOSITORY = "git init -b main\ngit config user.name Benchmark\ngit config user.email benchmark@example.invalid"
# The agent is measured as it is installed: with the guidance that it ships, and with none of the user's.
_SHIPPED_GUIDANCE = {"agent.use_microagents": True, "agent.disabled_microagents": ["~"]}
_CHECK_SECONDS = 60


def load(data: Path | None) -> list[Task]:
    if data is not None:
        raise ConfigError("everyday has its own tasks. Leave out --data, and choose a set with --ids 'test-*'.")
    tasks = []
    for name in SETS:
        text = Path(tools.__file__).with_name(f"{name}.toml").read_text(encoding="utf-8")
        tasks += [task | {"id": f"{name}-{task['id']}"} for task in tomllib.loads(text)["task"]]
    return tasks


async def attempt(task: Task, trial: Trial) -> Verdict:
    functions = [getattr(tools, name) for name in task.get("tools", ())]
    is_question = "answer" in task
    request = task["instruction"] + (" End your answer with the number." if is_question else "")
    async with trial.sandbox(_SHIPPED_GUIDANCE, tools=functions, for_agent=True) as box:
        await _set_up(task, box)
        await trial.work(request, nudge=False)
        if trial.mode == "oracle":
            trial.said = [await _solve(task, box)]
        if is_question:
            return judged(trial.said, task["answer"])
        result = await box.run(f"set -ex\n{task['check']}", _CHECK_SECONDS)
    if result.exit_code == 0:
        return Verdict(True, "The check passed.", log=result.output)
    last_line = result.output.strip().rpartition("\n")[2]
    return Verdict(False, f"The check failed: {last_line}", log=result.output)


async def _set_up(task: Task, box: Box) -> None:
    for path, text in task.get("files", {}).items():
        await box.must(f"mkdir -p {shlex.quote(str(Path(path).parent))}")
        await box.write(path, text.encode())
    if "setup" in task:
        await box.must(f"set -e\n{_NEW_REPOSITORY}\n{task['setup']}")


async def _solve(task: Task, box: Box) -> str:
    """Run the reference solution, which is Python if the task has tools, and return what it prints."""
    if "tools" in task:
        return await box.must("python -", f"from codeact_tools import *\n{task['solution']}")
    return await box.must(task["solution"])
