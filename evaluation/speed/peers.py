"""Compare us, in Docker, with the peers, unsandboxed. All run in namespaces that have only loopback."""

import itertools
import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import docker

from codeact import Sandbox
from codeact.llm.litellm_setup import load_litellm

from . import cases
from .environments import program, python_of, run_with_only_loopback, variables
from .figures import Figure, megabytes
from .server import ModelServer, bash, call

_ROUNDS = 3
_STEPS = 40
_COMMANDS = 30


class Run(NamedTuple):
    """A run holds the measurements of one agent on one task. `step` is in milliseconds, and `memory` in MB."""

    launch: float
    step: float
    exit: float
    tokens: float
    memory: float


def _agents() -> dict[str, tuple[list[str], Callable[[str], Any], Any]]:
    """Return each agent's command line, a function from a shell command to its model's reply, and its last reply."""

    def peer(environment: str, *arguments: str) -> list[str]:
        return [python_of(environment), program("one_task"), *arguments]

    def terminal(command: str) -> Any:
        return call("terminal", command=command)

    submit = call("bash", command="echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT")
    return {
        "codeact": ([sys.executable, "-m", "codeact", "run", "Go"], bash, "Done."),
        "litellm alone": ([sys.executable, program("one_task"), "litellm"], str, "Done."),
        "OpenHands": (peer("openhands", "openhands"), terminal, "Done."),
        "OpenHands, tmux": (peer("openhands", "openhands", "tmux"), terminal, "Done."),
        "mini-swe-agent": (
            peer("mini-swe-agent", "mini_swe_agent"),
            lambda command: call("bash", command=command),
            submit,
        ),
        "smolagents": (
            peer("smolagents", "smolagents"),
            lambda text: f"<code>print({text!r})</code>",
            "<code>final_answer(1)</code>",
        ),
    }


def _run(workspace: str, command: list[str], step: Callable[[str], Any], last: Any) -> Run:
    def note_memory(request: object) -> Any:
        memory.append(megabytes(Path(f"/proc/{process.pid}/status").read_text(), "VmHWM"))
        return last

    memory: list[float] = []
    with ModelServer() as server:
        server.script(*(step(f"echo {number}") for number in range(_STEPS)), note_memory)
        quiet = subprocess.DEVNULL
        started = time.time()
        process = subprocess.Popen(
            command, cwd=workspace, env=variables(server.url), stdin=quiet, stdout=quiet, stderr=quiet
        )
        status = process.wait()
        ended = time.time()
    times = server.times
    assert (status, len(times)) == (0, _STEPS + 1), command
    assert not docker.from_env().api.containers(all=True, filters={"label": f"codeact.workspace={workspace}"})
    first = server.requests[0]
    prompt = json.dumps([first["messages"], first.get("tools")], separators=(",", ":"))
    tokens = load_litellm().token_counter("gpt-4o", text=prompt)
    step_seconds = statistics.median(after - before for before, after in itertools.pairwise(times))
    return Run(times[0] - started, 1000 * step_seconds, ended - times[-1], tokens, memory[0])


def _whole_runs(workspace: str) -> Iterator[Figure]:
    rounds = [{name: _run(workspace, *each) for name, each in _agents().items()} for _ in range(_ROUNDS)]
    runs = {
        name: Run(*map(statistics.median, zip(*(each[name] for each in rounds), strict=True))) for name in rounds[0]
    }
    fields = (
        ("launch to first request", "s", None),
        ("one step", "ms", None),
        ("last reply to exit", "s", 0.5),
        ("first request", "tokens", 1600),
        ("memory", "MB", None),
    )
    for index, (label, unit, target) in enumerate(fields):
        for name, run in runs.items():
            yield Figure(f"{label}: {name}", run[index], unit, target if name == "codeact" else None)
    ours = runs["codeact"]
    floor = runs["litellm alone"]
    theirs = runs["OpenHands"]
    their_faster_step = min(theirs.step, runs["OpenHands, tmux"].step)
    yield Figure("our step over OpenHands' faster one", ours.step / their_faster_step, "x", 0.25)
    yield Figure("our step over mini-swe-agent's", ours.step / runs["mini-swe-agent"].step, "x", 1)
    yield Figure("our launch less litellm's", ours.launch - floor.launch, "s", 0.5)
    yield Figure("our launch over OpenHands'", ours.launch / theirs.launch, "x", 0.5)
    yield Figure("our memory less litellm's", ours.memory - floor.memory, "MB", 40)


def _tools(workspace: str) -> Iterator[Figure]:
    servers = {
        "codeact": [sys.executable, "codeact"],
        "OpenHands": [python_of("openhands"), "openhands"],
        "OpenHands, tmux": [python_of("openhands"), "openhands", "tmux"],
        "SWE-ReX": [python_of("swe-rex"), "swe_rex"],
    }
    times = {}
    for name, (python, *arguments) in servers.items():
        tools = cases.Tools([python, program("tool_server"), *arguments], workspace)
        tools.begin()
        times[name] = 1000 * statistics.median(tools.bash("echo hi").seconds for _ in range(_COMMANDS))
        yield Figure(f"a trivial command: {name}", times[name], "ms")
        kinds = {"shell": cases.SHELL}
        if name in ("codeact", "OpenHands"):
            kinds["editor"] = cases.EDITOR
        for kind, each in kinds.items():
            wrong = [title for title, case in each.items() if not tools.passes(case)]
            yield Figure(f"wrong of {len(each)} {kind} cases: {name}", len(wrong), "", 0 if name == "codeact" else None)
            if wrong:
                print(f"    {'; '.join(wrong)}")
        tools.close()
    ours = times.pop("codeact")
    yield Figure("our command over the fastest lasting shell's", ours / min(times.values()), "x", 0.1)


def measure(workspace: str) -> Iterator[Figure]:
    for peer in ("openhands", "mini-swe-agent", "smolagents", "swe-rex"):
        python_of(peer)
    Sandbox(workspace).__enter__().close()  # Installing and building need the network.
    run_with_only_loopback(__name__, workspace)
    yield from ()


if __name__ == "__main__":
    for figure in itertools.chain(_whole_runs(sys.argv[1]), _tools(sys.argv[1])):
        print(figure, flush=True)
