"""The worker as a child process on the host's own Python, which bubblewrap and `none` both use."""

import contextlib
import importlib.util
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import codeact_worker
from codeact.errors import SandboxError

WORKER_FOLDER = Path(codeact_worker.__file__).resolve().parent
# The interpreter itself, not a virtual environment's link to it.
PYTHON = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
_EXIT_SECONDS = 2


def library_folders() -> list[Path]:
    """Where the kernel's packages and pip are installed."""
    specs = [importlib.util.find_spec(name) for name in ("ipykernel", "jupyter_client", "IPython", "zmq", "pip")]
    return list(dict.fromkeys(Path(spec.origin).parents[1].resolve() for spec in specs if spec and spec.origin))


def worker_command() -> list[str]:
    return [str(PYTHON), "-I", "-S", str(WORKER_FOLDER), *map(str, library_folders())]


class ProcessLink:
    def __init__(self, command: Sequence[str], env: Mapping[str, str]) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed with the link
        try:
            # A session of its own: Ctrl-C is for us to pass on, and our terminal is out of its reach.
            self._process = subprocess.Popen(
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
        assert self._process.stdin is not None
        assert self._process.stdout is not None
        self._input, self._output = self._process.stdin, self._process.stdout

    def read(self) -> bytes:
        return self._output.read(256 * 1024)

    def write(self, data: bytes) -> None:
        unwritten = memoryview(data)
        while unwritten:
            unwritten = unwritten[self._input.write(unwritten) :]

    def last_words(self) -> str:
        size = os.fstat(self._errors.fileno()).st_size
        return os.pread(self._errors.fileno(), 2000, max(0, size - 2000)).decode(errors="replace")

    def close(self) -> None:
        self._input.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_SECONDS)
        self._process.kill()
        self._process.wait()
        self._output.close()
        self._errors.close()
