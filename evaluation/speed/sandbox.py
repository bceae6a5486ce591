"""Measure the sandbox's own overhead. Times are medians."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import time
import tty
from collections.abc import Iterator
from pathlib import Path

from codeact import Sandbox

from .cases import FLOOD, FLOOD_BYTES
from .figures import Figure, megabytes, times_of

_ROUNDS = 5
_CALLS_A_ROUND = 100
_LAUNCHES = 7

# This drives the same kernel with none of our code, from inside the same sandbox.
_BARE_KERNEL = """
import json, sys, time
from jupyter_client import KernelManager
manager = KernelManager(transport="ipc", ip="/tmp/bare-kernel")
manager.start_kernel()
client = manager.client()
client.wait_for_ready()
for _ in sys.stdin:
    times = []
    for _ in range(%d):
        started = time.perf_counter()
        client.execute_interactive("1 + 1", allow_stdin=False, output_hook=lambda message: None)
        times.append(time.perf_counter() - started)
    print(json.dumps(times))
"""
_FIRST_RESULT = """
import sys, time, codeact
with codeact.Sandbox(sys.argv[1]) as box:
    box.bash("true")
    print(time.time())
"""


def commands(box: Sandbox) -> Iterator[Figure]:
    assert box.bash("echo hi").output == "hi\n"
    times = times_of(lambda: box.bash("echo hi"), _ROUNDS * _CALLS_A_ROUND)
    yield Figure("trivial command", 1000 * statistics.median(times), "ms", 2)


def cells(box: Sandbox) -> Iterator[Figure]:
    """Ours and the bare kernel take turns, so that both meet the same machine."""
    assert box.python("1 + 1").output == "2\n"
    box.bash(f"PYTHONPATH=/opt/codeact/lib python -c {shlex.quote(_BARE_KERNEL % _CALLS_A_ROUND)}")
    ours = []
    bare = []
    for _ in range(_ROUNDS):
        ours += times_of(lambda: box.python("1 + 1"), _CALLS_A_ROUND)
        bare += json.loads(box.bash("go", is_input=True).output.splitlines()[-1])
    box.bash("", reset=True)
    yield Figure("trivial cell", 1000 * statistics.median(ours), "ms")
    yield Figure("trivial cell, bare ipykernel", 1000 * statistics.median(bare), "ms")
    yield Figure("trivial cell, over bare", 1000 * (statistics.median(ours) - statistics.median(bare)), "ms", 2)


def _flood_a_bare_terminal() -> None:
    """This sets the floor. It takes thousands of wake-ups, which a busy virtual machine makes several times slower."""
    master, slave = os.openpty()
    tty.setraw(slave)
    with subprocess.Popen(["bash", "-c", FLOOD], stdout=slave):
        unread = FLOOD_BYTES
        while unread:
            unread -= len(os.read(master, 65536))
    os.close(master)
    os.close(slave)


def big_output(box: Sandbox) -> Iterator[Figure]:
    def peaks() -> tuple[float, float]:
        host = Path("/proc/self/status").read_text()
        worker = box.bash("cat /proc/$PPID/status").output
        return megabytes(host, "VmHWM"), megabytes(worker, "VmHWM")

    def flood() -> None:
        assert box.bash(FLOOD).exit_code == 0

    before = peaks()
    ours = []
    bare = []
    for _ in range(3):
        ours += times_of(flood, 1)
        bare += times_of(_flood_a_bare_terminal, 1)
    yield Figure("100 MB of output", statistics.median(ours), "s", 2.5)
    yield Figure("100 MB of output, bare terminal", statistics.median(bare), "s")
    for side, old, new in zip(("host", "worker"), before, peaks(), strict=True):
        yield Figure(f"100 MB of output, {side}'s growth", new - old, "MB", 30)


def clicks(box: Sandbox) -> Iterator[Figure]:
    box.call("browser", code="goto('data:text/html,<button onclick=this.append(1)>Go</button>')")
    times = times_of(lambda: box.call("browser", code="click('1')"), 30)
    assert f"Go{'1' * 30}" in box.call("browser", code="noop(0)").output
    yield Figure("a click in the browser, with its tree", 1000 * statistics.median(times), "ms", 150)


def launches(workspace: str) -> Iterator[Figure]:
    in_process = []
    whole = []
    for _ in range(_LAUNCHES):
        started = time.perf_counter()
        with Sandbox(workspace) as box:
            box.bash("true")
            in_process.append(time.perf_counter() - started)
        started = time.time()
        whole.append(float(subprocess.check_output([sys.executable, "-c", _FIRST_RESULT, workspace])) - started)
    yield Figure("first result, from the sandbox's launch", statistics.median(in_process), "s", 0.6)
    yield Figure("first result, from Python's start", statistics.median(whole), "s")
    times = times_of(lambda: subprocess.check_output([sys.executable, "-m", "codeact", "--help"]), _LAUNCHES)
    yield Figure("--help", statistics.median(times), "s", 0.3)


def measure(workspace: str) -> Iterator[Figure]:
    with Sandbox(workspace) as box:
        for figures in (commands, big_output, cells, clicks):
            yield from figures(box)
    yield from launches(workspace)
