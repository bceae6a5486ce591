"""Measure what a real checkout and a kept sandbox add to a start. Times are medians."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from codeact import Sandbox

from .figures import Figure, times_of

_LAUNCHES = 7
_PACKAGES = 200
_FILES_A_PACKAGE = 50
_INSTALL = "sudo apt-get update -qq && sudo apt-get install -y -qq tree && .venv/bin/pip install -q requests"
_USE = "tree --version && .venv/bin/python -c 'import requests' && test -e node_modules/0/0.js"
_KEPT = {"sandbox.persist": True}


def _make_checkout(folder: Path) -> None:
    subprocess.run(["git", "init", "-q", folder], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    for package in range(_PACKAGES):
        (folder / "node_modules" / str(package)).mkdir(parents=True)
        for number in range(_FILES_A_PACKAGE):
            (folder / "node_modules" / str(package) / f"{number}.js").write_bytes(bytes(10_000))


def _start_and_exit(workspace: str, settings: dict[str, object], check: str) -> tuple[float, float]:
    """Return the seconds until a first result, and those of the exit. With no network, nothing can be downloaded."""
    started = time.perf_counter()
    with Sandbox(workspace, settings={**settings, "sandbox.network": "none"}) as box:
        box.bash("true")
        start = time.perf_counter() - started
        assert box.bash(check).exit_code == 0
        started = time.perf_counter()
    return start, time.perf_counter() - started


def measure(workspace: str) -> Iterator[Figure]:
    _make_checkout(Path(workspace))
    with Sandbox(workspace, settings=_KEPT) as box:
        assert box.bash(_INSTALL, timeout=600).exit_code == 0
        times = times_of(lambda: box.bash("echo hi"), 300)
    try:
        with tempfile.TemporaryDirectory() as empty:
            cases = [(empty, {}, "true"), (workspace, _KEPT, _USE), (workspace, {}, "test -e node_modules/0/0.js")]
            rounds = [
                [_start_and_exit(folder, dict(settings), check) for folder, settings, check in cases]
                for _ in range(_LAUNCHES)
            ]
    finally:
        clean = [sys.executable, "-m", "codeact", "clean", "--sandboxes", "--workspace", workspace]
        subprocess.run(clean, capture_output=True, check=True)
    bare, kept, fresh = (statistics.median(each[case][0] for each in rounds) for case in range(len(cases)))
    yield Figure("a bare start", bare, "s")
    yield Figure("a second start of a kept sandbox, over bare", kept - bare, "s", 1)
    yield Figure("a start that copies 100 MB of node_modules, over bare", fresh - bare, "s")
    kept_exit = statistics.median(each[1][1] for each in rounds)
    yield Figure("the exit of a kept sandbox with nothing to save", kept_exit, "s")
    yield Figure("a trivial command in a kept sandbox", 1000 * statistics.median(times), "ms")
