"""Usage, in a task's container: python -I -S control.py check | run NAME | stop NAME

`run` leaves the agent's process behind once its turn has ended. Closing the agent would end the shell and the kernel,
and with them the servers that Harbor's verifier is about to call. That process holds a lock for as long as it works.
"""

import contextlib
import fcntl
import os
import signal
import sys
import time
import traceback
from pathlib import Path
from typing import NoReturn, TextIO

_ROOT = Path(__file__).parents[3].absolute()
_STOP_SECONDS = 30
_WORKER_EXIT_SECONDS = 2


def _check() -> None:
    import codeact.harbor.driver  # noqa: F401
    from codeact.llm.litellm_setup import load_litellm

    load_litellm()


def _run(folder: Path) -> None:
    """Do the turn in a process of its own. Print how it ended, which is nothing if that process died."""
    # A handler, unlike "ignore", is not passed on to the model's commands.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    with _open_lock(folder) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if os.fork() == 0:
            _work(folder, lock)
    with _open_lock(folder) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
    with contextlib.suppress(FileNotFoundError):
        print("result", (folder / "result").read_text("utf-8"))
        return
    print((folder / "output").read_text("utf-8", "replace")[-2000:])


def _work(folder: Path, lock: TextIO) -> NoReturn:
    os.setsid()
    (folder / "pid").write_text(str(os.getpid()))
    # Harbor waits until every process has closed the streams that it gave us.
    with open(os.devnull) as nothing, (folder / "output").open("w") as output:
        os.dup2(nothing.fileno(), 0)
        os.dup2(output.fileno(), 1)
        os.dup2(output.fileno(), 2)
    try:
        from codeact.harbor.driver import drive

        drive(folder, when_done=lock.close)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def _stop(folder: Path) -> None:
    """Return once the agent has stopped. If it does not stop by itself, kill it, which ends its worker too."""
    (folder / "stop").touch()
    deadline = time.monotonic() + _STOP_SECONDS
    with _open_lock(folder) as lock:
        while time.monotonic() < deadline:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            time.sleep(0.1)
    os.kill(int((folder / "pid").read_text()), signal.SIGKILL)
    time.sleep(_WORKER_EXIT_SECONDS)


def _open_lock(folder: Path) -> TextIO:
    return (folder / "lock").open("a")


if __name__ == "__main__":
    sys.path += [str(_ROOT / "code"), str(_ROOT / "libraries")]
    if sys.argv[1] == "check":
        _check()
    else:
        run_folder = _ROOT / "runs" / sys.argv[2]
        run_folder.mkdir(mode=0o700, exist_ok=True)
        {"run": _run, "stop": _stop}[sys.argv[1]](run_folder)
