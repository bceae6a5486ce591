"""Takes the checkpoints of a large workspace in a process of their own.

A thread would share Python's lock with the agent, and so hold up its first request by seconds. The process lasts
from one checkpoint to the next, since it keeps the last snapshot's listings in memory.
"""

import contextlib
import gc
import os
import subprocess
import sys
import threading
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

from codeact.errors import StorageError
from codeact.paths import state_folder
from codeact.store.checkpoints.recorder import Outcome, Recorder, Request
from codeact.store.checkpoints.snapshot import Extent
from codeact.store.checkpoints.store import Abandoned, Store

_MANY_PATHS = 2000
_POLL_SECONDS = 0.02


class ProcessFailed(Exception):
    """The process could not be started, or it ended without an answer."""


def is_large(extent: Extent) -> bool:
    """Tell whether there are so many paths that a process is worth its start."""
    count = 0
    for root in extent.roots:
        for _, folders, files in os.walk(root):
            count += len(folders) + len(files)
            if count > _MANY_PATHS:
                return True
    return False


class RecorderProcess:
    """This is the child process that takes checkpoints.

    It starts when it is first needed, and again after `close`. It ends by itself when its parent is gone.
    """

    def __init__(self) -> None:
        self._running: tuple[subprocess.Popen[bytes], Connection] | None = None

    @property
    def is_running(self) -> bool:
        return self._running is not None

    def checkpoint(self, request: Request, stop: threading.Event) -> Outcome:
        """Do what `Recorder.checkpoint` does. To stop is to kill the process, from which the store recovers."""
        try:
            connection = self._connect(request.extent.workspace)
            connection.send(request)
            while not connection.poll(_POLL_SECONDS):
                if stop.is_set():
                    self.close()
                    raise Abandoned
            answer: Outcome | StorageError = connection.recv()
        except (OSError, EOFError) as error:
            self.close()
            raise ProcessFailed from error
        if isinstance(answer, StorageError):
            raise answer
        return answer

    def close(self) -> None:
        if self._running is not None:
            process, connection = self._running
            self._running = None
            connection.close()
            process.kill()
            process.wait()

    def _connect(self, workspace: str) -> Connection:
        """Start the process if need be. It imports from where we do, and never from the current folder."""
        if self._running is None:
            import_path = os.pathsep.join(filter(os.path.isabs, sys.path))
            parent_end, child_end = Pipe()
            with child_end:
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, workspace],
                    stdin=child_end.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    cwd="/",
                    env=os.environ | {"PYTHONPATH": import_path, "CODEACT_HOME": str(state_folder().absolute())},
                    start_new_session=True,  # Ctrl-C is for the agent, which then still wants the last checkpoint.
                )
            self._running = (process, parent_end)
        return self._running[1]


def _serve(connection: Connection, workspace: Path) -> None:
    """Answer each request until the parent closes the connection.

    Garbage is collected only between requests, which saves a third of the time.
    """
    gc.disable()
    recorder = Recorder(Store(workspace))
    with contextlib.suppress(EOFError):
        while True:
            try:
                connection.send(recorder.checkpoint(connection.recv(), threading.Event()))
            except StorageError as error:
                connection.send(error)
            gc.collect()


if __name__ == "__main__":
    _serve(Connection(sys.stdin.fileno()), Path(sys.argv[1]))
