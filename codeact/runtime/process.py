"""The worker as a child process on the host's own Python, which bubblewrap and `none` both use."""

import contextlib
import importlib.util
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import codeact_worker
from codeact.errors import SandboxError
from codeact.runtime.launcher import SystemSaver
from codeact_worker.protocol.channel import Channel, connect_pipes

WORKER_FOLDER = Path(codeact_worker.__file__).resolve().parent
# This is the interpreter itself, not a virtual environment's link to it.
PYTHON = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
_EXIT_SECONDS = 2


def package_folders() -> list[Path]:
    """Return the folders in which the kernel's and the browser's packages, and pip, are installed."""
    specs = [
        importlib.util.find_spec(name)
        for name in (
            "ipykernel",
            "jupyter_client",
            "IPython",
            "zmq",
            "cloudpickle",
            "chardetng_py",
            "pip",
            "playwright",
        )
    ]
    return list(dict.fromkeys(Path(spec.origin).parents[1].resolve() for spec in specs if spec and spec.origin))


def worker_command(inside: Callable[[Path], Path] = Path) -> list[str]:
    """Return the command that starts the worker. `inside` maps each path of ours to where the worker sees it."""
    return [str(inside(PYTHON)), "-I", "-S", *(str(inside(each)) for each in (WORKER_FOLDER, *package_folders()))]


def _start_in_own_thread(command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """Start a process from a thread that lives as long as the process does.

    bubblewrap's `--die-with-parent` kills the sandbox as soon as the thread that started it ends.
    """
    started: Future[subprocess.Popen[bytes]] = Future()

    def start_and_wait() -> None:
        try:
            started.set_result(subprocess.Popen(command, **options))
        except Exception as error:
            started.set_exception(error)
        else:
            started.result().wait()

    threading.Thread(target=start_and_wait, daemon=True).start()
    return started.result()


class ProcessLink:
    """This is the link to a worker that is a child process.

    Its system folders are the host's, so there is nothing of them to save.
    """

    save_system: SystemSaver | None = None

    def __init__(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the link
        try:
            # The worker gets its own session, so that Ctrl-C reaches only us and it cannot use our terminal.
            self._process = _start_in_own_thread(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                cwd="/",
                env=env,
                start_new_session=True,
            )
        except OSError as error:
            self._errors.close()
            raise SandboxError(f"Could not start {command[0]}: {error.strerror}.") from None

    async def attach(self, channel: Channel) -> None:
        await connect_pipes(channel, self._process.stdout, self._process.stdin)

    def stderr_tail(self) -> str:
        size = os.fstat(self._errors.fileno()).st_size
        return os.pread(self._errors.fileno(), 2000, max(0, size - 2000)).decode(errors="replace")

    def close(self) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._process.kill()
        self._process.wait()
        self._errors.close()
