"""HumanEval: the agent completes a function in solution.py, and hidden tests run on it in another sandbox."""

import secrets
from pathlib import Path

from codeact.extras import import_extra

from ..records import Task, read_records
from ..trial import Trial, Verdict

_FIELDS = ("task_id", "prompt", "entry_point", "canonical_solution", "test")
_TEST_SECONDS = 30
_REQUEST = "solution.py holds this. Complete the function `{entry_point}` in that file.\n\n```python\n{prompt}```"


def load(data: Path | None) -> list[Task]:
    records = read_records(data or Path(import_extra("human_eval.data", "eval").HUMAN_EVAL), _FIELDS)
    return [{"id": each["task_id"], **each} for each in records]


async def attempt(task: Task, trial: Trial) -> Verdict:
    async with trial.sandbox(for_agent=True) as box:
        path = f"{(await box.must('pwd')).strip()}/solution.py"
        source = task["prompt"]
        if trial.mode == "oracle":
            source += task["canonical_solution"]
        await box.write(path, source.encode())
        await trial.work(_REQUEST.format_map(task))
        solution = (await box.read(path)).decode(errors="replace")
    # The tests may use the prompt's helpers. A solution that exits early must not pass.
    success_marker = secrets.token_hex(8)
    parts = [
        "__name__ = 'solution'",
        task["prompt"],
        f"exec({solution!r})",
        task["test"],
        f"check({task['entry_point']})",
    ]
    async with trial.sandbox() as box:
        result = await box.run("python -", _TEST_SECONDS, stdin="\n".join([*parts, f"print({success_marker!r})"]))
    if success_marker in result.output:
        return Verdict(True, "The tests pass.", solution)
    last_line = result.text.strip().rpartition("\n")[2]
    return Verdict(False, f"The tests fail: {last_line or 'it exited'}", solution, result.text)
