"""Measure a fork of a large checkout, what saving variables costs, and what attempts gain a solver that guesses."""

import itertools
import random
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from codeact import Agent, Call
from codeact.testing import ScriptedModel, call

from .figures import Figure, times_of

_FOLDERS = 200
_FILES_A_FOLDER = 100
_FILE_BYTES = 5000
_ROUNDS = 5
_TASKS = 100
_ATTEMPTS = 4
_CHANCE = 0.3


def _make_checkout(folder: Path) -> None:
    generator = random.Random(0)
    for number in range(_FOLDERS):
        (folder / str(number)).mkdir()
        for name in range(_FILES_A_FOLDER):
            (folder / str(number) / f"{name}.py").write_text(generator.randbytes(_FILE_BYTES // 2).hex())
    commit = "git -c user.name=codeact -c user.email=codeact@localhost -c gc.auto=0 commit -qm first"
    subprocess.run(f"git init -q && git add . && {commit} && git gc -q && sync", shell=True, cwd=folder, check=True)


def _cell(code: str) -> Call:
    return call("execute_ipython_cell", code=code)


def large_checkout(workspace: str) -> Iterator[Figure]:
    _make_checkout(Path(workspace))
    model = ScriptedModel(_cell("rows = list(range(1000))"), "Done.", *itertools.repeat("Done.", 100))
    with Agent(model=model, workspace=workspace) as agent, tempfile.TemporaryDirectory() as parent:
        agent.run("Go")
        made = []
        used = []
        for number in range(_ROUNDS):
            subprocess.run("sync", check=True)  # Otherwise a round would pay for writing the one before to disk.
            started = time.perf_counter()
            with agent.fork(Path(parent, str(number))) as fork:
                made.append(time.perf_counter() - started)
                assert fork.sandbox.python("len(rows)").output == "1000\n"
                used.append(time.perf_counter() - started)
        yield Figure("a fork of 20,000 files into a new folder", statistics.median(made), "s", 2)
        yield Figure("the same, until its first cell has run", statistics.median(used), "s")
        times = times_of(lambda: agent.run("Go", check="true", attempts=2), 3)
        yield Figure("a turn of two attempts there, with no work", statistics.median(times), "s")


def saved_variables(workspace: str) -> Iterator[Figure]:
    cells = {"a small variable": "n = {0}", "100 MB that changed": "data = bytes([{0}]) * 100_000_000"}
    for name, code in cells.items():
        medians = []
        for is_on in (True, False):
            model = ScriptedModel(*(each for n in range(_ROUNDS) for each in (_cell(code.format(n)), "Done.")))
            with Agent(model=model, workspace=workspace, settings={"sandbox.keep_variables": is_on}) as agent:
                medians.append(statistics.median(times_of(lambda: agent.run("Go"), _ROUNDS)))
        yield Figure(f"what saving {name} adds to a turn", medians[0] - medians[1], "s")


def guessing_solver(workspace: str) -> Iterator[Figure]:
    """An attempt that saw another's answer would fail, since each one appends to the same file."""
    solved = 0
    solvable = 0
    for seed in range(_TASKS):
        generator = random.Random(seed)
        guesses = ["right" if generator.random() < _CHANCE else "wrong" for _ in range(_ATTEMPTS)]
        solvable += "right" in guesses

        def solve(request: dict[str, Any], guesses: list[str] = guesses) -> Call | str:
            is_first_step = request["messages"][-1]["role"] == "user"
            return call("execute_bash", command=f"echo {guesses.pop()} >> answer") if is_first_step else "Done."

        folder = Path(tempfile.mkdtemp(dir=workspace))
        model = ScriptedModel(*itertools.repeat(solve, 2 * _ATTEMPTS))
        with Agent(model=model, workspace=folder, settings={"agent.check_retries": 0}) as agent:
            result = agent.run("Guess", check='test "$(cat answer)" = right', attempts=_ATTEMPTS)
        assert [path.read_text() for path in folder.iterdir()] == (["right\n"] if result.status == "finished" else [])
        solved += result.status == "finished"
        shutil.rmtree(folder)
    yield Figure("tasks of 100 that four attempts solved", solved, "")
    yield Figure("those in which one of the four guesses was right", solvable, "")
    yield Figure("what four independent tries predict", _TASKS * (1 - (1 - _CHANCE) ** _ATTEMPTS), "")


def measure(workspace: str) -> Iterator[Figure]:
    for figures in (large_checkout, saved_variables, guessing_solver):
        yield from figures(tempfile.mkdtemp(dir=workspace))
