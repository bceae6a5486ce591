"""The task's container as the sandbox. Harbor has isolated it, so the worker is an ordinary process there."""

import os
import tempfile
from pathlib import Path

from codeact.config.schema import Settings
from codeact.harbor.request import ROOT
from codeact.paths import state_folder
from codeact.runtime.launcher import Launcher, Link, Mount, Setup, Workspace
from codeact.runtime.process import WORKER_FOLDER, ProcessLink
from codeact.runtime.unisolated import UnisolatedLauncher

NAME = "harbor"


def task_variables() -> dict[str, str]:
    """Return the variables that this process was started with, whatever it has changed since."""
    entries = os.fsdecode(Path("/proc/self/environ").read_bytes()).split("\0")
    return {name: value for name, _, value in (entry.partition("=") for entry in entries) if name}


class TaskLauncher(Launcher):
    """Starts the worker with the task's own variables and Python, so that the verifier finds what was installed."""

    name = NAME
    has_own_loopback = False
    has_writable_system = True
    ignored_settings = tuple(key for key in UnisolatedLauncher.ignored_settings if key != "network")

    def __init__(self, settings: Settings) -> None:
        self.workspace = Workspace.SHARED
        self.workspace_path = str(settings.core.workspace_base)
        self.setup = Setup(user=None, scratch_folder=None, layer_python=False, limits={}, own_limits={})

    def launch(self, mounts: list[Mount]) -> Link:
        # A task may look at /tmp, or ask for it to be emptied, which would break the shell.
        self.setup["scratch_folder"] = tempfile.mkdtemp(dir=state_folder())
        command = [(ROOT / "kernel-python").read_text(), "-I", "-S", str(WORKER_FOLDER), str(ROOT / "kernel")]
        return ProcessLink(command, {"PATH": os.defpath, **task_variables()})
